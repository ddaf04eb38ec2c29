//! The barriers that a work-group has beside its own: named ones, and those in LDS.
//!
//! Both count arrivals, whoever makes them, and a *round* is over when there are enough. An arrival hands over what its
//! wave knows, and a wave that waits takes over what has arrived in the rounds that are over. What is handed over differs
//! from check to check, so this module only says where and when.

use rustc_hash::FxHashMap;
use wavetrap_isa::op::{Action, Atomic, Control, NamedBarrier, Op};
use wavetrap_machine::{Access, AddressSpace, At, lanes_of};

use crate::context::Context;

/// A barrier in LDS is a pair of words. The top three bits of the first count its rounds.
const BARRIER_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Named(u8),
    Lds(u64),
}

#[derive(Default)]
struct Barrier<K> {
    arrived: K,
    /// What had arrived when `round` began.
    released: K,
    round: u32,
}

/// What a wave does at a barrier.
pub enum Meeting<'a, K> {
    /// It is to add what it knows.
    Arrives(&'a mut K),
    Learns(&'a K),
}

/// Of one work-group.
#[derive(Default)]
pub struct Meetings<K>(FxHashMap<Place, Barrier<K>>);

impl<K: Clone + Default> Meetings<K> {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// For an access that is about to happen. Gives whether it goes to a barrier. A word of LDS is one from the first
    /// arrival at it until the next store.
    pub fn meet(&mut self, context: &Context, at: At, access: &Access, mut visit: impl FnMut(Meeting<K>)) -> bool {
        if let Op::Control(Control::NamedBarrier(operation)) = at.site.op {
            let waits = operation == NamedBarrier::Wait;
            let number =
                if waits { at.wave.membership.joined } else { at.wave.named_barrier_in(at.site.instruction.src[0]) };
            let round = at.group.named_barriers[usize::from(number) - 1].rounds;
            let barrier = self.in_round(Place::Named(number), round);
            visit(if waits { Meeting::Learns(&barrier.released) } else { Meeting::Arrives(&mut barrier.arrived) });
            return true;
        }
        let arrives = is_arrival(access);
        if access.space != AddressSpace::Lds || !arrives && self.0.is_empty() {
            return false;
        }
        let address_of = |lane: usize| access.address(lane) & !(BARRIER_BYTES - 1);
        let first = Place::Lds(address_of(access.lanes.trailing_zeros() as usize % 64));
        if access.action == Action::Store {
            self.0.remove(&first);
        }
        if !arrives && !self.0.contains_key(&first) {
            return false;
        }
        // An arrival can tell its wave that it is the last.
        let is_heeded =
            arrives && context.ask(at.site.pc, true, |it| it.function.may_still_read(it.index, it.index + 1));
        let mut previous = None;
        for address in lanes_of(access.lanes).map(address_of).filter(|&it| previous.replace(it) != Some(it)) {
            let round = at.group.lds.get(address as usize + 3).map_or(0, |byte| byte >> 5);
            let barrier = self.in_round(Place::Lds(address), round.into());
            if is_heeded {
                visit(Meeting::Learns(&barrier.arrived));
            }
            visit(if arrives { Meeting::Arrives(&mut barrier.arrived) } else { Meeting::Learns(&barrier.released) });
        }
        true
    }

    /// Every arrival comes here first, so nothing has arrived since a round that is new to it began.
    fn in_round(&mut self, place: Place, round: u32) -> &mut Barrier<K> {
        let barrier = self.0.entry(place).or_insert_with(|| Barrier { round, ..Barrier::default() });
        if std::mem::replace(&mut barrier.round, round) != round {
            barrier.released.clone_from(&barrier.arrived);
        }
        barrier
    }
}

/// At a barrier in LDS.
#[inline(always)]
pub fn is_arrival(access: &Access) -> bool {
    matches!(access.action, Action::Atomic(Atomic::Arrive, _))
}
