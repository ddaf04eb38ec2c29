//! GCC's ring of 1024 slots, behind `gomp_print_*` and newlib's `write`.
//!
//! A wave claims a slot by counting up, fills it and marks it written. It sleeps while the ring is full.

use std::time::{Duration, Instant};

use wavetrap_machine::{Memory, MemoryError};

use crate::arguments::{Arguments, before_nul};
use crate::format::format;
use crate::region::Region;
use crate::{Stream, Transcript};

const SLOTS: u32 = 1024;
const SLOT_BYTES: u64 = 264;
const EXIT_VALUE: u64 = 0;
const CLAIMED: u64 = 4;
const FIRST_SLOT: u64 = 8;
const CONSUMED: u64 = FIRST_SLOT + SLOTS as u64 * SLOT_BYTES;
const RING_BYTES: u64 = CONSUMED + 8;
/// Within a slot, after the flag that says it is written.
const MESSAGE: usize = 4;
const KIND: usize = 132;
const VALUE: usize = 136;
/// The top half of the exit value: before the program has ended, and after `exit` or `abort`.
const NOT_SET: u32 = 0xcafe;
const EXITED: u32 = 0xffff;
/// `gcn-run` and libgomp look at the ring at least every few tens of milliseconds.
const OWNERS_TIME: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(crate) struct Ring {
    pub region: Region,
    /// Counts of slots: printed, and given back to the device.
    shown: u32,
    released: u32,
}

fn slot(index: u32) -> u64 {
    FIRST_SLOT + u64::from(index % SLOTS) * SLOT_BYTES
}

impl Ring {
    pub fn new(memory: &Memory) -> Result<Ring, MemoryError> {
        let region = Region::allocate(memory, "output ring", RING_BYTES)?;
        region.store(EXIT_VALUE, NOT_SET << 16);
        Ok(Ring { region, shown: 0, released: 0 })
    }

    /// Takes over a program's own ring, once its thread has had the time to print what it will.
    pub fn adopt(memory: &Memory, address: u64) -> Option<Ring> {
        let region = Region::find(memory, address, RING_BYTES)?;
        let start = Instant::now();
        while region.load(CONSUMED) < region.load(CLAIMED) && start.elapsed() < OWNERS_TIME {
            std::thread::sleep(Duration::from_millis(2));
        }
        let consumed = region.load(CONSUMED);
        Some(Ring { region, shown: consumed, released: consumed })
    }

    pub fn exit_status(&self) -> Option<u8> {
        let value = self.region.load(EXIT_VALUE);
        match (value >> 16, value as u8, (value >> 8) as u8) {
            (NOT_SET, ..) => None,
            (EXITED, 0, signal @ 1..) => Some(signal | 0x80),
            (_, status, _) => Some(status),
        }
    }

    pub fn show(&mut self, transcript: &mut Transcript) {
        let end = self.end(transcript);
        while self.shown < end && self.region.load(slot(self.shown)) != 0 {
            print(&self.region.read(slot(self.shown), SLOT_BYTES), transcript);
            self.shown += 1;
        }
    }

    pub fn serve(&mut self, transcript: &mut Transcript) {
        self.show(transcript);
        (self.released..self.shown).for_each(|index| self.region.store(slot(index), 0));
        self.released = self.shown;
        self.region.store(CONSUMED, self.released);
    }

    /// Goes past the slots that no wave will fill now.
    pub fn finish(&mut self, transcript: &mut Transcript) {
        let end = self.end(transcript);
        self.show(transcript);
        while self.shown < end {
            transcript.unfinished();
            self.shown += 1;
            self.show(transcript);
        }
        self.serve(transcript);
    }

    /// The number after the last claimed slot that has room in the ring.
    fn end(&self, transcript: &mut Transcript) -> u32 {
        let claimed = self.region.load(CLAIMED);
        let window = self.released.saturating_add(SLOTS);
        if claimed >= self.shown {
            return claimed.min(window);
        }
        if window == u32::MAX {
            transcript.problem("the output ring's counter overflowed after 2^32 prints, and later ones were dropped");
        } else {
            transcript.damaged("the output ring");
        }
        window
    }
}

fn print(slot: &[u8], transcript: &mut Transcript) {
    let message = before_nul(&slot[MESSAGE..KIND]);
    let value = &slot[VALUE..];
    let number = |template| format(template, &mut Arguments::hip(value));
    let rest = match slot[KIND..VALUE] {
        [0, 0, 0, 0] => number(b"%ld\n"),
        [1, 0, 0, 0] => number(b"%f\n"),
        [2, 0, 0, 0] => [before_nul(value), b"\n"].concat(),
        [3, 0, 0, 0] => before_nul(value).to_vec(),
        [4, 0, 0, 0] => {
            return transcript.problem("a request to run code on the host (reverse offload) was not served");
        }
        _ => return transcript.damaged("the output ring"),
    };
    transcript.push(Stream::Out, message);
    transcript.push(Stream::Out, &rest);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the device does, without the wait.
    fn put(ring: &Ring, kind: u32, message: &[u8], value: &[u8]) {
        let index = ring.region.load(CLAIMED);
        ring.region.store(CLAIMED, index.wrapping_add(1));
        ring.region.write(slot(index), &[0; SLOT_BYTES as usize]);
        ring.region.write(slot(index) + MESSAGE as u64, message);
        ring.region.write(slot(index) + VALUE as u64, value);
        ring.region.store(slot(index) + KIND as u64, kind);
        ring.region.store(slot(index), 1);
    }

    #[test]
    fn every_kind_of_record_prints_and_a_gap_hides_nothing() {
        let memory = Memory::new();
        let mut transcript = Transcript::default();
        let mut ring = Ring::new(&memory).unwrap();
        put(&ring, 0, b"i=", &(-5i64).to_le_bytes());
        put(&ring, 1, b"d=", &2.5f64.to_le_bytes());
        ring.region.store(CLAIMED, 3);
        put(&ring, 9, b"garbage", b"");
        put(&ring, 2, b"s=", b"text");
        put(&ring, 3, &[b'a'; 128], &[b'b'; 128]);
        ring.show(&mut transcript);
        assert_eq!((transcript.text().as_str(), ring.region.load(CONSUMED)), ("i=-5\nd=2.500000\n", 0));
        ring.finish(&mut transcript);
        assert_eq!(transcript.text(), format!("i=-5\nd=2.500000\ns=text\n{}{}", "a".repeat(128), "b".repeat(128)));
        assert_eq!((transcript.problems.len(), ring.region.load(CONSUMED)), (2, 6));
    }

    #[test]
    fn the_counters_overflow_is_reported() {
        let memory = Memory::new();
        let mut transcript = Transcript::default();
        let mut ring = Ring { shown: u32::MAX - 1, released: u32::MAX - 1, ..Ring::new(&memory).unwrap() };
        ring.region.store(CLAIMED, u32::MAX - 1);
        put(&ring, 3, b"last", b"");
        ring.region.store(CLAIMED, 0);
        ring.finish(&mut transcript);
        assert_eq!(transcript.text(), "last");
        assert!(transcript.problems[0].contains("overflowed"), "{:?}", transcript.problems);
    }

    #[test]
    fn a_programs_own_ring_is_taken_over_where_it_stopped() {
        let memory = Memory::new();
        let mut transcript = Transcript::default();
        let mut owner = Ring::new(&memory).unwrap();
        put(&owner, 3, b"seen", b"");
        owner.serve(&mut Transcript::default());
        put(&owner, 3, b"pending", b"");
        Ring::adopt(&memory, owner.region.address).unwrap().finish(&mut transcript);
        assert_eq!((transcript.text().as_str(), owner.region.load(CONSUMED)), ("pending", 2));
    }
}
