//! `wavetrap bus`: exit codes, the JSON contract, files as people save them, and damaged input.

use std::fs;
use std::io::Write;
use std::process::Command;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use wavetrap_testkit::{output_of, shared};

use crate::wavetrap;

/// Two bytes are sent, and then TVALID falls during a stall.
const TRACE: &str = "$timescale 1ns $end\n$scope module top $end\n$var wire 1 ! clk $end\n$var wire 1 v s_tvalid $end\n\
    $var wire 1 r s_tready $end\n$var wire 16 d s_tdata [15:0] $end\n$upscope $end\n$enddefinitions $end\n\
    #0\n0!\n1v\n1r\nb101 d\n#5\n1!\n0r\n#10\n0!\n#15\n1!\n0v\n#20\n0!\n#25\n1!\nb110 d\n#30\n0!\n";

/// The exit status, standard output and standard error.
fn bus(content: impl AsRef<[u8]>, options: &[&str]) -> (i32, String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let output = wavetrap().arg("bus").args(options).arg(file.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn assert_refused(content: impl AsRef<[u8]>, options: &[&str], status: i32, words: &str) {
    let (found, stdout, stderr) = bus(content, options);
    assert_eq!((found, stdout.as_str()), (status, ""), "{stderr}");
    assert!(stderr.contains(words) && !stderr.contains("panicked"), "{stderr}");
}

#[test]
fn a_violation_exits_3_and_has_its_json() {
    let (status, stdout, _) = bus(TRACE, &["--format", "json"]);
    let report: Value = serde_json::from_str(&stdout).unwrap();
    let port = &report["ports"][0];
    let violation = &report["ports"][0]["violations"][0];
    assert_eq!(
        json!([status, report["version"], port["name"], port["write_bytes"], port["read_bytes"], port["outstanding"]]),
        json!([3, 1, "top.s", 2, 0, 0])
    );
    assert_eq!(json!([violation["rule"], violation["time"]]), json!(["AXI4STREAM_ERRM_TVALID_STABLE", 25]));
    let (status, stdout, _) = bus(TRACE, &["--ignore", "TVALID_STABLE"]);
    assert!(status == 0 && stdout.starts_with("clean: no violation on 1 port"), "{stdout}");
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let expected = bus(TRACE, &[]).1;
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(TRACE.as_bytes()).unwrap();
    let marked = format!("\u{feff}{TRACE}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [marked, TRACE.replace('\n', "\r\n"), TRACE.trim_end().into(), format!("\n\n{TRACE}\n")];
    for content in texts.map(String::into_bytes).into_iter().chain([gzip.finish().unwrap(), utf16]) {
        assert_eq!(bus(content, &[]).1, expected);
    }
    let mut piped = Command::new("sh");
    piped.args(["-c", r#"printf %s "$1" | "$0" bus -"#, env!("CARGO_BIN_EXE_wavetrap"), TRACE]);
    assert_eq!(piped.output().unwrap().stdout, expected.as_bytes());
}

#[test]
fn a_cut_trace_is_refused_unless_it_is_allowed() {
    let up_to = |text: &str| &TRACE[..TRACE.rfind(text).unwrap() + text.len()];
    for end in ["$var wi", "$upscope $end\n", "$enddefinitions $end\n", "b11", "b110 ", "#3", "#30\n0"] {
        assert_refused(up_to(end), &[], 1, "cut short");
    }
    let (status, _, stderr) = bus(up_to("b11"), &["--allow-cut"]);
    assert!(status == 3 && stderr.contains("left out"), "{stderr}");
}

#[test]
fn a_damaged_trace_cannot_crash_the_command() {
    for (sound, damaged) in [
        ("b110", "b1q0"),
        ("b110 d", "b110 ~~~"),
        ("#25", "#2"),
        ("$upscope $end", "$upscope $end $upscope $end $upscope $end"),
    ] {
        assert_refused(TRACE.replace(sound, damaged), &[], 1, "damaged");
    }
    let Some(path) = shared("samples/axi-waves/s2_buggy.fst") else { return };
    let whole = fs::read(path).unwrap();
    for at in (330..whole.len()).step_by(61) {
        assert_refused(&whole[..at], &[], 1, "cut short");
        let mut damaged = whole.clone();
        damaged[at] ^= 0xff;
        let (status, _, stderr) = bus(damaged, &[]);
        assert!([0, 1, 3].contains(&status) && !stderr.contains("panicked"), "{at}: {stderr}");
    }
}

#[test]
fn other_bad_input_gets_a_clear_error() {
    assert_refused("", &[], 1, "is empty");
    assert_refused("hello", &[], 1, "it is not a VCD");
    assert_refused("{\"devices\": [", &[], 1, "JSON is damaged");
    assert_refused("xclbin2\0", &[], 1, "cut short");
    assert_refused([0; 1376], &[], 1, "--kind");
    assert_refused([0; 1376], &["--kind", "apm"], 1, "APM read type is unsupported");
    assert_refused([0xff; 1376], &["--kind", "lapc"], 1, "all ones");
    assert_refused(TRACE.replace("s_tvalid", "go"), &[], 1, "lacks TVALID");
    assert_refused(TRACE, &["--clock", "tick"], 2, "no signal `tick`");
}

#[test]
fn a_synthetic_card_is_read_under_another_root() {
    let root = tempfile::tempdir().unwrap();
    let live = || wavetrap().args(["bus", "--live", "--interval", "1", "--sysfs"]).arg(root.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&live().stderr).contains("no FPGA card"));
    let device = root.path().join("bus/pci/devices/0000:3b:00.1");
    fs::create_dir_all(device.join("monitor")).unwrap();
    let layout = [[1, 3, 4096].map(u64::to_le_bytes).concat(), format!("{:\0<128}", "krnl\x1b/gmem").into()].concat();
    fs::write(device.join("debug_ip_layout"), layout).unwrap();
    fs::write(device.join("monitor/name"), "aximm_mon_4096\n").unwrap();
    fs::write(device.join("monitor/counters"), "2\n".repeat(13)).unwrap();
    let output = live();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stdout).starts_with("hang: krnl\u{fffd}/gmem: 2 transactions outstanding"));
}

#[test]
fn cocotb_traffic_agrees_with_its_test_bench() {
    let mut suite = wavetrap_testkit::suite("axi");
    let log = output_of(suite.args(["--binary", env!("CARGO_BIN_EXE_wavetrap"), "--seeds=2", "--operations=12"]));
    assert!(log.contains("2 runs raised nothing"), "{log}");
}
