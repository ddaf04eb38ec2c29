//! Instructions that follow another too soon, with too few wait states between them.
//!
//! `isa::hazards` has the rules, and `analysis` finds the pairs in a kernel's code that break them on some path. Nearly
//! every kernel has none, and then its waves are not watched at all. Otherwise a wave that runs the first instruction of
//! such a pair is followed until the hazard is over, so only a path that it really takes gives a finding.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetrap_analysis::{Function, TooSoon};
use wavetrap_code::Compiler;
use wavetrap_isa::Target;
use wavetrap_isa::hazards::{Basis, Elapsed, Hazard, Issue, Rule};
use wavetrap_isa::op::{BranchIf, Control, Op};
use wavetrap_machine::{At, Flow, Instructions, Interest, Offer, Site, Wave};
use wavetrap_model::{Finding, FindingKind, Location, Related, counted};

use crate::checker::{Checker, State};
use crate::code::Place;
use crate::context::Context;
use crate::findings::Cause;
use crate::timeline::Stream;
use crate::{policy, registers};

/// The strict form: every rule that LLVM keeps, also where the manual asks for less, and in hand-written code.
pub const CAUTIOUS_HAZARDS: &str = "cautious-hazards";

/// A function in which a hazard may arise.
struct Suspect {
    function: Arc<Function>,
    issues: Vec<Issue>,
    pairs: Vec<TooSoon>,
}

/// What is remembered about a function.
#[derive(Clone, Default)]
struct Survey {
    suspect: Option<Arc<Suspect>>,
    instructions: usize,
    /// On the device: the addresses that it computes, and so may call.
    references: Arc<[u64]>,
}

impl Survey {
    fn of(Place { program, function, .. }: &Place) -> Survey {
        let repeats_accesses = program.code.settings().xnack == Some(true);
        let issues = function.issues();
        let pairs = function.hazards(&issues, |basis| basis != Basis::Replay || repeats_accesses);
        let is_code = |address: &&u64| program.code.section_at(**address).is_some_and(|it| it.is_executable);
        Survey {
            instructions: function.steps.len(),
            references: function.references.iter().filter(is_code).map(|address| program.base + address).collect(),
            suspect: (!pairs.is_empty()).then(|| Arc::new(Suspect { function: function.clone(), issues, pairs })),
        }
    }
}

/// The first instruction of some pairs.
struct Opener {
    suspect: Arc<Suspect>,
    step: usize,
    rules: Vec<&'static Rule>,
}

/// A hazard that a wave has begun.
pub struct Open {
    /// Of its [`Opener`].
    pc: u64,
    rule: &'static Rule,
    elapsed: Elapsed,
    /// The first step that is not counted in that.
    next_step: usize,
    has_jumped: bool,
}

pub struct Hazards {
    context: Arc<Context>,
    is_cautious: bool,
    /// By address on the device.
    openers: FxHashMap<u64, Opener>,
}

impl Checker for Hazards {
    const NAME: &str = "hazards";
    type Worker = ();
    type Group = ();
    type Wave = Vec<Open>;
    /// The instruction's address.
    type Summary = u64;
    type StretchSummary = ();

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Hazards {
        let is_cautious = context.is_on(CAUTIOUS_HAZARDS);
        let spares_errata = !is_cautious && !context.compiler.is_llvm();
        let mut openers = FxHashMap::default();
        let entry = context.dispatch.kernel.entry();
        let find_suspects = |context: &Context| suspects_from(context, context.dispatch.kernel.entry());
        let is_spared = context.is_on(Self::NAME) && context.compiler == Compiler::Gcc;
        if is_spared {
            context.excuse(policy::Rule::GccHazards);
        }
        let is_on = context.is_on(Self::NAME) && !is_spared;
        let suspects = if is_on { context.remember([entry, 0], find_suspects) } else { Vec::new() };
        for suspect in suspects {
            let is_wanted = |pair: &&TooSoon| is_cautious || pair.hazard.basis != Basis::Caution;
            for pair in suspect.pairs.iter().filter(is_wanted) {
                if spares_errata && pair.hazard.basis == Basis::Erratum {
                    context.excuse(policy::Rule::AssemblyErrata);
                    continue;
                }
                let pc = context.dispatch.kernel.program.base + suspect.function.steps[pair.first].address;
                let new = || Opener { suspect: suspect.clone(), step: pair.first, rules: Vec::new() };
                let rules = &mut openers.entry(pc).or_insert_with(new).rules;
                if !rules.iter().any(|&rule| std::ptr::eq(rule, pair.hazard.rule)) {
                    rules.push(pair.hazard.rule);
                }
            }
        }
        Hazards { context: context.clone(), is_cautious, openers }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        let is_wanted = is_sampled && !self.openers.is_empty();
        Interest {
            instructions: if is_wanted { Instructions::Effective } else { Instructions::None },
            ..Interest::default()
        }
    }

    fn summarize(site: &Site, _: &Wave) -> u64 {
        site.pc
    }

    fn start_wave(&self, open: &mut Vec<Open>, _: &Wave) {
        open.clear();
    }

    #[inline(never)]
    fn passes_stretch(&self, state: State<Self>, offer: &Offer, _: &()) -> bool {
        let opener = offer.stretch.sites.iter().position(|site| self.openers.contains_key(&site.pc));
        let doubted = if state.wave.is_empty() { opener } else { Some(0) };
        doubted.map(|position| offer.doubted.set(position)).is_none()
    }

    #[inline(never)]
    fn passes_instruction(&self, _: &(), open: &Vec<Open>, pc: &u64, _: u64) -> bool {
        open.is_empty() && !self.openers.contains_key(pc)
    }

    #[inline(never)]
    fn instruction(&self, state: State<Self>, at: At, _: &u64) -> Flow {
        self.follow(state.wave, at)
    }

    #[inline(never)]
    fn order(&self, state: State<Self>, at: At, _: Control) -> Flow {
        self.follow(state.wave, at)
    }
}

/// Among the function at `entry` and those that it can call, the nearest first.
fn suspects_from(context: &Context, entry: u64) -> Vec<Arc<Suspect>> {
    /// RCCL's kernels can call many millions, and decoding those takes minutes and tens of gigabytes.
    const MOST_CALLED_INSTRUCTIONS: usize = 250_000;
    let mut suspects = Vec::new();
    let mut seen = FxHashSet::from_iter([entry]);
    let mut open = VecDeque::from([entry]);
    let mut called = 0;
    while let Some(pc) = open.pop_front() {
        if called >= MOST_CALLED_INSTRUCTIONS {
            context.excuse(policy::Rule::ManyCallees);
            break;
        }
        let survey = context.ask(pc, Survey::default(), Survey::of);
        called += if pc == entry { 0 } else { survey.instructions };
        suspects.extend(survey.suspect);
        open.extend(survey.references.iter().filter(|&&pc| seen.insert(pc)));
    }
    suspects
}

impl Hazards {
    fn follow(&self, open: &mut Vec<Open>, at: At) -> Flow {
        let mut worst: Option<(u64, Hazard)> = None;
        open.retain_mut(|open| {
            let address = at.site.pc.wrapping_sub(self.context.dispatch.kernel.program.base);
            match self.openers[&open.pc].advance(open, address, takes_branch(at), self.is_cautious) {
                Ok(later) => later.map(|later| *open = later).is_some(),
                Err(_) if open.has_jumped && !self.is_cautious && self.context.compiler == Compiler::Triton => {
                    self.context.excuse(policy::Rule::TritonBranches);
                    false
                }
                Err(hazard) => {
                    if worst.is_none_or(|(_, known)| hazard.lacking() > known.lacking()) {
                        worst = Some((open.pc, hazard));
                    }
                    false
                }
            }
        });
        if let Some(opener) = self.openers.get(&at.site.pc) {
            let begin = |&rule| Open {
                pc: at.site.pc,
                rule,
                elapsed: Elapsed::default(),
                next_step: opener.step + 1,
                has_jumped: false,
            };
            open.extend(opener.rules.iter().map(begin));
        }
        worst.map_or(Flow::Continue, |(first, hazard)| self.report(at, first, hazard))
    }

    fn report(&self, at: At, first: u64, hazard: Hazard) -> Flow {
        let context = &self.context;
        let cause = Cause { kind: FindingKind::Hazard, pc: at.site.pc, detail: 0 };
        context.findings.record(cause, context.occurrence(at, None), |finding, _, is_example| {
            if is_example {
                describe_hazard(finding, &hazard, context.location(first), at.site.instruction.target);
            }
        })
    }
}

impl Opener {
    /// The wave has come to the instruction at `address`. Gives `None` if the hazard is over.
    fn advance(&self, open: &Open, address: u64, jumps: bool, is_cautious: bool) -> Result<Option<Open>, Hazard> {
        let Suspect { function, issues, .. } = &*self.suspect;
        let Some(step) = function.index_of(address).filter(|&step| step >= open.next_step) else { return Ok(None) };
        let first = &issues[self.step];
        let mut elapsed = open.elapsed;
        // Hints such as `s_nop` are not announced, but they lie just before this step.
        for next in &issues[open.next_step..=step] {
            if let Some(hazard) =
                open.rule.hazard(first, elapsed, next).filter(|it| is_cautious || it.basis != Basis::Caution)
            {
                return Err(hazard);
            }
            let Some(later) = open.rule.after(first, elapsed, next) else { return Ok(None) };
            elapsed = later;
        }
        let own = &function.steps[step];
        let next_step =
            if jumps || !own.falls_through() || own.is_untraceable() { own.jumps_to } else { Some(step + 1) };
        Ok(next_step.map(|next_step| Open {
            elapsed,
            next_step,
            has_jumped: open.has_jumped || next_step != step + 1,
            ..*open
        }))
    }
}

/// Whether the instruction is a conditional branch that the wave is about to take.
fn takes_branch(At { wave, site, .. }: At) -> bool {
    match site.op {
        Op::Control(Control::Branch(BranchIf::Scc(value))) => wave.scc() == value,
        Op::Control(Control::Branch(BranchIf::VccZero(is_zero))) => (wave.vcc() == 0) == is_zero,
        Op::Control(Control::Branch(BranchIf::ExecZero(is_zero))) => (wave.exec() == 0) == is_zero,
        _ => false,
    }
}

/// For a finding at the second instruction.
pub fn describe_hazard(finding: &mut Finding, hazard: &Hazard, first: Location, target: Target) {
    let subject = match hazard.register {
        Some((register, is_written)) => {
            let verb = if is_written { "overwritten" } else { "read" };
            format!("{} is {verb}", registers::name_of(register))
        }
        None => "this instruction comes".into(),
    };
    finding.message = format!("{subject} too soon after {}: {} is missing", hazard.rule.reason, hazard.remedy(target));
    finding.related =
        vec![Related { message: "it follows this instruction".into(), location: first, ..Related::default() }];
    let states = hazard.wait_states().map(|(needed, elapsed)| {
        format!("{target} needs {} between the two, and has {elapsed}", counted(needed.into(), "wait state"))
    });
    let basis = match hazard.basis {
        Basis::Manual => None,
        Basis::Replay => Some("this matters only with XNACK on; code that is built for `xnack-` may do it"),
        Basis::Erratum => Some("LLVM keeps this rule, and AMD's manual says nothing about it"),
        Basis::Caution => Some("LLVM keeps this rule, although AMD's manual does not ask for it"),
    };
    finding.notes = states.into_iter().chain(basis.map(String::from)).collect();
}
