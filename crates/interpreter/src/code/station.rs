//! What is known of an instruction that may be compiled.
//!
//! Such instructions lie in *tracks*: rows of stations, with one more at the end for the micro-operation that follows.

use std::cell::{Cell, RefCell, UnsafeCell};

use wavetrap_compiler::{Compiled, Door, PatternVote};
use wavetrap_semantics::mode::Mode;

use super::{Decoded, Next};

pub(crate) struct Station {
    pub decoded: *const Decoded,
    pub mode: Mode,
    /// How many instructions of the block come before it.
    pub position: u16,
    /// Where the interpreter announces and executes it.
    pub uop: Next,
    /// Where it does that once the rest of its stretch has been accepted.
    pub accepted: Next,
    /// How many instructions of its stretch are left, with itself.
    pub rest_of_stretch: usize,
    /// The micro-operation that has its hint, if it is an access.
    pub access: Next,
    /// How many stations of the track come after it.
    pub following: usize,
    /// Set if a run can start here.
    pub entry: Option<Entry>,
    /// How often it has been executed, and where its lanes lay, if it is a vector access.
    pub executions: Cell<u32>,
    pub vote: RefCell<Option<Box<PatternVote>>>,
    /// How often a run was dropped because an assumption about this instruction kept failing.
    pub strikes: Cell<u8>,
    /// The observer kept declining a stretch because of it.
    pub is_doubted: Cell<bool>,
}

#[derive(Default)]
pub(crate) struct Entry {
    code: UnsafeCell<Option<Compiled>>,
    pub door: Door,
    /// The compiler would not take it.
    pub is_declined: Cell<bool>,
    /// These two, and the door's runs, count from the last time that code was made, dropped or judged.
    pub partial_runs: Cell<u64>,
    pub failures: Cell<u64>,
    /// EXEC is not to be taken as full from here to the next entry.
    pub is_partial: Cell<bool>,
    pub compilations: Cell<u32>,
    /// Its code must offer each part of itself to the observer.
    pub makes_offers: bool,
}

impl Entry {
    pub fn new(makes_offers: bool) -> Entry {
        Entry { makes_offers, ..Entry::default() }
    }

    #[inline(always)]
    pub fn code(&self) -> Option<&Compiled> {
        // SAFETY: see `set_code`.
        unsafe { &*self.code.get() }.as_ref()
    }

    /// Gives the old code.
    ///
    /// # Safety
    /// The old code must not be running, nor be borrowed.
    pub unsafe fn set_code(&self, code: Option<Compiled>) -> Option<Compiled> {
        self.door.close();
        code.as_ref().inspect(|code| code.open(&self.door));
        // SAFETY: the caller's promise.
        unsafe { self.code.get().replace(code) }
    }
}

impl Station {
    /// For the instruction whose first micro-operation will have the index `uop`.
    pub fn new(decoded: &Decoded, mode: Mode, position: u16, uop: usize) -> Station {
        Station {
            decoded,
            mode,
            position,
            uop: Next::unplaced(uop),
            accepted: Next::unplaced(uop),
            rest_of_stretch: 0,
            access: Next::unplaced(0),
            following: 0,
            entry: None,
            executions: Cell::default(),
            vote: RefCell::default(),
            strikes: Cell::default(),
            is_doubted: Cell::default(),
        }
    }

    pub fn decoded(&self) -> &Decoded {
        // SAFETY: a code cache keeps these in boxes for as long as its blocks.
        unsafe { &*self.decoded }
    }
}
