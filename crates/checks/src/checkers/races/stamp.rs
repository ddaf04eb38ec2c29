//! The record of one access, and which pairs of accesses need an order between them.
//!
//! Machine code does not always show what was atomic in the source. An atomic load bypasses a cache and so is marked,
//! except in LDS and within a work-group on GCN. An atomic store is marked on gfx942, gfx950 and gfx12 only.

use std::ops::Range;

use wavetrap_isa::op::{Action, Atomic, Op};
use wavetrap_machine::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    /// Atomic or volatile.
    MarkedRead,
    MarkedWrite,
    /// An atomic that computes.
    Update,
    /// A swap or a compare-and-swap. Locks are built of them, and compilers pair them with plain loads.
    Exchange,
    /// A write that repeated what an unordered one had written.
    Agreed,
    /// A write that an atomic has read: it hands something over.
    Flag,
}

impl Kind {
    const ALL: [Kind; 8] = {
        use Kind::*;
        [Read, Write, MarkedRead, MarkedWrite, Update, Exchange, Agreed, Flag]
    };

    #[inline(always)]
    pub fn of(site: &Site, action: Action) -> Kind {
        let cache = site.instruction.addressing.cache;
        // Streaming accesses set the same bits, and `slc` as well.
        let is_marked = (cache.glc || cache.dlc) && !cache.slc || cache.scc || cache.scope != 0;
        match action {
            // The wait for a barrier is announced as a load.
            Action::Load if is_marked || matches!(site.op, Op::Control(_)) => Kind::MarkedRead,
            Action::Load => Kind::Read,
            Action::Store if is_marked => Kind::MarkedWrite,
            Action::Store => Kind::Write,
            Action::Atomic(Atomic::Swap | Atomic::CompareSwap { .. }, _) => Kind::Exchange,
            Action::Atomic(..) => Kind::Update,
        }
    }

    #[inline(always)]
    pub fn is_read(self) -> bool {
        matches!(self, Kind::Read | Kind::MarkedRead)
    }

    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        matches!(self, Kind::Update | Kind::Exchange)
    }

    /// An atomic load or store, or a swap.
    pub fn may_be_flag(self) -> bool {
        matches!(self, Kind::MarkedRead | Kind::MarkedWrite | Kind::Exchange | Kind::Flag)
    }

    #[inline(always)]
    pub fn is_store(self) -> bool {
        !self.is_read() && !self.is_atomic()
    }

    /// Of a load or a store.
    pub fn as_plain(self) -> Kind {
        if self.is_read() { Kind::Read } else { Kind::Write }
    }

    /// `stores_are_marked`: a plain store cannot be an atomic one.
    #[inline]
    pub fn clashes_with(self, other: Kind, stores_are_marked: bool) -> bool {
        use Kind::*;
        match (self, other) {
            (Flag, _) | (_, Flag) => false,
            (Read | MarkedRead | Agreed, Read | MarkedRead | Agreed) => false,
            (MarkedRead | MarkedWrite | Update | Exchange, MarkedRead | MarkedWrite | Update | Exchange) => false,
            (MarkedRead, Write) | (Write, MarkedRead) => stores_are_marked,
            _ => true,
        }
    }

    /// Whether the two would clash, but one of them is a swap.
    pub fn is_swap_with_plain(self, other: Kind) -> bool {
        (self == Kind::Exchange || other == Kind::Exchange) && self.clashes_with(other, false)
    }

    pub fn noun(self) -> &'static str {
        match self {
            _ if self.is_read() => "read",
            _ if self.is_atomic() => "atomic update",
            _ => "write",
        }
    }

    pub fn with_article(self) -> String {
        format!("{} {}", if self.is_atomic() { "an" } else { "a" }, self.noun())
    }
}

/// One access. Zero is none.
///
/// | Bits | In global memory | In LDS |
/// |---|---|---|
/// | 37-63 | The number of the wave's segment | The operation's ticket |
/// | 20-36 | The time since that segment began | The channel (`lds_deferred`) |
/// | 7-19 | The instruction's number in its task | The instruction's number on its worker |
/// | 4-6 | The [`Kind`] | The same |
/// | 0-3 | Which bytes of the word | The same |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub u64);

/// As [`Stamp::bytes`] gives it.
pub const WHOLE_WORD: u64 = 15;
/// Of segments and of tickets.
pub const NUMBER_LIMIT: u32 = 1 << 27;
/// An instruction beyond those that a stamp can number.
pub const UNKNOWN_SITE: usize = (1 << 13) - 1;

impl Stamp {
    #[inline(always)]
    pub fn new(segment_or_ticket: u32, time_or_channel: u32, site: usize, kind: Kind) -> Stamp {
        let site = site.min(UNKNOWN_SITE) as u64;
        Stamp(
            u64::from(segment_or_ticket) << 37
                | u64::from(time_or_channel) << 20
                | site << 7
                | (kind as u64) << 4
                | WHOLE_WORD,
        )
    }

    #[inline(always)]
    pub fn segment(self) -> u32 {
        (self.0 >> 37) as u32
    }

    #[inline(always)]
    pub fn time_offset(self) -> u32 {
        (self.0 >> 20) as u32 & 0x1_ffff
    }

    #[inline(always)]
    pub fn ticket(self) -> u32 {
        self.segment()
    }

    #[inline(always)]
    pub fn channel(self) -> usize {
        self.time_offset() as usize
    }

    #[inline(always)]
    pub fn site(self) -> usize {
        (self.0 >> 7) as usize & UNKNOWN_SITE
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind::ALL[(self.0 >> 4) as usize & 7]
    }

    /// In LDS.
    #[inline(always)]
    pub fn is_atomic_of(self, channel: usize) -> bool {
        self.channel() == channel && self.kind().is_atomic()
    }

    #[inline(always)]
    pub fn with_kind(self, kind: Kind) -> Stamp {
        Stamp(self.0 & !0x70 | (kind as u64) << 4)
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.0 & 15
    }

    /// For the word at `address`, of an access from `start` to `end`.
    #[inline(always)]
    pub fn clipped(self, address: u64, start: u64, end: u64) -> Stamp {
        let low = start.saturating_sub(address);
        let high = (end - address).min(4);
        Stamp(self.0 & !15 | ((1 << high) - (1 << low)))
    }

    pub fn with_bytes_of(self, other: Stamp) -> Stamp {
        Stamp(self.0 | other.bytes())
    }

    /// Keeps the bytes that the same instruction of the same wave has just touched.
    #[inline(always)]
    pub fn merged(self, old: Stamp) -> Stamp {
        if (self.0 ^ old.0) >> 4 == 0 { Stamp(self.0 | old.0) } else { self }
    }
}

/// What the number in a stamp of global memory shows by itself, to a running task.
#[derive(Clone)]
pub struct Standpoint {
    /// Every stamp with a lower number is ordered before the task.
    pub floor: u32,
    /// Every stamp with a lower number is ordered before all tasks that run or are yet to begin.
    pub oldest: u32,
    /// The numbers of its own waves' first segments.
    pub waves: Range<u32>,
    /// `None` if it is ordered before all later tasks.
    pub stream: Option<u64>,
}

/// How a new access stands to a stamp that it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ordered,
    /// Unordered, and allowed to be.
    Harmless,
    /// Two writes of the same value.
    Agrees,
    Race,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_keeps_its_fields_apart() {
        for kind in Kind::ALL {
            let stamp = Stamp::new(NUMBER_LIMIT - 1, 0x1_ffff, 5, kind);
            assert_eq!((stamp.segment(), stamp.time_offset(), stamp.site()), (NUMBER_LIMIT - 1, 0x1_ffff, 5));
            assert_eq!((stamp.kind(), stamp.bytes()), (kind, WHOLE_WORD));
        }
        assert_eq!(Stamp::new(1, 0, 1 << 20, Kind::Read), Stamp::new(1, 0, UNKNOWN_SITE, Kind::Read));
    }

    #[test]
    fn only_the_same_access_merges_its_bytes() {
        let stamp = Stamp::new(1, 2, 3, Kind::Write);
        let low = stamp.clipped(8, 6, 9);
        let high = stamp.clipped(8, 10, 20);
        assert_eq!([low.bytes(), high.bytes(), high.merged(low).bytes()], [0b0001, 0b1100, 0b1101]);
        assert_eq!(high.merged(low.with_kind(Kind::Read)), high);
    }

    #[test]
    fn a_clash_needs_a_write_and_a_plain_side_in_either_order() {
        let is_plain = |kind: Kind| matches!(kind, Kind::Read | Kind::Write | Kind::Agreed);
        for (one, other) in Kind::ALL.into_iter().flat_map(|one| Kind::ALL.map(|other| (one, other))) {
            let clashes = one.clashes_with(other, true);
            assert_eq!(clashes, other.clashes_with(one, true));
            assert!(!clashes || !(one.is_read() && other.is_read()) && (is_plain(one) || is_plain(other)));
        }
        assert!(Kind::Write.clashes_with(Kind::MarkedRead, true) && !Kind::Write.clashes_with(Kind::MarkedRead, false));
    }
}
