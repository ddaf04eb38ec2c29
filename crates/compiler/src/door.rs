//! The way into a run from another. It stays in its place while code comes and goes.

use std::cell::Cell;

#[derive(Default)]
#[repr(C)]
pub struct Door {
    /// The address of the first segment, or zero while the door is closed.
    pub(crate) body: Cell<usize>,
    pub(crate) constants: Cell<usize>,
    /// The code counts each time that it starts.
    pub runs: Cell<u64>,
}

impl Door {
    pub fn close(&self) {
        self.body.set(0);
    }
}
