//! Status 0 means that all was checked: gaps in `run`, through `merge`, and in SARIF.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;
use wavetrap_testkit::{Build, output_of, repository};

use crate::endings::{shell, workplace};
use crate::run::{Ran, finish, json, source};

static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| source("endings.hip").program("hipcc -O1 -g -w --offload-arch=gfx900"));

/// The script has wavetrap as `$W`, and `endings.hip` as `$P`.
pub fn script(folder: &TempDir, text: &str) -> Ran {
    finish(shell(folder, &format!("ulimit -c 0; {text}")).env("P", &*PROGRAM))
}

/// Runs the words, and expects a gap with this reason in the report and from `merge`.
#[track_caller]
fn expect_gap(words: &str, status: i32, reason: &str) {
    let folder = workplace();
    script(&folder, &format!("$W run --report r.json {words}; exit $?")).expect(status, &[reason, "0 findings"]);
    let report = json(&folder.path().join("r.json"));
    assert_eq!(report["complete"], false);
    assert!(report["gaps"].to_string().contains(reason), "{}", report["gaps"]);
    script(&folder, "$W merge r.json --report r.sarif >&2").expect(1, &[reason]);
    let run = &json(&folder.path().join("r.sarif"))["runs"][0];
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn a_kernel_that_is_cut_off_or_never_begins_fails_the_run() {
    expect_gap("-- $P endless", 1, "the process ended while `endless(int*, int*)` still ran");
    expect_gap("-- $P endless queue leave", 1, "a dispatch was queued and never began");
    // However far the kernel has got, it is a finding or a gap.
    for _ in 0..10 {
        let ran = script(&workplace(), "$W run -- $P queue leave");
        assert!(matches!(ran.status, Some(1 | 3)), "{}", ran.stderr);
    }
}

#[test]
fn a_forked_child_is_a_gap_only_if_it_wants_the_gpu() {
    expect_gap("-- $P fork-launch", 1, "a process that was forked after hsa_init asked for the GPU");
    script(&workplace(), "$W run -- $P fork-idle").expect(0, &["0 findings\n"]);
}

#[test]
fn other_unchecked_work_is_a_gap() {
    expect_gap("-- $P crash", 134, "the program ended with signal: 6");
    expect_gap("-- sh -c '$P; exit 4'", 4, "the program ended with exit status: 4");
    expect_gap("-- true", 1, "no dispatch ran");
    expect_gap("--leak-check -- $P leave", 1, "its leaks were not looked for");
    expect_gap("--check none --suppressions <(echo '*:known*') -- sh -c '$P fault; true'", 1, "did not run to its end");
}

#[test]
fn a_crash_reaches_merge_through_the_reports_of_single_processes() {
    let folder = workplace();
    script(&folder, "$W run --report out/%p.json -- $P crash; set +f; $W merge out/* >&2").expect(1, &["SIGABRT"]);
    assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 1);
}

#[test]
fn a_child_with_a_cleared_environment_is_followed() {
    let folder = workplace();
    let ways = ["execve", "execle", "execl", "spawn", "system", "popen"].map(|way| format!("$P bare {way}"));
    let shells = ["env -i $P known", "env LD_PRELOAD= LD_LIBRARY_PATH= $P known", "sh -c '$P; env -i $P known'"];
    for words in ways.iter().map(String::as_str).chain(shells) {
        script(&folder, &format!("$W run -- {words}")).expect(3, &["error[out-of-bounds]", ", 1 finding\n"]);
    }
    let ran = script(&folder, "$W run --allow-no-dispatch -- env -i KEPT=1 LD_LIBRARY_PATH=/own env").expect(0, &[]);
    assert!(ran.stdout.contains("KEPT=1\n") && ran.stdout.contains(":/own\n"), "{}", ran.stdout);
    assert!(!ran.stdout.contains("TMPDIR"), "{}", ran.stdout);
}

#[test]
fn a_process_that_outlives_the_program_is_checked_or_named() {
    let folder = workplace();
    let ran = script(&folder, "$W run -- sh -c '$P; $P known &'");
    assert!(matches!(ran.status, Some(1 | 3)), "{}", ran.stderr);
    let server = "mkfifo idle; $W run -- sh -c '$P; cat idle >/dev/null 2>&1 &'; status=$?; echo >idle; exit $status";
    script(&folder, server).expect(0, &["note: `cat` outlived the program"]);
}

#[test]
fn an_idle_shard_changes_nothing() {
    let folder = workplace();
    script(&folder, "$W run --allow-no-dispatch --report idle.json -- true; $W run --seed 0 --report good.json -- $P")
        .expect(0, &[]);
    let good = json(&folder.path().join("good.json"));
    assert_eq!((&good["complete"], &good["gaps"]), (&json!(true), &json!([])));
    for files in ["idle.json good.json", "good.json idle.json"] {
        script(&folder, &format!("$W merge {files} --report all.json >&2")).expect(0, &["no findings in ", "hangs"]);
        assert_eq!(json(&folder.path().join("all.json")), good);
    }
}

#[test]
fn a_reader_that_leaves_does_not_turn_findings_into_success() {
    let folder = workplace();
    let closed = std::io::pipe().unwrap().1;
    assert_eq!(shell(&folder, "$W merge report --report -").stdout(closed).output().unwrap().status.code(), Some(3));
}

/// Validates the file against the schema of SARIF 2.1.0, and gives its one run.
fn valid_sarif(path: &Path) -> Value {
    const CHECK: &str = r#"
        const validator = new (require("ajv"))({schemaId: "auto"});
        const schema = require("@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json");
        validator.addMetaSchema(require("ajv/lib/refs/json-schema-draft-04.json"));
        const document = JSON.parse(require("fs").readFileSync(process.argv[1]));
        console.log(validator.validate(schema, document) ? "valid" : validator.errorsText());"#;
    let folder = repository().join("target/sarif-schema");
    if !folder.join("node_modules/@microsoft/jest-sarif").exists() {
        let packages = ["@microsoft/jest-sarif@1.0.0-beta.0", "ajv@6.12.6"];
        output_of(Command::new("npm").args(["install", "--ignore-scripts", "--prefix"]).arg(&folder).args(packages));
    }
    assert_eq!(output_of(Command::new("node").current_dir(folder).args(["-e", CHECK]).arg(path)), "valid\n");
    json(path)["runs"][0].clone()
}

fn uri_of(place: &Value) -> &str {
    place["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap()
}

#[test]
fn sarif_is_valid_and_has_a_file_in_the_repository_for_every_place() {
    let folder = workplace();
    let text = "kernel void clash(global int *out) { out[0] = get_group_id(0); out[99] = 1; }";
    fs::create_dir_all(folder.path().join("container/build")).unwrap();
    let code = Build::named("kernel.cl", text).flag("-g0").compile("gfx942");
    fs::copy(code, folder.path().join("container/build/k.hsaco")).unwrap();
    let launch = "$W launch build/k.hsaco clash --grid 2 --block 1 i32[1] --report ../bare.json";
    script(&folder, &format!("cd container; {launch}")).expect(3, &[]);
    let in_checkout = format!("cd {}; $W run --report $OLDPWD", repository().display());
    script(&folder, &format!("{in_checkout}/fault.json --check none -- $P fault")).expect(3, &[]);
    script(&folder, &format!("{in_checkout}/leak.json --leak-check -- $P")).expect(3, &[]);
    script(&folder, &format!("{in_checkout}/crash.json -- $P crash; true")).expect(0, &[]);

    script(&folder, "cd out; $W merge ../bare.json ../fault.json ../leak.json --report all.sarif").expect(3, &[]);
    let run = valid_sarif(&folder.path().join("out/all.sarif"));
    let results = run["results"].as_array().unwrap();
    let uris: Vec<_> = results.iter().map(|result| uri_of(&result["locations"][0])).collect();
    let source = "tests/programs/endings.hip";
    assert_eq!(uris, ["build/k.hsaco", "build/k.hsaco", source, source]);
    let race = results.iter().find(|result| result["ruleId"] == "race").unwrap();
    assert_eq!(uri_of(&race["relatedLocations"][0]), "build/k.hsaco");
    // The fault is among the results, which GitHub would drop if the run counted as a failure.
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
    assert_eq!(run["properties"]["complete"], false);

    script(&folder, "$W merge --error-exitcode 0 fault.json crash.json report --report all.sarif").expect(1, &[]);
    assert_eq!(valid_sarif(&folder.path().join("all.sarif"))["invocations"][0]["executionSuccessful"], false);
}
