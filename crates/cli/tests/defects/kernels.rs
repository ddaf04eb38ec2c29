//! The cases of `tests/defects`, each for one target. The `defects` suite reads and compiles them, and can run them
//! for every target.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::Value;
use wavetrap_testkit::harness::{Failed, Trial};
use wavetrap_testkit::{output_of, suite};

use crate::wavetrap;

/// An entry of `python3 -m suites defects --plan`.
#[derive(Deserialize)]
struct Case {
    file: String,
    kernel: String,
    build: Build,
    /// The kind of finding, or `nothing` for a correct kernel that looks suspicious.
    expect: String,
    /// The finding must be at one of these.
    lines: Vec<u64>,
    /// The options and arguments of each twin's launch. A whole program has none.
    faulty: Vec<String>,
    mended: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
struct Build {
    language: String,
    target: String,
    level: String,
}

/// The paths of one file's two builds.
struct Twins {
    faulty: String,
    mended: String,
}

pub fn tests() -> Vec<Trial> {
    let plan = output_of(suite("defects").args(["--plan", "--levels", "O2"]));
    let cases: Vec<Case> = serde_json::from_str(&plan).unwrap();
    let mut compiled: HashMap<(String, Build), Arc<OnceLock<Twins>>> = HashMap::new();
    let mut tests = Vec::new();
    for case in cases {
        let twins = compiled.entry((case.file.clone(), case.build.clone())).or_default().clone();
        let name = format!("{}::{}", case.file, case.kernel);
        // These need LLVM 19, which `scripts/test` does not install.
        let is_ignored = case.build.language == "OpenMP";
        let test = Trial::test(name, move || case.check(twins.get_or_init(|| case.compile())));
        tests.push(test.with_ignored_flag(is_ignored));
    }
    tests
}

impl Case {
    fn compile(&self) -> Twins {
        let Build { language, target, level } = &self.build;
        let build = ["--languages", language, "--targets", target, "--levels", level];
        let listed = output_of(suite("defects").args([&self.file, "--prepare"]).args(build));
        let mut paths = listed.lines().map(String::from);
        Twins { faulty: paths.next().unwrap(), mended: paths.next().unwrap() }
    }

    fn check(&self, twins: &Twins) -> Result<(), Failed> {
        let Case { expect, lines, build, .. } = self;
        if expect != "nothing" {
            let run = self.run(&twins.faulty, &self.faulty)?;
            if !lines.iter().any(|line| run.findings.contains(&(expect.clone(), Some(*line)))) {
                return Err(format!("{build:?}: wanted {expect} at one of the lines {lines:?}\n{}", run.log).into());
            }
        }
        let run = self.run(&twins.mended, &self.mended)?;
        if !run.findings.is_empty() {
            return Err(format!("{build:?}: correct code has a finding\n{}", run.log).into());
        }
        Ok(())
    }

    fn run(&self, code: &str, launch: &[String]) -> Result<Run, Failed> {
        let folder = tempfile::tempdir()?;
        let report = folder.path().join("report.json");
        let mut command = wavetrap();
        command.arg(if launch.is_empty() { "run" } else { "launch" });
        command.args(["--timeout", "60", "--report"]).arg(&report);
        command.args(launch.is_empty().then_some("--")).args([code, &self.kernel]).args(launch);
        let output = command.output()?;
        let log = format!("{command:?}\n{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        if !matches!(output.status.code(), Some(0 | 3)) {
            return Err(format!("{}: {log}", output.status).into());
        }
        let report: Value = serde_json::from_slice(&fs::read(report)?)?;
        let findings = report["findings"].as_array().ok_or("the report has no list of findings")?;
        let kind_and_line =
            |finding: &Value| (finding["kind"].as_str().unwrap().to_owned(), finding["location"]["line"].as_u64());
        Ok(Run { findings: findings.iter().map(kind_and_line).collect(), log })
    }
}

struct Run {
    /// The kind and the line of each.
    findings: Vec<(String, Option<u64>)>,
    /// The command and its output.
    log: String,
}
