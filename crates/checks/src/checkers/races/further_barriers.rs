//! What named barriers and barriers in LDS order.
//!
//! For accesses to LDS, each of them hands over exactly what has arrived at it. For global memory they are flags: a named
//! barrier is announced as one, and a barrier in LDS counts as any flag there does.

use wavetrap_isa::op::Op;
use wavetrap_machine::{AddressSpace, lanes_of};

use super::Visit;
use super::group::{Arrivals, GroupState};
use super::handover::Offer;
use super::lds_cells::{COUNTERS, channel_of};
use crate::flag_classes::Flags;
use crate::meetings::Meeting;

impl GroupState {
    /// Gives whether the access goes to such a barrier.
    #[inline(never)]
    pub(super) fn meet_at_barrier(&mut self, visit: &Visit) -> bool {
        let mut meetings = std::mem::take(&mut self.meetings);
        let is_at_barrier = meetings.meet(visit.context, visit.at, visit.access, |meeting| match meeting {
            Meeting::Arrives(arrivals) => self.bring(visit, arrivals),
            Meeting::Learns(arrivals) => self.take_over(visit, arrivals),
        });
        self.meetings = meetings;
        is_at_barrier
    }

    fn bring(&mut self, visit: &Visit, arrivals: &mut Arrivals) {
        let Visit { check, at, flight, index, .. } = *visit;
        self.note_own_tickets(index, flight);
        if visit.access.space == AddressSpace::Lds {
            self.settle_stores(&check.model, index, flight, false);
            self.waves[index].offered = self.waves[index].moment();
        }
        let knows = &self.waves[index].knows;
        arrivals.waves |= 1 << index;
        arrivals.has_invalidated |= knows.has_invalidated;
        raise(&mut arrivals.complete, &knows.lds);
        raise(&mut arrivals.issued, &knows.issued);

        let channel = channel_of(index);
        let newest = self.lds.ticket(flight.newest(COUNTERS[0]));
        self.lds.highest = self.lds.highest.max(newest);
        arrivals.issued[channel] = newest;
        // Only an arrival that is an ordinary operation on LDS stays behind its wave's earlier ones.
        if matches!(at.site.op, Op::Memory(op) if op.copy_counter().is_none()) {
            arrivals.complete[channel] = newest;
        }
    }

    fn take_over(&mut self, visit: &Visit, arrivals: &Arrivals) {
        let Visit { check, index, .. } = *visit;
        let knows = &mut self.waves[index].knows;
        let own_issued = knows.issued[channel_of(index)];
        raise(&mut knows.lds, &arrivals.complete);
        raise(&mut knows.issued, &arrivals.issued);
        knows.issued[channel_of(index)] = own_issued;
        knows.has_invalidated |= arrivals.has_invalidated;
        if visit.access.space != AddressSpace::Lds || arrivals.waves == 0 {
            return;
        }
        for other in lanes_of(arrivals.waves.into()) {
            let wave = &mut self.waves[other];
            if wave.has_touched_global {
                wave.release(check, Offer::of(wave.offered, !check.model.barrier_needs_stores), Flags::ALL);
            }
        }
        check.tasks.flags.acquire(Flags::ALL, &mut self.waves[index].seen);
    }
}

fn raise(tickets: &mut Vec<u32>, others: &[u32]) {
    tickets.resize(tickets.len().max(others.len()), 0);
    tickets.iter_mut().zip(others).for_each(|(own, &other)| *own = other.max(*own));
}
