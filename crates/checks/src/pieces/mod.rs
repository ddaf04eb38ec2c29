//! The parts into which an allocator has divided an allocation.
//!
//! A *piece* is a block from a kernel's own `malloc` (`heap`), or a range that the host has marked in its pool (`pools`).
//! Once an allocation has had a piece, kernels may use only its live pieces. The `bounds` check sees to that.

mod pools;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};
use rangemap::RangeMap;
use wavetrap_machine::Allocation;
use wavetrap_model::{Finding, HostStack, Location, Related};

use crate::findings::HostTrace;
use crate::ledger::Ledger;

/// How many pieces of freed allocations are remembered.
const MOST_RETIRED: usize = 1 << 18;
/// How far a freed piece may be from an address that was meant for it.
const NEAR: u64 = 8192;

/// A place in a kernel that calls `malloc` or `free`. It is looked up at once, since the code may be unloaded later.
pub struct Call {
    pub kernel: String,
    pub location: Location,
}

/// Where a piece was made or freed.
#[derive(Clone)]
pub enum Event {
    Device { call: Arc<Call>, workgroup: [u32; 3], wave: u32 },
    Host(Arc<HostTrace>),
}

#[derive(Clone)]
pub struct Piece {
    pub start: u64,
    pub size: u64,
    pub made: Event,
    pub freed: Option<Event>,
}

/// For [`RangeMap`], which joins equal neighbours.
impl PartialEq for Piece {
    fn eq(&self, other: &Piece) -> bool {
        self.range() == other.range()
    }
}

impl Eq for Piece {}

impl Piece {
    pub fn range(&self) -> Range<u64> {
        self.start..self.end()
    }

    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address >= self.start && address.saturating_add(bytes) <= self.end()
    }

    /// 0 inside, and 1 for the bytes next to it.
    pub fn distance_to(&self, address: u64) -> u64 {
        self.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(self.end()))
    }

    /// Whether it comes from a kernel's `malloc`.
    pub fn is_block(&self) -> bool {
        matches!(self.made, Event::Device { .. })
    }

    /// Adds where it was made, and freed.
    pub fn tell_history(&self, finding: &mut Finding) {
        // The host's part in a large block is the runtime's, and no line of the program.
        finding.host_stacks.retain(|_| !self.is_block());
        let verbs = if self.is_block() { ["allocated", "freed"] } else { ["marked", "released"] };
        for (verb, event) in verbs.into_iter().zip([&self.made].into_iter().chain(&self.freed)) {
            match event {
                Event::Host(trace) => finding.host_stacks.push(HostStack { message: verb.into(), frames: trace() }),
                Event::Device { call, workgroup, wave } => finding.related.push(Related {
                    device: None,
                    message: format!("the block was {verb} here"),
                    location: call.location.clone(),
                    workgroup: Some(*workgroup),
                    wave: Some(*wave),
                    lanes: None,
                }),
            }
        }
    }
}

/// The pieces of one allocation.
#[derive(Default)]
pub struct Table {
    /// By their starts. They do not overlap.
    live: BTreeMap<u64, Piece>,
    /// The bytes that have been in a piece, and are in none now.
    freed: RangeMap<u64, Piece>,
    /// The host has marked pieces that overlap, which were joined. So its releases need not fit the pieces.
    is_tangled: bool,
}

impl Table {
    /// Its range must not be empty, nor have a byte of a live piece.
    pub fn add(&mut self, piece: Piece) {
        self.freed.remove(piece.range());
        self.live.insert(piece.start, piece);
    }

    /// Gives whether a live piece starts there.
    pub fn free(&mut self, start: u64, event: Event) -> bool {
        let Some(piece) = self.live.remove(&start) else { return false };
        self.freed.insert(piece.range(), Piece { freed: Some(event), ..piece });
        true
    }

    pub fn live(&self) -> impl ExactSizeIterator<Item = &Piece> {
        self.live.values()
    }

    /// Those that have a byte of `range`, from the last.
    fn live_in(&self, range: Range<u64>) -> impl Iterator<Item = &Piece> {
        self.live.range(..range.end).rev().map(|(_, piece)| piece).take_while(move |piece| piece.end() > range.start)
    }

    pub fn live_at(&self, address: u64) -> Option<&Piece> {
        self.live_in(address..address.saturating_add(1)).next()
    }

    /// Live or freed.
    pub fn at(&self, address: u64) -> Option<&Piece> {
        self.live_at(address).or_else(|| self.freed.get(&address))
    }

    /// Live or freed.
    pub fn nearest(&self, address: u64) -> Option<&Piece> {
        let live = self.live.range(..address).next_back().into_iter().chain(self.live.range(address..).next());
        let around = address.saturating_sub(NEAR)..address.saturating_add(NEAR);
        let others = live.map(|(_, piece)| piece).chain(self.freed.overlapping(around).map(|(_, piece)| piece));
        self.at(address).or_else(|| others.min_by_key(|piece| piece.distance_to(address)))
    }
}

/// What an allocation keeps once it is divided.
#[derive(Clone, Default)]
pub struct Pieces(pub Arc<RwLock<Table>>);

/// Of all allocations.
#[derive(Default)]
struct Register {
    is_in_use: AtomicBool,
    retired: Mutex<Retired>,
}

#[derive(Default)]
struct Retired {
    /// Oldest first: an allocation's id, its pieces, and how many those are.
    list: VecDeque<(u64, Pieces, usize)>,
    count: usize,
}

impl Pieces {
    #[inline(always)]
    pub fn of(allocation: &Allocation) -> Option<&Pieces> {
        allocation.pieces.get()
    }

    /// Divides the allocation, unless it is divided already.
    pub fn divide<'a>(ledger: &Ledger, allocation: &'a Allocation) -> &'a Pieces {
        Pieces::expect(ledger);
        allocation.pieces.get_or_make(Pieces::default).expect("nothing else uses this note")
    }

    /// From now on, dispatches may meet an allocation that is divided.
    pub fn expect(ledger: &Ledger) {
        ledger.extras.get_or_default::<Register>().is_in_use.store(true, Relaxed);
    }

    pub fn are_in_use(ledger: &Ledger) -> bool {
        ledger.extras.get::<Register>().is_some_and(|register| register.is_in_use.load(Relaxed))
    }

    /// The live or freed piece at this address.
    pub fn holder(allocation: &Allocation, address: u64) -> Option<Piece> {
        Pieces::of(allocation)?.0.read().at(address).cloned()
    }

    /// The live or freed piece that is nearest, also in an allocation that has been retired.
    pub fn nearest(ledger: &Ledger, allocation: &Allocation, address: u64) -> Option<Piece> {
        let retired = || {
            let retired = ledger.extras.get::<Register>()?.retired.lock();
            retired.list.iter().rfind(|(id, ..)| *id == allocation.id).map(|(_, pieces, _)| pieces.clone())
        };
        Pieces::of(allocation).cloned().or_else(retired)?.0.read().nearest(address).cloned()
    }

    /// Remembers the pieces of an allocation that is about to be freed, for a while.
    pub fn retire(ledger: &Ledger, allocation: &Allocation) {
        let Some(pieces) = Pieces::of(allocation) else { return };
        let count = pieces.0.read().freed.len();
        let retired = &mut *ledger.extras.get_or_default::<Register>().retired.lock();
        while retired.count > MOST_RETIRED {
            retired.count -= retired.list.pop_front().map_or(retired.count, |(.., count)| count);
        }
        retired.list.push_back((allocation.id, pieces.clone(), count));
        retired.count += count;
    }
}
