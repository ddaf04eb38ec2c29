//! Whether the source spells an access as an atomic load or store, directly or through its macros.
//!
//! On most targets a relaxed atomic load of LDS, or an atomic store, is the same instruction as a plain one. Unless it
//! polls, only the debug information and the source can tell.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use wavetrap_isa::op::Action;
use wavetrap_model::Frame;

use crate::context::Context;
use crate::policy::Rule;
use crate::sources::Text;

/// How many files are searched for macros: the access's own, and those that it includes with quotes.
const MOST_FILES: usize = 64;

/// The rule by which the load or store at `pc` counts as atomic, if there is one.
pub fn atomic_by(context: &Context, pc: u64, action: Action) -> Option<Rule> {
    let verb = if action == Action::Load { "load" } else { "store" };
    let frames = context.findings.locator.frames(pc, &[]);
    let mut inlined = frames[..frames.len() - 1].iter().filter_map(|frame| frame.function.as_ref());
    if inlined.any(|function| names_atomic(&wavetrap_code::without_template_arguments(function), verb)) {
        return Some(Rule::AtomicByName);
    }
    frames.iter().find_map(|frame| called_at(context, frame, verb))
}

fn called_at(context: &Context, frame: &Frame, verb: &str) -> Option<Rule> {
    let file = frame.file.as_ref()?;
    let source = context.source_as_built(file)?;
    let name = called_name(source.line(frame.line?)?.get(frame.column? as usize - 1..)?)?;
    let macros = Macros::of(context, file);
    if !leads_to_atomic(name, verb, &macros.all, &mut Vec::new()) {
        return None;
    }
    let is_verified = source.is_verified && leads_to_atomic(name, verb, &macros.verified, &mut Vec::new());
    Some(if is_verified { Rule::AtomicInSource } else { Rule::AtomicInUnverifiedSource })
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

/// The name that `text` starts with, if it is called.
fn called_name(text: &str) -> Option<&str> {
    let name = text.split(|c| !is_in_name(c)).next()?;
    text[name.len()..].trim_start().starts_with(['(', '<']).then_some(name)
}

/// Such as `__hip_atomic_load` or `atomicStore`, but not `non_atomic_load`.
fn names_atomic(name: &str, verb: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let Some((before, after)) = name.split_once("atomic") else { return false };
    let last_word = before.trim_end_matches('_').rsplit(['_', ':']).next();
    after.contains(verb) && !matches!(last_word, Some("non" | "not" | "no" | "un"))
}

fn directives<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| Some(line.trim().strip_prefix('#')?.trim().strip_prefix(name)?.trim()))
}

/// Which `#if` held is not known, so a macro counts only if each of its definitions does. `open` has the macros that
/// are being expanded, which the preprocessor does not expand again.
fn leads_to_atomic<'a>(name: &'a str, verb: &str, text: &'a str, open: &mut Vec<&'a str>) -> bool {
    const DEEPEST_EXPANSION: usize = 4;
    let definitions = directives(text, "define").filter_map(|rest| rest.strip_prefix(name));
    let bodies: Vec<_> = definitions.filter(|body| !body.starts_with(is_in_name)).collect();
    if bodies.is_empty() || open.contains(&name) || open.len() == DEEPEST_EXPANSION {
        return names_atomic(name, verb);
    }
    open.push(name);
    let all_do = bodies.iter().all(|body| {
        let mut names = body.split(|c| !is_in_name(c)).filter(|name| !name.is_empty());
        names.any(|name| leads_to_atomic(name, verb, text, open))
    });
    open.pop();
    all_do
}

/// The `#define` lines of a file and of what it includes with quotes.
#[derive(Default)]
struct Macros {
    all: String,
    verified: String,
}

impl Macros {
    fn of(context: &Context, file: &str) -> Macros {
        let mut macros = Macros::default();
        let mut open = vec![file.to_owned()];
        let mut seen = HashSet::new();
        while let Some(file) = open.pop().filter(|_| seen.len() < MOST_FILES) {
            if !seen.insert(file.clone()) {
                continue;
            }
            let Some(Text { text, is_verified }) = context.source_as_built(&file) else { continue };
            let included = directives(&text, "include").filter_map(|rest| rest.split('"').nth(1));
            open.extend(included.map(|name| beside(&file, name)));
            let joined = text.replace("\\\r\n", " ").replace("\\\n", " ");
            let definitions: String = directives(&joined, "define").map(|rest| format!("#define {rest}\n")).collect();
            macros.all += &definitions;
            if is_verified {
                macros.verified += &definitions;
            }
        }
        macros
    }
}

fn beside(file: &str, name: &str) -> String {
    let path = Path::new(file).with_file_name(name);
    path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loads_atomically(name: &str, text: &str) -> bool {
        leads_to_atomic(name, "load", text, &mut Vec::new())
    }

    #[test]
    fn macros_are_followed_through_each_other_and_no_further() {
        let text =
            "#define PEEK(p) GET(p, PEEK)\n  # define GET(p, x) __atomic_load_n(p, 0)\n#define GETTER atomic_store\n";
        assert!(loads_atomically("PEEK", text));
        assert!(!loads_atomically("GETTER", text));
        assert!(!loads_atomically("tile", text));
    }

    #[test]
    fn a_macro_that_may_be_plain_does_not_count() {
        assert!(!loads_atomically(
            "READ",
            "#if A\n#define READ(p) atomic_load(p)\n#else\n#define READ(p) *(p)\n#endif"
        ));
    }

    #[test]
    fn only_a_call_of_an_atomic_counts() {
        assert_eq!(called_name("atomic_load <int>(p)"), Some("atomic_load"));
        assert_eq!(called_name("atomic_load_counts[i]"), None);
        assert!(names_atomic("rocprim::detail::atomic_load", "load"));
        assert!(!names_atomic("non_atomic_load", "load") && !names_atomic("nonAtomicLoad", "load"));
    }
}
