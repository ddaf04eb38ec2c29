//! The factors that go into one element of a matrix product.

use std::sync::OnceLock;

use wavetrap_isa::Instruction;
use wavetrap_isa::op::MatrixOp;

use super::field::{Field, Registers, integer};

pub struct Product {
    instruction: Instruction,
    op: MatrixOp,
    /// By item and lane of D: the block, the row and the column. Only a product that gives a NaN needs it.
    elements: OnceLock<Vec<[[u8; 3]; 64]>>,
}

impl Product {
    pub fn new(instruction: Instruction, op: MatrixOp) -> Product {
        Product { instruction, op, elements: OnceLock::new() }
    }

    /// The pairs from A and B for an item of D in a lane. Each factor comes with its own lane.
    pub fn factors<'a>(
        &'a self,
        registers: Registers<'a>,
        item: usize,
        lane: usize,
    ) -> impl Iterator<Item = [(Field, usize); 2]> + 'a {
        let Product { instruction, op, elements } = self;
        let [block, row, column] = elements.get_or_init(|| elements_of(op))[item][lane].map(usize::from);
        let factor = move |input: usize, outer: usize, k: usize| {
            let place = op.input_place(input, block, outer, k);
            let format = op.inputs[input];
            let field = Field::new(instruction.src[input], place.item * format.bits(), format);
            (field, op.broadcast_lane(instruction, input, place.lane))
        };
        let partner = move |k: usize| {
            let place = op.input_place(0, block, row, k);
            let index = Field::new(instruction.src[2], op.first_index_bit(instruction) + 2 * place.item, integer(2));
            k / 2 * 4 + index.bits(registers, place.lane) as usize
        };
        (0..op.depth(0)).map(move |k| [factor(0, row, k), factor(1, column, if op.is_sparse { partner(k) } else { k })])
    }
}

fn elements_of(op: &MatrixOp) -> Vec<[[u8; 3]; 64]> {
    let size = op.size();
    let mut elements = vec![[[0; 3]; 64]; op.result_items()];
    for index in 0..op.blocks() * size * size {
        let [block, row, column] = [index / size / size, index / size % size, index % size];
        let place = op.result_place(block, row, column);
        elements[place.item][place.lane] = [block, row, column].map(|number| number as u8);
    }
    elements
}
