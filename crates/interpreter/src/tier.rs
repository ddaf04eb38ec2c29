//! Hands hot code to the compiler, runs what comes back, and drops it when its assumptions keep failing.

use wavetrap_compiler::{Assumption, Continuation, Frame, Line, Liveness, Pattern, Request, compile};
use wavetrap_isa::op::{Op, Space};
use wavetrap_machine::{AddressSpace, Chunk, Interest, Site, Wave};

use crate::code::{Context, Entry, Next, Station, Uop};
use crate::simd;

/// An access is sampled at this interval. It is odd, so that every wave of a work-group gets its turn.
const SAMPLE_INTERVAL: u32 = 11;
const MOST_SAMPLES: u32 = 40;
/// A pattern needs this many, so the first executions are all sampled.
const FEWEST_SAMPLES: u32 = 2;
/// What compiling costs however short the run, in instructions of a long one.
const FIXED_COST: u64 = 16;
/// Code is judged after so many failures, and twice as many for each time that it was compiled before.
const PATIENCE: u32 = 32;
/// The first waves of a dispatch find the allocation cache empty, which says nothing about the code.
const WARM_UP_INSTRUCTIONS: u64 = 1 << 11;
/// An access whose pattern has failed is sampled afresh, but only so often.
const STRIKES_FOR_AN_ACCESS: u8 = 3;

/// The handler before an instruction at which a run can start.
pub(crate) fn enter(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let track = uop.track();
    let Some(entry) = &track[0].entry else { return uop.next() };
    // SAFETY: nothing changes the code until it has returned.
    let Some((code, frame)) = unsafe { &*entry.code.get() }.as_ref().zip(context.state.code.frame.as_mut()) else {
        if !entry.is_declined.get() {
            warm_up(wave, track, entry, context);
        }
        return uop.run_next(wave, context);
    };
    let room = context.chain_limit.saturating_sub(context.executed);
    frame.room = room;
    // SAFETY: it was compiled for this cache's kernel and CPU, and its hints are in this block.
    let exit = unsafe { code.run(wave, context.group, context.core, frame) };
    let looped = room - frame.room;
    context.executed += looped;
    context.core.compiled += looped + u64::from(exit.lines);
    // A short loop has some sixteen instructions.
    entry.runs.set(entry.runs.get().saturating_add(1 + looped as u32 / 16));
    if exit.failure != Assumption::None && context.core.executed + context.executed > WARM_UP_INSTRUCTIONS {
        let doubted = if exit.failure == Assumption::Accepted { frame.doubted } else { 0 };
        note_failure(track, entry, exit.failure, usize::from(exit.failed_line) + doubted);
    }
    Next::at(exit.continuation).run(wave, context)
}

/// The handler after a vector access.
pub(crate) fn sample(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let station = &uop.track()[0];
    let executions = station.executions.get();
    if executions < SAMPLE_INTERVAL * MOST_SAMPLES {
        station.executions.set(executions + 1);
        if executions < FEWEST_SAMPLES || executions.is_multiple_of(SAMPLE_INTERVAL) {
            add_sample(wave, station, context);
        }
    }
    uop.run_next(wave, context)
}

#[cold]
fn add_sample(wave: &Wave, station: &Station, context: &Context) {
    let located = &context.state.located;
    let is_lds = matches!(station.decoded().site.op, Op::Memory(op) if op.space == Space::Lds);
    let space = if is_lds { AddressSpace::Lds } else { AddressSpace::Global };
    let mut vote = station.vote.borrow_mut();
    match wave.exec() {
        0 => {}
        lanes if (lanes, space) == (located.lanes, located.space) => {
            vote.get_or_insert_default().add(Chunk::lanes(&located.offsets), lanes);
        }
        _ => vote.get_or_insert_default().add_irregular(),
    }
}

fn restart_counts(entry: &Entry) {
    entry.runs.set(0);
    entry.partial_runs.set(0);
    entry.failures.set(0);
}

#[inline(never)]
fn warm_up(wave: &Wave, track: &[Station], entry: &Entry, context: &mut Context) {
    let runs = entry.runs.get() + 1;
    entry.runs.set(runs);
    entry.partial_runs.set(entry.partial_runs.get() + u32::from(wave.exec().count_ones() as usize != wave.lanes()));
    let length = track.len() as u64;
    let is_hot = |hot: u32| u64::from(runs) * length > u64::from(hot) * (length + FIXED_COST);
    if runs > FEWEST_SAMPLES && context.core.options.compile_after.is_some_and(is_hot) {
        compile_run(wave, track, entry, context);
    }
}

fn has_full_exec(entry: &Entry) -> bool {
    if 16 * entry.partial_runs.get() > entry.runs.get() {
        entry.is_partial.set(true);
    }
    !entry.is_partial.get()
}

fn pattern_of(station: &Station, lanes: usize) -> Option<Pattern> {
    match station.decoded().site.op {
        _ if station.strikes.get() >= STRIKES_FOR_AN_ACCESS => None,
        Op::Memory(op) if op.is_scalar() => Some(Pattern::UNIFORM),
        _ => station.vote.borrow().as_ref()?.winner(lanes),
    }
}

#[cold]
fn compile_run(wave: &Wave, track: &[Station], entry: &Entry, context: &mut Context) {
    let stations = &track[..track.len() - 1];
    let stations = &stations[..stations.iter().position(|it| it.is_doubted.get()).unwrap_or(stations.len())];
    let mut is_full = true;
    let mut lines = Vec::new();
    for station in stations {
        is_full = station.entry.as_ref().map_or(is_full, has_full_exec);
        lines.push(Line {
            site: &station.decoded().site,
            mode: station.mode,
            has_full_exec: is_full,
            is_unusual: station.strikes.get() > 0,
            pattern: pattern_of(station, wave.lanes()),
            rest_of_stretch: station.rest_of_stretch,
            hint: station.access.hint(),
        });
    }
    let core = &*context.core;
    let cache = &mut context.state.code;
    let start = track[0].decoded().site.pc;
    let sees_all_registers = |interest: &Interest| *interest != Interest::default() && !interest.stretches;
    let is_watched = core.observers.interests.iter().any(sees_all_registers);
    let drops_dead = core.options.drops_dead_registers && !is_watched && !track[0].mode.is_indexing();
    if drops_dead && !cache.liveness.sees_ahead_of(start) {
        let decode = |pc| Site::decode(0, &core.allocations.memory, &core.dispatch.kernel, pc).ok();
        cache.liveness = Liveness::ahead_of(start, wave.file, decode);
    }
    let liveness = drops_dead.then_some(&cache.liveness);
    let continuation = |it: &Station| Continuation { usual: it.uop.bookmark(), accepted: it.accepted.bookmark() };
    let code = compile(&Request {
        lines: &lines,
        continuations: &track.iter().map(continuation).collect::<Vec<_>>(),
        file: wave.file,
        simd: core.options.simd,
        liveness,
        makes_offers: entry.makes_offers,
        mover: simd::mover(),
    });

    // The entries within the run are cold from now on.
    let covered = &track[..code.as_ref().map_or(1, |code| code.lines.max(1))];
    covered.iter().filter_map(|station| station.entry.as_ref()).for_each(restart_counts);
    cache.frame.get_or_insert_with(Frame::new);
    entry.compilations.set(entry.compilations.get() + 1);
    entry.is_declined.set(code.is_none());
    // SAFETY: there was no code, so none is running.
    unsafe { *entry.code.get() = code };
}

/// A load is first left to the interpreter, which lets a run go on up to it.
fn doubt(station: &Station) {
    let is_planned =
        matches!(station.decoded().site.op, Op::Memory(_)) && station.strikes.get() < STRIKES_FOR_AN_ACCESS;
    if is_planned { station.strikes.set(STRIKES_FOR_AN_ACCESS) } else { station.is_doubted.set(true) }
}

#[cold]
fn note_failure(track: &[Station], entry: &Entry, assumption: Assumption, line: usize) {
    let failures = entry.failures.get() + 1;
    entry.failures.set(failures);
    if failures < PATIENCE << entry.compilations.get().min(12) {
        return;
    }
    // A failure costs as much as several runs gain.
    if 8 * failures > entry.runs.get() {
        let culprit = &track[line];
        if assumption == Assumption::FullExec {
            let earlier = track[..=line].iter().rev().find_map(|station| station.entry.as_ref());
            earlier.unwrap_or(entry).is_partial.set(true);
        } else if assumption == Assumption::Accepted {
            doubt(culprit);
        } else {
            culprit.strikes.set(culprit.strikes.get().saturating_add(1));
        }
        for station in track {
            station.executions.set(0);
            station.vote.take();
        }
        // SAFETY: the code has returned.
        unsafe { *entry.code.get() = None };
    }
    restart_counts(entry);
}
