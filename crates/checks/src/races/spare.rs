//! Reads that race, and whose value their wave throws away.
//!
//! Where a tensor is smaller than the work-group, Triton has the spare waves load and compute it too, and masks only
//! their stores. So every small update in place has such reads. One is held back until its wave carries out a store
//! that the value can reach. Code from other languages gets no such benefit: its reads are the user's own.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_emulator::{Allocation, At, Flow};
use wavetrap_isa::op::{Action, BranchIf, Control, Effects, LaneOp, Op, Role};
use wavetrap_model::{Address, FindingKind};

use super::report::{Earlier, NO_BARRIER};
use super::{Races, Visit};
use crate::code::{Code, branch_target};
use crate::{Cause, Context, names, registers};

/// How many instructions a value is followed through.
const LONGEST_SEARCH: usize = 50_000;

/// The stores and atomics that a value can reach.
pub type Outlets = Arc<[u64]>;

struct Held {
    reader: u32,
    read: u64,
    outlets: Outlets,
    write: Earlier,
    allocation: Option<Arc<Allocation>>,
}

/// Of one work-group.
#[derive(Default)]
pub struct SpareReads {
    /// By instruction: a bit for each wave that has written with it.
    writers: FxHashMap<u64, u32>,
    held: Vec<Held>,
}

impl SpareReads {
    pub fn clear(&mut self) {
        self.writers.clear();
        self.held.clear();
    }

    /// The wave writes to memory. Reports its held reads that this gives a use.
    pub fn note_write(&mut self, context: &Context, at: At) -> Flow {
        let (wave, pc) = (at.wave.id.index, at.site.pc);
        *self.writers.entry(pc).or_default() |= 1 << wave;
        let used = self.held.extract_if(.., |held| held.reader == wave && held.outlets.contains(&pc));
        used.fold(Flow::Continue, |flow, held| flow.max(held.report(context, at)))
    }
}

impl Held {
    fn report(&self, context: &Context, at: At) -> Flow {
        let (cause, write) = (Cause { kind: FindingKind::Race, pc: self.read, detail: 0 }, &self.write);
        context.findings.record_pair(cause, write.pc, context.occurrence(at, None), |finding, _, is_example| {
            if is_example {
                let place = names::place(context, self.allocation.as_ref(), write.place);
                let kind = write.stamp.kind();
                finding.message = format!("read of {place} races with {} by another wave", kind.with_article());
                finding.address = Some(Address(write.place));
                finding.related = vec![write.related(context, format!("the other {}", kind.noun()))];
                finding.notes = vec![NO_BARRIER.into(), EVERY_WAVE_LOADS.into()];
            }
        })
    }
}

const EVERY_WAVE_LOADS: &str =
    "in Triton several waves may load one element, while only one stores it; `tl.debug_barrier()` orders them";

impl Races {
    /// Whether one side of a race in global memory, within a work-group, is a read that has had no use so far.
    pub(super) fn hold_spare_read(&mut self, visit: &Visit, spare: &mut SpareReads, earlier: &Earlier) -> bool {
        let Visit { context, at, .. } = *visit;
        let (Some(other_pc), Some((_, other_wave))) = (earlier.pc, earlier.who) else { return false };
        let own = (at.wave.id.index, at.site.pc, visit.stamp);
        let other = (other_wave, other_pc, earlier.stamp);
        let ((reader, read, read_stamp), (writer, pc, stamp)) =
            if visit.stamp.kind().is_read() { (own, other) } else { (other, own) };
        if !read_stamp.kind().is_read() {
            return false;
        }
        let Some(outlets) = self.outlets.entry(read).or_insert_with(|| outlets(context, read)) else { return false };
        if outlets.iter().any(|outlet| spare.writers.get(outlet).is_some_and(|waves| waves >> reader & 1 != 0)) {
            return false;
        }
        if !spare.held.iter().any(|held| (held.reader, held.read, held.write.pc) == (reader, read, Some(pc))) {
            let write = Earlier { pc: Some(pc), stamp, who: Some((at.group.id, writer)), task: None, ..*earlier };
            let allocation = visit.access.allocation.cloned();
            spare.held.push(Held { reader, read, outlets: outlets.clone(), write, allocation });
        }
        true
    }
}

/// `None` if the value may matter in another way, as by deciding a branch, or cannot be followed.
fn outlets(context: &Context, load: u64) -> Option<Outlets> {
    // What passes through the stack would be lost from sight.
    if !context.is_from_triton(load) || context.dispatch.scratch_bytes != 0 {
        return None;
    }
    let (code, mut outlets) = (Code::around(context, load)?, BTreeSet::new());
    // By instruction: the registers that may hold something of the value before it.
    let mut carriers = FxHashMap::from_iter([(load, BTreeSet::new())]);
    let mut open = BTreeSet::from([load]);
    for _ in 0..LONGEST_SEARCH {
        let Some(pc) = open.pop_first() else { return Some(outlets.into_iter().collect()) };
        let ((instruction, op), mut live) = (code.at(pc)?, carriers[&pc].clone());
        let effects = Effects::of(&instruction, &op);
        let uses = || effects.reads.iter().filter(|read| registers::numbers(read).any(|each| live.contains(&each)));
        if effects.is_relative || uses().any(|read| matches!(read.role, Role::Exec | Role::Condition)) {
            return None;
        }
        let (takes_it, next) = (uses().next().is_some(), pc + u64::from(instruction.size));
        let successors = match op {
            Op::Control(Control::Jump | Control::Call) => return None,
            Op::Control(_) if takes_it => return None,
            Op::Control(Control::End) => vec![],
            Op::Control(Control::Branch(BranchIf::Always)) => vec![branch_target(pc, &instruction)],
            Op::Control(Control::Branch(_)) => vec![branch_target(pc, &instruction), next],
            _ => vec![next],
        };
        if takes_it && matches!(op, Op::Memory(memory) if memory.action != Action::Load || memory.to_lds) {
            outlets.insert(pc);
        }
        for write in &effects.writes {
            if takes_it || pc == load {
                live.extend(registers::numbers(write));
            } else if write.bits == !0 && op != Op::Lane(LaneOp::WriteLane) {
                live.retain(|each| !registers::numbers(write).contains(each));
            }
        }
        for successor in successors {
            let known = carriers.entry(successor).or_default();
            if !live.is_subset(known) {
                known.extend(&live);
                open.insert(successor);
            }
        }
    }
    None
}
