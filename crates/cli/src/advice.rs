//! What to type instead, for commands and options that other tools have.

use std::path::Path;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use wavetrap_files::start_of;

use crate::input::{is_capture, is_program};

/// The words that people try, and what does that job here.
const COMMANDS: [(&[&str], &str); 9] = [
    (
        &["check", "sanitize", "memcheck", "racecheck", "test", "exec", "lint"],
        "`wavetrap run -- PROGRAM` checks a program, and `wavetrap launch` one kernel or a capture",
    ),
    (&["capture", "record", "export"], "`wavetrap run --capture FILE -- PROGRAM` saves a dispatch with all its data"),
    (&["snapshot", "attach"], "`sudo wavetrap waves --live --halt --snapshot FILE` saves the waves of a card"),
    (
        &["diff", "compare"],
        "`wavetrap stats --diff OLD NEW` compares resources, and `wavetrap launch --against OLD` results",
    ),
    (&["profile", "prof", "trace"], "`wavetrap run --profile -- PROGRAM` counts by source line, as `launch` does"),
    (&["list", "info", "kernels", "occupancy"], "`wavetrap stats FILE` lists the kernels and their resources"),
    (&["gdb", "rocgdb"], "`wavetrap debug` takes gdb's commands"),
    (&["objdump", "disassemble"], "`wavetrap disasm FILE` shows the machine code"),
    (&["version"], "`wavetrap --version` shows the version"),
];

const OPTIONS: [(&[&str], &str); 7] = [
    (
        &["--xml", "--save", "--sarif", "--json", "--html"],
        "`--report FILE` saves findings as JSON, SARIF or HTML; the commands that read files take `--format`",
    ),
    (&["--quick"], "`--sample-groups 2` checks the first and the last work-group"),
    (&["--data-races", "--uninitialized"], "all checks are on by default; `--check races,uninit` chooses some"),
    (&["--inst-counts", "--by"], "`--profile` counts instructions by source line"),
    (&["-i", "--interactive"], "`wavetrap debug` has a prompt"),
    (&["--pid"], "`sudo wavetrap waves --live` reads the waves of all processes on a card"),
    (&["--kernel-name-exclude"], "`--kernel` names the kernels to check, and `--suppressions` those to keep quiet"),
];

/// Replaces the parser's guess, where there is better advice.
pub fn improve(mut error: clap::Error) -> clap::Error {
    let advice = match (error.kind(), error.get(ContextKind::InvalidSubcommand), error.get(ContextKind::InvalidArg)) {
        (ErrorKind::InvalidSubcommand, Some(ContextValue::String(word)), _) => {
            look_up(&COMMANDS, word).or_else(|| for_file(word))
        }
        (ErrorKind::UnknownArgument, _, Some(ContextValue::String(word))) => look_up(&OPTIONS, word),
        _ => None,
    };
    if let Some(advice) = advice {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![StyledStr::from(advice)]));
    }
    error
}

fn look_up(table: &[(&[&str], &str)], word: &str) -> Option<String> {
    table.iter().find(|(words, _)| words.contains(&word)).map(|&(_, advice)| advice.into())
}

/// For a file that stands where the command should.
fn for_file(word: &str) -> Option<String> {
    let path = Path::new(word);
    let name = wavetrap_report::clean(word);
    let is_waveform = path.extension().is_some_and(|ending| ["vcd", "fst", "ghw"].iter().any(|own| ending == *own));
    path.is_file().then(|| match () {
        () if is_program(path) => format!("`wavetrap run -- {name}` runs and checks a program"),
        () if is_capture(path) => format!("`wavetrap launch {name}` runs a capture"),
        () if is_waveform => format!("`wavetrap bus {name}` checks a waveform"),
        () if start_of(path).starts_with(b"\x7fELF") => {
            format!("`wavetrap stats {name}` lists its kernels, and `wavetrap launch` runs one")
        }
        () => format!("`wavetrap waves {name}` reads a dump or a snapshot"),
    })
}
