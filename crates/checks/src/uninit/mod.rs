//! Values that were never written, followed by lane and by bit through registers and memory.
//!
//! Reading or copying one is no error: structures have padding, and compilers save registers that hold nothing. It is
//! reported when it decides a branch or an address, or when something computed from it becomes a result (`results`).

mod access;
mod empty_stores;
mod filler;
mod frames;
mod marks;
mod matrix;
mod reads;
mod report;
mod results;
mod rules;
mod step;
mod summary;
mod table;
mod wmma;

use wavetrap_isa::Operand;
use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Action, Control, LaneOp, Op, Role, Routing};
use wavetrap_machine::{At, Flow, Site, Stray, Wave};

pub use filler::FILLER;
pub use marks::{Marks, PrivateMarks, State};
pub use results::{HeldResults, LEAVES_SIGHT, LateFinding, copy, report_held, with_held};
pub use summary::Summary;
pub use table::Table;
pub use wmma::Copies;

use crate::Context;
use crate::past_lds::HeldReads;
use crate::registers::{self, CONSTANT, NOWHERE, TRANSIT};
use crate::runs::moves_bytes;
use empty_stores::EmptyStores;
use frames::{Frames, STACK_POINTER};
use reads::Reads;
use report::{Sink, Source};
use table::Origin;

/// What is worked out once for an instruction.
pub struct Plan {
    /// All its registers, padded, if they are few.
    touched: Option<[u16; 6]>,
    /// The registers to look at, padded. With `Path::Long` there are more.
    sources: [u16; 6],
    vector_results: [u16; 2],
    scalar_results: [u16; 3],
    /// All ones if inactive lanes are read too.
    reach: u64,
    path: Path,
    parts: Vec<step::Part>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Path {
    Short,
    Long,
    /// Even defined sources need a closer look.
    Always,
    /// It names a register that the kernel lacks, and will fault.
    Never,
}

impl Plan {
    pub fn of(site: &Site, wave: &Wave) -> Plan {
        fn padded<const N: usize>(numbers: impl Iterator<Item = usize>, padding: usize, fits: &mut bool) -> [u16; N] {
            let mut numbers = numbers.fuse();
            let array = std::array::from_fn(|_| numbers.next().unwrap_or(padding) as u16);
            *fits &= numbers.next().is_none();
            array
        }
        let (effects, mut fits) = (&site.effects, true);
        let results = || effects.writes.iter().flat_map(registers::numbers);
        let sources = padded(watched(site), CONSTANT, &mut fits);
        let vector_results = padded(results().filter(|&number| registers::is_vector(number)), NOWHERE, &mut fits);
        let scalar_results = padded(results().filter(|&number| !registers::is_vector(number)), NOWHERE, &mut fits);
        let path = match site.op {
            _ if effects
                .reads
                .iter()
                .flat_map(registers::numbers)
                .chain(results())
                .any(|number| number >= Table::length(wave)) =>
            {
                Path::Never
            }
            Op::Lane(LaneOp::WriteLane | LaneOp::MoveRelative { .. })
            | Op::Control(Control::IndexingOn | Control::IndexingOff) => Path::Always,
            Op::Memory(op) if op.to_lds || matches!(op.action, Action::Atomic(..)) => Path::Always,
            op if wave.scratch.is_some() && Frames::is_concerned(op) => Path::Always,
            _ if fits => Path::Short,
            _ => Path::Long,
        };
        let reach = if effects.routing == Routing::PerLane { 0 } else { !0 };
        let mut all: Vec<_> =
            watched(site).chain(results()).filter(|number| number & !1 != usize::from(Sreg::EXEC.0)).collect();
        all.sort_unstable();
        all.dedup();
        let mut is_short = path == Path::Short;
        let touched = Some(padded(all.into_iter(), CONSTANT, &mut is_short)).filter(|_| is_short);
        Plan { touched, sources, vector_results, scalar_results, reach, path, parts: step::Part::all_of(site) }
    }
}

/// The registers that matter before the instruction runs. What a store stores is looked at with its address.
fn watched(site: &Site) -> impl Iterator<Item = usize> {
    let is_store = matches!(site.op, Op::Memory(op) if op.action == Action::Store);
    let reads = site
        .effects
        .reads
        .iter()
        .filter(move |usage| usage.role != Role::Exec && !(is_store && usage.role == Role::Value));
    reads.chain(site.effects.writes.iter().filter(|usage| usage.bits != !0)).flat_map(registers::numbers)
}

/// Of one wave.
#[derive(Default)]
pub struct WaveState {
    pub table: Table,
    pub is_indexing: bool,
}

impl WaveState {
    /// Whether all that the instruction reads and writes is defined already.
    #[inline(always)]
    pub fn is_unaffected(&self, plan: &Plan, exec: u64) -> bool {
        let Some(touched) = &plan.touched else { return false };
        let mut undefined = 0;
        for &number in touched {
            undefined |= self.table.lanes.get(usize::from(number)).copied().unwrap_or(!0);
        }
        (undefined & (exec | plan.reach) == 0) & (exec != 0) & !self.is_indexing
    }
}

/// Of one worker.
#[derive(Default)]
pub struct Uninit {
    reads: Reads,
    empty_stores: EmptyStores,
    past_lds: HeldReads,
    results: Vec<(usize, u64, u64, Origin)>,
    /// The lanes of the current atomic whose operand is undefined, and why.
    operand: (u64, Origin),
}

/// An instruction or an access that is being followed.
struct Step<'a> {
    context: &'a Context,
    at: At<'a>,
    table: &'a mut Table,
    reads: &'a mut Reads,
    empty_stores: &'a EmptyStores,
    past_lds: &'a mut HeldReads,
    results: &'a mut Vec<(usize, u64, u64, Origin)>,
    operand: (u64, Origin),
    /// For registers that are chosen at run time.
    unread: Origin,
    has_steered: bool,
    flow: Flow,
}

impl Uninit {
    #[inline(always)]
    fn step<'a>(&'a mut self, context: &'a Context, at: At<'a>, table: &'a mut Table) -> Step<'a> {
        let Uninit { reads, empty_stores, past_lds, results, operand } = self;
        Step {
            context,
            at,
            table,
            reads,
            empty_stores,
            past_lds,
            results,
            operand: *operand,
            unread: Origin(0),
            has_steered: false,
            flow: Flow::Continue,
        }
    }

    #[inline(always)]
    pub fn instruction(&mut self, context: &Context, at: At, plan: &Plan, wave: &mut WaveState) -> Flow {
        let (exec, lanes) = (at.wave.exec(), &mut wave.table.lanes[..]);
        if exec == 0 {
            self.empty_stores.note(at);
        }
        if plan.path == Path::Short && !wave.is_indexing {
            let undefined = plan.sources.iter().fold(0, |undefined, &source| undefined | lanes[usize::from(source)]);
            if undefined & (exec | plan.reach) == 0 {
                for result in plan.vector_results {
                    lanes[usize::from(result)] &= !exec;
                }
                for result in plan.scalar_results {
                    lanes[usize::from(result)] = 0;
                }
                return Flow::Continue;
            }
        }
        self.look_closer(context, at, plan, wave)
    }

    #[inline(never)]
    fn look_closer(&mut self, context: &Context, at: At, plan: &Plan, wave: &mut WaveState) -> Flow {
        let (site, exec, table) = (at.site, at.wave.exec(), &mut wave.table);
        let is_indexed = wave.is_indexing
            && matches!(site.op, Op::Alu(_))
            && site.effects.writes.first().is_some_and(|usage| usage.role == Role::Value);
        if plan.path == Path::Never {
            return Flow::Continue;
        } else if plan.path != Path::Always
            && !is_indexed
            && watched(site).all(|number| table.lanes[number] & (exec | plan.reach) == 0)
        {
            let written = if matches!(site.op, Op::Alu(_) | Op::Dual(..) | Op::Convert(_) | Op::Lane(_) | Op::Memory(_))
            {
                exec
            } else {
                !0
            };
            site.effects
                .writes
                .iter()
                .flat_map(registers::numbers)
                .for_each(|number| table.set(number, written, Default::default()));
            return Flow::Continue;
        }
        let mut step = self.step(context, at, table);
        for number in site.effects.reads.iter().flat_map(registers::numbers) {
            step.adopt(number);
        }
        match site.op {
            Op::Control(op @ (Control::IndexingOn | Control::IndexingOff)) => {
                wave.is_indexing = op == Control::IndexingOn
            }
            // Hand-written code may call without setting a stack pointer up.
            op if Frames::is_concerned(op) && step.table.lanes[usize::from(STACK_POINTER.0)] == 0 => {
                step.table.frames.follow(context, at)
            }
            Op::Memory(op) if op.to_lds => step.table.lanes[TRANSIT..][..4].fill(0),
            Op::Memory(_) => {
                let data = registers::of_operand(site.instruction.src[0]).unwrap_or(CONSTANT);
                // A compare-and-swap has two values, and a wide one has two registers for each.
                let count = if let Operand::Vector { count, .. } = site.instruction.src[0] { count.into() } else { 1 };
                let data = (data..data + count).find(|&it| step.table.lanes[it] & exec != 0).unwrap_or(data);
                let lanes = step.table.lanes[data] & exec;
                step.operand = (lanes, step.table.get(data, lanes.trailing_zeros() as usize % 64).origin);
            }
            _ if is_indexed || site.effects.is_relative => step.unread = step.origin(Source::Register(CONSTANT)),
            _ => {}
        }
        if is_indexed {
            step.indexed()
        } else {
            step.run(&plan.parts)
        }
        let (operand, flow) = (step.operand, step.flow);
        self.operand = operand;
        flow
    }

    /// `marks` gives those of the access's memory, given whether it may store undefined bytes.
    #[inline]
    pub fn access<'a>(
        &mut self,
        context: &Context,
        at: At,
        table: &mut Table,
        (access, runs): (&wavetrap_machine::Access, &[crate::runs::Run]),
        marks: impl FnOnce(bool) -> Marks<'a>,
    ) -> Flow {
        let mut step = self.step(context, at, table);
        let (first, is_undefined) = if access.action == Action::Store { step.stored_data(access) } else { (0, false) };
        if is_undefined {
            let end = (first + usize::from(access.first_byte + access.bytes).div_ceil(4)).min(step.table.lanes.len());
            (first..end).for_each(|number| step.adopt(number));
        }
        let mut marks = marks(is_undefined);
        // A wave can also reach another's stack.
        if let Marks::Private(stack, start) = &mut marks
            && at.wave.scratch.as_ref().is_some_and(|own| own.address == *start)
        {
            step.table.frames.take_dead_from().into_iter().for_each(|offset| stack.forget_from(offset));
        }
        step.access(access, runs, &mut marks);
        step.flow
    }

    /// Follows the value of a read that has missed LDS. Gives false if the read is to be reported now.
    pub fn hold_read(&mut self, context: &Context, at: At, table: &mut Table, stray: &Stray) -> bool {
        let destination = registers::of_operand(stray.destination).filter(|_| moves_bytes(at));
        let Some(first) = destination.filter(|_| stray.action == Action::Load) else { return false };
        let is_held = self.past_lds.hold(at, stray);
        if is_held {
            self.step(context, at, table).load_past_lds(stray, first);
        }
        is_held
    }
}

impl Step<'_> {
    fn adopt(&mut self, register: usize) {
        self.table.adopt(register, || self.reads.origin(self.at.site.pc, Source::Register(register)));
    }

    fn origin(&mut self, source: Source) -> Origin {
        self.reads.origin(self.at.site.pc, source)
    }
}
