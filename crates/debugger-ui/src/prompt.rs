//! The front for people and scripts: a prompt with history and completion, `-ex` commands and command files.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use wavetrap_debugger::query::{Answer, Query};
use wavetrap_debugger::text::{harmless, print};
use wavetrap_debugger::{Backend, Request, Result, name_of, set_interrupted};

use crate::script::{Flow, ScriptRunner, block};

const PROMPT: &str = "(wavetrap) ";

pub enum Startup {
    Command(String),
    File(PathBuf),
}

struct Prompt(RefCell<ScriptRunner>);

/// With `is_batch` there is no prompt, and the status says whether the last command failed, as gdb's does.
pub fn run(backend: Box<dyn Backend>, startup: &[Startup], is_batch: bool) -> u8 {
    let prompt = Prompt(ScriptRunner::new(backend).into());
    let mut has_failed = false;
    // A snapshot's first reply says where its waves are.
    let _ = prompt.attempt(|it| it.run(&[String::new()]));
    let mut startup: VecDeque<_> = startup.iter().collect();
    while let Some(first) = startup.pop_front() {
        let mut more = || if let Startup::Command(line) = startup.pop_front()? { Some(line.clone()) } else { None };
        let result = prompt.attempt(|it| match first {
            Startup::Command(line) => it.run(&block(line, &mut more)),
            Startup::File(path) => it.source(path),
        });
        has_failed = result.is_err();
        if let Ok(Flow::Quit(status)) = result {
            return status;
        }
    }
    if is_batch { has_failed.into() } else { prompt.converse().unwrap_or(0) }
}

fn catch_interrupt() {
    extern "C" fn note(_: libc::c_int) {
        set_interrupted(true);
    }
    // SAFETY: the handler only sets an atomic flag.
    unsafe { libc::signal(libc::SIGINT, note as extern "C" fn(libc::c_int) as usize) };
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

impl Prompt {
    /// Runs what the user gave in one go, and reports its error.
    fn attempt(&self, action: impl FnOnce(&mut ScriptRunner) -> Result<Flow>) -> Result<Flow> {
        // The line editor puts a handler of its own in place.
        catch_interrupt();
        set_interrupted(false);
        action(&mut self.0.borrow_mut()).inspect_err(|error| _ = writeln!(io::stderr(), "{}", harmless(&error.0)))
    }

    fn converse(&self) -> Option<u8> {
        let config = rustyline::Config::builder().completion_type(rustyline::CompletionType::List).build();
        let mut editor = rustyline::Editor::<&Prompt, _>::with_config(config).ok()?;
        let is_terminal = io::stdin().is_terminal();
        let mut last = String::new();
        let history = is_terminal.then(history_file).flatten();
        editor.set_helper(Some(self));
        let _ = history.as_ref().map(|path| editor.load_history(path));
        loop {
            wavetrap_system::printing::end_line();
            let mut lines = match editor.readline(if is_terminal { PROMPT } else { "" }) {
                Ok(line) if line.trim().is_empty() => vec![repetition(if is_terminal { &last } else { "" }).to_owned()],
                Ok(line) => {
                    let _ = editor.add_history_entry(&line);
                    let _ = history.as_ref().map(|path| editor.append_history(path));
                    block(&line, &mut || editor.readline(if is_terminal { ">" } else { "" }).ok())
                }
                Err(ReadlineError::Interrupted) => {
                    print("Quit\n");
                    continue;
                }
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => continue,
                Err(_) => return None,
            };
            if let Ok(Flow::Quit(status)) = self.attempt(|it| it.run(&lines)) {
                return Some(status);
            }
            last = lines.swap_remove(0);
        }
    }
}

impl rustyline::completion::Completer for &Prompt {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at].trim_end_matches(|c: char| c.is_alphanumeric() || "_-".contains(c)).len();
        let reply = self.0.borrow_mut().backend.request(Request::Query(Query::Completions { text: line[..at].into() }));
        let Some(Answer::Completions { targets }) = reply.answer else { return Ok((start, Vec::new())) };
        Ok((start, targets.into_iter().map(|target| target.label).collect()))
    }
}

impl rustyline::hint::Hinter for &Prompt {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for &Prompt {}
impl rustyline::validate::Validator for &Prompt {}
impl rustyline::Helper for &Prompt {}
