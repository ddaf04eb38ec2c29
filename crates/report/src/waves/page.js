"use strict";
// Users' text is only ever set as textContent.
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f7ed8", "#e8710a", "#1e9e6a", "#c9378a", "#8059d6", "#b8a000", "#0fa3b8", "#d64545", "#7a8f2a", "#9c6644"];
const colour = (wave) => (wave.state === "torn" ? "#8a919e" : COLOURS[(wave.group - 1) % COLOURS.length]);
const squares = new Map();
let numberFormat = "hex";

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function entry(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// Arrays of units, each unit with its waves: by hardware slot where the source gave one, else by work-group.
function arrange() {
  const [arrayWord, unitWord] = data.rdna ? ["sa", "wgp"] : ["sh", "cu"];
  const hasDies = data.shape?.xccs > 1 || data.waves.some((wave) => wave.slot?.[0] > 0);
  const hasParts = new Set(data.waves.map((wave) => wave.part)).size > 1;
  const arrays = new Map();
  const arrayName = (xcc, se, sh) => `${hasDies ? `xcc${xcc}.` : ""}se${se}.${arrayWord}${sh}`;
  const upTo = (count) => [...Array(Math.min(count, 32)).keys()];
  if (data.shape && !hasParts) {
    for (const xcc of upTo(Math.max(data.shape.xccs, 1)))
      for (const se of upTo(data.shape.ses))
        for (const sh of upTo(data.shape.shs))
          arrays.set(arrayName(xcc, se, sh), new Map(upTo(data.shape.cus).map((cu) => [unitWord + cu, []])));
  }
  for (const wave of data.waves) {
    let [array, unit] = wave.workgroup ? ["work-groups", `(${wave.workgroup})`] : ["place unknown", "waves"];
    if (wave.slot) [array, unit] = [arrayName(...wave.slot), unitWord + wave.slot[3]];
    if (hasParts) array = `${data.parts[wave.part]}: ${array}`;
    entry(entry(arrays, array, () => new Map()), unit, () => []).push(wave);
  }
  return arrays;
}

function drawMap() {
  const inOrder = (map) => [...map].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const slotsPerSimd = data.waves.reduce((most, wave) => Math.max(most, (wave.slot?.[5] ?? 0) + 1), 4);
  for (const [arrayName, units] of inOrder(arrange())) {
    const array = add(document.getElementById("map"), "div", "array");
    add(array, "div", "label", arrayName);
    const row = add(array, "div", "units");
    for (const [unitName, waves] of inOrder(units)) {
      const unit = add(row, "div", "unit");
      add(unit, "div", "label", unitName);
      const grid = add(unit, "div", "slots");
      const isPlaced = waves.every((wave) => wave.slot);
      const columns = isPlaced ? slotsPerSimd : Math.min(waves.length, 64);
      grid.style.gridTemplateColumns = `repeat(${columns}, 11px)`;
      const cells = isPlaced ? Array(4 * columns).fill(null) : waves.sort((a, b) => a.number - b.number);
      if (isPlaced) waves.forEach((wave) => (cells[(wave.slot[4] % 4) * columns + wave.slot[5]] = wave));
      cells.forEach((wave) => (wave ? drawSquare(grid, wave) : add(grid, "span", "slot")));
    }
  }
  const rows = data.waves.some((wave) => wave.slot) ? " In a unit, each row is a SIMD." : "";
  const rest = data.total > data.waves.length ? ` Only ${data.waves.length} of ${data.total} waves are drawn.` : "";
  document.getElementById("legend").textContent = `Each square is a wave, in its group's colour.${rows} Click one for its lanes.${rest}`;
}

function drawSquare(grid, wave) {
  const square = add(grid, "button", "slot");
  square.style.setProperty("--colour", colour(wave));
  square.title = `#${wave.number} ${wave.name}: group ${wave.group}, ${wave.state}`;
  square.dataset.wave = wave.number;
  square.onclick = () => {
    choose(wave);
    document.getElementById("wave").scrollIntoView({ block: "nearest" });
  };
  squares.set(wave, square);
}

function choose(wave) {
  for (const button of document.querySelectorAll(".group"))
    button.classList.toggle("chosen", Number(button.dataset.group) === wave.group);
  for (const code of document.querySelectorAll(".code")) code.hidden = code.id !== `code-${wave.group}`;
  for (const [other, square] of squares) {
    square.classList.toggle("member", other.group === wave.group);
    square.classList.toggle("chosen", other === wave);
  }
  showWave(wave);
}

function formatWord(digits) {
  const bits = new Uint32Array([parseInt(digits, 16)]);
  if (numberFormat === "int") return String(bits[0] | 0);
  if (numberFormat === "float") return String(Number(new Float32Array(bits.buffer)[0].toPrecision(7)));
  return digits;
}

function showWave(wave) {
  const panel = document.getElementById("wave");
  panel.hidden = false;
  panel.replaceChildren();
  const header = add(panel, "header");
  add(header, "h2", "", `#${wave.number} ${wave.name}: ${wave.state}`);
  const has = (mask, lane) => (BigInt(mask) >> BigInt(lane)) & 1n;
  const lanes = [...Array(Math.min(wave.lanes ?? 64, 64)).keys()];
  if (wave.exec) {
    add(panel, "code", "", `EXEC ${wave.exec}`);
    const strip = add(panel, "div", "lanes");
    lanes.forEach((lane) => add(strip, "span", has(wave.exec, lane) ? "active" : "", lane));
  }
  if (wave.sgprs === null) {
    const why = wave.leftOut ? `were left out to keep this page small: use --wave ${wave.number}` : "were not recorded";
    add(panel, "p", "muted", `This wave's registers ${why}.`);
    return;
  }
  const select = add(add(header, "label", "muted", "Show as "), "select");
  ["hex", "int", "float"].forEach((name) => (add(select, "option", "", name).selected = name === numberFormat));
  select.onchange = () => {
    numberFormat = select.value;
    showWave(wave);
  };
  const words = (digits) => (digits.match(/.{8}/g) ?? []).map(formatWord);
  const table = () => add(add(panel, "div", "scroll"), "table");
  if (wave.vectors.some((bank) => bank.rows.length)) {
    const vectors = Object.assign(table(), { id: "vectors" });
    const shade = (lane) => (!wave.exec || has(wave.exec, lane) ? "" : "inactive");
    const top = add(vectors, "tr");
    add(top, "th", "", "lane");
    lanes.forEach((lane) => add(top, "th", shade(lane), lane));
    for (const bank of wave.vectors)
      for (const [name, digits] of bank.rows) {
        const row = add(vectors, "tr");
        add(row, "th", "", name);
        words(digits).forEach((word, lane) => add(row, "td", shade(lane), has(bank.missing, lane) ? "?" : word));
      }
  }
  const scalars = table();
  words(wave.sgprs).forEach((word, number) => {
    if (number % 8 === 0) add(add(scalars, "tr"), "th", "", `s${number}`);
    add(scalars.lastChild, "td", "", word);
  });
}

if (data.waves.length) {
  drawMap();
  const example = (group) => data.waves.find((wave) => wave.group === group);
  for (const button of document.querySelectorAll(".group")) {
    const wave = example(Number(button.dataset.group));
    button.style.setProperty("--colour", colour(wave));
    button.onclick = () => choose(wave);
  }
  choose(example(data.first));
}
