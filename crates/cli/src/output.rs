//! Where a command's results go: the files that it names, and the stream for what a person reads.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use wavetrap_files::{standard_stream_at, unless_reader_left, with_process_id};
use wavetrap_report::Style;

use crate::values::STANDARD_OUTPUT;

/// Takes findings, waves and notes.
#[derive(Clone)]
pub enum Log {
    Stdout,
    Stderr,
    /// It grows as the run goes on, so that it can be followed, and is of use after a kill.
    File(Arc<File>),
}

impl Log {
    pub fn create(path: &Path) -> anyhow::Result<Log> {
        let path = with_process_id(path);
        // Opened anew, the file behind a redirected stream would lose what it has.
        let file = standard_stream_at(&path).map_or_else(|| File::create(&path), Ok);
        Ok(Log::File(file.with_context(|| format!("cannot write {}", path.display()))?.into()))
    }

    /// Standard output, unless one of these files goes there.
    pub fn beside<'a>(mut outputs: impl Iterator<Item = &'a Path>) -> Log {
        if outputs.any(|path| path == STANDARD_OUTPUT) { Log::Stderr } else { Log::Stdout }
    }

    pub fn style(&self) -> Style {
        match self {
            Log::Stdout => Style::of(&io::stdout()),
            Log::Stderr => Style::of(&io::stderr()),
            Log::File(file) if file.is_terminal() => Style::of(&**file),
            Log::File(_) => Style::PLAIN,
        }
    }

    /// Writes what `fill` gives in one piece. A reader that has gone is no error: that would hide findings.
    pub fn print(&self, fill: impl FnOnce(&mut dyn Write, Style) -> io::Result<()>) -> io::Result<()> {
        let mut text = Vec::new();
        fill(&mut text, self.style())?;
        unless_reader_left(match self {
            Log::Stdout => io::stdout().write_all(&text).and_then(|()| io::stdout().flush()),
            Log::Stderr => io::stderr().write_all(&text),
            Log::File(file) => (&**file).write_all(&text),
        })
    }
}
