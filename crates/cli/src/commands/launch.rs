//! `wavetrap launch`

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, bail};
use wavetrap_device::launch::{Argument, GccProgram, Grid, Launch, Prepared};
use wavetrap_device::{Device, Outcome, printing, schedules};
use wavetrap_report::{Style, save_report, write_atomically, write_report};

use super::emulation;
use crate::console::{Status, WrongUsage};
use crate::terminal::Terminal;

const ARGUMENT_FORMS: &str = "\
Kernel arguments:
  42  -1.5  0x10  f16:2.5   A value. Its size comes from the kernel's metadata
  1,2,3,4  i32:1,f64:2.5    A vector or a structure
  in.npy                    A buffer with this content. The file is not changed
  f32[1024]  u8[64,64]      A buffer of zeros (i8...u64, f16, bf16, f32, f64)
  BUFFER:out.npy            Either of those, saved afterwards
  lds[512]                  That many bytes of LDS, for a `local` pointer
  null                      A null pointer

Examples:
  wavetrap launch kernels.hsaco saxpy --grid 4 --block 256 y.npy:result.npy x.npy 1.5
  wavetrap launch program.elf main -- --verbose input    (a stand-alone program from GCC)";

#[derive(clap::Args)]
#[command(after_help = ARGUMENT_FORMS, allow_negative_numbers = true)]
pub struct Args {
    /// A code object, an offload bundle, or an executable or library with device code
    file: PathBuf,
    /// The kernel's name, mangled or not. A stand-alone GCC program needs none, and no grid or block
    kernel: Option<String>,
    /// The kernel's arguments
    #[arg(value_name = "ARG", value_parser = unprotect)]
    arguments: Vec<String>,
    /// How many work-groups, as in HIP and Triton
    #[arg(long, value_name = "X[,Y[,Z]]")]
    grid: Option<Extents>,
    /// How many work-items in all, as in OpenCL. The last work-groups may be partial
    #[arg(long, value_name = "X[,Y[,Z]]", conflicts_with = "grid")]
    global: Option<Extents>,
    /// How many work-items in a work-group
    #[arg(long, value_name = "X[,Y[,Z]]")]
    block: Option<Extents>,
    /// Dynamic LDS for each work-group
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    lds: u32,
    /// The stack of each work-item [default: what the kernel asks for, and 16 KiB more if it recurses]
    #[arg(long, value_name = "BYTES")]
    stack: Option<u32>,
    /// The size of the buffer for OpenCL's printf and HIP's buffered one [default: 16 MiB]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(64..=1 << 30))]
    print_buffer: Option<u32>,
    /// Try N seeded orders of the waves, and show the first that has findings or changes the result
    #[arg(long, value_name = "N")]
    schedules: Option<std::num::NonZeroU64>,
    #[command(flatten)]
    pub emulation: emulation::Args,
}

fn is_negative_value(word: &str) -> bool {
    word.starts_with('-') && matches!(word.parse(), Ok(Argument::Value(_)))
}

/// clap takes `-1e-3`, `-inf`, `-0x10` and `-1,2` for options. With a space in front it does not.
pub fn protect_negative_values(words: &mut [OsString]) {
    if words.get(1).is_some_and(|command| command == "launch" || command == "debug") {
        for word in words.iter_mut().take_while(|word| *word != "--").skip_while(|word| *word != "launch") {
            if let Some(value) = word.to_str().filter(|word| is_negative_value(word)) {
                *word = format!(" {value}").into();
            }
        }
    }
}

fn unprotect(word: &str) -> Result<String, std::convert::Infallible> {
    Ok(word.strip_prefix(' ').filter(|rest| is_negative_value(rest)).unwrap_or(word).into())
}

#[derive(Clone, Copy)]
struct Extents {
    sizes: [u32; 3],
    count: u16,
}

impl FromStr for Extents {
    type Err = String;

    fn from_str(text: &str) -> Result<Extents, String> {
        let sizes: Result<Vec<u32>, _> = text.split(',').map(|size| size.trim().parse()).collect();
        let sizes = sizes.ok().filter(|sizes| sizes.len() <= 3);
        let sizes =
            sizes.ok_or_else(|| format!("write one to three counts up to {}, such as 256 or 16,16", u32::MAX))?;
        Ok(Extents {
            sizes: std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1)),
            count: sizes.len() as u16,
        })
    }
}

impl Args {
    pub fn device_options(&self) -> wavetrap_device::Options {
        let mut options = self.emulation.device_options();
        options.print.buffer_bytes = self.print_buffer;
        options
    }

    /// Loads the kernel and its arguments into `device`.
    pub fn prepare(&self, device: &Device) -> anyhow::Result<Prepared> {
        let (name, kernel) = (self.file.display().to_string(), self.kernel.as_deref().unwrap_or("main"));
        let launch = self.launch();
        // Only the file can tell whether `main` is a program, which needs no shape and takes any words.
        let launch = if kernel == "main" { launch } else { Ok(launch?) };
        let arguments = launch.as_ref().map_or(&[][..], |launch| &launch.arguments);
        let inputs = arguments
            .iter()
            .filter_map(Argument::input)
            .chain([self.file.as_path()])
            .chain(self.emulation.gate.inputs());
        check_outputs(inputs, arguments.iter().filter_map(Argument::output).chain(self.emulation.outputs()))?;
        let file = crate::input::read_code(&self.file).context(name.clone())?;
        let (code, kernel) = match wavetrap_code::load_kernel(&file, self.emulation.target, kernel) {
            Ok((code, kernel)) if GccProgram::recognises(&code, kernel) => {
                let words = [&[name], &self.arguments[..]].concat();
                return Ok(GccProgram::prepare(device, code, &words, self.stack)?);
            }
            Ok(_) | Err(wavetrap_code::Error::UnknownKernel { .. }) if self.kernel.is_none() => {
                bail!(WrongUsage(format!("name a kernel after the file; `wavetrap stats {name}` lists them")))
            }
            loaded => loaded.context(name.clone())?,
        };
        Ok(launch?.prepare(device, &name, code, kernel)?)
    }

    fn launch(&self) -> Result<Launch, WrongUsage> {
        let missing = || WrongUsage("give --block, and --grid or --global, such as `--grid 4 --block 256`".into());
        let (extents, block) = self.grid.or(self.global).zip(self.block).ok_or_else(missing)?;
        let argument = |text: &String| {
            text.parse().map_err(|problem| WrongUsage(format!("invalid kernel argument '{text}': {problem}")))
        };
        Ok(Launch {
            grid: if self.grid.is_some() { Grid::Groups(extents.sizes) } else { Grid::Items(extents.sizes) },
            block: block.sizes,
            dimensions: extents.count.max(block.count),
            dynamic_lds_bytes: self.lds,
            stack_bytes: self.stack,
            arguments: self.arguments.iter().map(argument).collect::<Result<_, _>>()?,
        })
    }
}

/// Refuses, before a long run, an output that cannot be written or that would replace another file of the command.
pub fn check_outputs<'a>(
    inputs: impl Iterator<Item = &'a Path>,
    outputs: impl Iterator<Item = &'a Path>,
) -> anyhow::Result<()> {
    let identity =
        |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let (inputs, mut seen): (Vec<_>, _) = (inputs.filter_map(identity).collect(), Vec::new());
    for path in outputs {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let folder = folder.canonicalize().with_context(|| format!("cannot write {}: its folder", path.display()))?;
        let place = folder.join(path.file_name().unwrap_or_default());
        if identity(path).is_some_and(|file| inputs.contains(&file)) {
            bail!(WrongUsage(format!("{} is an input of this command; save to another name", path.display())));
        } else if path.is_dir() {
            bail!("cannot write {}: it is a folder; name a file in it", path.display());
        } else if seen.contains(&place) && !path.starts_with("/dev") {
            bail!(WrongUsage(format!("{} is named for two outputs; give each its own", path.display())));
        }
        seen.push(place);
    }
    Ok(())
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let (mut options, mut terminal) = (args.device_options(), Terminal::default());
    let explore = |count| schedules::explore(&options, u64::from(count), &mut terminal, |device| args.prepare(device));
    let choice = args.schedules.map(explore).transpose()?;
    options.seed = choice.as_ref().map(|choice| choice.seed).or(options.seed);
    let device = Device::new(options);
    choice.into_iter().for_each(|choice| choice.tell(&device));
    let prepared = args.prepare(&device)?;
    terminal.snapshot_path = args.emulation.snapshot.clone();
    execute(&device, prepared, terminal, args.emulation.report.as_deref(), &args.emulation.gate)
}

/// A reader that has gone is no error, since that would turn findings into success.
fn unless_reader_left(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Runs the dispatch, saves what it made, and prints the report.
pub fn execute(
    device: &Arc<Device>,
    prepared: Prepared,
    mut terminal: Terminal,
    report_path: Option<&Path>,
    gate: &emulation::Gate,
) -> anyhow::Result<Status> {
    // One file that cannot be written must not cost the others, or the findings, of a long run.
    let mut unsaved = Vec::new();
    let mut saved = |path: &Path, result: io::Result<()>| {
        unsaved
            .extend(unless_reader_left(result).err().map(|error| format!("cannot write {}: {error}", path.display())));
    };
    terminal.catch_interrupt();
    let ending = prepared.run(device, &mut terminal);
    let (own_status, outcome) = (ending.as_ref().ok().and_then(|ending| ending.1), ending.map(|ending| ending.0));
    if let Some(path) = &terminal.snapshot_path {
        device.note(format!("nothing stopped the waves, so {} was not written; add --break", path.display()));
    }
    let shown = terminal.finish();
    for output in &prepared.outputs {
        if matches!(outcome, Ok(Outcome::Completed)) {
            saved(&output.path, write_atomically(&output.path, |out| output.write(out)));
        } else {
            device.note(format!("{} was not written, since the kernel did not finish", output.path.display()));
        }
    }
    let mut report = device.report();
    report.notes.extend(outcome.as_ref().err().map(|error| format!("the run failed: {error}")));
    if let Some(path) = report_path {
        saved(path, save_report(path, &report).map(drop));
    }
    let statistics = device.statistics().unwrap_or_default();
    for path in &device.options.statistics.files {
        saved(path, statistics.save(path).map(drop));
    }
    // As under `run`, a program keeps standard output to itself.
    let (mut out, style): (Box<dyn Write>, _) = if prepared.program.is_some() {
        (Box::new(io::stderr().lock()), Style::of(&io::stderr()))
    } else {
        printing::end_line();
        (Box::new(io::stdout().lock()), Style::of(&io::stdout()))
    };
    let printed = match &outcome {
        Ok(_) => statistics.write_profiles(&mut out, style).and_then(|()| write_report(&mut out, &report, style)),
        Err(_) => {
            report.findings.iter().try_for_each(|finding| wavetrap_report::write_finding(&mut out, finding, style))
        }
    };
    let printed = unless_reader_left(printed.and_then(|()| out.flush()));
    if !unsaved.is_empty() {
        bail!(unsaved.join("\n"));
    }
    printed?;
    shown?;
    device.printer.take_failure().map_or(Ok(()), Err).context("cannot write what the kernel printed")?;
    let findings = gate.conclude(&report)?;
    Ok(match outcome? {
        _ if let Some(status) = findings => status,
        Outcome::Completed => own_status.map_or(Status::CLEAN, Status),
        Outcome::Aborted | Outcome::Interrupted => Status::FAILED,
    })
}
