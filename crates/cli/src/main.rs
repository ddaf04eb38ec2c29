//! The `wavetrap` command: arguments, files and exit codes. The work is done in the other crates.

use clap::Parser;

#[derive(Parser)]
#[command(version, about, arg_required_else_help = true)]
struct Cli {}

fn main() {
    Cli::parse();
}
