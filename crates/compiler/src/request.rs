//! What the compiler is told, and what its code answers.

use std::cell::Cell;
use std::sync::Arc;

use wavetrap_machine::{Chunk, Liveness, SimdLevel, Site};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::places::RegisterFile;

use crate::door::Door;
use crate::pattern::Addresses;

/// An instruction, with what has been seen of it so far.
pub struct Line<'a> {
    pub site: &'a Arc<Site>,
    pub mode: Mode,
    pub has_full_exec: bool,
    /// It has often had values that its usual, cheaper form is not made for.
    pub is_unusual: bool,
    /// Of an access. Without them, it is left to the interpreter.
    pub addresses: Option<Addresses>,
    /// How many lines from this one on the interpreter can execute unannounced, once they have been accepted.
    pub rest_of_stretch: usize,
    /// An observer counts it. So it starts a segment, which is offered every time, or else noted in the frame's trail.
    pub is_counted: bool,
    /// Of an access to global memory: its entry in the allocation cache. The code reads it each time it runs.
    pub hint: &'a Cell<u8>,
    /// Of a branch.
    pub successor: Option<Successor<'a>>,
}

/// The run with which another block starts.
#[derive(Clone, Copy)]
pub struct Successor<'a> {
    pub door: &'a Door,
    /// How many instructions the way there counts off.
    pub instructions: u32,
}

#[derive(Clone, Copy)]
pub struct Continuation {
    pub usual: usize,
    /// The observer has accepted the line, and the rest of its stretch.
    pub accepted: usize,
}

pub struct Request<'a> {
    /// The caller's word for this run.
    pub name: usize,
    pub door: &'a Door,
    /// Instructions that follow each other. The run takes as many as it can.
    pub lines: &'a [Line<'a>],
    /// For each line, and for what follows them: the words that the code gives back if it leaves there.
    pub continuations: &'a [Continuation],
    /// If the last line ends its block, and is no jump.
    pub following: Option<Successor<'a>>,
    pub file: RegisterFile,
    pub simd: SimdLevel,
    /// With this, registers that nothing will read are not written.
    pub liveness: Option<&'a Liveness>,
    /// Each segment is to offer itself to the observer, as a stretch.
    pub makes_offers: bool,
    pub mover: Mover,
}

/// An access of a shape for which the compiler has no instructions of its own.
#[derive(Clone)]
pub struct Move {
    /// `None` if they change. They are then in the two chunks before the registers.
    pub offsets: Option<[Chunk; 2]>,
    pub bytes: u8,
    pub is_store: bool,
    pub is_global: bool,
    /// The chunks of one register.
    pub halves: u8,
}

/// Works out how to make a move, when its code is compiled.
pub type Mover = fn(Move, SimdLevel) -> PlannedMove;

/// Moves the elements of `lanes` between `base` plus their offsets, and the registers from `rows` on. A load may fill
/// the other lanes too.
///
/// # Safety
/// The registers and the elements of all lanes must exist, and `plan` must be the one that came with the function.
pub type MoveFunction = unsafe extern "C" fn(base: *mut u8, rows: *mut Chunk, lanes: u64, plan: *const ());

pub struct PlannedMove {
    pub function: MoveFunction,
    pub plan: Box<dyn Send>,
}

impl PlannedMove {
    pub fn plan_address(&self) -> *const () {
        std::ptr::from_ref(&*self.plan).cast()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Assumption {
    None,
    FullExec,
    UsualValues,
    /// The pattern, and that all of it lies in the hinted allocation.
    Addresses,
    /// The observer accepts the segment. The frame has the distance to the line that it doubted.
    Accepted,
}

/// How the last of the runs has ended. The code gives it back in two registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Exit {
    /// One of the [`Continuation`]s of the next line.
    pub continuation: usize,
    /// So many lines have been executed, and the next has had no effect.
    pub lines: u32,
    /// What did not hold, and for which line.
    pub failure: Assumption,
    pub failed_line: u16,
}
