//! Follows a PM4 command stream through its indirect buffers to the shaders that it binds.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use wavetrap_model::Family::{self, *};

use crate::memory::{ADDRESS_MASK, ReadWords};

/// The most that one search reads, in words and in buffers. The waves may be halted meanwhile.
const MOST_WORDS: usize = 4 << 20;
const MOST_BUFFERS: usize = 16 << 10;

mod opcode {
    pub const INDIRECT_BUFFER_GFX6: u32 = 0x32;
    pub const INDIRECT_BUFFER_CONST: u32 = 0x33;
    pub const INDIRECT_BUFFER: u32 = 0x3f;
    pub const SET_SH_REG: u32 = 0x76;
    pub const SET_SH_REG_INDEX: u32 = 0x9b;
    pub const SET_SH_REG_PAIRS: u32 = 0xba;
    pub const SET_SH_REG_PAIRS_PACKED: u32 = 0xbb;
    pub const SET_SH_REG_PAIRS_PACKED_N: u32 = 0xbd;
}

/// A hardware stage's name, and its PGM_LO and PGM_HI registers counted from the first SH register.
type Stage = (&'static str, u32, u32);

const STAGES: &[Stage] = &[
    ("pixel", 8, 9),
    ("vertex", 0x48, 0x49),
    ("geometry", 0x84, 0x85),
    ("geometry", 0x88, 0x89),
    ("export", 0xc8, 0xc9),
    ("hull", 0x104, 0x105),
    ("hull", 0x108, 0x109),
    ("local", 0x148, 0x149),
    ("compute", 0x20c, 0x20d),
];

const STAGES_OF_GFX12: &[Stage] = &[
    ("pixel", 8, 9),
    ("geometry", 0x84, 0x85),
    ("export", 0x89, 0x86),
    ("hull", 0x104, 0x105),
    ("local", 0x109, 0x106),
    ("compute", 0x20c, 0x20d),
];

/// Packets in GPU memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IndirectBuffer {
    pub vmid: u32,
    pub address: u64,
    pub words: usize,
}

impl FromStr for IndirectBuffer {
    type Err = String;

    /// Takes `vmid@address.size`, all in hex and the size in bytes, as umr does.
    fn from_str(text: &str) -> Result<Self, String> {
        let hex = |part: &str| u64::from_str_radix(part.trim_start_matches("0x").trim_start_matches("0X"), 16).ok();
        let parse = || {
            let (vmid, rest) = text.split_once('@')?;
            let (address, size) = rest.split_once('.')?;
            Some((hex(vmid)?, hex(address)?, hex(size)?))
        };
        let (vmid, address, bytes) =
            parse().ok_or_else(|| format!("`{text}` is not VMID@ADDRESS.SIZE in hex, such as 6@800000023000.700"))?;
        if vmid > 15 {
            return Err(format!("there is no VMID {vmid:#x}: they run from 0 to f, in hex"));
        }
        if address % 4 != 0 || !(4..=MOST_WORDS as u64 * 4).contains(&bytes) {
            return Err(format!("`{text}` needs an address that is a multiple of 4, and 4 bytes to 16 MiB"));
        }
        Ok(IndirectBuffer { vmid: vmid as u32, address: address & ADDRESS_MASK, words: bytes as usize / 4 })
    }
}

impl fmt::Display for IndirectBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}@{:#x}.{:#x}", self.vmid, self.address, self.words * 4)
    }
}

/// The address of a shader, as a packet set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShaderStart {
    pub vmid: u32,
    pub stage: &'static str,
    /// Bits 0 to 39.
    low: u64,
    /// Bits 40 to 47. Drivers set them once, often in a buffer that has long left the ring.
    high: Option<u64>,
}

impl ShaderStart {
    /// The address, with any missing high bits taken from `pc`.
    pub fn address_near(self, pc: u64) -> u64 {
        self.high.unwrap_or(pc >> 40) << 40 | self.low
    }
}

/// One search through any number of streams, which share its limits.
pub struct ShaderSearch {
    /// In the order in which the packets bind them.
    pub shaders: Vec<ShaderStart>,
    /// Loops, and limits that were reached.
    pub problems: Vec<String>,
    /// Buffers that could not be read, as is usual for those of jobs that have ended.
    pub unreadable: Vec<String>,
    stages: &'static [Stage],
    high_bits: HashMap<(u32, u32), u64>,
    visited: HashSet<IndirectBuffer>,
    words_read: usize,
}

struct Stream {
    buffer: IndirectBuffer,
    words: Vec<u32>,
    next: usize,
}

impl ShaderSearch {
    pub fn new(family: Family) -> ShaderSearch {
        ShaderSearch {
            shaders: Vec::new(),
            problems: Vec::new(),
            unreadable: Vec::new(),
            stages: match family {
                Gfx6 | Gfx7 | Gfx8 | Gfx9 | Gfx90a | Gfx942 | Gfx1010 | Gfx1030 | Gfx11 => STAGES,
                Gfx12 => STAGES_OF_GFX12,
            },
            high_bits: HashMap::new(),
            visited: HashSet::new(),
            words_read: 0,
        }
    }

    pub fn follow_buffer(&mut self, memory: &mut impl ReadWords, buffer: IndirectBuffer) {
        if let Some(stream) = self.load(memory, buffer) {
            self.follow(memory, stream);
        }
    }

    fn load(&mut self, memory: &mut impl ReadWords, buffer: IndirectBuffer) -> Option<Stream> {
        if self.words_read > MOST_WORDS || !self.visited.insert(buffer) {
            return None;
        }
        self.words_read += buffer.words.max(MOST_WORDS / MOST_BUFFERS);
        if self.words_read > MOST_WORDS {
            self.problems.push(format!(
                "stopped at the indirect buffer {buffer}, after 16 MiB of commands or {MOST_BUFFERS} buffers. To \
                 search one buffer, give it in place of the ring"
            ));
            return None;
        }
        match memory.read_words(buffer.vmid, buffer.address, buffer.words) {
            Ok(words) => Some(Stream { buffer, words, next: 0 }),
            Err(cause) => {
                self.unreadable.push(format!("cannot read the indirect buffer {buffer}: {cause}"));
                None
            }
        }
    }

    fn follow(&mut self, memory: &mut impl ReadWords, first: Stream) {
        let mut callers = HashSet::from([first.buffer]);
        let mut stack = vec![first];
        while let Some(stream) = stack.last_mut() {
            let vmid = stream.buffer.vmid;
            let Some((opcode, body)) = stream.next_packet() else {
                callers.remove(&stream.buffer);
                stack.pop();
                continue;
            };
            let Some(buffer) = called_buffer(opcode, body, vmid) else {
                self.note_shaders(vmid, &register_writes(opcode, body));
                continue;
            };
            if callers.contains(&buffer) {
                self.problems.push(format!(
                    "the indirect buffer {buffer} leads back to itself, so it was read once. A command processor that \
                     runs it never finishes: look at the code that chains it. To skip the commands, give the ring `none`"
                ));
            } else if let Some(stream) = self.load(memory, buffer) {
                callers.insert(buffer);
                stack.push(stream);
            }
        }
    }

    fn note_shaders(&mut self, vmid: u32, writes: &[(u32, u32)]) {
        for &(stage, low_register, high_register) in self.stages {
            let written = |wanted| writes.iter().rfind(|write| write.0 == wanted).map(|write| u64::from(write.1));
            if let Some(high) = written(high_register) {
                self.high_bits.insert((vmid, high_register), high & 0xff);
            }
            if let Some(low) = written(low_register) {
                let high = self.high_bits.get(&(vmid, high_register)).copied();
                self.shaders.push(ShaderStart { vmid, stage, low: low << 8, high });
            }
        }
    }
}

impl Stream {
    /// The opcode and body of the next type-3 packet. A packet that is cut off ends the stream.
    fn next_packet(&mut self) -> Option<(u32, &[u32])> {
        loop {
            let header = *self.words.get(self.next)?;
            let count = (header >> 16 & 0x3fff) as usize;
            let start = self.next + 1;
            self.next = match header >> 30 {
                // A filler, and the NOP that the largest count marks as having no body.
                2 => start,
                3 if count == 0x3fff => start,
                _ => start + count + 1,
            };
            if header >> 30 == 3 {
                return Some((header >> 8 & 0xff, self.words.get(start..self.next)?));
            }
        }
    }
}

/// The buffer that these four words of a ring call, if they are such a packet.
pub(crate) fn call_in_ring(words: &[u32]) -> Option<IndirectBuffer> {
    let (header, body) = words.split_first().filter(|(header, _)| **header >> 16 == 0xc002)?;
    called_buffer(header >> 8 & 0xff, body, 0)
}

fn called_buffer(opcode: u32, body: &[u32], vmid: u32) -> Option<IndirectBuffer> {
    let (opcode::INDIRECT_BUFFER | opcode::INDIRECT_BUFFER_CONST | opcode::INDIRECT_BUFFER_GFX6, &[low, high, control]) =
        (opcode, body)
    else {
        return None;
    };
    Some(IndirectBuffer {
        // Only the kernel's own commands choose the VMID. A user's buffer passes on its own.
        vmid: if vmid == 0 { control >> 24 & 0xf } else { vmid },
        address: u64::from(high & 0xffff) << 32 | u64::from(low & !3),
        words: (control & 0xf_ffff) as usize,
    })
}

/// The SH registers that a packet sets, with their values.
fn register_writes(opcode: u32, body: &[u32]) -> Vec<(u32, u32)> {
    match (opcode, body) {
        (opcode::SET_SH_REG | opcode::SET_SH_REG_INDEX, [first, values @ ..]) => {
            (first & 0xffff..).zip(values.iter().copied()).collect()
        }
        (opcode::SET_SH_REG_PAIRS, _) => body.as_chunks().0.iter().map(|&[at, value]| (at & 0xffff, value)).collect(),
        (opcode::SET_SH_REG_PAIRS_PACKED | opcode::SET_SH_REG_PAIRS_PACKED_N, [_count, triples @ ..]) => {
            let unpack = |&[both, first, second]: &[u32; 3]| [(both & 0xffff, first), (both >> 16, second)];
            triples.as_chunks().0.iter().flat_map(unpack).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::memory::Unreadable;

    /// Makes up the words at each address.
    struct Generated<F>(F);

    impl<F: Fn(u64) -> Vec<u32>> ReadWords for Generated<F> {
        fn read_words(&mut self, _: u32, address: u64, count: usize) -> Result<Vec<u32>, Unreadable> {
            Ok(self.0(address).into_iter().take(count).collect())
        }
    }

    fn packet(opcode: u32, body: &[u32]) -> Vec<u32> {
        [&[0xc000_0000 | (body.len() as u32 - 1) << 16 | opcode << 8], body].concat()
    }

    fn call(address: u64) -> Vec<u32> {
        packet(opcode::INDIRECT_BUFFER, &[address as u32, 0, 3 << 24 | 64])
    }

    fn search(family: Family, ring: Vec<u32>, memory: impl Fn(u64) -> Vec<u32>) -> (Vec<u64>, Vec<String>) {
        let mut search = ShaderSearch::new(family);
        let first = IndirectBuffer { vmid: 0, address: 1 << 40, words: ring.len() };
        search.follow_buffer(&mut Generated(|at| if at == first.address { ring.clone() } else { memory(at) }), first);
        (search.shaders.iter().map(|shader| shader.address_near(0x7f00_0000_0000)).collect(), search.problems)
    }

    #[test]
    fn every_form_of_register_write_binds_a_shader() {
        let ring = [
            vec![0x8000_0000, 0xffff_1000],
            packet(opcode::SET_SH_REG, &[0x20c, 1]),
            packet(opcode::SET_SH_REG, &[0x20d, 0x80]),
            packet(opcode::SET_SH_REG_INDEX, &[3 << 28 | 0x20c, 2]),
            packet(opcode::SET_SH_REG_PAIRS, &[0x89, 3, 0x86, 0x40]),
            packet(opcode::SET_SH_REG_PAIRS_PACKED, &[2, 9 << 16 | 8, 4, 0x20]),
        ];
        let (shaders, _) = search(Gfx12, ring.concat(), |_| Vec::new());
        assert_eq!(shaders, [0x7f00_0000_0100, 0x8000_0000_0200, 0x4000_0000_0300, 0x2000_0000_0400]);
    }

    #[test]
    fn a_loop_is_named_and_a_second_call_is_not_one() {
        let bind = packet(opcode::SET_SH_REG, &[8, 1, 0]);
        let (shaders, problems) = search(Gfx9, call(0x1000), |at| [call(at ^ 0x3000), bind.clone()].concat());
        assert_eq!(shaders, [0x100, 0x100]);
        assert!(matches!(&problems[..], [only] if only.contains("3@0x1000.0x100 leads back to itself")));

        let (_, problems) = search(Gfx9, [call(0x1000), call(0x1000)].concat(), |_| bind.clone());
        assert!(problems.is_empty());
    }

    #[test]
    fn an_endless_chain_stops_at_the_limit() {
        let (_, problems) = search(Gfx9, call(0), |at| [call(at + 256), call(at + 512)].concat());
        assert!(matches!(&problems[..], [only] if only.contains("16384 buffers")));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn garbage_packets_bind_only_aligned_shaders(
            packets in prop::collection::vec(
                (
                    prop::sample::select(vec![0x3f, 0x76, 0xba, 0xbb, 0x10]),
                    prop::collection::vec(prop_oneof![any::<u32>(), 7..10_u32], 1..6),
                ),
                0..12,
            ),
            cut in 0..60_usize,
        ) {
            let mut words: Vec<u32> = packets.iter().flat_map(|(opcode, body)| packet(*opcode, body)).collect();
            words.truncate(cut);
            let (shaders, _) = search(Gfx11, words.clone(), |_| words.clone());
            prop_assert!(shaders.iter().all(|address| address % 256 == 0 && *address <= ADDRESS_MASK));
        }

        #[test]
        fn a_buffer_reads_back_as_it_is_written(text in "(0x)?[0-9a-f]{1,2}@(0x)?[0-9a-g]{1,17}[.@][0-9a-f]{0,8}") {
            if let Ok(buffer) = text.parse::<IndirectBuffer>() {
                prop_assert_eq!(buffer.to_string().parse(), Ok(buffer));
            }
        }
    }
}
