//! One model of a port, whether it was read from a card or rebuilt from a waveform.
//!
//! The structs are also the JSON form. What a source cannot tell is `None`, never zero.

mod verdict;

use std::fmt;

use serde::{Serialize, Serializer};

pub use verdict::{Verdict, VerdictKind};

use crate::axi::{Protocol, Side};
use crate::rules::Rule;

#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub source: Source,
    pub verdict: Verdict,
    /// What one unit of a `time` stands for, such as `10 ps`.
    pub timescale: Option<String>,
    pub ports: Vec<Port>,
    pub compute_units: Vec<ComputeUnit>,
    /// What the design's deadlock detector says.
    pub deadlock: Option<bool>,
    pub monitors: Vec<Monitor>,
    pub memory_banks: Vec<MemoryBank>,
    pub notes: Vec<String>,
}

impl Report {
    pub(crate) fn new(source: Source) -> Report {
        Report {
            version: 1,
            source,
            verdict: Verdict::default(),
            timescale: None,
            ports: Vec::new(),
            compute_units: Vec::new(),
            deadlock: None,
            monitors: Vec::new(),
            memory_banks: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds the verdict, once everything else is filled in.
    pub(crate) fn concluded(mut self) -> Report {
        self.verdict = Verdict::on(&self);
        self
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("the model has only string keys") + "\n"
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Waveform,
    Sysfs,
    Xclbin,
    XrtSmi,
    StructDump,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A stream's traffic counts as written.
#[derive(Debug, Default, Serialize)]
pub struct Port {
    pub name: String,
    pub protocol: Option<Protocol>,
    /// The names of the same wires in other scopes.
    pub aliases: Vec<String>,
    pub clock: Option<String>,
    pub reset: Option<String>,
    /// Clock cycles outside reset.
    pub cycles: Option<u64>,
    pub write_bytes: Option<u64>,
    pub write_transactions: Option<u64>,
    pub read_bytes: Option<u64>,
    pub read_transactions: Option<u64>,
    pub outstanding: Option<u64>,
    pub last_write_address: Option<Address>,
    pub last_write_data: Option<String>,
    pub last_read_address: Option<Address>,
    pub last_read_data: Option<String>,
    pub write_latency: Option<Latency>,
    pub read_latency: Option<Latency>,
    /// Responses that were SLVERR or DECERR.
    pub error_responses: Option<u64>,
    pub stream: Option<StreamCounters>,
    /// Whether anything was transferred between two samples of a card.
    pub moving: Option<bool>,
    /// Whether the protocol rules were applied. If not, an empty `violations` means nothing.
    pub checked: bool,
    /// A monitor of this port could not be read, or gave an impossible value.
    pub unreadable: bool,
    /// One entry for each rule, the earliest first.
    pub violations: Vec<Violation>,
    pub waits: Vec<Wait>,
    /// Last addresses that lie in no memory bank in use.
    pub stray_addresses: Vec<Address>,
    pub notes: Vec<String>,
}

/// In clock cycles, from the accepted address to the accepted end of the response.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Latency {
    pub mean: f64,
    pub min: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StreamCounters {
    pub beats: Option<u64>,
    pub busy_cycles: u64,
    pub stall_cycles: u64,
    pub starve_cycles: u64,
}

#[derive(Debug, Serialize)]
pub struct Violation {
    pub rule: String,
    pub bit: Option<usize>,
    pub side: Side,
    pub explanation: String,
    /// Whether no other rule was broken earlier on this port.
    pub first: bool,
    pub timeout: bool,
    /// Of the first occurrence, in the trace's own units.
    pub time: Option<u64>,
    pub time_text: Option<String>,
    pub count: Option<u64>,
    pub detail: Option<String>,
    pub signals: Vec<String>,
    pub diagram: Vec<String>,
}

impl Violation {
    pub(crate) fn of(rule: Rule, first: bool) -> Violation {
        Violation {
            rule: rule.name(),
            bit: rule.bit(),
            side: rule.side(),
            explanation: rule.explanation(),
            first,
            timeout: rule.is_timeout(),
            time: None,
            time_text: None,
            count: None,
            detail: None,
            signals: Vec::new(),
            diagram: Vec::new(),
        }
    }
}

/// Something that one side was still waiting for when the trace ended or the card was read.
#[derive(Debug, Default, Serialize)]
pub struct Wait {
    /// Whether it has gone on for too long to be ordinary latency.
    pub hang: bool,
    /// The side that owes the next move, and the signal that it has to raise.
    pub side: Option<Side>,
    pub signal: Option<String>,
    pub address: Option<Address>,
    pub id: Option<u64>,
    /// When the request was made, in the trace's own units.
    pub since: Option<u64>,
    /// For how long it has made no progress.
    pub cycles: Option<u64>,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ComputeUnit {
    pub name: String,
    pub starts: u64,
    pub ends: u64,
    pub execution_cycles: u64,
    pub busy_cycles: Option<u64>,
    pub memory_stall_cycles: u64,
    pub stream_stall_cycles: u64,
    pub internal_stall_cycles: u64,
    pub min_cycles: Option<u64>,
    pub max_cycles: Option<u64>,
    pub max_parallel_iterations: u64,
    /// What it did between two samples, if it is running.
    pub state: Option<String>,
}

/// An entry of the debug IP layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Monitor {
    pub kind: String,
    pub name: String,
    pub index: u16,
    pub properties: u8,
    pub version: Option<String>,
    pub base_address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryBank {
    pub name: String,
    pub base_address: Address,
    pub bytes: u64,
    pub used: bool,
}
