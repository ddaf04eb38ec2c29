//! `wavetrap debug` and `wavetrap dap`

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{ArgMatches, Parser};
use wavetrap_cores::is_core_file;
use wavetrap_debugger::program::Program;
use wavetrap_debugger::{Backend, Debugger, Error, Launcher};
use wavetrap_debugger_ui::prompt::{self, Startup};
use wavetrap_system::Device;

use super::saved::Saved;
use super::{emulation, launch, run};
use crate::console::{Status, WrongUsage};
use crate::input::{is_capture, is_program};
use crate::installation::Installation;
use crate::overwriting::check_outputs;

/// The debugger's own, in all their spellings.
const OPTIONS_WITH_VALUE: [&str; 8] =
    ["--code", "--color", "--colour", "-ex", "--ex", "--eval-command", "-x", "--command"];
const FLAGS: [&str; 8] = ["--batch", "-batch", "-q", "--quiet", "-quiet", "-n", "-nx", "--nx"];

const EXAMPLES: &str = "\
Examples:
  wavetrap debug launch kernels.hsaco saxpy --grid 4 --block 256 y.npy x.npy 1.5
  wavetrap debug --batch -ex 'break gemm.hip:42' -ex run -ex 'info locals' run -- ./program
  wavetrap debug bug.cap
  wavetrap debug hang.snapshot
  wavetrap debug gpucore.4100 core.4100";

#[derive(Parser)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Carry out the commands and leave, with status 1 if the last one failed
    #[arg(long)]
    batch: bool,
    /// Carry out this command first; also written -ex. Can be repeated
    #[arg(long = "ex", alias = "eval-command", value_name = "COMMAND", allow_hyphen_values = true)]
    commands: Vec<String>,
    /// Carry out the commands in this file first. Can be repeated
    #[arg(short = 'x', long = "command", value_name = "FILE")]
    scripts: Vec<PathBuf>,
    /// Accepted as in gdb; there is no banner and no init file
    #[arg(short, long, alias = "nx", short_alias = 'n', overrides_with = "quiet")]
    quiet: bool,
    /// For a dump or a core: take symbols and source lines from this code object, program or library. Can be repeated
    #[arg(long, value_name = "FILE[@LOAD_ADDRESS]", requires = "snapshot")]
    code: Vec<String>,
    /// A snapshot, a dump or core files to look at, or a capture or a program to run
    snapshot: Vec<PathBuf>,
    #[command(subcommand)]
    subject: Option<Subject>,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// Debug one kernel
    Launch(Box<launch::Args>),
    /// Debug the kernels of a HIP, OpenMP or OpenACC program
    Run(Box<run::Args>),
}

/// Where `launch`, `run` or the snapshot stands among the words after `debug`.
fn subject_position(words: &[OsString]) -> usize {
    let mut at = 0;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        at += 1 + usize::from(OPTIONS_WITH_VALUE.contains(&word));
    }
    at.min(words.len())
}

/// Lets `debug` name a capture or a program with no `launch` or `run` before it, and takes gdb's `--args`.
pub fn name_the_subject(words: &mut Vec<OsString>) {
    let mut own = Vec::new();
    let mut others = Vec::new();
    let mut command = Vec::new();
    let mut rest = words.iter().cloned();
    while let Some(word) = rest.next() {
        match word.to_str().unwrap_or_default() {
            "launch" | "run" | "help" => return,
            "--args" | "--" => command.extend(rest.by_ref()),
            text if OPTIONS_WITH_VALUE.contains(&text) => own.extend([word].into_iter().chain(rest.next())),
            text if FLAGS.contains(&text) => own.push(word),
            _ => others.push(word),
        }
    }
    if others.iter().chain(&command).any(|word| is_core_file(word.as_ref()))
        && !words.iter().any(|word| word == "--args")
    {
        return;
    }
    let saves_capture = others.iter().any(|word| word == "--capture" || word == "--capture-first");
    if !saves_capture && others.iter().chain(command.first()).any(|word| is_capture(word.as_ref())) {
        *words = [own, vec!["launch".into()], others, command].concat();
        return;
    }
    command.extend(others.pop_if(|last| command.is_empty() && is_program(last.as_ref())));
    // gdb looks in the working directory before it looks on PATH.
    if let Some(file) = command.first_mut().filter(|first| is_program(first.as_ref())) {
        *file = Path::new(".").join(&file).components().collect::<PathBuf>().into();
    }
    if command.first().is_some_and(|first| is_program(first.as_ref()) || !Path::new(first).exists()) {
        *words = [own, vec!["run".into()], others, vec!["--".into()], command].concat();
    }
}

/// gdb's long options also go with one dash.
pub fn accept_gdb_options(words: &mut [OsString]) {
    let end = subject_position(words);
    for word in words[..end].iter_mut().filter(|word| ["-ex", "-batch", "-nx", "-quiet"].iter().any(|own| word == own))
    {
        *word = format!("-{}", word.display()).into();
    }
}

fn refuse_other_stops(options: &emulation::Args) -> anyhow::Result<()> {
    if !options.breakpoints.is_empty() || options.snapshot.is_some() {
        bail!(WrongUsage("under the debugger, use its commands `break` and `gcore` for --break and --snapshot".into()));
    }
    if options.schedules.is_some() {
        bail!(WrongUsage("the debugger follows one schedule; give the --seed that --schedules has found".into()));
    }
    Ok(())
}

/// `words` are those that `args` came from.
fn open(args: Args, words: &[OsString]) -> anyhow::Result<Box<dyn Backend>> {
    Ok(match (args.subject, &args.snapshot[..]) {
        (Some(Subject::Launch(launch)), []) => {
            refuse_other_stops(&launch.emulation)?;
            let report = launch.emulation.report.clone();
            let prepare = move || {
                let mut options = launch.device_options();
                options.seed.get_or_insert(0);
                let device = Device::new(options);
                let prepared = launch.prepare(&device).map_err(|error| Error(format!("{error:#}")))?;
                Ok((device, prepared))
            };
            Box::new(Debugger::of_launch(Launcher::new(Box::new(prepare), report))?)
        }
        (Some(Subject::Run(run)), []) => {
            refuse_other_stops(&run.emulation)?;
            let target = run.emulation.target()?;
            // A script or a program on PATH shows its code only when it runs.
            let file = fs::metadata(&run.command[0])
                .is_ok_and(|it| it.is_file())
                .then(|| wavetrap_code::read_code_file(run.command[0].as_ref()).ok());
            let code = file.flatten().and_then(|file| wavetrap_code::load_all(&file, target).ok());
            let name = run.command.join(" ".as_ref()).display().to_string();
            let command = [&Installation::current().command, &words[subject_position(words)..]].concat();
            Box::new(Program::new(name, command, code.unwrap_or_default()))
        }
        (None, files @ [first, ..]) => {
            // As in gdb, the program may stand before its core.
            let has_core = files.iter().any(|file| is_core_file(file));
            let is_code = |file: &PathBuf| has_core && !is_core_file(file) && is_program(file);
            let (programs, files): (Vec<_>, Vec<_>) = files.iter().cloned().partition(is_code);
            let code: Vec<_> = programs.iter().map(|file| file.display().to_string()).chain(args.code).collect();
            let read = Saved::read(&files, &code, true).and_then(|saved| saved.merge(None));
            let name = first.display();
            let hint =
                || format!("{name} cannot be debugged as a snapshot; for code, put `launch` or `run --` before it");
            let (snapshot, mut cores) = if has_core { read? } else { read.with_context(hint)? };
            if cores.len() > 1 {
                bail!(WrongUsage("these are the cores of several processes; debug one at a time".into()));
            }
            Box::new(Debugger::of_snapshot(snapshot, cores.pop()))
        }
        _ => bail!(WrongUsage("name one of `launch ...`, `run -- PROGRAM` and a snapshot".into())),
    })
}

/// `matches` tell the order of commands and command files, and `words` are those after `debug`.
pub fn run(args: Args, matches: &ArgMatches, words: &[OsString]) -> anyhow::Result<Status> {
    let outputs: Vec<PathBuf> = match &args.subject {
        Some(Subject::Launch(launch)) => {
            launch.emulation.outputs().map(PathBuf::from).chain(launch.saved_buffers()).collect()
        }
        Some(Subject::Run(run)) => run.emulation.outputs().map(PathBuf::from).collect(),
        None => Vec::new(),
    };
    check_outputs(args.scripts.iter(), outputs.iter())?;
    let places = |name| matches.indices_of(name).into_iter().flatten();
    let commands = places("commands").zip(args.commands.iter().cloned().map(Startup::Command));
    let mut startup: Vec<_> =
        commands.chain(places("scripts").zip(args.scripts.iter().cloned().map(Startup::File))).collect();
    startup.sort_by_key(|(place, _)| *place);
    let startup: Vec<_> = startup.into_iter().map(|(_, step)| step).collect();
    let is_batch = args.batch;
    Ok(Status(prompt::run(open(args, words)?, &startup, is_batch)))
}

pub fn serve_editor() -> anyhow::Result<Status> {
    let opener = |words: &[String]| {
        let mut words: Vec<_> = words.iter().map(OsString::from).collect();
        name_the_subject(&mut words);
        let args = Args::try_parse_from(["debug".into()].iter().chain(&words)).map_err(|error| error.to_string())?;
        open(args, &words).map_err(|error| Error(format!("{error:#}")))
    };
    wavetrap_debugger_ui::dap::serve(&opener).context("cannot talk to the client")?;
    Ok(Status::CLEAN)
}
