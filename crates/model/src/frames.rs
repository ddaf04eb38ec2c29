//! Names a place in a code object.

use wavetrap_code::{CodeObject, bare_name, is_long_name};

use crate::Frame;

/// The function at an address of the file, and those into which it was inlined. Never empty.
pub fn frames_at(object: &CodeObject, address: u64) -> Vec<Frame> {
    let frame = |function: Option<&str>, source: Option<wavetrap_code::SourceLine>, inlined| Frame {
        function: function.map(|name| bare_name(name).into_owned()),
        file: source.map(|source| source.file.to_owned()),
        line: source.map(|source| source.line),
        column: source.map(|source| source.column).filter(|&column| column > 0),
        inlined,
        ..Frame::default()
    };
    let debug = object.debug_info();
    let all = debug.frames(address);
    let symbol = object.symbol_at(address).map(|symbol| &*symbol.name);
    let placed = all.iter().filter(|frame| frame.source.is_some()).enumerate();
    let mut frames: Vec<Frame> = placed.map(|(depth, f)| frame(f.function.or(symbol), f.source, depth > 0)).collect();
    // An OpenCL kernel is a wrapper into which its body, of the same name, is inlined. Triton too gives inlined functions
    // their caller's name, but those calls are in the source, and so have a column.
    frames.dedup_by(|outer, inner| outer.function == inner.function && outer.column.is_none());
    // A long name is shown in short, and only the symbol's spelling then selects the kernel.
    if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.as_deref().is_some_and(is_long_name)) {
        outermost.function = symbol.map(|name| bare_name(name).into_owned()).or(outermost.function.take());
    }
    if frames.is_empty() {
        frames.push(frame(symbol, debug.nearest_line(address), false));
    }
    frames
}
