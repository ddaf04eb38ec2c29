//! The accesses to LDS that are not in its cells yet, and whether a new one may race with them.
//!
//! A wave has two *channels* into LDS: its own LDS operations, and its loads from global memory to LDS. Each completes
//! in order, so a channel and a ticket say all about when an access happened. The *horizon* is the tickets that the
//! last barrier has ordered. An access is *recent* if it lies beyond that.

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
}

impl Deferred {
    #[inline(always)]
    pub fn is_within(&self, horizon: &[u32]) -> bool {
        self.stamp.ticket() <= horizon[self.stamp.channel()]
    }
}

/// Of reads or of stores.
#[derive(Default)]
pub struct DeferredList {
    /// Oldest first.
    all: Vec<Deferred>,
    /// None before this one is recent.
    first_recent: usize,
    /// Of the recent ones.
    channels: u64,
    zones: u64,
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
        if self.all.last().is_none_or(|last| last.stamp.channel() != access.stamp.channel()) {
            self.first_of_turn = self.all.len();
        }
        self.channels |= 1 << access.stamp.channel();
        self.zones |= access.footprint.zones();
        self.all.push(access);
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

    /// Drops each store that a later one repeats.
    pub fn drop_overwritten(&mut self, horizon: &[u32]) {
        let mut later = FxHashSet::with_capacity_and_hasher(self.all.len(), Default::default());
        let mut is_last: Vec<bool> = self.all.iter().rev().map(|store| later.insert(store.footprint)).collect();
        self.retain(horizon, |_| is_last.pop() == Some(true));
    }

    #[inline(always)]
    pub fn set_horizon(&mut self, horizon: &[u32]) {
        self.first_recent += self.all[self.first_recent..].iter().take_while(|old| old.is_within(horizon)).count();
        self.first_unmarked = self.first_recent;
        self.first_of_turn = self.all.len();
        self.marked.clear();
        self.channels = 0;
        self.zones = 0;
        for recent in self.all[self.first_recent..].iter().filter(|old| !old.is_within(horizon)) {
            self.channels |= 1 << recent.stamp.channel();
            self.zones |= recent.footprint.zones();
        }
    }

    /// Whether one that is unordered with a new access may share a byte with it.
    #[inline(always)]
    pub fn may_meet(&mut self, footprint: Footprint, known: Known, horizon: &[u32], patterns: &Patterns) -> bool {
        if !known.has_horizon {
            return has_open_range(&self.all, footprint, known);
        }
        known.has_others_in(self.channels)
            && self.zones & footprint.zones() != 0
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
        let is_own_turn = recent.last().is_some_and(|last| last.stamp.channel() == known.channel);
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
