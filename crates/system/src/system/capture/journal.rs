//! What memory held before a dispatch changed it.
//!
//! Each piece is saved just before the dispatch first stores to it. The memory as it was at the start is then these
//! pieces, and whatever the others hold at the end. So a dispatch that is not saved costs only as much as it writes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_checks::Check;
use wavetrap_machine::{Access, Allocation, AllocationKind, At, Flow, Interest, Observer, lanes_of};
use wavetrap_model::{MAX_SNAPSHOT_BYTES, Piece};

use crate::system::System;

pub const PIECE_BYTES: usize = 16 << 10;
/// Leaves room in the file for code objects and the rest.
pub(super) const MOST_CONTENT_BYTES: u64 = MAX_SNAPSHOT_BYTES / 4 * 3;
/// Further ranges of an allocation count as written.
const MOST_UNWRITTEN_RANGES: usize = 100_000;

/// An allocation's id, and the offset of a piece in it.
type Key = (u64, u64);

struct Saved {
    /// `None` if it was all zeros.
    content: Option<Piece>,
    unwritten: Vec<[u64; 2]>,
}

#[derive(Default)]
struct State {
    pieces: HashMap<Key, Saved>,
    bytes: u64,
}

#[derive(Clone)]
pub(crate) struct Journal {
    system: Arc<System>,
    state: Arc<Mutex<State>>,
}

impl Journal {
    pub fn new(system: &Arc<System>) -> Journal {
        Journal { system: system.clone(), state: Arc::default() }
    }

    /// For one worker. It must hear of an access before the checkers do, which mark the bytes as written.
    pub fn observer(&self) -> Box<dyn Observer> {
        Box::new(StoreObserver { journal: self.clone(), saved: HashSet::new(), latest: None })
    }

    /// Whether more has changed than a capture can hold. Then not all was saved.
    pub fn has_overflowed(&self) -> bool {
        self.state.lock().bytes > MOST_CONTENT_BYTES
    }

    /// The pieces that were not all zeros. A freed allocation has none.
    pub fn content_of(&self, allocation: &Allocation) -> impl Iterator<Item = Piece> {
        offsets_in(allocation).filter_map(|offset| match self.state.lock().pieces.get(&(allocation.id, offset)) {
            Some(saved) => saved.content.clone(),
            None => piece_of(allocation, offset),
        })
    }

    /// From which offset to which nothing had written the allocation.
    pub fn unwritten_in(&self, allocation: &Arc<Allocation>) -> Vec<[u64; 2]> {
        let state = self.state.lock();
        let mut ranges: Vec<[u64; 2]> = Vec::new();
        for offset in offsets_in(allocation) {
            let saved = state.pieces.get(&(allocation.id, offset)).map(|saved| saved.unwritten.clone());
            for [start, end] in saved.unwrap_or_else(|| self.unwritten_now(allocation, offset)) {
                let is_full = ranges.len() == MOST_UNWRITTEN_RANGES;
                match ranges.last_mut() {
                    Some([_, last_end]) if *last_end == start => *last_end = end,
                    _ if is_full => return ranges,
                    _ => ranges.push([start, end]),
                }
            }
        }
        ranges
    }

    fn unwritten_now(&self, allocation: &Arc<Allocation>, offset: u64) -> Vec<[u64; 2]> {
        if !self.system.options.checks.has(Check::Uninit) || allocation.is_freed() {
            return Vec::new();
        }
        self.system.ledger.undefined(allocation, offset..allocation.size.min(offset + PIECE_BYTES as u64))
    }

    /// The lock is held meanwhile, so no other worker stores to the piece before it has been saved.
    fn save(&self, allocation: &Arc<Allocation>, offset: u64) {
        let mut state = self.state.lock();
        if state.bytes <= MOST_CONTENT_BYTES && !state.pieces.contains_key(&(allocation.id, offset)) {
            let saved =
                Saved { content: piece_of(allocation, offset), unwritten: self.unwritten_now(allocation, offset) };
            state.bytes += saved.content.as_ref().map_or(0, |piece| piece.bytes.len() as u64);
            state.pieces.insert((allocation.id, offset), saved);
        }
    }
}

/// The pieces that are not all zeros. A freed allocation has none.
pub fn content_of(allocation: &Allocation) -> impl Iterator<Item = Piece> {
    offsets_in(allocation).filter_map(|offset| piece_of(allocation, offset))
}

/// `None` if it is all zeros, or freed.
fn piece_of(allocation: &Allocation, offset: u64) -> Option<Piece> {
    static ZEROS: [u8; PIECE_BYTES] = [0; PIECE_BYTES];
    let mut bytes = vec![0; PIECE_BYTES.min((allocation.size - offset) as usize)];
    allocation.read(allocation.address + offset, &mut bytes)?;
    (bytes != ZEROS[..bytes.len()]).then_some(Piece { offset, bytes })
}

fn offsets_in(allocation: &Allocation) -> impl Iterator<Item = u64> + use<> {
    (0..allocation.size).step_by(PIECE_BYTES)
}

/// One worker's observer.
struct StoreObserver {
    journal: Journal,
    saved: HashSet<Key>,
    /// The addresses of the piece that it saw last, which most accesses fall into again.
    latest: Option<Range<u64>>,
}

impl StoreObserver {
    #[cold]
    fn cover(&mut self, allocation: &Arc<Allocation>, addresses: Range<u64>) {
        let piece = PIECE_BYTES as u64;
        let first = (addresses.start - allocation.address) / piece * piece;
        for offset in (first..addresses.end - allocation.address).step_by(PIECE_BYTES) {
            if self.saved.insert((allocation.id, offset)) {
                self.journal.save(allocation, offset);
            }
            let start = allocation.address + offset;
            self.latest = Some(start..allocation.end().min(start + piece));
        }
    }
}

impl Observer for StoreObserver {
    fn interest(&self) -> Interest {
        Interest { accesses: true, ..Interest::default() }
    }

    fn access(&mut self, _: At, access: &Access) -> Flow {
        // The host may change what it can see while the kernel runs, so that is saved when it is first read.
        let may_change = |allocation: &&Arc<Allocation>| {
            allocation.purpose.kind != AllocationKind::Scratch && (access.writes() || allocation.is_host_visible())
        };
        let Some(allocation) = access.allocation.filter(may_change) else { return Flow::Continue };
        for (start, bytes) in lanes_of(access.lanes).flat_map(|lane| access.ranges(lane)) {
            let end = start + u64::from(bytes);
            if !self.latest.as_ref().is_some_and(|latest| latest.start <= start && end <= latest.end) {
                self.cover(allocation, start..end);
            }
        }
        Flow::Continue
    }
}
