//! Variables and their types, as the DWARF describes them, for the debugger and the checks.
//!
//! They are read on first use, since a library can have megabytes of them. Addresses are the ELF file's own.

mod entries;
mod lds;
mod placed;
mod space;
mod steps;
mod types;

use std::sync::{Arc, OnceLock};

pub use entries::{Entries, Entry, Formula};
pub use lds::{Place, Places};
pub use placed::{Named, Placed, StackFrame};
pub use space::Space;
pub use steps::{Step, register};
pub use types::{Kind, Member, Pointee, Shape, Type, attribute};

use crate::CodeObject;

/// Gives the addresses that the function at an address computes from its own. The `analysis` crate has it.
pub type References = fn(&CodeObject, u64) -> Vec<u64>;

/// Of one code object.
pub struct Variables {
    code: Arc<CodeObject>,
    references: References,
    entries: OnceLock<Arc<Entries>>,
    lds: lds::Known,
}

impl Variables {
    pub fn new(code: Arc<CodeObject>, references: References) -> Variables {
        Variables { code, references, entries: OnceLock::new(), lds: lds::Known::default() }
    }

    pub fn entries(&self) -> &Arc<Entries> {
        self.entries.get_or_init(|| Arc::new(Entries::read(&self.code)))
    }
}
