"use strict";

const SECONDS = { ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1 };

// Cells hold a number, a time, a share such as "8/10", or spills such as "12v 3s".
function numberIn(text) {
  const [first, second] = text.split(/[ /]/).map((part) => SECONDS[part] ?? parseFloat(part));
  if (second === undefined) return Number.isNaN(first) ? -1 : first;
  return text.includes("/") ? first / second : text.includes("v") ? first + second : first * second;
}

function sortBy(header) {
  const isText = header.classList.contains("text");
  const order = header.getAttribute("aria-sort");
  const ascends = order ? order === "descending" : isText;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascends ? "ascending" : "descending");
  const body = header.closest("table").tBodies[0];
  const keyed = [...body.rows].map((row) => [row.cells[header.cellIndex].textContent, row]);
  const { compare } = new Intl.Collator("en", { numeric: true });
  keyed.sort(([a], [b]) => (ascends ? 1 : -1) * (isText ? compare(a, b) : numberIn(a) - numberIn(b)));
  body.append(...keyed.map(([, row]) => row));
}

// Marks a line and its instructions, and brings the first of them into view in the other pane.
function choose(row) {
  for (const pane of row.closest(".panes").children) {
    for (const old of pane.querySelectorAll(".chosen")) old.classList.remove("chosen");
    const rows = pane.querySelectorAll(`[data-line="${row.dataset.line}"]`);
    for (const own of rows) own.classList.add("chosen");
    if (!pane.contains(row)) pane.scrollTop = rows[0].offsetTop - pane.clientHeight / 3;
  }
}

function activate({ target }) {
  const header = target.closest(".sheet th");
  const row = target.closest("tr[data-line]");
  const link = target.closest("a[href^='#kernel-']");
  if (header) sortBy(header);
  if (row) choose(row);
  if (link) document.querySelector(link.hash).open = true;
}

document.addEventListener("click", activate);
document.addEventListener("keydown", (event) => event.key === "Enter" && activate(event));
document.addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const row of target.closest("section").querySelector("tbody").rows) {
    const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
});
