//! `wavetrap bus`

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use wavetrap_bus::card::{self, Card, Kind, Layout, Sample};
use wavetrap_bus::contain::{self, Answer};
use wavetrap_bus::{Error, Input, Report, VerdictKind, rule_list, trace};

use crate::console::{Status, WrongUsage};
use crate::installation::Installation;

/// Set for the child process that reads a waveform, to the path of the plain file.
const CHILD_VARIABLE: &str = "WAVETRAP_BUS_CHILD";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true).args(["file", "live", "sysfs", "rules"]))]
pub struct Args {
    /// A VCD, FST or GHW waveform, an xclbin, xrt-smi's JSON, or a dump of an XRT result struct; - is standard input
    #[arg(conflicts_with_all = ["live", "sysfs", "rules", "device", "interval"])]
    file: Option<PathBuf>,
    /// What to print
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    /// List the rules
    #[arg(long, conflicts_with_all = ["live", "sysfs", "format"])]
    rules: bool,

    #[command(flatten, next_help_heading = "Waveforms")]
    waveform: WaveformArgs,

    /// Read the monitors of a card through XRT's driver
    #[arg(long, help_heading = "Cards")]
    live: bool,
    /// Read the card under DIR in place of /sys
    #[arg(long, value_name = "DIR", help_heading = "Cards")]
    sysfs: Option<PathBuf>,
    /// The card's PCI address, if there are several
    #[arg(long, value_name = "BDF", help_heading = "Cards")]
    device: Option<String>,
    /// The time between the two samples; 0 takes one
    #[arg(long, value_name = "MS", default_value_t = 500, help_heading = "Cards")]
    interval: u64,

    /// What a struct dump holds: aim, am, asm, lapc, spc or deadlock
    #[arg(long, requires = "file", help_heading = "XRT's files")]
    kind: Option<String>,
    /// The design that FILE was read from, for the names of slots and for the memory banks
    #[arg(long, value_name = "FILE", requires = "file", help_heading = "XRT's files")]
    xclbin: Option<PathBuf>,
    /// An earlier sample of the same card, to show what has stopped moving
    #[arg(long, value_name = "FILE", requires = "file", help_heading = "XRT's files")]
    earlier: Option<PathBuf>,
}

#[derive(clap::Args, Default, PartialEq)]
struct WaveformArgs {
    /// Check only these ports: the end of a name, with the wildcards * and ?
    #[arg(long, value_name = "PORT")]
    port: Vec<String>,
    /// The clock, for all ports or for one; add :falling for that edge
    #[arg(long, value_name = "[PORT=]SIGNAL")]
    clock: Vec<String>,
    /// The reset, or none; add :low or :high for the level at which it is asserted
    #[arg(long, value_name = "[PORT=]SIGNAL")]
    reset: Vec<String>,
    /// Name one signal of a port, such as dma.awvalid=top.request[3]
    #[arg(long, value_name = "PORT.ROLE=SIGNAL")]
    signal: Vec<String>,
    /// Leave out these rules: the end of a name, with the wildcards * and ?
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<String>,
    /// The cycles that one side may keep the other waiting; 0 is no limit [default: judge only waits that never end]
    #[arg(long, value_name = "CYCLES")]
    max_wait: Option<u64>,
    /// The longest burst that the link is configured for
    #[arg(long, value_name = "BEATS")]
    max_burst: Option<u64>,
    /// The link is configured without narrow bursts
    #[arg(long)]
    no_narrow: bool,
    /// Also require what AMD's IP expects of a reset: 16 cycles, and READY low after it
    #[arg(long)]
    xilinx_reset: bool,
    /// Check a VCD file that stops in mid-line, up to its last whole time step
    #[arg(long)]
    allow_cut: bool,
}

impl WaveformArgs {
    fn options(&self) -> trace::Options {
        trace::Options {
            ports: self.port.clone(),
            clocks: self.clock.clone(),
            resets: self.reset.clone(),
            signals: self.signal.clone(),
            ignored: self.ignore.clone(),
            max_wait: self.max_wait,
            max_burst: self.max_burst,
            no_narrow: self.no_narrow,
            xilinx_reset: self.xilinx_reset,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    if args.rules {
        io::stdout().write_all(rule_list().as_bytes())?;
        return Ok(Status::CLEAN);
    }
    if let Some(path) = env::var_os(CHILD_VARIABLE).map(PathBuf::from) {
        contain::answer(&path, || Ok(args.render(&trace::check(&path, &args.waveform.options())?)))?;
        return Ok(Status::CLEAN);
    }
    let answer = match &args.file {
        Some(path) => args.read_file(path)?,
        None => args.read_card().map_err(classified)?,
    };
    let status = match answer.verdict {
        verdict if verdict.is_finding() => Status::FINDINGS,
        VerdictKind::Unreadable => Status::FAILED,
        _ => Status::CLEAN,
    };
    // The status gates a test run, even if `| head` has stopped reading.
    wavetrap_files::unless_reader_left(io::stdout().write_all(answer.output.as_bytes()))?;
    Ok(status)
}

impl Args {
    fn render(&self, report: &Report) -> Answer {
        let output = match self.format {
            Format::Text => report.to_text(),
            Format::Json => report.to_json(),
        };
        Answer { output, verdict: report.verdict.kind }
    }

    fn refuse_waveform_options(&self) -> Result<(), Error> {
        let refusal = || Error::Options("--port, --clock, --ignore and the like apply to waveforms only".into());
        (self.waveform == WaveformArgs::default()).then_some(()).ok_or_else(refusal)
    }

    fn read_card(&self) -> Result<Answer, Error> {
        self.refuse_waveform_options()?;
        let card = Card::find(self.sysfs.as_deref().unwrap_or(Path::new("/sys")), self.device.as_deref())?;
        Ok(self.render(&card::watch(&card, Duration::from_millis(self.interval))?))
    }

    fn read_file(&self, path: &Path) -> anyhow::Result<Answer> {
        let kind: Option<Kind> = self.kind.as_deref().map(str::parse).transpose().map_err(classified)?;
        let mut input = Input::open(path).map_err(classified)?;
        if input.is_waveform() && kind.is_none() {
            if self.xclbin.is_some() || self.earlier.is_some() {
                anyhow::bail!(WrongUsage("--xclbin and --earlier do not apply to a waveform".into()));
            }
            if let Some(warning) = about(path, input.check_ending(self.waveform.allow_cut))? {
                writeln!(io::stderr(), "warning: {warning}")?;
            }
            let Installation { command, arguments, .. } = Installation::current();
            let mut child = Command::new(&command[0]);
            child.args(&command[1..]).args(arguments).env(CHILD_VARIABLE, input.path());
            return about(path, contain::ask(&mut child));
        }
        let parse = |path: &Path, kind, design: Option<&Layout>| {
            about(path, Sample::parse(&Input::open(path)?.bytes()?, kind, design))
        };
        let design =
            self.xclbin.as_deref().map(|path| about(path, parse(path, None, None)?.into_layout())).transpose()?;
        let sample = about(path, input.bytes().and_then(|bytes| Sample::parse(&bytes, kind, design.as_ref())))?;
        let earlier = self.earlier.as_deref().map(|path| parse(path, kind, design.as_ref())).transpose()?;
        self.refuse_waveform_options().map_err(classified)?;
        Ok(self.render(&about(path, sample.report(earlier.as_ref()))?))
    }
}

fn classified(error: Error) -> anyhow::Error {
    match error {
        Error::Options(message) => WrongUsage(message).into(),
        error => error.into(),
    }
}

fn about<T>(path: &Path, result: Result<T, Error>) -> anyhow::Result<T> {
    result.map_err(classified).with_context(|| path.display().to_string())
}
