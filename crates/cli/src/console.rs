//! What every command shares: exit codes and error messages.

use std::fmt;
use std::io::{self, BufWriter, Write};

use wavetrap_report::{Style, Tone, clean, clean_keeping};

/// The exit status of a command that did its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u8);

impl Status {
    pub const CLEAN: Status = Status(0);
    pub const FAILED: Status = Status(1);
    const WRONG_USAGE: Status = Status(2);
    pub const FINDINGS: Status = Status(3);
}

/// An error in the command line that the argument parser cannot see.
#[derive(Debug)]
pub struct WrongUsage(pub String);

impl fmt::Display for WrongUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

/// For long listings, which would otherwise be written line by line.
pub fn buffered_output() -> impl Write {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// One line on standard error. `label` is `error`, `warning` or `note`.
pub fn tell(label: &str, message: &str) {
    let tone = match label {
        "error" => Tone::Error,
        "warning" => Tone::Warning,
        _ => Tone::Strong,
    };
    let _ = writeln!(io::stderr(), "{}: {}", Style::of(&io::stderr()).paint(tone, label), clean(message));
}

pub fn exit_code(result: anyhow::Result<Status>) -> u8 {
    let status = result.unwrap_or_else(|error| {
        // The reader has seen enough, as with `| head`.
        let is_closed_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
        if error.chain().filter_map(|cause| cause.downcast_ref()).any(is_closed_pipe) {
            return Status::CLEAN;
        }
        // Messages quote users' symbols and paths, which must not drive the terminal.
        let message = clean_keeping(&['\n'], &format!("{error:#}"));
        let _ = writeln!(io::stderr(), "{}: {message}", Style::of(&io::stderr()).paint(Tone::Error, "error"));
        if error.is::<WrongUsage>() { Status::WRONG_USAGE } else { Status::FAILED }
    });
    status.0
}
