//! Lowered code: blocks of micro-operations, each a handler with its operands resolved to places in a wave.
//!
//! A block has one entry and leaves at any taken branch. It is lowered for one value of the MODE register and one
//! set of observers, so neither is looked at while it runs. Blocks link straight to each other. A step is a block of
//! one instruction, with which a turn ends after an exact count.

mod access;
mod cache;
mod context;
mod matrix;
mod registers;
mod routes;
mod station;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

pub(crate) use access::{AccessForm, Located};
pub(crate) use cache::{Block, CodeCache, MAX_BLOCK_INSTRUCTIONS, block_key, follows_in_block};
pub(crate) use context::{Context, State};
pub(crate) use matrix::{Items, MAX_ITEMS, MatrixLayout, SLOTS, Slot, Workspace};
pub(crate) use registers::{Read, Registers};
pub(crate) use routes::KnownRoutes;
pub(crate) use station::{Entry, Station};
use wavetrap_machine::{Site, Stretch, Wave};
use wavetrap_semantics::places::{Refusal, Row, Source};

/// A site, with what only the interpreter needs of it.
pub(crate) struct Decoded {
    pub site: Arc<Site>,
    pub matrix: Option<Box<MatrixLayout>>,
    pub routes: RefCell<Option<Box<KnownRoutes>>>,
    /// Why it could not be lowered.
    pub refusal: Cell<Option<Refusal>>,
}

/// Runs one micro-operation and gives the next.
///
/// # Safety
/// The host must have the handler's vector instructions, and the wave the registers that the code was lowered for.
pub(crate) type Handler = unsafe fn(&mut Wave, &Uop, &mut Context) -> Next;

/// A micro-operation in a code cache, or the order to leave the wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Next(*const Uop);

// SAFETY: it points into the code cache of one worker, and moves between threads only together with that worker.
unsafe impl Send for Next {}

impl Next {
    pub const LEAVE: Next = Next(std::ptr::null());

    /// The one at `index` in a block that has not moved to its box yet. [`Block::new`] makes it real.
    pub fn unplaced(index: usize) -> Next {
        Next(std::ptr::without_provenance(index))
    }

    /// Goes on here, for the last line of a handler. Optimised, this is a jump: it saves a call and a return, and the
    /// host predicts each handler's successor apart.
    #[inline(always)]
    pub fn run(self, wave: &mut Wave, context: &mut Context) -> Next {
        // SAFETY: as in `Context::run`.
        if cfg!(debug_assertions) { self } else { unsafe { ((*self.0).handler)(wave, &*self.0, context) } }
    }

    /// Must not be [`Self::LEAVE`].
    #[inline(always)]
    pub fn uop(&self) -> &Uop {
        // SAFETY: blocks live as long as their code cache.
        unsafe { &*self.0 }
    }

    /// `bookmark` must be zero, or come from [`Self::bookmark`].
    #[inline(always)]
    pub fn at(bookmark: usize) -> Next {
        Next(std::ptr::with_exposed_provenance(bookmark))
    }

    #[inline(always)]
    pub fn bookmark(self) -> usize {
        self.0.expose_provenance()
    }
}

#[derive(Clone)]
pub(crate) struct Uop {
    pub handler: Handler,
    pub src: [Source; 4],
    pub dst: Row,
    /// A place in the scalar file: the result of a scalar operation, or the lane mask of a vector one.
    pub scalar_dst: u8,
    /// The place in the scalar file of the lanes that take part.
    pub exec: u8,
    /// The entry of the allocation cache that served last.
    pub hint: Cell<u8>,
    /// How many instructions of the block come before this one's.
    pub position: u16,
    /// Whatever else the handler needs.
    pub extra: [u32; 2],
    pub form: AccessForm,
    /// Where a jump led last, and the code there.
    pub link: Cell<(u64, Next)>,
    pub site: *const Site,
    pub decoded: *const Decoded,
    /// Null, unless it offers one.
    pub stretch: *const Stretch,
    /// Null, unless it enters a run or samples an access.
    pub station: *const Station,
}

impl Uop {
    /// Only for a micro-operation that does not end its block.
    #[inline(always)]
    pub fn next(&self) -> Next {
        Next(std::ptr::from_ref(self).wrapping_add(1))
    }

    /// As [`Self::next`], leaving out `skipped` more of its block.
    #[inline(always)]
    pub fn after(&self, skipped: usize) -> Next {
        Next(std::ptr::from_ref(self).wrapping_add(1 + skipped))
    }

    /// For the last line of a small and frequent handler. A taken branch always returns.
    #[inline(always)]
    pub fn run_next(&self, wave: &mut Wave, context: &mut Context) -> Next {
        self.next().run(wave, context)
    }

    #[inline(always)]
    pub fn decoded(&self) -> &Decoded {
        // SAFETY: a code cache keeps these in boxes for as long as its blocks.
        unsafe { &*self.decoded }
    }

    #[inline(always)]
    pub fn site(&self) -> &Site {
        // SAFETY: as in `decoded`.
        unsafe { &*self.site }
    }

    /// Its station, and the rest of that track.
    #[inline(always)]
    pub fn track(&self) -> &[Station] {
        // SAFETY: only micro-operations with a station call this, and their block owns the track.
        unsafe { std::slice::from_raw_parts(self.station, 1 + (*self.station).following) }
    }

    pub fn to(&mut self, dst: Row) -> &mut Uop {
        self.dst = dst;
        self
    }

    #[expect(clippy::wrong_self_convention, reason = "it names the destination, and converts nothing")]
    pub fn to_scalar(&mut self, at: u8) -> &mut Uop {
        self.scalar_dst = at;
        self
    }

    pub fn with(&mut self, extra: [u32; 2]) -> &mut Uop {
        self.extra = extra;
        self
    }
}
