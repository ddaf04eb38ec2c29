//! Signals. A handle is the address of a real `amd_signal_t`, since device code changes the value in memory.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use wavetrap_machine::{Memory, MemoryError};

use super::Handles;
use super::pages::{self, Content};
use super::record::Record;
use super::wakeups::{self, Word};
use crate::clock::now;
use crate::locks::lock;
use crate::status::{Result, Status};
use crate::topology::PAGE;

const MOST_SIGNALS: u64 = 1 << 20;
/// A destroyed signal's place stays empty for this many more, so that its handle is known to be stale.
const QUARANTINE: usize = 1024;

/// The layout of `amd_signal_t`.
const BYTES: u64 = 64;
const KIND: u64 = 0;
const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT: u64 = 24;
const START: u64 = 32;
const END: u64 = 40;
/// Our own use of its reserved fields.
const IS_POLLED: u64 = 28;
const COUNTER: u64 = 56;

/// What HIP sets a signal to before the work that takes it to 0.
pub const BUSY: i64 = 1;

const USER: i64 = 1;
const DOORBELL: i64 = -1;

#[derive(Clone, Copy, Debug)]
pub struct Condition {
    comparison: u32,
    operand: i64,
}

impl Condition {
    pub const ZERO: Condition = Condition { comparison: 0, operand: 0 };

    pub fn new(comparison: u32, operand: i64) -> Result<Condition> {
        (comparison < 4).then_some(Condition { comparison, operand }).ok_or(Status::ERROR_INVALID_ARGUMENT)
    }

    pub fn holds(self, value: i64) -> bool {
        let operand = self.operand;
        [value == operand, value != operand, value < operand, value >= operand][self.comparison as usize]
    }

    pub(super) fn is_inequality(self) -> bool {
        self.comparison == 1
    }

    /// A value that ends a caller's loop around a wait.
    pub fn example(self) -> i64 {
        if self.holds(self.operand) { self.operand } else { self.operand.wrapping_sub(1) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Signal(Record);

impl Signal {
    pub fn handle(self) -> u64 {
        self.0.address
    }

    pub fn is_alive(self) -> bool {
        self.0.i64(KIND).load(SeqCst) != 0
    }

    fn is_doorbell(self) -> bool {
        self.0.i64(KIND).load(SeqCst) == DOORBELL
    }

    /// The program has the address of its value.
    pub(super) fn is_exposed(self) -> bool {
        self.0.u32(IS_POLLED).load(SeqCst) != 0
    }

    pub(super) fn word(self) -> Word {
        Word { cell: self.0.i64(VALUE), is_polled: self.is_exposed() }
    }

    /// Counts a doorbell's rings, which may repeat a value.
    pub(super) fn counter(self) -> &'static AtomicI64 {
        self.0.i64(COUNTER)
    }

    pub(super) fn load(self) -> i64 {
        self.0.i64(VALUE).load(SeqCst)
    }

    pub(super) fn change<T>(self, change: impl FnOnce(&AtomicI64) -> T) -> T {
        let result = change(self.0.i64(VALUE));
        if self.is_doorbell() {
            self.counter().fetch_add(1, SeqCst);
        }
        wakeups::wake();
        result
    }

    /// Marks the end of a packet or a copy.
    pub(super) fn complete(self, start: u64) {
        self.0.u64(START).store(start, SeqCst);
        self.0.u64(END).store(now(), SeqCst);
        self.change(|value| value.fetch_sub(1, SeqCst));
    }

    pub fn times(self) -> [u64; 2] {
        [START, END].map(|field| self.0.u64(field).load(SeqCst))
    }

    pub fn expose_value(self) -> u64 {
        self.0.u32(IS_POLLED).store(1, SeqCst);
        self.0.address + VALUE
    }
}

pub struct Signals {
    /// Its first place holds the mailbox.
    table: Record,
    /// How many places have ever been used, and those that are free again.
    places: Mutex<(u64, VecDeque<Record>)>,
    pub groups: Handles<Vec<Signal>>,
}

impl Signals {
    pub(super) fn new(memory: &Memory) -> std::result::Result<Signals, MemoryError> {
        let table = Record::allocate(memory, "signals", MOST_SIGNALS * BYTES)?;
        Ok(Signals { table, places: Mutex::new((1, VecDeque::new())), groups: Handles::default() })
    }

    pub fn create(&self, value: i64) -> Result<Signal> {
        self.create_of_kind(USER, value)
    }

    pub(super) fn create_doorbell(&self) -> Result<Signal> {
        self.create_of_kind(DOORBELL, 0)
    }

    fn create_of_kind(&self, kind: i64, value: i64) -> Result<Signal> {
        let (used, free) = &mut *lock(&self.places);
        let place = match self.table.part(*used * BYTES, BYTES).filter(|_| free.len() <= QUARANTINE) {
            Some(fresh) => {
                *used += 1;
                fresh
            }
            None => free.pop_front().ok_or(Status::ERROR_OUT_OF_RESOURCES)?,
        };
        (0..BYTES).step_by(8).for_each(|field| place.u64(field).store(0, SeqCst));
        // Device code sends its interrupt only for a signal that has a mailbox.
        place.u64(MAILBOX).store(self.table.address + VALUE, SeqCst);
        place.u32(EVENT).store(1, SeqCst);
        place.i64(VALUE).store(value, SeqCst);
        place.i64(KIND).store(kind, SeqCst);
        Ok(Signal(place))
    }

    /// A signal that lies at the start of a file of one page. With no `value`, another process has set it up.
    pub(super) fn in_file(&self, file: &File, value: Option<i64>) -> Result<Signal> {
        let (used, _) = &mut *lock(&self.places);
        let start = (*used * BYTES).next_multiple_of(PAGE);
        let page = self.table.part(start, PAGE).ok_or(Status::ERROR_OUT_OF_RESOURCES)?;
        *used = (start + PAGE) / BYTES;
        pages::place(&(page.address..page.address + PAGE), Content::Shared(file, 0))?;
        // It has no mailbox, whose address would be good in one process only.
        if let Some(value) = value {
            page.u32(IS_POLLED).store(1, SeqCst);
            page.i64(VALUE).store(value, SeqCst);
            page.i64(KIND).store(USER, SeqCst);
        }
        self.get(page.address)
    }

    pub fn get(&self, handle: u64) -> Result<Signal> {
        let place = self.table.part(handle.wrapping_sub(self.table.address), BYTES);
        place.map(Signal).filter(|signal| signal.is_alive()).ok_or(Status::ERROR_INVALID_SIGNAL)
    }

    /// Where a handle of 0 means none.
    pub fn optional(&self, handle: u64) -> Result<Option<Signal>> {
        (handle != 0).then(|| self.get(handle)).transpose()
    }

    pub(super) fn destroy(&self, handle: u64) -> Result {
        let signal = self.get(handle)?;
        if signal.is_doorbell() { Err(Status::ERROR_INVALID_SIGNAL) } else { self.release(signal) }
    }

    pub(super) fn release(&self, Signal(place): Signal) -> Result {
        if place.i64(KIND).swap(0, SeqCst) == 0 {
            return Err(Status::ERROR_INVALID_SIGNAL);
        }
        lock(&self.places).1.push_back(place);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_or_made_up_handle_is_refused() {
        let memory = Memory::new();
        let signals = Signals::new(&memory).unwrap();
        let stale = signals.create(7).unwrap().handle();
        assert_eq!(signals.get(stale).map(Signal::load), Ok(7));
        for made_up in [0, stale + 8, stale + BYTES, u64::MAX] {
            assert!(signals.get(made_up).is_err(), "{made_up:#x}");
        }
        signals.destroy(stale).unwrap();
        assert_eq!(signals.destroy(stale), Err(Status::ERROR_INVALID_SIGNAL));
        for _ in 0..QUARANTINE {
            let next = signals.create(0).unwrap().handle();
            assert_ne!(next, stale);
            signals.destroy(next).unwrap();
        }
        assert_eq!(signals.create(0).unwrap().handle(), stale);
    }

    #[test]
    fn each_condition_holds_for_its_example() {
        for comparison in 0..4 {
            let condition = Condition::new(comparison, 5).unwrap();
            assert!(condition.holds(condition.example()), "{condition:?}");
        }
        assert!(Condition::new(4, 5).is_err());
    }
}
