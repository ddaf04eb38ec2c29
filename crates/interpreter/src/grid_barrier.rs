//! Barriers across work-groups: that of a cluster, and `ds_gws_barrier`, with which HIP synchronises a grid before
//! gfx942 and gfx11. GWS semaphores work in the same way.
//!
//! A barrier's state is a word of memory that the dispatch owns, and a waiting wave runs the instruction again and
//! again. Each run is announced as an access to such a word. So it orders accesses, hangs and replays as a barrier
//! built of atomics does.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use wavetrap_isa::op::{Action, Atomic, Control, Op, Semaphore, Type};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{Access, AddressSpace, Announced, Fault, Flow, Shape, Wave, lanes_of};
use wavetrap_semantics::Engine;
use wavetrap_semantics::places::Translated;

use crate::code::{Context, Next, Read, Uop};
use crate::lowering::Lowering;

/// The word of a cluster counts the signals in its low 16 bits, and the work-groups that have ended in the next.
const ONE_ENDED: u64 = 1 << 16;

pub(crate) fn lower(lowering: &mut Lowering) -> Translated {
    let instruction = &lowering.site.instruction;
    let operand = if instruction.src[0] == Operand::None { instruction.addressing.vector } else { instruction.src[0] };
    let others = lowering.source(operand, Type::U32)?;
    lowering.emit(meet, &[others]);
    lowering.ends_block = true;
    Ok(())
}

/// The source of a barrier is the number of other waves that take part.
fn meet(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let resource = u64::from(wave.scalar(Sreg::M0) >> 16) + uop.site().instruction.addressing.offset as u64;
    let semaphore = if let Op::Control(Control::Semaphore(operation)) = uop.site().op { Some(operation) } else { None };
    let index = context.core.grid_barriers.of_resource(resource, semaphore.is_some());
    let Some(word) = announced_word(wave, uop, context, index, Part::Both) else { return Next::LEAVE };
    let others = u64::from(uop.src[0].lane(wave, 0, lanes_of(wave.exec()).next().unwrap_or(0)));
    if let Some(operation) = semaphore {
        let goes_on = pass_semaphore(word, operation, others as u32, &mut wave.grid_barrier_round);
        return if goes_on { context.jump(wave, uop, uop.site().next_pc()) } else { try_again(wave, uop, context) };
    }
    let arrive =
        |state: u64| if state & 0xffff_ffff >= others { (state | 0xffff_ffff).wrapping_add(1) } else { state + 1 };
    let round = *wave.grid_barrier_round.get_or_insert_with(|| word.update(SeqCst, SeqCst, arrive) >> 32);
    if word.load(SeqCst) >> 32 == round {
        return try_again(wave, uop, context);
    }
    wave.grid_barrier_round = None;
    context.jump(wave, uop, uop.site().next_pc())
}

/// The word's low half counts the tickets that waves have drawn, and its high half those that may pass.
fn pass_semaphore(word: &AtomicU64, operation: Semaphore, count: u32, ticket: &mut Option<u64>) -> bool {
    let halves = |state: u64| (state as u32, (state >> 32) as u32);
    let change = |state| {
        let (drawn, granted) = halves(state);
        let (drawn, granted) = match operation {
            Semaphore::Set => (drawn, drawn.wrapping_add(count)),
            Semaphore::Acquire => (drawn.wrapping_add(1), granted),
            Semaphore::ReleaseOne => (drawn, granted.wrapping_add(1)),
            Semaphore::ReleaseSome => (drawn, granted.wrapping_add(count)),
            Semaphore::ReleaseWaiting => (drawn, granted.max(drawn)),
        };
        u64::from(granted) << 32 | u64::from(drawn)
    };
    let own = halves(*ticket.get_or_insert_with(|| word.update(SeqCst, SeqCst, change))).0;
    let goes_on = operation != Semaphore::Acquire || own < halves(word.load(SeqCst)).1;
    ticket.take_if(|_| goes_on).is_some()
}

fn try_again(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    wave.is_waiting = true;
    context.has_yielded = true;
    context.chain_limit = 0;
    context.jump(wave, uop, uop.site().pc)
}

/// The barrier of a wave's cluster.
struct ClusterBarrier<'a> {
    /// Its own, and those for its even and its odd rounds.
    words: &'a [AtomicU64; 3],
    members: u64,
}

impl<'a> ClusterBarrier<'a> {
    /// Announces the wave's part in its next round. Rounds take turns on two words, or a slow wave would seem to hear
    /// the signals of the round after its own. Gives `Ok(None)` outside a cluster, where the barrier does nothing.
    fn announced(wave: &mut Wave, uop: &'a Uop, context: &mut Context, part: Part) -> Result<Option<Self>, Stopped> {
        let Some(clusters) = context.core.dispatch.clusters() else { return Ok(None) };
        let own = context.core.grid_barriers.of_cluster(clusters.numbers_of(context.group.id).0);
        let of_round = own + 1 + u64::from(wave.membership.cluster_rounds % 2);
        announced_word(wave, uop, context, of_round, part).ok_or(Stopped)?;
        let memory = context.core.grid_barriers.words().ok_or(Stopped)?;
        // SAFETY: as in `announced_word`. Each cluster has three words.
        let words = unsafe { &*((memory.address + 8 * own) as *const [AtomicU64; 3]) };
        Ok(Some(ClusterBarrier { words, members: clusters.members().into() }))
    }

    /// Gives the old state.
    fn count(&self, addend: u64) -> u64 {
        let [own, rounds @ ..] = self.words;
        let old = own.update(SeqCst, SeqCst, |old| {
            let new = old + addend;
            let [signals, ended] = [new % ONE_ENDED, new / ONE_ENDED % ONE_ENDED];
            if signals > 0 && signals + ended >= self.members { new - signals + (1 << 32) } else { new }
        });
        rounds.iter().for_each(|word| _ = word.fetch_max(own.load(SeqCst) >> 32, SeqCst));
        old
    }

    fn is_over(&self, round: u32) -> bool {
        self.words[1 + round as usize % 2].load(SeqCst) > round.into()
    }
}

/// Writes whether it is the first signal.
pub(crate) fn signal_cluster(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Ok(barrier) = ClusterBarrier::announced(wave, uop, context, Part::Signals) else { return Next::LEAVE };
    if let Some(barrier) = barrier {
        wave.scalars[usize::from(uop.scalar_dst)] = barrier.count(1).is_multiple_of(ONE_ENDED).into();
    }
    uop.next()
}

/// A wait uses up one round. More may be over by the time that a waiting wave has its next turn.
pub(crate) fn wait_for_cluster(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Ok(barrier) = ClusterBarrier::announced(wave, uop, context, Part::Waits) else { return Next::LEAVE };
    if let Some(barrier) = barrier {
        if !barrier.is_over(wave.membership.cluster_rounds) {
            return try_again(wave, uop, context);
        }
        wave.membership.cluster_rounds += 1;
    }
    context.jump(wave, uop, uop.site().next_pc())
}

/// The others need not wait for a work-group whose last wave ends. `None` if the wave has been stopped.
pub(crate) fn leave_cluster(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Option<()> {
    if context.group.live_waves() == 1 {
        ClusterBarrier::announced(wave, uop, context, Part::Signals)
            .ok()?
            .inspect(|barrier| _ = barrier.count(ONE_ENDED));
    }
    Some(())
}

/// A wave has been held or has faulted.
struct Stopped;

/// What a wave does at a barrier. A signal hands its earlier accesses over, and a wait takes over those of others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Signals,
    Waits,
    Both,
}

/// Announces an access to one of the words. `None` if the wave has been stopped.
pub(crate) fn announced_word<'a>(
    wave: &mut Wave,
    uop: &'a Uop,
    context: &mut Context,
    index: u64,
    part: Part,
) -> Option<&'a AtomicU64> {
    let Some(words) = context.core.grid_barriers.words() else {
        context.fault(wave, uop, Fault::Unsupported("a barrier with no address space left"));
        return None;
    };
    let address = words.address + 8 * index;
    let access = Access {
        space: AddressSpace::Global,
        action: if part == Part::Waits { Action::Load } else { Action::Atomic(Atomic::Swap, Type::U64) },
        lanes: 1,
        base: address,
        offsets: &[0; 64],
        shape: Shape::Contiguous,
        bytes: 8,
        dword_stride: 4,
        first_byte: 0,
        source: Operand::None,
        // A wave that waits learns the value, though no register gets it.
        destination: if part == Part::Signals {
            Operand::None
        } else {
            Operand::Scalar { first: Sreg::NULL, count: 1 }
        },
        staged: Default::default(),
        allocation: Some(&words),
    };
    let (observers, at) = context.announce(wave, uop);
    if wave.announced != Announced::Accesses && observers.access(at, &access) == Flow::Stop {
        context.hold(wave, uop, Announced::Accesses);
        return None;
    }
    // SAFETY: the word is aligned, and lies in an allocation that outlives the dispatch's workers.
    Some(unsafe { AtomicU64::from_ptr(address as *mut u64) })
}
