//! Works out where libgomp puts each variable in a block whose alignments were raised to one spacing.

use std::ops::Range;

const LEAST_SPACING: u64 = 1 << 20;
const LARGEST_ITEM: u64 = 1 << 40;

/// Something that can take room in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// It starts `lead` bytes after a multiple of the spacing, as the mapped fields of a structure do.
    Mapped { lead: u64, bytes: u64, presence: Presence },
    /// It follows the item before it closely: a `firstprivate` value, or a region's table of addresses.
    Private { alignment: u64, bytes: u64 },
}

/// Whether an item is expected to be on the device when libgomp comes to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Absent,
    /// It takes no room.
    Present,
    /// An earlier item of the same call holds it. libgomp counts it in the block's size, and then gives it no place.
    Repeated,
}

/// The parts of a block that kernels may use.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub spacing: u64,
    /// Offsets from the block's start, at most one range for each multiple of the spacing.
    pub parts: Vec<Range<u64>>,
    /// Otherwise some parts are larger than their variables.
    pub is_exact: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockPlan {
    pub spacing: u64,
    items: Vec<Item>,
}

impl BlockPlan {
    /// `None` if libgomp will have nothing to map.
    pub fn new(items: Vec<Item>) -> Option<BlockPlan> {
        let is_sound = |item: &Item| match *item {
            Item::Mapped { lead: first, bytes, .. } | Item::Private { alignment: first, bytes } => {
                first.max(bytes) <= LARGEST_ITEM
            }
        };
        items.iter().all(is_sound).then_some(())?;
        let mut plan = BlockPlan { spacing: 0, items };
        let is_absent = |&index: &usize| {
            matches!(plan.items[index], Item::Mapped { presence: Presence::Absent | Presence::Repeated, .. })
        };
        let longest = (0..plan.items.len()).filter(is_absent).map(|index| plan.reach(index)).max()?;
        plan.spacing = (2 * longest.max(plan.end_of_private(0, 0))).next_power_of_two().max(LEAST_SPACING);
        Some(plan)
    }

    /// A block with one item has no neighbours to keep apart, so it keeps its own `alignment`. Tools that watch libgomp's
    /// allocations then see the usual sizes.
    pub fn unspaced_if_alone(self, alignment: u64) -> BlockPlan {
        const LEAST_ALIGNMENT: u64 = 8;
        if self.items.len() == 1 { BlockPlan { spacing: alignment.max(LEAST_ALIGNMENT), ..self } } else { self }
    }

    /// For a block that libgomp asks for with this size. `None` if it cannot be this plan's.
    pub fn layout(&self, size: u64) -> Option<Layout> {
        // libgomp adds one byte less than the alignment, to align the block itself.
        let end = size.checked_sub(self.spacing - 1)?;
        let counted = self.parts_without(&[Presence::Present]);
        if counted.last()?.end == end {
            let parts = self.parts_without(&[Presence::Present, Presence::Repeated]);
            return Some(Layout { spacing: self.spacing, parts, is_exact: true });
        }
        self.estimate(end)
    }

    fn parts_without(&self, left_out: &[Presence]) -> Vec<Range<u64>> {
        let mut parts: Vec<Range<u64>> = Vec::new();
        let mut end = 0u64;
        for item in &self.items {
            let (start, bytes) = match *item {
                Item::Mapped { presence, .. } if left_out.contains(&presence) => continue,
                Item::Mapped { lead, bytes, .. } => {
                    (end.saturating_sub(lead).next_multiple_of(self.spacing) + lead, bytes)
                }
                Item::Private { alignment, bytes } => (end.next_multiple_of(alignment), bytes),
            };
            end = start + bytes;
            match parts.last_mut() {
                // libgomp copies close neighbours in one go.
                Some(last) if last.start / self.spacing == start / self.spacing => last.end = end,
                _ => parts.push(start..end),
            }
        }
        parts
    }

    /// For a block with other items than foretold. Its size shows how many parts it has, and where the last one ends. The
    /// others get room for the largest item.
    fn estimate(&self, end: u64) -> Option<Layout> {
        let is_mapped = |&index: &usize| matches!(self.items[index], Item::Mapped { .. });
        let reaches: Vec<_> = (0..self.items.len()).filter(is_mapped).map(|index| self.reach(index)).collect();
        let earlier_parts = end / self.spacing;
        let last_bytes = end % self.spacing;
        (reaches.contains(&last_bytes) && earlier_parts <= reaches.len() as u64).then_some(())?;
        let table = self.end_of_private(0, 0);
        let room = reaches.iter().copied().max()?.max(table);
        (earlier_parts == 0 || room <= self.spacing / 2).then_some(())?;
        let has_repeats =
            self.items.iter().any(|item| matches!(item, Item::Mapped { presence: Presence::Repeated, .. }));
        let last_bytes = if has_repeats && earlier_parts > 0 { room } else { last_bytes };
        let part = |index: u64| {
            let start = index * self.spacing;
            start..start + if index == earlier_parts { last_bytes } else { room }
        };
        let is_exact =
            earlier_parts <= u64::from(table > 0 && !has_repeats) || reaches.iter().all(|&reach| reach == room);
        Some(Layout { spacing: self.spacing, parts: (0..=earlier_parts).map(part).collect(), is_exact })
    }

    /// How far its part reaches if no other mapped item follows this one.
    fn reach(&self, index: usize) -> u64 {
        match self.items[index] {
            Item::Mapped { lead, bytes, .. } => self.end_of_private(index, lead + bytes),
            Item::Private { .. } => 0,
        }
    }

    /// Where the private items from `first` on end, if they are laid out from `start`.
    fn end_of_private(&self, first: usize, start: u64) -> u64 {
        self.items[first..].iter().fold(start, |end, item| match *item {
            Item::Private { alignment, bytes } => end.next_multiple_of(alignment) + bytes,
            Item::Mapped { .. } => end,
        })
    }
}

impl Layout {
    /// One that serves whichever of the two is right. `None` if their spacings differ.
    pub fn covering(self, other: Layout) -> Option<Layout> {
        (self.spacing == other.spacing).then_some(())?;
        let is_exact = self.is_exact && other.is_exact && self.parts == other.parts;
        let mut all = [self.parts, other.parts].concat();
        all.sort_by_key(|part| part.start);
        all.dedup_by(|later, earlier| {
            let is_same = later.start / self.spacing == earlier.start / self.spacing;
            if is_same {
                earlier.end = earlier.end.max(later.end);
            }
            is_same
        });
        Some(Layout { spacing: self.spacing, parts: all, is_exact })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const TABLE: Item = Item::Private { alignment: 8, bytes: 24 };

    fn absent(bytes: u64) -> Item {
        Item::Mapped { lead: 0, bytes, presence: Presence::Absent }
    }

    fn size_for(end: u64) -> u64 {
        end + MIB - 1
    }

    #[test]
    fn a_variable_that_is_present_takes_no_room_and_does_not_widen_the_spacing() {
        let present = Item::Mapped { lead: 0, bytes: 1 << 30, presence: Presence::Present };
        let plan = BlockPlan::new(vec![TABLE, absent(256), present, absent(4)]).unwrap();
        let parts = vec![0..24, MIB..MIB + 256, 2 * MIB..2 * MIB + 4];
        assert_eq!(plan.layout(size_for(2 * MIB + 4)), Some(Layout { spacing: MIB, parts, is_exact: true }));
        assert_eq!(BlockPlan::new(vec![TABLE, present]), None);
    }

    #[test]
    fn a_repeated_variable_counts_in_the_size_and_has_no_place() {
        let repeated = Item::Mapped { lead: 0, bytes: 4, presence: Presence::Repeated };
        let plan = BlockPlan::new(vec![absent(4), repeated, absent(256)]).unwrap();
        assert_eq!(plan.layout(size_for(2 * MIB + 256)).unwrap().parts, [0..4, MIB..MIB + 256]);
    }

    #[test]
    fn a_block_that_was_not_foretold_has_room_for_any_of_the_variables() {
        let plan = BlockPlan::new(vec![TABLE, absent(256), absent(64), absent(4)]).unwrap();
        let parts = vec![0..256, MIB..MIB + 256, 2 * MIB..2 * MIB + 4];
        assert_eq!(plan.layout(size_for(2 * MIB + 4)), Some(Layout { spacing: MIB, parts, is_exact: false }));
        assert_eq!(plan.layout(size_for(2 * MIB + 5)), None);
    }
}
