//! gdb's command language around the debugger's own commands: `if`, `while`, `define`, `commands` and `source`.
//!
//! It runs in the front, so that it outlasts a program's process. An error ends every block and file that it is in.

use std::collections::HashMap;
use std::path::Path;

use wavetrap_debugger::query::Answer;
use wavetrap_debugger::text::{print, read_file};
use wavetrap_debugger::{Backend, Error, Request, Result, Wish, is_interrupted, name_of};

/// Blocks, command files and defined commands, all within each other.
const MOST_NESTED: usize = 64;

/// How a list of commands ended.
pub enum Flow {
    Done,
    Quit(u8),
    Break,
    Continue,
    /// A breakpoint's commands have moved the waves, which ends them, as in gdb. These are the next stop's.
    Moved(Vec<String>),
}

pub struct ScriptRunner {
    pub backend: Box<dyn Backend>,
    defined: HashMap<String, Vec<String>>,
    depth: usize,
    /// A breakpoint's commands are running.
    is_at_stop: bool,
}

/// The first word, and the rest.
fn words(line: &str) -> (&str, &str) {
    let line = line.trim();
    let (word, rest) = line.split_at(line.find([' ', '\t', '(']).unwrap_or(line.len()));
    (word, rest.trim_start())
}

/// How many blocks are open after a line, if `open` were before it.
fn still_open(open: usize, line: &str) -> usize {
    match name_of(line) {
        Some("commands" | "define" | "document" | "if" | "while") => open + 1,
        _ => open.saturating_sub(usize::from(line.trim() == "end")),
    }
}

/// A line, and if it opens a block, the lines from `more` up to its `end`.
pub fn block(first: &str, more: &mut dyn FnMut() -> Option<String>) -> Vec<String> {
    let mut lines = vec![first.to_owned()];
    let mut open = still_open(0, first);
    while open > 0 {
        let line = more().unwrap_or("end".into());
        // Documentation is prose, whatever its first words.
        open = if name_of(first) == Some("document") {
            usize::from(line.trim() != "end")
        } else {
            still_open(open, &line)
        };
        lines.push(line);
    }
    lines
}

/// The lines before a block's own `else`, and those after it.
fn branches(body: &[String]) -> (&[String], &[String]) {
    let mut open = 0;
    let at = body.iter().position(|line| {
        open = still_open(open, line);
        open == 0 && line.trim() == "else"
    });
    at.map_or((body, &[]), |at| (&body[..at], &body[at + 1..]))
}

impl ScriptRunner {
    pub fn new(backend: Box<dyn Backend>) -> ScriptRunner {
        ScriptRunner { backend, defined: HashMap::new(), depth: 0, is_at_stop: false }
    }

    pub fn run(&mut self, lines: &[String]) -> Result<Flow> {
        self.run_numbered(lines, &|_, error| error)
    }

    pub fn source(&mut self, path: &Path) -> Result<Flow> {
        let text = read_file(path).map_err(|cause| format!("{}: {cause}.", path.display()))?;
        let place =
            |number, error| Error(format!("{}:{number}: Error in sourced command file:\n{error}", path.display()));
        self.run_numbered(&text.lines().map(String::from).collect::<Vec<_>>(), &place)
    }

    /// `place` adds a line's number to its error.
    fn run_numbered(&mut self, lines: &[String], place: &dyn Fn(usize, Error) -> Error) -> Result<Flow> {
        if self.depth == MOST_NESTED {
            let hint = "does a file or a command call itself?";
            return Err(Error(format!("Commands are nested more than {MOST_NESTED} deep; {hint}")));
        }
        let mut lines = (1..).zip(lines);
        let mut result = Ok(Flow::Done);
        self.depth += 1;
        while let (Ok(Flow::Done), false, Some((number, line))) = (&result, is_interrupted(), lines.next()) {
            let block = block(line, &mut || lines.next().map(|(_, line)| line.clone()));
            result = self.statement(line, block.get(1..block.len() - 1).unwrap_or(&[])).map_err(|it| place(number, it));
        }
        self.depth -= 1;
        result
    }

    fn statement(&mut self, line: &str, body: &[String]) -> Result<Flow> {
        let (word, rest) = words(line);
        if let Some(lines) = self.defined.get(word) {
            return self.run(&with_arguments(lines, rest));
        }
        match name_of(line).unwrap_or(word) {
            "loop_break" => Ok(Flow::Break),
            "loop_continue" => Ok(Flow::Continue),
            "document" => Ok(Flow::Done),
            "commands" => self.command(format!("{line};\n{}", body.join("\n"))),
            "define" if rest.is_empty() || rest.contains(' ') => {
                Err("Argument required (name of command to define).".into())
            }
            "define" => {
                self.defined.insert(rest.into(), body.into());
                Ok(Flow::Done)
            }
            "if" => {
                let (then, otherwise) = branches(body);
                let holds = self.holds(rest)?;
                self.run(if holds { then } else { otherwise })
            }
            "while" => {
                while !is_interrupted() && self.holds(rest)? {
                    match self.run(body)? {
                        Flow::Done | Flow::Continue => {}
                        Flow::Break => break,
                        flow => return Ok(flow),
                    }
                }
                Ok(Flow::Done)
            }
            _ => self.command(line.into()),
        }
    }

    fn holds(&mut self, condition: &str) -> Result<bool> {
        let reply = self.backend.request(Request::Test(condition.into()));
        print(&reply.text);
        reply.error.map_or(Ok(matches!(reply.answer, Some(Answer::Truth(true)))), Err)
    }

    fn command(&mut self, line: String) -> Result<Flow> {
        let reply = self.backend.request(Request::Command(line));
        print(&reply.text);
        match (reply.error, reply.wish) {
            (Some(error), _) => Err(error),
            (_, Some(Wish::Quit(status))) => Ok(Flow::Quit(status.unwrap_or(0))),
            (_, Some(Wish::Source(path))) => self.source(Path::new(&path)),
            (_, Some(Wish::Shell(command))) => {
                let status = std::process::Command::new("sh").arg("-c").arg(command).status();
                Ok(status.map(|_| Flow::Done).map_err(|cause| format!("Cannot start the shell: {cause}."))?)
            }
            _ if reply.event.is_none() => Ok(Flow::Done),
            _ if self.is_at_stop => Ok(Flow::Moved(reply.commands)),
            _ => self.run_at_stops(reply.commands),
        }
    }

    /// A list that ends in `continue` can run millions of times, so this is a loop.
    fn run_at_stops(&mut self, commands: Vec<String>) -> Result<Flow> {
        let mut result = Ok(Flow::Moved(commands));
        self.is_at_stop = true;
        while let Ok(Flow::Moved(commands)) = result {
            result = self.run(&commands);
        }
        self.is_at_stop = false;
        result
    }
}

fn with_arguments(lines: &[String], arguments: &str) -> Vec<String> {
    let arguments: Vec<_> = arguments.split_whitespace().collect();
    // From the last, so that `$arg1` is not found in `$arg10`.
    let replaced = |line: &String| {
        let line = line.replace("$argc", &arguments.len().to_string());
        arguments.iter().enumerate().rev().fold(line, |line, (index, it)| line.replace(&format!("$arg{index}"), it))
    };
    lines.iter().map(replaced).collect()
}
