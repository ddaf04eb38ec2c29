//! ROCm's core files, as `gcore --rocm` writes them. `python3 -m suites cores` has AMD's library read the same files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;
use tempfile::TempDir;
use wavetrap_testkit::{Build, output_of};

use crate::wavetrap;

const FAULT: &str = "1 wave hit a memory fault at core.cl:11 in overrun: write at 0x";
const ARGUMENT: &str = ", 12 bytes past `out` (argument 1, 400 bytes)";

struct Crash {
    folder: TempDir,
    code: PathBuf,
}

impl Crash {
    /// Leaves `whole` in the folder, and the emulator's own `snapshot` of the same moment.
    fn of(target: &str, level: &str, traps: u32) -> Crash {
        let crash = Crash {
            folder: tempfile::tempdir().unwrap(),
            code: Build::file("tests/debugger/core.cl").flag(level).compile(target),
        };
        let mut debug = wavetrap();
        debug.current_dir(&crash.folder).args([
            "debug",
            "--batch",
            "-ex",
            "run",
            "-ex",
            "gcore --rocm whole",
            "-ex",
            "gcore snapshot",
        ]);
        let launch = format!("overrun --grid 3,2 --block 80,2 f32[4] i32[100] 100 {traps}");
        output_of(debug.arg("launch").arg(&crash.code).args(launch.split(' ')));
        crash
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn run(&self, words: &[&str]) -> Output {
        wavetrap().current_dir(&self.folder).args(words).output().unwrap()
    }

    fn text(&self, words: &[&str]) -> String {
        let output = self.run(words);
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    fn json(&self, files: &[&str]) -> Value {
        let output = self.run(&[&["waves", "--format=json"], files].concat());
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// Into the two files that a card leaves. The runtime's records, in the last segment, are the host's.
    fn split(&self, gpu_name: &str, host_name: &str) {
        let mut gpu = fs::read(self.path("whole")).unwrap();
        let mut host = gpu.clone();
        let count = usize::from(gpu[56]);
        (0..count - 1).for_each(|segment| host[64 + 56 * segment] = 0);
        host[18] = 62;
        gpu[64 + 56 * (count - 1)] = 0;
        fs::write(self.path(gpu_name), gpu).unwrap();
        fs::write(self.path(host_name), host).unwrap();
    }
}

fn message(document: &Value) -> &str {
    document["verdict"]["message"].as_str().unwrap()
}

#[test]
fn a_core_has_the_emulators_waves_and_its_verdict_names_the_line_and_the_argument() {
    for (target, level) in
        [("gfx90a", "-O2"), ("gfx942", "-O0"), ("gfx1030", "-O0"), ("gfx1201", "-O2"), ("gfx1250", "-O2")]
    {
        let crash = Crash::of(target, level, 0);
        let [core, snapshot] = ["whole", "snapshot"].map(|file| crash.json(&[file]));
        assert!(message(&core).starts_with(FAULT) && message(&core).ends_with(ARGUMENT), "{}", core["verdict"]);
        let [ours, theirs] = [&core, &snapshot].map(|document| document["waves"].as_array().unwrap());
        assert!(ours.len() > 10 && ours.len() == theirs.len());
        for (ours, theirs) in ours.iter().zip(theirs) {
            for key in ["pc", "exec", "vcc", "wave_size", "workgroup", "index", "kernel"] {
                assert_eq!(ours[key], theirs[key], "{key} on {target}");
            }
            // A card rounds each of these up.
            for key in ["sgprs", "vgprs", "lds"] {
                let [ours, theirs] = [ours, theirs].map(|wave| wave[key].as_array().cloned().unwrap_or_default());
                assert!(ours.starts_with(&theirs), "{key} on {target}");
            }
        }
        assert_eq!(core["dispatches"][0]["grid"], serde_json::json!([3, 2, 1]));
    }
    let trapped = Crash::of("gfx1201", "-O2", 1).json(&["whole"]);
    assert_eq!(message(&trapped), "1 wave hit a trap or a failed assert at core.cl:10 in overrun");
}

#[test]
fn the_debugger_prints_variables_from_a_core_and_never_replaces_one() {
    for target in ["gfx942", "gfx1030"] {
        let crash = Crash::of(target, "-O0", 0);
        let commands = [
            "p own",
            "p kept",
            "p *(int *)local#8",
            "p count",
            "p out[0]",
            "thread 2",
            "p group",
            "gcore --rocm whole",
        ];
        let words: Vec<_> = commands.into_iter().flat_map(|command| ["-ex", command]).collect();
        let text = crash.text(&[&["debug", "--batch"], &words[..], &["whole"]].concat());
        for part in [ARGUMENT, "$1 = 70\n$2 = {70, 5, 1070}\n$3 = 19\n$4 = 100\n$5 = 0\n", "$6 = 0\n", "whole exists"] {
            assert!(text.contains(part), "no {part:?} in\n{text}");
        }
    }
}

#[test]
fn the_two_halves_are_put_together_and_one_alone_says_what_is_missing() {
    let crash = Crash::of("gfx90a", "-O2", 0);
    crash.split("gpucore.7", "core.7");
    crash.split("crash.gpu", "crash");
    crash.split("one", "other");
    for files in [&["gpucore.7"][..], &["core.7"], &["crash.gpu"], &["crash"], &["other", "one"]] {
        assert!(message(&crash.json(files)).ends_with(ARGUMENT), "{files:?}");
    }
    assert!(crash.text(&["debug", "--batch", "other", "one"]).contains(ARGUMENT));
    let alone = crash.json(&["one"]);
    assert_eq!((&alone["verdict"]["kind"], &alone["wave_count"]), (&"memory-fault".into(), &0.into()));
    assert!(alone["verdict"]["next_steps"][0].as_str().unwrap().contains("coredumpctl"));
    assert_eq!(crash.run(&["waves", "other"]).status.code(), Some(1));
    assert!(crash.text(&["waves", "other"]).contains("gpucore.PID"));
}

/// Puts a file's name in the place of the code object's address in memory.
fn name_file(crash: &Crash, path: &Path) {
    let mut core = fs::read(crash.path("whole")).unwrap();
    let start = core.windows(9).position(|text| text == b"memory://").unwrap();
    let uri = format!("file://{}\0", path.display()).replace(' ', "%20");
    core[start..][..uri.len()].copy_from_slice(uri.as_bytes());
    fs::write(crash.path("named"), core).unwrap();
}

#[test]
fn code_is_taken_from_a_named_file_only_if_it_is_what_was_loaded() {
    let crash = Crash::of("gfx1201", "-O2", 0);
    let file = crash.path("my program");
    name_file(&crash, &file);
    fs::copy(&crash.code, &file).unwrap();
    assert!(crash.text(&["waves", "named"]).contains("core.cl:11  out[count + 3]"));
    fs::copy(Build::file("tests/debugger/core.cl").flag("-O0").compile("gfx1201"), &file).unwrap();
    let without = crash.text(&["waves", "named"]);
    assert!(
        without.contains("give it with --code") && without.contains("global_store_b32") && !without.contains("core.cl")
    );
    let with = crash.json(&["named", "--code", crash.code.to_str().unwrap()]);
    assert!(message(&with).starts_with(FAULT) && message(&with).ends_with(ARGUMENT), "{}", with["verdict"]);
}

#[test]
fn a_huge_core_is_only_mapped_and_a_cut_one_says_so() {
    let crash = Crash::of("gfx90a", "-O2", 0);
    let file = fs::OpenOptions::new().write(true).open(crash.path("whole")).unwrap();
    let size = file.metadata().unwrap().len();
    file.set_len(100 << 30).unwrap();
    assert!(message(&crash.json(&["whole"])).ends_with(ARGUMENT));
    file.set_len(size - 8000).unwrap();
    let cut = crash.json(&["whole"]);
    assert!(
        cut["wave_count"].as_u64() > Some(10)
            && cut["verdict"]["next_steps"][0].as_str().unwrap().contains("last 8000 bytes")
    );
    file.set_len(100).unwrap();
    assert!(crash.text(&["waves", "whole"]).contains("copy the file again"));
}

#[test]
fn no_damage_makes_the_reader_or_the_verdict_panic() {
    let core = fs::read(Crash::of("gfx1201", "-O2", 0).path("whole")).unwrap();
    // Records and tables start at these, and most of the file is registers.
    let note = 64 + 56 * usize::from(core[56]);
    let runtime = u64::from_le_bytes(core[note - 48..][..8].try_into().unwrap()) as usize;
    let place = prop_oneof![
        0..note + 260,
        (0..16usize, 0..320usize).prop_map(move |(page, byte)| runtime + 4096 * page + byte)
    ];
    let edits = prop::collection::vec((place, prop_oneof![Just(0), Just(0xff), any::<u8>()], 1..9usize), 1..6);
    let config = Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(edits, prop::option::weighted(0.2, 0..core.len())), |(edits, cut)| {
        let mut bytes = core.clone();
        edits
            .into_iter()
            .for_each(|(at, byte, count)| bytes.iter_mut().skip(at).take(count).for_each(|own| *own = byte));
        bytes.truncate(cut.unwrap_or(usize::MAX));
        if let Ok(core) = wavetrap_cores::Core::of_bytes(bytes) {
            let mut snapshot = core.snapshot(true);
            core.keep_memory(&mut snapshot);
            prop_assert!(!wavetrap_triage::Triage::of(&snapshot).verdict.message.is_empty());
        }
        Ok(())
    });
    outcome.unwrap();
}
