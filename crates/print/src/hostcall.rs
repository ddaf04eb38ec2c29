//! HIP's hostcall: `printf`, `assert` and the memory behind the device's `malloc`.
//!
//! A wave takes a packet from the free stack, fills eight words for each lane, pushes it on the ready stack, rings
//! the doorbell and waits for the answer. A longer message takes several packets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wavetrap_machine::{Memory, MemoryError, Purpose, lanes_of};

use crate::arguments::Arguments;
use crate::format::format;
use crate::region::Region;
use crate::{Assertion, Stream, Transcript};

/// Places in the buffer, after the pointers to the headers, the payloads and the doorbell.
const FREE_STACK: u64 = 24;
pub(crate) const READY_STACK: u64 = 32;
pub(crate) const INDEX_MASK: u64 = 40;
/// An `amd_signal_t`. If it has a mailbox and an event, the device follows each change with an interrupt.
const DOORBELL: u64 = 64;
const MAILBOX: u64 = 128;
const HEADERS: u64 = 192;
/// Places in a header, after the link to the next.
pub(crate) const LANES: u64 = 8;
pub(crate) const SERVICE: u64 = 16;
pub(crate) const CONTROL: u64 = 20;
pub(crate) const HEADER_BYTES: u64 = 24;
pub(crate) const LANE_BYTES: u64 = 64;
pub(crate) const PAYLOAD_BYTES: u64 = 64 * LANE_BYTES;
pub(crate) const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;
/// Bits of the descriptor that starts each part of a message.
pub(crate) const BEGIN: u64 = 1;
pub(crate) const END: u64 = 2;
const ID_SHIFT: u32 = 8;
/// The device's allocator finds a slab by masking an address.
const SLAB_BYTES: u64 = 2 << 20;
const LONGEST_MESSAGE: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Hostcall {
    pub region: Region,
    memory: Arc<Memory>,
    /// A power of two.
    packets: u64,
    /// By id.
    open_messages: BTreeMap<u64, Vec<u8>>,
    last_id: u64,
    /// What the device's `malloc` was given.
    blocks: BTreeSet<u64>,
    /// Each once, the latest last.
    pub assertions: Vec<Assertion>,
}

fn header(index: u64) -> u64 {
    HEADERS + index * HEADER_BYTES
}

pub(crate) fn bytes_in_part(descriptor: u64) -> u64 {
    8 * (descriptor >> 5 & 7)
}

/// Formats a whole message.
pub(crate) fn text_of(message: &[u8]) -> Option<(Stream, Vec<u8>)> {
    let (control, rest) = message.split_first_chunk()?;
    let mut arguments = Arguments::hip(rest);
    Some((Stream::from_control(u64::from_le_bytes(*control)), format(arguments.string()?, &mut arguments)))
}

impl Hostcall {
    /// The device assumes a packet for each wave that can be resident.
    pub fn new(memory: &Arc<Memory>, waves: u64) -> Result<Hostcall, MemoryError> {
        // Older device libraries read the mask as a count of bits. A mask of six bits or more counts as 63 to them,
        // which works as long as no link starts with a tag. So packet 0, whose link would need one, is left out.
        let packets = (waves + 1).next_power_of_two().max(64);
        let region = Region::allocate(memory, "hostcall buffer", header(packets) + packets * PAYLOAD_BYTES)?;
        let at = |offset| region.address + offset;
        let pointers = [(0, at(HEADERS)), (8, at(header(packets))), (16, at(DOORBELL))];
        let doorbell = [(DOORBELL, 1), (DOORBELL + 8, 1), (DOORBELL + 16, at(MAILBOX)), (DOORBELL + 24, 1)];
        let links = (1..packets - 1).map(|index| (header(index), index + 1));
        let stack = [(FREE_STACK, 1), (INDEX_MASK, packets - 1)];
        for (offset, value) in pointers.into_iter().chain(doorbell).chain(links).chain(stack) {
            region.swap_long(offset, value);
        }
        let (open_messages, blocks, assertions) = Default::default();
        Ok(Hostcall { region, memory: memory.clone(), packets, open_messages, last_id: 0, blocks, assertions })
    }

    pub fn serve(&mut self, transcript: &mut Transcript) {
        let links = std::iter::successors(Some(self.region.swap_long(READY_STACK, 0)), |link| {
            Some(self.region.load_long(header(link % self.packets)))
        });
        let links = links.take_while(|&link| link != 0).take(self.packets as usize);
        let ready: Vec<u64> = links.map(|link| link % self.packets).collect();
        // The stack has the latest on top.
        for index in ready.into_iter().rev() {
            let control = self.region.load(header(index) + CONTROL);
            if control & 1 == 0 {
                transcript.damaged("the hostcall buffer");
                continue;
            }
            let service = self.region.load(header(index) + SERVICE);
            for lane in lanes_of(self.region.load_long(header(index) + LANES)) {
                let place = header(self.packets) + index * PAYLOAD_BYTES + lane as u64 * LANE_BYTES;
                let answer = self.answer(service, place, transcript);
                self.region.swap_long(place, answer);
            }
            self.region.store(header(index) + CONTROL, control & !1);
        }
    }

    pub fn finish(&mut self, transcript: &mut Transcript) {
        self.serve(transcript);
        if !std::mem::take(&mut self.open_messages).is_empty() {
            transcript.unfinished();
        }
    }

    /// `place` is one lane's part of a payload.
    fn answer(&mut self, service: u32, place: u64, transcript: &mut Transcript) -> u64 {
        let first = self.region.load_long(place);
        match service {
            PRINTF => self.extend_message(first, place + 8, transcript).unwrap_or_else(|| {
                transcript.damaged("the hostcall buffer");
                0
            }),
            DEVICE_MEMORY if first == 0 => self.allocate(self.region.load_long(place + 8)).unwrap_or(0),
            DEVICE_MEMORY => {
                if !self.blocks.remove(&first) || self.memory.free(first).is_err() {
                    transcript.problem("the kernel asked the host to free memory that its `malloc` did not give");
                }
                0
            }
            _ => {
                transcript.problem(format!(
                    "hostcall service {service} needs the host program and was answered with 0; use `wavetrap run`"
                ));
                0
            }
        }
    }

    /// Gives the descriptor for the next part, or after the last what `printf` returns.
    fn extend_message(&mut self, mut descriptor: u64, words: u64, transcript: &mut Transcript) -> Option<u64> {
        if descriptor & BEGIN != 0 && (self.open_messages.len() as u64) < 64 * self.packets {
            self.last_id += 1;
            self.open_messages.insert(self.last_id, Vec::new());
            descriptor = self.last_id << ID_SHIFT | descriptor & 0xff & !BEGIN;
        }
        let id = descriptor >> ID_SHIFT;
        let message = self.open_messages.get_mut(&id)?;
        if message.len() < LONGEST_MESSAGE {
            message.extend(self.region.read(words, bytes_in_part(descriptor)));
        } else {
            transcript.problem(format!("a print was cut after {LONGEST_MESSAGE} bytes"));
        }
        if descriptor & END == 0 {
            return Some(descriptor);
        }
        let (stream, text) = text_of(&self.open_messages.remove(&id)?)?;
        transcript.push(stream, &text);
        if let Some(assertion) = Assertion::parse(&text) {
            assertion.add_to(&mut self.assertions);
        }
        Some(text.len() as u64)
    }

    fn allocate(&mut self, bytes: u64) -> Option<u64> {
        let purpose = Purpose { is_written: bytes == SLAB_BYTES, ..Purpose::heap() };
        let address = self.memory.allocate(bytes, purpose.clone()).ok()?.address;
        if bytes == SLAB_BYTES && !address.is_multiple_of(SLAB_BYTES) {
            // Slabs are never given back while a kernel runs.
            self.memory.free(address).ok()?;
            return Some(self.memory.allocate(2 * bytes, purpose).ok()?.address.next_multiple_of(SLAB_BYTES));
        }
        self.blocks.insert(address);
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_packet_of_garbage_that_links_to_itself_is_answered(
            service in prop_oneof![Just(PRINTF), any::<u32>()],
            lanes: u64,
            payload in prop::collection::vec(any::<u8>(), PAYLOAD_BYTES as usize),
        ) {
            let memory = Memory::new();
            let mut transcript = Transcript::default();
            let mut hostcall = Hostcall::new(&memory, 1).unwrap();
            let region = hostcall.region.clone();
            region.write(header(hostcall.packets) + PAYLOAD_BYTES, &payload);
            for (offset, value) in [(0, 1), (LANES, lanes), (SERVICE, 1 << 32 | u64::from(service))] {
                region.swap_long(header(1) + offset, value);
            }
            region.swap_long(READY_STACK, 1);
            hostcall.finish(&mut transcript);
            prop_assert_eq!(region.load(header(1) + CONTROL), 0);
            prop_assert!(transcript.problems.iter().any(|problem| problem.contains("stray store")));
        }
    }
}
