//! The state of one wave. It is plain data, so a checkpoint is a copy.

use std::sync::Arc;

use wavetrap_isa::{Operand, Sreg, Vreg};
use wavetrap_semantics::places::{RegisterFile, hidden};

use crate::chunk::Chunk;
use crate::fault::Fault;
use crate::memory::Allocation;
use crate::named_barriers::Membership;

/// Deeper calls still run, but are left out of backtraces.
const MAX_RECORDED_CALLS: usize = 1 << 16;

/// GCC's frame and stack pointers, and clang's frame pointer.
pub const FRAME_REGISTERS: [Sreg; 5] = [Sreg(14), Sreg(15), Sreg(16), Sreg(17), Sreg(33)];

/// Names a wave throughout its dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaveId {
    /// The work-group's number, with x counting fastest.
    pub group: u64,
    pub index: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WaveState {
    Ready,
    /// Waits at the barrier instruction at `pc`. The wave's own PC is already past it, unless the barrier is a named one.
    AtBarrier {
        pc: u64,
    },
    /// An observer stopped it before the instruction at its PC.
    Held,
    Faulted(Fault),
    Ended,
}

/// How much of the instruction at the PC has been announced to observers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Announced {
    Nothing,
    Instruction,
    Accesses,
}

/// Recognises a loop that reads the same values again and again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Polls {
    pub seen: [u64; 4],
    pub repeats: u8,
}

#[derive(Clone)]
pub struct Wave {
    pub id: WaveId,
    /// Small, and unique among the live waves of one worker: an index for observers' own state.
    pub slot: usize,
    /// Not kept current while the wave runs: in an event, use the site's.
    pub pc: u64,
    pub state: WaveState,
    /// The MODE register.
    pub mode: u32,
    /// The lanes that hold a work-item.
    pub launched: u64,
    /// Return addresses, outermost first.
    pub calls: Vec<u64>,
    /// The [`FRAME_REGISTERS`] at each of those calls. Entries beyond them are stale.
    pub call_frames: Vec<[u32; 5]>,
    /// It has just slept, or read the same value again and again.
    pub is_waiting: bool,
    /// Private memory, interleaved by dword across the lanes.
    pub scratch: Option<Arc<Allocation>>,

    // The rest is for engines.
    /// Longer than a `u8` counts, so that no index or run of registers needs a check.
    pub scalars: [u32; 288],
    pub vectors: Box<[Chunk]>,
    pub file: RegisterFile,
    /// The barrier generation that ends its wait.
    pub awaited_barrier: u64,
    /// Set while it waits at a grid barrier: how often that had been released when it arrived.
    pub grid_barrier_round: Option<u64>,
    pub membership: Membership,
    /// How many batches of the tensor copy at the PC were done when the wave was held.
    pub copied_batches: u32,
    pub announced: Announced,
    pub polls: Polls,
    /// For how many more instructions `is_waiting` holds.
    pub waiting_for: u64,
    /// The engine's own mark for its code at the PC, or zero.
    pub bookmark: usize,
    /// Single steps brought it to a place where no block should start.
    pub is_mid_block: bool,
    pub last_jump: Option<u64>,
}

/// The numbers of the set bits of a mask, from the lowest.
#[inline(always)]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64)?;
        mask &= mask - 1;
        Some(lane)
    })
}

impl Wave {
    pub fn new(file: RegisterFile, slot: usize) -> Wave {
        let chunks = usize::from((file.rows + hidden::ROWS) * file.halves);
        let mut wave = Wave {
            id: WaveId::default(),
            slot,
            pc: 0,
            state: WaveState::Ended,
            mode: 0,
            launched: 0,
            calls: Vec::new(),
            call_frames: Vec::new(),
            is_waiting: false,
            scratch: None,
            scalars: [0; 288],
            vectors: vec![Chunk::ZERO; chunks].into(),
            file,
            awaited_barrier: 0,
            grid_barrier_round: None,
            membership: Membership::default(),
            copied_batches: 0,
            announced: Announced::Nothing,
            polls: Polls::default(),
            waiting_for: 0,
            bookmark: 0,
            is_mid_block: false,
            last_jump: None,
        };
        wave.scalars[usize::from(hidden::FIRST_LANE)] = 1;
        wave.row_mut(file.rows).iter_mut().zip(0..).for_each(|(word, lane)| *word = lane);
        wave
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        self.halves() * 32
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(Sreg::EXEC)
    }

    /// For code that knows the wave's size.
    #[inline(always)]
    pub fn exec_of<const HALVES: usize>(&self) -> u64 {
        if HALVES == 1 { self.scalar(Sreg::EXEC).into() } else { self.scalar_pair(Sreg::EXEC) }
    }

    pub fn vcc(&self) -> u64 {
        self.mask(Sreg::VCC)
    }

    pub fn scc(&self) -> bool {
        self.scalars[usize::from(hidden::SCC)] != 0
    }

    pub fn set_scc(&mut self, value: bool) {
        self.scalars[usize::from(hidden::SCC)] = value.into();
    }

    /// A lane mask: one register in wave32, a pair in wave64.
    #[inline(always)]
    pub fn mask(&self, first: Sreg) -> u64 {
        if self.halves() == 1 { self.scalar(first).into() } else { self.scalar_pair(first) }
    }

    #[inline(always)]
    pub fn scalar(&self, register: Sreg) -> u32 {
        self.scalars[usize::from(register.0)]
    }

    #[inline(always)]
    pub fn scalar_pair(&self, first: Sreg) -> u64 {
        let at = usize::from(first.0);
        // SAFETY: a reference is valid to read. Volatile keeps the two loads apart: one wide load would stall
        // behind the two narrow stores that usually made the pair.
        let high = unsafe { std::ptr::read_volatile(&self.scalars[at + 1]) };
        u64::from(high) << 32 | u64::from(self.scalars[at])
    }

    /// All of the target's scalar registers, numbered as by [`Sreg`].
    pub fn scalars(&self) -> &[u32] {
        &self.scalars[..usize::from(hidden::ZERO)]
    }

    pub fn scalars_mut(&mut self) -> &mut [u32] {
        &mut self.scalars[..usize::from(hidden::ZERO)]
    }

    /// The lanes of a VGPR or AGPR, if the kernel has it.
    #[inline(always)]
    pub fn vector(&self, register: Vreg) -> Option<&[u32]> {
        Some(self.row(self.file.row(register, 1)?))
    }

    pub fn vector_mut(&mut self, register: Vreg) -> Option<&mut [u32]> {
        Some(self.row_mut(self.file.row(register, 1)?))
    }

    /// How many VGPRs and how many AGPRs it has.
    pub fn vector_counts(&self) -> (u16, u16) {
        self.file.counts()
    }

    /// Moves a stopped wave, or takes note of a changed `mode`.
    pub fn set_pc(&mut self, pc: u64) {
        if pc != self.pc {
            self.copied_batches = 0;
            self.announced = Announced::Nothing;
        }
        self.pc = pc;
        self.bookmark = 0;
    }

    /// For a held wave whose registers were changed, so that its accesses may go elsewhere.
    pub fn announce_accesses_again(&mut self) {
        self.announced = self.announced.min(Announced::Instruction);
    }

    /// Where to show it: at the barrier that it waits at, or else at its PC.
    pub fn shown_pc(&self) -> u64 {
        if let WaveState::AtBarrier { pc } = self.state { pc } else { self.pc }
    }

    #[inline(always)]
    pub fn halves(&self) -> usize {
        if self.file.halves == 1 { 1 } else { 2 }
    }

    #[inline(always)]
    pub fn set_scalar_pair(&mut self, at: u8, value: u64) {
        let pair = &mut self.scalars[usize::from(at)..][..2];
        // SAFETY: the two words are eight writable bytes. One store lets a later wide load take its value at once.
        unsafe { pair.as_mut_ptr().cast::<u64>().write_unaligned(value) }
    }

    #[inline(always)]
    pub fn set_mask(&mut self, at: u8, mask: u64) {
        if self.halves() == 1 { self.scalars[usize::from(at)] = mask as u32 } else { self.set_scalar_pair(at, mask) }
    }

    #[inline(always)]
    pub fn row(&self, row: u16) -> &[u32] {
        Chunk::words(&self.vectors[usize::from(row) * self.halves()..][..self.halves()])
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: u16) -> &mut [u32] {
        let halves = self.halves();
        Chunk::words_mut(&mut self.vectors[usize::from(row) * halves..][..halves])
    }

    /// The number of the named barrier that an operand gives. M0 has other fields beside it.
    pub fn named_barrier_in(&self, operand: Operand) -> u8 {
        if let Operand::Int(number) = operand { number as u8 } else { self.scalar(Sreg::M0) as u8 & 31 }
    }

    pub fn record_call(&mut self, return_address: u64) {
        if self.calls.len() < MAX_RECORDED_CALLS {
            self.call_frames.truncate(self.calls.len());
            self.call_frames.push(FRAME_REGISTERS.map(|register| self.scalar(register)));
            self.calls.push(return_address);
        }
    }
}
