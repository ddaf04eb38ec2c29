//! The waves of a GPU at one moment, with all that is needed to explain them.

use serde::{Deserialize, Serialize};
use wavetrap_isa::Target;

use crate::*;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub source: Source,
    /// The exact processor, such as `gfx90a`. It need not be one whose code we decode.
    pub target: Option<String>,
    /// For when the exact processor is unknown.
    pub family: Option<Family>,
    /// The family was worked out from the shape of a dump, which did not state it.
    pub family_inferred: bool,
    pub device: Device,
    pub stop: Option<Stop>,
    pub waves: Vec<Wave>,
    /// Every scan of the card, oldest first, where there were several. See [`Sample::of`].
    pub samples: Vec<Sample>,
    pub faults: Vec<Fault>,
    pub events: Vec<Event>,
    pub queues: Vec<Queue>,
    pub dispatches: Vec<Dispatch>,
    pub findings: Vec<Finding>,
    pub allocations: Vec<Allocation>,
    pub code_objects: Vec<CodeObject>,
    pub code: Vec<CodeBytes>,
    /// The content of some allocations, for the debugger.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<CodeBytes>,
    /// The kernel arguments of the last of the dispatches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<CodeBytes>,
    /// What a dump says of the arguments of any of the dispatches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dispatch_arguments: Vec<DispatchArguments>,
    pub shaders: Vec<Shader>,
    pub listing: Vec<ListedInstruction>,
    pub source_lines: Vec<SourceLine>,
    /// The files or ranks that were merged. Empty for the emulator and a live card.
    pub parts: Vec<Part>,
    /// What limits this snapshot, for its reader: waves that would not halt, memory that could not be read.
    pub notes: Vec<String>,
}

impl Snapshot {
    pub fn family(&self) -> Option<Family> {
        self.target.as_deref().and_then(Family::from_name).or(self.family)
    }

    /// The target with which to decode this snapshot's code.
    pub fn decoding_target(&self) -> Option<Target> {
        self.target.as_deref().and_then(Target::from_name).or_else(|| self.family()?.typical_target())
    }

    /// Includes those that a dump counted and did not list.
    pub fn wave_count(&self) -> u64 {
        self.waves.iter().map(Wave::count).sum()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// Hardware slots and registers are modelled, not measured.
    #[default]
    Emulator,
    Live,
    Dump,
}

/// Why the waves stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stop {
    pub reason: StopReason,
    /// Such as the breakpoint's location as the user wrote it, or a debugger's word for the signal.
    pub detail: Option<String>,
    /// The wave that caused it, as an index into [`Snapshot::waves`].
    pub wave: Option<usize>,
    /// That wave's lane which a debugger had in focus.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    Breakpoint,
    /// A check found something; the kernel could go on.
    Finding,
    Fault,
    Trap,
    IllegalInstruction,
    /// It is proven that no wave can make progress.
    Deadlock,
    Timeout,
    /// By the user, as with Ctrl-C.
    #[default]
    Interrupted,
}

/// One scan of several, reduced to what shows whether waves moved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// Since the first scan.
    pub milliseconds: Option<u64>,
    pub waves: Vec<Sighting>,
    pub queues: Vec<Queue>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sighting {
    pub slot: Slot,
    pub pc: Address,
    pub exec: LaneMask,
    /// A hash of the SGPRs and VGPRs, if they were read. It tells a loop that counts from one that does not.
    pub gpr_hash: Option<u64>,
}

impl Sample {
    /// Leaves out torn waves, and those without a slot or a PC. Let the waves run between two samples.
    pub fn of(waves: &[Wave], milliseconds: Option<u64>) -> Sample {
        let sighting = |wave: &Wave| {
            let gpr_hash = wave.gprs.as_deref().map(hash_gprs);
            Some(Sighting { slot: wave.slot?, pc: wave.pc?, exec: wave.exec.unwrap_or_default(), gpr_hash })
        };
        let waves = waves.iter().filter(|wave| !wave.torn).filter_map(sighting).collect();
        Sample { milliseconds, waves, queues: Vec::new() }
    }
}

/// FNV-1a by words. The standard library's hasher may change between releases, and this is stored.
fn hash_gprs(gprs: &Gprs) -> u64 {
    // From 108 on lie the trap handler's registers, which change without the program.
    let words = gprs.sgprs.iter().take(108).chain(&gprs.vgprs.words).chain(&gprs.agprs.words);
    words.fold(0xcbf2_9ce4_8422_2325, |hash, &word| (hash ^ u64::from(word)).wrapping_mul(0x100_0000_01b3))
}

/// Among [`Part::formats`]. The allocations of such a snapshot are all the memory that its process had mapped.
pub const CORE_FORMAT: &str = "ROCm core";

/// One file, or one rank's lines of a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub name: String,
    pub rank: Option<u32>,
    /// The kinds of dump that were found in it.
    pub formats: Vec<String>,
    /// Lines with text that no reader understood.
    pub skipped_lines: u64,
}
