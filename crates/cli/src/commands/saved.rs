//! Reads what `waves` and `debug` look at: snapshots, dumps and core files, and the code that goes with them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use wavetrap_cores::{Core, is_core_file};
use wavetrap_dumps::Dumps;
use wavetrap_files::Content;
use wavetrap_model::{Address, Snapshot};

/// Files that are read, and not merged yet.
pub struct Saved {
    pub dumps: Dumps,
    pub cores: Vec<Core>,
    /// Each with its name and, if the user gave one, its load address.
    code: Vec<(String, Content, Option<Address>)>,
    names: String,
    /// A core has named a code object on this machine, and has its very bytes.
    has_local_code: bool,
}

/// `FILE` or `FILE@0x7f0000000000`.
pub fn split_code(argument: &str) -> (&Path, Option<Address>) {
    let placed = argument.rsplit_once("@0x").and_then(|(file, base)| Some((file, u64::from_str_radix(base, 16).ok()?)));
    placed.map_or((Path::new(argument), None), |(file, base)| (Path::new(file), Some(Address(base))))
}

fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

impl Saved {
    /// `code` has the values of `--code`.
    pub fn read(files: &[PathBuf], code: &[String], with_private_memory: bool) -> anyhow::Result<Saved> {
        let read_code = |argument: &String| {
            let (path, base) = split_code(argument);
            Ok((name(path), crate::input::read_code(path).with_context(|| format!("cannot read {argument}"))?, base))
        };
        let code = code.iter().map(read_code).collect::<anyhow::Result<_>>()?;
        let (core_files, others): (Vec<_>, Vec<_>) = files.iter().cloned().partition(|path| is_core_file(path));
        let mut dumps = Dumps::default();
        for path in &others {
            let name = name(path);
            if path == Path::new("-") {
                dumps.read(&name, io::stdin().lock()).context(name)?;
            } else if path.is_dir() {
                bail!(
                    "{0} is a folder; give the files in it, as in `wavetrap waves {0}/*`",
                    name.trim_end_matches('/')
                );
            } else if crate::input::is_capture(path) {
                bail!("{name} is a capture, which has no waves yet; `wavetrap launch {name}` runs it");
            } else {
                dumps.read(&name, File::open(path).with_context(|| format!("cannot read {name}"))?).context(name)?;
            }
        }
        let cores = Core::open(&core_files)?;
        let mut has_local_code = false;
        for core in &cores {
            let snapshot = core.snapshot(with_private_memory);
            has_local_code |=
                snapshot.code_objects.iter().any(|it| it.name.starts_with("file:") && !it.bytes.is_empty());
            dumps.add(&core.name(), snapshot);
        }
        let names = if let [file] = files { name(file) } else { format!("{} files", files.len()) };
        Ok(Saved { dumps, cores, code, names, has_local_code })
    }

    /// `target` is the chip, for dumps that do not name it.
    pub fn merge(self, target: Option<&str>) -> anyhow::Result<(Snapshot, Vec<Core>)> {
        let mut snapshot = self.dumps.finish(target).context(self.names)?;
        for (name, bytes, base) in &self.code {
            wavetrap_triage::add_code(&mut snapshot, name, bytes, *base).with_context(|| name.clone())?;
        }
        // A snapshot from a stranger does not get to name files on this machine.
        if !self.code.is_empty() || self.has_local_code {
            wavetrap_triage::attach_source_lines(&mut snapshot, wavetrap_code::read_source);
        }
        Ok((snapshot, self.cores))
    }
}
