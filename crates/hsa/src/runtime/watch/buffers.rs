//! The buffers that are watched, and which of their pages may be protected.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::pages::PAGE;

/// For each class of addresses, how many buffers have some. Every `read` and `write` looks here, and takes no lock.
static CLASSES: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BufferKind {
    Pinned,
    Managed,
    FineGrained,
    Registered,
}

#[derive(Clone)]
pub struct Buffer {
    pub bytes: Range<u64>,
    pub kind: BufferKind,
    /// Those that hold nothing else. The others may have a stack, a lock, or data of `malloc` or of this library.
    pub own_pages: Range<u64>,
}

impl BufferKind {
    pub fn name(self) -> &'static str {
        ["pinned", "managed", "fine-grained", "registered"][self as usize]
    }
}

impl Buffer {
    pub fn allocated(bytes: Range<u64>, kind: BufferKind) -> Buffer {
        Buffer { own_pages: bytes.start..bytes.end.next_multiple_of(PAGE), bytes, kind }
    }

    pub fn registered(bytes: Range<u64>) -> Buffer {
        let whole = bytes.start.next_multiple_of(PAGE)..bytes.end / PAGE * PAGE;
        let own_pages = if !whole.is_empty() && is_plain_memory(&whole) { whole } else { 0..0 };
        Buffer { bytes, kind: BufferKind::Registered, own_pages }
    }
}

/// Whether all of it can be read and written and not executed, as it will be once it is opened again.
fn is_plain_memory(range: &Range<u64>) -> bool {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let plain_mapping = |line: &str| {
        let (addresses, rest) = line.split_once(' ')?;
        let (start, end) = addresses.split_once('-').filter(|_| rest.starts_with("rw-"))?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    let extend = |reached: u64, mapping: Range<u64>| if mapping.contains(&reached) { mapping.end } else { reached };
    maps.lines().filter_map(plain_mapping).fold(range.start, extend) >= range.end
}

fn classes_of(bytes: &Range<u64>) -> impl Iterator<Item = &'static AtomicU32> {
    const BLOCK_BITS: u32 = 20;
    const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
    let blocks = bytes.start >> BLOCK_BITS..=bytes.end >> BLOCK_BITS;
    blocks.map(|block| &CLASSES[(block.wrapping_mul(SCATTER) >> (64 - CLASSES.len().ilog2())) as usize])
}

/// False proves that no buffer has any of these bytes.
pub fn may_overlap(bytes: &Range<u64>) -> bool {
    !bytes.is_empty() && classes_of(bytes).any(|count| count.load(SeqCst) > 0)
}

/// By their starts. They do not overlap.
pub struct Buffers(BTreeMap<u64, Buffer>);

impl Buffers {
    pub const fn new() -> Buffers {
        Buffers(BTreeMap::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The last one that has any of these bytes.
    pub fn overlapping(&self, bytes: &Range<u64>) -> Option<&Buffer> {
        self.0.range(..bytes.end).next_back().map(|(_, buffer)| buffer).filter(|buffer| buffer.bytes.end > bytes.start)
    }

    pub fn insert(&mut self, buffer: Buffer) {
        classes_of(&buffer.bytes).for_each(|count| _ = count.fetch_add(1, SeqCst));
        self.0.insert(buffer.bytes.start, buffer);
    }

    /// Takes out those that start in this range.
    pub fn remove(&mut self, starts: Range<u64>) -> Vec<Buffer> {
        let removed: Vec<_> = self.0.extract_if(starts, |_, _| true).map(|(_, buffer)| buffer).collect();
        removed.iter().flat_map(|buffer| classes_of(&buffer.bytes)).for_each(|count| _ = count.fetch_sub(1, SeqCst));
        removed
    }
}
