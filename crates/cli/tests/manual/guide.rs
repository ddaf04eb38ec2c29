//! Runs the commands of `docs/guide.md`, and compares their output with what the page shows.
//!
//! In a `console` block, a line that starts with `$ ` is a command, and the lines after it are its output, with `...`
//! for any text. A command must succeed unless `echo $?` follows it.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use wavetrap_testkit::{output_of, python, python_package, python_with_torch, repository};

const TRITON: &str = "Check a Triton kernel";
const TORCH: &str = "With torch";
const SHOW_STATUS: &str = "echo $?";

/// A fenced block of the guide.
struct Block {
    heading: String,
    language: String,
    text: String,
}

fn blocks() -> Vec<Block> {
    let page = fs::read_to_string(repository().join("docs/guide.md")).unwrap();
    let mut lines = page.lines();
    let mut heading = "";
    let mut blocks = Vec::new();
    while let Some(line) = lines.next() {
        if line.starts_with('#') {
            heading = line.trim_start_matches(['#', ' ']);
        } else if let Some(language) = line.strip_prefix("```") {
            let text = lines.by_ref().take_while(|line| *line != "```").flat_map(|line| [line, "\n"]).collect();
            blocks.push(Block { heading: heading.into(), language: language.into(), text });
        }
    }
    blocks
}

/// Runs the commands under the chosen headings in order, in a copy of the files that they use.
fn follow_guide(python: &Path, is_chosen: impl Fn(&str) -> bool) {
    let folder = TempDir::new().unwrap();
    output_of(Command::new("cp").current_dir(repository()).args(["-r", "examples"]).arg(folder.path()));
    let package = python_package();
    let sessions = blocks().into_iter().filter(|block| block.language == "console" && is_chosen(&block.heading));
    let transcript: String = sessions.map(|block| block.text).collect();
    let steps = steps_of(&transcript);
    assert!(!steps.is_empty(), "the guide has no commands under these headings");

    let mut status = 0;
    for (command, shown) in steps {
        if command == SHOW_STATUS {
            assert_eq!(shown, [status.to_string()], "the exit status");
            status = 0;
            continue;
        }
        assert_eq!(status, 0, "the guide does not show that the command before `{command}` fails");
        let output = shell(folder.path(), python).env("PYTHONPATH", package.path()).arg(command).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let expected = shown.join("\n");
        assert!(agrees(shown, &stdout, &stderr), "$ {command}\n{stdout}{stderr}\nThe guide shows:\n{expected}");
        status = output.status.code().unwrap();
    }
    assert_eq!(status, 0, "the guide does not show that its last command fails");
}

/// Each command, with the lines of its output.
fn steps_of(transcript: &str) -> Vec<(&str, Vec<&str>)> {
    let mut steps = Vec::new();
    for line in transcript.lines() {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push((command, Vec::new())),
            None => steps.last_mut().expect("a block starts with a command").1.push(line),
        }
    }
    steps
}

fn shell(folder: &Path, python: &Path) -> Command {
    let programs = [Path::new(env!("CARGO_BIN_EXE_wavetrap")), python];
    let own_folders = programs.into_iter().filter_map(Path::parent).map(PathBuf::from);
    let usual_folders = env::var_os("PATH").unwrap();
    let path = env::join_paths(own_folders.chain(env::split_paths(&usual_folders))).unwrap();
    let mut shell = Command::new("sh");
    shell.current_dir(folder).env("PATH", path).env("TRITON_CACHE_DIR", folder.join("triton-cache")).arg("-c");
    shell
}

/// Where both streams have text, two processes wrote them, so the order between them is left open.
fn agrees(mut shown: Vec<&str>, stdout: &str, stderr: &str) -> bool {
    if stderr.is_empty() {
        return matches(&shown.join("\n"), stdout.trim_end());
    }
    for line in stdout.lines() {
        match shown.iter().position(|shown| *shown == line) {
            Some(index) => drop(shown.remove(index)),
            None if shown.contains(&"...") => {}
            None => return false,
        }
    }
    matches(&shown.join("\n"), stderr.trim_end())
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    // A line of dots may also stand for no line at all.
    let rest = rest.strip_prefix('\n').unwrap_or(rest);
    (0..=text.len()).filter_map(|skipped| text.get(skipped..)).any(|tail| matches(rest, tail))
}

#[test]
fn the_guide_is_true_for_hip() {
    follow_guide(&python(), |heading| ![TRITON, TORCH].contains(&heading));
}

#[test]
fn the_guide_is_true_for_triton() {
    follow_guide(&python(), |heading| heading == TRITON);
}

#[test]
fn the_guide_is_true_for_torch() {
    if let Some(python) = python_with_torch() {
        follow_guide(&python, |heading| heading == TORCH);
    }
}

#[test]
fn the_guide_quotes_the_examples_as_they_are() {
    let files = fs::read_dir(repository().join("examples")).unwrap();
    let examples: Vec<String> = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok()).collect();
    for block in blocks().iter().filter(|block| block.language != "console") {
        assert!(examples.iter().any(|example| example.contains(&block.text)), "no example has\n{}", block.text);
    }
}

#[test]
fn other_output_does_not_pass_for_the_guides() {
    assert!(agrees(vec!["a", "out", "...", "z at 0x..."], "out\n", "a\nb\nz at 0x10\n"));
    assert!(!agrees(vec!["a", "out"], "other\n", "a\n"));
    assert!(!agrees(vec!["a", "...", "z"], "a\nz\nmore\n", ""));
    assert!(!agrees(vec![], "", "a warning\n"));
}
