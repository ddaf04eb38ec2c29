//! The instructions of named barriers.
//!
//! Their state is in the work-group. A signal, and a wait that passes, are also announced as accesses to a word that
//! stands for the barrier, so that observers see them order accesses as a flag does.

use wavetrap_isa::op::{Control, NamedBarrier as Operation, Op, Type};
use wavetrap_machine::{Membership, Wave, WaveState};
use wavetrap_semantics::Engine;
use wavetrap_semantics::places::{Translated, hidden};

use crate::code::{Context, Next, Read, Uop};
use crate::grid_barrier::{Part, announced_word};
use crate::lowering::Lowering;

pub(crate) fn lower(lowering: &mut Lowering, operation: Operation, dst: u8) -> Translated {
    let operand = lowering.site.instruction.src[0];
    let number = lowering.scalar_source(operand, Type::U32)?;
    let result = match operation {
        Operation::Signal { reports_first: true } | Operation::Leave => hidden::SCC,
        _ => dst,
    };

    lowering.ends_block = operation == Operation::Wait;
    lowering.emit(if operation == Operation::Wait { wait } else { change }, &[number]).to_scalar(result);
    Ok(())
}

/// `None` if the wave has been stopped.
fn announce(wave: &mut Wave, uop: &Uop, context: &mut Context, number: u8, part: Part) -> Option<()> {
    let index = context.core.grid_barriers.of_named(context.group.index, number);
    announced_word(wave, uop, context, index, part).map(drop)
}

/// A barrier that the work-group does not have takes no notice.
fn change(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    const IS_VALID: u32 = 1;
    let Op::Control(Control::NamedBarrier(operation)) = uop.site().op else { return uop.next() };
    let word = uop.src[0].word(wave);
    let number = if operation == Operation::Leave {
        wave.membership.joined
    } else {
        wave.named_barrier_in(uop.site().instruction.src[0])
    };
    let count = context.group.named_barriers.len();
    let exists = (1..=count).contains(&number.into());
    if exists
        && matches!(operation, Operation::Signal { .. })
        && announce(wave, uop, context, number, Part::Signals).is_none()
    {
        return Next::LEAVE;
    }
    let result = &mut wave.scalars[usize::from(uop.scalar_dst)];
    if !exists {
        match operation {
            Operation::Join if number == 0 => wave.membership.joined = 0,
            Operation::Leave | Operation::State => *result = 0,
            _ => {}
        }
        return uop.next();
    }
    let barrier = &mut context.group.named_barriers[usize::from(number) - 1];
    if let (Operation::Init | Operation::Signal { .. }, members @ 1..) = (operation, word >> 16 & 127) {
        barrier.members = members as u8;
    }
    match operation {
        Operation::Init => barrier.signals = 0,
        Operation::Signal { .. } => {
            *result = (barrier.signals == 0).into();
            barrier.signals = (barrier.signals + 1) % 128;
        }
        Operation::Join if number != wave.membership.joined => {
            wave.membership = Membership { joined: number, rounds: barrier.rounds, ..wave.membership };
        }
        Operation::Leave => {
            barrier.members = barrier.members.wrapping_sub(1) % 128;
            *result = (barrier.members == 0).into();
            wave.membership.joined = 0;
        }
        Operation::State => {
            *result = (count as u32 / 4) << 24
                | u32::from(barrier.signals) << 16
                | u32::from(barrier.members) << 4
                | IS_VALID;
        }
        Operation::Join | Operation::Wait => {}
    }
    barrier.settle();
    uop.next()
}

fn wait(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    if wave.membership.awaited(&context.group.named_barriers).is_some() {
        wave.membership.is_waiting = true;
        context.has_yielded = true;
        return context.leave_before(wave, uop, WaveState::AtBarrier { pc: uop.site().pc });
    }
    let number = wave.membership.joined;
    if number != 0 {
        if announce(wave, uop, context, number, Part::Waits).is_none() {
            return Next::LEAVE;
        }
        // A wave has one bit for all rounds that ended while it ran. One that was waiting has used up only the first.
        let rounds = context.group.named_barriers[usize::from(number) - 1].rounds;
        let was_waiting = std::mem::take(&mut wave.membership.is_waiting);
        wave.membership.rounds = if was_waiting { wave.membership.rounds + 1 } else { rounds };
    }
    context.leave_after(wave, uop)
}
