//! Follows each wave's orbit for a while, and notes which shared memory the waves change meanwhile.
//!
//! That is slow, and most kernels are only busy. So it gives up as soon as a wave changes much, or runs long.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Control, Op};
use wavetrap_machine::{Access, Allocation, AllocationKind, At, Group, WaveId, lanes_of};

use super::Hangs;
use super::orbit::{Executed, Meanings, Orbit, Poll, Span};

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

/// Of one worker.
#[derive(Default)]
pub struct Recorder {
    pub(super) orbits: FxHashMap<WaveId, Orbit>,
    /// The shared memory that each wave has changed since the recording began.
    pub(super) changed: FxHashMap<WaveId, Vec<Span>>,
    meanings: Meanings,
    stores: Vec<Before>,
}

impl Recorder {
    pub fn has_seen_changes(&self) -> bool {
        self.changed.values().any(|spans| !spans.is_empty())
    }

    /// Compares the stores that have happened. Those to LDS wait until their `group` is at hand.
    pub fn settle(&mut self, check: &Hangs, group: &Group) {
        for store in self.stores.extract_if(.., |store| store.span.group.is_none_or(|own| own == group.index)) {
            if store.bytes.iter().any(|&(address, old)| byte(group, store.allocation.as_deref(), address) != old) {
                let changed = self.changed.entry(store.wave).or_default();
                if !changed.contains(&store.span) {
                    changed.push(store.span);
                }
                check.spoil_if(changed.len() > MOST_CHANGES);
            }
        }
    }

    #[cold]
    pub(super) fn instruction(&mut self, check: &Hangs, at: At) {
        self.settle(check, at.group);
        let orbit = self.orbits.entry(at.wave.id).or_insert_with(|| Orbit::new(at, FIRST_WINDOW));
        let Some(start) = &orbit.start else { return };
        if start.pc == at.site.pc && !orbit.trace.is_empty() {
            orbit.returns += 1;
            // Trying at every return would cost the square of the window.
            let is_due = orbit.returns <= 4 || orbit.returns.is_power_of_two();
            let changed = self.changed.entry(at.wave.id).or_default();
            if is_due && orbit.try_to_close(at.wave, &self.meanings, changed).is_some() {
                return;
            }
            let may_count = is_due && check.counts_rounds && changed.is_empty();
            if may_count && orbit.try_to_close_counting(at.wave, &self.meanings).is_some() {
                return;
            }
        }
        if orbit.trace.len() >= orbit.window {
            let changes_memory = self.changed.get(&at.wave.id).is_some_and(|changed| !changed.is_empty());
            let longest = if changes_memory { LONGEST_CHANGING_LOOP } else { LONGEST_LOOP };
            check.spoil_if(orbit.window >= longest);
            *orbit = Orbit::new(at, 2 * orbit.window);
        }
        self.meanings.entry(at.site.pc).or_insert_with(|| (at.site.op, at.site.effects.clone()));
        orbit.trace.push(Executed { pc: at.site.pc, exec: at.wave.exec(), reads: Vec::new(), writes: Vec::new() });
        // Unoptimised code switches all lanes on to save a register.
        orbit.lanes |= if matches!(at.site.op, Op::Control(Control::Branch(_))) { at.wave.exec() } else { 0 };
        orbit.has_barrier |= matches!(at.site.op, Op::Control(Control::Barrier | Control::BarrierWait));
    }

    #[cold]
    pub(super) fn access(&mut self, at: At, access: &Access) {
        let Some(orbit) = self.orbits.get_mut(&at.wave.id) else { return };
        let allocation = access.allocation.map(Arc::as_ref);
        let span = Span::of(at.group, access);
        let reads = access.destination != Operand::None || !access.writes();
        let is_open = !orbit.is_closed();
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
            return;
        }
        if access.writes() {
            let bytes = addresses.map(|address| (address, byte(at.group, allocation, address))).collect();
            self.stores.push(Before { wave: at.wave.id, span, allocation: access.allocation.cloned(), bytes });
        }
        let address = access.address(access.lanes.trailing_zeros() as usize % 64);
        let cache = at.site.instruction.addressing.cache;
        let is_constant = allocation.is_some_and(|memory| {
            address - memory.address < memory.purpose.read_only_bytes
                || memory.purpose.kind == AllocationKind::Runtime && cache == Default::default()
        });
        let is_known = |poll: &Poll| (poll.pc, poll.span) == (at.site.pc, span);
        if reads && !is_constant && is_open && !orbit.polls.iter().rev().take(8).any(is_known) {
            let is_marked = access.writes() || cache != Default::default();
            let pc = at.site.pc;
            let bytes = access.bytes;
            let lanes = access.lanes;
            let allocation = access.allocation.cloned();
            orbit.polls.push(Poll { pc, span, address, bytes, lanes, allocation, is_marked });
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

impl Poll {
    pub fn value(&self, group: &Group) -> u64 {
        let bytes = (0..self.bytes.min(8))
            .rev()
            .map(|index| byte(group, self.allocation.as_deref(), self.address + u64::from(index)));
        bytes.fold(0, |value, byte| value << 8 | u64::from(byte))
    }
}
