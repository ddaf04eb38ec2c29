//! A compiled run, and how it is called.

use memmap2::{Mmap, MmapMut};
use wavetrap_machine::{AllocationCache, Chunk, Extent, Group, Wave};

use crate::request::{Exit, Move};

pub(crate) const SLOT_BYTES: usize = 64 << 10;

/// What compiled code reaches besides its wave, and its room for values between its loops. Each worker has one.
#[repr(C)]
pub struct Frame {
    pub(crate) extents: *const Extent,
    pub(crate) lds: *mut u8,
    pub(crate) lds_bytes: usize,
    /// A run that is a loop goes round while that leaves some of these instructions, and counts them off.
    pub room: u64,
    pub(crate) slots: [Chunk; SLOT_BYTES / size_of::<Chunk>()],
}

impl Frame {
    pub fn new() -> Box<Frame> {
        // SAFETY: zeros are null pointers and numbers.
        unsafe { Box::new_zeroed().assume_init() }
    }
}

pub struct Compiled {
    /// Never writable and executable at once.
    code: Mmap,
    constants: Box<[Chunk]>,
    exits: Box<[Exit]>,
    /// The code holds their addresses.
    #[expect(clippy::vec_box, reason = "they must not move")]
    _moves: Vec<Box<Move>>,
}

/// Gives the number of an exit.
type Function =
    unsafe extern "C" fn(scalars: *mut u32, vectors: *mut Chunk, *mut Frame, constants: *const Chunk) -> u32;

impl Compiled {
    /// `None` where the system refuses executable memory.
    #[expect(clippy::vec_box, reason = "they must not move")]
    pub(crate) fn new(code: &[u8], constants: Vec<Chunk>, exits: Vec<Exit>, moves: Vec<Box<Move>>) -> Option<Compiled> {
        let mut pages = MmapMut::map_anon(code.len()).ok()?;
        pages.copy_from_slice(code);
        Some(Compiled {
            code: pages.make_exec().ok()?,
            constants: constants.into(),
            exits: exits.into(),
            _moves: moves,
        })
    }

    /// The most lines that it executes.
    pub fn lines(&self) -> usize {
        self.exits.iter().map(|exit| exit.lines).max().unwrap_or(0)
    }

    /// # Safety
    /// The wave must have the register file of the request, the host its vector instructions, and its hints must
    /// still exist.
    #[inline(always)]
    pub unsafe fn run(&self, wave: &mut Wave, group: &mut Group, cache: &AllocationCache, frame: &mut Frame) -> &Exit {
        frame.extents = cache.extents().as_ptr();
        frame.lds = group.lds.as_mut_ptr();
        frame.lds_bytes = group.lds.len();
        // SAFETY: the code has this signature. It touches only registers that translation has checked against the
        // file, slots inside the frame, and memory that its guards have found inside an extent or LDS.
        let exit = unsafe {
            let function = std::mem::transmute::<*const u8, Function>(self.code.as_ptr());
            function(wave.scalars.as_mut_ptr(), wave.vectors.as_mut_ptr(), frame, self.constants.as_ptr())
        };
        &self.exits[exit as usize]
    }
}
