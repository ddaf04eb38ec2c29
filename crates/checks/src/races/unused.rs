//! Reads that race, but that the compiler added and whose value their wave throws away.
//!
//! Where a tensor is smaller than the work-group, Triton has the spare waves load and compute it too, and masks only
//! their stores. LLVM moves a load of LDS out of the `if` that guards it, so that all waves run it, and takes its line
//! away. Such a read is held back until a wave carries out a store that the value can reach. Other reads get no such
//! benefit: they are the user's own.

use std::sync::Arc;

use wavetrap_code::Compiler;
use wavetrap_emulator::{Allocation, At, Flow};
use wavetrap_isa::op::{Control, Space};
use wavetrap_model::{Address, FindingKind};

use super::Visit;
use super::report::{Earlier, NO_BARRIER};
use crate::code::Place;
use crate::{Cause, Check, Context, Rule, names};

const EVERY_WAVE_LOADS: &str =
    "in Triton several waves may load one element, while only one stores it; `tl.debug_barrier()` orders them";

/// The stores and atomics that a value can reach.
#[derive(Clone)]
pub struct Outlets {
    stores: Arc<[u64]>,
    /// It also decides whether some of them run.
    guards_stores: bool,
}

struct Held {
    rule: Rule,
    /// A bit for each wave whose stores give the read a use.
    readers: u32,
    read: u64,
    stores: Arc<[u64]>,
    write: Earlier,
    allocation: Option<Arc<Allocation>>,
}

/// Of one work-group.
#[derive(Default)]
pub struct UnusedReads {
    /// By `Site::id`: a bit for each wave that has written with that instruction.
    writers: Vec<u32>,
    /// The id and the address of each instruction that has such a bit.
    stores: Vec<(usize, u64)>,
    held: Vec<Held>,
}

impl UnusedReads {
    pub fn clear(&mut self) {
        self.stores.drain(..).for_each(|(id, _)| self.writers[id] = 0);
        self.held.clear();
    }

    /// The wave writes to memory. Reports the held reads that this gives a use.
    #[inline]
    pub fn note_write(&mut self, context: &Context, at: At) -> Flow {
        let wave = 1 << (at.wave.id.index % u32::BITS);
        self.writers.resize(self.writers.len().max(at.site.id + 1), 0);
        let writers = &mut self.writers[at.site.id];
        if *writers & wave != 0 {
            return Flow::Continue;
        } else if *writers == 0 {
            self.stores.push((at.site.id, at.site.pc));
        }
        *writers |= wave;
        let used = self.held.extract_if(.., |held| held.readers & wave != 0 && held.stores.contains(&at.site.pc));
        used.fold(Flow::Continue, |flow, held| flow.max(held.report(context, at)))
    }

    /// The work-group has ended, so the reads that are still held had no use.
    pub fn excuse(&mut self, context: &Context) {
        self.held.drain(..).for_each(|held| context.excuse(held.rule));
    }

    /// Holds a race between two waves of the work-group, if one side is such a read and has had no use so far.
    pub(super) fn hold(&mut self, visit: &Visit, earlier: &Earlier) -> bool {
        let Visit { context, at, access, .. } = *visit;
        let (Some(other_pc), Some((_, other_wave))) = (earlier.pc, earlier.who) else { return false };
        let own = (at.wave.id.index, at.site.pc, visit.stamp);
        let other = (other_wave, other_pc, earlier.stamp);
        let ((reader, read, read_stamp), (writer, pc, stamp)) =
            if visit.stamp.kind().is_read() { (own, other) } else { (other, own) };
        let (rule, readers) = match access.allocation {
            _ if !read_stamp.kind().is_read() || context.checks.has(Check::HarmlessRaces) => return false,
            Some(_) if context.compiler == Compiler::Triton => (Rule::TritonSpareRead, 1 << reader),
            // A word of LDS does not remember all its readers.
            None if has_lost_its_line(context, read) => (Rule::HoistedLoad, !(1 << writer)),
            _ => return false,
        };
        let Some(Outlets { stores, guards_stores }) = context.ledger.code.outlets.ask(context, read, None, outlets)
        else {
            return false;
        };
        let is_used = self.stores.iter().any(|&(id, pc)| self.writers[id] & readers != 0 && stores.contains(&pc));
        // In Triton the racing value itself may be why a store was skipped. LLVM's guard is there to skip it anyway.
        if is_used || guards_stores && rule == Rule::TritonSpareRead {
            return false;
        }
        if !self.held.iter().any(|held| (held.readers, held.read, held.write.pc) == (readers, read, Some(pc))) {
            let write = Earlier { pc: Some(pc), stamp, who: Some((at.group.id, writer)), task: None, ..*earlier };
            self.held.push(Held { rule, readers, read, stores, write, allocation: access.allocation.cloned() });
        }
        true
    }
}

fn has_lost_its_line(context: &Context, pc: u64) -> bool {
    let program = &context.dispatch.kernel.program;
    let lines = program.code.debug_info();
    let address = pc.wrapping_sub(program.base);
    lines.line_at(address).is_none() && lines.nearest_line(address).is_some()
}

impl Held {
    fn report(&self, context: &Context, at: At) -> Flow {
        let cause = Cause { kind: FindingKind::Race, pc: self.read, detail: 0 };
        let write = &self.write;
        context.findings.record_pair(cause, write.pc, context.occurrence(at, None), |finding, _, is_example| {
            if is_example {
                let place = names::place(context, self.allocation.as_ref(), write.place);
                let kind = write.stamp.kind();
                finding.message = format!("read of {place} races with {} by another wave", kind.with_article());
                finding.address = Some(Address(write.place));
                finding.related = vec![write.related(context, format!("the other {}", kind.noun()))];
                finding.notes = vec![NO_BARRIER.into()];
                finding.notes.extend((self.rule == Rule::TritonSpareRead).then(|| EVERY_WAVE_LOADS.into()));
            }
        })
    }
}

/// `None` if the value can matter without any store: it cannot be followed, or it decides whether a barrier or the end
/// of the wave is reached.
fn outlets(load: &Place) -> Option<Outlets> {
    let steps = &load.function.steps;
    let uses = load.function.uses_of(load.index);
    let is_store = |&index: &usize| {
        steps[index].writes_memory() && steps[index].memory().is_some_and(|memory| memory.space != Space::Scratch)
    };
    let steers = |&index: &usize| {
        use Control::*;
        matches!(steps[index].control(), Some(Barrier | BarrierWait | End | Trap | Call | Jump))
    };
    let loads_to_lds = is_store(&load.index);
    if uses.escapes || loads_to_lds || uses.guarded.iter().any(steers) {
        return None;
    }
    let stores = uses.readers.union(&uses.guarded).copied().filter(is_store).map(|index| load.pc_of(index)).collect();
    Some(Outlets { stores, guards_stores: uses.guarded.iter().any(is_store) })
}
