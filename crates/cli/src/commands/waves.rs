//! `wavetrap waves`

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;
use wavetrap_model::Snapshot;
use wavetrap_report::{Format, NumberFormat, RegisterFilter, Style, View, WaveFilter, write_waves};

use crate::console::Status;

#[derive(clap::Args)]
pub struct Args {
    /// A snapshot
    #[arg(required_unless_present = "live", conflicts_with = "live")]
    file: Option<PathBuf>,
    #[arg(long, short, value_enum, default_value = "summary")]
    format: FormatName,
    /// Show only these waves: numbers (0-3,7), a slot or part of one (se0.sh0.cu2), pc=0x..., group=N, wg=X,Y,Z,
    /// state=NAME, vmid=N or rank=N. Can be repeated
    #[arg(long, short, value_name = "WHICH")]
    wave: Vec<WaveFilter>,
    /// Show these registers, such as v3,s[4:7],exec,status; or `all` or `none`
    #[arg(long, short, value_name = "LIST", visible_alias = "registers")]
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
    #[command(flatten)]
    live: super::live::Args,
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
    let snapshot = match &args.file {
        Some(file) => {
            let name = || file.display().to_string();
            Snapshot::read(&fs::read(file).with_context(name)?).with_context(name)?
        }
        None => super::live::snapshot(&args.live)?,
    };
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    write_waves(&mut out, &snapshot, &args.view())?;
    out.flush()?;
    Ok(Status::CLEAN)
}
