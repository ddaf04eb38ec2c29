//! The front for people and scripts: a prompt with history and completion, `-ex` commands and command files.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use rustyline::error::ReadlineError;

use crate::commands::name_of;
use crate::{Backend, Error, Request, Result, Wish, fail, is_interrupted, print, set_interrupted};

const PROMPT: &str = "(wavetrap) ";
/// Command files that read each other.
const MOST_NESTED: usize = 16;
const MOST_SCRIPT_BYTES: u64 = 16 << 20;

pub enum Startup {
    Command(String),
    File(PathBuf),
}

struct Session {
    backend: RefCell<Box<dyn Backend>>,
}

/// The exit status that the user asked for, if any.
struct Quit(Option<u8>);

/// With `is_batch` there is no prompt, and the status says whether the last command failed, as gdb's does.
pub fn run(backend: Box<dyn Backend>, startup: &[Startup], is_batch: bool) -> u8 {
    let (session, mut has_failed) = (Session { backend: backend.into() }, false);
    let _ = session.execute("", 0);
    let mut startup: VecDeque<_> = startup.iter().collect();
    while let Some(first) = startup.pop_front() {
        let mut more = || if let Startup::Command(line) = startup.pop_front()? { Some(line.clone()) } else { None };
        let result = match first {
            Startup::Command(line) => session.execute(&completed(line, &mut more), 0),
            Startup::File(path) => session.source(path, 0),
        };
        has_failed = result.is_err();
        if let Some(Quit(status)) = reported(result) {
            return status.unwrap_or(0);
        }
    }
    if is_batch { has_failed.into() } else { session.converse().unwrap_or(0) }
}

fn reported(result: Result<Option<Quit>>) -> Option<Quit> {
    result.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{}", error.0.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}"));
        None
    })
}

fn catch_interrupt() {
    extern "C" fn note(_: libc::c_int) {
        set_interrupted(true);
    }
    // SAFETY: the handler only sets an atomic flag.
    unsafe { libc::signal(libc::SIGINT, note as extern "C" fn(libc::c_int) as usize) };
}

/// `commands` takes the lines that follow, up to `end`.
fn completed(line: &str, more: &mut dyn FnMut() -> Option<String>) -> String {
    if name_of(line) != Some("commands") {
        return line.into();
    }
    std::iter::from_fn(more)
        .take_while(|line| line.trim() != "end")
        .fold(format!("{line};"), |all, line| all + "\n" + &line)
}

/// What an empty line does after this one.
fn repetition(line: &str) -> &str {
    match name_of(line) {
        Some(name @ ("list" | "x")) => name,
        Some("continue" | "step" | "next" | "stepi" | "nexti" | "finish" | "until" | "up" | "down") => line,
        Some(name) if name.starts_with("reverse-") => line,
        _ => "",
    }
}

fn history_file() -> Option<PathBuf> {
    let home = || Some(PathBuf::from(std::env::var_os("HOME")?).join(".local/state"));
    let folder = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).or_else(home)?.join("wavetrap");
    std::fs::create_dir_all(&folder).ok().map(|()| folder.join("history"))
}

impl Session {
    fn execute(&self, line: &str, depth: usize) -> Result<Option<Quit>> {
        // The line editor puts a handler of its own in place.
        catch_interrupt();
        set_interrupted(false);
        let mut lines = VecDeque::from([line.to_owned()]);
        while let Some(line) = lines.pop_front().filter(|_| !is_interrupted()) {
            let reply = self.backend.borrow_mut().request(Request::Command(line));
            print(&reply.text);
            match (reply.error, reply.wish) {
                (Some(error), _) => return Err(error),
                (_, Some(Wish::Quit(status))) => return Ok(Some(Quit(status))),
                (_, Some(Wish::Source(path))) => {
                    if let Some(quit) = self.source(Path::new(&path), depth + 1)? {
                        return Ok(Some(quit));
                    }
                }
                // As in gdb, a command that moves the waves ends the list that it is in.
                _ if reply.event.is_some() => lines = reply.commands.into(),
                _ => {}
            }
        }
        Ok(None)
    }

    /// An error ends the file.
    fn source(&self, path: &Path, depth: usize) -> Result<Option<Quit>> {
        if depth > MOST_NESTED {
            fail!("Command files are nested more than {MOST_NESTED} deep; does one read itself?");
        }
        let text = script(path).map_err(|cause| format!("{}: {cause}.", path.display()))?;
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next().filter(|_| !is_interrupted()) {
            let result = self.execute(&completed(line, &mut || lines.next().map(|(line, _)| line.into())), depth);
            let place = |error| Error(format!("{}:{number}: Error in sourced command file:\n{error}", path.display()));
            if let Some(quit) = result.map_err(place)? {
                return Ok(Some(quit));
            }
        }
        Ok(None)
    }

    fn converse(&self) -> Option<u8> {
        let config = rustyline::Config::builder().completion_type(rustyline::CompletionType::List).build();
        let mut editor = rustyline::Editor::<&Session, _>::with_config(config).ok()?;
        let (is_terminal, mut last) = (io::stdin().is_terminal(), String::new());
        let history = is_terminal.then(history_file).flatten();
        editor.set_helper(Some(self));
        let _ = history.as_ref().map(|path| editor.load_history(path));
        loop {
            wavetrap_device::printing::end_line();
            let line = match editor.readline(if is_terminal { PROMPT } else { "" }) {
                Ok(line) if line.trim().is_empty() => repetition(if is_terminal { &last } else { "" }).to_owned(),
                Ok(line) => {
                    let _ = editor.add_history_entry(&line);
                    let _ = history.as_ref().map(|path| editor.append_history(path));
                    completed(&line, &mut || editor.readline(if is_terminal { ">" } else { "" }).ok())
                }
                Err(ReadlineError::Interrupted) => {
                    print("Quit\n");
                    continue;
                }
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => continue,
                Err(_) => return None,
            };
            if let Some(Quit(status)) = reported(self.execute(&line, 0)) {
                return status;
            }
            last = line;
        }
    }
}

/// A command file as editors save it: with any line ends, with a byte order mark, or in UTF-16.
fn script(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(std::fs::File::open(path)?, MOST_SCRIPT_BYTES + 1), &mut bytes)?;
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|it| unit(*it)).collect::<Vec<_>>())
    };
    let text = match bytes[..] {
        _ if bytes.len() as u64 > MOST_SCRIPT_BYTES => return Err(io::Error::other("over 16 MiB, so no command file")),
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

impl rustyline::completion::Completer for &Session {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at].trim_end_matches(|c: char| c.is_alphanumeric() || "_-".contains(c)).len();
        let reply = self.backend.borrow_mut().request(Request::Complete(line[..at].into()));
        Ok((start, serde_json::from_value(reply.body).unwrap_or_default()))
    }
}

impl rustyline::hint::Hinter for &Session {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for &Session {}
impl rustyline::validate::Validator for &Session {}
impl rustyline::Helper for &Session {}
