//! `ds_gws_barrier`, with which HIP synchronises a grid before gfx942 and gfx11.
//!
//! A barrier's state is a word of memory that the dispatch owns, and a waiting wave runs the instruction again and
//! again. Each run is announced as an atomic on that word. So it orders accesses, hangs and replays as a barrier
//! built of atomics does, and no observer needs to know of it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use wavetrap_isa::op::{Action, Atomic, Type};
use wavetrap_isa::{Operand, Sreg};

use crate::code::{Context, Lowered, Lowering, Next, Uop};
use crate::wave::Announced;
use crate::{Access, AddressSpace, Allocation, Fault, Flow, Memory, Purpose, Wave, lanes_of};

const RESOURCES: u64 = 64;

/// For each resource: how often it has been released in the high half of a word, and the waves that wait in the low.
pub(crate) struct GridBarriers {
    memory: Arc<Memory>,
    words: OnceLock<Option<Arc<Allocation>>>,
}

impl GridBarriers {
    pub fn new(memory: Arc<Memory>) -> GridBarriers {
        GridBarriers { memory, words: OnceLock::new() }
    }

    fn words(&self) -> Option<Arc<Allocation>> {
        let purpose = || Purpose { name: Some("grid barrier".into()), is_written: true, ..Purpose::default() };
        self.words.get_or_init(|| self.memory.allocate(8 * RESOURCES, purpose()).ok()).clone()
    }
}

impl Drop for GridBarriers {
    fn drop(&mut self) {
        if let Some(Some(words)) = self.words.get() {
            _ = self.memory.free(words.address);
        }
    }
}

pub(crate) fn lower(lowering: &mut Lowering) -> Lowered {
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
    let address = words.address + 8 * (resource % RESOURCES);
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
        (wave.is_waiting, context.has_yielded, context.chain_limit) = (true, true, 0);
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
