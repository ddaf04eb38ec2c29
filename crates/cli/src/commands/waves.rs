//! `wavetrap waves`

use crate::console::Status;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<Status> {
    anyhow::bail!("`waves` is not built yet")
}
