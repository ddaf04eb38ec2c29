//! The accesses to LDS that are not in its cells yet, and whether a new one may race with them.
//!
//! A wave has two *channels* into LDS: its own LDS operations, and its loads from global memory to LDS. Each completes
//! in order, so a channel and a ticket say all about when an access happened. The *horizon* is the tickets that the
//! last barrier has ordered. An access is *recent* if it lies beyond that.

use std::num::NonZeroU64;

use rustc_hash::FxHashSet;

use super::lds_footprints::{Footprint, Patterns, WordSet};
use super::stamp::Stamp;

/// Comparing so many ranges is cheaper than a bitmap.
const FEW: usize = 8;

/// What is ordered before an access.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    /// By channel, the newest ticket.
    pub tickets: &'a [u32],
    /// That of the access. Each channel completes in order, and a load to LDS comes after its wave's own operations.
    pub channel: usize,
    /// Its wave has passed the last barrier. Where a wave signals one and waits for it later, it may not have.
    pub has_horizon: bool,
}

impl Known<'_> {
    #[inline(always)]
    fn is_open(self, stamp: Stamp) -> bool {
        (stamp.ticket() > self.tickets[stamp.channel()]) & self.has_others_in(1 << stamp.channel())
    }

    /// Whether a set of channels has one whose accesses need not come before this one.
    #[inline(always)]
    pub fn has_others_in(self, channels: u64) -> bool {
        channels & !(1 << self.channel | 1 << (self.channel & !1)) != 0
    }

    /// `newest` has a ticket for each channel.
    #[inline(always)]
    pub fn has_open(self, newest: &[u32]) -> bool {
        let count = newest.iter().zip(self.tickets).map(|(newest, known)| u32::from(newest > known)).sum::<u32>();
        let own = |channel: usize| u32::from(newest[channel] > self.tickets[channel]);
        count > own(self.channel) + if self.channel % 2 == 1 { own(self.channel - 1) } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Deferred {
    pub stamp: Stamp,
    pub footprint: Footprint,
    /// Its place among the work-group's deferred reads and stores.
    pub order: u32,
    /// If it stands for a batch of reads (`lds_plans`): its number, and their lanes.
    pub batch: Option<(u32, NonZeroU64)>,
}

impl Deferred {
    #[inline(always)]
    pub fn is_within(&self, horizon: &[u32]) -> bool {
        self.stamp.ticket() <= horizon[self.stamp.channel()]
    }
}

/// Of some accesses: a bit for each of their channels, and for each zone that they reach into.
#[derive(Clone, Copy, Default)]
struct Summary {
    channels: u64,
    zones: u64,
}

impl Summary {
    #[inline(always)]
    fn of(access: &Deferred, zone_shift: u32) -> Summary {
        Summary { channels: 1 << access.stamp.channel(), zones: access.footprint.zones(zone_shift) }
    }

    #[inline(always)]
    fn add(&mut self, other: Summary) {
        self.channels |= other.channels;
        self.zones |= other.zones;
    }

    #[inline(always)]
    fn may_meet(self, zones: u64, known: Known) -> bool {
        known.has_others_in(self.channels) & (self.zones & zones != 0)
    }
}

/// Of reads or of writes.
#[derive(Default)]
pub struct DeferredList {
    /// Oldest first.
    all: Vec<Deferred>,
    /// None before this one is recent.
    first_recent: usize,
    /// LDS is cut into at most 64 zones of `1 << zone_shift` bytes.
    zone_shift: u32,
    /// Of the recent ones before `first_of_turn`, and of those from there on.
    earlier: Summary,
    turn: Summary,
    /// The words of the recent ones before `first_unmarked`. It is brought up to date only when it is needed.
    marked: WordSet,
    first_unmarked: usize,
    /// From this one on, all are of one channel.
    first_of_turn: usize,
}

impl DeferredList {
    #[inline(always)]
    pub fn all(&self) -> &[Deferred] {
        &self.all
    }

    #[inline(always)]
    pub fn push(&mut self, access: Deferred) {
        let summary = Summary::of(&access, self.zone_shift);
        if self.turn.channels != summary.channels {
            self.earlier.add(std::mem::take(&mut self.turn));
            self.first_of_turn = self.all.len();
        }
        self.turn.add(summary);
        self.all.push(access);
    }

    /// For a work-group with so much LDS.
    #[inline(always)]
    pub fn start(&mut self, bytes: usize) {
        self.zone_shift = bytes.div_ceil(64).next_power_of_two().ilog2();
        self.clear();
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.all.clear();
        self.first_recent = 0;
        self.set_horizon(&[]);
    }

    pub fn retain(&mut self, horizon: &[u32], keeps: impl FnMut(&Deferred) -> bool) {
        self.all.retain(keeps);
        self.first_recent = 0;
        self.set_horizon(horizon);
    }

    /// Drops each write that a later one repeats. For an atomic, that must be its own wave's.
    pub fn drop_overwritten(&mut self, horizon: &[u32]) {
        let mut later = FxHashSet::with_capacity_and_hasher(self.all.len(), Default::default());
        let mut is_last: Vec<bool> = self
            .all
            .iter()
            .rev()
            .map(|write| later.insert((write.footprint, write.stamp.kind().is_atomic().then(|| write.stamp.channel()))))
            .collect();
        self.retain(horizon, |_| is_last.pop() == Some(true));
    }

    #[inline(always)]
    pub fn set_horizon(&mut self, horizon: &[u32]) {
        self.first_recent += self.all[self.first_recent..].iter().take_while(|old| old.is_within(horizon)).count();
        self.first_unmarked = self.first_recent;
        self.first_of_turn = self.all.len();
        self.marked.clear();
        self.earlier = Summary::default();
        self.turn = Summary::default();
        for recent in self.all[self.first_recent..].iter().filter(|old| !old.is_within(horizon)) {
            self.earlier.add(Summary::of(recent, self.zone_shift));
        }
    }

    /// Whether one that is unordered with a new access may share a byte with it.
    #[inline(always)]
    pub fn may_meet(&mut self, footprint: Footprint, known: Known, horizon: &[u32], patterns: &Patterns) -> bool {
        if !known.has_horizon {
            return has_open_range(&self.all, footprint, known);
        }
        let zones = footprint.zones(self.zone_shift);
        (self.earlier.may_meet(zones, known) | self.turn.may_meet(zones, known))
            && self.may_meet_recent(footprint, known, horizon, patterns)
    }

    /// Ranges miss the gaps of a pattern, and the bitmap misses who touched a word. So either can rule a race out.
    #[inline(never)]
    fn may_meet_recent(&mut self, footprint: Footprint, known: Known, horizon: &[u32], patterns: &Patterns) -> bool {
        let recent = &self.all[self.first_recent..];
        if recent.len() <= FEW && !has_open_range(recent, footprint, known) {
            return false;
        }
        // What the channel has done in its present turn is left out, since it often touches that again.
        let is_own_turn = !known.has_others_in(self.turn.channels);
        let end = if is_own_turn { self.first_of_turn.max(self.first_unmarked) } else { self.all.len() };
        for old in self.all[self.first_unmarked..end].iter().filter(|old| !old.is_within(horizon)) {
            self.marked.add(old.footprint, patterns);
        }
        self.first_unmarked = end;
        self.marked.meets(footprint, patterns) && has_open_range(recent, footprint, known)
    }
}

#[inline(always)]
fn has_open_range(accesses: &[Deferred], footprint: Footprint, known: Known) -> bool {
    accesses.iter().any(|old| old.footprint.range().overlaps(footprint.range()) && known.is_open(old.stamp))
}
