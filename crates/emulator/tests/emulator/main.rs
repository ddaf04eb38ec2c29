//! Tests of single instructions. Whole kernels are tested through the command.

mod bench;
mod cases;
mod coverage;
mod every_opcode;
mod reference;
