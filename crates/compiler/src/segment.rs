//! What a piece of a run does, in terms of the graph.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavetrap_machine::PlannedLoad;

use crate::graph::Id;
use crate::request::Assumption;

/// Its parts take effect in the order of the fields.
#[derive(Default)]
pub(crate) struct Segment {
    /// The lines that it stands for.
    pub lines: Range<usize>,
    pub guards: Vec<Guard>,
    pub regions: Vec<Region>,
    pub offered: Offered,
    /// Scalars that come from registers or memory which the segment may change.
    pub early_scalars: Vec<Id>,
    pub loads: Vec<Transfer>,
    /// New values of vector registers, by their first chunk.
    pub rows: Vec<(u16, Id)>,
    /// Each with the words that it stores. No load that one of them could change comes after it in the code.
    pub stores: Vec<(Transfer, Vec<Id>)>,
    pub scalars: Vec<(u8, Id)>,
    /// The nodes for what those held before, where that is read.
    pub old_scalars: FxHashMap<u8, Id>,
    /// If this flag is set the run ends with the branch that follows.
    pub branch: Option<Id>,
    /// That branch leads to the start of the run, which can go there by itself.
    pub loops: bool,
}

/// What the observer is offered. Without one, there are no lines.
#[derive(Default)]
pub(crate) struct Offered {
    /// They start with the segment's own, and may go on with some that the interpreter executes.
    pub lines: Range<usize>,
    /// The two words of EXEC, if any of them works by lane.
    pub exec: Option<[Id; 2]>,
    /// Each with its index among the segment's loads, unless it is scalar.
    pub loads: Vec<(PlannedLoad, Option<usize>)>,
}

#[derive(Clone)]
pub(crate) struct Guard {
    /// Must be set in all lanes.
    pub holds: Id,
    pub assumption: Assumption,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    Lds,
}

/// The memory that accesses with one base reach. It is tested against its bounds once for all of them.
pub(crate) struct Region {
    pub node: Id,
    pub space: Space,
    /// In bytes from the base.
    pub reach: Range<i64>,
    pub is_written: bool,
    /// Its first access.
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Offsets {
    /// By its number in the run.
    Pattern(usize),
    /// A guard shows that they are in bounds.
    Computed(Id),
}

/// A vector load or store at one address in each lane.
pub(crate) struct Transfer {
    pub region: usize,
    /// From the region's base to that of the offsets.
    pub offset: i32,
    pub offsets: Offsets,
    pub bytes: u8,
    /// The two words of EXEC.
    pub exec: [Id; 2],
}
