//! `wavetrap waves` on published dumps.

use std::fs;

use serde_json::Value;
use wavetrap_testkit::{output_of, shared};

use crate::wavetrap;

fn json(names: &[&str]) -> Option<Value> {
    let folder = shared("samples/dumps")?;
    let files = names.iter().map(|name| folder.join(format!("{name}.txt")));
    Some(serde_json::from_str(&output_of(wavetrap().args(["waves", "--format", "json"]).args(files))).unwrap())
}

#[test]
fn each_dump_gets_its_verdict() {
    for (name, kind, words) in [
        ("umr-block-bits-gfx9-cezanne-42waves", "busy", "not hung"),
        ("umr-block-bits-gfx9-doc", "cannot-tell", "0x800000200a48"),
        ("umr-block-gfx11-navi31-unhalted", "busy", "not hung"),
        ("umr-block-gfx12-userqueue-spin", "endless-loop", "0x7a0944aa5604"),
        ("umr-table-gfx9-cezanne-torn", "busy", "not hung"),
        ("umr-cpc-gfx11-navi31", "cannot-tell", "lists no waves"),
        ("rocr-agent-v2-gfx9-assert-trap", "trap", "vector_add_assert_trap.cpp:53"),
        ("rocr-agent-v1-gfx900-memfault", "memory-fault", "64 waves hit a memory fault at vector_add_kernel.cl:12"),
        ("rocgdb-info-threads-4waves", "cannot-tell", "4 waves at saxpy.hip:57"),
        ("rocgdb-gfx1101-segv", "memory-fault", "crux.cu:7"),
        ("devcoredump-gfx10-ipdump", "memory-fault", "read at 0xf000 by GE2"),
        ("devcoredump-gfx12-no-real-fault", "timeout", "no fault was recorded"),
        ("dmesg-gfx10.3-illegal-reg-timeout", "command-stream", "Illegal register access"),
        ("dmesg-gfx11-mes-hang", "firmware", "REMOVE_QUEUE"),
        ("dmesg-gfx12-sqc-fault-timeout", "memory-fault", "SQC (data)"),
        ("dmesg-localised-ring-timeout", "timeout", "cannot tell"),
    ] {
        let Some(document) = json(&[name]) else { return };
        let verdict = &document["verdict"];
        assert!(verdict["kind"] == kind && verdict["message"].as_str().unwrap().contains(words), "{name}: {verdict}");
    }
}

#[test]
fn the_kernels_and_the_runtimes_report_of_one_fault_merge() {
    let Some(document) = json(&["dmesg-gfx8-polaris-vmfault", "rocr-memfault-gfx8-polaris"]) else { return };
    let [fault] = &document["faults"].as_array().unwrap()[..] else { panic!("{document}") };
    assert!(fault["address"] == "0x508400000" && fault["vmid"] == 8 && fault["node"] == 1, "{fault}");
}

#[test]
fn our_layouts_have_the_lines_that_umr_printed() {
    for (name, format, kinds) in [
        (
            "umr-block-bits-gfx9-cezanne-42waves",
            "umr",
            &["se", "Main", "ixSQ_WAVE_STATUS:", "ixSQ_WAVE_IB_DBG0:", ">SGPRS", "VGPRS", "[", "PGM", "*"][..],
        ),
        ("umr-table-gfx9-halted", "table", &["SE", "0 0", ">SGPRS"]),
        (
            "umr-oldbits-gfx9-halted",
            "bits",
            &["se", "pc_hi", "exec_hi", "tma_hi", "Wave_Status", "wave_id", "sh_id", "vgpr_base", "[", "vm_cnt"],
        ),
    ] {
        let Some(path) = shared(&format!("samples/dumps/{name}.txt")) else { return };
        let lines = |text: &str| {
            let squeezed = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
            Vec::from_iter(squeezed.filter(|line| kinds.iter().any(|start| line.starts_with(start))))
        };
        let theirs = lines(&fs::read_to_string(&path).unwrap());
        let ours = lines(&output_of(wavetrap().args(["waves", "--format", format]).arg(path)));
        assert_eq!(ours.len(), theirs.len(), "{name}");
        // The table has one more column at its end.
        ours.iter().zip(theirs).for_each(|(ours, theirs)| assert!(ours.starts_with(&theirs), "{ours}\n{theirs}"));
    }
}
