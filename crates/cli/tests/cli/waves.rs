//! `wavetrap waves` on a snapshot that is built here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use wavetrap_model::*;
use wavetrap_testkit::{Build, output_of};

use crate::wavetrap;

const HOSTILE: &str = "</script><img src=x onerror=document.write(1)>\x1b[2J";

/// Three waves at a kernel's entry, and one with lanes 0 and 2 active that has trapped at the next instruction.
fn save_snapshot(folder: &Path, target: &str) -> PathBuf {
    let bytes = Build::opencl("kernel void scale(global float *a) {\n  a[get_local_id(0)] *= 2;\n}").bytes(target);
    let entry = Address(0x10_0000 + wavetrap_code::load(&bytes, None).unwrap().kernels()[0].entry_address);
    let family = Family::from_name(target).unwrap();
    let lanes = if family.is_rdna() { 32 } else { 64 };
    let wave = |index: usize| {
        let (pc, exec) = if index == 3 { (entry.plus(8), LaneMask(5)) } else { (entry, LaneMask::first(lanes)) };
        let slot = Slot::modelled(family, index / 2, index % 2);
        let facts = WaveFacts {
            slot,
            pc,
            exec,
            wave_size: lanes as u8,
            halted: true,
            trap: index == 3,
            ..WaveFacts::default()
        };
        let words =
            (0..lanes).map(|lane| (lane as f32 + 0.5).to_bits()).chain((0..lanes).map(|lane| -(lane as i32) as u32));
        let gprs = Gprs {
            sgprs: (0..16).collect(),
            ttmps: vec![Some(9); 4],
            vgprs: VectorRegisters::new(lanes as u8, words.collect()),
            ..Gprs::default()
        };
        Wave { gprs: Some(gprs.into()), ..Wave::from_registers(Registers::modelled(family, &facts)) }
    };
    let snapshot = Snapshot {
        source: Source::Live,
        target: Some(target.into()),
        waves: (0..4).map(wave).collect(),
        code_objects: vec![CodeObject { name: HOSTILE.into(), load_base: Address(0x10_0000), bytes }],
        parts: vec![Part { name: HOSTILE.into(), ..Part::default() }],
        ..Snapshot::default()
    };
    wavetrap_session::save_snapshot(&folder.join(format!("{target}.snapshot")), &snapshot).unwrap()
}

fn waves(file: &Path, options: &str) -> String {
    output_of(wavetrap().arg("waves").arg(file).args(options.split_whitespace()))
}

fn json(file: &Path, options: &str) -> Value {
    serde_json::from_str(&waves(file, &format!("--format json {options}"))).unwrap()
}

#[test]
fn the_summary_leads_with_the_cause_and_has_no_control_codes() {
    let folder = tempfile::tempdir().unwrap();
    let summary = waves(&save_snapshot(folder.path(), "gfx900"), "");
    assert!(summary.starts_with("verdict[trap]: 1 wave hit a trap or a failed assert at kernel.cl:"), "{summary}");
    for part in ["[1] 3 waves at ", "EXEC 0x0000000000000005: lanes 0,2 active (2 of 64)", "+0x0  s_load_dwordx2"] {
        assert!(summary.contains(part), "{part}: {summary}");
    }
    assert!(!summary.contains('\x1b'));
}

#[test]
fn json_has_the_promised_fields_and_takes_the_filters() {
    let folder = tempfile::tempdir().unwrap();
    let file = save_snapshot(folder.path(), "gfx1100");
    let all = json(&file, "");
    let last = &all["waves"][3];
    assert_eq!(
        json!([all["version"], all["groups"][0]["count"], all["groups"][1]["states"]]),
        json!([1, 3, {"trapped": 1}])
    );
    assert_eq!(
        json!([last["pc"], last["exec"], last["vmid"], last["halted"], last["torn"]]),
        json!([all["groups"][1]["pc"], "0x5", 0, true, false])
    );
    for (filter, numbers) in [
        ("0,2-3", &[0, 2, 3][..]),
        ("wgp1", &[2, 3]),
        ("state=trapped", &[3]),
        ("group=1", &[0, 1, 2]),
        ("0 -w simd1", &[0, 1, 3]),
    ] {
        let kept = json(&file, &format!("--wave {filter}"));
        assert!(kept["waves"].as_array().unwrap().iter().map(|wave| &wave["number"]).eq(numbers), "{filter}");
    }
    let narrowed = &json(&file, "--register v1 --as int")["waves"][0];
    assert_eq!(json!([narrowed["sgprs"], narrowed["vgprs"][0], narrowed["vgprs"][1][7]]), json!([null, null, -7]));
}

#[test]
fn a_register_is_shown_by_lane() {
    let folder = tempfile::tempdir().unwrap();
    let file = save_snapshot(folder.path(), "gfx900");
    let shown = waves(&file, "--wave 3 --register v0,v9,exec --as float");
    assert!(shown.contains("v0 =\n   0:      0.5 xxxxxxxx      2.5 xxxxxxxx"), "{shown}");
    assert!(shown.ends_with("v9 = not recorded\nexec = 0x5 (lanes 0,2)\n"), "{shown}");
    assert!(waves(&file, "--wave 0 --register s[2:3] --as hex64").ends_with("s[2:3] = 0000000300000002\n"));
}

#[test]
fn each_of_umrs_layouts_reads_back_register_for_register() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["gfx900", "gfx1030", "gfx1100", "gfx1201"] {
        let file = save_snapshot(folder.path(), target);
        let dump = folder.path().join("dump");
        let original = json(&file, "");
        for format in ["table", "bits", "umr"] {
            fs::write(&dump, waves(&file, &format!("--format {format}"))).unwrap();
            let again = json(&dump, &format!("--target {target}"));
            assert_eq!(again["skipped_lines"], 0, "{target} {format}");
            for field in ["pc", "exec", "slot", "state", "sgprs", "ttmps", "vgprs"] {
                assert_eq!(again["waves"][3][field], original["waves"][3][field], "{target} {format} {field}");
            }
            for (name, value) in original["waves"][3]["registers"].as_object().unwrap() {
                let is_left_out = format == "table" && again["waves"][3]["registers"][name].is_null();
                assert!(is_left_out || again["waves"][3]["registers"][name] == *value, "{target} {format} {name}");
            }
        }
    }
}

#[test]
fn code_gives_a_dump_its_source_lines_and_a_snapshot_keeps_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = save_snapshot(folder.path(), "gfx900");
    let [dump, code, saved] = ["dump", "kernel.hsaco", "saved"].map(|name| folder.path().join(name));
    fs::write(&code, &Snapshot::read(&fs::read(&file).unwrap()).unwrap().code_objects[0].bytes).unwrap();
    fs::write(&dump, waves(&file, "--format umr")).unwrap();
    assert!(!waves(&dump, "").contains("kernel.cl"));
    let summary = waves(&dump, &format!("--code {} --snapshot {}", code.display(), saved.display()));
    assert!(summary.contains("kernel.cl:2  a[get_local_id(0)] *= 2;"), "{summary}");
    assert_eq!(waves(&saved, ""), summary);
}

#[test]
fn bad_input_is_named_and_no_file_changes() {
    let folder = tempfile::tempdir().unwrap();
    let file = save_snapshot(folder.path(), "gfx900");
    let bytes = fs::read(&file).unwrap();
    fs::write(folder.path().join("cut"), &bytes[..bytes.len() / 2]).unwrap();
    fs::write(folder.path().join("letter"), "Dear all,\n").unwrap();
    for (arguments, status, words) in [
        ("cut", 1, "cut short"),
        ("letter", 1, "no dump was found"),
        ("absent", 1, "cannot read absent"),
        (".", 1, "is a folder"),
        ("-", 1, "the input is empty"),
        ("gfx900.snapshot --wave 9", 1, "no wave matches"),
        ("gfx900.snapshot --code letter", 1, "compile it first"),
        ("gfx900.snapshot --register q1", 2, "is no register"),
        ("gfx900.snapshot --snapshot ./gfx900.snapshot", 2, "is an input of this command"),
    ] {
        let output = wavetrap()
            .current_dir(&folder)
            .arg("waves")
            .args(arguments.split(' '))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(status) && message.contains(words) && output.stdout.is_empty(),
            "{arguments}: {message}"
        );
    }
    assert_eq!(fs::read(&file).unwrap(), bytes);
}

#[test]
fn in_a_browser_a_click_leads_from_a_group_to_its_code_and_lanes() {
    const DRIVER: &str = r#"<script>
        const seen = () => [document.querySelector(".code:not([hidden])").id, document.querySelector("mark:is(:not([hidden]) > pre > *)").textContent.includes("=>"),
            document.querySelectorAll(".lanes .active").length, document.querySelector('#vectors td').textContent];
        const steps = [document.querySelectorAll("button.slot").length, document.images.length, seen()];
        document.querySelector('[data-group="1"]').click();
        steps.push(seen());
        const select = document.querySelector("select");
        select.value = "float";
        select.dispatchEvent(new Event("change"));
        document.querySelector('[data-wave="3"]').click();
        steps.push(seen());
        document.body.textContent = JSON.stringify(steps);
    </script>"#;
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    fs::write(&page, waves(&save_snapshot(folder.path(), "gfx900"), "--format html") + DRIVER).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--no-first-run",
        "--dump-dom",
    ]);
    let dom = output_of(chromium.arg(format!("--user-data-dir={}", folder.path().join("profile").display())).arg(page));
    let expected = r#"<body>[4,0,["code-2",true,2,"3f000000"],["code-1",true,64,"3f000000"],["code-2",true,2,"0.5"]]"#;
    assert!(dom.contains(expected), "{dom}");
}
