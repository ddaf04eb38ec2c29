//! Words in the program's memory that a copy engine reads, waits for or changes.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use super::Runtime;
use super::wakeups::{self, Word};
use crate::status::{Result, Status, require};

#[derive(Clone, Copy)]
pub struct Flag(&'static AtomicI64);

impl Runtime {
    pub fn flag(&self, address: u64) -> Result<Flag> {
        require(address.is_multiple_of(8))?;
        let span = self.span(address, 8)?;
        // SAFETY: the word is aligned and mapped, and the program must keep it so until its copy has ended.
        Ok(Flag(unsafe { AtomicI64::from_ptr(span.address() as *mut i64) }))
    }
}

impl Flag {
    pub fn load(self) -> u64 {
        self.0.load(SeqCst) as u64
    }
}

/// A comparison of some of a flag's bits, without sign.
pub struct FlagTest {
    flag: Flag,
    passes: fn(Ordering) -> bool,
    operand: u64,
    mask: u64,
}

impl FlagTest {
    /// `function` is an `hsa_amd_memory_copy_wait_function_t`.
    pub fn new(flag: Flag, function: u16, operand: u64, mask: u64) -> Result<FlagTest> {
        let passes = match function {
            1 => Ordering::is_lt,
            2 => Ordering::is_le,
            3 => Ordering::is_eq,
            4 => Ordering::is_ne,
            5 => Ordering::is_ge,
            6 => Ordering::is_gt,
            _ => return Err(Status::ERROR_INVALID_ARGUMENT),
        };
        Ok(FlagTest { flag, passes, operand, mask })
    }

    fn holds_for(&self, value: u64) -> bool {
        (self.passes)((value & self.mask).cmp(&self.operand))
    }

    pub fn wait(&self) {
        let word = Word { cell: self.flag.0, is_polled: true };
        wakeups::wait(&[word], None, |values| self.holds_for(values[0] as u64).then_some(()));
    }
}

pub struct FlagChange {
    flag: Flag,
    change: fn(&AtomicI64, i64, std::sync::atomic::Ordering) -> i64,
    operand: u64,
}

impl FlagChange {
    /// `operation` is an `hsa_amd_memory_copy_signal_op_t`.
    pub fn new(flag: Flag, operation: u16, operand: u64) -> Result<FlagChange> {
        let change = match operation {
            1 => AtomicI64::swap,
            2 => AtomicI64::fetch_add,
            3 => AtomicI64::fetch_sub,
            _ => return Err(Status::ERROR_INVALID_ARGUMENT),
        };
        Ok(FlagChange { flag, change, operand })
    }

    pub fn address(&self) -> u64 {
        self.flag.0.as_ptr() as u64
    }

    pub fn apply(&self) {
        (self.change)(self.flag.0, self.operand as i64, SeqCst);
    }
}
