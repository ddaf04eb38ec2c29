//! What a person sees of a running dispatch: its stops, a progress line, and Ctrl-C.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use wavetrap_code::{abridged, short_name};
use wavetrap_model::{Snapshot, StopReason};
use wavetrap_report::{Style, View, clean, snapshot_contents, write_waves};
use wavetrap_session::save_snapshot;
use wavetrap_system::{Console, Progress, printing};

use crate::output::Log;

/// Shorter runs show no progress.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// Often enough that no CI service takes the job for dead, and seldom enough for a log.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// On a narrow terminal the counts are cut, rather than the name to less than this.
const SHORTEST_NAME: usize = 16;
const ERASE_LINE: &str = "\r\x1b[K";

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    pub log: Log,
    /// Taken at the first stop.
    pub snapshot_path: Option<PathBuf>,
    /// Also show the waves at a finding after which the kernel goes on.
    pub shows_findings: bool,
    has_progress_line: bool,
    start: Instant,
    last_heartbeat: Instant,
    /// The first output that failed. The kernel runs on, so that its other results are not lost.
    failure: Option<anyhow::Error>,
}

impl Terminal {
    pub fn new(log: Log) -> Terminal {
        let start = Instant::now();
        Terminal {
            log,
            snapshot_path: None,
            shows_findings: false,
            has_progress_line: false,
            start,
            last_heartbeat: start,
            failure: None,
        }
    }

    /// Writes to the log, and keeps a failure for [`Terminal::finish`].
    pub fn print(&mut self, fill: impl FnOnce(&mut dyn Write, Style) -> io::Result<()>) {
        self.erase_progress();
        let failure = self.log.print(fill).context("cannot write the findings").err();
        // A program is not to fail because its standard error is closed.
        self.failure = self.failure.take().or(failure.filter(|_| !matches!(self.log, Log::Stderr)));
    }

    /// Now and then shows a line that says that the run is alive, where there can be no progress line.
    pub fn heartbeat(&mut self, line: impl FnOnce() -> String) {
        if self.last_heartbeat.elapsed() >= HEARTBEAT {
            self.last_heartbeat = Instant::now();
            self.erase_progress();
            let log = if let Log::File(_) = self.log { &self.log } else { &Log::Stderr };
            let _ =
                log.print(|out, _| writeln!(out, "progress: {}, {} s in all", line(), self.start.elapsed().as_secs()));
        }
    }

    /// From now on the first Ctrl-C stops the dispatch, and a second one ends the process as usual.
    pub fn catch_interrupt(&self) {
        extern "C" fn note(_: libc::c_int) {
            IS_INTERRUPTED.store(true, Relaxed);
        }
        // SAFETY: the structure is plain data, and the handler only sets an atomic flag.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = note as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(libc::SIGINT, &action, std::ptr::null_mut());
        }
    }

    /// Ends the progress line, and gives any failure to show or save a stop.
    pub fn finish(&mut self) -> anyhow::Result<()> {
        self.erase_progress();
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn erase_progress(&mut self) {
        if std::mem::take(&mut self.has_progress_line) && !printing::has_printed() {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }

    fn show(&mut self, snapshot: &Snapshot) -> anyhow::Result<()> {
        if let Some(path) = self.snapshot_path.take() {
            let saved = save_snapshot(&path, snapshot).with_context(|| format!("cannot write {}", path.display()))?;
            let saved = saved.to_string_lossy();
            let _ = writeln!(io::stderr(), "saved the waves; `wavetrap waves {}` shows them", clean(&saved));
            crate::console::tell("note", &snapshot_contents(snapshot));
        }
        if self.shows_findings || snapshot.stop.as_ref().is_none_or(|stop| stop.reason != StopReason::Finding) {
            printing::end_line();
            // The findings are printed once, with their final counts, when the dispatch is over.
            self.print(|out, style| {
                write_waves(out, snapshot, &View { style, no_findings: true, ..View::default() })?;
                writeln!(out)
            });
        }
        Ok(())
    }
}

impl Console for Terminal {
    fn stopped(&mut self, snapshot: &Snapshot) {
        self.erase_progress();
        let failure = self.show(snapshot).err();
        self.failure = self.failure.take().or(failure);
    }

    fn progress(&mut self, Progress { kernel, groups_finished, groups, instructions, elapsed }: Progress) -> bool {
        let millions = instructions / 1_000_000;
        let counts = format!("{groups_finished}/{groups} work-groups, {millions} M instructions");
        match terminal_width().filter(|_| !printing::has_printed()) {
            Some(width) if elapsed >= QUIET_TIME => {
                let rest = format!(": {counts}, {} s", elapsed.as_secs());
                let name = abridged(kernel, width.saturating_sub(rest.len() + 1).max(SHORTEST_NAME));
                // A line that wraps could not be erased.
                let _ = write!(io::stderr(), "{ERASE_LINE}{:.1$}", format!("{}{rest}", clean(&name)), width - 1);
                self.has_progress_line = true;
                self.last_heartbeat = Instant::now();
            }
            _ => self.heartbeat(|| format!("{}: {counts}", clean(&short_name(kernel)))),
        }
        !IS_INTERRUPTED.load(Relaxed)
    }
}

/// Of standard error, if that is a terminal on which a line can be erased.
fn terminal_width() -> Option<usize> {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return None;
    }
    let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
    Some(if columns == 0 { 80 } else { columns.into() })
}
