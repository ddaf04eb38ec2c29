//! Tests of single instructions. Whole kernels are tested through the command.

mod accesses;
mod bench;
mod blocks;
mod cards;
mod cases;
mod coverage;
mod every_opcode;
mod mixed;
mod reference;
