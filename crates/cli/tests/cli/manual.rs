//! Completions, man pages and the README.

use std::fs;
use std::process::Command;

use wavetrap_testkit::{output_of, repository};

use super::wavetrap;

#[test]
fn bash_completes_a_flag() {
    let script = output_of(wavetrap().args(["completions", "bash"]));
    let ask =
        "COMP_WORDS=(wavetrap launch --snap); COMP_CWORD=2; _wavetrap wavetrap --snap launch; echo ${COMPREPLY[@]}";
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("ask"), format!("{script}\n{ask}")).unwrap();
    assert_eq!(output_of(Command::new("bash").arg(folder.path().join("ask"))).trim(), "--snapshot --snapshot-memory");
}

#[test]
fn each_command_has_a_man_page() {
    let folder = tempfile::tempdir().unwrap();
    output_of(wavetrap().arg("man-pages").arg(folder.path()));
    assert!(fs::read_to_string(folder.path().join("wavetrap-launch.1")).unwrap().contains("\\-\\-grid"));
    assert!(folder.path().join("wavetrap.1").exists());
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let shown = readme.lines().skip_while(|line| !line.starts_with("    error[")).take_while(|line| !line.is_empty());
    let shown: String = shown.map(|line| format!("{}\n", &line[4..])).collect();
    let printed = output_of(wavetrap().arg("demo"));
    assert!(shown.lines().count() > 3 && printed.contains(&shown), "{printed}");
}
