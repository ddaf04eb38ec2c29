//! One instruction with an undefined source.

use wavetrap_isa::op::{
    Alu, BranchIf, Control, Conversion, Effects, Func, LaneOp, Op, Role, Routing, ScalarFunc, ScalarOp, Type, Use,
};
use wavetrap_isa::{Dpp, Encoding, Instruction, Operand, Special, Sreg};
use wavetrap_machine::{At, NO_LANE, Site, Wave, lane_sources, lanes_of};
use wavetrap_semantics::places::float_bits;

use super::matrix::ProductPlaces;
use super::rules::{self, Bits};
use super::table::{Origin, Table, Taint};
use super::{Sink, Tracer};
use crate::registers::{self, SCC, is_vector};

const EXEC: usize = Sreg::EXEC.0 as usize;

/// One source of an instruction.
#[derive(Clone, Copy, Default)]
struct Input {
    operand: Operand,
    /// Of its register.
    bits: u32,
    is_wide: bool,
    is_mask: bool,
    /// Its bits, if it is an inline float.
    float: u64,
}

impl Input {
    fn new(operand: Operand, ty: Type, is_wide: bool) -> Input {
        let float = if let Operand::Float(value) = operand { float_bits(value, ty) } else { 0 };
        Input { operand, bits: !0, is_wide, is_mask: ty == Type::Mask, float }
    }
}

/// An ALU instruction, or one half of a pair.
pub struct Part {
    instruction: Instruction,
    alu: Alu,
    sources: [Input; 3],
    writes: Vec<Use>,
}

/// What one part of an instruction gives some lanes.
#[derive(Clone, Copy)]
pub struct Outcome {
    part: usize,
    lanes: u64,
    /// The undefined ones.
    bits: u64,
    origin: Origin,
}

impl Part {
    pub fn all_of(site: &Site) -> Vec<Part> {
        match site.op {
            Op::Alu(alu) => vec![Part::new(site.instruction, alu)],
            Op::Dual(first, second) => {
                vec![
                    Part::new(site.instruction, first),
                    Part::new(site.instruction.second_half().unwrap_or(site.instruction), second),
                ]
            }
            _ => Vec::new(),
        }
    }

    fn new(instruction: Instruction, alu: Alu) -> Part {
        let effects = Effects::of_alu(&instruction, &alu);
        let mut reads = effects.reads.iter();
        let cancels = rules::cancels_itself(&Op::Alu(alu), &instruction);
        let sources = std::array::from_fn(|index| {
            let Some(ty) = alu.sources[index] else { return Input::default() };
            let operand = alu.operand(&instruction, index);
            let used = registers::of_operand(operand).and_then(|_| reads.next()).filter(|_| !alu.packed);
            let operand = if cancels && index < 2 { Operand::Int(0) } else { operand };
            let is_wide = ty.bits() == 64 || alu.packed && ty.bits() == 32;
            Input { bits: used.map_or(!0, |usage| usage.bits), ..Input::new(operand, ty, is_wide) }
        });
        Part { instruction, alu, sources, writes: effects.writes.into_vec() }
    }

    /// The bits of a vector register that can make its result undefined.
    pub fn bits_needed(&self, register: usize) -> u32 {
        let needed = |(index, source): (usize, &Input)| match registers::of_operand(source.operand) {
            Some(first) if source.is_wide && (first..first + 2).contains(&register) => !0,
            Some(first) if first == register && source.bits == !0 => self.bytes_that_reach_result(index),
            Some(first) if first == register => source.bits,
            _ => 0,
        };
        self.sources.iter().enumerate().map(needed).fold(0, |all, bits| all | bits)
    }

    /// Of a source that fills its register. A constant can mask bytes off, or shift them out.
    fn bytes_that_reach_result(&self, index: usize) -> u32 {
        let mut sources = [Bits::default(); 3];
        for (other, source) in self.sources.iter().enumerate() {
            match source.operand {
                _ if source.is_wide => return !0,
                Operand::Int(value) if source.bits == !0 => sources[other].value = (value as u32).into(),
                Operand::Literal(value) if source.bits == !0 => sources[other].value = value.into(),
                _ if other == index => {}
                Operand::None => {}
                _ => return !0,
            }
        }
        if rules::value_matters(&self.alu, index, std::array::from_fn(|other| other == index)) || !self.gives_one_word()
        {
            return !0;
        }
        let reaches_result = |&byte: &u32| {
            sources[index].undefined = byte.into();
            self.result(sources).0 as u32 != 0
        };
        [0xff, 0xff00, 0xff_0000, 0xff00_0000].into_iter().filter(reaches_result).sum()
    }

    fn gives_one_word(&self) -> bool {
        matches!(self.writes[..], [Use { count: 1, role: Role::Value, .. }])
    }

    /// Each half of a packed result depends on one half of each source.
    fn packed(&self, sources: [Bits; 3]) -> u64 {
        let modifiers = &self.instruction.modifiers;
        let width = self.alu.result.bits();
        let ones = u64::MAX >> (64 - width);
        let is_move = self.alu.func == Func::Move;
        let undefined = |half: usize, index: usize| {
            let selectors = if half == 0 || is_move { modifiers.op_sel } else { modifiers.op_sel_hi };
            let is_high =
                if self.instruction.encoding == Encoding::Vop3p { selectors >> index & 1 != 0 } else { half == 1 };
            sources[index].undefined >> (width * u32::from(is_high)) & ones
        };
        let half = |half: usize| {
            if is_move {
                undefined(half, half)
            } else {
                ones * u64::from((0..3).any(|index| undefined(half, index) != 0))
            }
        };
        half(0) | half(1) << width
    }

    /// The undefined bits of the result, in their place in its registers.
    fn result(&self, sources: [Bits; 3]) -> (u64, bool) {
        let alu = &self.alu;
        let instruction = &self.instruction;
        let (bits, computes) = match alu.func {
            _ if alu.packed && alu.result.bits() <= 32 => (self.packed(sources), alu.func != Func::Move),
            func if func.packs().is_some() => (
                (u64::from(sources[0].undefined != 0) * 0xffff) | (u64::from(sources[1].undefined != 0) * 0xffff_0000),
                // A result of plain bits has only been put together.
                alu.result != Type::U32,
            ),
            _ => rules::alu(alu, sources, instruction.immediate),
        };
        let bits = match instruction.modifiers.sdwa.map(|sdwa| u32::from(sdwa.dst_sel)) {
            _ if alu.result == Type::Mask || instruction.dst == Operand::None => bits,
            Some(byte @ 0..4) => (bits & 0xff) << (8 * byte),
            Some(half @ 4..6) => (bits & 0xffff) << (16 * (half - 4)),
            _ if alu.writes_one_half() => (bits & 0xffff) << (16 * u32::from(alu.writes_high_half(instruction))),
            _ => bits,
        };
        (bits, computes)
    }
}

fn value(wave: &Wave, operand: Operand, lane: usize) -> u32 {
    match operand {
        Operand::Vector { first, .. } => wave.vector(first).and_then(|lanes| lanes.get(lane).copied()).unwrap_or(0),
        Operand::Scalar { first, .. } if first.0 < 128 && first != Sreg::NULL => wave.scalar(first),
        Operand::Special(Special::Scc) => wave.scc().into(),
        Operand::Int(value) => value as u32,
        Operand::Literal(value) | Operand::WideLiteral([value, _]) => value,
        _ => 0,
    }
}

impl Tracer<'_> {
    /// One lane of a source, moved to the bottom. `origin` takes in where its undefined bits came from.
    fn read(&self, source: &Input, lane: usize, with_value: bool, origin: &mut Origin) -> Bits {
        let Input { operand, bits, is_wide, is_mask, float } = *source;
        let first = if operand == Operand::Special(Special::Scc) { Some(SCC) } else { registers::of_operand(operand) };
        let words = if is_mask { lane / 32..lane / 32 + 1 } else { 0..1 + usize::from(is_wide) };
        let mask = if is_mask { 1 << (lane % 32) } else { bits };
        let mut read = Bits::default();
        for (place, word) in words.enumerate() {
            let taint = first.map_or(Taint::default(), |first| self.table.get(first + word, lane));
            if taint.bits & mask != 0 {
                *origin = origin.or(taint.origin);
            }
            let value = match operand {
                _ if !with_value => 0,
                Operand::Int(value) if word == 1 => (i32::from(value) >> 8) as u32,
                Operand::Literal(_) if word == 1 => 0,
                Operand::WideLiteral(words) => words[word & 1],
                Operand::Float(_) => (float >> (32 * word)) as u32,
                _ => value(self.at.wave, operand.part(word as u8), lane),
            };
            let placed =
                |bits: u32| u64::from((bits & mask).checked_shr(mask.trailing_zeros()).unwrap_or(0)) << (32 * place);
            read.value |= placed(value);
            read.undefined |= placed(taint.bits);
        }
        read
    }

    pub(super) fn run(&mut self, parts: &[Part], product: Option<&ProductPlaces>) {
        let At { site, wave, .. } = self.at;
        match site.op {
            Op::Alu(_) | Op::Dual(..) => self.alu(parts),
            Op::Scalar(op) => self.scalar(&op),
            Op::Lane(op) => self.lane(op),
            Op::Convert(op) => self.convert(&op),
            Op::Matrix(op) => product.into_iter().for_each(|places| self.product(&op, places)),
            Op::Memory(_) | Op::Control(_) | Op::Unsupported => {
                site.effects.reads.iter().for_each(|usage| self.check(usage));
                let lanes = if site.effects.routing == Routing::PerLane { wave.exec() } else { !0 };
                site.effects.writes.iter().for_each(|usage| self.define(usage, lanes));
            }
        }
    }

    fn define(&mut self, usage: &Use, lanes: u64) {
        registers::numbers(usage)
            .for_each(|register| self.table.write_lanes(register, lanes, usage.bits, Taint::default()));
    }

    fn check(&mut self, usage: &Use) {
        let At { site, wave, .. } = self.at;
        let lanes = if site.effects.routing == Routing::PerLane { wave.exec() } else { 1 };
        let sink = match usage.role {
            Role::Address => Sink::Address,
            Role::Condition if matches!(site.op, Op::Control(Control::Branch(BranchIf::VccZero(_)))) => {
                let source = Input::new(site.instruction.vcc(), Type::U32, wave.lanes() == 64);
                if !self.read(&source, 0, true, &mut Origin(0)).may_be_zero() {
                    return;
                }
                Sink::Branch
            }
            Role::Condition => Sink::Branch,
            _ => return,
        };
        for register in registers::numbers(usage) {
            let undefined = self.table.lanes(register) & lanes;
            if undefined != 0 {
                let origin = self.table.get(register, undefined.trailing_zeros() as usize).origin;
                self.report(sink, origin, is_vector(register).then_some(undefined));
                self.table.set(register, undefined, Taint::default());
            }
        }
    }

    /// Gives a scalar register, or a pair, its undefined bits. EXEC never keeps any: they are reported.
    fn write_scalar(&mut self, usage: &Use, bits: u64, origin: Origin) {
        let range = registers::numbers(usage);
        let bits = bits & if range.len() == 1 { 0xffff_ffff } else { !0 };
        if range.start & !1 == EXEC {
            let lanes = (bits << (32 * (range.start & 1))) & self.at.wave.launched;
            if lanes != 0 {
                self.report(Sink::Branch, origin, Some(lanes));
                self.has_steered = true;
            }
            return;
        }
        for (word, register) in range.take(2).enumerate() {
            self.table.set_bits(register, !0, usage.bits, Taint { bits: (bits >> (32 * word)) as u32, origin });
        }
    }

    fn scalar(&mut self, op: &ScalarOp) {
        let instruction = &self.at.site.instruction;
        let mut origin = Origin(0);
        let source = |operand: Operand| {
            let is_wide = if let Operand::Scalar { count, .. } = operand { count > 1 } else { op.ty.bits() == 64 };
            Input::new(operand, if is_wide { Type::U64 } else { Type::U32 }, is_wide)
        };
        let exec = Operand::Scalar { first: Sreg::EXEC, count: (op.ty.bits() / 32) as u8 };
        let sets_exec = matches!(op.func, ScalarFunc::SaveExec(_) | ScalarFunc::WriteExec(_));
        let scc = if op.reads_scc() { Operand::Special(Special::Scc) } else { Operand::None };
        let operands = match rules::cancels_itself(&self.at.site.op, instruction) {
            true => [Operand::Int(0), Operand::Int(0), scc],
            false => [op.sources[0], if sets_exec { exec } else { op.sources[1] }, scc],
        };
        let (bits, is_scc_undefined, computes) =
            rules::scalar(op, operands.map(|operand| self.read(&source(operand), 0, true, &mut origin)));
        let origin = origin.computed_if(computes);
        let writes_exec = sets_exec || registers::of_operand(instruction.dst) == Some(EXEC);
        for usage in &self.at.site.effects.writes {
            let bits = match registers::number(usage.first) {
                SCC => u64::from(is_scc_undefined && !writes_exec),
                EXEC => bits,
                _ => bits * u64::from(!sets_exec),
            };
            self.write_scalar(usage, bits, origin);
        }
        // The mask is used again where the branch ends. One report is enough.
        if self.has_steered {
            let masks = self.at.site.effects.reads.iter().flat_map(registers::numbers);
            masks.for_each(|register| self.table.set(register, !0, Taint::default()));
        }
    }

    fn alu(&mut self, parts: &[Part]) {
        let routes = lane_sources(self.at.wave, self.at.site);
        let (missing, fetched) = self.fetched;
        let lanes = self.written_lanes(routes.as_ref()) & !missing;
        // All are worked out before any is written, since a result may replace a source.
        let mut outcomes = std::mem::take(&mut self.worker.outcomes);
        outcomes.clear();
        let mut rest = lanes;
        while rest != 0 {
            let lane = rest.trailing_zeros() as usize;
            let first_outcome = outcomes.len();
            let mut lanes = rest & self.lanes_like(lane);
            if let Some(routes) = &routes {
                lanes = self.lanes_routed_like(routes, lane, lanes);
            }
            for (number, part) in parts.iter().enumerate() {
                let mut origin = Origin(0);
                let mut sources = [Bits::default(); 3];
                for (index, source) in part.sources.iter().enumerate() {
                    let from = routes.as_ref().filter(|_| index == 0).map_or(lane as u8, |routes| routes[lane]);
                    if from != NO_LANE {
                        let with_value = rules::needs_values(part.alu.func);
                        sources[index] = self.read(source, from.into(), with_value, &mut origin);
                    }
                }
                let undefined = sources.map(|source| source.undefined != 0);
                for (index, source) in part.sources.iter().enumerate() {
                    if rules::value_matters(&part.alu, index, undefined) {
                        let is_routed = routes.is_some() && index == 0;
                        lanes = if is_routed { 1 << lane } else { self.lanes_with_value_of(source, lane, lanes) };
                    }
                }
                let (bits, computes) = part.result(sources);
                outcomes.push(Outcome { part: number, lanes, bits, origin: origin.computed_if(computes) });
            }
            outcomes[first_outcome..].iter_mut().for_each(|outcome| outcome.lanes = lanes);
            rest &= !lanes;
        }
        outcomes.extend((missing != 0).then_some(Outcome { part: 0, lanes: missing, bits: !0, origin: fetched }));
        for (number, part) in parts.iter().enumerate() {
            let own = outcomes.iter().filter(|outcome| outcome.part == number);
            part.writes.iter().for_each(|usage| self.write_outcomes(usage, own.clone()));
        }
        self.worker.outcomes = outcomes;
    }

    /// Of an ALU instruction. `routes` has the lane that each reads its first source from, if it uses DPP.
    fn written_lanes(&self, routes: Option<&[u8; 64]>) -> u64 {
        let At { site, wave, .. } = self.at;
        let is_scalar =
            site.effects.routing == Routing::Scalar || matches!(site.instruction.dst, Operand::Scalar { .. });
        let active = if is_scalar { 1 } else { wave.exec() };
        let Some((routes, Dpp::Row { row_mask, bank_mask, bound_ctrl, .. })) =
            routes.zip(site.instruction.modifiers.dpp)
        else {
            return active;
        };
        let is_enabled = |lane: usize| row_mask >> (lane / 16) & bank_mask >> (lane / 4 % 4) & 1 != 0;
        let written = lanes_of(active).filter(|&lane| is_enabled(lane) && (bound_ctrl || routes[lane] != NO_LANE));
        written.fold(0, |lanes, lane| lanes | 1 << lane)
    }

    /// The lanes that have the taints of `lane` in all that the instruction reads or partly keeps.
    fn lanes_like(&self, lane: usize) -> u64 {
        let effects = &self.at.site.effects;
        let mut alike = !0;
        for usage in effects.reads.iter().chain(effects.writes.iter().filter(|usage| usage.bits != !0)) {
            for register in registers::numbers(usage) {
                // A mask has a bit for each lane.
                let is_undefined_mask = usage.role == Role::Mask && self.table.lanes(register) != 0;
                alike &= if is_undefined_mask { 1 << lane } else { self.table.lanes_like(register, lane) };
            }
        }
        alike
    }

    /// Those of `lanes` that read from a lane with the taints of the one that `lane` reads from, or like it from none.
    fn lanes_routed_like(&self, routes: &[u8; 64], lane: usize, lanes: u64) -> u64 {
        let sources = (routes[lane] != NO_LANE).then(|| self.lanes_like(routes[lane].into()));
        let is_alike = |&other: &usize| match (sources, routes[other]) {
            (sources, NO_LANE) => sources.is_none(),
            (sources, from) => sources.is_some_and(|sources| sources >> from & 1 != 0),
        };
        lanes_of(lanes).filter(is_alike).fold(1 << lane, |alike, other| alike | 1 << other)
    }

    /// Those of `lanes` in which a source has the same value as in `lane`.
    fn lanes_with_value_of(&self, source: &Input, lane: usize, mut lanes: u64) -> u64 {
        let wave = self.at.wave;
        if source.is_mask {
            let whole = Input { is_mask: false, is_wide: wave.lanes() == 64, bits: !0, ..*source };
            let mask = self.read(&whole, lane, true, &mut Origin(0)).value;
            return lanes & if mask >> lane & 1 != 0 { mask } else { !mask };
        }
        for word in 0..=u8::from(source.is_wide) {
            let Operand::Vector { first, .. } = source.operand.part(word) else { break };
            let values = wave.vector(first).unwrap_or_default();
            lanes &=
                values.iter().enumerate().fold(0, |same, (other, &it)| same | u64::from(it == values[lane]) << other);
        }
        lanes | 1 << lane
    }

    fn write_outcomes<'a>(&mut self, usage: &Use, outcomes: impl Iterator<Item = &'a Outcome>) {
        if usage.role == Role::Mask {
            let mut lanes = 0;
            let mut origin = Origin(0);
            for outcome in outcomes.filter(|outcome| outcome.bits != 0) {
                lanes |= outcome.lanes;
                origin = origin.or(outcome.origin);
            }
            return self.write_scalar(usage, lanes, origin);
        }
        for &Outcome { lanes, bits, origin, .. } in outcomes {
            for (word, register) in registers::numbers(usage).enumerate() {
                let taint = Taint { bits: (bits >> (32 * word.min(1))) as u32, origin };
                self.table.set_bits(register, lanes, usage.bits, taint);
            }
        }
    }

    fn lane(&mut self, op: LaneOp) {
        let At { site, wave, .. } = self.at;
        let instruction = &site.instruction;
        let exec = wave.exec();
        let data = if op == LaneOp::Swizzle { instruction.addressing.vector } else { instruction.src[0] };
        let from = registers::of_operand(data);
        let Some(to) = registers::of_operand(instruction.dst) else { return };
        let get = |table: &Table, lane: usize| from.map_or(Taint::default(), |from| table.get(from, lane));
        let named = value(wave, instruction.src[1], 0) as usize % wave.lanes();
        match (op, lane_sources(wave, site)) {
            (LaneOp::ReadLane, _) => self.table.set(to, !0, get(self.table, named)),
            (LaneOp::ReadFirstLane, _) if exec != 0 => {
                self.table.set(to, !0, get(self.table, exec.trailing_zeros() as usize))
            }
            (LaneOp::WriteLane, _) => self.table.set(to, 1 << named, get(self.table, 0)),
            (LaneOp::MoveRelative { source, destination, split: false }, _) => {
                let index = wave.scalar(Sreg::M0) as usize;
                self.move_indexed(from, to, [source, destination].map(|is_indexed| index * usize::from(is_indexed)));
                self.check_indices(to, [source, destination], (index as i32).into());
            }
            (LaneOp::SwapRegisters | LaneOp::SwapRows(_), _) => {
                let distance = if let LaneOp::SwapRows(width) = op { usize::from(width) } else { 0 };
                for lane in (0..wave.lanes()).filter(|lane| lane & distance == 0) {
                    let old = self.table.get(to, lane + distance);
                    let new = get(self.table, lane);
                    self.table.set(to, exec & 1 << (lane + distance), new);
                    from.into_iter().for_each(|from| self.table.set(from, exec & 1 << lane, old));
                }
            }
            (_, Some(routes)) if site.effects.writes.len() == 1 => {
                let taints = routes.map(|lane| if lane < 64 { get(self.table, lane.into()) } else { Taint::default() });
                lanes_of(exec).for_each(|lane| self.table.set(to, 1 << lane, taints[lane]));
            }
            _ => site.effects.writes.iter().for_each(|usage| self.define(usage, !0)),
        }
        if let (missing @ 1.., origin) = self.fetched {
            self.table.set(to, missing, Taint { bits: !0, origin });
        }
    }

    fn move_indexed(&mut self, from: Option<usize>, to: usize, [source, destination]: [usize; 2]) {
        let words = self.at.site.effects.writes.first().map_or(1, |usage| usage.count.into());
        let exec = if is_vector(to) { self.at.wave.exec() } else { 1 };
        let are_alike =
            from.is_none_or(|from| (0..words).all(|word| self.table.is_uniform(from + word + source, exec)));
        for lane in lanes_of(exec).take(if are_alike { 1 } else { 64 }) {
            for word in (0..words).filter(|word| is_vector(to) || to + word + destination < Sreg::VCC.0.into()) {
                let mut taint = from.map_or(Taint::default(), |from| self.table.get(from + word + source, lane));
                taint.origin = if taint.origin.0 == 0 { self.unread } else { taint.origin };
                self.table.set(to + word + destination, if are_alike { exec } else { 1 << lane }, taint);
            }
        }
    }

    /// In the indexing mode of gfx8 and gfx9, which compilers use for moves only. M0 says which operands it shifts.
    pub(super) fn indexed(&mut self) {
        let At { site, wave, .. } = self.at;
        let m0 = wave.scalar(Sreg::M0) as usize;
        let Some(to) = registers::of_operand(site.instruction.dst) else { return };
        let is_move = matches!(site.op, Op::Alu(alu) if alu.func == Func::Move);
        let from = registers::of_operand(site.instruction.src[0]).filter(|_| is_move);
        let index = |register: Option<usize>, bit: usize| {
            (m0 & 0xff) * (m0 >> bit & 1) * usize::from(register.is_some_and(is_vector))
        };
        let indices = [index(from, 12), index(Some(to), 15)];
        self.move_indexed(from, to, indices);
        // The mode keeps only eight bits of an index, so the highest stand for negative ones.
        let signed = if m0 & 0xff < 0xe0 { (m0 & 0xff) as i64 } else { (m0 as i8).into() };
        self.check_indices(to, indices.map(|index| index != 0), signed);
    }

    /// After a move to `to`, whose source or destination `is_indexed`. A compiler may read past an array in registers
    /// before it knows whether the value is wanted, so such a read is held.
    fn check_indices(&mut self, to: usize, is_indexed: [bool; 2], index: i64) {
        let instruction = &self.at.site.instruction;
        let sides = [(instruction.src[0], false), (instruction.dst, true)].into_iter().zip(is_indexed);
        for ((register, writes), _) in sides.filter(|&(_, is_indexed)| is_indexed && self.check.checks_bounds) {
            if let Some(overrun) = self.worker.register_arrays.overrun(self.context, self.at, register, index, writes)
                && (is_indexed[1] || !self.hold_overrun(&overrun, to))
            {
                self.flow = self.flow.max(overrun.report(self.context, self.at));
            }
        }
    }

    /// Compilers fill the unused places of a packed conversion with anything, so each value is followed by itself.
    fn convert(&mut self, op: &Conversion) {
        let instruction = &self.at.site.instruction;
        let Some(destination) = registers::of_operand(instruction.dst) else { return };
        // The registers of a value, each with its bits. One of six bits may lie across two.
        let places = |first: usize, start: usize, width: usize| {
            let bits = (u64::MAX >> (64 - width)) << (start % 32);
            [(first + start / 32, bits as u32), (first + start / 32 + 1, (bits >> 32) as u32)]
                .into_iter()
                .filter(|&(_, bits)| bits != 0)
        };
        let mut rest = self.at.wave.exec();
        while rest != 0 {
            let lane = rest.trailing_zeros() as usize;
            let lanes = rest & (self.lanes_like(lane) | 1 << lane);
            let origin_of = |index: usize| {
                let source = registers::of_operand(instruction.src[index % op.value_sources])?;
                let start = op.source_bit + index / op.value_sources * op.from.bits();
                let mut taints =
                    places(source, start, op.from.bits()).map(|(at, bits)| (self.table.get(at, lane), bits));
                taints.find(|(taint, bits)| taint.bits & bits != 0).map(|(taint, _)| taint.origin.computed_if(true))
            };
            // All are worked out before any is written, since a result may replace a source.
            let origins: Vec<_> = (0..op.count).map(origin_of).collect();
            self.at.site.effects.writes.iter().for_each(|usage| self.define(usage, lanes));
            for (index, origin) in origins.into_iter().enumerate() {
                let Some(origin) = origin else { continue };
                for (register, bits) in places(destination, op.result_bit + index * op.to.bits(), op.to.bits()) {
                    self.table.set_bits(register, lanes, bits, Taint { bits, origin });
                }
            }
            rest &= !lanes;
        }
    }
}
