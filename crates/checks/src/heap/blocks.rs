//! Where the blocks of the kernels' heap lie.
//!
//! A page and a shadow for each block would be too much for millions. So blocks are cut from a *chunk*, one after the
//! other with a gap before each, and no address is used twice. A chunk is *spent* once it takes no more blocks and all
//! of its own are freed. Its memory then goes back to the system.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_machine::{Allocation, Purpose};

use crate::context::Context;
use crate::pieces::{Event, Piece, Pieces};

const CHUNK: u64 = 1 << 20;
/// A block of this size is an allocation of its own.
pub const LARGE: u64 = 256 << 10;
const PAGE: u64 = 4096;
/// So many blocks get a gap of a page. Those of a larger job get one of their own size, from [`LEAST_GAP`] up to a page.
const SPACIOUS_BLOCKS: u64 = 4096;
const LEAST_GAP: u64 = 64;

#[derive(Default)]
pub struct Heap(Mutex<State>);

#[derive(Default)]
struct State {
    /// The chunk that takes the next block, and the end of its last.
    current: Option<(Arc<Allocation>, u64)>,
    blocks_made: u64,
    /// Those with live blocks, by id. They are held since HIP frees the ones that it has made when the program exits.
    in_use: BTreeMap<u64, Arc<Allocation>>,
    spent: Vec<Arc<Allocation>>,
}

/// No less than HIP's, whose blocks lie at multiples of their size class.
fn alignment(size: u64) -> u64 {
    size.next_power_of_two().clamp(16, PAGE)
}

impl State {
    fn add(&mut self, context: &Context, chunk: Arc<Allocation>, block: Piece) {
        Pieces::divide(&context.ledger, &chunk).0.write().add(block);
        self.in_use.insert(chunk.id, chunk);
    }

    fn gap(&self, size: u64) -> u64 {
        if self.blocks_made < SPACIOUS_BLOCKS { PAGE } else { size.clamp(LEAST_GAP, PAGE) }
    }

    /// The start of a small block that follows `end`.
    fn place(&self, end: u64, size: u64) -> u64 {
        (end + self.gap(size)).next_multiple_of(alignment(size))
    }

    /// The small blocks of one call share a chunk, since an access is quickest if all its lanes lie in one allocation.
    fn make_room(&mut self, context: &Context, sizes: &[u64]) {
        let small = sizes.iter().filter(|size| (1..LARGE).contains(size));
        let end_from = |start: u64| small.clone().fold(start, |end, &size| self.place(end, size) + size);
        let fits = self.current.as_ref().is_some_and(|(chunk, end)| end_from(*end) <= chunk.end());
        if fits || small.clone().next().is_none() {
            return;
        }
        let fresh = new_chunk(context, end_from(0).max(CHUNK)).map(|chunk| (chunk.clone(), chunk.address));
        let full = std::mem::replace(&mut self.current, fresh).map(|(chunk, _)| chunk);
        self.spent.extend(full.filter(|chunk| is_empty(chunk)));
    }
}

fn new_chunk(context: &Context, bytes: u64) -> Option<Arc<Allocation>> {
    context.findings.locator.memory.allocate(bytes, Purpose::heap()).ok()
}

fn is_empty(chunk: &Allocation) -> bool {
    Pieces::of(chunk).is_none_or(|pieces| pieces.0.read().live().len() == 0)
}

impl Heap {
    pub fn of(context: &Context) -> &Heap {
        context.ledger.extras.get_or_default()
    }

    /// A block for each size. It is null for a size of 0, or if there is no room.
    pub fn allocate(&self, context: &Context, sizes: &[u64], made: &Event) -> Vec<u64> {
        let state = &mut *self.0.lock();
        state.make_room(context, sizes);
        let mut allocate = |size: u64| {
            let (chunk, start) = match size {
                0 => return None,
                LARGE.. => new_chunk(context, size).map(|chunk| (chunk.clone(), chunk.address))?,
                _ => {
                    let (chunk, end) = state.current.take()?;
                    let start = state.place(end, size);
                    state.current = Some((chunk.clone(), start + size));
                    (chunk, start)
                }
            };
            state.add(context, chunk, Piece { start, size, made: made.clone(), freed: None });
            Some(start)
        };
        let blocks = sizes.iter().map(|&size| allocate(size).unwrap_or(0)).collect();
        state.blocks_made += sizes.len() as u64;
        blocks
    }

    /// Makes one block of a whole allocation that the host has made for a kernel.
    pub fn adopt(&self, context: &Context, given: Arc<Allocation>, made: Event) {
        let block = Piece { start: given.address, size: given.size, made, freed: None };
        self.0.lock().add(context, given, block);
    }

    pub fn chunks_in_use(&self) -> Vec<Arc<Allocation>> {
        self.0.lock().in_use.values().cloned().collect()
    }

    /// Gives whether a live block starts at `pointer`.
    pub fn free(&self, chunk: &Arc<Allocation>, pointer: u64, event: &Event) -> bool {
        let state = &mut *self.0.lock();
        let is_freed = Pieces::of(chunk).is_some_and(|pieces| pieces.0.write().free(pointer, event.clone()));
        let is_current = state.current.as_ref().is_some_and(|(current, _)| current.id == chunk.id);
        if is_freed && is_empty(chunk) {
            state.spent.extend(state.in_use.remove(&chunk.id).filter(|_| !is_current));
        }
        is_freed
    }

    pub fn release_spent(&self, context: &Context) {
        let spent = std::mem::take(&mut self.0.lock().spent);
        for chunk in &spent {
            Pieces::retire(&context.ledger, chunk);
            let _ = context.findings.locator.memory.free(chunk.address);
        }
        // Otherwise that waits for the next dispatch, and a kernel may allocate and free without end.
        if !spent.is_empty() {
            context.ledger.shadows.sweep(|_| {});
        }
    }
}
