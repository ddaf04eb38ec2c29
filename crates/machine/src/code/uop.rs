//! A micro-operation: a handler, with its operands resolved to places in a wave.

use std::cell::Cell;

use wavetrap_isa::Sreg;

use super::{Context, Site, Stretch};
use crate::Wave;
use crate::access::Plan;
use crate::simd::Chunk;
use crate::wave::hidden;

/// Runs one micro-operation and gives the next.
///
/// # Safety
/// The host must have the handler's vector instructions, and the wave the registers that the code was lowered for.
pub(crate) type Handler = unsafe fn(&mut Wave, &Uop, &mut Context) -> Next;

/// A micro-operation in a code cache, or the order to leave the wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Next(pub(super) *const Uop);

// SAFETY: it points into the code cache of one worker, and moves between threads only together with that worker.
unsafe impl Send for Next {}

impl Next {
    pub const LEAVE: Next = Next(std::ptr::null());
}

/// An operand. Its value is `register & keep ^ flip`: that gives constants, `abs`, `neg` and inversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    /// For the low and the high word. Of a vector register, only float operands use `keep` and `flip`.
    pub flip: [u32; 2],
    /// For the word with the sign.
    pub keep: u32,
    /// A chunk of the vector file, or a place in the scalar file.
    pub at: u16,
    pub is_vector: bool,
    /// `abs` or `neg` has changed `keep` or `flip`.
    pub has_modifiers: bool,
}

impl Source {
    pub const ZERO: Source = Source::scalar(hidden::ZERO);

    pub const fn scalar(at: u8) -> Source {
        Source { flip: [0; 2], keep: !0, at: at as u16, is_vector: false, has_modifiers: false }
    }

    pub const fn vector(row: Row) -> Source {
        Source { flip: [0; 2], keep: !0, at: row.0, is_vector: true, has_modifiers: false }
    }

    pub const fn constant(value: u64) -> Source {
        Source { flip: [value as u32, (value >> 32) as u32], ..Source::ZERO }
    }

    pub fn as_constant(&self) -> Option<u64> {
        let is_constant = !self.is_vector && self.at == u16::from(hidden::ZERO);
        is_constant.then(|| u64::from(self.flip[1]) << 32 | u64::from(self.flip[0]))
    }

    /// Of a scalar source.
    pub const fn inverted(self) -> Source {
        Source { flip: [!self.flip[0], !self.flip[1]], ..self }
    }

    /// The low word of a scalar source.
    #[inline(always)]
    pub fn word(&self, wave: &Wave) -> u32 {
        wave.scalar(Sreg(self.at as u8)) ^ self.flip[0]
    }

    /// Both words of a scalar source.
    #[inline(always)]
    pub fn pair(&self, wave: &Wave) -> u64 {
        wave.scalar_pair(Sreg(self.at as u8)) ^ (u64::from(self.flip[1]) << 32 | u64::from(self.flip[0]))
    }

    /// One lane's word, of either kind of source. `register` counts from the source's first.
    #[inline(always)]
    pub fn lane(&self, wave: &Wave, register: usize, lane: usize) -> u32 {
        if self.is_vector {
            wave.vectors[usize::from(self.at) + register * wave.halves() + lane / 32].0[lane % 32]
        } else {
            wave.scalars[usize::from(self.at) + register] ^ self.flip[register % 2]
        }
    }
}

/// The first chunk of a vector register. Only lowering makes one, after checking it against the kernel's registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Row(pub(super) u16);

impl Row {
    #[inline(always)]
    pub fn chunk(self) -> usize {
        self.0.into()
    }
}

impl Wave {
    /// `index` must come from an operand of the running code, plus at most that operand's length.
    #[inline(always)]
    pub(crate) fn chunk(&self, index: usize) -> &Chunk {
        debug_assert!(index < self.vectors.len());
        // SAFETY: lowering has checked every operand against this wave's register file.
        unsafe { self.vectors.get_unchecked(index) }
    }

    /// As [`Self::chunk`].
    #[inline(always)]
    pub(crate) fn chunk_mut(&mut self, index: usize) -> &mut Chunk {
        debug_assert!(index < self.vectors.len());
        // SAFETY: lowering has checked every operand against this wave's register file.
        unsafe { self.vectors.get_unchecked_mut(index) }
    }

    /// The lanes of the `register`-th register from `first`.
    #[inline(always)]
    pub(crate) fn lanes_mut(&mut self, first: Row, register: usize) -> &mut [u32] {
        let halves = self.halves();
        Chunk::words_mut(&mut self.vectors[first.chunk() + register * halves..][..halves])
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
    pub plan: Plan,
    /// Where a jump led last, and the code there.
    pub(super) link: Cell<(u64, Next)>,
    pub(super) site: *const Site,
    /// Null, unless it offers one.
    pub(super) stretch: *const Stretch,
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

    /// As [`Self::next`], for the last line of a small and frequent handler. Optimised, this is a jump: it saves a
    /// call and a return, and the host predicts each handler's successor apart. A taken branch always returns.
    #[inline(always)]
    pub fn run_next(&self, wave: &mut Wave, context: &mut Context) -> Next {
        let next = self.next();
        // SAFETY: as in `Context::run`.
        if cfg!(debug_assertions) { next } else { unsafe { ((*next.0).handler)(wave, &*next.0, context) } }
    }

    #[inline(always)]
    pub fn site(&self) -> &Site {
        // SAFETY: a code cache keeps its sites in boxes for as long as its blocks.
        unsafe { &*self.site }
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
