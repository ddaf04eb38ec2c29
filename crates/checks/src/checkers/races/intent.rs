//! Whether an access that looks plain was meant to meet other waves' accesses.
//!
//! This is asked only of the two sides of a would-be race. The code's own flow answers it for a load that polls. For
//! anything else it takes a rule of the policy.

use wavetrap_analysis::{Polling, Step};
use wavetrap_code::Compiler;
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Control, Space};

use super::stamp::Kind;
use super::{Inspector, Races, spelling};
use crate::code::Place;
use crate::context::Context;
use crate::policy::Rule;
use crate::rccl::is_rccl;

#[derive(Clone, Copy)]
pub struct Intent {
    polling: Polling,
    /// Its cache bits take it past the compute unit's own cache.
    bypasses_cache: bool,
    /// The rule by which it counts as atomic, if there is one.
    rule: Option<Rule>,
}

impl Intent {
    const PLAIN: Intent = Intent { polling: Polling::No, bypasses_cache: false, rule: None };

    fn of(context: &Context, pc: u64) -> Intent {
        context.remember([pc, 0], move |context| {
            context.place(pc).map_or(Intent::PLAIN, |place| Intent::read(context, pc, &place))
        })
    }

    fn read(context: &Context, pc: u64, place: &Place) -> Intent {
        let step = &place.function.steps[place.index];
        let Some((instruction, memory)) = step.instruction.zip(step.memory()) else { return Intent::PLAIN };
        let polling = match instruction.dst {
            Operand::None => Polling::No,
            _ if place.function.updates_float(place.index) => Polling::No,
            _ => place.function.polling(&place.program.code, place.index),
        };
        let cache = instruction.addressing.cache;
        let bypasses_cache = cache.glc || cache.scc || cache.scope != 0;
        // No rule could add anything, and a library's debug information can take seconds to read.
        if matches!(polling, Polling::Yes { .. }) && (bypasses_cache || memory.space == Space::Lds) {
            return Intent { polling, bypasses_cache, rule: None };
        }
        let loads_lds = memory.space == Space::Lds && memory.action == Action::Load;
        if loads_lds && is_rccl(&context.dispatch) && awaits_arrivals(place) {
            return Intent { polling, bypasses_cache, rule: Some(Rule::SoftwareBarrier) };
        }
        let spelled = match memory.action {
            Action::Atomic(..) => None,
            action => spelling::atomic_by(context, pc, action),
        };
        Intent { polling, bypasses_cache, rule: spelled.or_else(|| runtime_rule(context, pc)) }
    }
}

/// Whether a load of LDS reads a word that its function also counts up with an atomic, and reads just after a sleep.
/// RCCL's barrier does so much else in its loop that the flow does not show a poll.
fn awaits_arrivals(Place { function, index, .. }: &Place) -> bool {
    const NEAR: usize = 4;
    let steps = &function.steps;
    let addressing = |step: &Step| step.instruction.map(|instruction| instruction.addressing);
    let action_on_word = |step: &Step| {
        let memory = step.memory().filter(|memory| memory.space == Space::Lds)?;
        (addressing(step) == addressing(&steps[*index])).then_some(memory.action)
    };
    let reads_after_sleep = |near: &[Step]| {
        near[0].control() == Some(Control::Sleep) && near.iter().any(|step| action_on_word(step) == Some(Action::Load))
    };
    steps.iter().any(|step| matches!(action_on_word(step), Some(Action::Atomic(..))))
        && steps.windows(NEAR).any(reads_after_sleep)
}

fn runtime_rule(context: &Context, pc: u64) -> Option<Rule> {
    let is_in_library = || {
        let file = context.findings.locator.frames(pc, &[]).swap_remove(0).file.unwrap_or_default();
        (file.contains("/libgomp/") || file.contains("/newlib/libc/machine/")) && !file.contains("/testsuite/")
    };
    if context.compiler == Compiler::Gcc && is_in_library() {
        return Some(Rule::GccRuntime);
    }
    is_in_allocator(context, pc).then_some(Rule::DeviceHeap)
}

/// For a compare-and-swap: it stands for an atomic that computes.
#[inline(never)]
pub fn updates_float(context: &Context, pc: u64) -> bool {
    context.compiler != Compiler::Gcc && context.ask(pc, false, |swap| swap.function.updates_float(swap.index))
}

/// In the device library's `malloc` or `free`.
pub fn is_in_allocator(context: &Context, pc: u64) -> bool {
    let Some(program) = context.findings.locator.memory.program_at(pc) else { return false };
    program.code.symbol_at(pc - program.base).is_some_and(|symbol| symbol.name.starts_with("__ockl_dm_"))
}

/// What an access was in the source, as far as can be told.
#[derive(Clone, Copy)]
pub struct Meant {
    pub kind: Kind,
    /// The rule that this rests on, if the code alone does not show it.
    pub rule: Option<Rule>,
}

impl Inspector {
    /// `is_near`: the other side of the pair is in the same work-group.
    pub(super) fn meant(&mut self, check: &Races, pc: Option<u64>, kind: Kind, is_near: bool) -> Meant {
        let as_it_looks = Meant { kind, rule: None };
        let marked = match kind {
            Kind::Read => Kind::MarkedRead,
            Kind::Write | Kind::Agreed => Kind::MarkedWrite,
            Kind::Update => Kind::Exchange,
            _ => return as_it_looks,
        };
        let Some(pc) = pc else { return as_it_looks };
        let intent = *self.intents.entry(pc).or_insert_with(|| Intent::of(&check.context, pc));
        // A loop that reads a stale cache line for ever is a bug, however much it is meant to poll.
        let sees_stores = is_near || kind != Kind::Read || intent.bypasses_cache;
        match (intent.polling, intent.rule) {
            (Polling::Yes { invalidates }, _) if sees_stores || invalidates => Meant { kind: marked, rule: None },
            (_, Some(rule)) => Meant { kind: marked, rule: Some(rule) },
            (Polling::Unknown, None) if sees_stores && !self.has_moved(pc) && !check.is_strict => {
                Meant { kind: marked, rule: Some(Rule::UnoptimisedPoll) }
            }
            _ => as_it_looks,
        }
    }

    fn has_moved(&self, pc: u64) -> bool {
        self.sites.iter().any(|site| site.pc == pc && site.has_moved)
    }
}
