//! Reading a waveform in a child process.
//!
//! On a damaged file, `wellen` can panic, abort on an absurd allocation, or spin, and it prints warnings to standard
//! output. So the command runs itself again with limits that grow with the file, and takes the child's answer from the
//! last line of its output.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::VerdictKind;

/// A rendered report, and what the exit status depends on.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub output: String,
    pub verdict: VerdictKind,
}

/// In the parent: runs `child`, which must end in [`answer`].
pub fn ask(child: &mut Command) -> Result<Answer> {
    let program = Path::new(child.get_program()).to_owned();
    // The child does not outlive us, even if we are killed.
    let tie_to_parent = || {
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        Ok(())
    };
    // SAFETY: it makes one system call and allocates nothing, so it may run between fork and exec.
    unsafe { child.pre_exec(tie_to_parent) };
    let output = child.env("RUST_BACKTRACE", "0").stdin(Stdio::null()).output().map_err(Error::reading(&program))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if let Some(times) = stdout.lines().find_map(|line| line.strip_prefix("WARN: time decreased ")) {
        let times = times.trim_end_matches(". Skipping!");
        return Err(Error::Damaged(format!("the trace is damaged or cut short: its time goes back {times}")));
    }
    if let Some(answer) = stdout.lines().next_back().and_then(|line| serde_json::from_str(line).ok()) {
        return answer;
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let is_cause = |line: &&str| !line.is_empty() && !line.starts_with("thread ") && !line.starts_with("note: ");
    let cause = stderr.lines().find(is_cause).map_or(output.status.to_string(), str::to_owned);
    Err(crate::trace::damaged(&cause))
}

/// In the child: runs `work` on the waveform at `path`, within limits, and hands its result to the parent.
pub fn answer(path: &Path, work: impl FnOnce() -> Result<Answer>) -> io::Result<()> {
    // FST can pack a trace to a thousandth, so the limits are far above what a sound file needs.
    let bytes = path.metadata()?.len();
    let limits = [
        (Resource::Cpu, 20 + bytes / 20_000),
        (Resource::Data, (4u64 << 30).saturating_add(bytes.saturating_mul(4000))),
        (Resource::Core, 0),
    ];
    for (resource, limit) in limits {
        // If this fails, a lower limit is in force.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let line = serde_json::to_string(&work())?;
    writeln!(io::stdout(), "\n{line}")
}
