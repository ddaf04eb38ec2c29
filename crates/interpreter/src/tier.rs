//! Hands hot code to the compiler, runs what comes back, and drops it when its assumptions keep failing.

use std::sync::Arc;

use wavetrap_compiler::{
    Addresses, Answer, Assumption, Compiled, Continuation, Frame, Line, Pattern, Request, Successor, is_candidate,
};
use wavetrap_isa::op::{Op, Space};
use wavetrap_machine::{AddressSpace, Chunk, Interest, Site, Wave};

use crate::code::{CodeCache, Context, Entry, Next, Station, Uop, block_key, follows_in_block};
use crate::simd;

/// An access is sampled at this interval. It is odd, so that every wave of a work-group gets its turn.
const SAMPLE_INTERVAL: u32 = 3;
const MOST_SAMPLES: u32 = 32;
/// A pattern needs this many, so the first executions are all sampled.
const FEWEST_SAMPLES: u32 = 2;
/// What compiling costs however short the run, in instructions of a long one.
const FIXED_COST: u64 = 16;
/// In instructions.
const LOOK_FOR_LIVENESS: usize = 768;
/// A run counts once more for each time that the grid has so many work-groups left for each that the worker has started.
const LARGE_GRID: u64 = 8;
const MOST_WEIGHT: u64 = 10;
/// Code is judged after so many failures, and twice as many for each time that it was compiled before.
const PATIENCE: u64 = 32;
/// The first waves of a dispatch find the allocation cache empty, which says nothing about the code.
const WARM_UP_INSTRUCTIONS: u64 = 1 << 11;
/// An access whose pattern has failed is sampled afresh. Next it is taken as scattered, and then it is interpreted.
const STRIKES_FOR_AN_ACCESS: u8 = 3;

/// The handler before an instruction at which a run can start.
pub(crate) fn enter(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Some(entry) = &uop.track()[0].entry else { return uop.next() };
    let Some((code, frame)) = entry.code().zip(context.state.code.frame.as_mut()) else {
        if !entry.is_declined.get() {
            warm_up(wave, uop, entry, context);
        }
        return uop.run_next(wave, context);
    };
    let room = context.chain_limit.saturating_sub(context.executed);
    frame.room = room;
    // SAFETY: it was compiled for this cache's kernel and CPU, and its hints and doors are in this cache.
    let exit = unsafe { code.run(wave, context.group, context.core, frame) };
    let before_last_run = room - frame.room;
    context.executed += before_last_run;
    context.core.compiled += before_last_run + u64::from(exit.lines);
    if exit.failure != Assumption::None && context.core.executed + context.executed > WARM_UP_INSTRUCTIONS {
        let doubted = if exit.failure == Assumption::Accepted { frame.doubted } else { 0 };
        let line = usize::from(exit.failed_line) + doubted;
        note_failure(Next::at(frame.failed_run).uop().track(), exit.failure, line, &mut context.state.code.dropped);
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
        _ => vote.get_or_insert_default().add_stray(),
    }
}

fn restart_counts(entry: &Entry) {
    entry.door.runs.set(0);
    entry.partial_runs.set(0);
    entry.failures.set(0);
}

#[inline(never)]
fn warm_up(wave: &Wave, uop: &Uop, entry: &Entry, context: &mut Context) {
    let runs = entry.door.runs.get() + 1;
    entry.door.runs.set(runs);
    entry.partial_runs.set(entry.partial_runs.get() + u64::from(wave.exec().count_ones() as usize != wave.lanes()));
    let length = uop.track().len() as u64;
    // What the first few work-groups of a large grid run, the others will run too.
    let core = &*context.core;
    let is_known_hot = entry.compilations.get() > 0;
    let weight = core.groups_left / (LARGE_GRID * core.groups_started + 1);
    let weight = if is_known_hot { MOST_WEIGHT } else { (1 + weight).min(MOST_WEIGHT) };
    let is_hot = |hot: u32| weight * runs * length > u64::from(hot) * (length + FIXED_COST);
    if runs > FEWEST_SAMPLES.into() && context.core.options.compile_after.is_some_and(is_hot) {
        compile_run(wave, uop, entry, context);
    }
}

fn has_full_exec(entry: &Entry) -> bool {
    if 16 * entry.partial_runs.get() > entry.door.runs.get() {
        entry.is_partial.set(true);
    }
    !entry.is_partial.get()
}

fn addresses_of(station: &Station, lanes: usize) -> Option<Addresses> {
    let strikes = station.strikes.get();
    let vote = station.vote.borrow();
    let outcome = || vote.as_ref()?.outcome(lanes);
    let has_failed_guess = strikes > 0 && vote.as_ref().is_some_and(|vote| vote.has_unseen_lanes(lanes));
    match station.decoded().site.op {
        _ if strikes >= STRIKES_FOR_AN_ACCESS => None,
        Op::Memory(op) if op.is_scalar() => Some(Addresses::Pattern(Pattern::UNIFORM)),
        _ if has_failed_guess || strikes == STRIKES_FOR_AN_ACCESS - 1 => outcome().map(|_| Addresses::Scattered),
        _ => outcome(),
    }
}

fn successor_of<'a>(station: &Station, target: u64, cache: &'a CodeCache) -> Option<Successor<'a>> {
    let door = &cache.first_entry(block_key(target, station.mode.0))?.door;
    Some(Successor { door, instructions: u32::from(station.position) + 1 })
}

#[cold]
fn compile_run(wave: &Wave, uop: &Uop, entry: &Entry, context: &mut Context) {
    let track = uop.track();
    let stations = &track[..track.len() - 1];
    let stations = &stations[..stations.iter().position(|it| it.is_doubted.get()).unwrap_or(stations.len())];
    let core = &*context.core;
    let cache = &mut context.state.code;
    let start = track[0].decoded().site.pc;
    let sees_all_registers = |interest: &Interest| *interest != Interest::default() && !interest.takes_stretches();
    let is_watched = core.observers.interests.iter().any(sees_all_registers);
    let drops_dead = core.options.drops_dead_registers && !is_watched && !track[0].mode.is_indexing();
    if drops_dead {
        let decode = |pc| Site::decode(0, &core.allocations.memory, &core.dispatch.kernel, pc).ok().map(Arc::new);
        let site_at = |pc| cache.sites.get(&pc).map(|known| known.site.clone()).or_else(|| decode(pc));
        cache.liveness.look_ahead(start, LOOK_FOR_LIVENESS, wave.file, site_at);
        cache.rows_read_at_start = cache.liveness.rows_in_use(core.dispatch.kernel.entry(), wave.file.rows);
    }
    let mut is_full = true;
    let mut lines = Vec::new();
    for station in stations {
        is_full = station.entry.as_ref().map_or(is_full, has_full_exec);
        let site = &station.decoded().site;
        lines.push(Line {
            site,
            mode: station.mode,
            has_full_exec: is_full,
            is_unusual: station.strikes.get() > 0,
            addresses: addresses_of(station, wave.lanes()),
            rest_of_stretch: station.rest_of_stretch,
            is_counted: entry.makes_offers && core.observers.counts(site.pc),
            hint: &station.access.uop().hint,
            successor: site.instruction.encoded.branch_target(site.pc).and_then(|pc| successor_of(station, pc, cache)),
        });
    }
    let following = stations.last().and_then(|last| {
        let site = &last.decoded().site;
        successor_of(last, site.next_pc(), cache).filter(|_| !follows_in_block(site, site.next_pc()))
    });
    let liveness = drops_dead.then_some(&cache.liveness);
    let continuation = |it: &Station| Continuation { usual: it.uop.bookmark(), accepted: it.accepted.bookmark() };
    let answer = context.state.library.code_for(&Request {
        name: std::ptr::from_ref(uop).expose_provenance(),
        door: &entry.door,
        lines: &lines,
        continuations: &track.iter().map(continuation).collect::<Vec<_>>(),
        following,
        file: wave.file,
        simd: core.options.simd,
        liveness,
        makes_offers: entry.makes_offers,
        mover: simd::mover(),
    });
    let code = match answer {
        Answer::Code(code) => Some(code),
        Answer::Declined => None,
        Answer::Later => return postpone(stations, &lines),
    };

    // The entries within the run are cold from now on.
    let covered = &track[..code.as_ref().map_or(1, |code| code.lines.max(1))];
    covered.iter().filter_map(|station| station.entry.as_ref()).for_each(restart_counts);
    cache.frame.get_or_insert_with(Frame::new);
    entry.compilations.set(entry.compilations.get() + 1);
    entry.is_declined.set(code.is_none());
    // SAFETY: there was no code, so none is running.
    unsafe { entry.set_code(code) };
}

/// Another worker is compiling the run. This one goes on, and may compile the next meanwhile.
fn postpone(stations: &[Station], lines: &[Line]) {
    let may_be_covered =
        |line: &&Line| is_candidate(line.site) && (line.addresses.is_some() || !matches!(line.site.op, Op::Memory(_)));
    let covered = lines.iter().take_while(may_be_covered).count().max(1);
    for entry in stations.iter().take(covered).filter_map(|station| station.entry.as_ref()) {
        entry.door.runs.update(|runs| runs / 2);
        entry.partial_runs.update(|runs| runs / 2);
    }
}

/// A load is first left to the interpreter, which lets a run go on up to it.
fn doubt(station: &Station) {
    let is_planned =
        matches!(station.decoded().site.op, Op::Memory(_)) && station.strikes.get() < STRIKES_FOR_AN_ACCESS;
    if is_planned { station.strikes.set(STRIKES_FOR_AN_ACCESS) } else { station.is_doubted.set(true) }
}

#[cold]
fn note_failure(track: &[Station], assumption: Assumption, line: usize, dropped: &mut Vec<Compiled>) {
    let Some(entry) = &track[0].entry else { return };
    let failures = entry.failures.get() + 1;
    entry.failures.set(failures);
    if failures < PATIENCE << entry.compilations.get().min(12) {
        return;
    }
    // A failure costs as much as several runs gain.
    if 8 * failures > entry.door.runs.get() {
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
        dropped.extend(unsafe { entry.set_code(None) });
    }
    restart_counts(entry);
}
