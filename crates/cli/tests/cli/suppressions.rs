//! A suppression hides only what it names.

use std::fs;

use tempfile::TempDir;
use wavetrap_testkit::{Build, repository};

use crate::endings::workplace;
use crate::gate::script;
use crate::run::json;

#[test]
fn a_shared_function_does_not_carry_a_rule_to_another_kernel() {
    let folder = workplace();
    script(&folder, "$W run --report both.json -- $P known fresh").expect(3, &["1 other kernel: `fresh(int*, int)`"]);
    script(&folder, "$W run --gen-suppressions generated -- $P known").expect(3, &[]);
    fs::write(folder.path().join("by-kernel"), "out-of-bounds:known*").unwrap();
    fs::write(folder.path().join("by-caller"), "out-of-bounds:endings.hip:12").unwrap();
    for rules in ["generated", "by-kernel", "by-caller"] {
        script(&folder, &format!("$W run --suppressions {rules} -- $P known")).expect(0, &["1 finding was suppressed"]);
        for command in ["run --report r.json -- $P known fresh known", "merge --report r.json both.json"] {
            let command = command.replacen(' ', &format!(" --suppressions {rules} "), 1);
            script(&folder, &format!("$W {command}")).expect(3, &[]);
            let findings = &json(&folder.path().join("r.json"))["findings"];
            assert_eq!(findings.as_array().unwrap().len(), 1, "{command}");
            assert_eq!(findings[0]["kernel"], "fresh(int*, int)", "{command}");
        }
    }
    script(&folder, "$W merge both.json --gen-suppressions all; $W run --suppressions all -- $P fresh known")
        .expect(0, &[]);
}

/// Builds `NAME/main.cl` in the folder, and gives the start of a command that launches it.
fn launch_of(folder: &TempDir, name: &str, body: &str) -> String {
    let source = folder.path().join(name).join("main.cl");
    fs::create_dir_all(folder.path().join(name)).unwrap();
    fs::write(&source, format!("kernel void work(volatile global int *out) {{\n{body}}}\n")).unwrap();
    format!("$W launch {} work --grid 1 --block 1 i32[1] >&2", Build::file(source).compile("gfx942").display())
}

#[test]
fn a_generated_rule_keeps_to_its_folder() {
    let folder = workplace();
    let [old, new] = [".", "new"].map(|name| launch_of(&folder, name, "out[9] = 1;"));
    script(&folder, &format!("{old} --gen-suppressions known --report old.json")).expect(3, &[]);
    let rules = fs::read_to_string(folder.path().join("known")).unwrap();
    assert!(rules.ends_with("\nout-of-bounds:./main.cl:2 in work\n"), "{rules}");
    script(&folder, &format!("{old} --suppressions known")).expect(0, &[]);
    script(&folder, &format!("{new} --suppressions known --report new.json")).expect(3, &["new/main.cl:2"]);
    script(&folder, "$W merge old.json new.json >&2").expect(3, &["2 findings"]);
    script(&folder, "$W merge old.json new.json --suppressions known >&2")
        .expect(3, &["new/main.cl:2", "1 finding in"]);
}

#[test]
fn only_findings_that_are_shown_fill_the_table() {
    let folder = workplace();
    let overruns: String = (1..=1002).map(|index| format!("out[{index}] = 1;\n")).collect();
    let launch = launch_of(&folder, "many", &overruns);
    let rules: String = (2..=1002).map(|line| format!("out-of-bounds:main.cl:{line}\n")).collect();
    fs::write(folder.path().join("known"), rules).unwrap();
    let phrases = ["main.cl:1003", "1001 findings were suppressed", "1 finding in"];
    script(&folder, &format!("{launch} --suppressions known")).expect(3, &phrases);
    script(&folder, &format!("{launch} --error-exitcode 0 --report r.json"))
        .expect(1, &["2 more events were left out"]);
    assert_eq!(json(&folder.path().join("r.json"))["gaps"][0]["count"], 2);
    script(&folder, "$W merge r.json --suppressions <(echo '*:*') >&2").expect(1, &["the table of findings was full"]);
}

#[test]
fn a_file_of_the_first_release_still_suppresses_its_finding() {
    let rules = repository().join("crates/model/tests/samples/first-release.suppressions");
    let launch = "$W launch code row_sums --grid 2 --block 64 f32[100] f32[800] 100 8 >&2";
    script(&workplace(), &format!("{launch} --suppressions {}", rules.display())).expect(0, &["suppressed"]);
}
