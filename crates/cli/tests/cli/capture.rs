//! Choosing, saving and replaying the dispatches of a program, and the other options that a long job needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use wavetrap_model::Capture;
use wavetrap_testkit::{Build, repository};

use crate::run::{Ran, finish, gcc, json, source};
use crate::wavetrap;

static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| source("training.hip").program("hipcc -O2 -g --offload-arch=gfx900 --offload-arch=gfx1030"));

/// `PROGRAM` in the line stands for the training job.
fn in_folder(folder: &Path, line: &str) -> Ran {
    let word = |word| if word == "PROGRAM" { PROGRAM.as_os_str() } else { std::ffi::OsStr::new(word) };
    finish(wavetrap().current_dir(folder).args(line.split(' ').map(word)))
}

#[test]
fn a_replay_has_the_finding_of_the_program() {
    let folder = tempfile::tempdir().unwrap();
    let go = |line: &str| in_folder(folder.path(), line);
    for (defect, kind) in [("overrun", "out-of-bounds"), ("unwritten", "uninitialized"), ("freed", "use-after-free")] {
        go(&format!("run --strict --seed 0 --capture k.cap --report a.json -- PROGRAM {defect}"))
            .expect(3, &["saved a dispatch of `look_up`; `wavetrap launch --seed 0 k.cap` runs it again"]);
        go("launch --seed 0 k.cap --report b.json").expect(3, &[]);
        let [first, again] = ["a.json", "b.json"].map(|name| json(&folder.path().join(name))["findings"][0].clone());
        assert_eq!(again["kind"], kind);
        for field in ["kind", "message", "location", "address", "workgroup", "lanes", "host_stacks"] {
            assert_eq!(first[field], again[field], "{field} of {defect}");
        }
    }
    let debugged = go("debug --batch -ex run -ex run k.cap -ex bt").expect(0, &[]).stdout;
    assert_eq!(debugged.matches("error[use-after-free]").count(), 2, "{debugged}");
    go("run --capture none.cap -- PROGRAM").expect(0, &["none.cap was not written"]);
}

#[test]
fn a_replay_has_the_programs_data_and_takes_another_build() {
    let folder = tempfile::tempdir().unwrap();
    let go = |line: &str| in_folder(folder.path(), line);
    let printed = "looked up 21309\n";
    assert_eq!(go("run --kernel look_up --capture-first k.cap -- PROGRAM").expect(0, &[]).stdout, printed.repeat(4));
    for line in ["launch k.cap", "replay k.cap --schedules 2", "launch k.cap --code PROGRAM --target gfx900"] {
        let stdout = go(line).expect(0, &[]).stdout;
        assert!(stdout.starts_with(printed) && stdout.contains("no findings in 1 dispatch"), "{line}: {stdout}");
    }
    assert!(go("disasm k.cap -k look_up").expect(0, &[]).stdout.contains("s_endpgm"));
    assert!(go("stats k.cap").expect(0, &[]).stdout.contains("count_from(int*, int)"));
    assert!(go("launch k.cap --against PROGRAM").expect(0, &[]).stdout.contains("0 of 5 buffers differ"));

    let biased = source("training.hip").program("hipcc -O1 -g -DBIAS=256 --offload-arch=gfx1030");
    fs::copy(biased, folder.path().join("new")).unwrap();
    let stdout = go("launch k.cap --code new --against k.cap").expect(3, &[]).stdout;
    for part in [
        "error[mismatch]: argument 0 differs from the result of k.cap in 186 of 1024 bytes, from byte 281 on",
        "training.hip:26 in look_up, work-group (1,0,0), wave 0, lane 6",
        "as i32, it leaves 1766 there in place of 1510",
    ] {
        assert!(stdout.contains(part), "{stdout}");
    }
    go("launch k.cap look_up").expect(2, &["has its own kernel"]);
    go("launch k.cap --target gfx900").expect(1, &["with --code"]);
    go("waves k.cap").expect(1, &["is a capture"]);
}

#[test]
fn a_region_of_gccs_is_replayed_with_its_prints() {
    let folder = tempfile::tempdir().unwrap();
    let program = gcc("gcc-12 -fopenmp", "fault.c", "gfx900");
    in_folder(folder.path(), &format!("run --capture k.cap -- {}", program.display())).expect(3, &["saved a dispatch"]);
    let stdout = in_folder(folder.path(), "launch k.cap").expect(3, &[]).stdout;
    assert!(stdout.starts_with("from the device\n") && stdout.contains("fault.c:12"), "{stdout}");
}

#[test]
fn a_capture_of_version_1_is_still_replayed() {
    let sample = fs::read(repository().join("crates/model/tests/samples/version-1.capture")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let launch = |bytes: &[u8]| {
        fs::write(folder.path().join("k.cap"), bytes).unwrap();
        in_folder(folder.path(), "launch k.cap")
    };
    assert!(launch(&sample).expect(3, &[]).stdout.contains("0 to 28 bytes past `matrix` (argument 1, 3200 bytes)"));
    launch(&sample[..sample.len() / 2]).expect(1, &["the capture is cut short or damaged"]);
    launch(&[&sample[..13], &[2], &sample[14..]].concat()).expect(1, &["version 2", "update wavetrap"]);
}

#[test]
fn a_capture_that_contradicts_itself_is_refused() {
    type Damage = fn(&mut Capture);
    let sample = fs::read(repository().join("crates/model/tests/samples/version-1.capture")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let cases: [(Damage, &str); 10] = [
        (|capture| capture.regions.clear(), "it has no code"),
        (|capture| capture.kernel.clear(), "lacks its kernel"),
        (|capture| capture.regions[0].size += 1, "does not fit its allocation"),
        (|capture| capture.regions[0].content[0].offset = u64::MAX, "outside its allocation"),
        (|capture| capture.regions[1].unwritten = vec![[8, 4]], "outside its allocation"),
        (|capture| capture.regions[1].size = 1 << 60, "cannot allocate"),
        (|capture| capture.regions[1].address.0 = u64::MAX - 8, "in use"),
        (|capture| capture.regions[1].address.0 = 0, "in use"),
        (|capture| capture.group_size[1] = 0, "at least 1 on every axis"),
        (|capture| capture.dynamic_stack_bytes = u32::MAX, "bytes of stack"),
    ];
    for (damage, message) in cases {
        let mut capture = Capture::read(&sample).unwrap();
        damage(&mut capture);
        capture.write(&mut fs::File::create(folder.path().join("k.cap")).unwrap()).unwrap();
        in_folder(folder.path(), "launch k.cap").expect(1, &[message]);
    }
}

#[test]
fn two_builds_of_a_launch_are_compared() {
    let folder = tempfile::tempdir().unwrap();
    let build = |value: &str| {
        let text = format!("kernel void k(global float *y) {{\n y[__builtin_amdgcn_workitem_id_x()] = {value}; }}");
        Build::opencl(&text).compile("gfx942")
    };
    let old = build("1.5f");
    let new = build("__builtin_amdgcn_workitem_id_x() == 9 ? 2.0f : 1.5f");
    let line =
        |file: &Path| format!("launch {} k --grid 1 --block 64 f32[64] --against {}", file.display(), old.display());
    in_folder(folder.path(), &line(&old)).expect(0, &[]);
    let stdout = in_folder(folder.path(), &line(&new)).expect(3, &[]).stdout;
    assert!(stdout.contains("lane 9") && stdout.contains("as f32, 2.0 in place of 1.5"), "{stdout}");
}

#[test]
fn launches_are_counted_among_the_selected_kernels() {
    let go =
        |options: &str| in_folder(Path::new("/"), &format!("run --kernel-name kns=ook {options} -- PROGRAM overrun"));
    go("--launch-skip 2 --launch-count 1").expect(3, &["error[out-of-bounds]", " 1 finding"]);
    go("--launch-count 2").expect(0, &[" 0 findings"]);
    go("--launch-skip 3").expect(0, &[" 0 findings"]);
    go("--launch-skip 4").expect(1, &["--kernel and --launch-skip selected none"]);
}

#[test]
fn leaks_and_pools_are_told() {
    let go = |line: &str| in_folder(Path::new("/"), line);
    assert!(!go("run --leak-check full -- PROGRAM").expect(0, &[" 0 findings"]).stderr.contains("pool"));
    go("run -- PROGRAM leak").expect(0, &[]);
    let leak = "error[leak]: the program never frees 1024 bytes in 1 allocation";
    go("run --leak-check PROGRAM leak").expect(3, &[leak, "TRY(hipMalloc(&row, ", " 1 finding"]);
    go("run -- PROGRAM pool")
        .expect(0, &["arguments 0 and 2 of `look_up` lie in one allocation of 2 MiB", "program made it; if"]);
}

#[test]
fn a_program_runs_for_each_target_and_schedule() {
    let folder = tempfile::tempdir().unwrap();
    let go = |line: &str| in_folder(folder.path(), line);
    let ran = go("run --arch gfx900,gfx1030 --report r.json --log-file log --print-limit 1 -- PROGRAM overrun");
    assert_eq!(ran.expect(3, &[]).stderr, "");
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.contains("target: gfx1030") && log.contains("left out 1 more finding"), "{log}");
    assert_eq!(log.matches("error[").count(), 1, "{log}");
    let report = json(&folder.path().join("r.json"));
    assert_eq!((&report["findings"][0]["count"], report["findings"].get(1)), (&10.into(), None));
    let dispatches = report["dispatches"].as_array().unwrap();
    assert_eq!([&dispatches[0]["target"], &dispatches[dispatches.len() - 1]["target"]], ["gfx900", "gfx1030"]);

    let aborted = go("run --target gfx900,gfx906 -- PROGRAM");
    assert!(aborted.status.is_none() && aborted.stderr.contains("no dispatch ran on gfx906"), "{}", aborted.stderr);
    let ran = go("run --schedules 2 --seed 5 -- PROGRAM").expect(0, &["2 schedules, from seed 5 on, had no findings"]);
    assert_eq!(ran.stdout.lines().count(), 8);
    go("run --schedules 9 --seed 5 -- PROGRAM overrun").expect(3, &["schedule 1 of 9 fails; `--seed 5` repeats it"]);
}

#[test]
fn a_profile_of_a_program_names_its_lines_and_arguments() {
    let ran =
        in_folder(Path::new("/"), "run --profile --check none -- PROGRAM").expect(0, &["\n  values ", "\n  on_host "]);
    let first = ran.stderr.split("\nlook_up(").next().unwrap();
    // It has the rows of `row` and `ids`, and none for the kernel's arguments.
    assert!(first.matches("\n  values ").count() == 2 && !first.contains("\n  0x"), "{first}");
    let executions = |file: &str| -> u32 {
        let is_row = |line: &&str| line.trim_start().starts_with(|first: char| first.is_ascii_digit());
        let rows = first.lines().filter(is_row).filter(|line| line.contains(file));
        rows.map(|row| row.split_whitespace().next().unwrap().parse::<u32>().unwrap()).sum()
    };
    // Only what the compiler has moved away from its call stays with HIP's headers.
    assert!(executions("training.hip:") > 4 * executions(".h:"), "{first}");
}

#[test]
fn openmp_kernels_match_across_checkouts() {
    let folder = tempfile::tempdir().unwrap();
    for (file, inode, value) in [("old", "9c41f8", 1), ("new", "12ab", 2)] {
        let text = format!("kernel void __omp_offloading_fe00_{inode}_add_l9(global int *y) {{ *y = {value}; }}");
        fs::copy(Build::opencl(&text).compile("gfx90a"), folder.path().join(file)).unwrap();
    }
    let go = |line: &str| in_folder(folder.path(), line);
    assert!(go("stats --diff old new").expect(0, &[]).stdout.contains("0 added, 0 removed, 1 unchanged"));
    go("launch old __omp_offloading_fe00_9c41f8_add_l9 --grid 1 --block 1 i32[1] --capture-first k.cap").expect(0, &[]);
    assert!(go("launch k.cap --code new --against old").expect(3, &[]).stdout.contains("leaves 2 there in place of 1"));
}

#[test]
fn a_capture_that_waits_for_a_finding_has_the_memory_of_the_start() {
    let program = source("overwrite.hip").program("hipcc -O2 -g -w --offload-arch=gfx900");
    let folder = tempfile::tempdir().unwrap();
    for options in ["--threads 4", "--check bounds"] {
        let regions = |option: &str| {
            let words = format!("run {options} --kernel change {option} k.cap -- {}", program.display());
            in_folder(folder.path(), &words).expect(3, &["saved a dispatch of `change`"]);
            let capture = Capture::read(&fs::read(folder.path().join("k.cap")).unwrap()).unwrap();
            let buffers = capture.regions.into_iter().filter(|region| region.argument.is_some());
            buffers.map(|region| (region.argument, region.content, region.unwritten)).collect::<Vec<_>>()
        };
        let before = regions("--capture-first");
        assert_eq!(before.len(), 3);
        assert_eq!(before[0].1[0].bytes[..4], [5; 4]);
        assert_eq!(before[1].2, if options == "--threads 4" { vec![[40_000, 400_000]] } else { Vec::new() });
        assert!(regions("--capture") == before, "{options}");
    }
}
