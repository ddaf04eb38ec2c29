//! `ds_gws_barrier`, with which HIP synchronises a grid before gfx942 and gfx11.
//!
//! A barrier's state is a word of memory that the dispatch owns, and a waiting wave runs the instruction again and
//! again. Each run is announced as an atomic on that word. So it orders accesses, hangs and replays as a barrier
//! built of atomics does, and no observer needs to know of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use wavetrap_isa::op::{Action, Atomic, Type};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{Access, AddressSpace, Allocation, Announced, Fault, Flow, GridBarriers, Shape, Wave, lanes_of};
use wavetrap_semantics::Engine;
use wavetrap_semantics::places::Translated;

use crate::code::{Context, Next, Read, Uop};
use crate::lowering::Lowering;

pub(crate) fn lower(lowering: &mut Lowering) -> Translated {
    let instruction = &lowering.site.instruction;
    let operand = if instruction.src[0] == Operand::None { instruction.addressing.vector } else { instruction.src[0] };
    let others = lowering.source(operand, Type::U32)?;
    lowering.emit(meet, &[others]);
    lowering.ends_block = true;
    Ok(())
}

/// The source is the number of other waves that take part.
fn meet(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Some(words) = context.core.grid_barriers.words() else {
        return context.fault(wave, uop, Fault::Unsupported("a grid barrier with no address space left"));
    };
    let resource = u64::from(wave.scalar(Sreg::M0) >> 16) + uop.site().instruction.addressing.offset as u64;
    let address = words.address + 8 * (resource % GridBarriers::RESOURCES);
    if announce(wave, uop, context, &words, address) == Flow::Stop {
        return context.hold(wave, uop, Announced::Accesses);
    }
    // SAFETY: the word is aligned, and lies in an allocation that outlives the dispatch's workers.
    let word = unsafe { AtomicU64::from_ptr(address as *mut u64) };
    let others = u64::from(uop.src[0].lane(wave, 0, lanes_of(wave.exec()).next().unwrap_or(0)));
    let arrive =
        |state: u64| if state & 0xffff_ffff >= others { (state | 0xffff_ffff).wrapping_add(1) } else { state + 1 };
    let round = *wave.grid_barrier_round.get_or_insert_with(|| word.update(SeqCst, SeqCst, arrive) >> 32);
    if word.load(SeqCst) >> 32 == round {
        wave.is_waiting = true;
        context.has_yielded = true;
        context.chain_limit = 0;
        return context.jump(wave, uop, uop.site().pc);
    }
    wave.grid_barrier_round = None;
    context.jump(wave, uop, uop.site().next_pc())
}

fn announce(wave: &Wave, uop: &Uop, context: &mut Context, words: &Arc<Allocation>, address: u64) -> Flow {
    if wave.announced == Announced::Accesses {
        return Flow::Continue;
    }
    let access = Access {
        space: AddressSpace::Global,
        action: Action::Atomic(Atomic::Swap, Type::U64),
        lanes: 1,
        base: address,
        offsets: &[0; 64],
        shape: Shape::Contiguous,
        bytes: 8,
        dword_stride: 4,
        first_byte: 0,
        source: Operand::None,
        // The wave learns the value, though no register gets it.
        destination: Operand::Scalar { first: Sreg::NULL, count: 1 },
        staged: Default::default(),
        allocation: Some(words),
    };
    let (observers, at) = context.announce(wave, uop);
    observers.access(at, &access)
}
