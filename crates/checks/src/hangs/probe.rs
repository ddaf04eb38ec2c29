//! Watches waves for a while, to see whether each goes round in a circle.
//!
//! While no store changes shared memory, a wave's future depends on its own state alone. If that state comes back, the
//! wave never leaves the loop. Registers that differ, such as a count of attempts, are allowed where they reach no
//! branch, address or store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use wavetrap_emulator::{
    Access, Allocation, AllocationKind, At, Flow, Group, Instructions, Interest, Observer, Wave, WaveId, lanes_of,
};
use wavetrap_isa::op::{Control, Effects, Op, Role};
use wavetrap_isa::{Operand, Vreg};

use crate::Context;
use crate::registers::{self, FIRST_VECTOR, SCC};

/// In instructions.
const FIRST_WINDOW: usize = 32;
const LONGEST_LOOP: usize = 1 << 13;

/// A read of shared memory.
#[derive(Clone)]
pub struct Poll {
    pub pc: u64,
    pub address: u64,
    pub bytes: u8,
    pub lanes: u64,
    pub allocation: Option<Arc<Allocation>>,
    /// It bypasses a cache, or is an atomic.
    pub is_marked: bool,
}

/// What one wave has done since `start`.
pub struct Orbit {
    start: Option<Wave>,
    window: usize,
    returns: u32,
    pub trace: Vec<u64>,
    pub polls: Vec<Poll>,
    /// The lanes that were active at any time.
    pub lanes: u64,
    pub has_barrier: bool,
    pub is_closed: bool,
    /// The words of its stack that it has stored to, as they were before.
    stack: BTreeMap<u64, [u8; 4]>,
}

/// What a store or an atomic found, to be compared once it has happened.
struct Before {
    group: u64,
    allocation: Option<Arc<Allocation>>,
    bytes: Vec<(u64, u8)>,
}

pub struct Probe {
    context: Arc<Context>,
    pub orbits: FxHashMap<WaveId, Orbit>,
    effects: FxHashMap<u64, (Op, Effects)>,
    stores: Vec<Before>,
}

impl Probe {
    pub fn new(context: Arc<Context>) -> Probe {
        Probe { context, orbits: FxHashMap::default(), effects: FxHashMap::default(), stores: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.orbits.clear();
        self.stores.clear();
    }

    /// Compares the stores that have happened. Those to LDS wait until their `group` is at hand.
    pub fn settle(&mut self, group: &Group) {
        self.stores.retain(|store| {
            let is_due = store.allocation.is_some() || store.group == group.index;
            if is_due
                && store.bytes.iter().any(|&(address, old)| byte(group, store.allocation.as_deref(), address) != old)
            {
                self.context.probing.is_spoiled.store(true, Relaxed);
            }
            !is_due
        });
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

impl Orbit {
    fn new(at: At, window: usize) -> Orbit {
        let mut start = at.wave.clone();
        start.pc = at.site.pc;
        let (trace, polls, stack) = Default::default();
        Orbit {
            start: Some(start),
            window,
            returns: 0,
            trace,
            polls,
            lanes: 0,
            has_barrier: false,
            is_closed: false,
            stack,
        }
    }

    /// The wave is back at the instruction where the orbit began.
    fn closes(&self, start: &Wave, wave: &Wave, effects: &FxHashMap<u64, (Op, Effects)>) -> bool {
        let is_unchanged = |(&address, old): (&u64, &[u8; 4])| {
            let mut now = [0; 4];
            wave.scratch.as_ref().and_then(|stack| stack.read(address, &mut now)).is_some() && now == *old
        };
        if (start.mode, &start.calls, start.exec()) != (wave.mode, &wave.calls, wave.exec())
            || !self.stack.iter().all(is_unchanged)
        {
            return false;
        }
        let mut varies = [false; registers::COUNT];
        for (number, (old, new)) in start.scalars().iter().zip(wave.scalars()).enumerate() {
            varies[number] = old != new;
        }
        for number in 0..2 * Vreg::FIRST_AGPR.0 {
            varies[FIRST_VECTOR + usize::from(number)] = start.vector(Vreg(number)) != wave.vector(Vreg(number));
        }
        varies[SCC] = start.scc() != wave.scc();
        loop {
            let mut now = varies;
            for (op, effects) in self.trace.iter().map(|pc| &effects[pc]) {
                let is_clock = matches!(
                    op,
                    Op::Control(Control::ReadClock { .. } | Control::MessageWithReply | Control::GetHardwareRegister)
                );
                let is_opaque = effects.is_relative || matches!(op, Op::Control(Control::IndexingOn));
                let mut varying =
                    effects.reads.iter().filter(|usage| registers::numbers(usage).any(|number| now[number])).peekable();
                let is_varying = is_clock || varying.peek().is_some();
                let decides = |role| {
                    matches!(role, Role::Address | Role::Condition | Role::Exec)
                        || matches!(op, Op::Memory(_) | Op::Control(_))
                };
                if varying.any(|usage| decides(usage.role)) || is_opaque && now.contains(&true) {
                    return false;
                }
                // A vector write may leave some lanes as they were.
                for number in effects.writes.iter().flat_map(registers::numbers) {
                    now[number] = is_varying || now[number] && registers::is_vector(number);
                }
            }
            if now.iter().zip(&varies).all(|(&now, &before)| before || !now) {
                return true;
            }
            varies.iter_mut().zip(now).for_each(|(before, now)| *before |= now);
        }
    }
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
            if (orbit.returns <= 4 || orbit.returns.is_power_of_two()) && orbit.closes(start, at.wave, &self.effects) {
                (orbit.start, orbit.is_closed) = (None, true);
                return Flow::Continue;
            }
        }
        if orbit.trace.len() >= orbit.window {
            self.context.probing.is_spoiled.fetch_or(orbit.window >= LONGEST_LOOP, Relaxed);
            *orbit = Orbit::new(at, 2 * orbit.window);
        }
        self.effects.entry(at.site.pc).or_insert_with(|| (at.site.op, at.site.effects.clone()));
        orbit.trace.push(at.site.pc);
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
        let allocation = access.allocation.map(Arc::as_ref);
        let ranges = lanes_of(access.lanes).flat_map(|lane| access.ranges(lane));
        let addresses = ranges.flat_map(|(start, bytes)| start..start + u64::from(bytes));
        if let Some(stack) = allocation.filter(|memory| at.wave.scratch.as_ref().is_some_and(|own| own.id == memory.id))
        {
            for word in addresses.map(|address| address & !3).filter(|_| access.writes() && !orbit.is_closed) {
                orbit
                    .stack
                    .entry(word)
                    .or_insert_with(|| [0, 1, 2, 3].map(|index| byte(at.group, Some(stack), word + index)));
            }
            return Flow::Continue;
        }
        if access.writes() {
            let bytes = addresses.map(|address| (address, byte(at.group, allocation, address))).collect();
            self.stores.push(Before { group: at.group.index, allocation: access.allocation.cloned(), bytes });
        }
        let (address, cache) =
            (access.address(access.lanes.trailing_zeros() as usize % 64), at.site.instruction.addressing.cache);
        let is_constant = allocation.is_some_and(|memory| {
            address - memory.address < memory.purpose.read_only_bytes
                || memory.purpose.kind == AllocationKind::Runtime && cache == Default::default()
        });
        let reads = access.destination != Operand::None || !access.writes();
        if reads && !is_constant && !orbit.is_closed && orbit.polls.iter().all(|poll| poll.pc != at.site.pc) {
            let is_marked = access.writes() || cache != Default::default();
            let (pc, bytes, lanes, allocation) = (at.site.pc, access.bytes, access.lanes, access.allocation.cloned());
            orbit.polls.push(Poll { pc, address, bytes, lanes, allocation, is_marked });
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
