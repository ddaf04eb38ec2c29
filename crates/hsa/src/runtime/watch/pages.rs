//! The pages that unawaited work has used, and their protection.
//!
//! What a fault on a page's other bytes leads to allocates nothing, since a signal handler may have interrupted `malloc`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustix::mm::{MprotectFlags, mprotect};
use wavetrap_system::{PageTouch, TaskId, Timeline, Touches};

use crate::runtime::requests::Request;

pub const PAGE: u64 = Touches::PAGE;
/// The device has so much opened at one fault.
const STRETCH: u64 = 64 * PAGE;
/// Each place where the protection changes costs the process one of its 65,530 mappings.
const MOST_EDGES: usize = 16384;
/// Room for so many loans and open ranges is made in advance.
const ROOM: usize = 1024;

/// A dispatch or copy that has run.
pub struct Work {
    pub task: TaskId,
    /// Itself, and all that it is ordered after.
    pub timeline: Timeline,
    /// `None` for a copy or a fill.
    pub kernel: Option<String>,
    pub request: Arc<Request>,
    pub may_set_flag: bool,
    /// All that it does to watched memory is to update one word with an atomic.
    pub only_counts: bool,
    /// Threads other than the one that asked for it may have polled its flag while it ran.
    pub may_be_overheard: bool,
}

/// Some of the bytes that the host is about to touch are in use.
pub struct Conflict {
    pub work: Arc<Work>,
    pub address: u64,
    pub device_writes: bool,
    pub is_flag: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Protection {
    #[default]
    Open,
    ReadOnly,
    Closed,
}

#[derive(Default)]
struct Page {
    /// Oldest first. Each has only the bytes that no later one stands for.
    uses: Vec<(Arc<Work>, PageTouch)>,
    protection: Protection,
    /// Until [`Pages::close`].
    is_open_for_device: bool,
    /// Until it has no use left.
    is_given_up: bool,
    /// It may hold a lock, for which the kernel must be able to read it at any time. So it stays open for good.
    has_atomics: bool,
}

impl Page {
    fn wanted(&self) -> Protection {
        if self.uses.is_empty() || self.is_open_for_device || self.is_given_up || self.has_atomics {
            Protection::Open
        } else if self.uses.iter().all(|(_, touch)| touch.writes.is_empty()) {
            Protection::ReadOnly
        } else {
            Protection::Closed
        }
    }
}

pub struct Pages {
    by_address: BTreeMap<u64, Page>,
    /// Bytes whose pages are open for one instruction or one system call of the host.
    loans: Vec<Range<u64>>,
    open_for_device: Vec<Range<u64>>,
    edges: usize,
    /// Grows whenever a page's protection changes.
    pub changes: u64,
    /// A page in use has been open while the program could run, so it may have seen a flag there.
    pub has_lost_sight: bool,
}

/// The addresses of the pages that hold these bytes.
fn around(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE * PAGE..bytes.end
}

impl Pages {
    pub const fn new() -> Pages {
        Pages {
            by_address: BTreeMap::new(),
            loans: Vec::new(),
            open_for_device: Vec::new(),
            edges: 0,
            changes: 0,
            has_lost_sight: false,
        }
    }

    /// Gives the ranges of the pages. They are protected at the next [`Pages::close`].
    pub fn add(&mut self, work: &Arc<Work>, touches: BTreeMap<u64, PageTouch>) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (address, touch) in touches {
            let uses = &mut self.by_address.entry(address).or_default().uses;
            uses.retain_mut(|(earlier, old)| {
                if work.timeline.includes(earlier.task) {
                    for bytes in [&mut old.reads, &mut old.writes, &mut old.flags] {
                        bytes.remove(&touch.writes);
                    }
                    old.reads.remove(&touch.reads);
                }
                !old.reads.is_empty() || !old.writes.is_empty()
            });
            uses.push((work.clone(), touch));
            match ranges.last_mut() {
                Some(last) if last.end == address => last.end += PAGE,
                _ => ranges.push(address..address + PAGE),
            }
        }
        self.loans.reserve(ROOM);
        self.open_for_device.reserve(ROOM);
        self.open_for_device.extend_from_slice(&ranges);
        ranges
    }

    /// The host has waited for the task, which has used these pages.
    pub fn remove(&mut self, task: TaskId, range: &Range<u64>) {
        self.change(range, |page| page.uses.retain(|(work, _)| work.task != task));
        self.drop_unused(range);
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        self.change(range, |page| *page = Page { protection: page.protection, ..Page::default() });
        self.drop_unused(range);
    }

    fn drop_unused(&mut self, range: &Range<u64>) {
        let is_unused = |page: &Page| page.uses.is_empty() && !page.has_atomics && page.protection == Protection::Open;
        self.by_address.extract_if(around(range), |_, page| is_unused(page)).for_each(drop);
    }

    pub fn is_given_up(&self, page: u64) -> bool {
        self.by_address.get(&page).is_some_and(|page| page.is_given_up || page.has_atomics)
    }

    /// Whether it is we who make this access fault.
    pub fn forbids(&self, address: u64, writes: bool) -> bool {
        let protection = self.by_address.get(&(address / PAGE * PAGE)).map_or(Protection::Open, |page| page.protection);
        protection == Protection::Closed || writes && protection == Protection::ReadOnly
    }

    /// The one at the lowest address.
    pub fn conflict(&self, bytes: &Range<u64>, host_writes: bool) -> Option<Conflict> {
        self.by_address.range(around(bytes)).find_map(|(&address, page)| {
            let offsets = bytes.start.saturating_sub(address)..PAGE.min(bytes.end - address);
            let conflicts = page.uses.iter().rev().filter_map(|(work, touch)| {
                let written = touch.writes.first_in(offsets.clone());
                let offset = written.or_else(|| touch.reads.first_in(offsets.clone()).filter(|_| host_writes))?;
                let is_flag = touch.flags.first_in(offset..offset + 1).is_some();
                Some(Conflict {
                    work: work.clone(),
                    address: address + offset,
                    device_writes: written.is_some(),
                    is_flag,
                })
            });
            conflicts.min_by_key(|conflict| conflict.address)
        })
    }

    pub fn open_for_device(&mut self, address: u64) {
        let start = address / STRETCH * STRETCH;
        self.change(&(start..start + STRETCH), |page| page.is_open_for_device = true);
        self.open_for_device.push(start..start + STRETCH);
    }

    /// Protects what the device has used or opened. If it still needs a page, it faults again.
    pub fn close(&mut self) {
        while let Some(range) = self.open_for_device.pop() {
            self.change(&range, |page| page.is_open_for_device = false);
        }
    }

    pub fn give_up(&mut self, address: u64, has_atomics: bool) {
        self.has_lost_sight = true;
        self.change(&(address..address + 1), |page| {
            page.is_given_up = true;
            page.has_atomics |= has_atomics;
        });
    }

    pub fn lend(&mut self, bytes: &Range<u64>) {
        self.loans.push(bytes.clone());
        self.change(bytes, |_| {});
    }

    pub fn take_back(&mut self, bytes: &Range<u64>) {
        self.loans.iter().position(|loan| loan == bytes).map(|index| self.loans.swap_remove(index));
        self.change(bytes, |_| {});
    }

    /// Edits the pages that hold these bytes, and brings their protection up to date.
    fn change(&mut self, bytes: &Range<u64>, edit: impl Fn(&mut Page)) {
        let edges_before = self.edges_around(bytes);
        let mut room = MOST_EDGES.saturating_sub(self.edges);
        let mut run: Option<(Range<u64>, Protection)> = None;
        for (&address, page) in self.by_address.range_mut(around(bytes)) {
            edit(page);
            let is_lent = self.loans.iter().any(|loan| around(loan).contains(&address));
            let wanted = if is_lent { Protection::Open } else { page.wanted() };
            if wanted == page.protection {
                continue;
            }
            match &mut run {
                Some((range, protection)) if range.end == address && *protection == wanted => range.end += PAGE,
                _ if room < 2 && page.protection == Protection::Open => {
                    self.has_lost_sight = true;
                    continue;
                }
                _ => {
                    room = room.saturating_sub(2);
                    run.replace((address..address + PAGE, wanted)).inspect(protect);
                }
            }
            page.protection = wanted;
            self.changes += 1;
        }
        run.inspect(protect);
        self.edges = (self.edges + self.edges_around(bytes)).saturating_sub(edges_before);
    }

    /// Of the pages that hold these bytes, and of their two neighbours.
    fn edges_around(&self, bytes: &Range<u64>) -> usize {
        let pages = self.by_address.range(around(bytes).start.saturating_sub(PAGE)..bytes.end.saturating_add(PAGE));
        let mut last = (0, Protection::Open);
        let mut edges = 0;
        for (&address, page) in pages.filter(|(_, page)| page.protection != Protection::Open) {
            edges += if last == (address, page.protection) { 0 } else { 2 };
            last = (address + PAGE, page.protection);
        }
        edges
    }
}

fn protect((range, protection): &(Range<u64>, Protection)) {
    let flags = match protection {
        Protection::Open => MprotectFlags::READ | MprotectFlags::WRITE,
        Protection::ReadOnly => MprotectFlags::READ,
        Protection::Closed => MprotectFlags::empty(),
    };
    // SAFETY: the pages belong to one of the program's buffers alone, and whoever faults on them is let through.
    _ = unsafe { mprotect(range.start as _, (range.end - range.start) as usize, flags) };
}
