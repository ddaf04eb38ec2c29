//! A snapshot as JSON. Each wave is one line, written as it is made, since there can be gigabytes of them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;
use wavetrap_model::*;
use wavetrap_triage::{Group, Reach, Triage};

use super::filter::Bank;
use super::{View, family};
use crate::NumberFormat;

/// Only this many of the largest groups come with their code.
const GROUPS_WITH_CODE: usize = 200;

pub(super) fn write(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    let snapshot = triage.snapshot;
    write!(out, "{{\n  \"version\": {JSON_VERSION}")?;
    field(out, "verdict", &triage.verdict)?;
    field(out, "source", &snapshot.source)?;
    field(out, "target", &snapshot.target)?;
    field(out, "family", &snapshot.family())?;
    field(out, "family_inferred", &snapshot.family_inferred)?;
    field(out, "device", &snapshot.device)?;
    field(out, "stop", &snapshot.stop)?;
    field(out, "wave_count", &triage.groups.iter().map(|group| group.count).sum::<u64>())?;
    field(out, "skipped_lines", &snapshot.parts.iter().map(|part| part.skipped_lines).sum::<u64>())?;
    list(out, "parts", &snapshot.parts)?;
    list(out, "ranks", &triage.ranks)?;
    list(out, "notes", &snapshot.notes)?;
    list(out, "findings", &snapshot.findings)?;
    list(out, "faults", &snapshot.faults)?;
    list(out, "events", &snapshot.events)?;
    list(out, "queues", &snapshot.queues)?;
    list(out, "dispatches", &snapshot.dispatches)?;
    let listed = snapshot.dispatch_arguments.iter().map(|given| given.dispatch);
    list(out, "arguments", listed.map(|index| json!({"dispatch": index, "values": triage.arguments(index)})))?;
    list(out, "shaders", &snapshot.shaders)?;
    let objects = snapshot.code_objects.iter();
    list(out, "code_objects", objects.map(|object| json!({"name": object.name, "load_base": object.load_base})))?;
    list(out, "groups", triage.groups.iter().enumerate().map(|(rank, group)| group_entry(triage, group, rank, view)))?;
    let mut waves: Vec<_> =
        triage.groups.iter().flat_map(|group| group.waves.iter().map(|&wave| (wave, group.number))).collect();
    waves.sort_unstable();
    list(out, "waves", waves.into_iter().map(|(number, group)| WaveEntry::new(triage, number, group, view)))?;
    writeln!(out, "\n}}")
}

fn field(out: &mut dyn Write, name: &str, value: &impl Serialize) -> io::Result<()> {
    write!(out, ",\n  \"{name}\": ")?;
    Ok(serde_json::to_writer(out, value)?)
}

fn list(out: &mut dyn Write, name: &str, items: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
    write!(out, ",\n  \"{name}\": [")?;
    let mut line = Vec::new();
    for item in items {
        let start: &[u8] = if line.is_empty() { b"\n    " } else { b",\n    " };
        line.clear();
        line.extend_from_slice(start);
        serde_json::to_writer(&mut line, &item)?;
        out.write_all(&line)?;
    }
    write!(out, "{}]", if line.is_empty() { "" } else { "\n  " })
}

#[derive(Serialize)]
struct GroupEntry<'a> {
    number: usize,
    pc: Option<Address>,
    count: u64,
    states: BTreeMap<State, u64>,
    location: &'a Location,
    code: Option<Vec<serde_json::Value>>,
}

fn group_entry<'a>(triage: &Triage, group: &'a Group, rank: usize, view: &View) -> GroupEntry<'a> {
    let code = (rank < GROUPS_WITH_CODE && !view.no_code).then(|| {
        let reach = if view.full_shader { Reach::WHOLE } else { Reach::of(8) };
        let lines = triage.code.around(&triage.snapshot.waves[group.example], reach);
        lines.iter().map(|line| json!({"address": line.address, "text": line.display_text()})).collect()
    });
    let Group { number, count, ref location, .. } = *group;
    GroupEntry { number, pc: location.pc, count, states: group.states.iter().copied().collect(), location, code }
}

#[derive(Serialize)]
struct WaveEntry<'a> {
    number: usize,
    group: usize,
    pc: Option<Address>,
    exec: Option<LaneMask>,
    vcc: Option<LaneMask>,
    vmid: Option<u8>,
    halted: Option<bool>,
    torn: bool,
    state: State,
    wave_size: Option<u8>,
    count: u64,
    id: Option<u32>,
    part: Option<u32>,
    kernel: Option<&'a str>,
    workgroup: Option<[u32; 3]>,
    index: Option<u32>,
    slot: Option<String>,
    queue: Option<QueueEntry>,
    waits: Option<WaitCounts>,
    #[serde(serialize_with = "by_name")]
    registers: &'a Registers,
    sgprs: Option<Vec<Option<Cell>>>,
    ttmps: Option<Vec<Option<Cell>>>,
    vgprs: Option<Vec<Option<Vec<Option<Cell>>>>>,
    agprs: Option<Vec<Option<Vec<Option<Cell>>>>>,
    lds: Option<Vec<Cell>>,
}

#[derive(Serialize)]
struct QueueEntry {
    me: u32,
    pipe: u32,
    queue: u32,
}

impl<'a> WaveEntry<'a> {
    fn new(triage: &Triage<'a>, number: usize, group: usize, view: &View) -> WaveEntry<'a> {
        let wave = &triage.snapshot.waves[number];
        let believed = Some(&wave.registers).filter(|_| !wave.torn);
        let gprs = wave.gprs.as_deref().filter(|_| !wave.torn);
        let cell = |word| Cell(word, view.numbers);
        let scalars = |bank, words: &mut dyn Iterator<Item = Option<u32>>| {
            trimmed(
                words.enumerate().map(|(number, word)| word.filter(|_| view.registers.takes(bank, number)).map(cell)),
            )
        };
        let vectors = |bank, registers: &VectorRegisters| {
            trimmed((0..registers.len()).map(|number| {
                let lanes = registers.get(number).filter(|_| view.registers.takes(bank, number))?.iter().enumerate();
                Some(lanes.map(|(lane, &word)| (!registers.missing_lanes.contains(lane)).then(|| cell(word))).collect())
            }))
        };
        let lds = gprs.filter(|gprs| !gprs.lds.is_empty() && view.registers == Default::default());
        WaveEntry {
            number,
            group,
            pc: wave.pc,
            exec: wave.exec,
            vcc: believed.and(wave.vcc()),
            vmid: wave.vmid,
            halted: wave.halted,
            torn: wave.torn,
            state: triage.states[number],
            wave_size: wave.wave_size,
            count: wave.count(),
            id: wave.id,
            part: Some(wave.part).filter(|_| !triage.snapshot.parts.is_empty()),
            kernel: wave.kernel.as_deref(),
            workgroup: wave.workgroup,
            index: wave.index,
            slot: wave.slot.map(|slot| slot.name(family(triage.snapshot, wave))),
            queue: believed.and_then(Registers::queue).map(|[me, pipe, queue]| QueueEntry { me, pipe, queue }),
            waits: believed.and_then(Registers::wait_counts),
            registers: &wave.registers,
            sgprs: gprs.and_then(|gprs| scalars(Bank::Scalar, &mut gprs.sgprs.iter().copied().map(Some))),
            ttmps: gprs.and_then(|gprs| scalars(Bank::Trap, &mut gprs.ttmps.iter().copied())),
            vgprs: gprs.and_then(|gprs| vectors(Bank::Vector, &gprs.vgprs)),
            agprs: gprs.and_then(|gprs| vectors(Bank::Accumulator, &gprs.agprs)),
            lds: lds.map(|gprs| gprs.lds.iter().copied().map(cell).collect()),
        }
    }
}

/// A register keeps its number as its position, so only the unknown ones at the end can go.
fn trimmed<T>(registers: impl Iterator<Item = Option<T>>) -> Option<Vec<Option<T>>> {
    let mut registers: Vec<_> = registers.collect();
    registers.truncate(registers.iter().rposition(Option::is_some)? + 1);
    Some(registers)
}

fn by_name<S: Serializer>(registers: &Registers, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(registers.iter().map(|(name, value)| (name.name(), Cell(value, NumberFormat::Hex))))
}

struct Cell(u32, NumberFormat);

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Cell(word, format) = *self;
        match format {
            NumberFormat::Int => serializer.serialize_i32(word as i32),
            NumberFormat::Uint => serializer.serialize_u32(word),
            NumberFormat::Float if f32::from_bits(word).is_finite() => serializer.serialize_f32(f32::from_bits(word)),
            NumberFormat::Float | NumberFormat::F16 | NumberFormat::Bf16 => {
                serializer.serialize_str(&format.format(word.into()))
            }
            _ => {
                // Several times as fast as `format!`, and most of a large document is these.
                let mut text = *b"0x00000000";
                for (place, digit) in text[2..].iter_mut().rev().enumerate() {
                    *digit = b"0123456789abcdef"[(word >> (4 * place) & 15) as usize];
                }
                serializer.serialize_str(str::from_utf8(&text).unwrap_or_default())
            }
        }
    }
}
