//! Tests of single instructions. Whole kernels are tested through the command.

mod accesses;
mod bench;
mod cards;
mod cases;
mod compiled;
mod coverage;
mod every_opcode;
mod matrices;
mod mixed;
mod programs;
mod reference;
