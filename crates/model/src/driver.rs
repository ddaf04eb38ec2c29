//! What the driver and the runtime know beside the waves: the card, its queues, faults and events.

use serde::{Deserialize, Serialize};

use crate::{Address, Word};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// A product or code name.
    pub name: Option<String>,
    /// Such as `0000:03:00.0`.
    pub pci_address: Option<String>,
    pub pci_device_id: Option<Word>,
    /// Major, minor and revision of the graphics and compute block.
    pub gc_version: Option<[u32; 3]>,
    pub shape: Option<ChipShape>,
    /// Whether the graphics block was known to be powered during the scan. Asleep, it shows no waves.
    pub awake: Option<bool>,
}

/// How many of each unit a chip has, within the unit above.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChipShape {
    pub xccs: u8,
    pub ses: u8,
    pub shs: u8,
    /// Compute units, or from gfx10 work-group processors.
    pub cus: u8,
}

/// A page fault. Repeats of one fault are one entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    /// In bytes. Drivers give the start of the page.
    pub address: Option<Address>,
    pub vmid: Option<u8>,
    pub pasid: Option<u32>,
    pub access: Option<Access>,
    /// The unit that made the access, by the driver's name for it, such as `TCP` or `SQC (data)`.
    pub client: Option<String>,
    pub client_id: Option<u32>,
    /// `gfxhub` for the shader engines and the command processor, `mmhub` for most else.
    pub hub: Option<String>,
    /// The protection fault status register.
    pub status: Option<Word>,
    pub reason: Option<String>,
    pub process: Option<String>,
    pub pid: Option<u32>,
    /// The PCI address of the card.
    pub device: Option<String>,
    /// The runtime's number for the GPU.
    pub node: Option<u32>,
    /// The dies that reported it.
    pub dies: Vec<String>,
    /// It is in the driver's own address space and came after a time-out or a reset: an effect of the recovery.
    pub from_recovery: bool,
    /// How often it was reported.
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    Read,
    Write,
    Execute,
}

/// Something that the driver or the runtime logged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub kind: EventKind,
    pub message: String,
    pub ring: Option<String>,
    pub process: Option<String>,
    pub pid: Option<u32>,
    /// Of a time-out: jobs that were submitted and did not finish.
    pub outstanding: Option<u64>,
    /// How often it was logged.
    pub count: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    RingTimeout,
    /// The command processor met a packet or a register that it refuses.
    BadCommand,
    /// Firmware, such as the MES scheduler, did not answer.
    FirmwareHang,
    /// A hang that no ring's time-out reported: a queue would not yield, or a runtime lost the GPU.
    Hang,
    /// The card left the bus, or met an error that it could not correct.
    HardwareError,
    /// The message names the kernel that a failed queue was running.
    FailedKernel,
    /// The runtime stopped a queue, for the reason in the message.
    QueueError,
    /// These three are exceptions of a wave that the log does not identify.
    Trap,
    IllegalInstruction,
    MemoryViolation,
    /// A tool looked for waves and found none.
    NoWaves,
    Reset,
    ResetFailed,
    VramLost,
    /// A core dump was written, at the place in the message.
    CoreDump,
    /// A debugger has warned that a wave may stand some way past the access that faulted.
    ImprecisePlace,
    /// A part of the dump is missing. The message says how to get it.
    MissingPart,
    #[default]
    Other,
}

/// A ring or a user queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub name: String,
    pub vmid: Option<u8>,
    /// In words, wrapped to the ring's size. Work is pending when the two differ.
    pub read_pointer: Option<u64>,
    pub write_pointer: Option<u64>,
    /// It holds HSA packets, not PM4.
    pub aql: Option<bool>,
    /// The indirect buffers that the command processor is in, outermost first.
    pub indirect_buffers: Vec<Address>,
    /// The job that timed out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<RingJob>,
}

/// What a process submitted to a ring at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RingJob {
    pub pasid: Option<u32>,
    pub buffers: Vec<JobBuffer>,
}

/// One of a job's indirect buffers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobBuffer {
    pub address: Address,
    pub words: u32,
}

impl Queue {
    pub fn has_pending_work(&self) -> bool {
        matches!((self.read_pointer, self.write_pointer), (Some(read), Some(write)) if read != write)
    }
}
