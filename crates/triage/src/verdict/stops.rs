//! Waves that were stopped: by a debugger, a check, a trap or an exception.

use wavetrap_isa::Listed;
use wavetrap_isa::op::{Control, Op};
use wavetrap_model::{EventKind, FindingKind, Source, State, StopReason};

use super::{CAPTURE_WITH_AGENT, Case, Cause, Verdict, describe_event};
use crate::words::place;

fn stop_reason(case: &Case) -> Option<StopReason> {
    case.snapshot.stop.as_ref().map(|stop| stop.reason)
}

pub(super) fn breakpoint(case: &Case) -> Option<Verdict> {
    let waves = case.waves_in(State::Breakpoint);
    let has_failure = case.states.iter().any(|&state| state < State::Breakpoint) || !case.snapshot.faults.is_empty();
    let is_the_stop = stop_reason(case).map_or(waves.is_some(), |reason| reason == StopReason::Breakpoint);
    (is_the_stop && !has_failure).then(|| match waves {
        Some(waves) => Verdict::new(
            Cause::Breakpoint,
            format!("{} at a breakpoint {}", waves.with_verb("is", "are"), waves.whereabouts()),
        )
        .about(&waves),
        None => Verdict::new(Cause::Breakpoint, "stopped at a breakpoint"),
    })
}

/// An overflow spoils return addresses and saved registers, so whatever ends the kernel after one is its effect.
pub(super) fn stack_overflow(case: &Case) -> Option<Verdict> {
    let findings = &case.snapshot.findings;
    let overflow = findings.iter().find(|finding| finding.kind == FindingKind::StackOverflow)?;
    let (state, effect) = match stop_reason(case)? {
        StopReason::IllegalInstruction => (State::IllegalInstruction, "met an illegal instruction"),
        StopReason::Fault => (State::MemoryFault, "hit a memory fault"),
        StopReason::Trap => (State::Trapped, "trapped"),
        StopReason::Deadlock => (State::Spinning, "got stuck"),
        _ => return None,
    };
    let waves = case.waves_in(state)?;
    let message = format!("the stack overflowed at {}: {}", place(&overflow.location), overflow.message);
    let later = format!("{} {}", waves.with_verb(effect, effect), waves.whereabouts());
    let is_at_overflow = waves.largest.location.pc == overflow.location.pc;
    let evidence = (!is_at_overflow).then(|| format!("after that, {later}; what was saved past the stack is lost"));
    let step = "recurse less deeply, or give each work-item more stack: `--stack` for `launch`, \
        or hipLimitStackSize in a HIP program";
    let verdict = Verdict::new(Cause::StackOverflow, message).because(evidence).next(step).about(&waves);
    // A trap or a hang may have a cause of its own.
    Some(verdict.certain_if(matches!(state, State::IllegalInstruction | State::MemoryFault)))
}

pub(super) fn illegal_instruction(case: &Case) -> Option<Verdict> {
    let waves = case.waves_in(State::IllegalInstruction)?;
    let message = format!("{} an illegal instruction {}", waves.with_verb("met", "met"), waves.whereabouts());
    let step = "check that the code was built for this chip, and that no wild jump or stray store led there";
    Some(Verdict::new(Cause::IllegalInstruction, message).because(waves.instruction()).next(step).about(&waves))
}

pub(super) fn trap(case: &Case) -> Option<Verdict> {
    let waves = case.waves_in(State::Trapped)?;
    let location = &waves.largest.location;
    let trap = location.instruction.as_deref().and_then(Listed::of).filter(|it| it.op == Op::Control(Control::Trap));
    let meaning = match trap.and_then(|trap| trap.immediate) {
        Some(2) => Some("`s_trap 2` is what a failed assert, abort() and __builtin_trap() compile to".into()),
        Some(3) => Some("`s_trap 3` is __builtin_debugtrap()".into()),
        _ => waves.instruction(),
    };
    let assertion = case.snapshot.events.iter().find(|event| event.message.contains("ssertion"));
    let mut traps = case.snapshot.findings.iter().filter(|finding| finding.kind == FindingKind::Trap);
    // A sanitizer's finding may lie at the branch that led to the trap.
    let failed = traps.find(|it| {
        it.location.pc == location.pc && it.message.starts_with("assertion") || it.message.starts_with("the sanitizer")
    });
    let meaning = failed.map(|finding| finding.message.clone()).or(meaning);
    let message = format!("{} a trap or a failed assert {}", waves.with_verb("hit", "hit"), waves.whereabouts());
    let mut verdict =
        Verdict::new(Cause::Trap, message).because(meaning).because(assertion.map(describe_event)).about(&waves);
    verdict.next_steps.extend(case.source_step(&waves));
    let example = waves.largest.example;
    Some(verdict.next(format!(
        "read the condition that leads there; `--wave {example} --register all` shows what the active lanes held"
    )))
}

/// The emulator stopped for a finding that no wave's state shows.
pub(super) fn finding(case: &Case) -> Option<Verdict> {
    let reason = stop_reason(case).filter(|_| case.snapshot.source == Source::Emulator)?;
    let kind = match reason {
        StopReason::Finding => Cause::Finding,
        StopReason::Fault => Cause::MemoryFault,
        StopReason::Trap => Cause::Trap,
        StopReason::IllegalInstruction => Cause::IllegalInstruction,
        _ => return None,
    };
    let held = case.waves_in(State::AtFinding);
    let findings = &case.snapshot.findings;
    let at_pc = findings
        .iter()
        .find(|finding| held.as_ref().is_some_and(|held| held.largest.location.pc == finding.location.pc));
    let Some(finding) = at_pc.or(findings.first()) else {
        return Some(Verdict::new(kind, "the kernel was stopped"));
    };
    let kind = match finding.kind {
        FindingKind::OutOfBounds | FindingKind::UseAfterFree | FindingKind::StackOverflow => Cause::MemoryFault,
        FindingKind::BarrierDivergence => Cause::Barrier,
        _ => kind,
    };
    let verdict = Verdict::new(kind, format!("{}, at {}", finding.message, place(&finding.location)));
    Some(held.iter().fold(verdict, Verdict::about))
}

/// The driver or the runtime reported a wave's exception, and did not say which wave.
pub(super) fn logged_exception(case: &Case) -> Option<Verdict> {
    let kinds = [
        (EventKind::IllegalInstruction, Cause::IllegalInstruction, "a wave met an illegal instruction"),
        (
            EventKind::MemoryViolation,
            Cause::MemoryFault,
            "a wave made an illegal memory access, at an address that was not logged",
        ),
        (EventKind::Trap, Cause::Trap, "a wave hit a trap, a failed assert or another exception"),
    ];
    let (event, kind, message) =
        kinds.into_iter().find_map(|(event, kind, message)| Some((case.event(event)?, kind, message)))?;
    Some(Verdict::new(kind, message).because([describe_event(event)]).next(CAPTURE_WITH_AGENT))
}

pub(super) fn exception(case: &Case) -> Option<Verdict> {
    let waves = case.waves_in(State::Exception)?;
    let message = format!("{} stopped by an exception {}", waves.with_verb("was", "were"), waves.whereabouts());
    let is_fatal = case.real_waves().any(|(wave, _)| wave.registers.is_fatally_halted());
    let fatal = is_fatal.then(|| {
        "FATAL_HALT is set: the hardware stops a wave so after an error \
        that no trap handler takes, most often a page fault"
            .into()
    });
    let detail = case
        .snapshot
        .stop
        .as_ref()
        .and_then(|stop| stop.detail.as_ref())
        .map(|detail| format!("the debugger reports {detail}"));
    let verdict = Verdict::new(Cause::Exception, message).because(fatal).because(detail).because(waves.instruction());
    Some(
        verdict
            .next("give wavetrap the output of `sudo dmesg` too, which has the address of a page fault")
            .about(&waves),
    )
}
