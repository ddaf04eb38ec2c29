//! One wave at one moment.

use std::fmt;

use serde::{Deserialize, Serialize};
use wavetrap_isa::Sreg;

use crate::numbers::packed_words;
use crate::{Address, Frame, LaneMask, Passed, Registers, Slot};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wave {
    /// The number by which the source knows the wave, such as a debugger's thread number.
    pub id: Option<u32>,
    /// Which of [`Snapshot::parts`](crate::Snapshot::parts) the wave came from.
    pub part: u32,
    pub slot: Option<Slot>,
    pub pc: Option<Address>,
    pub exec: Option<LaneMask>,
    pub vcc: Option<LaneMask>,
    pub vmid: Option<u8>,
    pub halted: Option<bool>,
    /// The wave changed or ended while it was read, so its values are not to be believed.
    pub torn: bool,
    /// 32 or 64.
    pub wave_size: Option<u8>,
    /// As the source stated it. Without one, the state is worked out from the registers and the code.
    pub state: Option<State>,
    pub workgroup: Option<[u32; 3]>,
    /// The wave's number within its work-group.
    pub index: Option<u32>,
    pub kernel: Option<String>,
    /// An index into [`Snapshot::dispatches`](crate::Snapshot::dispatches), where a dump tells them apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch: Option<u32>,
    /// The pointers that the innermost function was given, as a debugger printed them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pointers: Vec<Passed>,
    /// How many more waves in the same state the source counted and did not list.
    pub unlisted_twins: u32,
    pub registers: Registers,
    /// Boxed, since most waves of a large dump have none.
    pub gprs: Option<Box<Gprs>>,
    /// Innermost first: frame 0 is at the PC. A frame may have only its `pc`; views look up the rest.
    pub stack: Vec<Frame>,
}

impl Wave {
    /// Fills in all that the registers tell. Of a torn wave, only the PC and EXEC are kept, as they were read.
    pub fn from_registers(registers: Registers) -> Wave {
        let wave = Wave { pc: registers.pc(), exec: registers.exec(), ..Wave::default() };
        if registers.is_torn() {
            return Wave { torn: true, registers, ..wave };
        }
        Wave {
            slot: registers.slot(),
            vmid: registers.vmid(),
            halted: registers.is_halted(),
            wave_size: registers.wave_size(),
            registers,
            ..wave
        }
    }

    /// The number of waves that this entry stands for.
    pub fn count(&self) -> u64 {
        1 + u64::from(self.unlisted_twins)
    }

    pub fn gprs_mut(&mut self) -> &mut Gprs {
        self.gprs.get_or_insert_default()
    }

    pub fn sgpr(&self, number: usize) -> Option<u32> {
        self.gprs.as_ref()?.sgprs.get(number).copied()
    }

    /// VCC as given, or else from its place among the SGPRs where those reach that far.
    pub fn vcc(&self) -> Option<LaneMask> {
        self.vcc.or_else(|| {
            let first = usize::from(Sreg::VCC.0);
            let high = if self.wave_size == Some(32) { 0 } else { self.sgpr(first + 1)? };
            Some(LaneMask(u64::from(high) << 32 | u64::from(self.sgpr(first)?)))
        })
    }
}

/// What a wave is doing, apart from whether a tool has halted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    IllegalInstruction,
    MemoryFault,
    /// At a trap instruction: an assertion, an abort or `__builtin_trap`.
    Trapped,
    /// Stopped by some other exception, or by the hardware for a reason that it does not record.
    Exception,
    /// Held at an instruction in which one of the emulator's checks found something.
    AtFinding,
    Breakpoint,
    /// In a loop that cannot end, or that polls memory without effect.
    Spinning,
    AtBarrier,
    WaitingOnMemory,
    /// Waiting for room to export its results to the graphics pipeline.
    Exporting,
    Sleeping,
    Running,
    Ended,
    Torn,
    Unknown,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            State::IllegalInstruction => "at an illegal instruction",
            State::MemoryFault => "stopped by a memory fault",
            State::Trapped => "trapped",
            State::Exception => "stopped by an exception",
            State::AtFinding => "stopped at a finding",
            State::Breakpoint => "at a breakpoint",
            State::Spinning => "spinning",
            State::AtBarrier => "at a barrier",
            State::WaitingOnMemory => "waiting on memory",
            State::Exporting => "exporting",
            State::Sleeping => "sleeping",
            State::Running => "running",
            State::Ended => "ending",
            State::Torn => "torn",
            State::Unknown => "state unknown",
        })
    }
}

/// A wave's general-purpose registers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gprs {
    /// From s0.
    #[serde(with = "packed_words")]
    pub sgprs: Vec<u32>,
    /// From ttmp0. Debuggers keep some for themselves and do not show them.
    pub ttmps: Vec<Option<u32>>,
    pub vgprs: VectorRegisters,
    pub agprs: VectorRegisters,
    /// The work-group's LDS, where the source gave it. One wave of the group is enough to hold it.
    #[serde(with = "packed_words")]
    pub lds: Vec<u32>,
    /// The wave's private memory, with the lanes interleaved by dword. Only the emulator gives it.
    #[serde(with = "packed_words", skip_serializing_if = "Vec::is_empty")]
    pub scratch: Vec<u32>,
    /// s14 to s17 and s33 at each call, innermost first: where the callers' variables are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub call_frames: Vec<[u32; 5]>,
}

/// Vector registers from number 0, with the lanes of each side by side.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VectorRegisters {
    pub lanes: u8,
    /// Lane `l` of register `r` is at `r * lanes + l`.
    #[serde(with = "packed_words")]
    pub words: Vec<u32>,
    /// Lanes that the source left out. Their words are zero.
    pub missing_lanes: LaneMask,
    /// Registers that the source left out, below the last that it gave. Their words are zero.
    pub missing_registers: Vec<u16>,
}

impl VectorRegisters {
    pub fn new(lanes: u8, words: Vec<u32>) -> VectorRegisters {
        VectorRegisters { lanes, words, ..VectorRegisters::default() }
    }

    /// Stores a register, in any order. The first one sets the number of lanes, and one with another number is refused.
    pub fn set(&mut self, number: u16, values: &[u32]) -> bool {
        if self.words.is_empty() && values.len() <= 64 {
            self.lanes = values.len() as u8;
        }
        if values.is_empty() || values.len() != usize::from(self.lanes) {
            return false;
        }
        self.missing_registers.retain(|&missing| missing != number);
        self.missing_registers.extend(self.len() as u16..number);
        let start = usize::from(number) * values.len();
        self.words.resize(self.words.len().max(start + values.len()), 0);
        self.words[start..][..values.len()].copy_from_slice(values);
        true
    }

    pub fn len(&self) -> usize {
        self.words.len().checked_div(self.lanes.into()).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, number: usize) -> Option<&[u32]> {
        let lanes = usize::from(self.lanes);
        let is_there = number < self.len() && !self.missing_registers.iter().any(|&n| usize::from(n) == number);
        is_there.then(|| &self.words[number * lanes..][..lanes])
    }

    pub fn lane(&self, number: usize, lane: usize) -> Option<u32> {
        self.get(number)?.get(lane).copied().filter(|_| !self.missing_lanes.contains(lane))
    }

    /// The registers that are there, with their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u32])> {
        (0..self.len()).filter_map(|number| Some((number, self.get(number)?)))
    }
}
