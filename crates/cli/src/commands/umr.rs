//! `wavetrap umr`

use crate::console::Status;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<Status> {
    anyhow::bail!("`umr` is not built yet")
}
