//! What several fuzz targets share.

mod kernel;

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use tempfile::NamedTempFile;
use wavetrap_code::CodeObject;
use wavetrap_debugger::{Backend, Debugger, Error, Launcher, Request};
use wavetrap_model::Snapshot;
use wavetrap_report::{Format, View, write_waves};
use wavetrap_session::launch::{Grid, Launch};
use wavetrap_system::{Checks, Device, Options};

pub use kernel::{FuzzedKernel, ROW_SUMS, Ran};

/// These suit [`ROW_SUMS`], and `seeds/variables.cl`.
pub const ARGUMENTS: &str = "f32[100] f32[800] 100 8";

/// For the debugger, on waves that cannot run.
pub const LOOK_AROUND: &str = "info threads\nbt full\ninfo lanes\ninfo registers\ninfo barriers\ninfo waits\ninfo dispatches\n\
    x/4i $pc\nx/4x local#0\nx/2x private_lane#0\nlane 40\np $v1\nthread 2\np -lanes $v0\ninfo locals";

pub fn launch(arguments: &str) -> Option<Launch> {
    let arguments = arguments.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
    Some(Launch::new(Grid::Groups([2, 1, 1]), [80, 1, 1], arguments))
}

/// Of the first kernel in `file`, which has not started yet.
pub fn debugger(file: &[u8]) -> Option<Debugger> {
    let code = file.to_vec();
    CodeObject::parse(file).ok()?.kernels().first()?;
    let prepare = move || {
        let device = Device::new(Options { checks: Checks::ALL, seed: Some(0), ..Options::default() });
        let prepared = launch(ARGUMENTS).unwrap().prepare(&device, "fuzz", CodeObject::parse(code.clone()).unwrap(), 0);
        Ok((device, prepared.map_err(|error| Error(error.to_string()))?))
    };
    Debugger::of_launch(Launcher::new(Box::new(prepare), None)).ok()
}

pub fn obey(debugger: &mut Debugger, script: &str) {
    script.lines().for_each(|line| drop(debugger.request(Request::Command(line.into()))));
}

/// Whether a word in it could be short for the debugger's `gcore`, which would write a file anywhere.
pub fn may_save(text: &str) -> bool {
    let words = text.split(|c: char| !c.is_ascii_alphabetic());
    words.filter(|word| !word.is_empty()).any(|word| "gcore".starts_with(word) || "generate".starts_with(word))
}

/// `choice` is any number.
pub fn show_in_some_format(snapshot: &Snapshot, choice: usize) {
    let formats = [Format::Summary, Format::Table, Format::Bits, Format::Umr, Format::Json, Format::Html];
    let view = View { format: formats[choice % formats.len()], ..View::default() };
    let _ = write_waves(&mut io::sink(), snapshot, &view);
}

/// A snapshot or a capture, as `sample` is. A fuzzer would never get past the checksum by itself.
pub fn packed_like(sample: &[u8], content: &[u8]) -> Vec<u8> {
    const HEADER_BYTES: usize = 17;
    let mut file = ZlibEncoder::new(sample[..HEADER_BYTES].to_vec(), Compression::none());
    file.write_all(content).and_then(|()| file.finish()).unwrap()
}

pub fn with_file(ending: &str, content: &[u8], work: impl FnOnce(&Path)) {
    let mut file = NamedTempFile::with_suffix(ending).unwrap();
    file.write_all(content).unwrap();
    work(file.path());
}
