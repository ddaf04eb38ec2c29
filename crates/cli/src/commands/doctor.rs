//! `wavetrap doctor`

use std::io::{self, Write};
use std::path::Path;

use wavetrap_amdgpu::Roots;
use wavetrap_report::{Style, Tone, clean};
use wavetrap_system::SimdLevel;

use crate::console::Status;

/// What was found, or what is missing and how to get it.
type Outcome = Result<String, String>;

/// Fails only if something is broken that should work on every machine.
pub fn run() -> anyhow::Result<Status> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let simd = format!("{:?}", SimdLevel::detect()).to_lowercase();
    let runtime = super::run::library().and_then(|library| wavetrap_run::try_out(&library).map(|()| library));
    let status = if runtime.is_ok() { Status::CLEAN } else { Status::FAILED };
    let mut out = io::stdout().lock();
    let style = Style::of(&io::stdout());
    let mut section = |title: &str, rows: Vec<(&str, Outcome)>| {
        writeln!(out, "{}", style.paint(Tone::Strong, title))?;
        rows.iter().try_for_each(|(name, outcome)| {
            let (tone, word, text) = match outcome {
                Ok(found) => (Tone::Good, "yes", found),
                Err(missing) => (Tone::Warning, "no", missing),
            };
            writeln!(out, "  {:3}  {name:20}  {}", style.paint(tone, word), clean(text))
        })
    };
    section(
        "Modes",
        vec![
            ("launch, debug", Ok(format!("the emulator has {cores} threads and {simd} vectors"))),
            ("run", runtime.map(|library| format!("runtime library: {library}")).map_err(|error| error.to_string())),
            ("waves, disasm, stats", Ok("these read files, as does `bus`".into())),
            ("waves --live", cards()),
            ("bus --live", fpga()),
        ],
    )?;
    section("Compilers and runtimes, for `run` (wavetrap itself needs none)", wavetrap_run::clients())?;
    Ok(status)
}

fn cards() -> Outcome {
    let cards = Roots::default().find(None).map_err(|error| error.to_string())?;
    Ok(format!("card {}", cards.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")))
}

fn fpga() -> Outcome {
    let card = wavetrap_bus::card::Card::find(Path::new("/sys"), None);
    card.map(|_| "an FPGA card with XRT's driver".into()).map_err(|error| error.to_string())
}
