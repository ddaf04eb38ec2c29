//! Telling a busy GPU from a stuck one: from several samples where there are any, or else from signs of movement.

use std::collections::HashMap;

use wavetrap_model::{EventKind, Register, Sighting, Slot, Snapshot, Source, State, StopReason};

use super::{Case, Cause, Verdict, describe_event};
use crate::words::place;
use wavetrap_model::counted;

pub(super) const SAMPLE_AGAIN: &str = "capture several samples, which tell slow progress from \
    none: `sudo wavetrap waves --live --halt`, or run umr twice into one file";

/// What changed between samples.
pub(super) struct Progress {
    samples: usize,
    milliseconds: Option<u64>,
    /// Waves started or ended, or a queue advanced.
    has_turnover: bool,
    /// The most that one wave's PC varied, in bytes.
    pc_spread: u64,
    /// `None` if no registers were read.
    pub registers_changed: Option<bool>,
}

impl Progress {
    /// A wave that stays within this many bytes of code is taken to be in one loop.
    const LOOP_BYTES: u64 = 1024;

    pub fn of(snapshot: &Snapshot) -> Option<Progress> {
        let [first, .., last] = &snapshot.samples[..] else { return None };
        let mut sightings = HashMap::<Slot, Vec<&Sighting>>::new();
        for sighting in snapshot.samples.iter().flat_map(|sample| &sample.waves) {
            sightings.entry(sighting.slot).or_default().push(sighting);
        }
        // On a desktop a few short waves come and go beside any that are stuck.
        let all: usize = sightings.values().map(Vec::len).sum();
        sightings.retain(|_, seen| seen.len() >= snapshot.samples.len());
        let lasting: usize = sightings.values().map(Vec::len).sum();
        let spread = |seen: &Vec<&Sighting>| {
            let pcs = || seen.iter().map(|sighting| sighting.pc.0);
            pcs().max().unwrap_or(0) - pcs().min().unwrap_or(0)
        };
        let changed = |seen: &Vec<&Sighting>| {
            let hashes: Vec<u64> = seen.iter().filter_map(|sighting| sighting.gpr_hash).collect();
            (hashes.len() > 1).then(|| hashes.iter().any(|&hash| hash != hashes[0]))
        };
        // A compositor draws on while a compute job hangs, so a queue counts only if it still has work.
        let mut queues = first.queues.iter().zip(&last.queues).filter(|(_, now)| now.has_pending_work()).peekable();
        let queues_advance = queues.peek().is_some() && queues.all(|(then, now)| then.read_pointer != now.read_pointer);
        Some(Progress {
            samples: snapshot.samples.len(),
            milliseconds: last.milliseconds,
            has_turnover: queues_advance || 4 * lasting < 3 * all,
            pc_spread: sightings.values().map(spread).max().unwrap_or(0),
            registers_changed: sightings.values().filter_map(changed).max(),
        })
    }

    pub fn is_none(&self) -> bool {
        !self.has_turnover && self.pc_spread == 0 && self.registers_changed != Some(true)
    }

    pub fn is_circling(&self) -> bool {
        !self.has_turnover && (1..=Progress::LOOP_BYTES).contains(&self.pc_spread)
    }

    pub fn is_clear(&self) -> bool {
        self.has_turnover || self.pc_spread > Progress::LOOP_BYTES
    }

    pub fn describe(&self) -> String {
        let what = match (self.has_turnover, self.pc_spread, self.registers_changed) {
            (true, ..) => "waves started and ended".into(),
            (_, 0, Some(true)) => "the waves kept their PCs, and their registers changed".into(),
            (_, 0, Some(false)) => "no PC and no register changed".into(),
            (_, 0, None) => "no PC changed".into(),
            (_, bytes, Some(true)) => {
                format!("the same waves moved within {bytes} bytes of code, and their registers changed")
            }
            (_, bytes, Some(false)) => {
                format!("the same waves moved within {bytes} bytes of code, and no register changed")
            }
            (_, bytes, None) => format!("the same waves moved within {bytes} bytes of code"),
        };
        let time = self.milliseconds.map(|time| format!(" over {time} ms")).unwrap_or_default();
        format!("in {} samples{time}, {what}", self.samples)
    }
}

pub(super) fn busy(case: &Case, progress: Option<&Progress>) -> Option<Verdict> {
    if case.snapshot.source == Source::Emulator {
        return still_running(case);
    }
    let signs = match progress {
        Some(progress) if progress.is_none() => return None,
        Some(progress) => vec![progress.describe()],
        None => Some(signs_of_movement(case)).filter(|signs| !signs.is_empty())?,
    };
    let is_proven = progress.is_some_and(Progress::is_clear);
    let mut verdict = Verdict::new(Cause::Busy, "the GPU is busy and not hung: its waves are moving")
        .certain_if(is_proven)
        .because(signs);
    if let Some(timeout) = case.event(EventKind::RingTimeout) {
        verdict.evidence.push(format!("a long job is reset like a hung one: {}", describe_event(timeout)));
        return Some(verdict.next("split the job, or raise amdgpu.lockup_timeout"));
    }
    Some(match progress {
        _ if is_proven => verdict,
        Some(_) => verdict.next("a loop that counts can still be endless: if the job is overdue, check its bound"),
        None => verdict.next(SAMPLE_AGAIN),
    })
}

fn still_running(case: &Case) -> Option<Verdict> {
    let group = case.groups.first()?;
    let waves = format!("{} still running, most at {}", counted(case.real_count(), "wave"), place(&group.location));
    Some(match case.snapshot.stop.as_ref().map(|stop| stop.reason) {
        Some(StopReason::Timeout) => Verdict::new(Cause::Timeout, format!("the time ran out with {waves}"))
            .next("raise --timeout if the kernel is only slow; otherwise check the bound of the loop there"),
        _ => Verdict::new(Cause::Busy, format!("stopped with {waves}")),
    })
}

fn signs_of_movement(case: &Case) -> Vec<String> {
    let scanned =
        || case.real_waves().map(|(wave, _)| wave).filter(|wave| wave.registers.get(Register::PcLo).is_some());
    let halted = scanned().filter(|wave| wave.halted == Some(true)).count();
    let running = scanned().filter(|wave| wave.halted == Some(false)).count();
    // A desktop's own waves come and go beside any that are stuck.
    let is_notable = |count: u64| count > 0 && 10 * count >= case.snapshot.wave_count();
    let is_mixed =
        is_notable(halted.min(running) as u64) && scanned().all(|wave| wave.part == case.snapshot.waves[0].part);
    let signs = [
        case.waves_in(State::Torn)
            .filter(|torn| is_notable(torn.count))
            .map(|torn| format!("{} while the scan read them", torn.with_verb("ended", "ended"))),
        is_mixed.then(|| {
            format!(
                "{running} of {} waves are not halted, as when new waves keep starting after the halt",
                halted + running
            )
        }),
        spread(case).map(|places| format!("the waves are spread over {places} PCs; stuck waves gather at a few")),
    ];
    signs.into_iter().flatten().collect()
}

/// The number of PCs, if the waves are all over their code. One rank is enough: each has the code at its own address.
fn spread(case: &Case) -> Option<usize> {
    const MANY_PCS: usize = 8;
    let part = case.snapshot.waves.first()?.part;
    let own = || case.real_waves().filter(|(wave, _)| wave.part == part);
    let mut counts = HashMap::<u64, usize>::new();
    own().filter_map(|(wave, _)| wave.pc).for_each(|pc| *counts.entry(pc.0).or_default() += 1);
    let leaves_one_loop = counts.keys().max()? - counts.keys().min()? > Progress::LOOP_BYTES;
    let all_wait = own().all(|(_, state)| !matches!(state, State::Running | State::Unknown));
    let is_even = 4 * counts.values().max()? <= counts.values().sum();
    (counts.len() >= MANY_PCS && leaves_one_loop && is_even && !all_wait).then_some(counts.len())
}

pub(super) fn cannot_tell(case: &Case, progress: Option<&Progress>) -> Verdict {
    let largest = case.groups.iter().find(|group| !group.is_torn());
    let whereabouts = largest
        .map(|group| format!("{} at {}", counted(group.count, "wave"), place(&group.location)))
        .unwrap_or_default();
    let verdict =
        Verdict { groups: largest.iter().map(|group| group.number).collect(), ..Verdict::new(Cause::CannotTell, "") };
    let mut verdict = verdict
        .because(progress.map(Progress::describe))
        .because(case.event(EventKind::RingTimeout).map(describe_event));
    if progress.is_some() && case.waves_in(State::Exporting).is_some() {
        verdict.evidence.push("waves stand at an export when the graphics pipeline behind them has stalled".into());
    }
    if largest.is_some_and(|group| group.location.instruction.is_none()) {
        verdict = verdict.next(
            "the code at the PC is unknown: add `--code FILE`, or capture with \
            halting (`-O halt_waves` for umr, `x/16i $pc-32` in rocgdb)",
        );
    }
    if progress.is_some() {
        let message = format!("the waves do not move ({whereabouts}), but cannot tell why");
        return Verdict { message, ..verdict.next("give wavetrap the output of `sudo dmesg` and the devcoredump too") };
    }
    verdict.evidence.push("no wave shows a fault, a trap or an endless loop".into());
    Verdict {
        message: format!("cannot tell from one sample whether the GPU is stuck ({whereabouts})"),
        ..verdict.next(SAMPLE_AGAIN)
    }
}
