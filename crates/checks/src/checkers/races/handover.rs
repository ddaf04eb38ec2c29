//! Order between waves that hand data over through flags and locks.
//!
//! There are too many waves for vector clocks over them, so the clocks run over flags. A *release* is entered in its
//! task's list, with a serial number and its flags. A wave that reads a flag notes the current serial number for it,
//! and takes in what the flag's releasers had [`Seen`]. It is then ordered after the releases on that flag so far.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::stamp::Kind;
use super::time::{Event, Moment, Time};
use crate::flag_classes::{CLASSES, Flags, Seen};

/// What the flags pass on, for all tasks.
#[derive(Default)]
pub struct FlagClocks {
    serial: AtomicU64,
    by_class: [Mutex<Seen>; CLASSES],
    /// From writes to many flags at once.
    for_all: Mutex<Seen>,
}

impl FlagClocks {
    /// A wave that has `seen` these releases writes to what may be flags.
    pub fn pass_on(&self, flags: Flags, seen: &Seen) {
        if flags == Flags::ALL {
            return self.for_all.lock().join(seen);
        }
        flags.classes().for_each(|class| self.by_class[class].lock().join(seen));
    }

    /// A wave has read these flags.
    pub fn acquire(&self, flags: Flags, seen: &mut Seen) {
        if flags != Flags::ALL {
            seen.join(&self.for_all.lock());
            flags.classes().for_each(|class| seen.join(&self.by_class[class].lock()));
        }
        seen.raise(flags, self.serial.load(SeqCst));
    }

    /// Enters a release of the wave that has this index in its task.
    pub fn release(&self, releases: &mut Releases, wave: usize, offer: Offer, flags: Flags) {
        releases.add(wave, offer, flags, || self.serial.fetch_add(1, SeqCst) + 1);
    }
}

/// A wave hands over what it did up to `time`, and what its work-group did before the last barrier.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Offer {
    pub time: Time,
    /// Stores that may still be in flight count too.
    pub is_local: bool,
    /// Its own plain stores from this time on were in flight.
    pub own_stores_since: Time,
    /// A bit for each wave of the work-group whose plain stores from `stores_since` on were in flight.
    pub storing_waves: u32,
    pub stores_since: Time,
    /// The work-group's plain stores from this phase on were still in its L2.
    pub dirty_phase: u32,
}

impl Offer {
    /// Where only the flag's stamp is known, all that came before a barrier counts as complete.
    pub fn at(time: Time, is_local: bool) -> Offer {
        Offer::of(Moment { time, stores_since: Time::NEVER }, is_local)
    }

    pub fn of(Moment { time, stores_since }: Moment, is_local: bool) -> Offer {
        Offer {
            time,
            is_local,
            own_stores_since: stores_since,
            storing_waves: 0,
            stores_since: Time::NEVER,
            dirty_phase: u32::MAX,
        }
    }

    /// Whether some stores are left out although their time is earlier.
    pub fn leaves_stores_behind(&self) -> bool {
        self.own_stores_since < self.time || self.stores_since.phase.min(self.dirty_phase) < self.time.phase
    }

    fn rank(&self) -> (Time, bool) {
        (self.time, self.is_local)
    }
}

#[derive(Clone, Copy)]
struct Release {
    offer: Offer,
    flags: Flags,
    serial: u64,
    /// The same wave's release before this one, counted from 1.
    earlier: u32,
}

/// One log for all waves of a task, since there may be millions with one release each.
#[derive(Default)]
pub struct Releases {
    log: Vec<Release>,
    /// By wave: its latest release, counted from 1.
    latest: Vec<u32>,
}

impl Releases {
    /// The latest first, each with its place in the log.
    fn of_wave(&self, wave: usize) -> impl Iterator<Item = (usize, &Release)> {
        let numbered = |number: u32| (number as usize).checked_sub(1).map(|index| (index, &self.log[index]));
        std::iter::successors(self.latest.get(wave).copied().and_then(numbered), move |(_, release)| {
            numbered(release.earlier)
        })
    }

    /// A release may be long past, since a store counts as a flag only once it is read as one.
    ///
    /// Releases of one wave at one time share the first one's entry, so that memory does not grow with a loop of atomics.
    fn add(&mut self, wave: usize, offer: Offer, flags: Flags, serial: impl FnOnce() -> u64) {
        self.latest.resize(self.latest.len().max(wave + 1), 0);
        let later = self.of_wave(wave).take_while(|(_, release)| release.offer.rank() > offer.rank()).last();
        let later = later.map(|(index, _)| index);
        let earlier = later.map_or(self.latest[wave], |index| self.log[index].earlier);
        let same = (earlier as usize).checked_sub(1).map(|index| &mut self.log[index]);
        if let Some(same) = same.filter(|same| same.offer.rank() == offer.rank()) {
            same.flags = same.flags.with(flags);
            return;
        }
        self.log.push(Release { offer, flags, serial: serial(), earlier });
        let number = self.log.len() as u32;
        match later {
            Some(index) => self.log[index].earlier = number,
            None => self.latest[wave] = number,
        }
    }
}

/// What the releases that a wave has seen say about an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handed {
    No,
    /// A flag was raised before it had reached memory.
    InFlight,
    Yes,
}

impl Releases {
    /// `access.wave` counts from the task's first wave, and a work-group has `1 << group_shift` numbers.
    /// `is_cached` says that a store to the access's memory stays in L2 until that is written back.
    pub fn handed(&self, access: Event, kind: Kind, seen: &Seen, group_shift: u32, is_cached: bool) -> Handed {
        let own = access.wave as usize;
        let first = own >> group_shift << group_shift;
        let has_landed = |offer: &Offer| {
            if offer.is_local || kind != Kind::Write || access.is_blurred {
                return true;
            } else if offer.time.phase == access.time.phase {
                return access.time < offer.time.min(offer.own_stores_since);
            }
            let is_dirty = is_cached && access.time.phase >= offer.dirty_phase;
            let is_in_flight = offer.storing_waves >> (own - first) & 1 != 0 && access.time >= offer.stores_since;
            !is_dirty && !is_in_flight
        };

        let mut handed = Handed::No;
        for wave in first..first + (1 << group_shift) {
            let comes_after = |(_, release): &(usize, &Release)| {
                release.offer.time.phase > access.time.phase || wave == own && release.offer.time >= access.time
            };
            for (_, release) in
                self.of_wave(wave).take_while(comes_after).filter(|(_, it)| seen.includes(it.flags, it.serial))
            {
                if has_landed(&release.offer) {
                    return Handed::Yes;
                }
                handed = Handed::InFlight;
            }
        }
        handed
    }

    /// The time of the last release that has been `seen` among those of a wave's work-group.
    pub fn last_of_group(&self, wave: u32, seen: &Seen, group_shift: u32) -> Option<Time> {
        let first = wave as usize >> group_shift << group_shift;
        let last_seen = |wave| self.of_wave(wave).find(|(_, it)| seen.includes(it.flags, it.serial));
        (first..first + (1 << group_shift)).filter_map(last_seen).map(|(_, release)| release.offer.time).max()
    }
}

/// The write-backs of system scope that one task's waves have made.
#[derive(Default)]
pub struct SystemReleases {
    /// By wave, oldest first.
    pub times: FxHashMap<u32, Vec<Time>>,
    /// All that these waves had acquired by then.
    pub passed_on: Seen,
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Flags = Flags::of_class(0);
    const SECOND: Flags = Flags::of_class(1);

    fn time(phase: u32, tick: u32) -> Time {
        Time { phase, tick }
    }

    /// In work-groups of two waves.
    fn handed(releases: &Releases, seen: &Seen, wave: u32, time: Time, kind: Kind) -> Handed {
        releases.handed(Event { wave, time, is_blurred: false }, kind, seen, 1, true)
    }

    /// Wave 0 makes the offer, and another wave reads its flag.
    fn after(offer: Offer) -> (Releases, Seen) {
        let clocks = FlagClocks::default();
        let mut releases = Releases::default();
        let mut seen = Seen::default();
        clocks.release(&mut releases, 0, offer, FIRST);
        clocks.acquire(FIRST, &mut seen);
        (releases, seen)
    }

    #[test]
    fn a_release_covers_its_waves_past_and_its_groups_earlier_phases() {
        let (releases, seen) = after(Offer::at(time(1, 1), false));
        for (wave, time, kind, expected) in [
            (0, time(1, 0), Kind::Write, Handed::Yes),
            (0, time(1, 1), Kind::Write, Handed::InFlight),
            (0, time(1, 1), Kind::Read, Handed::Yes),
            (0, time(1, 2), Kind::Read, Handed::No),
            (1, time(0, 5), Kind::Write, Handed::Yes),
            (1, time(1, 0), Kind::Write, Handed::No),
            (2, time(0, 0), Kind::Write, Handed::No),
        ] {
            assert_eq!(handed(&releases, &seen, wave, time, kind), expected, "{wave} {time:?} {kind:?}");
        }
    }

    #[test]
    fn a_release_leaves_out_stores_that_were_in_flight_or_in_l2() {
        let (releases, seen) = after(Offer::of(Moment { time: time(0, 3), stores_since: time(0, 2) }, false));
        assert_eq!(handed(&releases, &seen, 0, time(0, 1), Kind::Write), Handed::Yes);
        assert_eq!(handed(&releases, &seen, 0, time(0, 2), Kind::Write), Handed::InFlight);
        let (releases, seen) = after(Offer { dirty_phase: 1, ..Offer::at(time(2, 0), false) });
        assert_eq!(handed(&releases, &seen, 1, time(0, 0), Kind::Write), Handed::Yes);
        assert_eq!(handed(&releases, &seen, 1, time(1, 0), Kind::Write), Handed::InFlight);
    }

    #[test]
    fn order_goes_from_one_flag_to_another_only_through_a_wave() {
        let clocks = FlagClocks::default();
        let mut releases = Releases::default();
        let mut middle = Seen::default();
        let mut last = Seen::default();
        clocks.release(&mut releases, 0, Offer::at(time(0, 1), false), FIRST);
        clocks.acquire(SECOND, &mut last);
        assert_eq!(handed(&releases, &last, 0, time(0, 0), Kind::Write), Handed::No);
        clocks.acquire(FIRST, &mut middle);
        clocks.pass_on(SECOND, &middle);
        clocks.acquire(SECOND, &mut last);
        assert_eq!(handed(&releases, &last, 0, time(0, 0), Kind::Write), Handed::Yes);
    }

    #[test]
    fn a_loop_of_atomics_takes_one_entry() {
        let mut releases = Releases::default();
        (0..1000).for_each(|serial| releases.add(3, Offer::at(time(0, 0), false), FIRST, || serial));
        assert_eq!(releases.log.len(), 1);
    }
}
