//! `wavetrap completions`, and the man pages that packages carry. Both come from the command line's definition.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use clap::Command;
use clap_complete::Shell;

use crate::console::Status;

pub fn completions(mut command: Command, shell: Shell) -> anyhow::Result<Status> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "wavetrap", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::CLEAN)
}

pub fn pages(command: Command, folder: &Path) -> anyhow::Result<Status> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.with_context(|| format!("cannot write into {}", folder.display()))?;
    Ok(Status::CLEAN)
}
