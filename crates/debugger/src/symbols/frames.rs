//! A wave's call stack, from the emulator's record of calls and the DWARF's of inlining.

use std::sync::Arc;

use wavetrap_code::variables::Entry;

use super::python::is_python;
use super::{Module, shown_name};

/// How many real calls lead to a frame, and how many inlined ones after those.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Depth {
    pub calls: usize,
    pub inlined: usize,
}

#[derive(Clone)]
pub struct Frame {
    /// In a caller, the return address.
    pub pc: u64,
    pub module: Option<Arc<Module>>,
    pub function: String,
    pub line: Option<(String, u32)>,
    pub depth: Depth,
    /// It has made a real call.
    pub is_caller: bool,
    /// A caller's frame registers, as in [`wavetrap_machine::FRAME_REGISTERS`].
    pub registers: Option<[u32; 5]>,
}

impl Frame {
    /// A return address can belong to the line after the call.
    pub fn code_address(&self) -> u64 {
        self.pc.wrapping_sub(if self.is_caller { 4 } else { 0 })
    }

    /// The entry of its function, or of the inlined copy.
    pub fn function(&self) -> Option<&Entry> {
        self.scopes().into_iter().next()
    }

    /// Its parameters and variables, those of the innermost block first.
    pub fn variables(&self) -> Vec<&Entry> {
        let Some(module) = &self.module else { return Vec::new() };
        self.scopes().into_iter().rev().flat_map(|scope| module.entries().variables(scope)).collect()
    }

    /// The function, and then its blocks down to the innermost.
    fn scopes(&self) -> Vec<&Entry> {
        let Some(module) = &self.module else { return Vec::new() };
        let entries = module.entries();
        let mut level = 0;
        let mut own = Vec::new();
        let scopes = entries.scopes_at(self.code_address() - module.base).into_iter();
        let mut scopes: Vec<_> = scopes.filter_map(|id| entries.get(id)).collect();
        if let Some(body) = scopes.first().and_then(|kernel| entries.inlined_body(kernel)) {
            scopes.retain(|scope| !std::ptr::eq(*scope, body));
            scopes[0] = body;
        }
        for (index, scope) in scopes.into_iter().enumerate() {
            level += usize::from(index > 0 && scope.tag == gimli::DW_TAG_inlined_subroutine);
            own.extend((level == self.depth.inlined).then_some(scope));
        }
        own
    }

    /// A real frame and those that are inlined at its PC, innermost first.
    pub fn with_inlined(self) -> Vec<Frame> {
        let Some(module) = &self.module else { return vec![self] };
        let address = self.code_address() - module.base;
        let lines = module.code.debug_info();
        let mut levels = lines.frames(address);
        if levels.is_empty() {
            levels.push(wavetrap_code::Frame { function: None, source: None });
        }
        if levels.len() == 1 {
            levels[0].source = lines.nearest_line(address);
        }
        let symbol = module.code.symbol_at(address).map(|symbol| symbol.name.as_str());
        // The DWARF's name lacks the class and the namespace.
        let mangled = |index: usize| symbol.filter(|symbol| index + 1 == levels.len() && symbol.starts_with("_Z"));
        let name = |index: usize, level: &wavetrap_code::Frame| match level.source {
            Some(source) if index + 1 < levels.len() && is_python(source.file) => {
                module.python_function(source.file, source.line)
            }
            _ => mangled(index).or(level.function).or(symbol).map(shown_name),
        };
        let level = |(index, level): (usize, &wavetrap_code::Frame)| Frame {
            function: name(index, level).unwrap_or("??".into()),
            line: level.source.map(|source| (source.file.to_owned(), source.line)),
            depth: Depth { inlined: levels.len() - 1 - index, ..self.depth },
            ..self.clone()
        };
        levels.iter().enumerate().map(level).collect()
    }
}
