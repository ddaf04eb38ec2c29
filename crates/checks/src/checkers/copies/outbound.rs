//! Copies from LDS to global memory, whose data others must not read before the copy's counter has been waited for.
//!
//! The race check takes such a copy for a plain store, which the wait of any barrier or release completes. So this module
//! keeps the copies that may be in flight, to find a read that is ordered after a copy's start and not after its end. A
//! work-group knows that exactly of its own copies. For other work-groups, a copy is *exposed* when a wave raises a flag
//! while it knows the copy to be in flight, and until a wave that knows better raises one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};

use parking_lot::RwLock;

use super::clock::Clock;
use super::marks::Mark;
use crate::runs::Run;

/// A wave stalls before it has more in flight.
const MOST_OF_A_WAVE: usize = 128;

struct Copy {
    mark: Mark,
    around: Run,
    runs: Vec<Run>,
    is_exposed: bool,
}

impl Copy {
    fn is_in_flight(&self, known: &Clock) -> bool {
        known.0[usize::from(self.mark.wave)].has_in_flight(self.mark.queue, self.mark.ticket)
    }

    fn is_complete(&self, known: &Clock) -> bool {
        known
            .0
            .get(usize::from(self.mark.wave))
            .is_some_and(|it| self.mark.ticket <= it.complete[self.mark.queue as usize])
    }
}

fn first_shared(one: Run, other: Run) -> Option<u64> {
    one.overlaps(other).then(|| one.start.max(other.start))
}

/// Of one work-group.
#[derive(Default)]
pub struct Outbound {
    /// By wave, the oldest first.
    copies: Vec<Vec<Copy>>,
}

impl Outbound {
    pub fn start(&mut self, waves: usize) {
        self.copies.resize_with(waves, Vec::new);
        self.copies.iter_mut().for_each(Vec::clear);
    }

    /// A tensor copy comes in several parts.
    pub fn add(&mut self, mark: Mark, runs: &[Run], exposed: &Exposed) {
        let copies = &mut self.copies[usize::from(mark.wave)];
        if copies.last().is_none_or(|last| (last.mark.queue, last.mark.ticket) != (mark.queue, mark.ticket)) {
            if copies.len() == MOST_OF_A_WAVE {
                exposed.withdraw(&copies.remove(0));
            }
            copies.push(Copy { mark, around: Run { start: u64::MAX, end: 0 }, runs: Vec::new(), is_exposed: false });
        }
        let Some(copy) = copies.last_mut() else { return };
        for &run in runs {
            copy.around = Run { start: copy.around.start.min(run.start), end: copy.around.end.max(run.end) };
            copy.runs.push(run);
        }
    }

    /// With what the last two rounds of the work-group's barrier have told. Every wave has heard the earlier one.
    pub fn forget(&mut self, rounds: &[Clock; 2]) {
        let is_over = |copy: &Copy| !copy.is_exposed && rounds.iter().all(|known| copy.is_complete(known));
        self.copies.iter_mut().for_each(|copies| copies.retain(|copy| !is_over(copy)));
    }

    /// The first copy to these bytes that a reader knows to be in flight, and the address.
    pub fn meet(&self, runs: &[Run], known: &Clock, stays_before: impl Fn(&Mark) -> bool) -> Option<(Mark, u64)> {
        let open = self.copies.iter().flatten().filter(|copy| copy.is_in_flight(known) && !stays_before(&copy.mark));
        let mut near =
            open.flat_map(|copy| runs.iter().filter(|run| run.overlaps(copy.around)).map(move |run| (copy, run)));
        near.find_map(|(copy, &run)| Some((copy.mark, copy.runs.iter().find_map(|&own| first_shared(own, run))?)))
    }

    /// A wave of the work-group with this index raises a flag in global memory.
    pub fn raise_flag(&mut self, group: u64, known: &Clock, exposed: &Exposed) {
        for copy in self.copies.iter_mut().flatten() {
            if !copy.is_exposed && copy.is_in_flight(known) {
                copy.is_exposed = true;
                exposed.add(group, copy);
            } else if copy.is_complete(known) {
                exposed.withdraw(copy);
                copy.is_exposed = false;
            }
        }
    }
}

/// Of one dispatch.
#[derive(Default)]
pub struct Exposed {
    has_had_any: AtomicBool,
    /// By the start of each run: its end, its copy's mark, and the index of its work-group.
    runs: RwLock<BTreeMap<u64, (u64, Mark, u64)>>,
}

impl Exposed {
    fn add(&self, group: u64, copy: &Copy) {
        self.runs.write().extend(copy.runs.iter().map(|run| (run.start, (run.end, copy.mark, group))));
        self.has_had_any.store(true, Release);
    }

    fn withdraw(&self, copy: &Copy) {
        if copy.is_exposed {
            let mut runs = self.runs.write();
            copy.runs.iter().for_each(|run| _ = runs.remove(&run.start));
        }
    }

    /// The first copy of another work-group to these bytes, and the address.
    pub fn meet(&self, group: u64, runs: &[Run]) -> Option<(Mark, u64)> {
        let exposed = self.has_had_any.load(Acquire).then(|| self.runs.read())?;
        runs.iter().find_map(|&run| {
            let (&start, &(end, mark, owner)) = exposed.range(..run.end).next_back()?;
            first_shared(Run { start, end }, run).filter(|_| owner != group).map(|address| (mark, address))
        })
    }
}
