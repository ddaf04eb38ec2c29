//! The functions of a Triton kernel. Its DWARF gives every inlined call the kernel's name, so theirs come from the source.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::Module;

/// The functions of a file, each with its lines up to the next one.
pub(super) type Definitions = Arc<Vec<(String, Range<u32>)>>;

pub(super) fn is_python(file: &str) -> bool {
    file.ends_with(".py")
}

fn definitions(text: &str) -> Vec<(String, Range<u32>)> {
    let mut found = Vec::<(String, Range<u32>)>::new();
    for (number, line) in (1..).zip(text.lines()) {
        if let Some((name, _)) = line.trim_start().strip_prefix("def ").and_then(|rest| rest.split_once(['(', '['])) {
            if let Some((_, lines)) = found.last_mut() {
                lines.end = number;
            }
            found.push((name.trim().into(), number..u32::MAX));
        }
    }
    found
}

impl Module {
    fn python_definitions(&self, file: &str) -> Definitions {
        let read = || {
            let text = Some(Path::new(file)).filter(|path| path.is_file()).map(crate::text::read_file);
            Arc::new(definitions(&text.and_then(Result::ok).unwrap_or_default()))
        };
        self.python.lock().entry(file.into()).or_insert_with(read).clone()
    }

    pub(super) fn python_function(&self, file: &str, line: u32) -> Option<String> {
        self.python_definitions(file).iter().find(|(_, lines)| lines.contains(&line)).map(|(name, _)| name.clone())
    }

    /// The first line with code of each function that has this name.
    pub(super) fn python_starts(&self, name: &str) -> Vec<(&str, u32)> {
        let info = self.code.debug_info();
        let mut found = Vec::new();
        for file in info.files().iter().filter(|file| is_python(file)) {
            for (_, lines) in self.python_definitions(file).iter().filter(|(own, _)| own == name) {
                let first = info.lines_with_code(file).into_iter().find(|line| lines.contains(line));
                found.extend(first.map(|line| (&**file, line)));
            }
        }
        found
    }
}
