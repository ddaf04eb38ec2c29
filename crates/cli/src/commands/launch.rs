//! `wavetrap launch`

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, bail};
use wavetrap_model::Capture;
use wavetrap_report::{write_finding, write_report};
use wavetrap_session::launch::{Argument, GccProgram, Grid, Launch, PlacedBuffer, Prepared};
use wavetrap_session::{CodeFile, Session, Subject, Work};
use wavetrap_system::{Device, Outcome, printing};

use super::emulation;
use crate::console::{Status, WrongUsage};
use crate::output::Log;
use crate::overwriting::{check_outputs, named_in};
use crate::terminal::Terminal;
use crate::values;

const ARGUMENT_FORMS: &str = "\
Kernel arguments:
  42  -1.5  0x10  f16:2.5   A value. Its size comes from the kernel's metadata
  1,2,3,4  i32:1,f64:2.5    A vector or a structure
  in.npy                    A buffer with this content. The file is not changed
  f32[1024]  u8[64,64]      A buffer of zeros (i8...u64, f16, bf16, f32, f64)
  BUFFER:out.npy            Either of those, saved afterwards
  lds[512]                  That many bytes of LDS, for a `local` pointer
  image2d,norm=BUFFER       An image or a texture (image1d, image3d, image2d_array...)
  sampler,linear,repeat     A sampler (nearest, edge, border, mirror, normalized)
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
    #[arg(value_name = "ARG", value_parser = values::unprotect)]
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
    /// How many work-groups in a cluster, on gfx1250, if the code does not say. Triton's does not
    #[arg(long, value_name = "X[,Y[,Z]]")]
    cluster: Option<Extents>,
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
        Ok(self.subject()?.prepare(device)?)
    }

    fn check_files(&self) -> anyhow::Result<()> {
        let arguments = self.parsed_arguments();
        let code = [&self.file].into_iter().chain(&self.code).chain(&self.against).map(PathBuf::as_path);
        let program_words: Vec<_> = self.arguments.iter().filter(|_| self.block.is_none()).map(Into::into).collect();
        let inputs = arguments.iter().filter_map(Argument::input).chain(code).chain(self.emulation.gate.inputs());
        check_outputs(
            inputs.map(PathBuf::from).chain(named_in(&program_words)),
            arguments.iter().filter_map(Argument::output).chain(self.emulation.outputs()),
        )
    }

    /// Checks the command's files, and reads the one that it launches.
    fn subject(&self) -> anyhow::Result<Subject> {
        self.check_files()?;
        let target = self.emulation.target()?;
        let kernel = self.kernel.as_deref().unwrap_or("main");
        // Only the file can tell whether `main` is a program, which needs no shape and takes any words.
        let may_be_program = kernel == "main";
        // A mistake in the words is told before a large file is read.
        let launch = (!may_be_program && self.block.is_some()).then(|| self.launch()).transpose()?;
        let file = CodeFile::read(&self.file)?;
        if Capture::is_capture_file(&file.bytes) {
            return Ok(Subject { work: self.replay(file)?, target });
        } else if self.code.is_some() {
            bail!(WrongUsage(format!("--code replaces the code of a capture, and {} is none", file.name)));
        } else if let Some(launch) = launch {
            return Ok(Subject { work: Work::Kernel { file, name: kernel.into(), launch }, target });
        }
        let work = match wavetrap_code::load_kernel(&file.bytes, target, kernel) {
            Ok((code, index)) if GccProgram::recognises(&code, index) => {
                Work::Program { file, words: self.arguments.clone(), stack_bytes: self.stack }
            }
            Ok(_) | Err(wavetrap_code::Error::UnknownKernel { .. }) if self.kernel.is_none() => {
                bail!(WrongUsage(format!("name a kernel after the file; `wavetrap stats {}` lists them", file.name)))
            }
            Ok(_) => Work::Kernel { file, name: kernel.into(), launch: self.launch()? },
            Err(error) => return Err(error).context(file.name),
        };
        Ok(Subject { work, target })
    }

    fn replay(&self, file: CodeFile) -> anyhow::Result<Work> {
        let has_shape =
            self.grid.or(self.global).or(self.block).or(self.cluster).is_some() || self.lds > 0 || self.stack.is_some();
        if self.kernel.is_some() || has_shape || !self.placed.is_empty() {
            bail!(WrongUsage(format!("{} has its own kernel, shape and arguments; give none", file.name)));
        }
        let capture = Capture::read(&file.bytes).context(file.name)?;
        Ok(Work::Replay { capture, code: self.code.as_deref().map(CodeFile::read).transpose()? })
    }

    fn launch(&self) -> Result<Launch, WrongUsage> {
        let missing = || WrongUsage("give --block, and --grid or --global, such as `--grid 4 --block 256`".into());
        let (extents, block) = self.grid.or(self.global).zip(self.block).ok_or_else(missing)?;
        let argument = |text: &String| {
            text.parse().map_err(|problem| WrongUsage(format!("invalid kernel argument '{text}': {problem}")))
        };
        Ok(Launch {
            tensors: None,
            grid: if self.grid.is_some() { Grid::Groups(extents.sizes) } else { Grid::Items(extents.sizes) },
            block: block.sizes,
            cluster: self.cluster.map(|cluster| cluster.sizes),
            dimensions: extents.count.max(block.count),
            dynamic_lds_bytes: self.lds,
            stack_bytes: self.stack,
            arguments: self.arguments.iter().map(argument).collect::<Result<_, _>>()?,
            placed: self.placed.clone(),
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    grow_heaps_in_large_steps();
    wavetrap_system::warm_up();
    let emulation = &args.emulation;
    let subject = args.subject()?;
    let reference = args.against.as_deref().map(CodeFile::read).transpose()?;
    let log = emulation.log_file.as_deref().map_or(Ok(Log::beside(emulation.outputs())), Log::create)?;
    let mut terminal = Terminal::new(log);
    let options = args.device_options();
    let session = Session::after_rehearsals(&subject, options, emulation.schedules, reference.as_ref(), &mut terminal)?;
    terminal.snapshot_path = emulation.snapshot.clone();
    execute(session, terminal, emulation.report.as_deref(), &emulation.gate)
}

/// glibc grows a thread's heap page by page, with a system call that holds up the page faults of all other threads.
fn grow_heaps_in_large_steps() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it sets a number in the allocator, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 4 << 20);
    }
}

/// Runs the session, has it save its files, and prints the report.
pub fn execute(
    mut session: Session,
    mut terminal: Terminal,
    report_path: Option<&Path>,
    gate: &emulation::Gate,
) -> anyhow::Result<Status> {
    // As under `run`, a program keeps standard output to itself.
    let log = match terminal.log.clone() {
        Log::Stdout if session.prepared.program.is_some() => Log::Stderr,
        log => log,
    };
    terminal.catch_interrupt();
    let ending = session.run(&mut terminal);
    let system = &session.device.system;
    if let Some(path) = &terminal.snapshot_path {
        system.note(format!("nothing stopped the waves, so {} was not written; add --break", path.display()));
    }
    let shown = terminal.finish();
    let (report, unsaved) = session.save(report_path);
    if matches!(log, Log::Stdout) {
        printing::end_line();
    }
    let printed = log.print(|out, style| match &ending {
        Ok(_) => {
            system.statistics().unwrap_or_default().write_profiles(out, style)?;
            write_report(out, &report, style, gate.print_limit())
        }
        Err(_) => report.findings.iter().try_for_each(|finding| write_finding(out, finding, style)),
    });
    if !unsaved.is_empty() {
        bail!(unsaved.join("\n"));
    }
    printed?;
    shown?;
    session.device.printer.take_failure().map_or(Ok(()), Err).context("cannot write what the kernel printed")?;
    let status_of_findings = gate.conclude(&report)?;
    let ending = ending?;
    let is_complete = ending.outcome == Outcome::Completed && report.gaps.is_empty();
    let own_status = if is_complete { ending.exit_status.map_or(Status::CLEAN, Status) } else { Status::FAILED };
    Ok(status_of_findings.unwrap_or(own_status))
}
