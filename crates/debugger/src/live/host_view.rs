//! The kernel's view of memory that the host can change.
//!
//! A program's threads run on while its kernel is stopped or replayed. They must never see the past, or a hostcall would
//! be served twice, and a replay must never see their present. So at the tip each access goes to the real memory, and
//! what it finds changed is logged. Behind the tip, accesses touch only the view, and the log plays the host's part.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_machine::Allocation;

const LINE: usize = 64;
/// Up to this many lines in use, all are looked at whenever the host is found to have changed one.
const MOST_REFRESHED: usize = 4096;
/// What a line costs in an undo log.
pub const SAVED_LINE_BYTES: usize = 2 * LINE;

/// The allocation's id, and the line's number.
pub type Key = (u64, u64);
/// The lines that have changed since a checkpoint, as they were then.
pub type Undo = FxHashMap<Key, [u8; LINE]>;

/// Before its first use, a line counts as having always been what it is then.
struct Line {
    allocation: Arc<Allocation>,
    now: [u8; LINE],
    at_tip: [u8; LINE],
}

/// A line as a load found it, changed by the host.
struct Change {
    load: u64,
    key: Key,
    bytes: [u8; LINE],
}

impl Line {
    /// The real memory's bytes. What is outside the allocation is zero.
    fn read(allocation: &Allocation, number: u64) -> [u8; LINE] {
        let mut bytes = [0; LINE];
        let base = number * LINE as u64;
        let start = base.max(allocation.address);
        let end = (base + LINE as u64).min(allocation.end());
        allocation.read(start, &mut bytes[(start - base) as usize..(end - base) as usize]);
        bytes
    }
}

#[derive(Default)]
pub struct HostView {
    /// The clock of the log: how many loads there have been.
    pub loads: u64,
    pub is_replay: bool,
    lines: FxHashMap<Key, Line>,
    changes: VecDeque<Change>,
}

/// For each line of a range: its number, and the bytes in the line and in the range.
fn parts(address: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let skipped = address as usize % LINE;
    (0..(skipped + length).div_ceil(LINE)).map(move |index| {
        let start = skipped.max(index * LINE);
        let end = (skipped + length).min((index + 1) * LINE);
        (address / LINE as u64 + index as u64, start - index * LINE..end - index * LINE, start - skipped..end - skipped)
    })
}

impl HostView {
    fn line(&mut self, allocation: &Arc<Allocation>, number: u64) -> &mut Line {
        self.lines.entry((allocation.id, number)).or_insert_with(|| {
            let now = Line::read(allocation, number);
            Line { allocation: allocation.clone(), now, at_tip: now }
        })
    }

    fn get(&mut self, allocation: &Arc<Allocation>, address: u64, out: &mut [u8]) {
        for (number, inside, own) in parts(address, out.len()) {
            out[own].copy_from_slice(&self.line(allocation, number).now[inside]);
        }
    }

    fn set(&mut self, undo: &mut Undo, allocation: &Arc<Allocation>, address: u64, data: &[u8]) {
        let is_replay = self.is_replay;
        for (number, inside, own) in parts(address, data.len()) {
            let line = self.line(allocation, number);
            undo.entry((allocation.id, number)).or_insert(line.now);
            line.now[inside].copy_from_slice(&data[own]);
            if !is_replay {
                line.at_tip = line.now;
            }
        }
    }

    /// At the tip, `found` is what the real memory held. Behind it, `found` is filled in as it was then.
    fn observe(&mut self, undo: &mut Undo, allocation: &Arc<Allocation>, address: u64, found: &mut [u8]) {
        let known = &mut [0; LINE][..found.len()];
        self.get(allocation, address, known);
        if !self.is_replay && found != known {
            self.log_changes(allocation, address, found);
        }
        let first = self.changes.partition_point(|change| change.load < self.loads);
        for change in self.changes.range(first..).take_while(|change| change.load == self.loads) {
            if let Some(line) = self.lines.get_mut(&change.key) {
                undo.entry(change.key).or_insert(line.now);
                line.now = change.bytes;
                line.at_tip = if self.is_replay { line.at_tip } else { line.now };
            }
        }
        self.loads += 1;
        self.get(allocation, address, found);
    }

    /// A kernel that has seen the host's flag can see its data too, and so should a user who comes back to this moment.
    fn log_changes(&mut self, allocation: &Allocation, address: u64, found: &[u8]) {
        let mut fresh = Undo::default();
        if self.lines.len() <= MOST_REFRESHED {
            let live = self.lines.iter().filter(|(_, line)| !line.allocation.is_freed());
            let read = live.map(|(&key, line)| (key, Line::read(&line.allocation, key.1)));
            fresh.extend(read.filter(|(key, bytes)| *bytes != self.lines[key].now));
        }
        for (number, inside, own) in parts(address, found.len()) {
            let key = (allocation.id, number);
            fresh.entry(key).or_insert(self.lines[&key].now)[inside].copy_from_slice(&found[own]);
        }
        self.changes.extend(fresh.into_iter().map(|(key, bytes)| Change { load: self.loads, key, bytes }));
    }

    pub fn load(&mut self, undo: &mut Undo, allocation: &Arc<Allocation>, address: u64, out: &mut [u8]) {
        if !self.is_replay {
            allocation.read(address, out);
        }
        self.observe(undo, allocation, address, out);
    }

    pub fn store(&mut self, undo: &mut Undo, allocation: &Arc<Allocation>, address: u64, data: &[u8]) {
        self.set(undo, allocation, address, data);
        if !self.is_replay {
            allocation.write(address, data);
        }
    }

    pub fn update(
        &mut self,
        undo: &mut Undo,
        allocation: &Arc<Allocation>,
        address: u64,
        bytes: u8,
        change: &dyn Fn(u64) -> u64,
    ) -> u64 {
        let mut old = [0; 8];
        let length = usize::from(bytes.min(8));
        if !self.is_replay {
            // The line must be known before the operation changes it.
            self.line(allocation, address / LINE as u64);
            old = allocation.update(address, bytes, change).unwrap_or(0).to_le_bytes();
        }
        self.observe(undo, allocation, address, &mut old[..length]);
        self.set(undo, allocation, address, &change(u64::from_le_bytes(old)).to_le_bytes()[..length]);
        u64::from_le_bytes(old)
    }

    /// Turns what was read from the real memory into what the kernel saw at this moment.
    pub fn overlay(&self, allocation: &Allocation, address: u64, out: &mut [u8]) {
        for (number, inside, own) in parts(address, if self.is_replay { out.len() } else { 0 }) {
            if let Some(line) = self.lines.get(&(allocation.id, number)) {
                out[own].copy_from_slice(&line.now[inside]);
            }
        }
    }

    pub fn undo(&mut self, undo: Undo) {
        for (key, bytes) in undo {
            self.lines.entry(key).and_modify(|line| line.now = bytes);
        }
    }

    /// Whether the kernel went on to read something that the host has written since.
    pub fn has_future_changes(&self) -> bool {
        self.changes.back().is_some_and(|last| last.load >= self.loads)
    }

    /// Makes this moment the tip, and takes the stores that followed it out of the real memory.
    pub fn abandon_future(&mut self) {
        self.changes.truncate(self.changes.partition_point(|change| change.load < self.loads));
        for (&(_, number), line) in &mut self.lines {
            for index in (0..LINE).filter(|&index| line.now[index] != line.at_tip[index]) {
                line.allocation.write(number * LINE as u64 + index as u64, &line.now[index..=index]);
            }
            line.at_tip = line.now;
        }
    }

    /// When the history no longer reaches back before that many loads.
    pub fn forget_before(&mut self, loads: u64) {
        self.changes.drain(..self.changes.partition_point(|change| change.load < loads));
    }

    pub fn log_bytes(&self) -> usize {
        self.changes.len() * size_of::<Change>()
    }
}
