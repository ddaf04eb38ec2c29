//! Whether the source spells an access as an atomic load or store, directly or through its macros.

use std::collections::HashSet;
use std::path::Path;

use wavetrap_isa::op::Action;

use crate::{Context, Locator};

/// How many files are searched for macros: the access's own, and those that it includes with quotes.
const MOST_FILES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Atomic,
    Plain,
    /// There is no source to read.
    Unknown,
}

impl Spelling {
    /// Of a load or a store.
    pub fn of(context: &Context, pc: u64, action: Action) -> Spelling {
        context.ledger.spellings.get(context, pc, || Spelling::read(&context.findings.locator, pc, action))
    }

    fn read(locator: &Locator, pc: u64, action: Action) -> Spelling {
        let verb = if action == Action::Load { "load" } else { "store" };
        let names_it =
            |name: &str| name.to_ascii_lowercase().split_once("atomic").is_some_and(|(_, rest)| rest.contains(verb));
        let frames = locator.frames(pc, &[]);
        let called = frames.iter().map(|frame| {
            let line = locator.source_line(frame.file.as_ref()?, frame.line?)?;
            let rest = line.get((frame.column? as usize).checked_sub(1)?..)?;
            let name = rest.split(|c| !is_in_name(c)).next()?;
            Some(expansion(name, &with_includes(locator, frame.file.as_ref()?)))
        });
        let called: Vec<_> = called.collect();
        let inlined = frames[..frames.len() - 1].iter().filter_map(|frame| frame.function.as_ref());
        match inlined.chain(called.iter().flatten().flatten()).any(|name| names_it(name)) {
            true => Spelling::Atomic,
            false if called[0].is_some() => Spelling::Plain,
            false => Spelling::Unknown,
        }
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

fn directives<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| Some(line.trim().strip_prefix('#')?.trim().strip_prefix(name)?.trim()))
}

/// With continued lines joined.
fn with_includes(locator: &Locator, file: &str) -> String {
    let (mut open, mut seen, mut all) = (vec![file.to_owned()], HashSet::new(), String::new());
    while let Some(file) = open.pop().filter(|_| seen.len() < MOST_FILES) {
        let Some(text) = seen.insert(file.clone()).then(|| locator.source(&file)).flatten() else { continue };
        let included = directives(&text, "include").filter_map(|rest| rest.split('"').nth(1));
        let folder = Path::new(&file).parent().unwrap_or(Path::new(""));
        open.extend(included.map(|name| folder.join(name).to_string_lossy().into_owned()));
        all += &text.replace("\\\r\n", " ").replace("\\\n", " ");
        all.push('\n');
    }
    all
}

/// `name`, and the names that any of its definitions as a macro leads to.
fn expansion(name: &str, text: &str) -> HashSet<String> {
    let (mut open, mut names) = (vec![name], HashSet::new());
    while let Some(name) = open.pop() {
        if !name.is_empty() && names.insert(name.to_owned()) {
            let bodies = directives(text, "define").filter_map(|rest| rest.strip_prefix(name));
            open.extend(
                bodies.filter(|body| !body.starts_with(is_in_name)).flat_map(|body| body.split(|c| !is_in_name(c))),
            );
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macros_are_followed_through_each_other_and_no_further() {
        let text =
            "#define PEEK(p) GET(p, PEEK)\n  # define GET(p, x) __atomic_load_n(p, 0)\n#define GETTER atomic_store\n";
        assert!(expansion("PEEK", text).contains("__atomic_load_n"));
        assert!(!expansion("PEEK", text).contains("atomic_store"));
        assert_eq!(expansion("tile", text).len(), 1);
    }
}
