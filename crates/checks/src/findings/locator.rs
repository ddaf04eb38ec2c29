//! From a PC on the device to the place in the user's source.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_code::{CodeObject, bare_name, is_library_source};
use wavetrap_isa::WaveSize;
use wavetrap_machine::Memory;

use wavetrap_model::{Address, Frame, Location, frames_at};

/// How many callers are looked up.
const MOST_CALLS: usize = 64;

pub struct Locator {
    pub memory: Arc<Memory>,
    sources: Mutex<HashMap<String, Option<Arc<str>>>>,
}

impl Locator {
    /// `sources` gives the text of files that are not on disk, by their names in the line table.
    pub fn new(memory: Arc<Memory>, sources: &[(String, String)]) -> Locator {
        let sources = sources.iter().map(|(name, text)| (name.clone(), Some(text.as_str().into()))).collect();
        Locator { memory, sources: Mutex::new(sources) }
    }

    /// `calls` are a wave's return addresses, outermost first.
    pub fn location(&self, pc: u64, calls: &[u64], wave_size: WaveSize) -> Location {
        let Some(program) = self.memory.program_at(pc) else {
            return Location { pc: Some(Address(pc)), ..Location::default() };
        };
        let location = self.in_code(&program.code, pc - program.base, self.frames(pc, calls), wave_size);
        Location { pc: Some(Address(pc)), ..location }
    }

    /// For code that need not be loaded. `frames` are the calls that lead to `address`, innermost first.
    pub fn in_code(&self, code: &CodeObject, address: u64, mut frames: Vec<Frame>, wave_size: WaveSize) -> Location {
        let depth = frames.iter().position(is_users).unwrap_or(0);
        let library = Some(&frames[0]).filter(|frame| depth > 0 && frame.line.is_some()).cloned().map(Box::new);
        let own = frames.drain(..=depth).next_back().unwrap_or_default();
        let symbol = code.symbol_at(address);
        let instruction = code.encoded_at(wave_size, address);
        Location {
            source: own.file.as_ref().zip(own.line).and_then(|(file, line)| self.source_line(file, line)),
            file: own.file,
            line: own.line,
            column: own.column,
            function: own.function,
            pc: Some(Address(address)),
            symbol: symbol.map(|symbol| bare_name(&symbol.name).into_owned()),
            offset: symbol.map(|symbol| address - symbol.address),
            instruction: instruction.ok().map(|instruction| instruction.to_string()),
            frames,
            library,
        }
    }

    /// The innermost line of the user's own in a call stack of the host.
    pub fn on_host(&self, frames: &[Frame]) -> Location {
        let Frame { file, line, column, function, .. } =
            frames.iter().find(|it| is_users(it)).cloned().unwrap_or_default();
        let source = file.as_ref().zip(line).and_then(|(file, line)| self.source_line(file, line));
        Location { file, line, column, function, source, ..Location::default() }
    }

    /// The call stack with its inlined calls, innermost first. Never empty.
    pub fn frames(&self, pc: u64, calls: &[u64]) -> Vec<Frame> {
        // A return address can belong to the line after the call.
        let callers = calls.iter().rev().take(MOST_CALLS).map(|&return_address| (return_address, return_address - 4));
        let mut frames = Vec::new();
        for (pc, inside) in [(pc, pc)].into_iter().chain(callers) {
            match self.memory.program_at(inside) {
                Some(program) => frames.extend(
                    frames_at(&program.code, inside - program.base)
                        .into_iter()
                        .map(|frame| Frame { pc: Some(Address(pc)), ..frame }),
                ),
                None => frames.push(Frame { pc: Some(Address(pc)), ..Frame::default() }),
            }
        }
        // At -O0 an OpenCL kernel calls its own body, which is no call to its author.
        if let [.., body, kernel] = &frames[..]
            && body.function == kernel.function
            && !kernel.inlined
        {
            frames.pop();
        }
        frames
    }

    pub fn source_line(&self, file: &str, line: u32) -> Option<String> {
        self.source(file)?.lines().nth(line.checked_sub(1)? as usize).map(String::from)
    }

    pub(crate) fn source(&self, file: &str) -> Option<Arc<str>> {
        let mut sources = self.sources.lock();
        sources.entry(file.to_owned()).or_insert_with(|| wavetrap_code::read_source(file).map(Arc::from)).clone()
    }
}

fn is_users(frame: &Frame) -> bool {
    frame.file.as_ref().is_some_and(|file| !is_library_source(file))
}
