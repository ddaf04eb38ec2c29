//! `wavetrap launch`

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, bail};
use wavetrap_isa::TargetId;
use wavetrap_model::{Capture, Report};
use wavetrap_report::{save_report, write_atomically, write_finding, write_report};
use wavetrap_session::comparison::{self, Build};
use wavetrap_session::launch::{Argument, GccProgram, Grid, Launch, PlacedBuffer, Prepared};
use wavetrap_system::{Device, Outcome, capture, printing, schedules};

use super::emulation;
use crate::console::{Status, WrongUsage};
use crate::output::{Log, unless_reader_left};
use crate::overwriting::{check_outputs, named_in};
use crate::terminal::Terminal;
use crate::{values, words};

const ARGUMENT_FORMS: &str = "\
Kernel arguments:
  42  -1.5  0x10  f16:2.5   A value. Its size comes from the kernel's metadata
  1,2,3,4  i32:1,f64:2.5    A vector or a structure
  in.npy                    A buffer with this content. The file is not changed
  f32[1024]  u8[64,64]      A buffer of zeros (i8...u64, f16, bf16, f32, f64)
  BUFFER:out.npy            Either of those, saved afterwards
  lds[512]                  That many bytes of LDS, for a `local` pointer
  null                      A null pointer
  u64:0x200000000000        A pointer into a --buffer

Examples:
  wavetrap launch kernels.hsaco saxpy --grid 4 --block 256 y.npy:result.npy x.npy 1.5
  wavetrap launch k.cap --code new.hsaco --against old.hsaco
  wavetrap launch program.elf main -- --verbose input    (a program from GCC)";

#[derive(clap::Args)]
#[command(after_help = ARGUMENT_FORMS, allow_negative_numbers = true)]
pub struct Args {
    /// A code object, an offload bundle, an executable or library with device code, or a capture
    #[arg(value_parser = values::input())]
    file: PathBuf,
    /// The kernel's name, mangled or not. A capture or a stand-alone GCC program needs none, and no grid or block
    kernel: Option<String>,
    /// The kernel's arguments
    #[arg(value_name = "ARG", value_parser = words::unprotect)]
    arguments: Vec<String>,
    /// How many work-groups, as in HIP and Triton
    #[arg(long, value_name = "X[,Y[,Z]]")]
    grid: Option<Extents>,
    /// How many work-items in all, as in OpenCL. The last work-groups may be partial
    #[arg(long, value_name = "X[,Y[,Z]]", conflicts_with = "grid")]
    global: Option<Extents>,
    /// How many work-items in a work-group
    #[arg(long, alias = "local", value_name = "X[,Y[,Z]]")]
    block: Option<Extents>,
    /// Dynamic LDS for each work-group
    #[arg(long, alias = "shared", value_name = "BYTES", default_value_t = 0, value_parser = values::bytes)]
    lds: u32,
    /// The stack of each work-item [default: what the kernel asks for, and at least 1 KiB if it recurses, as under HIP]
    #[arg(long, value_name = "BYTES", value_parser = values::bytes)]
    stack: Option<u32>,
    /// A buffer at that address, for pointers that are given as numbers (`u64:ADDRESS`) or lie in other buffers
    #[arg(long = "buffer", value_name = "NAME@ADDRESS=BUFFER")]
    placed: Vec<PlacedBuffer>,
    /// The size of the buffer for OpenCL's printf and HIP's buffered one [default: 16 MiB]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(64..=1 << 30))]
    print_buffer: Option<u32>,
    /// Run a capture with the kernel of the same name in this file
    #[arg(long, value_name = "FILE")]
    code: Option<PathBuf>,
    /// Also run the kernel of the same name in this file, and report the buffers that end up different
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    #[command(flatten)]
    pub emulation: emulation::Args,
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
    pub fn device_options(&self) -> wavetrap_system::Options {
        let mut options = self.emulation.device_options();
        options.print.buffer_bytes = self.print_buffer;
        options.origin.program = std::path::absolute(&self.file).ok().map(|path| path.display().to_string());
        options
    }

    /// The files that the kernel's buffers are saved to.
    pub fn saved_buffers(&self) -> Vec<PathBuf> {
        self.parsed_arguments().iter().filter_map(Argument::output).map(PathBuf::from).collect()
    }

    /// A word that is no argument may be one for a stand-alone program.
    fn parsed_arguments(&self) -> Vec<Argument> {
        let words = self.arguments.iter().filter(|_| self.block.is_some()).filter_map(|word| word.parse().ok());
        words.chain(self.placed.iter().map(|placed| placed.buffer.clone())).collect()
    }

    /// Loads the kernel and its arguments into `device`.
    pub fn prepare(&self, device: &Device) -> anyhow::Result<Prepared> {
        self.subject()?.prepare(device, Build::Own)
    }

    /// Checks the command's files, and reads the one that it launches.
    fn subject(&self) -> anyhow::Result<Subject<'_>> {
        let arguments = self.parsed_arguments();
        let code = [&self.file].into_iter().chain(&self.code).chain(&self.against).map(PathBuf::as_path);
        let program_words: Vec<_> = self.arguments.iter().filter(|_| self.block.is_none()).map(Into::into).collect();
        let inputs = arguments.iter().filter_map(Argument::input).chain(code).chain(self.emulation.gate.inputs());
        check_outputs(
            inputs.map(PathBuf::from).chain(named_in(&program_words)),
            arguments.iter().filter_map(Argument::output).chain(self.emulation.outputs()),
        )?;
        if self.kernel.as_ref().is_some_and(|kernel| kernel != "main") && self.block.is_some() {
            self.launch()?;
        }
        let read = |path: &PathBuf| File::read(path);
        let (file, reference) = (read(&self.file)?, self.against.as_ref().map(read).transpose()?);
        if !Capture::is_capture_file(&file.bytes) {
            if self.code.is_some() {
                bail!(WrongUsage(format!("--code replaces the code of a capture, and {} is none", file.name)));
            }
            return Ok(Subject { args: self, capture: None, own: Some(file), reference });
        }
        let has_shape = self.grid.or(self.global).or(self.block).is_some() || self.lds > 0 || self.stack.is_some();
        if self.kernel.is_some() || has_shape || !self.placed.is_empty() {
            bail!(WrongUsage(format!("{} has its own kernel, shape and arguments; give none", file.name)));
        }
        let capture = Capture::read(&file.bytes).context(file.name)?;
        Ok(Subject { args: self, capture: Some(capture), own: self.code.as_ref().map(read).transpose()?, reference })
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
            placed: self.placed.clone(),
        })
    }
}

struct File {
    name: String,
    bytes: wavetrap_report::Content,
}

impl File {
    fn read(path: &Path) -> anyhow::Result<File> {
        let name = path.display().to_string();
        Ok(File { bytes: wavetrap_report::Content::of_code(path).context(name.clone())?, name })
    }
}

/// What there is to launch, read once for all the runs of a command.
struct Subject<'a> {
    args: &'a Args,
    capture: Option<Capture>,
    /// `None` for the capture's own code.
    own: Option<File>,
    reference: Option<File>,
}

impl Subject<'_> {
    fn prepare(&self, device: &Device, build: Build) -> anyhow::Result<Prepared> {
        let (file, target) =
            (if build == Build::Own { &self.own } else { &self.reference }, self.args.emulation.target()?);
        match (&self.capture, file) {
            (Some(capture), file) => {
                let other = file.as_ref().map(|file| (&*file.name, &*file.bytes));
                Ok(capture::replay(device, capture, other, target)?)
            }
            (None, Some(file)) => self.prepare_kernel(device, file, target),
            (None, None) => bail!("there is no code to launch"),
        }
    }

    fn prepare_kernel(&self, device: &Device, file: &File, target: Option<TargetId>) -> anyhow::Result<Prepared> {
        let (Subject { args, .. }, name) = (self, &file.name);
        // Only the file can tell whether `main` is a program, which needs no shape and takes any words.
        match wavetrap_code::load_kernel(&file.bytes, target, args.kernel.as_deref().unwrap_or("main")) {
            Ok((code, kernel)) if GccProgram::recognises(&code, kernel) => {
                let words = [std::slice::from_ref(name), &args.arguments[..]].concat();
                Ok(GccProgram::prepare(device, code, &words, args.stack)?)
            }
            Ok(_) | Err(wavetrap_code::Error::UnknownKernel { .. }) if args.kernel.is_none() => {
                bail!(WrongUsage(format!("name a kernel after the file; `wavetrap stats {name}` lists them")))
            }
            loaded => {
                let (code, kernel) = loaded.context(name.clone())?;
                Ok(args.launch()?.prepare(device, name, code, kernel)?)
            }
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let (subject, mut options) = (args.subject()?, args.device_options());
    let log = args.emulation.log_file.as_deref().map_or(Ok(Log::beside(args.emulation.outputs())), Log::create)?;
    let mut terminal = Terminal::new(log);
    let prepare = |device: &Arc<Device>| subject.prepare(device, Build::Own);
    let explore = |count| schedules::explore(&options, u64::from(count), &mut terminal, prepare);
    let choice = args.emulation.schedules.map(explore).transpose()?;
    options.seed = choice.as_ref().map(|choice| choice.seed).or(options.seed);
    let compare = |reference: &PathBuf| {
        let name = reference.display().to_string();
        comparison::compare(&options, &name, &mut terminal, |device, build| subject.prepare(device, build))
    };
    let comparison = args.against.as_ref().map(compare).transpose()?;
    let device = Device::new(options);
    choice.into_iter().for_each(|choice| choice.tell(&device));
    let prepared = prepare(&device)?;
    comparison.into_iter().for_each(|comparison| comparison.tell(&device));
    terminal.snapshot_path = args.emulation.snapshot.clone();
    execute(&device, prepared, terminal, args.emulation.report.as_deref(), &args.emulation.gate)
}

/// Runs the dispatch, saves what it made, and prints the report.
pub fn execute(
    device: &Arc<Device>,
    prepared: Prepared,
    mut terminal: Terminal,
    report_path: Option<&Path>,
    gate: &emulation::Gate,
) -> anyhow::Result<Status> {
    // As under `run`, a program keeps standard output to itself.
    let log = match terminal.log.clone() {
        Log::Stdout if prepared.program.is_some() => Log::Stderr,
        log => log,
    };
    terminal.catch_interrupt();
    let ending = prepared.run(device, &mut terminal);
    let (own_status, outcome) = (ending.as_ref().ok().and_then(|ending| ending.1), ending.map(|ending| ending.0));
    if let Some(path) = &terminal.snapshot_path {
        device.note(format!("nothing stopped the waves, so {} was not written; add --break", path.display()));
    }
    let shown = terminal.finish();
    if let Err(error) = &outcome {
        let failure = format!("the run failed: {error}");
        device.findings.gap(&failure);
        device.note(failure);
    }
    let (report, unsaved) = save(device, &prepared, matches!(outcome, Ok(Outcome::Completed)), report_path);
    if matches!(log, Log::Stdout) {
        printing::end_line();
    }
    let printed = log.print(|out, style| match &outcome {
        Ok(_) => {
            device.statistics().unwrap_or_default().write_profiles(out, style)?;
            write_report(out, &report, style, gate.print_limit())
        }
        Err(_) => report.findings.iter().try_for_each(|finding| write_finding(out, finding, style)),
    });
    if !unsaved.is_empty() {
        bail!(unsaved.join("\n"));
    }
    printed?;
    shown?;
    device.printer.take_failure().map_or(Ok(()), Err).context("cannot write what the kernel printed")?;
    let findings = gate.conclude(&report)?;
    Ok(match outcome? {
        _ if let Some(status) = findings => status,
        Outcome::Completed if report.gaps.is_empty() => own_status.map_or(Status::CLEAN, Status),
        _ => Status::FAILED,
    })
}

/// Gives the report, and why files could not be written. One such file must not cost the others of a long run.
fn save(device: &Device, prepared: &Prepared, has_ended: bool, report_path: Option<&Path>) -> (Report, Vec<String>) {
    let mut unsaved = Vec::new();
    let mut saved = |path: &Path, result: io::Result<()>| {
        let failure = unless_reader_left(result).err();
        unsaved.extend(failure.map(|error| format!("cannot write {}: {error}", path.display())));
    };
    for output in &prepared.outputs {
        if has_ended {
            saved(&output.path, write_atomically(&output.path, |out| output.write(out)));
        } else {
            device.note(format!("{} was not written, since the kernel did not finish", output.path.display()));
        }
    }
    let mut report = device.report();
    let missing_capture = device.options.capture.as_ref().and_then(|capture| capture.account_for(&mut report));
    if let Some(path) = report_path {
        saved(path, save_report(path, &report).map(drop));
    }
    let statistics = device.statistics().unwrap_or_default();
    for path in &device.options.statistics.files {
        saved(path, statistics.save(path).map(drop));
    }
    unsaved.extend(missing_capture);
    (report, unsaved)
}
