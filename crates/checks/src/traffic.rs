//! What a running dispatch does with the host's memory, for the runtime that has started it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavetrap_machine::Allocation;

use crate::touches::{PageBytes, PageTouch, Touches, WORDS};

pub(crate) type Bits = [AtomicU64; WORDS];

/// A [`PageTouch`] that workers add to.
pub(crate) struct SharedPage {
    pub reads: Bits,
    pub writes: Bits,
    pub flags: Bits,
}

impl Default for SharedPage {
    fn default() -> SharedPage {
        let none = || [const { AtomicU64::new(0) }; WORDS];
        SharedPage { reads: none(), writes: none(), flags: none() }
    }
}

pub struct Traffic {
    pub(crate) is_watched: fn(&Allocation) -> bool,
    /// It is called when a wave is first seen to wait for a word of watched memory to change.
    on_waiting: Box<dyn Fn() + Send + Sync>,
    /// It is one of the runtime's copies, and its reads of device memory are wanted too.
    pub(crate) wants_source: bool,
    pub(crate) pages: Mutex<FxHashMap<u64, Arc<SharedPage>>>,
    pub(crate) notes: Notes,
}

/// For most of these, see [`Touches`].
#[derive(Default)]
pub(crate) struct Notes {
    pub may_set_flag: AtomicBool,
    pub counts: AtomicBool,
    /// The address of one instruction that has written watched memory, or 0.
    pub store: AtomicU64,
    pub has_several_stores: AtomicBool,
    pub signals_on_device: AtomicBool,
    pub copies_to_host: AtomicBool,
    pub waits_elsewhere: AtomicBool,
    waits_for_host: AtomicBool,
    /// By one of the runtime's kernels, as far as that may still be a flag.
    pub bytes_written: AtomicU64,
}

impl Traffic {
    pub fn new(
        is_watched: fn(&Allocation) -> bool,
        wants_source: bool,
        on_waiting: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Traffic> {
        let on_waiting = Box::new(on_waiting);
        Arc::new(Traffic { is_watched, on_waiting, wants_source, pages: Mutex::default(), notes: Notes::default() })
    }

    pub(crate) fn note_wait_for_host(&self) {
        if !self.notes.waits_for_host.swap(true, Relaxed) {
            (self.on_waiting)();
        }
    }

    /// Whether a wave has waited for a word of other memory to change, since the last call.
    pub fn take_other_waiting(&self) -> bool {
        self.notes.waits_elsewhere.swap(false, Relaxed)
    }

    /// Whether it is one of the runtime's copies, and has written memory that the host can read.
    pub fn copies_to_host(&self) -> bool {
        self.notes.copies_to_host.load(Relaxed)
    }

    /// Once the dispatch has ended.
    pub fn take_touches(&self) -> Touches {
        let bytes = |bits: &Bits| PageBytes::from_words(|index| bits[index].load(Relaxed));
        let touch = |page: &SharedPage| PageTouch {
            reads: bytes(&page.reads),
            writes: bytes(&page.writes),
            flags: bytes(&page.flags),
        };
        let notes = &self.notes;
        let is_small_copy = (1..=Touches::LARGEST_FLAG).contains(&notes.bytes_written.load(Relaxed));
        Touches {
            pages: self.pages.lock().drain().map(|(address, page)| (address, touch(&page))).collect(),
            may_set_flag: notes.may_set_flag.load(Relaxed) || is_small_copy,
            counts: notes.counts.load(Relaxed),
            has_several_stores: notes.has_several_stores.load(Relaxed),
            talks_to_host: notes.waits_for_host.load(Relaxed) || notes.signals_on_device.load(Relaxed),
        }
    }
}

impl fmt::Debug for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Traffic").finish_non_exhaustive()
    }
}
