//! What one wave has done since some state, and whether it is bound to do just that again and again.
//!
//! Registers and memory may differ when the wave comes back, as a count of attempts does. That is allowed where the
//! difference reaches no branch and no address. What it reads from shared memory and does not change itself, it trusts
//! to stay. Whether that holds is for the caller to ask of all other waves.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_isa::Vreg;
use wavetrap_isa::op::{Control, Effects, Op, Role, Routing};
use wavetrap_machine::{Access, Allocation, At, Group, Wave, lanes_of};

use crate::registers::{self, FIRST_VECTOR, SCC};

/// By PC.
pub type Meanings = FxHashMap<u64, (Op, Effects)>;

/// From the lowest byte of an access to its highest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// For LDS, the work-group.
    pub group: Option<u64>,
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn of(group: &Group, access: &Access) -> Span {
        let mut start = u64::MAX;
        let mut end = 0;
        for (address, bytes) in lanes_of(access.lanes).flat_map(|lane| access.ranges(lane)) {
            start = start.min(address);
            end = end.max(address + u64::from(bytes));
        }
        Span { group: access.allocation.is_none().then_some(group.index), start, end }
    }

    pub fn meets(&self, other: &Span) -> bool {
        self.group == other.group && self.start < other.end && other.start < self.end
    }
}

/// A read of shared memory.
#[derive(Clone)]
pub struct Poll {
    pub pc: u64,
    pub span: Span,
    pub address: u64,
    pub bytes: u8,
    pub lanes: u64,
    pub allocation: Option<Arc<Allocation>>,
    /// It bypasses a cache, or is an atomic.
    pub is_marked: bool,
}

/// One instruction as it ran.
pub struct Executed {
    pub pc: u64,
    pub exec: u64,
    pub reads: Vec<Span>,
    pub writes: Vec<Span>,
}

pub struct Orbit {
    /// `None` once the orbit is closed.
    pub start: Option<Wave>,
    /// After this many instructions it starts again.
    pub window: usize,
    /// How often the wave has come back to the start.
    pub returns: u32,
    pub trace: Vec<Executed>,
    /// Once it is closed: only those that it trusts.
    pub polls: Vec<Poll>,
    /// The lanes that were active at any time.
    pub lanes: u64,
    pub has_barrier: bool,
    /// The words of its stack that it has stored to, as they were before.
    pub stack: BTreeMap<u64, [u8; 4]>,
}

/// What may differ from one round to the next.
#[derive(Clone, PartialEq)]
struct Varying {
    /// For each register, the lanes. Of a scalar one, all or none.
    lanes: Vec<u64>,
    memory: Vec<Span>,
}

impl Orbit {
    pub fn new(at: At, window: usize) -> Orbit {
        let mut start = at.wave.clone();
        start.pc = at.site.pc;

        Orbit {
            start: Some(start),
            window,
            returns: 0,
            trace: Vec::new(),
            polls: Vec::new(),
            lanes: 0,
            has_barrier: false,
            stack: BTreeMap::new(),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.start.is_none()
    }

    /// The wave is back at the instruction where the orbit began. `changed` has the shared memory that it was seen to
    /// change, and gains all that it may change later.
    pub fn try_to_close(&mut self, wave: &Wave, meanings: &Meanings, changed: &mut Vec<Span>) -> Option<()> {
        let mut varying = self.differences(wave)?;
        varying.memory.extend(&*changed);
        // What varies after one round may make more vary in the next.
        loop {
            let mut next = varying.clone();
            for step in &self.trace {
                next.follow(step, &meanings[&step.pc])?;
            }
            next.lanes.iter_mut().zip(&varying.lanes).for_each(|(next, before)| *next |= before);
            if next == varying {
                break;
            }
            varying = next;
        }
        self.polls.retain(|poll| !varying.has(&poll.span));
        let is_on_stack = |span: &Span| {
            wave.scratch.as_ref().is_some_and(|stack| span.group.is_none() && stack.contains(span.start, 1))
        };
        varying.memory.retain(|span| !is_on_stack(span));
        self.start = None;
        *changed = varying.memory;
        Some(())
    }

    /// The same for a loop whose count of rounds is known never to end it. It must sleep or read past a cache, and
    /// what differs must not be an address.
    pub fn try_to_close_counting(&mut self, wave: &Wave, meanings: &Meanings) -> Option<()> {
        let varying = self.differences(wave)?;
        let mut steps = self.trace.iter().map(|step| &meanings[&step.pc]);
        let waits = self.polls.iter().any(|poll| poll.is_marked)
            || steps.clone().any(|(op, _)| *op == Op::Control(Control::Sleep));
        let moves = steps.any(|(_, effects)| {
            let mut addresses = effects.reads.iter().filter(|usage| usage.role == Role::Address);
            addresses.any(|usage| registers::numbers(usage).any(|number| varying.lanes[number] != 0))
        });
        (waits && !moves).then(|| self.start = None)
    }

    fn differences(&self, wave: &Wave) -> Option<Varying> {
        let start = self.start.as_ref()?;
        if start.mode != wave.mode || start.calls != wave.calls || start.exec() != wave.exec() {
            return None;
        }
        let mut lanes = vec![0; registers::COUNT];
        let all_if = |differs: bool| if differs { !0 } else { 0 };
        for (number, (old, new)) in start.scalars().iter().zip(wave.scalars()).enumerate() {
            lanes[number] = all_if(old != new);
        }
        lanes[SCC] = all_if(start.scc() != wave.scc());
        for number in 0..Vreg::END {
            let Some((old, new)) = start.vector(Vreg(number)).zip(wave.vector(Vreg(number))) else { continue };
            let pairs = old.iter().zip(new.iter()).enumerate();
            lanes[FIRST_VECTOR + usize::from(number)] =
                pairs.fold(0, |lanes, (lane, (old, new))| lanes | u64::from(old != new) << lane);
        }
        let mut memory: Vec<Span> = Vec::new();
        for (&address, old) in &self.stack {
            let mut now = [0; 4];
            wave.scratch.as_ref()?.read(address, &mut now)?;
            match memory.last_mut() {
                _ if now == *old => {}
                Some(last) if last.end == address => last.end += 4,
                _ => memory.push(Span { group: None, start: address, end: address + 4 }),
            }
        }
        Some(Varying { lanes, memory })
    }
}

impl Varying {
    fn has(&self, span: &Span) -> bool {
        self.memory.iter().any(|own| own.meets(span))
    }

    /// Gives `None` if what varies decides where the wave goes, or what it touches.
    fn follow(&mut self, step: &Executed, (op, effects): &(Op, Effects)) -> Option<()> {
        use Control::*;
        if (effects.is_relative || *op == Op::Control(IndexingOn)) && self.lanes.iter().any(|&lanes| lanes != 0) {
            return None;
        }
        let is_per_lane = effects.routing == Routing::PerLane;
        let active = if is_per_lane { step.exec } else { !0 };
        let mut varies =
            matches!(op, Op::Control(ReadClock { .. } | MessageWithReply | GetHardwareRegister | BarrierState))
                || step.reads.iter().any(|span| self.has(span));
        if varies && matches!(op, Op::Control(GridBarrier | Semaphore(_))) {
            return None;
        }
        for usage in &effects.reads {
            let lanes = if usage.role == Role::Exec { !0 } else { active };
            if registers::numbers(usage).any(|number| self.lanes[number] & lanes != 0) {
                if matches!(usage.role, Role::Address | Role::Condition | Role::Exec) || matches!(op, Op::Control(_)) {
                    return None;
                }
                varies = true;
            }
        }
        for span in step.writes.iter().filter(|_| varies) {
            if !self.memory.contains(span) {
                self.memory.push(*span);
            }
        }
        for usage in &effects.writes {
            for number in registers::numbers(usage) {
                let is_vector = registers::is_vector(number);
                let written = if is_vector { active } else { !0 };
                // Some writes leave lanes or bits as they were.
                let is_whole = usage.bits == !0 && (is_per_lane || !is_vector);
                match (varies, is_whole) {
                    (true, _) => self.lanes[number] |= written,
                    (false, true) => self.lanes[number] &= !written,
                    (false, false) => {}
                }
            }
        }
        Some(())
    }
}
