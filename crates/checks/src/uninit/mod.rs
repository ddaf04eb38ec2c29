//! Values that were never written, followed by lane and by bit through registers and memory.
//!
//! Reading or copying one is no error: structures have padding, and compilers save registers that hold nothing. It is
//! reported when it decides a branch or an address, or when something computed from it is stored to global memory.

mod matrix;
mod memory;
mod rules;
mod step;
mod summary;
mod table;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_emulator::{Allocation, At, Flow, Site, Wave};
use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Action, Control, LaneOp, Op, Role, Routing};
use wavetrap_model::FindingKind;

pub use matrix::check_copies;
pub use memory::{Marks, PrivateMarks, WRITTEN, copy};
pub use summary::Summary;
pub use table::Table;

use crate::registers::{self, CONSTANT, NOWHERE, SCC, TRANSIT};
use crate::{Cause, Context, names};
use table::Origin;

/// What was read without having been written.
#[derive(Clone)]
enum Source {
    Register(usize),
    Lds,
    Stack,
    Global(Arc<Allocation>),
    /// One too many to remember.
    Unknown,
}

#[derive(Clone, Copy)]
enum Sink {
    Branch,
    Address,
    Result,
}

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
    reads: Vec<(u64, Source)>,
    by_place: FxHashMap<(u64, u64), Origin>,
    /// By load: whether it gives a compare-and-swap the word to expect.
    expects: FxHashMap<u64, bool>,
    results: Vec<(usize, u64, u64, Origin)>,
    /// The lanes of the current atomic whose operand is undefined, and why.
    operand: (u64, Origin),
}

/// An instruction or an access that is being followed.
struct Step<'a> {
    context: &'a Context,
    at: At<'a>,
    table: &'a mut Table,
    reads: &'a mut Vec<(u64, Source)>,
    by_place: &'a mut FxHashMap<(u64, u64), Origin>,
    expects: &'a mut FxHashMap<u64, bool>,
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
        let Uninit { reads, by_place, expects, results, operand } = self;
        Step {
            context,
            at,
            table,
            reads,
            by_place,
            expects,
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
            Op::Memory(op) if op.to_lds => step.table.lanes[TRANSIT..][..4].fill(0),
            Op::Memory(_) => {
                let data = registers::of_operand(site.instruction.src[0]).unwrap_or(CONSTANT);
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
        (access, runs): (&wavetrap_emulator::Access, &[crate::runs::Run]),
        marks: impl FnOnce(bool) -> Marks<'a>,
    ) -> Flow {
        let mut step = self.step(context, at, table);
        let (first, is_undefined) = if access.action == Action::Store { step.stored_data(access) } else { (0, false) };
        if is_undefined {
            let end = (first + usize::from(access.first_byte + access.bytes).div_ceil(4)).min(step.table.lanes.len());
            (first..end).for_each(|number| step.adopt(number));
        }
        step.access(access, runs, &mut marks(is_undefined));
        step.flow
    }
}

impl Step<'_> {
    fn adopt(&mut self, register: usize) {
        let (pc, reads, by_place) = (self.at.site.pc, &mut *self.reads, &mut *self.by_place);
        self.table.adopt(register, || intern(reads, by_place, pc, Source::Register(register)));
    }

    fn origin(&mut self, source: Source) -> Origin {
        intern(self.reads, self.by_place, self.at.site.pc, source)
    }

    #[cold]
    fn report(&mut self, sink: Sink, origin: Origin, lanes: Option<u64>) {
        if matches!(sink, Sink::Branch) && origin.0 & Origin::DECISIVE == 0 {
            return;
        }
        let (context, read) =
            (self.context, usize::from(origin.0 >> 2).checked_sub(1).and_then(|index| self.reads.get(index)));
        // Every use of one read has the same cause.
        let (pc, source) = read.cloned().unwrap_or((self.at.site.pc, Source::Unknown));
        let cause = Cause { kind: FindingKind::Uninitialized, pc: self.at.site.pc, detail: 0 };
        let flow = context.findings.record_pair(
            cause,
            Some(pc),
            context.occurrence(self.at, lanes),
            |finding, _, is_example| {
                if !is_example {
                    return;
                }
                let what = match &source {
                    Source::Register(SCC..TRANSIT) => "a register".into(),
                    Source::Register(number) => format!("register {}", registers::name(*number)),
                    Source::Lds => "LDS".into(),
                    Source::Stack => "the stack".into(),
                    Source::Global(allocation) => names::allocation(context, allocation),
                    Source::Unknown => "memory".into(),
                };
                finding.message = match sink {
                    Sink::Branch => format!("a branch depends on an unwritten value from {what}"),
                    Sink::Address => format!("an address depends on an unwritten value from {what}"),
                    Sink::Result => {
                        format!("a result computed from an unwritten value from {what} is stored to global memory")
                    }
                };
                finding.related = vec![context.related("the value is read here".into(), pc)];
                finding.related.retain(|_| !matches!(source, Source::Unknown));
                if let Source::Global(allocation) = &source {
                    finding.host_stacks = context.findings.host_stacks(Some(allocation));
                }
            },
        );
        self.flow = self.flow.max(flow);
    }
}

fn intern(
    reads: &mut Vec<(u64, Source)>,
    by_place: &mut FxHashMap<(u64, u64), Origin>,
    pc: u64,
    source: Source,
) -> Origin {
    const MOST_READS: usize = (1 << 14) - 1;
    let (key, flags) = match &source {
        Source::Register(number) => (*number as u64, if *number < SCC { 0 } else { Origin::DECISIVE }),
        Source::Global(allocation) => (allocation.address, Origin::DECISIVE),
        Source::Lds => (u64::MAX, Origin::DECISIVE),
        Source::Stack | Source::Unknown => (u64::MAX - 1, Origin::DECISIVE),
    };
    *by_place.entry((pc, key)).or_insert_with(|| {
        if reads.len() < MOST_READS {
            reads.push((pc, if reads.len() + 1 < MOST_READS { source } else { Source::Unknown }));
        }
        Origin((reads.len() as u16) << 2 | flags)
    })
}
