//! Which bytes of the host's memory one dispatch or copy has read and written.

use std::collections::BTreeMap;
use std::ops::Range;

const PAGE: u64 = Touches::PAGE;
pub(crate) const WORDS: usize = PAGE as usize / 64;

/// Some of the bytes of one page.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PageBytes {
    #[default]
    None,
    /// A bit for each.
    Some(Box<[u64; WORDS]>),
    All,
}

impl PageBytes {
    pub(crate) fn from_words(word: impl FnMut(usize) -> u64) -> PageBytes {
        match std::array::from_fn(word) {
            words if words == [0; WORDS] => PageBytes::None,
            words if words == [!0; WORDS] => PageBytes::All,
            words => PageBytes::Some(Box::new(words)),
        }
    }

    fn word(&self, index: usize) -> u64 {
        match self {
            PageBytes::None => 0,
            PageBytes::Some(words) => words[index],
            PageBytes::All => !0,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, PageBytes::None)
    }

    /// The lowest of these offsets that it has.
    pub fn first_in(&self, offsets: Range<u64>) -> Option<u64> {
        masks(offsets).find_map(|(index, mask)| {
            let common = self.word(index) & mask;
            (common != 0).then(|| 64 * index as u64 + u64::from(common.trailing_zeros()))
        })
    }

    pub fn remove(&mut self, other: &PageBytes) {
        match other {
            _ if self.is_empty() => {}
            PageBytes::None => {}
            PageBytes::Some(words) => *self = PageBytes::from_words(|index| self.word(index) & !words[index]),
            PageBytes::All => *self = PageBytes::None,
        }
    }

    fn add(&mut self, offsets: Range<u64>) {
        if offsets == (0..PAGE) {
            *self = PageBytes::All;
            return;
        }
        let mut words: [u64; WORDS] = std::array::from_fn(|index| self.word(index));
        masks(offsets).for_each(|(index, mask)| words[index] |= mask);
        *self = PageBytes::from_words(|index| words[index]);
    }

    /// Of offsets, in order.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let has = |offset: u64| self.word(offset as usize / 64) >> (offset % 64) & 1 != 0;
        let mut ranges = Vec::new();
        let mut from = 0;
        while let Some(start) = self.first_in(from..PAGE) {
            from = if *self == PageBytes::All { PAGE } else { (start..PAGE).find(|&it| !has(it)).unwrap_or(PAGE) };
            ranges.push(start..from);
        }
        ranges
    }
}

/// The words that have the bits of these offsets, and those bits in each.
#[inline]
pub(crate) fn masks(offsets: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    let words = if offsets.is_empty() { 0..0 } else { offsets.start / 64..offsets.end.div_ceil(64) };
    words.map(move |word| {
        let below = offsets.start.saturating_sub(64 * word);
        let above = (64 * word + 64).saturating_sub(offsets.end);
        (word as usize, u64::MAX << below & u64::MAX >> above)
    })
}

#[derive(Clone, Debug, Default)]
pub struct PageTouch {
    /// Only plain reads. An atomic or volatile one is meant to meet the host's store.
    pub reads: PageBytes,
    pub writes: PageBytes,
    /// The writes that are surely meant for a host that polls: marked ones, and those that follow a fence.
    pub flags: PageBytes,
}

#[derive(Default)]
pub struct Touches {
    /// By their addresses.
    pub pages: BTreeMap<u64, PageTouch>,
    /// A host that polls may be waiting for one of the writes. It is a flag, or is as small as one.
    pub may_set_flag: bool,
    /// It updates a single word with an atomic, as a counter of its progress would be.
    pub counts: bool,
    /// The writes come from more than one instruction.
    pub has_several_stores: bool,
    /// It has waited for the host, or has followed its writes with a fence and a flag in device memory.
    pub talks_to_host: bool,
}

impl Touches {
    pub const PAGE: u64 = 4096;
    /// A copy or fill of more is no flag.
    pub(crate) const LARGEST_FLAG: u64 = 64;

    /// The address of each page that holds some of these bytes, and their offsets in it.
    #[inline]
    pub fn by_page(bytes: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        let first = if bytes.is_empty() { bytes.end } else { bytes.start / PAGE * PAGE };
        let part = move |page: u64| (page, bytes.start.saturating_sub(page)..PAGE.min(bytes.end - page));
        (first..bytes.end).step_by(PAGE as usize).map(part)
    }

    /// For one side of a copy that an engine makes.
    pub fn add(&mut self, bytes: Range<u64>, writes: bool) {
        self.may_set_flag |= writes && bytes.end - bytes.start <= Touches::LARGEST_FLAG;
        for (page, offsets) in Touches::by_page(bytes) {
            let touch = self.pages.entry(page).or_default();
            if writes { &mut touch.writes } else { &mut touch.reads }.add(offsets);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_kept_to_the_byte_across_pages() {
        let mut touches = Touches::default();
        touches.add(PAGE - 70..2 * PAGE + 3, true);
        touches.add(5..9, true);
        let ranges: Vec<_> = touches.pages.values().flat_map(|touch| touch.writes.ranges()).collect();
        assert_eq!(ranges, [5..9, PAGE - 70..PAGE, 0..PAGE, 0..3]);
        let first = &touches.pages[&0].writes;
        assert_eq!([0..5, 0..6, 9..PAGE].map(|offsets| first.first_in(offsets)), [None, Some(5), Some(PAGE - 70)]);
        let mut rest = PageBytes::All;
        rest.remove(first);
        assert_eq!(rest.ranges(), [0..5, 9..PAGE - 70]);
    }
}
