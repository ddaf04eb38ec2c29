//! `wavetrap dap`, driven by Microsoft's client.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;

use wavetrap_testkit::{output_of, repository};

use super::{hip_program, launch, mixes, session, steps};
use crate::wavetrap;

/// Runs one of the scenarios in `client.js`.
fn scenario(name: &str, program: PathBuf, source: &str) {
    static INSTALL: Once = Once::new();
    let (folder, tests) = (repository().join("target/dap-client"), repository().join("tests/debugger"));
    INSTALL.call_once(|| {
        if !folder.join("node_modules/@vscode/debugadapter-testsupport").exists() {
            let package = "@vscode/debugadapter-testsupport@1.68.0";
            output_of(Command::new("npm").args(["install", "--ignore-scripts", "--prefix"]).arg(&folder).arg(package));
        }
    });
    let mut node = Command::new("node");
    node.env("NODE_PATH", folder.join("node_modules")).arg(tests.join("client.js")).arg(name);
    assert_eq!(output_of(node.arg(wavetrap().get_program()).arg(program).arg(tests.join(source))), "passed\n");
}

#[test]
fn microsofts_client_sets_a_breakpoint_reads_variables_and_steps_back() {
    scenario("kernel", steps("gfx1100"), "steps.cl");
}

#[test]
fn it_shows_lost_arguments_by_their_values_at_entry() {
    scenario("optimised", mixes("gfx942", "-O2"), "mixes.cl");
}

#[test]
fn it_debugs_a_whole_program() {
    scenario("program", hip_program("classes.hip"), "classes.hip");
}

#[test]
fn it_pauses_a_program_and_ends_it() {
    scenario("pause", hip_program("host.hip"), "host.hip");
}

#[test]
fn it_looks_into_a_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let (core, subject) =
        (folder.path().join("core"), launch(&steps("gfx942"), "steps --grid 1 --block 128 i32[128] 5"));
    session(["break twice", "run", &format!("gcore {}", core.display())], &subject);
    scenario("snapshot", core, "steps.cl");
}
