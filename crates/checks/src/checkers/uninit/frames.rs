//! Makes a function's stack frame unwritten again when it returns, so that the next call does not inherit its values.
//!
//! In LLVM's calling convention `s32` is the stack pointer, and stacks grow upwards. A jump counts as a return only if it
//! goes to the instruction after the latest call, with the stack pointer that the call had.

use wavetrap_code::Compiler;
use wavetrap_isa::op::{Control, Op};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{At, Wave};

use crate::context::Context;

pub const STACK_POINTER: Sreg = Sreg(32);
/// More than a stack has room for. Code that calls and never returns must not use up our memory.
const DEEPEST: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Call {
    return_address: u64,
    /// Where the callers' frames end, in the wave's scratch.
    top: u64,
}

/// Of one wave.
#[derive(Default)]
pub struct Frames {
    calls: Vec<Call>,
    /// The wave's scratch has been dead from this offset on, at some time since its marks were last told.
    dead_from: Option<u64>,
}

impl Frames {
    pub fn is_concerned(op: Op) -> bool {
        matches!(op, Op::Control(Control::Call | Control::Jump))
    }

    pub fn reset(&mut self) {
        self.calls.clear();
        self.dead_from = None;
    }

    /// For a call or a jump, before it happens.
    pub fn follow(&mut self, context: &Context, at: At) {
        let Some(top) = top_of_stack(context, at.wave) else { return };
        if matches!(at.site.op, Op::Control(Control::Call)) {
            if self.calls.len() < DEEPEST {
                self.calls.push(Call { return_address: at.site.pc + u64::from(at.site.instruction.size), top });
            }
        } else if let Operand::Scalar { first, .. } = at.site.instruction.src[0] {
            let as_return = Call { return_address: pair(at.wave, first), top };
            if self.calls.pop_if(|latest| *latest == as_return).is_some() {
                self.dead_from = Some(self.dead_from.map_or(top, |earlier| earlier.min(top)));
            }
        }
    }

    #[inline]
    pub fn take_dead_from(&mut self) -> Option<usize> {
        self.dead_from.take().map(|offset| offset as usize)
    }
}

/// As an offset into the wave's scratch.
fn top_of_stack(context: &Context, wave: &Wave) -> Option<u64> {
    // GCC's calling convention is another, and its C library keeps each thread's variables above the frames.
    let scratch = wave.scratch.as_ref().filter(|_| context.compiler != Compiler::Gcc)?;
    // With buffer instructions the pointer counts the bytes of all lanes, and otherwise those of one.
    let has_buffer = context.dispatch.kernel.descriptor().user_sgprs.private_segment_buffer;
    let lanes = if has_buffer { 1 } else { wave.lanes() as u64 };
    Some(u64::from(wave.scalar(STACK_POINTER)) * lanes).filter(|&offset| offset <= scratch.size)
}

fn pair(wave: &Wave, first: Sreg) -> u64 {
    let low = Sreg(first.0 & !1);
    let high = Sreg(first.0 | 1);
    u64::from(wave.scalar(high)) << 32 | u64::from(wave.scalar(low))
}
