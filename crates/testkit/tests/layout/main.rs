//! Holds the source of the whole workspace to the layout that ARCHITECTURE.md describes.

mod circles;
mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use modules::Crate;

/// Cargo runs a test in its crate's folder.
const CRATES: &str = "..";

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// By name.
fn folders() -> BTreeMap<String, PathBuf> {
    let crates = files_in(CRATES).into_iter().filter(|folder| folder.join("Cargo.toml").exists());
    crates.map(|folder| (folder.file_name().unwrap().display().to_string(), folder)).collect()
}

/// Each library and each executable, with the name of its folder.
fn sources() -> Vec<(String, Crate)> {
    let mut all = Vec::new();
    for (name, folder) in folders() {
        let folder = folder.join("src");
        for root in ["lib.rs", "main.rs"].map(|file| folder.join(file)).into_iter().filter(|root| root.exists()) {
            let source_of = |module: &[String]| {
                let stem = folder.join(module.join("/"));
                match stem.with_extension("rs") {
                    _ if module.is_empty() => read(&root),
                    file if file.exists() => read(file),
                    _ => read(stem.join("mod.rs")),
                }
            };
            all.push((name.clone(), Crate::read(&source_of)));
        }
    }
    all
}

fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn no_import_circle_is_larger_than_a_module_and_its_children() {
    let mut faults = Vec::new();
    for (name, source) in sources() {
        for circle in circles::find(&source) {
            faults.push(format!("{name}: a circle of {}", Vec::from_iter(circle.members).join(", ")));
            faults.extend(circle.uses.iter().map(|line| format!("{name}:     {line}")));
        }
    }
    assert_none(&faults);
}

#[test]
fn a_crate_depends_only_on_rows_above_its_own() {
    let page = read(Path::new(CRATES).join("../ARCHITECTURE.md"));
    let table = page.lines().skip_while(|line| !line.starts_with("| `crates/`")).skip(2);
    let mut rows = BTreeMap::new();
    for (row, line) in table.map_while(|line| line.split('|').nth(1)).enumerate() {
        rows.extend(line.split(',').map(|name| (name.trim().trim_matches('`').to_owned(), row)));
    }
    let folders = folders();
    assert_eq!(Vec::from_iter(rows.keys()), Vec::from_iter(folders.keys()), "the table must list every crate");

    let mut faults = Vec::new();
    for (name, folder) in &folders {
        let mut section = "";
        for line in read(folder.join("Cargo.toml")).lines() {
            if line.starts_with('[') {
                section = line;
            }
            let used = line.strip_prefix("wavetrap-").and_then(|rest| rest.split(['.', ' ']).next());
            if let Some(used) = used.filter(|&used| section != "[dev-dependencies]" && rows[used] >= rows[name]) {
                faults.push(format!("{name}: depends on {used}, which is not above it"));
            }
        }
    }
    assert_none(&faults);
}

/// Each mnemonic of each target.
fn mnemonics() -> BTreeSet<String> {
    let tables = files_in(Path::new(CRATES).join("isa/src/generated")).into_iter();
    let tables: Vec<_> =
        tables.filter(|file| file.extension().is_some_and(|ending| ending == "txt")).map(read).collect();
    let opcodes = tables.iter().flat_map(|table| table.lines()).filter(|line| line.starts_with(char::is_numeric));
    opcodes.flat_map(str::split_whitespace).filter(|word| word.contains('_')).map(String::from).collect()
}

/// Code that tests a mnemonic's text needs a string that is the mnemonic, its start, or words from its middle.
#[test]
fn only_isa_names_generations_and_mnemonics() {
    let mnemonics = mnemonics();
    assert!(mnemonics.contains("s_endpgm"));
    let is_part = |text: &str| {
        let is_middle = text.starts_with('_') && text.matches('_').count() > 1;
        let fits = |mnemonic: &String| mnemonic.starts_with(text) || is_middle && mnemonic.contains(text);
        text.len() > 1 && text.contains('_') && mnemonics.iter().any(fits)
    };
    let mut faults = Vec::new();
    for (name, source) in sources().into_iter().filter(|(name, _)| name != "isa") {
        // `dumps::family` guesses a chip from another tool's listing, where the spelling is the only evidence.
        for (path, module) in source.modules.iter().filter(|(path, _)| name != "dumps" || **path != ["family"]) {
            let texts = module.strings.iter().filter(|text| is_part(text.trim())).map(|text| format!("{text:?}"));
            let names_one = |path: &&modules::Path| path.iter().rev().nth(1).is_some_and(|name| name == "Generation");
            let generations = module.mentions.iter().filter(names_one).map(|path| path.join("::"));
            let found: Vec<_> = texts.chain(generations).collect();
            if !found.is_empty() {
                faults.push(format!("{name}: {} names {}", path.join("::"), found.join(", ")));
            }
        }
    }
    assert_none(&faults);
}
