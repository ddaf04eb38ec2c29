//! A defect in a kernel, and where it is.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Address, LaneMask};

/// One cause, however many lanes and waves ran into it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub kind: FindingKind,
    /// One line, with no full stop.
    pub message: String,
    pub kernel: Option<String>,
    /// Further kernels that ran into the same cause, sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_kernels: Vec<String>,
    /// The executable that ran, or the file that was launched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// How often it happened.
    pub count: u64,
    /// In how many waves.
    pub wave_count: u64,
    pub location: Location,
    /// The GPU of the first time, if the machine has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<u8>,
    /// The work-group, wave and lanes of the first time.
    pub workgroup: Option<[u32; 3]>,
    pub wave: Option<u32>,
    pub lanes: Option<LaneMask>,
    /// The memory that was accessed, where that matters.
    pub address: Option<Address>,
    pub related: Vec<Related>,
    pub notes: Vec<String>,
    pub host_stacks: Vec<HostStack>,
}

macro_rules! finding_kinds {
    ($($(#[$mark:meta])* $kind:ident $name:literal $meaning:literal)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum FindingKind {
            $($(#[$mark])* #[serde(rename = $name)] $kind,)*
        }

        impl FindingKind {
            pub const ALL: [FindingKind; [$($name),*].len()] = [$(FindingKind::$kind),*];

            /// As in JSON, and in `error[...]`.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub fn meaning(self) -> &'static str {
                [$($meaning),*][self as usize]
            }
        }
    };
}

finding_kinds! {
    #[default]
    OutOfBounds        "out-of-bounds"       "An access outside every allocation"
    UseAfterFree       "use-after-free"      "An access to memory that was freed"
    StackOverflow      "stack-overflow"      "A work-item needs more stack than it has"
    Race               "race"                "Two unordered accesses to one place, of which one writes"
    MissingWait        "missing-wait"        "A result is used before the wait that completes it"
    Uninitialized      "uninitialized"       "A value that was never written is used"
    BarrierDivergence  "barrier-divergence"  "Only part of a work-group reaches a barrier"
    Deadlock           "deadlock"            "No wave can make progress"
    Timeout            "timeout"             "The kernel did not end in time"
    Trap               "trap"                "A trap, an abort or a failed assertion"
    IllegalInstruction "illegal-instruction" "A wave reached bytes that are no instruction"
    Leak               "leak"                "Device memory that the program never frees"
    Mismatch           "mismatch"            "Two builds of a kernel leave different results"
    Nan                "nan"                 "A NaN that is made from numbers reaches memory"
    Hazard             "hazard"              "Too few wait states between two instructions"
    ApiError           "api-error"           "A launch, copy, fill or free that HIP refused"
    InactiveLane       "inactive-lane"       "A value fetched from a lane that is switched off is used"
}

impl FindingKind {
    pub fn from_name(name: &str) -> Option<FindingKind> {
        FindingKind::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An instruction, and the source line that it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The function that holds the source line, which may have been inlined. Demangled.
    pub function: Option<String>,
    pub pc: Option<Address>,
    /// The function in the machine code that holds the PC. Demangled.
    pub symbol: Option<String>,
    /// Of the PC from that symbol, in bytes.
    pub offset: Option<u64>,
    /// As the disassembler prints it.
    pub instruction: Option<String>,
    /// The text of the source line.
    pub source: Option<String>,
    /// The calls that led here, innermost first.
    pub frames: Vec<Frame>,
    /// If the line above calls a library, and the instruction is that library's: its own line there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<Box<Frame>>,
}

/// A place in a call stack, on the GPU or on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// In a caller's frame, the return address.
    pub pc: Option<Address>,
    /// The call at this place was inlined.
    pub inlined: bool,
    /// On the host, the executable or library that has the code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary: Option<String>,
    /// The return address in that file, for a frame with no source line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

/// Another place that is part of the story, such as the other access of a race.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Related {
    pub message: String,
    pub location: Location,
    /// Its GPU, where that may be another than the finding's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<u8>,
    pub workgroup: Option<[u32; 3]>,
    pub wave: Option<u32>,
    pub lanes: Option<LaneMask>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostStack {
    /// What the host did there, such as `allocated` or `freed`.
    pub message: String,
    /// Innermost first.
    pub frames: Vec<Frame>,
}
