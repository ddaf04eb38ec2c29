//! Finds the multiplications whose factors both come straight from memory, perhaps unpacked or converted on the way.
//! Those of a matrix product do, and those of a polynomial or a simulation's step do not.

use std::collections::HashMap;

use wavetrap_analysis::Step;
use wavetrap_isa::op::{Action, Alu, DataFlow, Effects, Func, Op, Register, Role};
use wavetrap_isa::{Instruction, Operand};

use crate::work::multiplications;

#[derive(Clone, Copy)]
pub(super) struct Product {
    /// For each lane.
    pub count: u32,
    /// The steps that loaded the factors.
    pub loads: [usize; 2],
}

/// The step that loaded each register's value.
type Origins = HashMap<Register, usize>;

/// For each step. Branches are not followed, but a second pass sees what a loop loads for its next turn.
pub(super) fn find(steps: &[Step]) -> Vec<Option<Product>> {
    let mut products = vec![None; steps.len()];
    let mut origins = Origins::new();
    for (index, step) in steps.iter().enumerate().chain(steps.iter().enumerate()) {
        let Some(instruction) = &step.instruction else { continue };
        let halves = match step.op {
            Op::Alu(alu) => vec![(*instruction, alu)],
            Op::Dual(first, second) => {
                [(*instruction, first)].into_iter().chain(instruction.second_half().zip(Some(second))).collect()
            }
            Op::Memory(memory) => {
                assign(&mut origins, &step.effects, (memory.action == Action::Load).then_some(index));
                continue;
            }
            _ => {
                pass_on(&mut origins, &step.effects, step.effects.flow == DataFlow::Copies);
                continue;
            }
        };
        let found = halves.iter().filter_map(|(half, alu)| product(&origins, half, alu));
        let found = found.reduce(|first, second| Product { count: first.count + second.count, ..first });
        products[index] = products[index].or(found);
        for (half, alu) in &halves {
            pass_on(&mut origins, &Effects::of_alu(half, alu), keeps_value(alu.func));
        }
    }
    products
}

fn keeps_value(func: Func) -> bool {
    use Func::*;
    matches!(func, Move | Select | Convert | ConvertPack | And | ShiftLeft | ShiftRight | FieldExtract | PermuteBytes)
}

fn product(origins: &Origins, instruction: &Instruction, alu: &Alu) -> Option<Product> {
    let origin = |operand| match operand {
        Operand::Vector { first, .. } => origins.get(&Register::Vector(first)).copied(),
        Operand::Scalar { first, .. } => origins.get(&Register::Scalar(first)).copied(),
        _ => None,
    };
    let [left, right] = [instruction.src[0], instruction.src[1]];
    let count = Some(multiplications(alu)).filter(|&count| count > 0 && left != right)?;
    Some(Product { count, loads: [origin(left)?, origin(right)?] })
}

fn pass_on(origins: &mut Origins, effects: &Effects, keeps_value: bool) {
    let values = effects.reads.iter().filter(|read| keeps_value && read.role == Role::Value);
    let origin = values.filter_map(|read| origins.get(&read.first).copied()).next();
    assign(origins, effects, origin);
}

fn assign(origins: &mut Origins, effects: &Effects, origin: Option<usize>) {
    for register in effects.writes.iter().flat_map(|write| write.registers()) {
        match origin {
            Some(load) => origins.insert(register, load),
            None => origins.remove(&register),
        };
    }
}
