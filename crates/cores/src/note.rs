//! The GPU core's note: what the driver tells a debugger of the runtime, the cards and the queues (`kfd_ioctl.h`).

use std::path::Path;

use wavetrap_model::{Event, EventKind};

use crate::bytes::{put_u32, put_u64, u32_at, u64_at};
use crate::error::Error;

const HEADER_BYTES: usize = 40;
const RUNTIME_BYTES: usize = 16;
const AGENT_BYTES: usize = 120;
const QUEUE_BYTES: usize = 64;
/// Of agents, and of queues.
const MOST_ENTRIES: usize = 4096;
const AQL_QUEUE: u32 = 2;
const ALWAYS_NUMBERS_WAVES: u32 = 0x400;

pub struct Note {
    /// The address of the runtime's `r_debug`, which leads to its code objects.
    pub debug_record: u64,
    /// The runtime has asked that each wave be told its packet and its work-group.
    pub numbers_waves: bool,
    pub agents: Vec<Agent>,
    pub queues: Vec<Queue>,
}

pub struct Agent {
    pub exceptions: u64,
    pub id: u32,
    pub pci_device: u32,
    /// 90010 is gfx90a.
    pub version: u32,
    /// On each die.
    pub shader_engines: u32,
    pub dies: u32,
    pub always_numbers_waves: bool,
}

pub struct Queue {
    pub exceptions: u64,
    pub ring: u64,
    pub ring_bytes: u32,
    /// The addresses of the two counts of packets.
    pub write_index: u64,
    pub read_index: u64,
    /// One for each die, end to end.
    pub save_area: u64,
    pub save_area_bytes: u32,
    pub id: u32,
    pub agent: u32,
    pub is_aql: bool,
}

/// The driver's number for each exception. Its bit is one lower.
pub mod exception {
    pub const TRAP: u32 = 2;
    pub const ILLEGAL_INSTRUCTION: u32 = 4;
    pub const MEMORY_VIOLATION: u32 = 5;
}

const EXCEPTIONS: [(u32, EventKind, &str); 18] = [
    (1, EventKind::Trap, "a wave aborted"),
    (exception::TRAP, EventKind::Trap, "a wave trapped"),
    (3, EventKind::Trap, "a wave met an arithmetic exception"),
    (exception::ILLEGAL_INSTRUCTION, EventKind::IllegalInstruction, "a wave met an illegal instruction"),
    (exception::MEMORY_VIOLATION, EventKind::MemoryViolation, "a wave made a memory violation"),
    (6, EventKind::MemoryViolation, "a wave used an address outside every aperture"),
    (16, EventKind::QueueError, "a dispatch has invalid dimensions"),
    (17, EventKind::QueueError, "a dispatch asks for too much LDS"),
    (18, EventKind::QueueError, "a dispatch has an invalid kernel"),
    (19, EventKind::QueueError, "a packet is of a reserved kind"),
    (20, EventKind::QueueError, "a packet is not supported"),
    (21, EventKind::QueueError, "a dispatch has an invalid work-group size"),
    (22, EventKind::QueueError, "a dispatch needs too many VGPRs"),
    (23, EventKind::QueueError, "a vendor's packet is not supported"),
    (30, EventKind::Hang, "its waves could not be preempted"),
    (33, EventKind::MemoryViolation, "a page fault"),
    (34, EventKind::HardwareError, "an uncorrectable error"),
    (35, EventKind::Hang, "a fatal halt"),
];

/// `owner` names the queue or the card that has these bits.
pub fn events(owner: &str, exceptions: u64) -> impl Iterator<Item = Event> {
    let raised = EXCEPTIONS.into_iter().filter(move |(number, ..)| exceptions >> (number - 1) & 1 == 1);
    raised.map(move |(_, kind, what)| Event { kind, message: format!("{owner}: {what}"), count: 1, ..Event::default() })
}

impl Note {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Note, Error> {
        match u64_at(bytes, 0) {
            1 => {
                Note::of_version_1(bytes).ok_or(Error::Damaged { path: path.into(), what: "its note has wrong sizes" })
            }
            version => Err(Error::UnknownVersion { path: path.into(), version }),
        }
    }

    fn of_version_1(bytes: &[u8]) -> Option<Note> {
        let mut rest = bytes.get(HEADER_BYTES..)?;
        let mut block = |count: usize, size: usize| {
            let length = count.checked_mul(size).filter(|_| count <= MOST_ENTRIES)?;
            let block = rest.get(..length)?;
            rest = rest.get(length.next_multiple_of(8)..).unwrap_or_default();
            Some(block.chunks(size.max(1)))
        };
        let field = |offset| u32_at(bytes, offset) as usize;
        let runtime = block(1, u64_at(bytes, 16) as usize)?.next()?;
        Some(Note {
            debug_record: u64_at(runtime, 0),
            numbers_waves: u32_at(runtime, 12) != 0,
            agents: block(field(24), field(28))?.map(Agent::parse).collect(),
            queues: block(field(32), field(36))?.map(Queue::parse).collect(),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        const DRIVER_VERSION: [u32; 2] = [1, 14];
        const RUNTIME_ENABLED: u32 = 1;
        let mut bytes = vec![0; HEADER_BYTES + RUNTIME_BYTES];
        put_u64(&mut bytes, 0, 1);
        put_u32(&mut bytes, 8, DRIVER_VERSION[0]);
        put_u32(&mut bytes, 12, DRIVER_VERSION[1]);
        put_u64(&mut bytes, 16, RUNTIME_BYTES as u64);
        for (offset, value) in [(24, self.agents.len()), (28, AGENT_BYTES), (32, self.queues.len()), (36, QUEUE_BYTES)]
        {
            put_u32(&mut bytes, offset, value as u32);
        }
        put_u64(&mut bytes, HEADER_BYTES, self.debug_record);
        put_u32(&mut bytes, HEADER_BYTES + 8, RUNTIME_ENABLED);
        put_u32(&mut bytes, HEADER_BYTES + 12, self.numbers_waves.into());
        bytes.extend(self.agents.iter().flat_map(Agent::to_bytes));
        bytes.extend(self.queues.iter().flat_map(Queue::to_bytes));
        bytes
    }
}

impl Agent {
    fn parse(entry: &[u8]) -> Agent {
        const MOST_DIES: u32 = 64;
        Agent {
            exceptions: u64_at(entry, 0),
            id: u32_at(entry, 56),
            pci_device: u32_at(entry, 68),
            version: u32_at(entry, 88),
            shader_engines: (u32_at(entry, 100) / u32_at(entry, 104).max(1)).max(1),
            dies: u32_at(entry, 108).clamp(1, MOST_DIES),
            always_numbers_waves: u32_at(entry, 116) & ALWAYS_NUMBERS_WAVES != 0,
        }
    }

    fn to_bytes(&self) -> [u8; AGENT_BYTES] {
        const AMD: u32 = 0x1002;
        /// The driver and the firmware support debuggers.
        const CAPABILITIES: u32 = 0x2000_8000;
        let mut entry = [0; AGENT_BYTES];
        put_u64(&mut entry, 0, self.exceptions);
        // Where LDS and private memory lie among generic addresses.
        for (offset, aperture) in [(8, 1 << 48), (24, 2 << 48)] {
            put_u64(&mut entry, offset, aperture);
            put_u64(&mut entry, offset + 8, aperture | u64::from(u32::MAX));
        }
        let simds = 4 * self.shader_engines * self.dies;
        let waves_per_simd = 8;
        let properties = if self.always_numbers_waves { ALWAYS_NUMBERS_WAVES } else { 0 };
        let card =
            [(56, self.id), (64, AMD), (68, self.pci_device), (88, self.version), (92, simds), (96, waves_per_simd)];
        let rest = [(100, self.shader_engines), (104, 1), (108, self.dies), (112, CAPABILITIES), (116, properties)];
        card.into_iter().chain(rest).for_each(|(offset, value)| put_u32(&mut entry, offset, value));
        entry
    }

    pub fn target_name(&self) -> String {
        format!("gfx{}{}{:x}", self.version / 10_000, self.version / 100 % 100, self.version % 100)
    }

    /// The inverse of [`Agent::target_name`].
    pub fn version_of(name: &str) -> Option<u32> {
        let (generation, stepping) = name.strip_prefix("gfx")?.split_at_checked(name.len().checked_sub(4)?)?;
        let generation: u32 = generation.parse().ok()?;
        Some(generation / 10 * 10_000 + generation % 10 * 100 + u32::from_str_radix(stepping, 16).ok()?)
    }
}

impl Queue {
    fn parse(entry: &[u8]) -> Queue {
        Queue {
            exceptions: u64_at(entry, 0),
            ring: u64_at(entry, 8),
            write_index: u64_at(entry, 16),
            read_index: u64_at(entry, 24),
            save_area: u64_at(entry, 32),
            id: u32_at(entry, 40),
            agent: u32_at(entry, 44),
            ring_bytes: u32_at(entry, 48),
            is_aql: u32_at(entry, 52) == AQL_QUEUE,
            save_area_bytes: u32_at(entry, 56),
        }
    }

    fn to_bytes(&self) -> [u8; QUEUE_BYTES] {
        let mut entry = [0; QUEUE_BYTES];
        let long = [self.exceptions, self.ring, self.write_index, self.read_index, self.save_area];
        (0..).step_by(8).zip(long).for_each(|(offset, value)| put_u64(&mut entry, offset, value));
        let short =
            [self.id, self.agent, self.ring_bytes, if self.is_aql { AQL_QUEUE } else { 0 }, self.save_area_bytes];
        (40..).step_by(4).zip(short).for_each(|(offset, value)| put_u32(&mut entry, offset, value));
        entry
    }
}
