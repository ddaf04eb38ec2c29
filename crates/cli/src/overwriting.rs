//! Keeps a command's outputs from replacing a file that the job uses, or each other.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use wavetrap_files::{folder_of, standard_stream_at, start_of, with_process_id};

use crate::console::WrongUsage;

/// Findings quote these files, whose names only the debug information has.
const SOURCE_ENDINGS: [&str; 16] =
    ["c", "cc", "cpp", "cxx", "cu", "cuh", "cl", "hip", "h", "hh", "hpp", "f", "f90", "py", "s", "ll"];
/// As in Linux.
const MOST_LINKS: usize = 40;

/// The same for all names of one file.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Existing {
        device: u64,
        inode: u64,
    },
    /// Where it would be made.
    Future(PathBuf),
}

impl Identity {
    /// `None` for what a write cannot destroy, such as a pipe or a terminal.
    fn of(path: &Path) -> Option<Identity> {
        if let Ok(file) = fs::metadata(path) {
            return file.is_file().then(|| Identity::Existing { device: file.dev(), inode: file.ino() });
        }
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let Ok(target) = fs::read_link(&path) else { break };
            path = folder_of(&path).join(target);
        }
        Some(Identity::Future(folder_of(&path).canonicalize().ok()?.join(path.file_name()?)))
    }
}

/// Refuses, before a long run, an output that cannot be written or that would replace another file of the job.
pub fn check_outputs(
    inputs: impl Iterator<Item = impl AsRef<Path>>,
    outputs: impl Iterator<Item = impl AsRef<Path>>,
) -> anyhow::Result<()> {
    let outputs: Vec<PathBuf> = outputs.map(|path| path.as_ref().to_owned()).collect();
    if outputs.is_empty() {
        return Ok(());
    }
    let inputs = inputs.filter_map(|path| Identity::of(path.as_ref()));
    let inputs: HashSet<_> = inputs.chain(Identity::of("/dev/stdin".as_ref())).collect();
    let mut taken = HashSet::new();
    for path in &outputs {
        let name = path.display();
        folder_of(path).canonicalize().with_context(|| format!("cannot write {name}: its folder"))?;
        if path.is_dir() {
            bail!("cannot write {name}: it is a folder; name a file in it");
        }
        // Some options expand `%p` and `%%`, and some take a name as it is.
        let spellings = [path.clone(), with_process_id(path)];
        let files: HashSet<_> = spellings.iter().filter_map(|path| Identity::of(path)).collect();
        if standard_stream_at(path).is_some() {
            // It is added to, and not replaced.
            continue;
        } else if !files.is_disjoint(&inputs) {
            bail!(WrongUsage(format!("{name} is an input of this command; save to another name")));
        } else if let Some(content) = spellings.iter().find_map(|path| precious_content(path)) {
            bail!(WrongUsage(format!("{name} is {content}, which the job may use; save to another name")));
        } else if !files.is_disjoint(&taken) {
            bail!(WrongUsage(format!("{name} is named for two outputs; give each its own")));
        }
        taken.extend(files);
    }
    Ok(())
}

/// What a job finds by itself, on a search path, in a folder or through a test driver. No output is of these kinds.
fn precious_content(path: &Path) -> Option<&'static str> {
    let start = start_of(path);
    let ending = path.extension().and_then(OsStr::to_str).unwrap_or_default().to_ascii_lowercase();
    let starts_with_any = |marks: &[&[u8]]| marks.iter().any(|mark| start.starts_with(mark));
    if starts_with_any(&[b"\x7fELF", b"!<arch>\n", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"KPAK"]) {
        Some("a program, a library or GPU code")
    } else if start.starts_with(b"#!") {
        Some("a script")
    } else {
        (!start.is_empty() && SOURCE_ENDINGS.contains(&&*ending)).then_some("a source file")
    }
}

/// Every file that a program's command line may name: as a word, as the value of an option or a variable, or anywhere
/// in a script for `sh -c`. A name may be meant in any folder that the line names, as after `cd`.
pub fn named_in(command: &[OsString]) -> Vec<PathBuf> {
    let mut names = HashSet::new();
    for word in command {
        names.extend(pieces(word.as_bytes()).into_iter().map(|piece| PathBuf::from(OsStr::from_bytes(&piece))));
    }
    let folders: Vec<PathBuf> = names.iter().filter(|name| name.is_dir()).cloned().collect();
    // What does not exist yet is the program's own output only if it is named in full.
    let in_folders = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    let mut paths: Vec<PathBuf> = in_folders.filter(|path| path.is_file()).collect();
    paths.extend(scripts_in(command).flat_map(expansions));
    paths.extend(names);
    paths
}

fn pieces(word: &[u8]) -> Vec<Vec<u8>> {
    let shell_words = shlex::bytes::split(word).unwrap_or_default();
    let mut pieces = Vec::new();
    for text in shell_words.iter().map(Vec::as_slice).chain([word]) {
        // A name may hold any of the separators, so each choice of them is tried.
        for separators in [&b""[..], b"=", b";&|<>()", b" \t\n;&|<>()`'\"=,:@"] {
            pieces.extend(text.split(|byte| separators.contains(byte)).map(<[u8]>::to_vec));
        }
        if let [b'-', letter, attached @ ..] = text
            && letter.is_ascii_alphabetic()
            && Path::new(OsStr::from_bytes(attached)).is_file()
        {
            pieces.push(attached.to_vec());
        }
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

/// The words that follow `-c`, `-ec` and the like after the name of a shell.
fn scripts_in(command: &[OsString]) -> impl Iterator<Item = &str> {
    let words = command.iter().filter_map(|word| word.to_str());
    let after_shell = words.skip_while(|word| !word.ends_with("sh"));
    let is_command_option = |word: &str| word.starts_with('-') && word.ends_with('c');
    after_shell.clone().zip(after_shell.skip(1)).filter(move |(option, _)| is_command_option(option)).map(|pair| pair.1)
}

/// The files that a script names through wildcards, `~` or variables.
fn expansions(script: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for word in script.split(|c: char| c.is_whitespace() || ";&|<>()".contains(c)) {
        // To a shell, two stars are one.
        let word = word.replace('"', "").replace("**", "*");
        let word = word.strip_prefix("~/").map_or(word.clone(), |rest| format!("$HOME/{rest}"));
        let Ok(pattern) = shellexpand::env(&word) else { continue };
        paths.extend(glob::glob(&pattern).into_iter().flatten().flatten());
    }
    paths
}
