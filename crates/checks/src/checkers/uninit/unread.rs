//! The registers that a whole wave surely writes before it reads them.
//!
//! They can start as defined. The guards then need not follow which of their lanes have been written.

use std::sync::Arc;

use wavetrap_isa::op::Register;
use wavetrap_isa::{Sreg, Vreg};
use wavetrap_machine::{Liveness, Site};

use super::frames::STACK_POINTER;
use super::table::RegisterSet;
use crate::code::repays_analysis;
use crate::context::Context;
use crate::registers;

const MOST_INSTRUCTIONS: usize = 2048;

pub fn of(context: &Context) -> RegisterSet {
    let entry = context.dispatch.kernel.entry();
    if repays_analysis(&context.dispatch) { context.remember([entry, 0], find) } else { RegisterSet::default() }
}

fn find(context: &Context) -> RegisterSet {
    let kernel = &context.dispatch.kernel;
    let file = kernel.registers();
    let decode = |pc| Site::decode(0, &context.findings.locator.memory, kernel, pc).ok().map(Arc::new);
    let mut liveness = Liveness::default();
    liveness.look_ahead(kernel.entry(), MOST_INSTRUCTIONS, file, decode);
    let live = liveness.before(kernel.entry());

    let scalars = (0..Sreg::FLAT_SCRATCH.0).map(Sreg).filter(|&it| it != STACK_POINTER && !live.has_scalar(it.0));
    let is_unread = |&register: &Vreg| file.row(register, 1).is_some_and(|row| !live.has_row(row, true));
    let vectors = (0..Vreg::END).map(Vreg).filter(is_unread);
    let mut unread = RegisterSet::default();
    for number in scalars.map(Register::Scalar).chain(vectors.map(Register::Vector)).map(registers::number) {
        unread[number / 64] |= 1 << (number % 64);
    }
    unread
}
