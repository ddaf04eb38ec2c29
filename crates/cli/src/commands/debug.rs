//! `wavetrap debug` and `wavetrap dap`

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{ArgMatches, Parser};
use wavetrap_debugger::program::Program;
use wavetrap_debugger::prompt::{self, Startup};
use wavetrap_debugger::{Backend, Debugger, Error, Launcher};
use wavetrap_device::Device;

use super::{emulation, launch, run};
use crate::console::{Status, WrongUsage};

const EXAMPLES: &str = "\
Examples:
  wavetrap debug launch kernels.hsaco saxpy --grid 4 --block 256 y.npy x.npy 1.5
  wavetrap debug --batch -ex 'break gemm.hip:42' -ex run -ex 'info locals' run -- ./program
  wavetrap debug hang.snapshot";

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
    /// A snapshot or a dump, to look at
    snapshot: Option<PathBuf>,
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
    let takes_value = ["-ex", "--ex", "--eval-command", "-x", "--command"];
    let mut at = 0;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        at += 1 + usize::from(takes_value.contains(&word));
    }
    at.min(words.len())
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
    Ok(())
}

/// `words` are those that `args` came from.
fn open(args: Args, words: &[OsString]) -> anyhow::Result<Box<dyn Backend>> {
    Ok(match (args.subject, args.snapshot) {
        (Some(Subject::Launch(launch)), None) => {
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
        (Some(Subject::Run(run)), None) => {
            refuse_other_stops(&run.emulation)?;
            // A script or a program on PATH shows its code only when it runs.
            let file =
                fs::metadata(&run.command[0]).is_ok_and(|it| it.is_file()).then(|| fs::read(&run.command[0]).ok());
            let code = file.flatten().and_then(|file| wavetrap_code::load_all(&file, run.emulation.target).ok());
            let name = run.command.join(" ".as_ref()).display().to_string();
            Box::new(Program::new(name, words[subject_position(words)..].to_vec(), code.unwrap_or_default()))
        }
        (None, Some(path)) => {
            let (name, mut reader) = (path.display().to_string(), wavetrap_dumps::Dumps::default());
            let read = fs::File::open(&path).context(name.clone()).and_then(|file| Ok(reader.read(&name, file)?));
            let snapshot = read.and_then(|()| Ok(reader.finish(None)?));
            let hint =
                || format!("{name} cannot be debugged as a snapshot; for code, put `launch` or `run --` before it");
            Box::new(Debugger::of_snapshot(snapshot.with_context(hint)?))
        }
        _ => bail!(WrongUsage("name one of `launch ...`, `run -- PROGRAM` and a snapshot".into())),
    })
}

/// `matches` tell the order of commands and command files.
pub fn run(args: Args, matches: &ArgMatches) -> anyhow::Result<Status> {
    let places = |name| matches.indices_of(name).into_iter().flatten();
    let commands = places("commands").zip(args.commands.iter().cloned().map(Startup::Command));
    let mut startup: Vec<_> =
        commands.chain(places("scripts").zip(args.scripts.iter().cloned().map(Startup::File))).collect();
    startup.sort_by_key(|(place, _)| *place);
    let (startup, is_batch): (Vec<_>, _) = (startup.into_iter().map(|(_, step)| step).collect(), args.batch);
    let words: Vec<_> = std::env::args_os().skip(2).collect();
    Ok(Status(prompt::run(open(args, &words)?, &startup, is_batch)))
}

pub fn serve_editor() -> anyhow::Result<Status> {
    let opener = |words: &[String]| {
        let words: Vec<_> = words.iter().map(OsString::from).collect();
        let args = Args::try_parse_from(["debug".into()].iter().chain(&words)).map_err(|error| error.to_string())?;
        open(args, &words).map_err(|error| Error(format!("{error:#}")))
    };
    wavetrap_debugger::dap::serve(&opener).context("cannot talk to the client")?;
    Ok(Status::CLEAN)
}
