//! Executes the lines of a run on nodes, and cuts it into segments.

mod memory;
mod offer;
mod registers;
mod scattered;
mod steps;

use std::cell::RefCell;

use registers::Registers;
use steps::{Closure, Function, Steps};
use wavetrap_isa::Sreg;
use wavetrap_isa::op::{BranchIf, Control, LaneOp, Op, Routing, Transfer, Type};
use wavetrap_machine::{Live, Site};
use wavetrap_semantics::engine::{Engine, Step};
use wavetrap_semantics::operation::Shape;
use wavetrap_semantics::places::{Places, Refusal, Source, hidden};
use wavetrap_semantics::value::{Flag, Int, Primitive, Value};
use wavetrap_semantics::{scalar, vector};

use crate::graph::{Graph, Op as NodeOp, Traced};
use crate::pattern::Pattern;
use crate::request::{Assumption, Line, Request};
use crate::segment::{Guard, Segment};

/// A guard computes its values a second time. With more nodes than this, a new segment is cheaper.
const LONGEST_GUARD: usize = 32;

/// Why a line cannot be added.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Obstacle {
    /// It needs values that this segment has too late, so it must start the next.
    Segment,
    Run,
}

impl From<Refusal> for Obstacle {
    fn from(_: Refusal) -> Obstacle {
        Obstacle::Run
    }
}

pub(crate) struct Run {
    pub graph: Graph,
    pub segments: Vec<Segment>,
    pub patterns: Vec<Pattern>,
}

struct Tracer<'a, 'g> {
    request: &'a Request<'a>,
    registers: Registers<'g>,
    /// The line that is being added.
    at: usize,
    segment: Segment,
    segments: Vec<Segment>,
    patterns: Vec<Pattern>,
}

/// Whether instructions of this kind can be part of a run.
pub fn is_candidate(site: &Site) -> bool {
    match site.op {
        Op::Scalar(_) | Op::Alu(_) | Op::Dual(..) => site.effects.routing != Routing::AcrossLanes,
        Op::Lane(op) => matches!(op, LaneOp::ReadLane | LaneOp::ReadFirstLane | LaneOp::WriteLane),
        Op::Memory(op) => op.transfer == Transfer::Plain && memory::is_candidate(&site.instruction, &op),
        Op::Control(Control::Branch(_)) => true,
        Op::Control(op) => {
            matches!(op, Control::Hint | Control::Wait(_) | Control::Invalidate { .. } | Control::WriteBack)
        }
        _ => false,
    }
}

pub(crate) fn trace(request: &Request) -> Run {
    let graph = RefCell::new(Graph::new());
    let mut tracer = Tracer {
        request,
        registers: Registers::new(&graph, request.file),
        at: 0,
        segment: Segment::default(),
        segments: Vec::new(),
        patterns: Vec::new(),
    };
    let mut registers = tracer.registers.clone();
    while let Some(line) = request.lines.get(tracer.at).filter(|line| is_candidate(line.site)) {
        tracer.cut_if_counted();
        registers.copy_from(&tracer.registers);
        let guards = tracer.segment.guards.len();
        let offered_exec = tracer.segment.offered.exec;
        let Err(obstacle) = tracer.add(line) else {
            if line.site.may_widen_exec() {
                tracer.registers.note_wider_exec();
            }
            tracer.at += 1;
            continue;
        };
        tracer.registers.copy_from(&registers);
        tracer.segment.guards.truncate(guards);
        tracer.segment.offered.exec = offered_exec;
        if obstacle == Obstacle::Run || tracer.segment.lines.start == tracer.at {
            break;
        }
        tracer.end_segment(0);
    }
    tracer.end_run();
    let Tracer { segments, patterns, .. } = tracer;
    Run { graph: graph.into_inner(), segments, patterns }
}

impl<'a, 'g> Tracer<'a, 'g> {
    /// Ends it before the current line. So many lines from there on are offered with it.
    fn end_segment(&mut self, also_offered: usize) {
        let lines = self.request.lines;
        let pc = lines.get(self.at).map(|line| line.site.pc).or(lines.last().map(|line| line.site.next_pc()));
        let live = self.request.liveness.zip(pc).map_or(Live::ALL, |(liveness, pc)| liveness.before(pc));
        self.segment.lines.end = self.at;
        if self.request.makes_offers {
            self.segment.offered.lines = self.segment.lines.start..self.at + also_offered;
        }
        self.registers.write_back(&mut self.segment, live);
        let next = Segment { lines: self.at..self.at, ..Segment::default() };
        self.segments.push(std::mem::replace(&mut self.segment, next));
    }

    /// If this fails, it has changed only the registers, the guards and the offered EXEC.
    fn add(&mut self, line: &'a Line) -> Result<(), Obstacle> {
        let instruction = &line.site.instruction;
        let mut steps = Steps { instruction, places: Places::new(self.request.file, line.mode), steps: Vec::new() };
        if line.has_full_exec && line.site.effects.routing != Routing::Scalar {
            self.assume_full_exec();
        }
        self.share_exec(line.site)?;
        match &line.site.op {
            Op::Scalar(op) => scalar::translate(&mut steps, op)?,
            Op::Alu(op) => vector::translate(&mut steps, op)?,
            Op::Dual(first, second) => vector::translate_pair(&mut steps, first, second)?,
            Op::Memory(op) => return self.access(line, op, &mut steps),
            Op::Lane(op) => return self.one_lane(*op, &mut steps),
            Op::Control(Control::Branch(condition)) => self.branch(line.site, *condition),
            _ => {}
        }
        if steps.places.exec != Sreg::EXEC.0 {
            return Err(Obstacle::Run);
        }
        steps.steps.iter().try_for_each(|step| self.step(step, line))
    }

    fn guard(&mut self, holds: Flag<Traced>, assumption: Assumption) {
        let holds = self.registers.id(holds.0);
        let is_known = holds == self.registers.id(Traced::flag(true));
        if !is_known && self.segment.guards.iter().all(|guard| guard.holds != holds) {
            self.segment.guards.push(Guard { holds, assumption, line: self.at });
        }
    }

    fn assume_full_exec(&mut self) {
        if !self.registers.has_late_exec() {
            let [low, high] = self.registers.exec_words().map(|word| self.registers.word(word));
            self.guard((low & high).equals(!0), Assumption::FullExec);
            (0..self.request.file.halves as u8).for_each(|half| self.registers.know_scalar(Sreg::EXEC.0 + half, !0));
        }
    }

    fn branch(&mut self, site: &Site, condition: BranchIf) {
        let is_empty = |mask: Sreg| {
            let [low, high] = self.registers.mask_words(Source::scalar(mask.0)).map(|word| self.registers.word(word));
            (low | high).is_zero()
        };
        let is_taken = match condition {
            BranchIf::Scc(if_set) => self.registers.scalar(hidden::SCC).is_zero() ^ Flag::of(if_set),
            BranchIf::VccZero(if_zero) => is_empty(Sreg::VCC) ^ Flag::of(!if_zero),
            BranchIf::ExecZero(if_zero) => is_empty(Sreg::EXEC) ^ Flag::of(!if_zero),
            BranchIf::Always => Flag::of(true),
            BranchIf::Never => Flag::of(false),
        };
        let is_taken = self.registers.id(is_taken.0);
        if is_taken != self.registers.id(Traced::flag(false)) {
            self.segment.branch = Some(is_taken);
            let start = self.request.lines[0].site.pc;
            self.segment.loops = site.instruction.encoded.branch_target(site.pc) == Some(start);
            self.end_segment(1);
            self.segment.lines.start += 1;
        }
    }

    /// The operations that read or write one lane, whatever EXEC holds.
    fn one_lane(&mut self, op: LaneOp, steps: &mut Steps<'_, 'g>) -> Result<(), Obstacle> {
        let instruction = steps.instruction;
        let value = steps.source(instruction.src[0], Type::U32)?;
        let lane = steps.scalar_source(instruction.src[1], Type::U32)?;
        if !steps.steps.is_empty() || value.is_vector == (op == LaneOp::WriteLane) {
            return Err(Obstacle::Run);
        }
        let registers = &mut self.registers;
        let lane = registers.source_word(lane, 0)? & (instruction.wave_size.lanes() as u32 - 1);
        if op == LaneOp::WriteLane {
            let chunk = steps.places.row(instruction.dst, 1)?.chunk() as u16;
            let is_chosen = registers.whole_row(steps.places.lane_numbers().at).equals(lane);
            let written = is_chosen.select(registers.source_word(value, 0)?, registers.whole_row(chunk));
            return registers.set_row(chunk, written.0, Flag::of(true));
        }
        let lane = if op == LaneOp::ReadLane { lane } else { registers.first_active_lane() };
        let word = registers.in_lane(registers.whole_row(value.at), lane, LONGEST_GUARD)?;
        registers.set_scalar(steps.places.scalar_dst(instruction.dst, 1)?, word.0)?;
        self.segment.early_scalars.push(registers.id(word.0));
        Ok(())
    }

    fn step(&mut self, step: &Step<Function<'g>>, line: &Line) -> Result<(), Obstacle> {
        let closure = match step.function {
            Function::Concrete => return Err(Obstacle::Run),
            Function::Scalar(closure) => return self.scalar_step(step, closure),
            Function::Vector(closure) => closure,
            Function::Usually { whole, .. } if line.is_unusual => whole,
            Function::Usually { usual, is_unusual, .. } => {
                let holds = !Flag(self.call(step, is_unusual)?.1) | !self.registers.exec()?;
                self.registers.short_slice(holds.0, LONGEST_GUARD)?;
                self.guard(holds, Assumption::UsualValues);
                usual
            }
        };
        let (mut parts, flag) = self.call(step, closure)?;
        parts[0] = self.remembered(step, closure, parts[0]).unwrap_or(parts[0]);
        if closure.signature.result == Shape::Double {
            let absent = Traced::word(0);
            parts = [Primitive::Low, Primitive::High].map(|half| Traced::apply(half, parts[0], absent, absent));
        }
        for (register, part) in (0..).zip(&parts[..closure.signature.result.words()]) {
            let chunk = step.dst.chunk() as u16 + register * self.request.file.halves;
            self.registers.set_row(chunk, *part, self.registers.exec()?)?;
        }
        if closure.signature.has_flag && step.scalar_dst != hidden::SINK {
            self.registers.set_mask(step.scalar_dst, Flag(flag) ^ Flag::of(step.inverts_flag))?;
        }
        Ok(())
    }

    fn call(&self, step: &Step<Function>, closure: Closure<'g>) -> Result<([Traced<'g>; 2], Traced<'g>), Obstacle> {
        Ok((closure.call)(self.sources(step, closure)?))
    }

    fn sources(&self, step: &Step<Function>, closure: Closure<'g>) -> Result<[[Traced<'g>; 2]; 4], Obstacle> {
        let read = |index: usize| self.registers.read(step.sources[index], closure.signature.sources[index]);
        Ok([read(0)?, read(1)?, read(2)?, read(3)?])
    }

    /// A uniform node for a float that is the same in all lanes. Each division by a kernel's argument starts with some.
    fn remembered(&self, step: &Step<Function>, closure: Closure<'g>, result: Traced<'g>) -> Option<Traced<'g>> {
        let registers = &self.registers;
        let is_word = |shape: &Shape| matches!(shape, Shape::Absent | Shape::Word | Shape::Single);
        let has_words = closure.signature.result.words() == 1 && closure.signature.sources.iter().all(is_word);
        let result = Some(registers.id(result)).filter(|&id| has_words && !registers.node(id).is_uniform)?;
        let mut sources = self.sources(step, closure).ok()?;
        let mut ids = vec![result];
        for [source, _] in &mut sources {
            let id = registers.id(*source);
            let node = Some(registers.node(id)).filter(|node| node.is_uniform && !node.is_late)?;
            if let NodeOp::Constant(kind, bits) = node.op {
                *source = Traced::Constant(kind, bits);
            } else {
                ids.push(id);
                *source = Traced::word(0);
            }
        }
        let Traced::Constant(_, for_zeros) = (closure.call)(sources).0[0] else { return None };
        (ids.len() <= 3).then(|| registers.word(registers.add(NodeOp::Remembered(for_zeros as u32), &ids)).0)
    }

    fn scalar_step(&mut self, step: &Step<Function>, closure: Closure<'g>) -> Result<(), Obstacle> {
        let read = |index: usize| match closure.signature.sources[index] {
            Shape::Flag => {
                let word = self.registers.read(step.sources[index], Shape::Word)?[0];
                Ok([(!Int::<_, false>(word).is_zero()).0; 2])
            }
            shape => self.registers.read(step.sources[index], shape),
        };
        let (parts, flag) = (closure.call)([read(0)?, read(1)?, read(2)?, read(3)?]);
        for (at, part) in (step.scalar_dst..).zip(&parts[..closure.signature.result.words()]) {
            self.registers.set_scalar(at, *part)?;
        }
        if closure.signature.has_flag {
            self.registers.set_scalar(hidden::SCC, (Flag(flag) ^ Flag::of(step.inverts_flag)).to_word().0)?;
        }
        Ok(())
    }
}
