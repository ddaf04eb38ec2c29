//! `wavetrap stats`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavetrap_files::write_atomically;
use wavetrap_report::Style;
use wavetrap_stats::{Baseline, Comparison, Detail, Filter, Format, Launch, Scan, SortKey, Statistics};
use wavetrap_stats::{MAX_GROUP_SIZE, MAX_KERNELS_IN_DETAIL};

use crate::console::{self, Status, WrongUsage};
use crate::overwriting::check_outputs;
use crate::values;

/// Text explains each kernel unasked if there are no more than this.
const FEW_KERNELS: usize = 3;

const EXAMPLES: &str = "\
Examples:
  wavetrap stats ./program --sort spills --top 20
  wavetrap stats ./program --kernel gemm --registers
  wavetrap stats --diff old/program new/program
  wavetrap stats ./program --baseline kernels.csv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Code objects, executables, libraries, folders such as a Triton cache, and rocprof's .db and CSV files
    #[arg(required = true, value_name = "FILE", value_parser = values::input())]
    files: Vec<PathBuf>,
    /// What to print [default: text, or by the ending of --output]
    #[arg(short, long, value_parser = PossibleValuesParser::new(["text", "json", "csv", "html"]))]
    format: Option<String>,
    /// Write to this file, and not to standard output
    #[arg(short, long, value_name = "FILE", value_parser = values::output())]
    output: Option<PathBuf>,

    /// Only kernels whose name contains this; * and ? are wildcards
    #[arg(short, long, value_name = "NAME", help_heading = "Choosing kernels")]
    kernel: Vec<String>,
    /// Only these processors
    #[arg(long, alias = "arch", value_name = "NAME", value_delimiter = ',', help_heading = "Choosing kernels")]
    target: Vec<String>,
    /// Only kernels that spill
    #[arg(long, help_heading = "Choosing kernels")]
    spilling: bool,
    /// The worst first
    #[arg(long, value_name = "KEY", help_heading = "Choosing kernels")]
    #[arg(value_parser = PossibleValuesParser::new(SortKey::names()).try_map(|name| name.parse::<SortKey>()))]
    sort: Option<SortKey>,
    /// Only the first N
    #[arg(long, value_name = "N", help_heading = "Choosing kernels")]
    top: Option<usize>,

    /// The occupancy with work-groups of this size [default: the largest that each kernel allows]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = group_size, help_heading = "Explaining")]
    block: Option<u32>,
    /// The occupancy with this much dynamic LDS, beside the kernel's own
    #[arg(long, value_name = "BYTES", value_parser = values::bytes, help_heading = "Explaining")]
    lds: Option<u32>,
    /// Show what is available, what limits occupancy, and what to save
    #[arg(short, long, help_heading = "Explaining")]
    verbose: bool,
    /// Show the peak of live registers, and the source lines of the peak and of the spills
    #[arg(long, help_heading = "Explaining")]
    registers: bool,
    /// Show the live registers at each instruction too
    #[arg(long, help_heading = "Explaining")]
    listing: bool,

    /// Compare two builds or saved results: OLD NEW
    #[arg(long, help_heading = "Comparing", group = "comparing")]
    #[arg(conflicts_with_all = ["spilling", "sort", "top", "registers", "listing"])]
    diff: bool,
    /// Exit with status 3 if spills or occupancy are worse than in this file
    #[arg(long, value_name = "FILE", help_heading = "Comparing", group = "comparing")]
    #[arg(conflicts_with_all = ["spilling", "sort", "top", "registers", "listing"])]
    baseline: Option<PathBuf>,
    /// Write the baseline from this build
    #[arg(long, visible_alias = "update-baseline", requires = "baseline", help_heading = "Comparing")]
    update: bool,
    /// Also fail if a kernel is better, new or gone, so that the baseline stays current
    #[arg(long, requires = "baseline", conflicts_with = "update", help_heading = "Comparing")]
    strict: bool,
}

fn group_size(text: &str) -> Result<u32, String> {
    let sizes: Option<Vec<u32>> = text.split(',').map(|size| size.trim().parse().ok()).collect();
    let items = sizes.filter(|sizes| sizes.len() <= 3).map(|sizes| sizes.into_iter().fold(1, u32::saturating_mul));
    let items = items.filter(|items| (1..=MAX_GROUP_SIZE).contains(items));
    items.ok_or_else(|| format!("give up to three sizes whose product is from 1 to {MAX_GROUP_SIZE}"))
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let filter = Filter { names: args.kernel.clone(), targets: args.target.clone() };
    let launch = Launch { group_size: args.block, dynamic_lds_bytes: args.lds };
    check_outputs(args.files.iter().chain(&args.baseline).map(PathBuf::as_path), args.output.as_deref().into_iter())?;
    if args.diff {
        let [old, new] = &args.files[..] else {
            bail!(WrongUsage("--diff takes two files or folders: OLD NEW".into()))
        };
        let comparison =
            Comparison::of(&Baseline::of_path(old, &filter, launch)?, &Baseline::of_path(new, &filter, launch)?);
        args.print(|out, style| comparison.write(out, args.format(), style))?;
        return Ok(Status::CLEAN);
    }
    let mut scan = Scan::of(&args.files, &filter, launch);
    if scan.failures.len() == args.files.len() {
        let last = scan.failures.pop().expect("a file is required");
        tell("error", &scan.failures);
        return Err(last.into());
    }
    tell("error", &scan.failures);
    tell("warning", &scan.damage);
    if scan.kernels.is_empty() && scan.traces.is_empty() {
        match scan.kernels_seen {
            0 => bail!("there is GPU code, but it has no kernels"),
            seen => bail!("none of the {seen} kernels fits --kernel and --target; leave them out to see all"),
        }
    }
    match &args.baseline {
        Some(path) => gate(&args, path, &scan, &filter),
        None => show(&args, scan, &filter),
    }
}

fn show(args: &Args, mut scan: Scan, filter: &Filter) -> anyhow::Result<Status> {
    let warnings = scan.traces.iter().filter_map(|trace| Some(format!("{}: {}", trace.path.display(), trace.warning?)));
    tell("warning", &warnings.collect::<Vec<_>>());
    let unjoined = wavetrap_stats::join(&scan.traces, &mut scan.kernels, filter);
    scan.kernels.retain(|kernel| !args.spilling || kernel.spills() > 0);
    if let Some(key) = args.sort.or((!scan.traces.is_empty()).then_some(SortKey::Time)) {
        key.sort(&mut scan.kernels);
    }
    scan.kernels.truncate(args.top.unwrap_or(usize::MAX));
    let known_damage = scan.damage.len();
    scan.find_dynamic_lds();
    match args.format() {
        Format::Html => scan.add_listings(MAX_KERNELS_IN_DETAIL),
        Format::Text | Format::Json if args.registers || args.listing => scan.add_listings(usize::MAX),
        _ => {}
    }
    tell("warning", &scan.damage[known_damage..]);
    if args.spilling && scan.kernels.is_empty() {
        tell("note", &["no kernel spills"]);
    }
    let is_explained = args.verbose || args.registers || scan.kernels.len() <= FEW_KERNELS;
    let detail = if args.listing {
        Detail::Instructions
    } else if is_explained {
        Detail::Resources
    } else {
        Detail::Row
    };
    let status = if scan.failures.is_empty() { Status::CLEAN } else { Status::FAILED };
    scan.failures.append(&mut scan.damage);
    let statistics = Statistics { kernels: &scan.kernels, unjoined: &unjoined, problems: &scan.failures };
    args.print(|out, style| statistics.write(out, args.format(), detail, style))?;
    Ok(status)
}

fn gate(args: &Args, path: &Path, scan: &Scan, filter: &Filter) -> anyhow::Result<Status> {
    if !scan.failures.is_empty() || !scan.damage.is_empty() {
        bail!("part of the build could not be read, so it cannot be held against a baseline");
    }
    if let Some(trace) = scan.traces.first() {
        bail!(WrongUsage(format!("a baseline holds no times; leave out {}", trace.path.display())));
    }
    let is_new = path.metadata().map_or(true, |file| file.is_file() && file.len() == 0);
    let mut old = match (is_new, args.update) {
        (true, true) => Baseline::default(),
        (true, false) => bail!("there is no baseline in {}; add --update to write one", path.display()),
        (false, true) => Baseline::read(path).context("this file was left as it is; delete it to start afresh")?,
        (false, false) => Baseline::read(path)?,
    };
    let mut others = old.split_off_others(filter);
    let mut new = Baseline::of(&scan.kernels);
    let comparison = Comparison::of(&old, &new);
    if !args.update && comparison.matched() == 0 {
        bail!(
            "{} has none of these kernels for these targets; add --update if the build is the right one",
            path.display()
        );
    }
    if args.update {
        others.kernels.append(&mut new.kernels);
        write_atomically(path, |out| others.write(out)).with_context(|| format!("cannot write {}", path.display()))?;
        tell("note", &[format!("wrote {} kernels to {}", others.kernels.len(), path.display())]);
    }
    // A reader that has seen enough must not turn a failure into a pass.
    match args.print(|out, style| if is_new { Ok(()) } else { comparison.write(out, args.format(), style) }) {
        Err(error)
            if error.downcast_ref::<io::Error>().is_none_or(|cause| cause.kind() != io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ if !args.update && comparison.fails_gate(args.strict) => {
            tell("note", &["if this is intended, run the same command with --update"]);
            Ok(Status::FINDINGS)
        }
        _ => Ok(Status::CLEAN),
    }
}

fn tell(label: &str, messages: &[impl ToString]) {
    messages.iter().for_each(|message| console::tell(label, &message.to_string()));
}

impl Args {
    fn format(&self) -> Format {
        let ending = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        match self.format.as_deref().or(ending) {
            Some("json") => Format::Json,
            Some("csv") => Format::Csv,
            Some("html") => Format::Html,
            _ => Format::Text,
        }
    }

    fn print(&self, write: impl FnOnce(&mut dyn Write, Style) -> io::Result<()>) -> anyhow::Result<()> {
        if let Some(path) = &self.output {
            return write_atomically(path, |out| write(out, Style::PLAIN))
                .with_context(|| format!("cannot write {}", path.display()));
        }
        let mut out = console::buffered_output();
        write(&mut out, Style::of(&io::stdout()))?;
        Ok(out.flush()?)
    }
}
