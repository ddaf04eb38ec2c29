//! Runs a program more than once: for each of several targets, and under several schedules.
//!
//! Each round is a session of its own, and must check something by itself. A target's schedules end at the first one
//! that fails, and all rounds end when the user interrupts one.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use wavetrap_code::short_name;
use wavetrap_model::Gap;

use crate::error::Error;
use crate::input::Input;
use crate::library::Library;
use crate::machine::Machine;
use crate::process::{Totals, with_prefix};
use crate::protocol::Settings;
use crate::session::{Ending, Session};
use crate::viewer::Viewer;

/// The signals with which someone ends a program that has done nothing wrong.
const INTERRUPTIONS: [i32; 5] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGKILL];
const MOST_KERNELS_NAMED: usize = 8;

pub struct Rounds {
    pub settings: Settings,
    /// With none, each process chooses.
    pub targets: Vec<String>,
    pub schedules: Option<u64>,
    pub allows_no_dispatch: bool,
    pub gpus: u8,
}

/// Of all rounds together.
#[derive(Default)]
pub struct Summary {
    /// The program's first one that was no success, or the one that interrupted it.
    pub status: ExitStatus,
    pub totals: Totals,
    /// Why the run is no success even with no findings.
    pub shortfalls: Vec<String>,
}

impl Summary {
    /// The signal with which the program was told to end.
    pub fn interruption(&self) -> Option<i32> {
        interruption(self.status)
    }
}

/// Why a round says nothing about the program's kernels.
struct Shortfall {
    problem: String,
    /// Follows it, if the program was a success.
    advice: &'static str,
}

impl Shortfall {
    fn error(self) -> String {
        self.problem + self.advice
    }
}

fn interruption(status: ExitStatus) -> Option<i32> {
    status.signal().filter(|signal| INTERRUPTIONS.contains(signal))
}

impl Rounds {
    /// `command` is the program and its arguments.
    pub fn run(&self, library: &Library, command: &[OsString], viewer: &mut dyn Viewer) -> Result<Summary, Error> {
        let mut summary = Summary::default();
        let mut failures = Vec::new();
        let is_repeated = self.targets.len() > 1 || self.schedules > Some(1);
        let mut input = if is_repeated { Input::repeatable().map_err(Error::Input)? } else { Input::Inherited };
        for target in self.targets.iter().map(Some).chain(self.targets.is_empty().then_some(None)) {
            let label = target.filter(|_| self.targets.len() > 1);
            let on_target = label.map(|target| format!(" on {target}")).unwrap_or_default();
            label.inspect(|target| viewer.begins(target));
            let first = self.settings.options.seed.unwrap_or(0);
            let count = self.schedules.unwrap_or(1);
            for tried in 1..=count {
                let seed = first.wrapping_add(tried - 1);
                let machine = Machine { gpus: self.gpus, target: target.cloned() };
                let session = Session::start(library, &machine, &command[0], &command[1..], &mut input)?;
                let Ending { status, mut totals } = session.watch(&self.settings_for(target, seed), viewer)?;
                // The user knows why an interrupted run did not get far.
                let is_interrupted = interruption(status).is_some();
                let shortfall = self.shortfall(&totals, &on_target).filter(|_| !is_interrupted);
                let is_complete = totals.gaps.is_empty() && totals.report.gaps.is_empty();
                let is_clean =
                    status.success() && totals.report.findings.is_empty() && !totals.has_failed && is_complete;
                if self.schedules.is_some() && shortfall.is_none() && !is_interrupted && (!is_clean || tried == count) {
                    totals.report.notes.push(if is_clean {
                        format!("{count} schedules{on_target}, from seed {first} on, had no findings and no failure")
                    } else {
                        format!("schedule {tried} of {count}{on_target} fails; `--seed {seed}` repeats it")
                    });
                }
                // A program that has failed by itself keeps its status, and the rest is only worth knowing.
                let is_short = shortfall.is_some();
                match shortfall {
                    Some(shortfall) if status.success() => {
                        let error = shortfall.error();
                        totals.gaps.add(&error, 1);
                        summary.shortfalls.push(error);
                    }
                    None if status.success() => {}
                    _ => {
                        let rest = shortfall.map(|shortfall| format!(", and {}", shortfall.problem));
                        let reason = format!("the program ended with {status}{}", rest.unwrap_or_default());
                        // A shell does not always tell of a signal.
                        if is_short || status.signal().is_some() && totals.report.findings.is_empty() {
                            failures.push(reason.clone());
                        }
                        let follows_finding = totals.report.gaps.any_follows_finding();
                        totals.gaps.insert(Gap { reason, count: 1, follows_finding });
                    }
                }
                summary.totals.absorb(totals);
                if summary.status.success() || is_interrupted {
                    summary.status = status;
                }
                if !is_clean || is_short {
                    break;
                }
            }
            if summary.interruption().is_some() {
                break;
            }
        }
        let report = &mut summary.totals.report;
        report.notes.extend(summary.totals.tuning.note());
        report.notes.append(&mut failures);
        report.gaps.extend(summary.totals.gaps.clone());
        report.directory.clone_from(&self.settings.options.origin.directory);
        Ok(summary)
    }

    fn settings_for(&self, target: Option<&String>, seed: u64) -> Settings {
        let mut settings = Settings { target: target.cloned(), ..self.settings.clone() };
        settings.options.seed = self.schedules.map(|_| seed).or(settings.options.seed);
        if let Some(target) = target.filter(|_| self.targets.len() > 1) {
            for path in settings.options.own_files() {
                *path = with_prefix(path, target);
            }
        }
        settings
    }

    fn shortfall(&self, totals: &Totals, on_target: &str) -> Option<Shortfall> {
        let unselected = totals.kernels_if_none_checked().filter(|_| !totals.report.checks.is_empty());
        let options = &self.settings.options;
        match (totals.why_nothing_ran(self.settings.python.is_some()), unselected) {
            _ if self.allows_no_dispatch => None,
            (Some(why), _) => {
                let what = match (totals.dispatches, totals.cut_short) {
                    (0, 0) => "no dispatch ran",
                    (_, 0) => "none of the program's own kernels ran",
                    _ => "none of the program's own kernels finished",
                };
                Some(Shortfall {
                    problem: format!("{what}{on_target}: {why}"),
                    advice: ". --allow-no-dispatch accepts that",
                })
            }
            (None, kernels) => kernels.map(|kernels| {
                let named: Vec<_> = kernels.into_iter().take(MOST_KERNELS_NAMED).map(short_name).collect();
                let named = named.join(", ");
                let culprit = match (options.kernels.is_empty(), options.launch_skip) {
                    (_, 0) => "--kernel",
                    (true, _) => "--launch-skip",
                    (false, _) => "--kernel and --launch-skip",
                };
                let problem = format!("{culprit} selected none of the kernels that ran{on_target}, such as {named}");
                Shortfall { problem, advice: "" }
            }),
        }
    }
}
