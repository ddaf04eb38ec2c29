//! What is worked out once for a matrix instruction, and the room in which it runs.

use wavetrap_isa::Instruction;
use wavetrap_isa::op::{Format, Op, Place};

/// The most items that a lane holds of one operand.
pub(crate) const MAX_ITEMS: usize = 32;

/// A row of 64 words for each item, and one spare so that a masked offset needs no further check.
pub(crate) type Items = [u32; (MAX_ITEMS + 1) * 64];

/// One worker's room for operands in the making.
#[repr(align(64))]
pub(crate) struct Workspace {
    pub inputs: [Items; 2],
    /// For results of 16 bits.
    pub sums: Items,
    /// Of a sparse product: the register of indices, from its first bit.
    pub indices: [u32; 64],
}

impl Default for Workspace {
    fn default() -> Workspace {
        Workspace { inputs: [[0; _]; 2], sums: [0; _], indices: [0; 64] }
    }
}

/// An instruction's layout, as offsets in words.
///
/// A *line* is a row of A and of D, or a column of B, counted through all blocks. Lines lie in consecutive lanes.
pub(crate) struct MatrixLayout {
    /// For each step along K, where the first line of A and that of B have their item.
    pub steps: [Box<[u16]>; 2],
    /// For each line, where D has its first column.
    pub results: Box<[u16]>,
    /// An item is two integers that follow each other along K. Otherwise it is one element.
    pub is_paired: bool,
    /// Of A and B: how many items a lane holds, and how many lanes are read.
    pub items: [usize; 2],
    pub lanes: [usize; 2],
    pub broadcasts: [Option<Box<[u8; 64]>>; 2],
    pub negations: [[bool; 2]; 3],
    /// Denormals in A, B and D become zero.
    pub flushes: bool,
    pub has_exact_form: bool,
}

impl MatrixLayout {
    pub fn of(instruction: &Instruction, op: &Op) -> Option<Box<MatrixLayout>> {
        let Op::Matrix(op) = op else { return None };
        let size = op.size();
        let lines = op.blocks() * size;
        let is_paired = !op.result.is_float() && !op.is_sparse;
        let in_item = 1 + usize::from(is_paired);
        let offset =
            |place: Place, format: Format, lanes| (place.item * format.bits().div_ceil(32) * lanes + place.lane) as u16;
        let step = |input: usize, k: usize| {
            let Place { item, lane } = op.input_place(input, 0, 0, k);
            offset(Place { item: item / in_item, lane }, op.inputs[input], 64)
        };
        let steps_of = |input| (0..op.depth(input)).step_by(in_item).map(move |k| step(input, k));
        let last_first_lane = |input| steps_of(input).map(|step| usize::from(step % 64)).max().unwrap_or(0);
        let result = |line: usize| {
            offset(op.result_place(line / size, line % size, 0), op.result, instruction.wave_size.lanes())
        };
        let broadcast = |input| {
            let sources: [u8; 64] = std::array::from_fn(|lane| op.broadcast_lane(instruction, input, lane) as u8);
            sources.iter().zip(0..).any(|(&source, lane)| source != lane).then(|| Box::new(sources))
        };
        Some(Box::new(MatrixLayout {
            steps: [0, 1].map(|input| steps_of(input).collect()),
            results: (0..lines).map(result).collect(),
            is_paired,
            items: [0, 1].map(|input| op.input_items(input) / in_item),
            lanes: [0, 1].map(|input| last_first_lane(input) + lines),
            broadcasts: [0, 1].map(broadcast),
            negations: op.negations(instruction),
            flushes: op.inputs[0].is_flushed_in_products(instruction.target),
            has_exact_form: op.has_exact_form(instruction.target),
        }))
    }
}
