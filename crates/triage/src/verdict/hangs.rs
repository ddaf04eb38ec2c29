//! Waves that nothing has stopped, and that get nowhere.

use std::collections::{HashMap, HashSet};

use wavetrap_isa::{Encoding, Listed};
use wavetrap_model::{EventKind, Source, State, StopReason, Wave};

use super::progress::{Progress, SAMPLE_AGAIN};
use super::{Case, Cause, Verdict};
use crate::state::accesses_in_flight;
use crate::words::place;
use wavetrap_model::counted;

fn is_deadlocked(case: &Case) -> bool {
    case.snapshot.stop.as_ref().is_some_and(|stop| stop.reason == StopReason::Deadlock)
}

/// Whether something beside the waves' places shows that they are stuck.
fn is_stuck(case: &Case, progress: Option<&Progress>) -> bool {
    is_deadlocked(case) || progress.is_some_and(Progress::is_none)
}

/// What the waves of one work-group have in common.
fn workgroup(wave: &Wave) -> Option<(u32, [u32; 5])> {
    let by_hardware = || {
        let [xcc, se, sh, cu, ..] = wave.slot?.levels().map(u32::from);
        Some([xcc, se, sh, cu, wave.registers.workgroup_slot()?])
    };
    Some((wave.part, wave.workgroup.map(|[x, y, z]| [u32::MAX, 0, x, y, z]).or_else(by_hardware)?))
}

pub(super) fn barrier(case: &Case, progress: Option<&Progress>) -> Option<Verdict> {
    let waiting = case.waves_in(State::AtBarrier)?;
    let held: HashSet<_> =
        case.real_waves().filter(|&(_, state)| state == State::AtBarrier).map(|(wave, _)| workgroup(wave)).collect();
    // The waves that the barrier waits for, by group and state.
    let mut absent = HashMap::<(usize, State), u64>::new();
    for (position, group) in case.groups.iter().enumerate() {
        for (wave, state) in group.waves.iter().map(|&index| (&case.snapshot.waves[index], case.states[index])) {
            if !matches!(state, State::AtBarrier | State::Torn) && held.contains(&workgroup(wave)) {
                *absent.entry((position, state)).or_default() += wave.count();
            }
        }
    }
    let main = absent
        .iter()
        .min_by_key(|&(&(position, state), &count)| (state != State::Spinning, u64::MAX - count, position, state));
    let main = main.map(|(&(position, state), _)| (&case.groups[position], state));
    let never_comes = main.is_some_and(|(group, state)| {
        state == State::Spinning && group.endless.as_ref().is_some_and(|found| found.polls.is_none())
    });
    let is_proven = never_comes || is_stuck(case, progress);
    // In a healthy kernel waves wait at barriers all the time, but the others are then spread over the code.
    let is_typical = main.is_some_and(|(_, state)| state == State::Spinning)
        || 2 * waiting.count >= case.real_count() && absent.len() <= 3;
    let is_moving = progress.is_some_and(Progress::is_clear) || case.snapshot.source == Source::Emulator;
    (is_proven || is_typical && !is_moving).then_some(())?;

    let mut message = format!("{} at a barrier {}", waiting.with_verb("waits", "wait"), waiting.whereabouts());
    let mut verdict = Verdict::new(Cause::Barrier, "").certain_if(is_proven).about(&waiting);
    if let Some((group, state)) = main {
        let count: u64 = absent.values().sum();
        message += &format!(", which {} never reach{}", counted(count, "other"), if count == 1 { "es" } else { "" });
        verdict.evidence.push(format!(
            "the barrier waits for {} at {}, {state}",
            counted(absent[&(group.number - 1, state)], "wave"),
            place(&group.location)
        ));
        verdict.evidence.extend(
            group
                .endless
                .iter()
                .filter(|_| state == State::Spinning)
                .map(|found| format!("the loop there {}", found.reason())),
        );
        verdict.groups.insert(0, group.number);
        verdict =
            verdict.next(format!("look at group {}: every wave of a work-group must reach the barrier", group.number));
    } else {
        verdict.evidence.push("no other wave of their work-groups is listed: the scan may have missed some".into());
        verdict = verdict.next("check that the barrier is not under a condition that differs within a work-group");
    }
    verdict.evidence.extend(progress.map(Progress::describe));
    verdict.next_steps.extend((!is_proven).then(|| SAMPLE_AGAIN.into()));
    Some(Verdict { message, ..verdict })
}

pub(super) fn endless_loop(case: &Case, progress: Option<&Progress>) -> Option<Verdict> {
    let Some(waves) = case.waves_in(State::Spinning) else { return circling(case, progress?) };
    let found = waves.largest.endless.as_ref();
    let is_polling = found.is_some_and(|found| found.polls.is_some());
    let is_proven = is_stuck(case, progress) || !is_polling;
    // Waves that poll while others work may only be waiting their turn.
    let others_work = case.waves_in(State::Running).is_some_and(|running| running.count > waves.count);
    if !is_proven && progress.map_or(others_work, Progress::is_clear) {
        return None;
    }
    let what = if is_polling { "a loop that polls memory," } else { "an endless loop" };
    let message = format!("{} in {what} {}", waves.with_verb("spins", "spin"), waves.whereabouts());
    let proof = found.map(|found| match found.instructions {
        1 => format!(
            "`{}` branches to itself; the loop {}",
            waves.largest.location.instruction.as_deref().unwrap_or("it"),
            found.reason()
        ),
        count => format!("the loop of {count} instructions from {} {}", found.start, found.reason()),
    });
    let load = found.and_then(|found| Listed::of(found.polls.as_deref()?));
    let step = if load.is_some_and(|load| load.encoding == Encoding::Ds) {
        "the value is in LDS, so find which wave of the same work-group should write it"
    } else if is_polling || found.is_none() {
        "find who should write the value: a work-group that cannot start while these fill the chip, \
            another rank, or the host"
    } else {
        "check the loop's exit condition, and the values that it starts with"
    };
    let mut verdict = Verdict::new(Cause::EndlessLoop, message)
        .certain_if(is_proven)
        .because(proof)
        .because(progress.map(Progress::describe))
        .next(step);
    verdict.next_steps.extend(case.source_step(&waves));
    Some(verdict.about(&waves))
}

/// The same waves go round one stretch of code, and either their registers stand still or their job timed out.
fn circling(case: &Case, progress: &Progress) -> Option<Verdict> {
    let has_timed_out = case.event(EventKind::RingTimeout).is_some();
    (progress.is_circling() && (progress.registers_changed == Some(false) || has_timed_out)).then_some(())?;
    let group = case.groups.first()?;
    let message =
        format!("the same {} go round a loop at {}", counted(case.real_count(), "wave"), place(&group.location));
    let verdict = Verdict::new(Cause::EndlessLoop, message).certain_if(false).because([progress.describe()]);
    Some(Verdict {
        groups: vec![group.number],
        ..verdict.next("check the loop's exit condition; `--full-shader` shows all of it")
    })
}

pub(super) fn waiting_on_memory(case: &Case, progress: Option<&Progress>) -> Option<Verdict> {
    let waves = case.waves_in(State::WaitingOnMemory)?;
    let is_held = |(wave, state): &(&Wave, State)| {
        *state == State::WaitingOnMemory && wave.halted == Some(true) && accesses_in_flight(wave) > 0
    };
    let held = case.real_waves().filter(is_held).count() as u64;
    let has_timed_out = case.event(EventKind::RingTimeout).is_some();
    let is_likely =
        progress.is_none() && (2 * held > case.real_count() || has_timed_out && 2 * waves.count > case.real_count());
    let is_proven = progress.is_some_and(Progress::is_none);
    (case.snapshot.source != Source::Emulator && (is_proven || is_likely)).then_some(())?;
    let message =
        format!("{} waiting on memory that does not answer, {}", waves.with_verb("is", "are"), waves.whereabouts());
    let in_flight = (held > 0).then(|| {
        format!("accesses complete while a wave is halted, yet they are still in flight in {}", counted(held, "wave"))
    });
    let verdict = Verdict::new(Cause::WaitingOnMemory, message)
        .certain_if(is_proven)
        .because(waves.instruction())
        .because(in_flight);
    let step = "give wavetrap the output of `sudo dmesg` too: an access to an unmapped page is \
        retried for ever, and the log has its address";
    Some(verdict.because(progress.map(Progress::describe)).next(step).about(&waves))
}

pub(super) fn deadlock(case: &Case) -> Option<Verdict> {
    is_deadlocked(case).then(|| Verdict::new(Cause::Deadlock, "no wave can make progress"))
}
