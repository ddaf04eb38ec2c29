//! Reads that race, but whose value cannot matter.
//!
//! Where a tensor is smaller than the work-group, Triton has the spare waves load and compute it too, and masks only
//! their stores. Such a read is held back until its wave carries out a store that the value can reach.
//!
//! LLVM moves a load of LDS out of the `if` that guards it, so that all waves run it. There the code shows at once which
//! waves throw the value away. It also shows when a flag is read only to save setting it again.

use std::sync::Arc;

use wavetrap_analysis::Gate;
use wavetrap_code::Compiler;
use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Control, Space};
use wavetrap_machine::{Allocation, At, Flow, lanes_of};
use wavetrap_model::{Address, FindingKind};

use super::pair::{Earlier, NO_BARRIER};
use super::stamp::Kind;
use super::{Inspector, Visit};
use crate::code::Place;
use crate::context::Context;
use crate::findings::Cause;
use crate::names;
use crate::policy::Rule;

const EVERY_WAVE_LOADS: &str =
    "in Triton several waves may load one element, while only one stores it; `tl.debug_barrier()` orders them";

/// The stores and atomics that a value can reach.
type Outlets = Arc<[u64]>;

struct Held {
    /// The bit of the wave whose stores give the read a use.
    readers: u32,
    read: u64,
    stores: Outlets,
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

    #[inline(always)]
    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// The wave writes to memory. Reports the held reads that this gives a use.
    #[inline(always)]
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
        if self.holds_any() { self.report_used(context, at, wave) } else { Flow::Continue }
    }

    #[cold]
    fn report_used(&mut self, context: &Context, at: At, wave: u32) -> Flow {
        let used = self.held.extract_if(.., |held| held.readers & wave != 0 && held.stores.contains(&at.site.pc));
        used.fold(Flow::Continue, |flow, held| flow.max(held.report(context, at)))
    }

    /// The work-group has ended, so the reads that are still held had no use.
    pub fn excuse(&mut self, context: &Context) {
        self.held.drain(..).for_each(|_| context.excuse(Rule::TritonSpareRead));
    }

    /// Holds a race between two waves of the work-group, if one side is such a read and has had no use so far.
    pub(super) fn hold(&mut self, visit: &Visit, earlier: &Earlier) -> bool {
        let Visit { check, context, at, access, .. } = *visit;
        if context.compiler != Compiler::Triton || access.allocation.is_none() || check.is_strict {
            return false;
        }
        let own = Earlier {
            pc: Some(at.site.pc),
            stamp: visit.stamp,
            who: Some((at.group.id, at.wave.id.index)),
            task: None,
            ..*earlier
        };
        let (load, write) = if own.stamp.kind().is_read() { (&own, earlier) } else { (earlier, &own) };
        let Some(read) = load.pc.filter(|_| load.stamp.kind().is_read() && write.pc.is_some()) else { return false };
        let Some((_, reader)) = load.who else { return false };
        let Some(stores) = context.ask(read, None, outlets) else { return false };
        let readers = 1 << reader;
        if self.stores.iter().any(|&(id, pc)| self.writers[id] & readers != 0 && stores.contains(&pc)) {
            return false;
        }
        if !self.held.iter().any(|held| held.readers == readers && held.read == read && held.write.pc == write.pc) {
            let write = Earlier { task: None, ..write.clone() };
            self.held.push(Held { readers, read, stores, write, allocation: access.allocation.cloned() });
        }
        true
    }
}

/// Whether one side of a pair is a load that only decides whether the other, a store of a constant, runs.
pub(super) fn is_test_and_set(visit: &Visit, earlier: &Earlier) -> bool {
    let own = Some(visit.at.site.pc);
    let (load, store) = match (earlier.stamp.kind(), visit.stamp.kind()) {
        (Kind::Read, _) => (earlier.pc, own),
        (_, Kind::Read) => (own, earlier.pc),
        _ => return false,
    };
    let Some(load) = load.filter(|_| store.is_some() && !visit.check.is_strict) else { return false };
    let find = |load: &Place| load.function.sets_what_it_tests(load.index).map(|store| load.pc_of(store));
    visit.context.ask(load, None, find) == store
}

impl Inspector {
    /// Of a load of LDS: whether its value only goes into an `and` with a condition that holds for none of the lanes.
    pub(super) fn is_gated_off(&mut self, visit: &Visit) -> bool {
        let Visit { check, context, at, .. } = *visit;
        let ask = || context.ask(at.site.pc, None, |load| load.function.gate_of(load.index));
        let wave = at.wave;
        let is_shut = match *self.sites[at.site.id].gate.get_or_insert_with(ask) {
            None => false,
            Some(Gate::Mask { first, count }) => (0..count).all(|index| wave.scalar(Sreg(first.0 + index)) == 0),
            Some(Gate::Equal(register, value)) => {
                wave.vector(register).is_some_and(|words| lanes_of(wave.exec()).all(|lane| words[lane] != value))
            }
        };
        is_shut && !check.is_strict
    }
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
                finding.notes = vec![NO_BARRIER.into(), EVERY_WAVE_LOADS.into()];
            }
        })
    }
}

/// `None` if the value can matter without any store: it cannot be followed, or it decides whether a store, a barrier or
/// the end of the wave is reached.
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
    if uses.escapes || loads_to_lds || uses.guarded.iter().any(|index| steers(index) || is_store(index)) {
        return None;
    }
    Some(uses.readers.iter().copied().filter(is_store).map(|index| load.pc_of(index)).collect())
}
