//! Runs a command beside a simulated card: `simcard WAVES COMMAND [ARG...]`.
//!
//! WAVES is a wavetrap snapshot, a gfx9 listing in umr's block layout, or a family and a number of made-up waves, as in
//! `gfx11:100`. The command finds the card's stand-in for `/sys` in `$SIMCARD_SYS`. Afterwards, the state in which it
//! left the card is printed.

use std::error::Error;
use std::process::{Command, ExitCode};
use std::{env, fs};

use wavetrap_model::{Family, Snapshot};
use wavetrap_simcard::{Driver, Gpu, example, umr_listing};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [waves, program, arguments @ ..] = &arguments[..] else {
        return Err("usage: simcard WAVES COMMAND [ARG...]".into());
    };
    let driver = Driver::new(Gpu::from_snapshot(&load(waves)?));
    let mount = driver.mount()?;
    let status = Command::new(program).args(arguments).env("SIMCARD_SYS", mount.sys()).status()?;
    let state = driver.state();
    let calls = state.calls;
    let halted = state.gpu.halted_count();
    let holds = state.gfxoff_holds;
    eprintln!("simcard: {calls} calls; left {halted} waves halted and {holds} holds on GFXOFF");
    state.misuses.iter().take(10).for_each(|misuse| eprintln!("simcard: {misuse}"));
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

fn load(waves: &str) -> Result<Snapshot, Box<dyn Error>> {
    if let Some((Some(family), count)) = waves.split_once(':').map(|(name, count)| (Family::from_name(name), count)) {
        return Ok(example(family, count.parse()?));
    }
    let bytes = fs::read(waves)?;
    Ok(match Snapshot::is_snapshot_file(&bytes) {
        true => Snapshot::read(&bytes)?,
        false => umr_listing(Family::Gfx9, &String::from_utf8(bytes)?),
    })
}
