//! Fills in the [`Traffic`] of a dispatch whose stream has asked for one.
//!
//! It reports nothing itself. The runtime library compares the host's own accesses with what is noted here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Atomic, Control, Routing};
use wavetrap_machine::{Access, Allocation, AllocationKind, At, Flow, Interest, Offer, Wave, lanes_of};

use super::stamp::Kind;
use crate::checker::{Checker, State, everything_if};
use crate::context::Context;
use crate::runs::{LazyRuns, Run, Runs};
use crate::timeline::Stream;
use crate::touches::{Touches, masks};
use crate::traffic::{Bits, SharedPage, Traffic};

/// A wave that finds one value in one word so often in a row is waiting for it to change.
const LOOKS_OF_A_WAIT: u32 = 32;

pub struct HostTraffic {
    context: Arc<Context>,
    traffic: Option<Arc<Traffic>>,
    is_transfer: bool,
    wants_source: bool,
}

/// Saves a worker the locks of what all share.
#[derive(Default)]
pub struct Worker {
    /// By the id of an allocation that the host can see.
    is_watched: FxHashMap<u64, bool>,
    pages: FxHashMap<u64, Arc<SharedPage>>,
}

#[derive(Default)]
pub struct WaveState {
    has_fenced: bool,
    /// By the instruction's id, since one loop may poll several words.
    polls: [Poll; 4],
}

#[derive(Default)]
struct Poll {
    address: u64,
    value: [u8; 8],
    looks: u32,
}

impl Checker for HostTraffic {
    const NAME: &str = "host-traffic";
    type Worker = Worker;
    type Group = ();
    type Wave = WaveState;
    type Summary = ();
    type StretchSummary = ();

    fn new(context: &Arc<Context>, stream: Option<&mut Stream>) -> HostTraffic {
        let traffic = stream.and_then(|stream| stream.traffic.take());
        let wants_source = traffic.as_ref().is_some_and(|traffic| traffic.wants_source);
        HostTraffic { context: context.clone(), traffic, is_transfer: context.is_transfer, wants_source }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && self.traffic.is_some())
    }

    fn start_wave(&self, own: &mut WaveState, _: &Wave) {
        *own = WaveState::default();
    }

    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        !self.may_matter(memory)
    }

    #[inline(always)]
    fn passes_loads(&self, mut state: State<Self>, offer: &Offer, _: &(), runs: &mut LazyRuns) -> bool {
        let regions = offer.regions_unless(|_, memory| memory.is_none_or(|memory| !self.may_matter(memory)));
        offer.all_loads(regions, |_, at, access| self.passes_access(state.reborrow(), at, access, runs.forget()))
    }

    #[inline(always)]
    fn order(&self, state: State<Self>, _: At, control: Control) -> Flow {
        state.wave.has_fenced |= matches!(control, Control::Invalidate { for_device: true });
        Flow::Continue
    }

    /// Noting a load twice does no harm, so the guard does all the work.
    #[inline(always)]
    fn passes_access(&self, state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> bool {
        let is_plain = || matches!(Kind::of(at.site, access.action), Kind::Read | Kind::Write);
        if let (Some(traffic), Some(memory)) = (&self.traffic, access.allocation)
            && (self.may_matter(memory) || state.wave.has_fenced || !is_plain())
        {
            self.note(traffic, state, at, access, memory, runs);
        }
        true
    }
}

impl HostTraffic {
    /// For a plain access.
    #[inline(always)]
    fn may_matter(&self, memory: &Allocation) -> bool {
        memory.purpose.kind == AllocationKind::HostVisible || self.is_source(memory)
    }

    #[inline(always)]
    fn is_source(&self, memory: &Allocation) -> bool {
        self.wants_source && memory.purpose.kind == AllocationKind::Device
    }

    #[inline(never)]
    fn note(
        &self,
        traffic: &Traffic,
        State { worker, wave, .. }: State<Self>,
        at: At,
        access: &Access,
        memory: &Allocation,
        runs: &mut LazyRuns,
    ) {
        let notes = &traffic.notes;
        let kind = Kind::of(at.site, access.action);
        let kind = if self.is_transfer { kind.as_plain() } else { kind };
        let is_hosts = memory.purpose.kind == AllocationKind::HostVisible;
        let is_watched =
            is_hosts && *worker.is_watched.entry(memory.id).or_insert_with(|| (traffic.is_watched)(memory));
        let may_poll = kind != Kind::Read && access.destination != Operand::None;
        if may_poll && wave.waits(at, access, memory) {
            if is_watched { traffic.note_wait_for_host() } else { set(&notes.waits_elsewhere) }
        }
        if kind.is_read() {
            if kind == Kind::Read && is_watched && at.site.effects.routing == Routing::Scalar {
                let words = self.context.ask(at.site.pc, !0, |load| load.function.words_used_whole(load.index));
                let start_of = |word: usize| access.address(0) + 4 * word as u64;
                let size = u64::from(access.bytes).min(4);
                let whole: Vec<_> = lanes_of(words.into())
                    .take_while(|word| 4 * word < access.bytes.into())
                    .map(start_of)
                    .map(|start| Run { start, end: start + size })
                    .collect();
                worker.mark(traffic, &whole, |page| &page.reads);
            } else if kind == Kind::Read && (is_watched || self.is_source(memory)) {
                worker.mark(traffic, &runs.of(access).runs, |page| &page.reads);
            }
            return;
        }
        if is_hosts && self.is_transfer {
            set(&notes.copies_to_host);
        }
        let is_on_device = matches!(memory.purpose.kind, AllocationKind::Device | AllocationKind::Code);
        if is_watched {
            // A compare-and-swap is mostly a float's addition.
            let is_swap = matches!(access.action, Action::Atomic(Atomic::Swap, _));
            let runs = runs.of(access);
            let is_flag = wave.has_fenced && runs.is_one_word() || kind == Kind::MarkedWrite || is_swap;
            if matches!(access.action, Action::Atomic(..)) && runs.is_one_word() {
                set(&notes.counts);
            } else if wave.has_fenced {
                set(&notes.may_set_flag);
            }
            self.note_write(traffic, worker, at, runs, is_flag);
        } else if is_on_device && wave.has_fenced && notes.store.load(Relaxed) != 0 {
            set(&notes.signals_on_device);
        }
    }

    fn note_write(&self, traffic: &Traffic, worker: &mut Worker, at: At, runs: &Runs, is_flag: bool) {
        let notes = &traffic.notes;
        worker.mark(traffic, &runs.runs, |page| &page.writes);
        if self.is_transfer {
            if notes.bytes_written.load(Relaxed) <= Touches::LARGEST_FLAG {
                notes.bytes_written.fetch_add(runs.runs.iter().map(|run| run.end - run.start).sum(), Relaxed);
            }
            return;
        }
        if is_flag {
            worker.mark(traffic, &runs.runs, |page| &page.flags);
        }
        if is_flag || runs.is_one_word() {
            set(&notes.may_set_flag);
        }
        let pc = at.site.pc;
        let is_new = notes.store.load(Relaxed) != pc && !notes.has_several_stores.load(Relaxed);
        if is_new && notes.store.compare_exchange(0, pc, Relaxed, Relaxed).is_err_and(|other| other != pc) {
            set(&notes.has_several_stores);
        }
    }
}

/// It looks first, so that workers do not fight over the cache line.
fn set(note: &AtomicBool) {
    if !note.load(Relaxed) {
        note.store(true, Relaxed);
    }
}

impl Worker {
    fn mark(&mut self, traffic: &Traffic, runs: &[Run], bits_of: impl Fn(&SharedPage) -> &Bits) {
        for (address, offsets) in runs.iter().flat_map(|&Run { start, end }| Touches::by_page(start..end)) {
            let shared = || traffic.pages.lock().entry(address).or_default().clone();
            let bits = bits_of(self.pages.entry(address).or_insert_with(shared));
            for (index, mask) in masks(offsets).filter(|&(index, mask)| bits[index].load(Relaxed) & mask != mask) {
                bits[index].fetch_or(mask, Relaxed);
            }
        }
    }
}

impl WaveState {
    /// For an atomic or volatile read.
    fn waits(&mut self, at: At, access: &Access, memory: &Allocation) -> bool {
        let address = access.address(access.lanes.trailing_zeros() as usize % 64);
        let mut value = [0; 8];
        memory.read(address, &mut value[..usize::from(access.bytes).min(8)]);
        let poll = &mut self.polls[at.site.id % 4];
        let is_same = poll.address == address && poll.value == value;
        *poll = Poll { address, value, looks: if is_same { poll.looks.saturating_add(1) } else { 0 } };
        poll.looks >= LOOKS_OF_A_WAIT
    }
}
