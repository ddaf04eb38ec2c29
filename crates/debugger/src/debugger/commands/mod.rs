//! The commands, by gdb's names. Any unambiguous beginning of a name will do, and gdb's short forms win.

mod apply;
mod code;
mod data;
mod memory;
mod origin;
mod points;
mod running;
mod settings;
mod stack;
mod waves;

pub use code::Cursors;
pub use running::Goal;

use crate::debugger::{Debugger, Entry, say};
use crate::error::{Result, fail};
use crate::request::Wish;

struct Command {
    /// The name, and then its short forms.
    names: &'static str,
    usage: &'static str,
    help: &'static str,
    run: fn(&mut Debugger, &str) -> Result,
}

macro_rules! commands {
    ($($names:literal $usage:literal $help:literal $run:expr;)*) => {
        &[$(Command { names: $names, usage: $usage, help: $help, run: $run }),*]
    };
}

const INTO: Goal = Goal::Line { over_calls: false };
const OVER: Goal = Goal::Line { over_calls: true };
const ONE: Goal = Goal::Instruction { over_calls: false };
const ONE_OVER: Goal = Goal::Instruction { over_calls: true };

const COMMANDS: &[Command] = commands! {
    "run r" "" "Start, or start again" |it, rest| it.run(rest, None);
    "start" "" "Run to the first line of the first kernel" |it, rest| it.run(rest, Some(Entry::FirstLine));
    "starti" "" "Run to the first instruction of the first kernel" |it, rest| it.run(rest, Some(Entry::FirstInstruction));
    "continue c cont fg" "[N]" "Run on, up to the Nth next hit of this breakpoint" |it, rest| it.resume(rest, false);
    "step s" "[N]" "Run to the lane's next line, into calls" |it, rest| it.step(rest, INTO, false);
    "next n" "[N]" "Run to the lane's next line, over calls" |it, rest| it.step(rest, OVER, false);
    "stepi si" "[N]" "Run one instruction of the wave" |it, rest| it.step(rest, ONE, false);
    "nexti ni" "[N]" "Run one instruction, over calls" |it, rest| it.step(rest, ONE_OVER, false);
    "finish fin" "" "Run until the selected frame returns" |it, _| it.finish(false);
    "until u" "[LOCATION]" "Run to a later line, or to a place" Debugger::until;
    "advance" "LOCATION" "Run to a place, or until the frame returns" Debugger::until;
    "jump j" "LOCATION" "Go on from another place in this function" Debugger::jump;
    "kill k" "" "End the run" |it, _| it.kill();
    "reverse-continue rc" "[N]" "Run backwards, up to a breakpoint or a watchpoint" |it, rest| it.resume(rest, true);
    "reverse-step rs" "[N]" "Go back a line, into calls" |it, rest| it.step(rest, INTO, true);
    "reverse-next rn" "[N]" "Go back a line, over calls" |it, rest| it.step(rest, OVER, true);
    "reverse-stepi rsi" "[N]" "Go back one instruction of the wave" |it, rest| it.step(rest, ONE, true);
    "reverse-nexti rni" "[N]" "Go back one instruction, over calls" |it, rest| it.step(rest, ONE_OVER, true);
    "reverse-finish" "" "Go back to the call of the selected frame" |it, _| it.finish(true);
    "record rec" "goto begin|end|N" "Go to a moment, counted in wave-instructions; recording is always on" Debugger::record;
    "when" "" "Show the time, in wave-instructions" |it, _| it.when();
    "checkpoint bookmark" "" "Remember this moment" |it, _| it.bookmark();
    "restart goto-bookmark" "N" "Go to a moment that `checkpoint' has remembered" Debugger::restart;
    "origin" "EXPRESSION" "Show the instructions and lines that made a lane's value" Debugger::origin;
    "break b br bre hbreak" "[-lane N] [LOCATION] [thread N] [if CONDITION]" "Stop at KERNEL, FUNCTION, [FILE:]LINE or *ADDRESS" |it, rest| it.set_breakpoint(rest, false);
    "tbreak tb thbreak" "[LOCATION] [if CONDITION]" "The same, once" |it, rest| it.set_breakpoint(rest, true);
    "dprintf" "LOCATION, \"FORMAT\", EXPRESSION..." "Print at a place, in each active lane, and run on" Debugger::set_printing_point;
    "watch wa" "[-l] EXPRESSION [if CONDITION]" "Stop when a value changes, in memory, LDS or a register" |it, rest| it.watch(rest, false, true);
    "rwatch rw" "[-l] EXPRESSION [if CONDITION]" "Stop when it is read" |it, rest| it.watch(rest, true, false);
    "awatch aw" "[-l] EXPRESSION [if CONDITION]" "Stop when it is read or written" |it, rest| it.watch(rest, true, true);
    "catch" "nan|dispatch|end" "Stop when numbers give a NaN, or when a dispatch starts or ends" |it, rest| it.set_catchpoint(rest, false);
    "tcatch" "nan|dispatch|end" "The same, once" |it, rest| it.set_catchpoint(rest, true);
    "condition cond" "N [CONDITION]" "Stop at point N only if this holds for some active lane" Debugger::condition;
    "ignore" "N COUNT" "Pass point N that many times" Debugger::ignore;
    "commands" "[N]" "Give the commands to run at point N, up to a line `end'" Debugger::set_commands;
    "delete d del" "[N...]" "Delete points" |it, rest| it.change_points(rest, None);
    "disable dis disa" "[N...]" "Switch points off" |it, rest| it.change_points(rest, Some(false));
    "enable en" "[once|delete] [N...]" "Switch points on" |it, rest| it.change_points(rest, Some(true));
    "clear" "[LOCATION]" "Delete the breakpoints at a place" Debugger::clear;
    "print p inspect call" "[/FORMAT] [-lanes] EXPRESSION\nIt can call isnan, isinf, isfinite, abs, min, max, mod, and OpenCL's get_global_id and the like." "Show an expression, for the lane in focus or for all lanes" Debugger::print;
    "output" "[/FORMAT] EXPRESSION" "Show only the value" Debugger::output;
    "printf" "\"FORMAT\", EXPRESSION..." "Print as C does" Debugger::printf;
    "echo" "TEXT" "Print text" Debugger::echo;
    "display disp" "[/FORMAT] EXPRESSION" "Show a value at every stop" Debugger::display;
    "undisplay" "[N...]" "Stop showing it" Debugger::undisplay;
    "x" "[/COUNT FORMAT SIZE] [SPACE#]ADDRESS" "Show memory: global#, local#, private_lane# or private_wave#" Debugger::examine;
    "whatis what" "EXPRESSION|TYPE" "Show a type's name" |it, rest| it.describe_type(rest, false);
    "ptype" "EXPRESSION|TYPE" "Show a type with its members" |it, rest| it.describe_type(rest, true);
    "set" "[var] PLACE = EXPRESSION\n       set scheduler-locking on|step|off\n       set exec-direction forward|reverse\n       set print elements|repeats N|unlimited\n       set print pretty on|off\n       set output-radix 10|16\n       set listsize N\n       set substitute-path FROM TO\n       set record memory-limit MIB\n       set record checkpoint-interval N" "Change a value or a setting" Debugger::set;
    "show" "[SETTING|convenience]" "Show a setting" Debugger::show_setting;
    "info i inf" "TOPIC" "Show a table; `help info' lists them" Debugger::info;
    "thread t" "[N | apply all|N... COMMAND]" "Show or choose the wave in focus" Debugger::choose_thread;
    "lane" "[N | apply all|N... COMMAND]" "Show or choose the lane in focus" Debugger::choose_lane;
    "cuda" "[block X,Y,Z] [thread X,Y,Z]" "Choose a work-item by its position, as in cuda-gdb" Debugger::choose_work_item;
    "backtrace bt where ba" "[full] [N]" "Show the calls, inlined ones too" Debugger::backtrace;
    "frame f" "[N | function NAME | apply all|COUNT COMMAND]" "Show or choose the frame" Debugger::choose_frame;
    "select-frame" "N" "Choose it silently" Debugger::select_frame;
    "up" "[N]" "Choose the caller" |it, rest| it.move_frame(rest, true);
    "down dow" "[N]" "Choose the callee" |it, rest| it.move_frame(rest, false);
    "list l" "[LOCATION[,LINE]]" "Show source" Debugger::list;
    "disassemble disas" "[/s] [/r] [FUNCTION | START,END | START,+BYTES]" "Show machine code" Debugger::disassemble;
    "gcore generate-core-file" "[--rocm] [FILE]" "Write a snapshot with memory, or a core as ROCm does" Debugger::save_snapshot;
    "source" "FILE" "Run the commands in a file" |it, rest| it.wish(Wish::Source(rest.into()));
    "directory dir" "FOLDER" "Look for source files there too" Debugger::add_source_folder;
    "shell" "COMMAND" "Run a command of the shell; also written !COMMAND" |it, rest| it.wish(Wish::Shell(rest.into()));
    "define" "NAME" "Make a command of the lines up to `end', with $arg0... and $argc" |_, _| only_at_prompt();
    "document" "NAME" "Accepted as in gdb, with its lines up to `end'" |_, _| only_at_prompt();
    "if" "EXPRESSION" "Run the lines up to `else' or `end' if it is true" |_, _| only_at_prompt();
    "while" "EXPRESSION" "Repeat the lines up to `end'; there are loop_break and loop_continue" |_, _| only_at_prompt();
    "help h" "[COMMAND]" "List the commands, or explain one" Debugger::help;
    "quit q exit" "[STATUS]" "Leave, and end the program" |it, rest| it.wish(Wish::Quit(rest.parse().ok()));
};

const TOPICS: &[Command] = commands! {
    "agents" "" "The emulated GPU" |it, _| it.info_agents();
    "queues" "" "The queue of the dispatch" |it, _| it.info_queues();
    "dispatches" "" "The kernel that runs, and its grid" |it, _| it.info_dispatches();
    "threads th" "[-all | N...]" "The resident waves; many are listed in groups" Debugger::info_threads;
    "lanes" "[-all | -active | -inactive | N...]" "The wave's lanes, and where the parked ones resume" Debugger::info_lanes;
    "registers r re reg" "[scalar | vector | NAME...]" "The wave's registers" Debugger::info_registers;
    "all-registers" "" "All of them" |it, _| it.info_registers("all");
    "locals lo" "" "The frame's variables" |it, _| it.info_variables(false);
    "args ar" "" "The frame's arguments" |it, _| it.info_variables(true);
    "waits" "" "The memory operations that the wave has not waited for yet" |it, _| it.info_waits();
    "barriers" "" "For each work-group, the waves that wait at a barrier and those that have yet to come" |it, _| it.info_barriers();
    "breakpoints b br break" "" "Breakpoints, watchpoints and catchpoints" |it, _| it.info_points(false);
    "watchpoints wat" "" "Watchpoints" |it, _| it.info_points(true);
    "display" "" "What is shown at every stop" |it, _| it.info_display();
    "frame f" "" "The selected frame" |it, _| it.info_frame();
    "stack s" "" "The calls" Debugger::backtrace;
    "line" "[LOCATION]" "A line's addresses" Debugger::info_line;
    "symbol" "ADDRESS" "What is at an address" Debugger::info_symbol;
    "address" "NAME" "Where a variable or a function is" Debugger::info_address;
    "functions" "[TEXT]" "The functions with that in their names" Debugger::info_functions;
    "source" "" "The current source file" |it, _| it.info_source();
    "program inferiors" "" "What runs, and where it has stopped" |it, _| it.info_program();
    "cuda" "kernels|blocks|warps|lanes|threads|barriers" "These tables by cuda-gdb's names" Debugger::info_cuda;
    "checkpoints bookmarks" "" "The moments that `checkpoint' has remembered" |it, _| it.info_bookmarks();
    "checksums" "" "Checksums of the registers and of each kind of memory, to compare two moments or runs" |it, _| it.info_checksums();
    "record" "" "The history, and the memory that it takes" |it, _| it.info_record();
};

fn only_at_prompt() -> Result {
    fail!("Blocks of commands work only at the prompt and in command files.")
}

impl Command {
    fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }
}

/// The first word, and the rest.
fn split(line: &str) -> (&str, &str) {
    let line = line.trim();
    let (word, rest) =
        line.split_at(line.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).unwrap_or(line.len()));
    (word, rest.trim_start())
}

fn find(table: &'static [Command], word: &str, prefix: &str) -> Result<&'static Command> {
    let exact = table.iter().find(|command| command.names.split(' ').any(|name| name == word));
    let begun: Vec<_> = table.iter().filter(|command| !word.is_empty() && command.name().starts_with(word)).collect();
    match (exact, &begun[..]) {
        (Some(command), _) | (None, &[command]) => Ok(command),
        (None, []) => fail!("Undefined {prefix}command: \"{word}\".  Try \"{}\".", format!("help {prefix}").trim()),
        (None, _) => {
            let names: Vec<_> = begun.iter().map(|command| command.name()).collect();
            fail!("Ambiguous {prefix}command \"{word}\": {}.", names.join(", "))
        }
    }
}

/// The full name of a line's command.
pub fn name_of(line: &str) -> Option<&'static str> {
    find(COMMANDS, split(line).0, "").ok().map(Command::name)
}

/// Numbers and ranges such as `1 4-6`, as ranges.
fn numbers(text: &str) -> Result<Vec<std::ops::RangeInclusive<u64>>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let both = first.parse().ok().zip(last.parse().ok());
        Ok(both.map(|(first, last)| first..=last).ok_or_else(|| format!("Invalid number \"{word}\"."))?)
    };
    text.split([' ', ',']).filter(|word| !word.is_empty()).map(range).collect()
}

impl Debugger {
    pub(crate) fn execute(&mut self, line: &str) -> Result {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            return Ok(());
        }
        let (word, rest) = line.trim_start().strip_prefix('!').map_or(split(line), |command| ("shell", command));
        (find(COMMANDS, if word.is_empty() { rest } else { word }, "")?.run)(self, rest)
    }

    fn info(&mut self, rest: &str) -> Result {
        let (topic, rest) = split(rest);
        if topic.is_empty() { self.help("info") } else { (find(TOPICS, topic, "info ")?.run)(self, rest) }
    }

    fn wish(&mut self, wish: Wish) -> Result {
        self.reply.wish = Some(wish);
        Ok(())
    }

    pub(crate) fn integer(&self, text: &str) -> Result<i128> {
        let scope = self.scope();
        Ok(scope.number(&scope.value_of(text)?)?.integer())
    }

    /// 1 if none is given.
    fn count(&self, text: &str) -> Result<u64> {
        if text.is_empty() {
            Ok(1)
        } else {
            Ok(self.integer(text)?.try_into().map_err(|_| "Give a count from 0 up.")?)
        }
    }

    fn help(&mut self, rest: &str) -> Result {
        let (word, rest) = split(rest);
        let (listed, prefix): (Vec<_>, _) = match (word, rest) {
            ("" | "all", _) => (COMMANDS.iter().collect(), ""),
            ("info", "") => (TOPICS.iter().collect(), "info "),
            ("info", topic) => (vec![find(TOPICS, topic, "info ")?], "info "),
            _ => (vec![find(COMMANDS, word, "")?], ""),
        };
        for command in &listed {
            say!(self, "{prefix}{} -- {}", command.names.replace(' ', ", "), command.help);
        }
        match listed[..] {
            [command] => say!(self, "Usage: {prefix}{} {}", command.name(), command.usage),
            _ => say!(self, "\nType \"help {prefix}\" followed by a name for its usage."),
        }
        Ok(())
    }

    pub(crate) fn complete(&self, line: &str) -> Vec<String> {
        let (word, rest) = split(line);
        let is_first = !line.trim_start().contains([' ', '/']);
        let begun = line.rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next().unwrap_or("");
        let names = |table: &[Command]| table.iter().map(|command| command.name().to_owned()).collect::<Vec<_>>();
        let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
        let mut found = match name_of(word) {
            _ if is_first => names(COMMANDS),
            Some("help") => names(COMMANDS),
            Some("info") => names(TOPICS),
            Some("catch" | "tcatch") => words("nan dispatch end"),
            Some("set" | "show") if !rest.contains(' ') => words(settings::NAMES),
            Some("break" | "tbreak" | "list" | "disassemble" | "until" | "advance" | "clear" | "dprintf")
                if !rest.contains(' ') =>
            {
                let functions = self.inferior().modules().iter().flat_map(|module| module.code.functions());
                functions.map(|function| crate::symbols::shown_name(&function.name)).collect()
            }
            _ => self.scope().locals(|_| true).into_iter().map(|(name, ..)| name).collect(),
        };
        found.retain(|name| name.starts_with(begun));
        found.sort();
        found.dedup();
        found
    }
}
