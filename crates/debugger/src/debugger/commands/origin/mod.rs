//! `origin`: the instructions that made a value, found by going back to each last write in turn.
//!
//! Only values are followed, and not the addresses or branches that chose them. The nearest steps are found first.
//! A NaN is followed alone, up to the instruction that made it.

mod nans;

use std::collections::{HashSet, VecDeque};

use wavetrap_isa::op::{Action, DataFlow, Effects, Half, LaneOp, Op, Register, Role, Use};
use wavetrap_isa::{Instruction, Operand, Sreg, Vreg};
use wavetrap_machine::{AddressSpace, NO_LANE, Spot, lanes_of};

use crate::debugger::{Debugger, say};
use crate::error::{Result, fail};
use crate::expression::{Memo, Touch, register_name};
use crate::inferior::{Inferior, triple};
use crate::interrupt::is_interrupted;
use crate::live::{Edit, Hit, Span, Target, Timeline, Transfer, Traps};
use crate::scan::{Cause, Happening, Scanner, search_back};
use crate::space::Space;
use crate::symbols::Type;
use crate::text::short_path;
use nans::{Part, Top};

/// Instructions that are looked up, copies among them.
const MOST_STEPS: usize = 400;
/// Of those, the ones that compute, and do more than pass a NaN on.
const MOST_COMPUTED: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Register(Register, usize),
    /// One byte stands for the value. Private memory is at its device address.
    Memory(AddressSpace, u64),
}

/// What a wave held in a place at a moment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Item {
    thread: u64,
    place: Place,
    time: u64,
    nan: Option<Top>,
}

impl Item {
    /// The byte that stands for the value, from the start of the place.
    fn byte(&self) -> usize {
        self.nan.map_or(0, |top| top.byte)
    }

    /// The same value in another place, where `byte` stands for it.
    fn moved(self, place: Place, byte: usize) -> Item {
        Item { place, nan: self.nan.map(|top| Top { byte, ..top }), ..self }
    }
}

enum Maker {
    Instruction {
        pc: u64,
        thread: u64,
        lane: Option<usize>,
        wave: String,
        is_copy: bool,
        is_float: bool,
        /// The operands in words, if it has made a NaN of them.
        nan_causes: Option<String>,
    },
    /// The words for why there is no earlier step.
    Nothing(String),
}

/// The line, the thread and the lane of a step.
type Heading = (Option<(String, u32)>, u64, Option<usize>);

struct Node {
    item: Item,
    value: Option<u32>,
    maker: Maker,
    sources: Vec<usize>,
}

fn last_write(timeline: &mut Timeline, item: Item, target: Target) -> Result<Option<Happening>> {
    timeline.seek(item.time)?;
    let is_own = !matches!(target, Target::Global(_) | Target::Local(..));
    let traps = Traps { spans: vec![Span { tag: 0, reads: false, writes: true, target }], ..Traps::default() };
    let memo = Memo::default();
    let mut found = None;
    let mut scanner = Scanner::of_traps(traps, &memo);
    search_back(&mut scanner, timeline, is_own.then_some(item.thread), |happening| {
        found = Some(happening).filter(|it| matches!(it.cause, Cause::Touched(_)));
        found.is_some()
    })?;
    Ok(found)
}

/// When the user last set the item's place. The timeline must be at the item's time.
fn last_edit(timeline: &Timeline, item: Item) -> Option<u64> {
    let group = |thread: u64| timeline.id_of(thread).group;
    let sets = |edit: &Edit| match (edit, item.place) {
        (&Edit::Register { thread, register, lane, .. }, Place::Register(own, own_lane)) => {
            (thread, register) == (item.thread, own) && (lane == own_lane || !matches!(own, Register::Vector(_)))
        }
        (&Edit::Memory { thread, space, address, ref bytes }, Place::Memory(own, at)) => {
            let start = match (space, own) {
                (Space::Local, AddressSpace::Lds) => (thread.map(group) == Some(group(item.thread))).then_some(address),
                (Space::Local, _) | (_, AddressSpace::Lds) => None,
                (Space::Global, _) => Some(address),
                _ => thread.filter(|&own| own == item.thread).and_then(|own| timeline.scratch_address(own, address, 1)),
            };
            start.is_some_and(|start| at.wrapping_sub(start) < bytes.len() as u64)
        }
        _ => false,
    };
    timeline.edits().find(|(_, edit)| sets(edit)).map(|(time, _)| *time)
}

fn register_of(operand: Operand, word: u64) -> Option<Register> {
    match operand {
        Operand::Scalar { first, .. } => Some(Register::Scalar(Sreg(first.0 + word as u8))),
        Operand::Vector { first, .. } => Some(Register::Vector(Vreg(first.0 + word as u16))),
        _ => None,
    }
}

/// The registers that the next instruction of `thread` makes `register` from, and whether it only copies.
fn register_sources(
    timeline: &Timeline,
    thread: u64,
    instruction: &Instruction,
    register: Register,
    lane: usize,
) -> (Vec<Place>, bool) {
    let Some((_, wave)) = timeline.wave(thread) else { return (Vec::new(), false) };
    let position = |uses: &[Use]| uses.iter().find_map(|it| it.registers().position(|own| own == register));
    let op = Op::of(instruction);
    let second = instruction.second_half();
    let (effects, instruction) = match (op, &second) {
        (Op::Dual(first, _), _) if position(&Effects::of_alu(instruction, &first).writes).is_some() => {
            (Effects::of_alu(instruction, &first), instruction)
        }
        (Op::Dual(_, other), Some(second)) => (Effects::of_alu(second, &other), second),
        _ => (Effects::of(instruction, &op), instruction),
    };
    let scalar = |operand: Operand| match operand {
        Operand::Int(number) => Some(number as usize),
        Operand::Literal(number) => Some(number as usize),
        _ => timeline.register(thread, register_of(operand, 0)?, 0).map(|number| number as usize),
    };
    let site = timeline.job.execution.site_at(wave.pc);
    let routed = site.and_then(|site| wavetrap_machine::lane_sources(wave, site)).map(|routes| routes[lane]);
    let first_lane = match op {
        Op::Lane(LaneOp::ReadLane) => scalar(instruction.src[1]).map(|lane| lane % wave.lanes()),
        Op::Lane(LaneOp::ReadFirstLane) => Some(lanes_of(wave.exec()).next().unwrap_or(0)),
        Op::Lane(LaneOp::WriteLane) if scalar(instruction.src[1]).map(|it| it % wave.lanes()) != Some(lane) => {
            return (vec![Place::Register(register, lane)], true);
        }
        _ => routed.map_or(Some(lane), |from| (from != NO_LANE).then_some(from.into())),
    };
    let word = position(&effects.writes).unwrap_or(0);
    let is_copy = effects.flow == DataFlow::Copies;
    let mask = effects.reads.iter().find(|read| read.role == Role::Mask).filter(|_| is_copy);
    let operands: Vec<Register> = match (mask.map(|mask| mask.first), op) {
        (Some(Register::Scalar(mask)), _) => {
            register_of(instruction.src[(wave.mask(mask) >> lane & 1) as usize], word as u64).into_iter().collect()
        }
        (Some(_), _) => register_of(instruction.src[usize::from(!wave.scc())], word as u64).into_iter().collect(),
        (_, Op::Lane(LaneOp::WriteLane)) => register_of(instruction.src[0], 0).into_iter().collect(),
        _ => {
            let values = effects.reads.iter().filter(|read| read.role == Role::Value);
            values
                .flat_map(|read| {
                    read.registers().enumerate().filter(move |(at, _)| !is_copy || *at == word).map(|(_, it)| it)
                })
                .collect()
        }
    };
    let is_routed = |index: usize, own: Register| {
        if instruction.modifiers.dpp.is_some() { register_of(instruction.src[0], 0) == Some(own) } else { index == 0 }
    };
    let place = |(index, own): (usize, Register)| match own {
        Register::Vector(_) if is_routed(index, own) => Some(Place::Register(own, first_lane?)),
        Register::Vector(_) => Some(Place::Register(own, lane)),
        _ => Some(Place::Register(own, 0)),
    };
    (operands.into_iter().enumerate().filter_map(place).collect(), is_copy)
}

/// Finds what last wrote the item, and the items that it was made from.
fn explain(timeline: &mut Timeline, item: Item) -> Result<(Maker, Vec<Item>)> {
    let wave = timeline.id_of(item.thread);
    let byte_at = |start: u64| start + item.byte() as u64..start + item.byte() as u64 + 1;
    let target = match item.place {
        Place::Register(register, lane) => Target::Register(wave, register, lane),
        Place::Memory(AddressSpace::Lds, start) => Target::Local(wave.group, byte_at(start)),
        Place::Memory(AddressSpace::Scratch, start) => Target::Private(wave, byte_at(start)),
        Place::Memory(_, start) => Target::Global(byte_at(start)),
    };
    timeline.seek(item.time)?;
    let edited = last_edit(timeline, item);
    let write = last_write(timeline, item, target)?;
    if edited > write.as_ref().map(|write| write.time) {
        return Ok((Maker::Nothing("set in the debugger".into()), Vec::new()));
    }
    let Some(Happening { time, thread, lanes, cause: Cause::Touched(Hit::Span { transfer, .. }) }) = write else {
        return Ok((Maker::Nothing(unwritten(timeline, item.place)), Vec::new()));
    };
    timeline.seek(time)?;
    let own = timeline.thread(thread).ok_or("The wave has gone.")?;
    let instruction =
        timeline.module_at(own.pc).and_then(|it| it.instruction(own.pc, own.lanes)).ok_or("The code has gone.")?;
    let op = Op::of(&instruction);
    let lane = lanes_of(lanes).last().unwrap_or(0);
    let is_atomic = matches!(op, Op::Memory(memory) if matches!(memory.action, Action::Atomic(..)));
    let before = Item { thread, time, ..item };
    let mut nan_causes = None;
    let (sources, is_copy) = match (item.place, transfer, op) {
        (Place::Memory(_, start), Some(transfer), _) => {
            let mut bytes = data_bytes(&transfer, op, lane);
            let byte = bytes.find(|&(_, address)| address == start + item.byte() as u64).map_or(0, |(byte, _)| byte);
            let register = register_of(transfer.source, byte as u64 / 4);
            let data = register.map(|register| before.moved(Place::Register(register, lane), byte % 4));
            (with_nan_or_all(timeline, data.into_iter().chain(is_atomic.then_some(before)).collect()), !is_atomic)
        }
        (Place::Register(register, _), _, Op::Memory(_)) => {
            let sources = loaded_from(timeline, before, op, register, lane)?;
            timeline.seek(time)?;
            (with_nan_or_all(timeline, sources), true)
        }
        (Place::Register(register, _), ..) => {
            let (places, is_copy) = register_sources(timeline, thread, &instruction, register, lane);
            match nans::part_of_next_instruction(timeline, before)? {
                Some(Part::Kept) => (vec![before], true),
                Some(Part::Passed(carrier)) => (carrier.into_iter().collect(), is_copy),
                Some(Part::Made(operands, causes)) => {
                    nan_causes = Some(causes);
                    (operands, false)
                }
                None => (places.into_iter().map(|place| Item { place, nan: None, ..before }).collect(), is_copy),
            }
        }
        _ => (Vec::new(), false),
    };
    let is_float = matches!(op, Op::Alu(alu) | Op::Dual(alu, _) if alu.result == wavetrap_isa::op::Type::F32);
    let lane = Some(lane).filter(|_| !matches!(item.place, Place::Register(Register::Scalar(_) | Register::Scc, _)));
    let maker = Maker::Instruction { pc: own.pc, thread, lane, wave: triple(own.group), is_copy, is_float, nan_causes };
    Ok((maker, sources))
}

/// The first source that has the NaN. If none has, all are followed as plain values.
fn with_nan_or_all(timeline: &Timeline, sources: Vec<Item>) -> Vec<Item> {
    match sources.iter().find(|source| nans::holds_nan(timeline, source)) {
        Some(&carrier) => vec![carrier],
        None => sources.into_iter().map(|source| Item { nan: None, ..source }).collect(),
    }
}

/// Each byte that a lane transfers: where it lies in the data registers, and its address.
fn data_bytes(transfer: &Transfer, op: Op, lane: usize) -> impl Iterator<Item = (usize, u64)> {
    let is_high = matches!(op, Op::Memory(op) if op.half == Some(Half::High));
    let first = usize::from(transfer.first_byte) + 2 * usize::from(is_high);
    let runs = transfer.ranges.iter().filter(move |(own, _)| *own == lane).flat_map(|(_, runs)| runs);
    (first..).zip(runs.flat_map(|&(at, length)| at..at + u64::from(length)))
}

/// Where the next instruction, a load, gets the item from, which is in this register.
fn loaded_from(timeline: &mut Timeline, item: Item, op: Op, register: Register, lane: usize) -> Result<Vec<Item>> {
    let end = timeline.now() + 1;
    let target = Target::AnyAccess(timeline.id_of(item.thread));
    timeline.set_traps(Traps { spans: vec![Span { tag: 0, reads: true, writes: true, target }], ..Traps::default() });
    let mut found = Vec::new();
    while timeline.now() < end {
        timeline.advance(end, None)?;
        for hit in timeline.take_hits() {
            let Hit::Span { transfer: Some(transfer), .. } = hit else { continue };
            let is_own =
                |&(byte, _): &(usize, u64)| register_of(transfer.destination, byte as u64 / 4) == Some(register);
            let own: Vec<_> = data_bytes(&transfer, op, lane).filter(is_own).collect();
            let Some(&(_, first)) = own.first() else { continue };
            let top = item.nan.and_then(|top| Some((own.iter().find(|(byte, _)| byte % 4 == top.byte)?.1, top.format)));
            found.push(match top {
                Some((top, format)) => {
                    let start = (top + 1).saturating_sub(format.bits() as u64 / 8).clamp(first, top);
                    item.moved(Place::Memory(transfer.space, start), (top - start) as usize)
                }
                // The load has filled the other half of the register.
                None if item.nan.is_some() => item,
                None => Item { place: Place::Memory(transfer.space, first), ..item },
            });
        }
    }
    Ok(found)
}

fn unwritten(timeline: &Timeline, place: Place) -> String {
    match place {
        _ if is_interrupted() => "interrupted".into(),
        _ if timeline.extent().0 > 0 => "not written within the history that is kept".into(),
        Place::Register(..) => "as the wave was launched".into(),
        Place::Memory(AddressSpace::Global, _) => "there before the dispatch began".into(),
        Place::Memory(..) => "never written".into(),
    }
}

fn value_of(timeline: &mut Timeline, item: Item) -> Result<Option<u32>> {
    timeline.seek(item.time)?;
    let (space, address, mut word) = match item.place {
        Place::Register(register, lane) => return Ok(timeline.register(item.thread, register, lane)),
        Place::Memory(AddressSpace::Lds, address) => (Space::Local, address, [0; 4]),
        Place::Memory(_, address) => (Space::Global, address, [0; 4]),
    };
    let is_read = address % 4 == 0 && timeline.read(Some(item.thread), space, address, &mut word).is_some();
    Ok(is_read.then_some(u32::from_le_bytes(word)))
}

/// The tree, and whether it was cut short. Copies cost nothing, so that a chain does not end in a spill.
fn trace(timeline: &mut Timeline, root: Item) -> Result<(Vec<Node>, bool)> {
    let mut nodes = Vec::<Node>::new();
    let mut seen = HashSet::new();
    let mut computed = 0;
    let mut queue = VecDeque::from([(None::<usize>, root)]);
    while nodes.len() < MOST_STEPS && computed < MOST_COMPUTED && !is_interrupted() {
        let Some((parent, item)) = queue.pop_front() else { break };
        let value = value_of(timeline, item)?;
        let (maker, sources) = explain(timeline, item)?;
        let index = nodes.len();
        let passes_nan = sources.iter().any(|source| source.nan.is_some());
        let is_copy = passes_nan || !matches!(maker, Maker::Instruction { is_copy: false, .. });
        computed += usize::from(!is_copy);
        for source in sources.into_iter().filter(|source| seen.insert(*source)) {
            if is_copy { queue.push_front((Some(index), source)) } else { queue.push_back((Some(index), source)) }
        }
        if let Some(parent) = parent {
            nodes[parent].sources.push(index);
        }
        nodes.push(Node { item, value, maker, sources: Vec::new() });
    }
    Ok((nodes, !queue.is_empty()))
}

impl Debugger {
    pub(super) fn origin(&mut self, text: &str) -> Result {
        self.subject.timeline()?;
        let scope = self.scope();
        let thread = self.focus.thread.unwrap_or(0);
        let value = scope.value_of(text)?;
        let value = if value.address().is_none() { scope.decayed(value) } else { value };
        let nan_format = nans::format_of_nan(&value.ty, &scope.bytes(&value)?);
        let shown = scope.show(&value, None)?;
        let is_float = matches!(value.ty.kind, crate::symbols::Kind::Float { .. });
        let mut touches = value.pieces.iter().flat_map(|piece| scope.touches(piece));
        let touch = if nan_format.is_some() { touches.last() } else { touches.next() };
        let top_byte = match touch {
            Some(Touch::Memory(_, _, length)) => (length as usize).saturating_sub(1),
            _ => (value.ty.size as usize).saturating_sub(1) % 4,
        };
        let nan = nan_format.map(|format| Top { byte: top_byte, format });
        let timeline = self.subject.timeline()?;
        let place = match touch {
            Some(Touch::Register(register @ Register::Vector(_), lane)) => Place::Register(register, lane),
            Some(Touch::Register(register, _)) => Place::Register(register, 0),
            Some(Touch::Memory(Space::Global, address, _)) => Place::Memory(AddressSpace::Global, address),
            Some(Touch::Memory(Space::Local, address, _)) => Place::Memory(AddressSpace::Lds, address),
            Some(Touch::Memory(_, offset, _)) => {
                Place::Memory(AddressSpace::Scratch, timeline.scratch_address(thread, offset, 1).unwrap_or(0))
            }
            None => fail!("`{text}' is held nowhere; ask for the origin of a variable, an element or a register."),
        };
        let time = timeline.now();
        let root = with_nan_or_all(timeline, vec![Item { thread, place, time, nan }])[0];
        let traced = trace(timeline, root);
        timeline.seek(time)?;
        let (nodes, is_cut) = traced?;
        say!(self, "{text} = {shown}");
        if !nodes.is_empty() {
            self.show_origin(&nodes, 0, 1, is_float && value.ty.size == 4, None);
        }
        if is_cut {
            say!(self, "Earlier steps are left out. Go back to one of these, and ask again.");
        }
        Ok(())
    }

    fn place_text(&mut self, place: Place) -> String {
        match place {
            Place::Register(register, _) => register_name(register),
            Place::Memory(AddressSpace::Lds, address) => format!("{}{address:#x}", Space::Local),
            Place::Memory(AddressSpace::Scratch, _) => "private memory".into(),
            Place::Memory(_, address) => {
                let owner =
                    self.subject.timeline().ok().and_then(|timeline| timeline.job.device.system.memory.find(address));
                let named =
                    owner.and_then(|it| Some(format!(" <{}+{}>", it.purpose.name.as_ref()?, address - it.address)));
                format!("global#{address:#x}{}", named.unwrap_or_default())
            }
        }
    }

    /// A chain stays at one depth. Moves between registers, and spills within one line, are left out of it.
    fn show_origin(&mut self, nodes: &[Node], index: usize, depth: usize, is_float: bool, above: Option<Heading>) {
        let node = &nodes[index];
        let indent = "  ".repeat(depth);
        let is_float = match node.maker {
            Maker::Instruction { is_copy: false, is_float, .. } => is_float,
            _ => is_float,
        };
        let ty = if is_float { Type::float(4) } else { Type::integer(4, true) };
        let value = match (node.item.place, node.item.byte()) {
            (Place::Register(..), Spot::TRUTH) => None,
            _ if node.item.nan.is_some() => Some(" = nan".into()),
            _ => node.value.map(|bits| format!(" = {}", self.scope().scalar(&ty, bits.into(), None))),
        };
        let what = self.place_text(node.item.place) + &value.unwrap_or_default();
        let (pc, thread, lane, wave, is_copy, nan_causes) = match &node.maker {
            Maker::Instruction { pc, thread, lane, wave, is_copy, nan_causes, .. } => {
                (*pc, *thread, *lane, wave, *is_copy, nan_causes)
            }
            Maker::Nothing(why) => return say!(self, "{indent}{what}, {why}"),
        };
        let is_shared =
            |node: &Node| matches!(node.item.place, Place::Memory(AddressSpace::Global | AddressSpace::Lds, _));
        let line = self.users_line_at(pc);
        let is_chain = node.sources.len() == 1;
        let is_same = above
            .as_ref()
            .is_some_and(|above| (&above.0, above.1) == (&line, thread) && (lane.is_none() || above.2 == lane));
        let is_plain = is_copy && is_chain && !is_shared(node) && !is_shared(&nodes[node.sources[0]]);
        if !(is_plain && is_same) {
            if !is_same {
                let source = line
                    .as_ref()
                    .map(|(file, line)| (format!("{}:{line}", short_path(file)), self.source_line(file, *line)));
                let (place, source) =
                    source.unwrap_or_else(|| (crate::expression::address_label(self.inferior(), pc), None));
                let lane = lane.map(|lane| format!(", lane {lane}")).unwrap_or_default();
                let source = source.unwrap_or_default();
                say!(self, "{indent}{place}, thread {thread} {wave}{lane}:  {}", source.trim());
            }
            say!(self, "{indent}  {what}  from  {}", self.instruction_text(pc));
        }
        if let Some(causes) = nan_causes {
            say!(self, "{indent}  The NaN is made here, from {causes}.");
        }
        for &source in &node.sources {
            let above = Some((line.clone(), thread, lane));
            self.show_origin(nodes, source, depth + usize::from(!is_chain), is_float, above);
        }
    }
}
