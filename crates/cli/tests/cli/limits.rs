//! A sample of `python3 -m suites limits`: input that is endless, huge or packed as a bomb is refused within 1 GiB.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use crate::endings::{assert_refusal, shell, workplace};

const LAUNCH: &str = "launch code row_sums --grid 1 --block 64 f32[64]";

#[track_caller]
fn refuses(folder: &TempDir, words: &str, message: &str) {
    assert_refusal(&mut shell(folder, &format!("ulimit -v 1048576 -t 60; exec $W {words}")), message);
}

#[track_caller]
fn refuses_file(content: &[u8], words: &str, message: &str) {
    let folder = workplace();
    fs::write(folder.path().join("input"), content).unwrap();
    refuses(&folder, words, message);
}

#[test]
fn readers_of_whole_files_refuse_devices_folders_and_huge_files() {
    let folder = workplace();
    fs::File::create(folder.path().join("sparse")).unwrap().set_len(100 << 30).unwrap();
    let suppressions = format!("{LAUNCH} f32[64] 8 8 --suppressions");
    for reader in ["disasm", "merge", "waves snapshot --code", "stats code --baseline", &suppressions] {
        for (input, message) in [("/dev/zero", "a device"), ("out", "a folder"), ("sparse", "the limit is")] {
            refuses(&folder, &format!("{reader} {input}"), message);
        }
    }
}

#[test]
fn endless_streams_are_refused() {
    let folder = workplace();
    refuses(&folder, "bus <(yes)", "starts as no waveform");
    refuses(&folder, "dap </dev/zero", "Content-Length");
    refuses(&folder, &format!("{LAUNCH} f32[64] 8 8 --suppressions <(yes)"), "through the pipe");
}

#[test]
fn compression_bombs_are_refused() {
    let gzipped = |text: &str| {
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(text.repeat((1 << 20) / text.len()).as_bytes()).unwrap();
        packer.finish().unwrap().repeat(4000)
    };
    refuses_file(&gzipped("\0"), "waves input", "250 times its size");
    refuses_file(&gzipped("$comment"), "bus input", "250 times its size");
    let zeros = [&b"\x28\xb5\x2f\xfd\0\x58"[..], &b"\x02\0\x10\0".repeat(1 << 15)].concat();
    let sizes = [32 + zeros.len() as u64, 4 << 30, 0].map(u64::to_le_bytes);
    refuses_file(&[b"CCOB\x03\0\x01\0", sizes.as_flattened(), &zeros].concat(), "disasm input", "so small a file");
}

#[test]
fn huge_counts_are_refused() {
    let header = format!("{{'descr': '|u1', 'fortran_order': True, 'shape': ({})}}", "1,".repeat(1000));
    let array = [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), b"x"].concat();
    refuses_file(&array, &format!("{LAUNCH} input 8 8"), "1000 axes");
    let report = format!(r#"{{"version": 1, "findings": [{}{{}}]}}"#, "{},".repeat(5_000_000));
    refuses_file(report.as_bytes(), "merge input", "the limit");
}
