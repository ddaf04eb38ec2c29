//! Keeps `run` from replacing a data file that the program opens by itself.
//!
//! Nothing shows beforehand which files those are, and some outputs are written while the program runs. So an output
//! whose name is taken by a *foreign* file, which wavetrap did not write, is first written as a *draft* in a folder
//! beside it. At the end the draft replaces the file, unless something has used that meanwhile.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tempfile::TempDir;
use wavetrap_files::{folder_of, standard_stream_at, write_atomically};
use wavetrap_run::with_prefix;

/// Most outputs name wavetrap within this many bytes of their start or their end.
const REACH: u64 = 16 << 10;
/// How the others begin: a capture, a report, suppressions, two tables of dispatches, and a log that was cut off.
const STARTS: [&[u8]; 10] = [
    b"\x89wavecapt",
    b"{\n  \"version\": 1,\n  \"complete\":",
    b"{\n  \"version\": 1,\n  \"findings\":",
    b"# KIND:PATTERN",
    b"sequence  thread",
    b"\"Kind\",\"Agent_Id\"",
    b"target: gfx",
    b"error[",
    b"in process ",
    b"warning: ",
];

/// The drafts of one output. With several targets or processes it has several files.
pub struct Drafts {
    folder: TempDir,
    home: PathBuf,
    /// Those that are known to be in the way, each with what tells of its use. `None` if the system refused that.
    foreign: Vec<(PathBuf, Option<OwnedFd>)>,
}

impl Drafts {
    /// If any of `files`, which `output` stands for, is foreign, this makes `output` the name of a draft.
    pub fn divert(output: &mut PathBuf, mut files: Vec<PathBuf>) -> anyhow::Result<Option<Drafts>> {
        files.retain(|file| is_foreign(file));
        let Some(first) = files.first() else { return Ok(None) };
        let home = first.parent().unwrap_or(Path::new("")).to_owned();
        // A file can be writable in a folder that is not.
        let folder = TempDir::with_prefix_in(".wavetrap-", folder_of(first)).or_else(|_| TempDir::new());
        let folder = folder.with_context(|| format!("cannot write {}", output.display()))?;
        let name = output.file_name().unwrap_or_default();
        *output = Path::new(&folder.path().to_string_lossy().replace('%', "%%")).join(name);
        let foreign = files.into_iter().map(|file| (file.clone(), watch(&file).ok())).collect();
        Ok(Some(Drafts { folder, home, foreign }))
    }

    /// Puts the names that the drafts are meant to get into a text.
    pub fn rename_in(&self, text: &mut String) {
        let [draft, home] = [self.folder.path(), &self.home].map(|folder| folder.join("").display().to_string());
        // A name may also be shown relative to the working directory.
        let own_part = format!("{}/", self.folder.path().file_name().unwrap_or_default().display());
        *text = text.replace(&draft, &home).replace(&own_part, "");
    }

    /// Gives what to tell the user of each draft that could not take its place.
    pub fn put_in_place(self) -> Vec<String> {
        let drafts = fs::read_dir(self.folder.path()).into_iter().flatten().flatten();
        drafts.filter_map(|draft| self.put(&draft.path(), &self.home.join(draft.file_name())).err()).collect()
    }

    fn put(&self, draft: &Path, file: &Path) -> Result<(), String> {
        let is_in_use = match self.foreign.iter().find(|(known, _)| known == file) {
            Some((_, watch)) => watch.as_ref().is_none_or(|watch| rustix::io::ioctl_fionread(watch) != Ok(0)),
            None => is_foreign(file),
        };
        let target = if is_in_use { beside(file) } else { file.to_owned() };
        let copy = |out: &mut dyn io::Write| io::copy(&mut File::open(draft)?, out).map(drop);
        // Where no new file can be made, the old one is written over.
        let written = write_atomically(&target, copy).or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => copy(&mut File::create(&target)?),
            _ => Err(error),
        });
        written.map_err(|error| format!("cannot write {}: {error}", target.display()))?;
        if is_in_use { Err(kept(file)) } else { Ok(()) }
    }
}

/// Where an output goes whose own name is in use.
pub fn beside(file: &Path) -> PathBuf {
    with_prefix(file, &format!("wavetrap-{}", std::process::id()))
}

pub fn kept(file: &Path) -> String {
    format!("{} was in use during the run, so it is kept; the output is in {}", file.display(), beside(file).display())
}

/// It has something to read once any process has opened, moved or removed the file.
fn watch(file: &Path) -> io::Result<OwnedFd> {
    let events = inotify::init(CreateFlags::CLOEXEC)?;
    inotify::add_watch(&events, file, WatchFlags::ALL_EVENTS)?;
    Ok(events)
}

pub fn is_foreign(path: &Path) -> bool {
    // What goes to a standard stream is added to its file.
    path.is_file() && standard_stream_at(path).is_none() && !is_empty_or_ours(path).unwrap_or(false)
}

fn is_empty_or_ours(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut start = vec![0; length.min(REACH) as usize];
    let mut end = start.clone();
    file.read_exact_at(&mut start, 0)?;
    file.read_exact_at(&mut end, length.saturating_sub(REACH))?;
    let names_us = |part: &[u8]| String::from_utf8_lossy(part).contains("wavetrap");
    Ok(length == 0 || STARTS.iter().any(|mark| start.starts_with(mark)) || names_us(&start) || names_us(&end))
}
