//! What a person sees of a running dispatch: its stops, a progress line, and Ctrl-C.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use wavetrap_device::{Console, Progress, printing};
use wavetrap_model::{Snapshot, StopReason};
use wavetrap_report::{Style, View, clean, save_snapshot, write_waves};

/// Shorter runs show no progress.
const QUIET_TIME: Duration = Duration::from_secs(1);
const ERASE_LINE: &str = "\r\x1b[K";

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Terminal {
    /// Taken at the first stop.
    pub snapshot_path: Option<PathBuf>,
    /// Also show the waves at a finding after which the kernel goes on.
    pub shows_findings: bool,
    /// Standard output belongs to the program that is being run.
    pub uses_stderr: bool,
    has_progress_line: bool,
    /// The first output that failed. The kernel runs on, so that its other results are not lost.
    failure: Option<anyhow::Error>,
}

impl Terminal {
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
    pub fn finish(mut self) -> anyhow::Result<()> {
        self.erase_progress();
        self.failure.map_or(Ok(()), Err)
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
        }
        if self.shows_findings || snapshot.stop.as_ref().is_none_or(|stop| stop.reason != StopReason::Finding) {
            printing::end_line();
            // The findings are printed once, with their final counts, when the dispatch is over.
            let (mut out, style): (Box<dyn Write>, _) = if self.uses_stderr {
                (Box::new(io::BufWriter::new(io::stderr())), Style::of(&io::stderr()))
            } else {
                (Box::new(io::stdout().lock()), Style::of(&io::stdout()))
            };
            let view = View { style, no_findings: true, ..View::default() };
            let shown = write_waves(&mut out, snapshot, &view).and_then(|()| writeln!(out));
            shown.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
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
        if elapsed >= QUIET_TIME && io::stderr().is_terminal() && !printing::has_printed() {
            let name: String = clean(kernel).chars().take(24).collect();
            let (millions, seconds) = (instructions / 1_000_000, elapsed.as_secs());
            let line =
                format!("{name}: {groups_finished}/{groups} work-groups, {millions} M instructions, {seconds} s");
            let _ = write!(io::stderr(), "{ERASE_LINE}{line}");
            self.has_progress_line = true;
        }
        !IS_INTERRUPTED.load(Relaxed)
    }
}
