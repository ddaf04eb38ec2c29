//! The scalar unit loads whole words, so compilers widen a load of a short field, and cut the field out afterwards.

use wavetrap_isa::op::{Func, Logic, Op, Register, ScalarFunc};

use crate::function::Function;
use crate::step::Step;

impl Function {
    /// A bit for each word of a load whose first use takes all of it. Of any other word, the source may name only a part.
    pub fn words_used_whole(&self, load: usize) -> u32 {
        let is_used_whole = |register: Register| {
            let names = |step: &&Step| step.inputs().chain(step.written()).any(|other| other == register);
            self.steps[load + 1..].iter().find(names).is_some_and(|step| reads_whole(step, register))
        };
        let words = self.steps[load].written().enumerate().filter(|&(_, register)| is_used_whole(register));
        words.fold(0, |bits, (word, _)| bits | 1 << word)
    }
}

fn reads_whole(step: &Step, register: Register) -> bool {
    let cuts = match step.op {
        Op::Scalar(op) => {
            use ScalarFunc::{FieldExtract, Pack, ShiftLeft, ShiftRight, SignExtend, TestBit};
            matches!(op.func, SignExtend(_) | FieldExtract | ShiftLeft | ShiftRight | Pack(..) | TestBit(_))
                || op.func == ScalarFunc::Logic(Logic::And)
        }
        Op::Alu(alu) => matches!(alu.func, Func::And | Func::FieldExtract | Func::ShiftRight | Func::ConvertByte(_)),
        _ => false,
    };
    let mut reads = step.effects.reads.iter().filter(|usage| usage.registers().any(|other| other == register));
    !cuts && reads.any(|usage| usage.bits == !0)
}
