//! Where a command's results go: the files that it names, and the stream for what a person reads.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use wavetrap_report::{Style, with_process_id};

use crate::console::WrongUsage;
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
        Ok(Log::File(File::create(&path).with_context(|| format!("cannot write {}", path.display()))?.into()))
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

pub fn unless_reader_left(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Refuses, before a long run, an output that cannot be written or that would replace another file of the command.
pub fn check_outputs<'a>(
    inputs: impl Iterator<Item = &'a Path>,
    outputs: impl Iterator<Item = &'a Path>,
) -> anyhow::Result<()> {
    let identity =
        |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let (inputs, mut seen): (Vec<_>, _) = (inputs.filter_map(identity).collect(), Vec::new());
    for path in outputs {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let folder = folder.canonicalize().with_context(|| format!("cannot write {}: its folder", path.display()))?;
        let place = folder.join(path.file_name().unwrap_or_default());
        if identity(path).is_some_and(|file| inputs.contains(&file)) {
            bail!(WrongUsage(format!("{} is an input of this command; save to another name", path.display())));
        } else if path.is_dir() {
            bail!("cannot write {}: it is a folder; name a file in it", path.display());
        } else if seen.contains(&place) && !path.starts_with("/dev") {
            bail!(WrongUsage(format!("{} is named for two outputs; give each its own", path.display())));
        }
        seen.push(place);
    }
    Ok(())
}
