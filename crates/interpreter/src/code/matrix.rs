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
    /// For results that are neither f32 nor f64.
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
pub(crate) struct MatrixLayout {
    /// For each step along K, where the first row of A and the first column of B have their element.
    pub steps: [Box<[u16]>; 2],
    pub tiles: Box<[Tile]>,
    pub items: [usize; 2],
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
        let lanes = instruction.wave_size.lanes();
        let offset =
            |place: Place, format: Format, lanes| (place.item * format.bits().div_ceil(32) * lanes + place.lane) as u16;
        let input = |input, block, outer, k| offset(op.input_place(input, block, outer, k), op.inputs[input], 64);
        let mut tiles = Vec::new();
        for block in 0..op.blocks() {
            for (row, column) in
                (0..size).step_by(4).flat_map(|row| (0..size).step_by(16).map(move |column| (row, column)))
            {
                let results =
                    std::array::from_fn(|below| offset(op.result_place(block, row + below, column), op.result, lanes));
                tiles.push(Tile { a: input(0, block, row, 0), b: input(1, block, column, 0), results });
            }
        }
        let broadcast = |input| {
            let sources: [u8; 64] = std::array::from_fn(|lane| op.broadcast_lane(instruction, input, lane) as u8);
            sources.iter().zip(0..).any(|(&source, lane)| source != lane).then(|| Box::new(sources))
        };
        Some(Box::new(MatrixLayout {
            steps: [0, 1].map(|which| (0..op.depth(which)).map(|k| input(which, 0, 0, k)).collect()),
            tiles: tiles.into(),
            items: [0, 1].map(|input| op.input_items(input)),
            broadcasts: [0, 1].map(broadcast),
            negations: op.negations(instruction),
            flushes: op.inputs[0].is_flushed_in_products(instruction.target),
            has_exact_form: op.has_exact_form(instruction.target),
        }))
    }
}

/// Offsets of a tile's first row in A, of its first column in B, and of each of its rows in D.
pub(crate) struct Tile {
    pub a: u16,
    pub b: u16,
    pub results: [u16; 4],
}
