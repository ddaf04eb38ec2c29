//! What the checks excuse and merge, and that `--strict` and the report say so.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tempfile::TempDir;
use wavetrap_testkit::Build;

use crate::wavetrap;

/// Runs wavetrap with `words`, in which `CODE` stands for the file, and gives its report.
fn report_of(code: &Path, words: &str) -> Value {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("report.json");
    let (command, rest) = words.split_once(' ').unwrap();
    let rest = rest.split(' ').map(|word| if word == "CODE" { code.as_os_str() } else { word.as_ref() });
    let output = wavetrap().args([command, "--report"]).arg(&path).args(rest).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

fn rules(report: &Value) -> Vec<&str> {
    report["excused"].as_array().unwrap().iter().map(|excused| excused["rule"].as_str().unwrap()).collect()
}

#[test]
fn a_result_from_unwritten_values_is_reported_only_where_it_matters() {
    let program = Build::file("tests/programs/results.hip").program("hipcc -O2 -g -w --offload-arch=gfx90a");
    let run = |options: &str, case: &str| report_of(&program, &format!("run {options}-- CODE {case}"));
    for harmless in ["unused", "copied-unused", "overwritten"] {
        assert_eq!(kinds(&run("", harmless)), [""; 0], "{harmless}");
    }
    for (options, case, line, phrase) in [
        ("", "returned", 12, "later reaches the host"),
        ("", "copied", 12, "later reaches the host"),
        ("", "pinned", 12, "later reaches the host"),
        ("", "swapped", 12, "later reaches the host"),
        ("", "compared", 12, "later reaches the host"),
        ("", "branch", 18, "a result computed from it is stored here"),
        ("--kernel partial ", "returned", 12, "that is not checked"),
        ("--strict ", "unused", 12, "is stored to global memory"),
        ("--check uninit-stores ", "unused", 12, "is stored to global memory"),
    ] {
        let report = run(options, case);
        assert_eq!(kinds(&report), ["uninitialized"], "{options}{case}");
        assert_eq!(report["findings"][0]["location"]["line"], line, "{options}{case}");
        assert!(report["findings"][0].to_string().contains(phrase), "{options}{case}: {report}");
    }
}

#[test]
fn the_dispatch_that_made_such_a_result_is_captured_once_that_matters() {
    let program = Build::file("tests/programs/results.hip").program("hipcc -O2 -g -w --offload-arch=gfx90a");
    let folder = TempDir::new().unwrap();
    let capture = folder.path().join("k.cap");
    report_of(&program, &format!("run --capture {} -- CODE unused", capture.display()));
    assert!(!capture.exists());
    report_of(&program, &format!("run --capture {} -- CODE returned", capture.display()));
    assert_eq!(report_of(&capture, "launch CODE")["findings"][0]["location"]["line"], 12);
}

#[test]
fn strict_reports_what_legal_code_does_on_purpose() {
    let code = Build::opencl(
        "kernel void reads_on(global int *out, volatile local int *tile) {
            int value = tile[get_local_id(0) + 64];
        }
        kernel void writes_back(global int *items, global int *out, int zero) {
            int i = get_global_id(0), item = items[i];
            out[i] = items[127 - i];
            barrier(CLK_GLOBAL_MEM_FENCE);
            items[i + zero] = item;
        }",
    )
    .compile("gfx942");
    for (launch, kind, excused) in [
        ("launch CODE reads_on --grid 1 --block 64 i32[1] lds[256]", "out-of-bounds", &[][..]),
        ("launch CODE writes_back --grid 2 --block 64 i32[128] i32[128] 0", "race", &["unchanged-value"]),
    ] {
        let report = report_of(&code, launch);
        assert_eq!((kinds(&report), rules(&report)), (vec![], excused.to_vec()), "{launch}");
        let strict = report_of(&code, &format!("{launch} --strict"));
        assert_eq!((kinds(&strict), rules(&strict)), (vec![kind], vec![]), "{launch}");
    }
}

#[test]
fn only_rccl_has_its_barrier_in_lds_taken_on_trust() {
    let code = Build::opencl(
        "#line 1 \"/absent/barrier.cl\"
        #define SET_UP local int counts[2], data[2]; local int *count = counts + get_local_id(1); *count = 0; \\
            barrier(CLK_LOCAL_MEM_FENCE); int wave = get_local_id(0) / 64
        #define ARRIVE if (get_local_id(0) % 64 == 0) __scoped_atomic_fetch_add(count, 1, __ATOMIC_RELEASE, 2)
        // It has one look, and no loop.
        #define GLANCE SET_UP; ARRIVE; __builtin_amdgcn_s_sleep(1); out[wave] = *(volatile local int *)count
        kernel void glance(global int *out) { GLANCE; }
        kernel void ncclDevKernel_glance(global int *out) { GLANCE; }
        #define MEET(before, after) SET_UP; before; ARRIVE; \\
            while (__scoped_atomic_load_n(count, __ATOMIC_ACQUIRE, 2) < 2) __builtin_amdgcn_s_sleep(1); \\
            after; out[wave] = data[1 - wave]
        kernel void meet(global int *out) { MEET(data[wave] = 1, ); }
        kernel void ncclDevKernel_late(global int *out) { MEET(, data[wave] = 1); }",
    )
    .compile("gfx942");
    let launch = |kernel: &str| report_of(&code, &format!("launch CODE {kernel} --grid 1 --block 128 i32[2]"));
    assert_eq!(kinds(&launch("meet")), [""; 0]);
    let excused = launch("ncclDevKernel_glance");
    assert_eq!((kinds(&excused), rules(&excused)), (vec![], vec!["software-barrier"]));
    for faulty in ["glance", "ncclDevKernel_late"] {
        assert!(kinds(&launch(faulty)).contains(&"race"), "{faulty}");
    }
}

#[test]
fn a_huge_object_loses_only_what_the_run_says() {
    const HUGE: u64 = 129 << 20;
    let kernel = "kernel void shift(global int *out, int step) {
            local int first[64], second[64];
            int own = get_local_id(0);
            first[own] = own, second[own] = -own;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[own] = first[own + step] + second[63 - own];
        }";
    let launches = |section: &str, arguments: [&str; 2]| {
        let padding = format!("__asm__(\".section {section}\\n.zero {HUGE}\\n.text\");");
        let code = Build::opencl(&format!("{padding}\n{kernel}")).compile("gfx942");
        let reports = arguments.map(|rest| report_of(&code, &format!("launch CODE shift --grid 1 --block 64 {rest}")));
        fs::remove_file(code).unwrap();
        reports
    };
    let [correct, short] = launches(".debug_padding", ["i32[64] 0", "i32[63] 0"]);
    assert_eq!((kinds(&correct), rules(&correct)), (vec![], vec!["huge-object"]));
    assert!(correct["notes"].to_string().contains("arrays in LDS and on the stack are not told apart"));
    assert_eq!(kinds(&short), ["out-of-bounds"]);

    let [correct, overrun] = launches(".rodata", ["i32[64] 0", "i32[64] 1"]);
    assert_eq!((kinds(&correct), rules(&correct)), (vec![], vec![]));
    assert_eq!(kinds(&overrun), ["out-of-bounds"]);
}

#[test]
fn a_poll_and_its_first_look_need_no_source() {
    let code = Build::opencl(
        "#line 1 \"/absent/chain.cl\"
        #define PEEK __scoped_atomic_load_n(&done[wave - 1], __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP)
        kernel void chain(global int *out) {
            local int done[4];
            int wave = get_local_id(0) / 64, seen = 0;
            done[wave] = 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (wave) {
                seen = PEEK;
                while (!seen) seen = PEEK;
            }
            __scoped_atomic_store_n(&done[wave], seen + 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP);
            out[wave] = seen;
        }",
    );
    for target in ["gfx803", "gfx90a", "gfx942"] {
        let report = report_of(&code.compile(target), "launch CODE chain --grid 1 --block 256 i32[4] --seed 0");
        assert!(kinds(&report).is_empty() && rules(&report).is_empty(), "{target}: {report}");
    }
}

#[test]
fn source_that_has_changed_since_the_build_excuses_nothing() {
    let source = |read: &str| {
        format!(
            "#include \"peek.h\"
            kernel void peeks(global int *out) {{
                local int word;
                int i = __builtin_amdgcn_workitem_id_x();
                if (i == 0) word = out[0];
                __asm__ volatile(\"\" : : : \"memory\");
                out[i] = {read}(&word) > 0;
            }}"
        )
    };
    let atomic = "#define PEEK(p) __scoped_atomic_load_n(p, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP)\n";
    let folder = TempDir::new().unwrap();
    let [file, header, code] = ["peeks.cl", "peek.h", "peeks.hsaco"].map(|name| folder.path().join(name));
    let launch = || report_of(&code, "launch CODE peeks --grid 1 --block 128 i32[128] --check races");
    fs::write(&file, source("PEEK")).unwrap();
    fs::write(&header, atomic).unwrap();
    let flags = "-x cl -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O2 -g -o";
    wavetrap_testkit::output_of(std::process::Command::new("clang-22").args(flags.split(' ')).args([&code, &file]));
    assert_eq!(rules(&launch()), ["atomic-in-unverified-source"]);
    assert_eq!(kinds(&launch()), [""; 0]);

    let set_age = |path: &Path, time| fs::File::open(path).unwrap().set_modified(time).unwrap();
    set_age(&header, SystemTime::now() + Duration::from_secs(60));
    assert_eq!(kinds(&launch()), ["race"]);

    set_age(&header, SystemTime::UNIX_EPOCH);
    fs::write(&file, source("PEEK") + "\n// A later change.\n").unwrap();
    set_age(&file, SystemTime::UNIX_EPOCH);
    assert_eq!(kinds(&launch()), ["race"]);
}

const TEMPLATES: &str = "#include <hip/hip_runtime.h>
    template <class T> __global__ void fill(T *first, T *second) {
        for (int i = 0; i < 4; i++) ((volatile T *)first)[64 + 64 * i + threadIdx.x] = i;
        second[threadIdx.x + 1] = 1;
    }
    template <class T> void start() {
        T *first, *second;
        hipMalloc(&first, 64 * sizeof(T)), hipMalloc(&second, 64 * sizeof(T));
        fill<<<1, 64>>>(first, second);
    }
    int main() { start<int>(), start<float>(), start<double>(); return hipDeviceSynchronize(); }";

#[test]
fn one_cause_is_one_finding_across_unrolled_copies_and_templates() {
    for flags in ["-g", "-g0"] {
        let program = Build::hip(TEMPLATES).program(&format!("hipcc -O2 {flags} -w --offload-arch=gfx90a"));
        let report = report_of(&program, "run -- CODE");
        let findings = report["findings"].as_array().unwrap();
        let counts: Vec<_> = findings.iter().map(|finding| &finding["count"]).collect();
        assert_eq!(counts, [3 * 4 * 64, 3], "{flags}");
        assert_eq!(findings[1]["other_kernels"].as_array().unwrap().len(), 2, "{flags}");
    }
}

#[test]
fn suppressing_one_instance_of_a_template_leaves_the_others() {
    let program = Build::hip(TEMPLATES).program("hipcc -O2 -g -w --offload-arch=gfx90a");
    let folder = TempDir::new().unwrap();
    let rules = folder.path().join("known");
    fs::write(&rules, "*:*fill<int>*\n").unwrap();
    let report = report_of(&program, &format!("run --suppressions {} -- CODE", rules.display()));
    assert_eq!(report["findings"][1]["count"], 2);
}
