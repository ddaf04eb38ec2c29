//! A kernel multiplies each operand with several others in a row, and it need be widened only once.
//!
//! A wave runs a block from its start and with no other wave in between. So what the workspace holds at an instruction
//! follows from the earlier ones of its block.

use wavetrap_isa::op::{Control, Format, MatrixOp, Op, Register, Use};
use wavetrap_isa::{Instruction, Operand};
use wavetrap_semantics::places::RegisterFile;

use crate::code::{Decoded, MatrixLayout};
use crate::lowering::Lowering;

/// Whether A (0) or B (1) lies in its slot already.
pub(super) fn is_widened(lowering: &Lowering, op: &MatrixOp, layout: &MatrixLayout, input: usize) -> bool {
    let instruction = &lowering.site.instruction;
    // Scales are applied in the slot, and f32 depends on MODE.
    if op.scaled_run().is_some()
        || op.stacked_blocks() > 1
        || op.inputs[input] == Format::F32
        || lowering.places.mode.is_indexing()
    {
        return false;
    }
    for earlier in lowering.earlier() {
        if may_write(earlier, instruction.src[input], &lowering.places.file) {
            return false;
        } else if earlier.matrix.as_ref().is_some_and(|other| other.slots[input] == layout.slots[input]) {
            return widens_alike(earlier, instruction, op, input);
        }
    }
    false
}

/// It compares rows of the file, since a VGPR and an AGPR can be one.
fn may_write(Decoded { site, .. }: &Decoded, operand: Operand, file: &RegisterFile) -> bool {
    let Operand::Vector { first, count } = operand else { return true };
    let Some(row) = file.row(first, 1) else { return true };
    let is_operands = |other: u16| (row..row + u16::from(count)).contains(&other);
    let is_part = |register| matches!(register, Register::Vector(it) if file.row(it, 1).is_none_or(is_operands));
    let may_index = site.effects.is_relative || matches!(site.op, Op::Control(op) if may_change_indexing(op));
    may_index || site.effects.writes.iter().flat_map(Use::registers).any(is_part)
}

fn may_change_indexing(op: Control) -> bool {
    !matches!(op, Control::Hint | Control::Wait(_) | Control::Branch(_))
}

fn widens_alike(Decoded { site, .. }: &Decoded, instruction: &Instruction, op: &MatrixOp, input: usize) -> bool {
    matches!(site.op, Op::Matrix(other) if other == *op)
        && site.instruction.src[input] == instruction.src[input]
        && site.instruction.modifiers == instruction.modifiers
}
