//! A dispatch's history. Going backwards is checkpoints and replay.
//!
//! Time is the count of wave-instructions. With a seed the emulator repeats itself exactly, so all that is kept is a
//! checkpoint now and then, an undo log of memory between checkpoints, and what the user did: edits, and waves run
//! out of turn. Checkpoints are thinned with their distance from the present, and are made anew by each replay.
//!
//! The furthest moment reached is the tip. Checkers and prints see each instruction once, on the way to it: they are
//! muted while we are behind it, and keep their state until we are back.

mod checksums;
mod edits;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use edits::Edit;
use parking_lot::Mutex;
use wavetrap_machine::{Allocation, Checkpoint, Instructions, Limit, Observer, Stop, WaveId};
use wavetrap_model::{Finding, StopReason};
use wavetrap_system::{Host, Job, printing};

use super::filters::Filter;
use super::host_view::HostView;
use super::observer::DebugObserver;
use super::pages::Pages;
use super::traps::{Hit, Traps};
use crate::error::{Error, Result, fail};
use crate::host::Work;
use crate::inferior::Focus;
use crate::symbols::Module;

/// Instructions between checkpoints unless the user says otherwise, and so the most that a short step back replays.
pub const INTERVAL: u64 = 1 << 18;
/// Instructions between looks at the memory that the undo log takes.
const SLICE: u64 = 1 << 13;
const MOST_CHECKPOINTS: usize = 128;
/// For checkpoints and undo logs together. Beyond it, the oldest history is dropped.
const MEMORY_BUDGET: usize = 512 << 20;
/// The least time between two looks for a hang.
const PULSE: Duration = Duration::from_millis(100);

pub enum Pause {
    /// The limit, or a moment on the way at which the caller can look up.
    Reached,
    Held(WaveId),
    Faulted(WaveId),
    /// The wave that is to run alone waits at a barrier, or has ended.
    Blocked,
    Finished,
}

/// All that a replay needs to go on from, but for memory.
struct ReplayState {
    waves: Checkpoint,
    printer: Option<printing::Host>,
    host_loads: u64,
}

/// A stretch of time in which the user ran one wave alone.
#[derive(Clone, Copy)]
struct Solo {
    start: u64,
    end: u64,
    wave: WaveId,
}

/// A checkpoint.
struct Moment {
    time: u64,
    state: ReplayState,
    bytes: usize,
    /// The undo log that leads back here from the next checkpoint. The observer is still filling the newest one.
    pages: Pages,
}

struct Tip {
    time: u64,
    /// The replay arrives at the same state, but for what has been announced to observers.
    state: ReplayState,
    pages: Vec<(Arc<Allocation>, u64)>,
}

/// A finding, at the moment when it was first made.
#[derive(Clone)]
pub struct Mark {
    pub time: u64,
    pub finding: usize,
}

pub struct Timeline {
    pub job: Job,
    pub modules: Vec<Arc<Module>>,
    /// Of the dispatch in its run.
    pub number: u64,
    pub marks: Vec<Mark>,
    /// The checks are off: the user has changed the past, or the dispatch has ended, so what they know no longer holds.
    pub is_unchecked: bool,
    pub is_concluded: bool,
    pub budget: usize,
    pub interval: u64,
    /// The moments that the user has asked to remember.
    pub bookmarks: Vec<(u64, Focus)>,
    /// How often a wave has been held to be looked at.
    pub holds: u64,
    pub(super) view: Arc<Mutex<HostView>>,
    /// For the checker of hangs.
    host: Host,
    moments: Vec<Moment>,
    tip: Option<Tip>,
    solos: Vec<Solo>,
    edits: Vec<(u64, Edit)>,
    failure: Option<(u64, StopReason)>,
    findings_seen: usize,
    pulse: Instant,
}

impl Timeline {
    /// `known` are modules whose symbols need not be read again. With `has_host`, a program's other threads run on.
    pub fn new(work: Work, number: u64, has_host: bool, known: &[Arc<Module>]) -> Result<Timeline> {
        let Work { device, dispatch, mut observer } = work;
        let view = Arc::<Mutex<HostView>>::default();
        let own = {
            let view = view.clone();
            let memory = device.system.memory.clone();
            let waves = dispatch.waves_per_group() as u64;
            move || Box::new(DebugObserver::new(view.clone(), has_host, memory.clone(), waves)) as Box<dyn Observer>
        };
        let observers = move |_| observer.take().into_iter().chain([own()]).collect();
        let job = Job::new(&device, dispatch, observers).map_err(Error::of)?;
        device.system.findings.holds_waves.store(true, Relaxed);
        let module = |program: Arc<wavetrap_machine::Program>| {
            let same =
                known.iter().find(|module| module.base == program.base && Arc::ptr_eq(&module.code, &program.code));
            same.cloned().unwrap_or_else(|| Module::new(program.code.clone(), program.base))
        };
        Ok(Timeline {
            job,
            modules: device.system.memory.programs().into_iter().map(module).collect(),
            number,
            marks: Vec::new(),
            is_unchecked: false,
            is_concluded: false,
            budget: MEMORY_BUDGET,
            interval: INTERVAL,
            bookmarks: Vec::new(),
            holds: 0,
            view,
            host: if has_host { Host::Busy } else { Host::Absent },
            moments: Vec::new(),
            tip: None,
            solos: Vec::new(),
            edits: Vec::new(),
            failure: None,
            findings_seen: device.system.findings.count(),
            pulse: Instant::now() + PULSE,
        })
    }

    /// Starts the first work-group, and the history with it.
    pub fn begin(&mut self) {
        self.next_wave();
        self.checkpoint();
    }

    pub fn has_begun(&self) -> bool {
        !self.moments.is_empty()
    }

    pub fn now(&self) -> u64 {
        self.job.execution.instructions()
    }

    /// The earliest and the latest moment that can be reached again.
    pub fn extent(&self) -> (u64, u64) {
        (self.moments.first().map_or(0, |first| first.time), self.tip.as_ref().map_or(self.now(), |tip| tip.time))
    }

    /// How many checkpoints there are, and the bytes that they and their logs take.
    pub fn cost(&mut self) -> (usize, usize) {
        let kept: usize = self.moments.iter().map(|moment| moment.bytes + moment.pages.bytes()).sum();
        let logged = self.view.lock().log_bytes();
        (self.moments.len(), kept + logged + self.observer().pages.bytes())
    }

    /// Why the dispatch cannot go on from here.
    pub fn failure(&self) -> Option<StopReason> {
        self.failure.filter(|(time, _)| *time == self.now()).map(|(_, reason)| reason)
    }

    pub fn set_failure(&mut self, reason: StopReason) {
        self.failure = Some((self.now(), reason));
    }

    pub fn finding(&self, index: usize) -> Option<Finding> {
        self.job.device.system.findings.since(index).into_iter().next()
    }

    fn observer(&mut self) -> &mut DebugObserver {
        self.job.execution.observers::<DebugObserver>().next().expect("the job was made with one")
    }

    pub fn set_traps(&mut self, traps: Traps) {
        let interest = traps.interest();
        self.arm(traps);
        if std::mem::replace(&mut self.observer().interest, interest.clone()) != interest {
            self.job.execution.observers_changed();
        }
    }

    fn arm(&mut self, traps: Traps) {
        let observer = self.observer();
        if observer.traps != traps {
            observer.traps = traps;
            observer.forget();
        }
    }

    /// A search backwards sets the same breakpoints after each jump, so the code that was compiled for them is kept.
    fn disarm(&mut self) {
        match self.observer().interest.instructions {
            Instructions::At(_) => self.arm(Traps::default()),
            _ => self.set_traps(Traps::default()),
        }
    }

    pub fn set_filters(&mut self, address: u64, filters: Vec<Filter>) {
        self.observer().filters.insert(address, filters);
    }

    pub fn clear_filters(&mut self) {
        self.observer().filters.clear();
    }

    pub fn take_hits(&mut self) -> Vec<Hit> {
        std::mem::take(&mut self.observer().hits)
    }

    /// Whose instruction comes next, unless the user runs another wave alone.
    pub fn next_wave(&mut self) -> Option<WaveId> {
        let solo = self.solo_from(self.now()).filter(|solo| solo.start <= self.now()).map(|solo| solo.wave);
        solo.or_else(|| self.job.execution.next_wave())
    }

    fn solo_from(&self, time: u64) -> Option<Solo> {
        self.solos.get(self.solos.partition_point(|solo| solo.end <= time)).copied()
    }

    /// Runs towards `until`, and not for long. Behind the tip, `alone` is ignored and the record is followed.
    pub fn advance(&mut self, until: u64, mut alone: Option<WaveId>) -> Result<Pause> {
        let start = self.now();
        let due = self.moments.last().map_or(0, |last| last.time).saturating_add(self.interval).max(start + 1);
        let mut end = until.min(due).min((start + 1).next_multiple_of(SLICE));
        if let Some(tip) = &self.tip {
            let solo = self.solo_from(start);
            alone = solo.filter(|solo| solo.start <= start).map(|solo| solo.wave);
            let change = solo.map(|solo| if alone.is_some() { solo.end } else { solo.start });
            let edit = self.edits.iter().map(|(time, _)| *time).find(|&time| time > start);
            end = change.into_iter().chain(edit).fold(end.min(tip.time), u64::min);
        }
        let execution = &mut self.job.execution;
        let count = end.saturating_sub(start);
        let stop = match alone {
            Some(wave) => execution.run_wave(wave, count).map_or(Stop::Paused, |(stop, _)| stop),
            None => execution.run(Limit::Instructions(count)),
        };
        let pause = match stop {
            // The schedule must settle here as it does when a run pauses, or it would depend on where we paused.
            Stop::Paused if alone.is_some() && execution.next_wave().is_none() => Pause::Finished,
            Stop::Paused if execution.instructions() < end => Pause::Blocked,
            Stop::Paused => Pause::Reached,
            Stop::Held(wave) => Pause::Held(wave),
            Stop::Faulted(wave) => Pause::Faulted(wave),
            Stop::Finished => Pause::Finished,
            Stop::Failed(error) => return Err(Error::of(error)),
        };
        self.holds += u64::from(matches!(pause, Pause::Held(_)));
        let now = self.now();
        if let Some(wave) = alone.filter(|_| self.tip.is_none() && now > start) {
            match self.solos.last_mut() {
                Some(last) if (last.end, last.wave) == (start, wave) => last.end = now,
                _ => self.solos.push(Solo { start, end: now, wave }),
            }
        }
        let is_slice_over = matches!(pause, Pause::Reached) && now > start && now.is_multiple_of(SLICE);
        let is_full = is_slice_over && self.observer().pages.bytes() > self.budget / 4;
        if now == due || is_full {
            self.checkpoint();
        }
        if matches!(pause, Pause::Reached | Pause::Finished) {
            self.keep_to_budget();
        }
        if self.tip.is_some() {
            return self.after_replay(start, pause);
        }
        if matches!(pause, Pause::Reached) && (now == due || is_full) {
            self.job.device.printer.show();
            if alone.is_none() {
                self.look_for_hang();
            }
        }
        self.mark_findings();
        Ok(pause)
    }

    fn after_replay(&mut self, start: u64, pause: Pause) -> Result<Pause> {
        let now = self.now();
        if now > start {
            self.repeat_edits();
        }
        let Some(tip) = self.tip.take_if(|tip| tip.time == now) else {
            let is_stuck =
                matches!(pause, Pause::Faulted(_) | Pause::Finished) || matches!(pause, Pause::Blocked) && now == start;
            if is_stuck {
                self.abandon_future();
                return Err(
                    "The replay took another path, since the host copied to or freed memory that the kernel uses. \
                            The history now ends here."
                        .into(),
                );
            }
            return Ok(if matches!(pause, Pause::Blocked) { Pause::Reached } else { pause });
        };
        self.restore(&tip.state);
        self.observer().pages.save_all(&tip.pages);
        self.mute(false);
        let nans = self.look_for_nans();
        self.observer().hits.extend(nans);
        // What has been announced here is not announced again, so the caller must be told to look.
        Ok(self.job.execution.next_wave().map_or(Pause::Finished, Pause::Held))
    }

    pub fn mark_findings(&mut self) {
        let time = self.now();
        let count = self.job.device.system.findings.count();
        self.marks.extend((self.findings_seen..count).map(|finding| Mark { time, finding }));
        self.findings_seen = count;
    }

    fn look_for_hang(&mut self) {
        if self.is_unchecked || Instant::now() < self.pulse {
            return;
        }
        if self.job.look_for_hang(self.host).is_some() {
            self.set_failure(StopReason::Deadlock);
        }
        self.pulse = Instant::now() + PULSE;
    }

    fn mute(&mut self, is_muted: bool) {
        self.job.mute_checks(is_muted || self.is_unchecked);
        self.job.device.printer.set_muted(is_muted);
        self.view.lock().is_replay = is_muted;
    }

    fn state(&self) -> ReplayState {
        let waves = self.job.execution.checkpoint();
        let printer = self.job.device.printer.checkpoint();
        ReplayState { waves, printer, host_loads: self.view.lock().loads }
    }

    fn restore(&mut self, state: &ReplayState) {
        self.job.execution.restore(&state.waves);
        self.job.device.printer.restore(&state.printer);
        self.view.lock().loads = state.host_loads;
    }

    fn undo(&mut self, pages: Pages) {
        pages.undo(&mut self.view.lock());
    }

    fn checkpoint(&mut self) {
        let time = self.now();
        let since = self.moments.last().map_or(0, |last| last.time);
        let has_solo = self.solo_from(since).is_some_and(|solo| solo.start < time);
        let pages = std::mem::take(&mut self.observer().pages);
        self.observer().pages.save_all(&pages.unannounced(has_solo));
        if let Some(last) = self.moments.last_mut() {
            last.pages = pages;
        }
        let state = self.state();
        self.moments.push(Moment { time, bytes: state.waves.bytes(), state, pages: Pages::default() });
        self.keep_to_budget();
    }

    fn keep_to_budget(&mut self) {
        while (self.moments.len() > MOST_CHECKPOINTS || self.cost().1 > self.budget) && self.drop_a_checkpoint() {}
    }

    /// Drops the one that leaves the smallest gap for its age, or the oldest if few are left. A replay never drops that,
    /// since whoever asked for it may be on the way there.
    fn drop_a_checkpoint(&mut self) -> bool {
        const FEWEST: usize = 6;
        let moments = &self.moments;
        let now = self.now();
        let is_replay = self.tip.is_some();
        let harm = |&at: &usize| {
            (u128::from(moments[at + 1].time - moments[at - 1].time) << 20) / u128::from(now - moments[at].time + 1)
        };
        match (1..moments.len() - 1).min_by_key(harm).filter(|_| is_replay || moments.len() > FEWEST) {
            Some(index) => {
                let dropped = self.moments.remove(index);
                self.moments[index - 1].pages.absorb(dropped.pages);
            }
            None if is_replay || moments.len() == 1 => return false,
            None => {
                self.moments.remove(0);
                self.view.lock().forget_before(self.moments[0].state.host_loads);
            }
        }
        true
    }

    /// Goes to any moment in the history, with no traps set. A hold that was reported there is reported again.
    pub fn seek(&mut self, time: u64) -> Result {
        self.disarm();
        let time = time.max(self.extent().0);
        if time < self.now() {
            self.leave_tip();
            let newest = std::mem::take(&mut self.observer().pages);
            self.undo(newest);
            while let Some(mut moment) = self.moments.pop() {
                self.undo(std::mem::take(&mut moment.pages));
                if moment.time <= time {
                    self.restore(&moment.state);
                    self.moments.push(moment);
                    break;
                }
            }
            self.job.execution.announce_again();
            self.repeat_edits();
        }
        // The next step back is likely to end close by, and should not have to come all this way again.
        let near = time.min(self.extent().1).saturating_sub(SLICE / 2);
        if near > self.now() + 2 * SLICE {
            self.replay_to(near)?;
            if self.moments.last().is_some_and(|last| last.time < near) {
                self.checkpoint();
            }
        }
        self.replay_to(time)
    }

    fn replay_to(&mut self, time: u64) -> Result {
        while self.now() < time && self.tip.is_some() {
            self.advance(time, None)?;
        }
        Ok(())
    }

    fn leave_tip(&mut self) {
        if self.tip.is_none() {
            self.tip =
                Some(Tip { time: self.now(), state: self.state(), pages: self.observer().pages.unannounced(true) });
            self.mute(true);
        }
    }

    /// Lets `look` see the instructions that a wave would run next, until it has seen enough, and undoes them all.
    pub fn foresee(&mut self, wave: WaveId, mut look: impl FnMut(&Timeline) -> bool) {
        const MOST_STOPS: usize = 50_000;
        const MOST_INSTRUCTIONS: u64 = 1 << 22;
        let state = self.state();
        let pages = std::mem::take(&mut self.observer().pages);
        let end = self.now() + MOST_INSTRUCTIONS;
        self.mute(true);
        self.set_traps(Traps { follow: Some((wave, usize::MAX)), ..Traps::default() });
        self.job.execution.announce_again();
        for _ in 0..MOST_STOPS {
            let Stop::Held(held) = self.job.execution.run(Limit::Instructions(end - self.now())) else { break };
            if self.job.execution.wave(wave).is_none() || held == wave && look(self) {
                break;
            }
        }
        let foreseen = std::mem::replace(&mut self.observer().pages, pages);
        self.undo(foreseen);
        self.set_traps(Traps::default());
        self.restore(&state);
        self.mute(self.tip.is_some());
    }

    /// Gives whether a recorded future had to go.
    pub fn edit(&mut self, edit: Edit) -> Result<bool> {
        if self.view.lock().has_future_changes() {
            fail!("The host has already answered what the kernel did later, so this moment cannot be changed.");
        }
        self.apply(&edit).ok_or("That cannot be written.")?;
        let had_future = self.tip.is_some();
        self.abandon_future();
        self.edits.push((self.now(), edit));
        Ok(had_future)
    }

    /// What the user has changed up to now, latest first, each with its time.
    pub fn edits(&self) -> impl Iterator<Item = &(u64, Edit)> {
        self.edits.iter().rev().filter(|(time, _)| *time <= self.now())
    }

    fn abandon_future(&mut self) {
        let now = self.now();
        if self.tip.take().is_some() {
            self.is_unchecked = true;
            self.view.lock().abandon_future();
        }
        self.mute(false);
        self.edits.retain(|(time, _)| *time <= now);
        self.marks.retain(|mark| mark.time <= now);
        self.solos.retain(|solo| solo.start < now);
        self.solos.iter_mut().for_each(|solo| solo.end = solo.end.min(now));
        self.failure = None;
    }

    fn repeat_edits(&mut self) {
        let now = self.now();
        let due: Vec<_> = self.edits.iter().filter(|(time, _)| *time == now).map(|(_, edit)| edit.clone()).collect();
        due.iter().for_each(|edit| _ = self.apply(edit));
    }

    /// Notes where the next instruction may make a NaN, since it may have been announced before the trap was set.
    pub fn expect_nans(&mut self) {
        let Some(id) = self.observer().traps.nans.then(|| self.next_wave()).flatten() else { return };
        // If the wave has suspects, the trap was already set when its last instruction was announced.
        if !self.observer().nans.has_suspects(id) {
            self.look_for_nans();
        }
    }

    /// Does for the next instruction what its announcement does. Gives the NaNs of the instruction before it.
    fn look_for_nans(&mut self) -> Vec<Hit> {
        let Some(id) = self.observer().traps.nans.then(|| self.next_wave()).flatten() else { return Vec::new() };
        let mut nans = std::mem::take(&mut self.observer().nans);
        let mut hits = Vec::new();
        if let Some((_, wave)) = self.job.execution.wave(id) {
            hits.extend(nans.settle(wave, wave.pc));
            if let Some(site) = self.job.execution.site_at(wave.pc) {
                nans.expect(wave, site);
            }
        }
        self.observer().nans = nans;
        hits
    }
}
