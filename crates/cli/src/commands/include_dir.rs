//! `wavetrap include-dir`: unpacks the header that this executable carries, since `cargo install` copies no other file.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::Context;
use wavetrap_files::write_atomically;
use wavetrap_system::printing::HEADER;

use crate::console::Status;

pub fn run() -> anyhow::Result<Status> {
    let cache = wavetrap_run::cache_folder();
    let cache = cache.context("there is no place to unpack wavetrap.h; set XDG_CACHE_HOME or HOME to a folder")?;
    // Each content has its own folder, so that two installed versions do not disturb each other's builds.
    let mut hasher = DefaultHasher::new();
    HEADER.hash(&mut hasher);
    let folder = cache.join(format!("include-{:016x}", hasher.finish()));
    let header = folder.join("wavetrap.h");
    if !fs::read(&header).is_ok_and(|text| text == HEADER.as_bytes()) {
        fs::create_dir_all(&folder)
            .and_then(|()| write_atomically(&header, |out| out.write_all(HEADER.as_bytes())))
            .with_context(|| format!("cannot write {} (XDG_CACHE_HOME chooses the place)", header.display()))?;
    }
    io::stdout().write_all(&[folder.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(Status::CLEAN)
}
