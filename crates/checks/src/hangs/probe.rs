//! Watches waves for a while, to see whether each goes round in a circle, and which memory they change meanwhile.
//!
//! Watching is slow, and most kernels are only busy. So it gives up as soon as a wave changes much, or runs long.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Control, Op};
use wavetrap_machine::{
    Access, Allocation, AllocationKind, At, Flow, Group, Instructions, Interest, Observer, WaveId, lanes_of,
};

use super::orbit::{Meanings, Orbit, Poll, Span, Step};
use crate::Context;

/// In instructions.
const FIRST_WINDOW: usize = 32;
const LONGEST_LOOP: usize = 1 << 13;
const LONGEST_CHANGING_LOOP: usize = 1 << 9;
/// The places in shared memory that one wave may change.
const MOST_CHANGES: usize = 4;

/// What a store or an atomic found, to be compared once it has happened.
struct Before {
    wave: WaveId,
    span: Span,
    allocation: Option<Arc<Allocation>>,
    bytes: Vec<(u64, u8)>,
}

pub struct Probe {
    context: Arc<Context>,
    pub orbits: FxHashMap<WaveId, Orbit>,
    /// Since watching began, by any wave.
    pub changed: FxHashMap<WaveId, Vec<Span>>,
    meanings: Meanings,
    stores: Vec<Before>,
}

impl Probe {
    pub fn new(context: Arc<Context>) -> Probe {
        let (orbits, changed, meanings, stores) = Default::default();
        Probe { context, orbits, changed, meanings, stores }
    }

    pub fn clear(&mut self) {
        self.orbits.clear();
        self.changed.clear();
        self.stores.clear();
    }

    /// Compares the stores that have happened. Those to LDS wait until their `group` is at hand.
    pub fn settle(&mut self, group: &Group) {
        for store in self.stores.extract_if(.., |store| store.span.group.is_none_or(|own| own == group.index)) {
            if store.bytes.iter().any(|&(address, old)| byte(group, store.allocation.as_deref(), address) != old) {
                let changed = self.changed.entry(store.wave).or_default();
                if !changed.contains(&store.span) {
                    changed.push(store.span);
                }
                self.context.probing.is_spoiled.fetch_or(changed.len() > MOST_CHANGES, Relaxed);
            }
        }
    }
}

fn byte(group: &Group, allocation: Option<&Allocation>, address: u64) -> u8 {
    let mut byte = [0];
    match allocation {
        Some(allocation) => _ = allocation.read(address, &mut byte),
        None => byte[0] = group.lds.get(address as usize).copied().unwrap_or(0),
    }
    byte[0]
}

impl Observer for Probe {
    fn interest(&self) -> Interest {
        let is_on = self.context.probing.is_on.load(Relaxed);
        Interest { instructions: if is_on { Instructions::All } else { Instructions::None }, accesses: is_on }
    }

    fn instruction(&mut self, at: At) -> Flow {
        if self.context.probing.is_spoiled.load(Relaxed) {
            return Flow::Continue;
        }
        self.settle(at.group);
        let orbit = self.orbits.entry(at.wave.id).or_insert_with(|| Orbit::new(at, FIRST_WINDOW));
        let Some(start) = &orbit.start else { return Flow::Continue };
        if start.pc == at.site.pc && !orbit.trace.is_empty() {
            orbit.returns += 1;
            // Trying at every return would cost the square of the window.
            if (orbit.returns <= 4 || orbit.returns.is_power_of_two())
                && orbit.try_to_close(at.wave, &self.meanings, self.changed.entry(at.wave.id).or_default()).is_some()
            {
                return Flow::Continue;
            }
        }
        if orbit.trace.len() >= orbit.window {
            let changes_memory = self.changed.get(&at.wave.id).is_some_and(|changed| !changed.is_empty());
            let longest = if changes_memory { LONGEST_CHANGING_LOOP } else { LONGEST_LOOP };
            self.context.probing.is_spoiled.fetch_or(orbit.window >= longest, Relaxed);
            *orbit = Orbit::new(at, 2 * orbit.window);
        }
        self.meanings.entry(at.site.pc).or_insert_with(|| (at.site.op, at.site.effects.clone()));
        orbit.trace.push(Step { pc: at.site.pc, exec: at.wave.exec(), reads: Vec::new(), writes: Vec::new() });
        // Unoptimised code switches all lanes on to save a register.
        orbit.lanes |= if matches!(at.site.op, Op::Control(Control::Branch(_))) { at.wave.exec() } else { 0 };
        orbit.has_barrier |= matches!(at.site.op, Op::Control(Control::Barrier | Control::BarrierWait));
        Flow::Continue
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        let Some(orbit) = self.orbits.get_mut(&at.wave.id).filter(|_| !self.context.probing.is_spoiled.load(Relaxed))
        else {
            return Flow::Continue;
        };
        let (allocation, span) = (access.allocation.map(Arc::as_ref), Span::of(at.group, access));
        let (reads, is_open) = (access.destination != Operand::None || !access.writes(), !orbit.is_closed());
        if let Some(step) = orbit.trace.last_mut().filter(|_| is_open) {
            step.reads.extend(reads.then_some(span));
            step.writes.extend(access.writes().then_some(span));
        }
        let ranges = lanes_of(access.lanes).flat_map(|lane| access.ranges(lane));
        let addresses = ranges.flat_map(|(start, bytes)| start..start + u64::from(bytes));
        if let Some(stack) = allocation.filter(|memory| at.wave.scratch.as_ref().is_some_and(|own| own.id == memory.id))
        {
            for word in addresses.map(|address| address & !3).filter(|_| access.writes() && is_open) {
                orbit
                    .stack
                    .entry(word)
                    .or_insert_with(|| [0, 1, 2, 3].map(|index| byte(at.group, Some(stack), word + index)));
            }
            return Flow::Continue;
        }
        if access.writes() {
            let bytes = addresses.map(|address| (address, byte(at.group, allocation, address))).collect();
            self.stores.push(Before { wave: at.wave.id, span, allocation: access.allocation.cloned(), bytes });
        }
        let (address, cache) =
            (access.address(access.lanes.trailing_zeros() as usize % 64), at.site.instruction.addressing.cache);
        let is_constant = allocation.is_some_and(|memory| {
            address - memory.address < memory.purpose.read_only_bytes
                || memory.purpose.kind == AllocationKind::Runtime && cache == Default::default()
        });
        let is_known = |poll: &Poll| (poll.pc, poll.span) == (at.site.pc, span);
        if reads && !is_constant && is_open && !orbit.polls.iter().rev().take(8).any(is_known) {
            let is_marked = access.writes() || cache != Default::default();
            let (pc, bytes, lanes, allocation) = (at.site.pc, access.bytes, access.lanes, access.allocation.cloned());
            orbit.polls.push(Poll { pc, span, address, bytes, lanes, allocation, is_marked });
        }
        Flow::Continue
    }
}

impl Poll {
    pub fn value(&self, group: &Group) -> u64 {
        let bytes = (0..self.bytes.min(8))
            .rev()
            .map(|index| byte(group, self.allocation.as_deref(), self.address + u64::from(index)));
        bytes.fold(0, |value, byte| value << 8 | u64::from(byte))
    }
}
