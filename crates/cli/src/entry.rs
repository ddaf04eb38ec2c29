//! Reads the command line, and hands it to its command.

use std::path::PathBuf;

use clap::{ColorChoice, CommandFactory, FromArgMatches, Parser, Subcommand};
use rustix::process::{getegid, geteuid, getgid, getuid};
use wavetrap_report::Colours;

use crate::commands::{
    bus, debug, demo, disasm, doctor, include_dir, launch, lint, manual, merge, python, run, stats, umr, waves,
};
use crate::installation::Installation;
use crate::{advice, console, words};

const FIRST_STEPS: &str = "\
To begin:
  wavetrap demo                 See a report
  wavetrap run -- ./program     Check a program, with no GPU
  wavetrap waves dump.txt       Explain a hang or a fault
  wavetrap help COMMAND         See a command's options

Exit status: 0 clean, 1 the job could not be done, 2 wrong usage, 3 findings.";

#[derive(Parser)]
#[command(name = "wavetrap", version, about, arg_required_else_help = true, after_help = FIRST_STEPS)]
// A script adds options after its defaults.
#[command(args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// When to use colour. `auto` follows the terminal, NO_COLOR and CLICOLOR_FORCE
    #[arg(long, alias = "colour", value_name = "WHEN", default_value = "auto", global = true, display_order = 900)]
    color: ColorChoice,
}

#[derive(Subcommand)]
enum Command {
    /// Run a small kernel that has a bug, and show what wavetrap finds
    Demo,
    /// Run one kernel or a capture on the CPU, and check it
    #[command(alias = "replay")]
    Launch(launch::Args),
    /// Run a HIP, OpenMP or OpenACC program with no GPU, and check its kernels
    Run(run::Args),
    /// Check the waits, hazards and registers of kernels on every path, without running them
    Lint(lint::Args),
    /// Merge the reports of many processes or machines into one
    Merge(merge::Args),
    /// Step a kernel's waves forwards and backwards, with gdb's commands
    Debug(debug::Args),
    /// Debug from an editor, over the Debug Adapter Protocol on standard input and output
    Dap,
    /// Show the waves of a snapshot, a dump or a live card, and say what is wrong
    #[command(alias = "triage")]
    Waves(waves::Args),
    /// Disassemble the GPU code in a code object, an executable or a library
    Disasm(disasm::Args),
    /// Show the registers, LDS, spills and occupancy of kernels
    Stats(stats::Args),
    /// Check AXI ports in a waveform, or read an FPGA card's bus monitors
    Bus(bus::Args),
    /// Print the folder that holds wavetrap.h, for a compiler's -I
    IncludeDir,
    /// Dump the waves of a live card with umr's command line
    Umr(umr::Args),
    /// Say which modes work on this machine, and what is missing
    Doctor,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Run a Python program with no GPU, and check its Triton kernels
    #[command(hide = true)]
    Python(python::Args),
    /// Write the man pages into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

/// Gives the exit status.
pub fn main(installation: Installation) -> u8 {
    installation.make_current();
    if getuid() != geteuid() || getgid() != getegid() {
        // Some guides install umr that way. Here it would let any user run programs and write files as its owner.
        let refusal = anyhow::anyhow!("wavetrap must not be setuid or setgid; remove that bit, and use sudo");
        return console::exit_code(Err(refusal));
    }
    let words = words::command_line();
    let matches = Cli::command().try_get_matches_from(&words).unwrap_or_else(|error| advice::improve(error).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match cli.color {
        ColorChoice::Auto => Colours::Auto,
        ColorChoice::Always => Colours::Always,
        ColorChoice::Never => Colours::Never,
    }
    .apply();
    console::exit_code(match cli.command {
        Command::Debug(args) => debug::run(args, matches.subcommand_matches("debug").unwrap_or(&matches), &words[2..]),
        Command::Dap => debug::serve_editor(),
        Command::Demo => demo::run(),
        Command::Launch(args) => launch::run(args),
        Command::Run(args) => run::run(args),
        Command::Python(args) => python::run(args),
        Command::Doctor => doctor::run(),
        Command::Completions { shell } => manual::completions(Cli::command(), shell),
        Command::ManPages { folder } => manual::pages(Cli::command(), &folder),
        Command::Lint(args) => lint::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Waves(args) => waves::run(args),
        Command::Disasm(args) => disasm::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Bus(args) => bus::run(args),
        Command::IncludeDir => include_dir::run(),
        Command::Umr(args) => umr::run(args),
    })
}
