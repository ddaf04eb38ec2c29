//! What the emulator announces.
//!
//! Each worker has observers of its own, so they need no locks for state by wave or work-group; a work-group stays
//! on one worker. Announcements are compiled into the lowered code, so what nobody asks for costs nothing.
//! An instruction and its accesses are announced before they take effect, and once only, even if the wave is stopped
//! in between. Loads complete at issue: what would still be pending on a card is for an observer to track.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::access::{Access, At};
use crate::fault::Stray;
use crate::group::Group;
use crate::memory::Allocation;
use crate::site::Site;
use crate::stretch::{Acceptance, Footstep, Offer};
use crate::wave::{Wave, lanes_of};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    #[default]
    Continue,
    /// Holds the wave before this instruction, and ends [`Execution::run`](crate::Execution::run).
    Stop,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Instructions {
    #[default]
    None,
    At(BTreeSet<u64>),
    /// The same, and after each announcement the observer is asked to [`Observer::stand_in`].
    StandsInAt(BTreeSet<u64>),
    /// At least those that are no hints, such as `s_nop`.
    Effective,
    All,
}

/// What an observer does with stretches. One may judge them, and one may count them. Neither may look at a register
/// that the code will not read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stretches {
    #[default]
    Ignored,
    /// See [`Observer::accept_stretch`].
    Judged,
    /// See [`Observer::count_stretch`]. No instruction that the observer wants lies within a stretch, but at its start.
    Counted,
}

/// Which of the frequent events an observer wants. It gets the others in any case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    pub instructions: Instructions,
    pub accesses: bool,
    pub stretches: Stretches,
}

impl Interest {
    pub fn takes_stretches(&self) -> bool {
        self.stretches != Stretches::Ignored
    }
}

impl Instructions {
    pub fn contains(&self, pc: u64) -> bool {
        match self {
            Instructions::None => false,
            Instructions::At(places) | Instructions::StandsInAt(places) => places.contains(&pc),
            Instructions::Effective | Instructions::All => true,
        }
    }
}

/// Carries out kernels' accesses to memory that the host can change, so that a debugger can record and replay them.
/// Each call is for one lane, and lies inside the allocation.
pub trait HostLink {
    fn load(&mut self, allocation: &Arc<Allocation>, address: u64, out: &mut [u8]);
    fn store(&mut self, allocation: &Arc<Allocation>, address: u64, data: &[u8]);
    /// An atomic operation on 4 or 8 aligned bytes. Gives the old value.
    fn update(&mut self, allocation: &Arc<Allocation>, address: u64, bytes: u8, change: &dyn Fn(u64) -> u64) -> u64;
}

#[allow(unused_variables)]
pub trait Observer: Any + Send {
    /// Asked at the start, and again after [`Execution::observers_changed`](crate::Execution::observers_changed).
    fn interest(&self) -> Interest {
        Interest::default()
    }

    /// The waves have their first registers, and none has run.
    fn group_started(&mut self, group: &Group, waves: &[Wave]) {}

    fn instruction(&mut self, at: At) -> Flow {
        Flow::Continue
    }

    /// May do the work of this instruction and of some that follow, and then gives the PC at which the wave goes on. In
    /// a repeatable run there is a `time`, which comes again only in a replay.
    fn stand_in(&mut self, wave: &mut Wave, group: &Group, site: &Site, time: Option<u64>) -> Option<u64> {
        None
    }

    /// If the observer gives true, it hears of none of the instructions, and of none of the planned loads.
    fn accept_stretch(&mut self, offer: &Offer) -> bool {
        false
    }

    /// The stretch will run, and neither its instructions nor its planned loads will be announced. The observer may
    /// not hear of one that has none that it wants.
    fn count_stretch(&mut self, offer: &Offer) {}

    /// In place of that, for still stretches that have run since the wave's last event.
    fn count_footsteps(&mut self, wave: &Wave, footsteps: &[Footstep]) {}

    /// Valid lanes only. One instruction can make several: one for each allocation, address space or LDS offset.
    fn access(&mut self, at: At, access: &Access) -> Flow {
        Flow::Continue
    }

    /// An observer that has one must want accesses.
    fn host_link(&mut self) -> Option<&mut dyn HostLink> {
        None
    }

    /// With exact bounds: lanes whose load will give zero, or whose store will be dropped.
    fn stray(&mut self, at: At, stray: &Stray) -> Flow {
        Flow::Continue
    }

    /// A WMMA of gfx11 is about to run, and not every 16 lanes hold the same A and B. This comes also within an accepted
    /// stretch, but only if some observer wants accesses.
    fn unequal_copies(&mut self, at: At) {}

    /// `s_sendmsg`, such as the interrupt that follows a change of a signal.
    fn message(&mut self, at: At) {}

    /// Every live wave has arrived. On gfx12 they may not all be waiting yet.
    fn barrier_released(&mut self, group: &Group) {}

    fn wave_ended(&mut self, wave: &Wave, group: &Group) {}

    fn group_ended(&mut self, group: &Group) {}

    /// The dispatch has ended or was abandoned: the time to hand over results.
    fn finished(&mut self) {}
}

/// One worker's observers, sorted by what they want.
#[derive(Default)]
pub struct Observers {
    pub all: Vec<Box<dyn Observer>>,
    pub interests: Vec<Interest>,
    /// Grows with each instruction that is announced, and each stretch that is not still. The engine keeps it growing
    /// from one turn to the next.
    pub epoch: u64,
    of_accesses: Vec<usize>,
    /// Set if just one observer wants instructions. Then all that are announced are for it, and none is looked up.
    only_of_instructions: Option<usize>,
    /// Otherwise, by `Site::id`: a bit for each observer that wants it. 0 until it has been looked up.
    audiences: Vec<u32>,
    judge: Option<usize>,
    counter: Option<usize>,
    with_host_link: Option<usize>,
}

impl Observers {
    pub fn new(mut all: Vec<Box<dyn Observer>>) -> Observers {
        let with_host_link = all.iter_mut().position(|observer| observer.host_link().is_some());
        let interests: Vec<_> = all.iter().map(|observer| observer.interest()).collect();
        let of_accesses = (0..all.len()).filter(|&index| interests[index].accesses).collect();
        let mut of_instructions = (0..all.len()).filter(|&index| interests[index].instructions != Instructions::None);
        let only_of_instructions = of_instructions.next().filter(|_| of_instructions.next().is_none());
        let [judge, counter] = [Stretches::Judged, Stretches::Counted]
            .map(|role| interests.iter().position(|interest| interest.stretches == role));
        Observers {
            all,
            interests,
            epoch: 0,
            of_accesses,
            only_of_instructions,
            judge,
            counter,
            with_host_link,
            audiences: Vec::new(),
        }
    }

    /// Whether the observer that counts stretches wants this instruction.
    pub fn counts(&self, pc: u64) -> bool {
        self.counter.is_some_and(|counter| self.interests[counter].instructions.contains(pc))
    }

    #[inline(always)]
    pub fn has_host_link(&self) -> bool {
        self.with_host_link.is_some()
    }

    /// The link that must carry out an access, if any.
    pub fn host_link(&mut self, allocation: &Allocation, address: u64, bytes: u8) -> Option<&mut dyn HostLink> {
        let index = self.with_host_link.filter(|_| allocation.is_host_visible())?;
        self.all[index].host_link().filter(|_| allocation.contains(address, bytes.into()))
    }

    #[inline]
    pub fn instruction(&mut self, at: At) -> Flow {
        self.epoch += 1;
        if let Some(only) = self.only_of_instructions {
            return self.all[only].instruction(at);
        }
        let known = self.audiences.get(at.site.id).copied().filter(|&audience| audience != 0);
        let audience = known.unwrap_or_else(|| self.find_audience(at.site));
        lanes_of(audience.into()).fold(Flow::Continue, |flow, index| flow.max(self.all[index].instruction(at)))
    }

    #[cold]
    fn find_audience(&mut self, site: &Site) -> u32 {
        let interested = (0..self.all.len()).filter(|&index| self.interests[index].instructions.contains(site.pc));
        let audience = interested.fold(0, |audience, index| audience | 1 << index);
        self.audiences.resize(self.audiences.len().max(site.id + 1), 0);
        self.audiences[site.id] = audience;
        audience
    }

    /// Whether the stretch may run unannounced.
    #[inline(always)]
    pub fn stretch(&mut self, offer: &Offer) -> bool {
        let is_accepted = self.judge(offer);
        if let Some(counter) = self.counter.filter(|_| is_accepted) {
            offer.ignored.set(0);
            self.all[counter].count_stretch(offer);
        }
        is_accepted
    }

    pub fn footsteps(&mut self, wave: &Wave, footsteps: &[Footstep]) {
        self.counter.inspect(|&counter| self.all[counter].count_footsteps(wave, footsteps));
    }

    #[inline(always)]
    fn judge(&mut self, offer: &Offer) -> bool {
        let mut ask = || self.judge.is_none_or(|judge| self.all[judge].accept_stretch(offer));
        let Some(memory) = &offer.stretch.last_acceptance else {
            self.epoch += 1;
            return ask();
        };
        let last = Some(memory.get()).filter(|last| last.epoch == self.epoch);
        let is_accepted = last.is_some_and(|last| offer.exec & !last.lanes == 0) || ask();
        if is_accepted {
            memory.set(Acceptance { epoch: self.epoch, lanes: offer.exec | last.map_or(0, |last| last.lanes) });
        }
        is_accepted
    }

    #[inline]
    pub fn access(&mut self, at: At, access: &Access) -> Flow {
        self.of_accesses.iter().fold(Flow::Continue, |flow, &index| flow.max(self.all[index].access(at, access)))
    }

    pub fn stray(&mut self, at: At, stray: &Stray) -> Flow {
        self.all.iter_mut().fold(Flow::Continue, |flow, observer| flow.max(observer.stray(at, stray)))
    }

    #[inline]
    pub fn each(&mut self, mut tell: impl FnMut(&mut dyn Observer)) {
        self.all.iter_mut().for_each(|observer| tell(observer.as_mut()));
    }
}
