//! Full disks, closed pipes and signals: no half of a file, no stray file and no stray process.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use wavetrap_testkit::{repository, skip};

/// It has a finding.
const LAUNCH: &str = "launch code row_sums --grid 2 --block 64 f32[100] f32[800] 100 8";

/// Each writes `out/file.*`, of more than 512 bytes.
fn writers() -> Vec<(String, &'static str)> {
    let launch = |options: &str| format!("{LAUNCH} {options}");
    vec![
        (LAUNCH.replace("f32[800]", "f32[800]:out/file.npy"), "npy"),
        (launch("--report out/file.json"), "json"),
        (launch("--snapshot out/file.snapshot"), "snapshot"),
        (launch("--stats out/file.html"), "html"),
        (format!("debug --batch -ex starti -ex 'gcore out/file.core' {LAUNCH}"), "core"),
        ("merge report --report out/file.sarif".into(), "sarif"),
        ("waves snapshot --snapshot out/file.snapshot".into(), "snapshot"),
        ("stats code --format html --output out/file.html".into(), "html"),
        ("run --report out/file.html -- true".into(), "html"),
    ]
}

/// A folder with inputs, and the empty folders `out` and `tmp`.
pub fn workplace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let samples = "crates/model/tests/samples";
    let inputs = [
        ("code", "examples/row_sums.hsaco".into()),
        ("report", format!("{samples}/report-version-1.json")),
        ("snapshot", format!("{samples}/version-1.snapshot")),
    ];
    for (name, source) in inputs {
        fs::copy(repository().join(source), folder.path().join(name)).unwrap();
    }
    ["out", "tmp"].iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());
    folder
}

/// The script has wavetrap as `$W`.
pub fn shell(folder: &TempDir, script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-fc", script]).current_dir(folder).stdin(Stdio::null());
    command.env("W", env!("CARGO_BIN_EXE_wavetrap"));
    command.envs(["TMPDIR", "XDG_CACHE_HOME"].map(|name| (name, folder.path().join("tmp"))));
    command
}

#[track_caller]
pub fn assert_refusal(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    let (status, message) = (output.status, String::from_utf8_lossy(&output.stderr));
    assert!(matches!(status.code(), Some(1 | 2)) && message.contains(words), "{command:?}: {status}\n{message}");
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[track_caller]
fn soon(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "{what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn has_ended(process: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", process.trim())).map_or(true, |stat| stat.contains(") Z "))
}

/// Past the limit on a file's size, a write fails if SIGXFSZ is ignored. Otherwise that kills in mid-write.
#[test]
fn a_write_that_fails_or_is_killed_leaves_the_old_file_and_nothing_else() {
    for (words, ending) in writers() {
        let (folder, name) = (workplace(), format!("file.{ending}"));
        // `gcore` replaces only a snapshot.
        let (out, old) = (folder.path().join("out"), fs::read(folder.path().join("snapshot")).unwrap());
        fs::write(out.join(&name), &old).unwrap();
        let limited = |setting| shell(&folder, &format!("{setting}; set -o posix; ulimit -c 0 -f 1; exec $W {words}"));
        assert_refusal(&mut limited("trap '' XFSZ"), "File too large");
        assert_eq!(limited(":").output().unwrap().status.signal(), Some(libc::SIGXFSZ), "{words}");
        assert!(fs::read(out.join(&name)).unwrap() == old, "{words}");
        assert_eq!(names_in(&out), [name], "{words}");
    }
}

#[test]
fn a_full_disk_is_named_and_gets_no_file() {
    let folder = workplace();
    let on_full_disk = |then: &str| {
        let fill = "mount -t tmpfs -o size=4k none out && echo >out/filling";
        shell(&folder, &format!(r#"unshare --map-root-user --mount bash -fc "{fill} && {then}""#))
    };
    if !on_full_disk("true").output().unwrap().status.success() {
        return skip("this user cannot mount a tmpfs");
    }
    for (words, _) in writers() {
        let script = format!(r"$W {words}; status=\$?; rm out/filling; ls -A out | grep . || exit \$status");
        assert_refusal(&mut on_full_disk(&script), "No space left on device");
    }
    assert_refusal(&mut on_full_disk(r"echo '\$date' | TMPDIR=out $W bus -"), "set TMPDIR");
    assert_refusal(&mut on_full_disk("XDG_CACHE_HOME=$PWD/out $W include-dir"), "XDG_CACHE_HOME");
}

#[test]
fn a_full_standard_output_is_an_error_and_a_closed_one_changes_no_status() {
    let folder = workplace();
    let commands = [
        LAUNCH,
        "merge report",
        "waves snapshot",
        "disasm code",
        "disasm --format json code",
        "stats code",
        "bus --rules",
        "completions bash",
        "include-dir",
        "demo",
    ];
    for words in commands {
        let command = || shell(&folder, &format!("exec $W {words}"));
        assert_refusal(command().stdout(fs::File::create("/dev/full").unwrap()), "No space left on device");
        let closed = || io::pipe().unwrap().1;
        let status = command().stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(status, command().output().unwrap().status, "{words}");
    }
}

#[test]
fn a_report_to_standard_output_is_added_to_its_file() {
    let folder = workplace();
    shell(&folder, &format!("echo earlier >log; $W {LAUNCH} --report /dev/stdout >>log 2>&1")).status().unwrap();
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.starts_with("earlier\n{") && log.contains("error[out-of-bounds]"), "{log}");
}

#[test]
fn a_signal_leaves_no_descendant_of_the_program_and_no_folder() {
    let program = "sh -c 'sleep 600 & echo $!; wait'";
    for front in ["", "debug --batch -ex run"] {
        for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGKILL] {
            let folder = workplace();
            let mut command = shell(&folder, &format!("exec $W {front} run -- {program}"));
            let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
            let grandchild = lines.find(|line| line.parse::<u32>().is_ok()).unwrap();
            // SAFETY: the child has not been waited for, so the id is still its own.
            unsafe { libc::kill(child.id() as i32, signal) };
            assert_eq!(child.wait().unwrap().signal(), Some(signal));
            soon(&format!("`{front} run` left a process after signal {signal}"), || has_ended(&grandchild));
            soon("a folder is left", || names_in(&folder.path().join("tmp")).is_empty());
        }
    }
}

#[test]
fn a_piped_waveform_has_no_name_on_disk() {
    let folder = workplace();
    let mut child = shell(&folder, "exec $W bus -").stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so the copy has begun.
    child.stdin.as_mut().unwrap().write_all("$comment on $end\n".repeat(100_000).as_bytes()).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(names_in(&folder.path().join("tmp")), [""; 0]);
}
