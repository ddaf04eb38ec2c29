//! `wavetrap disasm`

use std::io;
use std::path::PathBuf;

use anyhow::Context;
use wavetrap_code::{CodeObject, Error, load_all};
use wavetrap_isa::{Target, TargetId, WaveSize};
use wavetrap_report::{ListedFunction, ListingOptions, Style, keep_named, left_out, write_listing, write_listing_json};

use crate::console::{Status, tell};

#[derive(clap::Args)]
pub struct Args {
    /// A code object, an offload bundle, or an executable or library with GPU code
    #[arg(value_parser = crate::values::input())]
    file: PathBuf,
    /// What to print
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    /// The target to show, of a file that has several [default: the first]
    #[arg(long, alias = "arch", value_name = "NAME", value_parser = parse_target)]
    target: Option<TargetId>,
    /// Show only this kernel or function
    #[arg(short, long, visible_alias = "function", value_name = "NAME")]
    kernel: Option<String>,
    /// Decode for this wave size [default: what the kernels declare]
    #[arg(long, value_name = "LANES", value_parser = ["32", "64"])]
    wave_size: Option<String>,
    /// Show each instruction's words in the text
    #[arg(long)]
    encodings: bool,
    /// Leave source lines out of the text
    #[arg(long)]
    no_source: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn parse_target(name: &str) -> Result<TargetId, String> {
    Target::from_name(name).ok_or_else(|| Error::UnsupportedTarget(name.to_owned()).to_string())?;
    name.parse()
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let in_file = || args.file.display().to_string();
    let file = crate::input::read_code(&args.file).with_context(|| format!("cannot read {}", in_file()))?;
    let objects = load_all(&file, args.target).with_context(in_file)?;
    let mut functions: Vec<_> = objects.iter().flat_map(ListedFunction::all).collect();
    if let Some(name) = &args.kernel {
        keep_named(&mut functions, &file, args.target, name).with_context(in_file)?;
    }
    if let Some(lanes) = &args.wave_size
        && objects[0].target().default_wave_size() == WaveSize::Wave32
    {
        let wave_size = if lanes == "32" { WaveSize::Wave32 } else { WaveSize::Wave64 };
        functions.iter_mut().for_each(|function| function.wave_size = wave_size);
    }
    say_what_is_left_out(&file, &objects, &args);

    let mut out = io::stdout().lock();
    match args.format {
        Format::Json => write_listing_json(&mut out, &functions)?,
        Format::Text => {
            let options = ListingOptions { style: Style::of(&out), encodings: args.encodings, source: !args.no_source };
            write_listing(&mut out, &functions, options)?;
        }
    }
    Ok(Status::CLEAN)
}

fn say_what_is_left_out(file: &[u8], shown: &[CodeObject], args: &Args) {
    let (damage, others) = left_out(file, shown);
    for damage in damage {
        tell("warning", &format!("part of the file is left out: {damage}"));
    }
    if args.target.is_none() && !others.is_empty() {
        tell("note", &format!("showing {}; --target can choose {}", shown[0].target(), others.join(", ")));
    }
}
