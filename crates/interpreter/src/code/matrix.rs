//! What is worked out once for a matrix instruction, and the room in which it runs.

use wavetrap_isa::op::{Format, Op, Place};
use wavetrap_isa::{Instruction, Operand};

/// The most items that a lane holds of one operand.
pub(crate) const MAX_ITEMS: usize = 64;

/// A row of 64 words for each item, and one spare so that a masked offset needs no further check.
pub(crate) type Items = [u32; (MAX_ITEMS + 1) * 64];

/// How many widened operands of A, and of B, are kept for later instructions of a block.
pub(crate) const SLOTS: usize = 8;

/// Its size is an odd number of cache lines, so that the first lanes of all slots do not compete for the same sets.
#[repr(align(64))]
pub(crate) struct Slot {
    pub items: Items,
    /// On gfx11, where that is asked for: not every 16 lanes hold the same.
    pub has_unequal_copies: bool,
}

/// One worker's room for operands in the making.
#[repr(align(64))]
pub(crate) struct Workspace {
    pub inputs: [[Slot; SLOTS]; 2],
    /// For results of 16 bits.
    pub sums: Items,
    /// Of a sparse product: the register of indices, from its first bit. A wave32 has a second in the upper lanes.
    pub indices: [u32; 64],
}

impl Workspace {
    /// Makes it on first use.
    #[inline(always)]
    pub fn of(place: &mut Option<Box<Workspace>>) -> &mut Workspace {
        match place {
            Some(workspace) => workspace,
            None => Workspace::make(place),
        }
    }

    #[cold]
    fn make(place: &mut Option<Box<Workspace>>) -> &mut Workspace {
        // SAFETY: it holds only numbers and flags, for which zero is a value. On the stack it would take too much room.
        place.insert(unsafe { Box::new_zeroed().assume_init() })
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
    /// The largest of those.
    pub last_result: usize,
    /// Of A and B in the workspace. They follow from the numbers of their registers.
    pub slots: [usize; 2],
    /// M and N.
    pub size: usize,
    /// An item is two integers that follow each other along K. Otherwise it is one element.
    pub is_paired: bool,
    /// Of A and B: how many items a lane holds, and how many sixteens of lanes are read.
    pub items: [usize; 2],
    pub sixteens: [usize; 2],
    pub broadcasts: [Option<Box<[u8; 64]>>; 2],
    pub negations: [[bool; 2]; 3],
    /// Denormals in A, B and D become zero.
    pub flushes: bool,
    pub has_exact_form: bool,
}

impl MatrixLayout {
    #[inline(always)]
    pub fn slot<'a>(&self, inputs: &'a mut [[Slot; SLOTS]; 2], input: usize) -> &'a mut Slot {
        &mut inputs[input][self.slots[input] % SLOTS]
    }

    pub fn of(instruction: &Instruction, op: &Op) -> Option<Box<MatrixLayout>> {
        let Op::Matrix(op) = op else { return None };
        let size = op.size();
        let lines = op.blocks() / op.stacked_blocks() * size;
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
            last_result: (0..lines).map(result).max()?.into(),
            slots: [0, 1].map(|input| slot_of(instruction.src[input])),
            size,
            is_paired,
            items: [op.input_items(0) / op.stacked_blocks(), op.input_items(1)].map(|items| items / in_item),
            sixteens: [0, 1].map(|input| (last_first_lane(input) + lines).div_ceil(16)),
            broadcasts: [0, 1].map(broadcast),
            negations: op.negations(instruction),
            flushes: op.inputs[0].is_flushed_in_products(instruction.target),
            has_exact_form: op.has_exact_form(instruction.target),
        }))
    }
}

fn slot_of(operand: Operand) -> usize {
    let Operand::Vector { first, count } = operand else { return 0 };
    usize::from(first.0 / u16::from(count.max(1))) % SLOTS
}
