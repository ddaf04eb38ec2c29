//! `wavetrap waves`

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;
use wavetrap_model::Family;
use wavetrap_report::{Format, NumberFormat, RegisterFilter, Style, View, WaveFilter, write_waves};

use super::saved::{Saved, split_code};
use crate::console::{self, Status, WrongUsage};

const EXAMPLES: &str = "\
Examples:
  wavetrap waves hang.txt --code ./program
  wavetrap waves rank*.log
  wavetrap waves gpucore.4100 core.4100
  sudo dmesg | wavetrap waves
  sudo wavetrap waves --live --halt --snapshot hang.snapshot
  sudo wavetrap waves --live --halt --watch";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Snapshots, dumps and core files, which are merged; `-` is standard input. Formats are found from the content
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, short, value_enum, default_value = "summary")]
    format: FormatName,
    /// Show only these waves: numbers (0-3,7), a slot or part of one (se0.sh0.cu2), pc=0x..., group=N, wg=X,Y,Z,
    /// state=NAME, vmid=N or rank=N. Can be repeated
    #[arg(long, short, value_name = "WHICH")]
    wave: Vec<WaveFilter>,
    /// Show these registers, such as v3,s[4:7],exec,status; or `all` or `none`
    #[arg(long, short, value_name = "LIST")]
    register: Option<RegisterFilter>,
    /// Show registers as hex, int, uint, float, f16 or bf16, or pairs as hex64, i64, u64 or f64
    #[arg(long = "as", value_name = "TYPE", default_value = "hex")]
    numbers: NumberFormat,
    /// Show every group in full, and not only the first few
    #[arg(long)]
    all: bool,
    /// Show the whole function or shader, and not only the code round the PC
    #[arg(long)]
    full_shader: bool,
    /// Show no code
    #[arg(long, conflicts_with = "full_shader")]
    no_code: bool,
    /// Take symbols and source lines from this code object, program or library. Can be repeated
    #[arg(long, value_name = "FILE[@LOAD_ADDRESS]")]
    code: Vec<String>,
    /// The chip, such as gfx90a, for a dump that does not name it [default: inferred]
    #[arg(long, alias = "arch", value_name = "NAME", value_parser = processor, conflicts_with = "live")]
    target: Option<String>,
    /// Save everything that was read as one file, to attach to a bug report
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// Keep the global memory that the input has in that snapshot
    #[arg(long, requires = "snapshot")]
    snapshot_memory: bool,
    #[command(flatten)]
    live: super::live::Args,
}

fn processor(name: &str) -> Result<String, &'static str> {
    Family::from_name(name).map(|_| name.into()).ok_or("give a processor from gfx6 to gfx12, such as gfx90a or gfx1100")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// The verdict, and the waves grouped by PC
    Summary,
    /// A row of registers for each wave
    Table,
    /// Every bit field of each wave
    Bits,
    /// umr's block layout, which Mesa parses
    Umr,
    /// Everything, for programs
    Json,
    /// One page with the verdict, a map of the chip, and each group's code and waves
    Html,
}

impl Args {
    fn view(&self) -> View {
        View {
            format: match self.format {
                FormatName::Summary => Format::Summary,
                FormatName::Table => Format::Table,
                FormatName::Bits => Format::Bits,
                FormatName::Umr => Format::Umr,
                FormatName::Json => Format::Json,
                FormatName::Html => Format::Html,
            },
            style: Style::of(&io::stdout()),
            waves: self.wave.clone(),
            registers: self.register.clone().unwrap_or_default(),
            numbers: self.numbers,
            all_groups: self.all,
            full_shader: self.full_shader,
            no_code: self.no_code,
            ..View::default()
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let inputs = args.files.iter().map(PathBuf::as_path).chain(args.code.iter().map(|code| split_code(code).0));
    let output = args.snapshot.clone().or(args.live.watch.then(|| "stall-%p.snapshot".into()));
    crate::overwriting::check_outputs(inputs, output.as_deref().into_iter())?;
    let reads_standard_input = args.files.is_empty() && !args.live.live;
    if reads_standard_input && io::stdin().is_terminal() {
        return Err(WrongUsage("give a FILE, `-` to paste a dump, or --live".into()).into());
    }
    let files = if reads_standard_input { &[PathBuf::from("-")][..] } else { &args.files };
    // Read first, so that a wrong path is found before a card is halted.
    let mut saved = Saved::read(files, &args.code, args.snapshot_memory)?;
    if args.live.live {
        saved.dumps.add("the card", super::live::snapshot(&args.live)?);
    }
    let (mut snapshot, cores) = saved.merge(args.target.as_deref())?;
    if let Some(path) = &output {
        if args.snapshot_memory {
            cores.iter().for_each(|core| core.keep_memory(&mut snapshot));
        } else {
            snapshot.memory.clear();
        }
        let saved = wavetrap_session::save_snapshot(path, &snapshot);
        let path = saved.with_context(|| format!("cannot write {}", path.display()))?;
        let _ = writeln!(io::stderr(), "saved {}", wavetrap_report::clean(&path.to_string_lossy()));
        console::tell("note", &wavetrap_report::snapshot_contents(&snapshot));
    }
    let mut out = console::buffered_output();
    write_waves(&mut out, &snapshot, &args.view())?;
    out.flush()?;
    Ok(Status::CLEAN)
}
