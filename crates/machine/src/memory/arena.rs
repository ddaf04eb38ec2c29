//! The address range from which every allocation comes.
//!
//! Allocations lie far apart, so that a stray access lands in no other buffer. The range is cut into zones, each with
//! its own spacing, and a buffer goes to the widest one that has room.
//!
//! As a rule the whole range is mapped once, with no memory behind it until it is touched. Where that is refused, as
//! under `ulimit -v`, the addresses stay the same and only the allocations' own pages are mapped. Either way they stay
//! mapped as long as their [`Lease`] lives, so a kernel that races with a free cannot crash the process.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};

use super::AllocationKind;
use super::pages::{self, HUGE_PAGE, PAGE};
use super::zone::{Need, Slot, Taken, Zone};

/// Fixed, so that addresses are the same from run to run.
const BASE: u64 = 0x2000_0000_0000;
const LARGEST_ARENA: u64 = 1 << 45;
const SMALLEST_ARENA: u64 = 1 << 28;
/// With this spacing, no signed or unsigned 32-bit offset leads from one allocation to another.
pub(super) const WIDEST_SPACING: u64 = 8 << 30;
/// Larger allocations are too few to use up the process's mappings.
const LARGEST_PACKED: u64 = 256 << 10;

/// What a zone is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Buffers,
    /// The runtime's own memory, and stacks.
    Internal,
    /// Slots that share one mapping, when the process may have no more of those.
    Packed,
    Code,
}

/// In the order of their addresses: the use, the share of the arena in 32nds, the spacing, and the stagger in pages.
///
/// Code lies above the data. LLVM 19's `malloc` traps unless its heap lies below the variable that describes it.
const ZONES: [(Use, u64, u64, u64); 8] = [
    (Use::Buffers, 16, WIDEST_SPACING, 0),
    (Use::Buffers, 4, 512 << 20, 37),
    (Use::Buffers, 5, 32 << 20, 37),
    (Use::Buffers, 3, 2 << 20, 37),
    (Use::Internal, 1, 1 << 20, 0),
    (Use::Packed, 1, 4 * PAGE, 1),
    (Use::Code, 1, WIDEST_SPACING, 0),
    (Use::Code, 1, 32 << 20, 37),
];

struct Arena {
    range: Range<u64>,
    /// All of `range` is mapped.
    is_whole: bool,
    zones: Vec<(Use, Zone)>,
    /// How many of the process's mappings the allocations take.
    mappings: usize,
    /// Half of what the process may have. The rest is left to the program.
    most_mappings: usize,
    /// The pages that [`occupy`] has mapped.
    occupied: BTreeSet<u64>,
}

static ARENA: LazyLock<Mutex<Arena>> = LazyLock::new(|| Mutex::new(Arena::new()));

fn arena() -> MutexGuard<'static, Arena> {
    ARENA.lock()
}

/// The hold on a slot, which goes back to the arena when this is dropped.
#[derive(Debug)]
pub(super) struct Lease {
    pub slot: Slot,
    /// Where the allocation starts.
    pub address: u64,
    /// The spacing of its zone.
    pub spacing: u64,
    pub is_packed: bool,
    /// Its addresses have been given out before.
    pub is_reused: bool,
    bytes: u64,
    /// The ranges that are mappings of their own.
    mappings: Vec<Range<u64>>,
}

/// What is wanted from the arena.
pub(super) struct Request<'a> {
    pub kind: AllocationKind,
    /// A power of two.
    pub alignment: u64,
    /// The offsets that must be usable, in order, with no page in common.
    pub parts: &'a [Range<u64>],
    /// If it should lie across a multiple of 4 GiB: how many bytes come before that.
    pub lead: Option<u64>,
}

impl Request<'_> {
    /// With room for the alignment.
    fn bytes(&self) -> Option<u64> {
        self.parts.last()?.end.max(1).checked_add(self.alignment.saturating_sub(PAGE))
    }
}

impl Arena {
    fn new() -> Arena {
        let (range, is_whole) = Arena::find_range();
        let share = (range.end - range.start) / 32;
        let mut start = range.start;
        let zones = ZONES.map(|(purpose, shares, spacing, stagger)| {
            let zone = Zone::new(start..start + shares * share, spacing, stagger * PAGE);
            start += shares * share;
            (purpose, zone)
        });
        let most_mappings = pages::most_mappings() / 2;
        Arena { range, is_whole, zones: zones.into(), mappings: 0, most_mappings, occupied: BTreeSet::new() }
    }

    /// The arena's addresses, and whether all of them are mapped.
    fn find_range() -> (Range<u64>, bool) {
        let map_whole = |size: u64| pages::map_near(BASE, size).ok().map(|base| (base..base + size, true));
        let unmapped = || {
            let last_page = BASE + LARGEST_ARENA - PAGE..BASE + LARGEST_ARENA;
            pages::map_exactly(&last_page).ok()?;
            pages::unmap(&last_page);
            Some((BASE..last_page.end, false))
        };
        // For a machine whose addresses have too few bits.
        let mut smaller = (SMALLEST_ARENA.ilog2()..LARGEST_ARENA.ilog2()).rev();
        map_whole(LARGEST_ARENA)
            .or_else(unmapped)
            .or_else(|| smaller.find_map(|bits| map_whole(1 << bits)))
            .unwrap_or_default()
    }

    /// The zones to try, best first.
    fn uses_for(&self, kind: AllocationKind, bytes: u64) -> &'static [Use] {
        let lacks_mappings = !self.is_whole && self.mappings >= self.most_mappings && bytes <= LARGEST_PACKED;
        match kind {
            // The runtime keeps references to signals and queues for good, and packed slots are never unmapped.
            AllocationKind::Runtime if !self.is_whole => &[Use::Packed],
            AllocationKind::Code => &[Use::Code, Use::Buffers],
            _ if lacks_mappings => &[Use::Packed],
            AllocationKind::Runtime | AllocationKind::Scratch => &[Use::Internal, Use::Buffers],
            AllocationKind::Device | AllocationKind::HostVisible => &[Use::Buffers],
        }
    }

    /// Also gives the use and the spacing of the slot's zone.
    fn take(&mut self, request: &Request, bytes: u64) -> Option<(Taken, Use, u64)> {
        let kind = request.kind;
        let lead = request.lead.filter(|_| self.uses_for(kind, bytes) == [Use::Buffers]);
        let (_, widest) = &mut self.zones[0];
        if let Some(taken) = lead.and_then(|lead| widest.take_across_middle(bytes, lead)) {
            return Some((taken, Use::Buffers, widest.spacing));
        }
        for need in [Need::Ordinary, Need::Desperate] {
            for &wanted in self.uses_for(kind, bytes) {
                for (_, zone) in self.zones.iter_mut().filter(|(purpose, _)| *purpose == wanted) {
                    if let Some(taken) = zone.take(bytes, need) {
                        return Some((taken, wanted, zone.spacing));
                    }
                }
            }
        }
        None
    }

    fn give_back(&mut self, slot: Slot) {
        if let Some((_, zone)) = self.zones.iter_mut().find(|(_, zone)| zone.holds(slot.start)) {
            zone.give_back(slot);
        }
    }

    /// Makes the pages of `parts` usable, and gives the mappings that they take.
    fn back(&self, taken: &Taken, parts: Vec<Range<u64>>, is_packed: bool) -> Result<Vec<Range<u64>>, ErrorKind> {
        if is_packed {
            let Taken { slot, is_reused } = *taken;
            let has_had_turn = is_reused || !slot.is_untouched();
            // With the stagger, so that the system joins neighbours into one mapping.
            let whole = slot.start..slot.range().end + PAGE;
            if !has_had_turn {
                pages::map_exactly(&whole).map_err(|error| error.kind())?;
            }
            return Ok(Vec::new());
        }
        let is_large = |part: &Range<u64>| part.end - part.start >= HUGE_PAGE;
        if self.is_whole {
            // Advice makes a range a mapping of its own, so it is left out when those run short.
            let may_advise = self.mappings < self.most_mappings;
            let large: Vec<_> = parts.into_iter().filter(|part| may_advise && is_large(part)).collect();
            large.iter().for_each(pages::prefer_huge);
            return Ok(large);
        }
        for (index, part) in parts.iter().enumerate() {
            if let Err(error) = pages::map_exactly(part) {
                parts[..index].iter().for_each(pages::unmap);
                return Err(error.kind());
            }
        }
        parts.iter().filter(|part| is_large(part)).for_each(pages::prefer_huge);
        Ok(parts)
    }

    /// How many of the process's mappings these take. One in the midst of the whole arena also cuts that in two.
    fn cost(&self, mappings: &[Range<u64>]) -> usize {
        mappings.len() * if self.is_whole { 2 } else { 1 }
    }
}

pub(super) fn lease(request: &Request) -> Option<Lease> {
    /// In an arena that is not mapped as a whole, a slot may turn out to hold something of the program's.
    const MOST_TRIES: usize = 64;
    let bytes = request.bytes()?;
    let mut arena = arena();
    for _ in 0..MOST_TRIES {
        let (taken, purpose, spacing) = arena.take(request, bytes)?;
        let Taken { slot, is_reused } = taken;
        let address = slot.unused.next_multiple_of(request.alignment);
        let is_packed = purpose == Use::Packed;
        let parts = request.parts.iter().map(|part| pages::around(address + part.start, part.end - part.start));
        match arena.back(&taken, parts.collect::<Option<_>>()?, is_packed) {
            Ok(mappings) => {
                arena.mappings += arena.cost(&mappings);
                return Some(Lease { slot, address, spacing, is_packed, is_reused, bytes, mappings });
            }
            Err(ErrorKind::AlreadyExists) => {}
            Err(_) => {
                arena.give_back(slot);
                break;
            }
        }
    }
    None
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut arena = arena();
        let after = self.slot.after(self.bytes);
        // The pages were cleared at the free. A page table covers as much as a huge page.
        let leaves_page_table = self.slot.unused / HUGE_PAGE != after.unused / HUGE_PAGE;
        if !arena.is_whole {
            self.mappings.iter().for_each(pages::unmap);
        } else if leaves_page_table {
            pages::replace(&self.slot.range());
        }
        arena.mappings -= arena.cost(&self.mappings);
        arena.give_back(after);
    }
}

/// Makes the pages of a range usable and zero, for memory that must have the address that it had in another process.
///
/// In a zone, that works until its first slot is handed out, and afterwards for the same addresses again.
pub(super) fn occupy(address: u64, bytes: u64) -> Option<()> {
    let range = pages::around(address, bytes).filter(|range| range.start > 0)?;
    let mut arena = arena();
    arena.zones.iter_mut().try_for_each(|(_, zone)| zone.keep(&range))?;
    let is_mapped = arena.is_whole && arena.range.start <= range.start && range.end <= arena.range.end;
    for page in range.clone().step_by(PAGE as usize).take_while(|_| !is_mapped) {
        if !arena.occupied.contains(&page) {
            let until = arena.occupied.range(page..range.end).next().map_or(range.end, |&known| known);
            pages::map_exactly(&(page..until)).ok()?;
            arena.occupied.extend((page..until).step_by(PAGE as usize));
        }
    }
    pages::clear(&range);
    Some(())
}

/// Whether the process has memory there that is not the arena's.
pub(super) fn is_mapped_elsewhere(address: u64) -> bool {
    !arena().range.contains(&address) && pages::is_mapped(address)
}
