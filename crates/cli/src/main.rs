//! The `wavetrap` command: arguments, files and exit codes. The work is done in the other crates.

mod commands;
mod console;
mod input;
mod terminal;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use commands::{bus, debug, demo, disasm, doctor, include_dir, launch, manual, run, stats, umr, waves};

#[derive(Parser)]
#[command(name = "wavetrap", version, about, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a small kernel that has a bug, and show what wavetrap finds
    Demo,
    /// Run one kernel on the CPU, and check it
    Launch(launch::Args),
    /// Run a HIP, OpenMP or OpenACC program with no GPU, and check its kernels
    Run(run::Args),
    /// Merge the reports of many processes or machines into one
    Merge(commands::merge::Args),
    /// Step a kernel's waves forwards and backwards, with gdb's commands
    Debug(debug::Args),
    /// The same for an editor, over the Debug Adapter Protocol on standard input and output
    Dap,
    /// Show the waves of a snapshot, a dump or a live card, and say what is wrong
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
    /// Write the man pages into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

fn main() -> ExitCode {
    // SAFETY: these calls only read the process's own ids.
    if unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() } {
        // Some guides install umr that way. Here it would let any user run programs and write files as its owner.
        let refusal = anyhow::anyhow!("wavetrap must not be setuid or setgid; remove that bit, and use sudo");
        return console::exit_code(Err(refusal));
    }
    let matches = Cli::command().get_matches_from(arguments());
    console::exit_code(match Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Debug(args) => debug::run(args, matches.subcommand_matches("debug").unwrap_or(&matches)),
        Command::Dap => debug::serve_editor(),
        Command::Demo => demo::run(),
        Command::Launch(args) => launch::run(args),
        Command::Run(args) => run::run(args),
        Command::Doctor => doctor::run(),
        Command::Completions { shell } => manual::completions(Cli::command(), shell),
        Command::ManPages { folder } => manual::pages(Cli::command(), &folder),
        Command::Merge(args) => commands::merge::run(args),
        Command::Waves(args) => waves::run(args),
        Command::Disasm(args) => disasm::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Bus(args) => bus::run(args),
        Command::IncludeDir => include_dir::run(),
        Command::Umr(args) => umr::run(args),
    })
}

/// Through a link named `umr`, the whole command line belongs to `wavetrap umr`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    if arguments.first().is_some_and(|name| Path::new(name).file_name() == Some("umr".as_ref())) {
        arguments.insert(1, "umr".into());
    } else if arguments.get(1).is_some_and(|command| command == "debug") {
        debug::accept_gdb_options(&mut arguments[2..]);
    }
    launch::protect_negative_values(&mut arguments);
    arguments
}
