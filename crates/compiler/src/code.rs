//! A compiled run, and how it is called.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::Arc;

use memmap2::Mmap;
use wavetrap_machine::{Chunk, Core, Extent, Footstep, Group, Offer, Region, Stretch, Wave};

use crate::door::Door;
use crate::request::{Exit, PlannedMove};

pub(crate) const SLOT_BYTES: usize = 64 << 10;
pub(crate) const MOST_OFFERED_REGIONS: usize = 16;
/// A power of two. The footstep that finds the trail so long makes an offer, which empties it.
pub(crate) const FULL_TRAIL_BYTES: usize = 2048;

/// What compiled code reaches besides its wave, and its room for values between its loops. Each worker has one.
#[repr(C)]
pub struct Frame {
    pub(crate) extents: *const Extent,
    pub(crate) lds: *mut u8,
    pub(crate) lds_bytes: usize,
    /// A run takes a branch by itself while that leaves some of these instructions, and counts them off.
    pub room: u64,
    /// The [`Request::name`](crate::Request::name) of the last run in which an assumption failed.
    pub failed_run: usize,
    /// What an offer needs.
    wave: *const Wave,
    group: *const Group,
    core: *mut Core,
    pub(crate) regions: [Region; MOST_OFFERED_REGIONS],
    pub(crate) epoch: u64,
    /// As the last offer had it.
    pub doubted: usize,
    /// The counted stretches that have run with no offer, and how many bytes they fill.
    pub(crate) trail_bytes: usize,
    pub(crate) trail: [MaybeUninit<Footstep<'static>>; FULL_TRAIL_BYTES / size_of::<Footstep>() + 1],
    pub(crate) slots: [Chunk; SLOT_BYTES / size_of::<Chunk>()],
}

impl Frame {
    pub fn new() -> Box<Frame> {
        // SAFETY: zeros are null pointers and numbers.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// # Safety
    /// The frame must be that of code which is waiting for a call, or has just returned.
    #[inline(always)]
    unsafe fn hand_over_trail(&mut self) {
        if self.trail_bytes != 0 {
            let trail = &self.trail[..std::mem::take(&mut self.trail_bytes) / size_of::<Footstep>()];
            // SAFETY: `Compiled::run` has both borrowed. Its code has written these footsteps, and holds their sites.
            unsafe { (*self.core).observers.footsteps(&*self.wave, trail.assume_init_ref()) }
        }
    }
}

/// Compiled code calls this. Gives whether the observer accepts the stretch.
///
/// # Safety
/// The frame must be that of the running code, with so many regions filled in. With `IS_IN_TRAIL`, the stretch must be
/// the last in the trail, from which it is taken back.
pub(crate) unsafe extern "C" fn offer<const IS_IN_TRAIL: bool>(
    stretch: &Stretch,
    exec: u64,
    frame: &mut Frame,
    regions: usize,
) -> bool {
    if IS_IN_TRAIL {
        frame.trail_bytes -= size_of::<Footstep>();
    }
    // SAFETY: the caller's promise.
    unsafe { frame.hand_over_trail() };
    // SAFETY: `Compiled::run` has them borrowed, and its code is waiting for the answer.
    let (wave, group, Core { observers, allocations, .. }) = unsafe { (&*frame.wave, &*frame.group, &mut *frame.core) };
    let regions = &frame.regions[..regions];
    let computed = Chunk::words(&frame.slots);
    let offer = Offer {
        wave,
        group,
        stretch,
        exec,
        regions,
        computed,
        ignored: Cell::new(0),
        allocations,
        doubted: Cell::new(0),
    };
    let is_accepted = observers.stretch(&offer);
    frame.doubted = offer.doubted.get();
    frame.epoch = observers.epoch;
    is_accepted
}

/// The last sources of a remembered node, and its result in the lanes of one vector.
#[repr(C)]
pub(crate) struct Memo {
    pub sources: u64,
    pub result: [u32; 16],
}

/// What the code refers to. It holds their addresses.
pub(crate) struct Attachments {
    pub memos: Box<[Cell<Memo>]>,
    pub moves: Box<[PlannedMove]>,
    pub stretches: Box<[Stretch]>,
}

pub struct Compiled {
    /// Never writable and executable at once.
    pub(crate) code: Mmap,
    /// Where the first segment starts in that.
    pub(crate) body: usize,
    pub(crate) constants: Arc<[Chunk]>,
    /// The most that it executes.
    pub lines: usize,
    pub(crate) _attachments: Attachments,
}

type Function =
    unsafe extern "C" fn(scalars: *mut u32, vectors: *mut Chunk, *mut Frame, constants: *const Chunk) -> Exit;

impl Compiled {
    /// The door must be closed before the code is dropped.
    pub fn open(&self, door: &Door) {
        door.body.set(self.code[self.body..].as_ptr().expose_provenance());
        door.constants.set(self.constants.as_ptr().expose_provenance());
    }

    /// # Safety
    /// The wave must have the register file of the request, the host its vector instructions, and the hints and
    /// doors of the request must still exist. The same goes for the code behind those doors.
    #[inline(always)]
    pub unsafe fn run(&self, wave: &mut Wave, group: &mut Group, core: &mut Core, frame: &mut Frame) -> Exit {
        frame.lds = group.lds.as_mut_ptr();
        frame.lds_bytes = group.lds.len();
        frame.epoch = core.observers.epoch;
        frame.group = group;
        frame.core = core;
        let vectors = wave.vectors.as_mut_ptr();
        let wave = std::ptr::from_mut(wave);
        frame.wave = wave;
        // SAFETY: the code has this signature. It touches only registers that translation has checked against the
        // file, slots inside the frame, and memory that its guards have found inside an extent or LDS.
        unsafe {
            frame.extents = (*frame.core).allocations.extents().as_ptr();
            let function = std::mem::transmute::<*const u8, Function>(self.code.as_ptr());
            let exit = function((&raw mut (*wave).scalars).cast(), vectors, frame, self.constants.as_ptr());
            frame.hand_over_trail();
            exit
        }
    }
}
