//! Locations and code from a whole code object, with its symbols and line tables.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use wavetrap_code::{CodeObject, bare_name};
use wavetrap_isa::WaveSize;
use wavetrap_model::{Address, Frame, Location, Snapshot, SourceLine, frames_at};

use super::decode::Decoder;
use super::{CodeLine, CodeMap, Reach};

/// All that a code object, loaded at `base`, knows of the instruction at `pc`. The source text is left to the caller.
pub fn locate(object: &CodeObject, base: Address, pc: Address, wave_size: WaveSize) -> Location {
    let address = pc.0.wrapping_sub(base.0);
    let symbol = object.symbol_at(address);
    let mut frames = frames_at(object, address);
    let innermost = frames.remove(0);
    Location {
        file: innermost.file,
        line: innermost.line,
        column: innermost.column,
        function: innermost.function,
        pc: Some(pc),
        symbol: symbol.map(|symbol| bare_name(&symbol.name).into_owned()),
        offset: symbol.map(|symbol| address - symbol.address),
        instruction: around(object, base, pc, wave_size, Reach::PC_ONLY).pop().and_then(|line| line.text),
        source: None,
        frames,
        library: None,
    }
}

/// The frames of the call that returns to `return_address`.
pub(super) fn callers(object: &CodeObject, base: Address, return_address: Address) -> Vec<Frame> {
    let mut frames = frames_at(object, return_address.0.wrapping_sub(base.0).wrapping_sub(4));
    frames[0].pc = Some(return_address);
    frames[0].inlined = false;
    frames
}

pub(super) fn around(
    object: &CodeObject,
    base: Address,
    pc: Address,
    wave_size: WaveSize,
    reach: Reach,
) -> Vec<CodeLine> {
    let address = pc.0.wrapping_sub(base.0);
    let extent = object.symbol_at(address).map(|symbol| (symbol.address, symbol.size));
    let Some((start, size)) = extent.or(object.section_at(address).map(|section| (section.address, section.size)))
    else {
        return Vec::new();
    };
    let decoder = Decoder { target: Some(object.target()), wave_size };
    let mut lines = decoder.around(object.bytes_at(start, size), base.plus(start), Some(base.plus(start)), pc, reach);
    for line in &mut lines {
        if object.target().has_banks()
            && let Ok(encoded) = object.encoded_at(wave_size, line.address.0.wrapping_sub(base.0))
        {
            (line.instruction, line.text) = (Some(encoded.decode()), Some(encoded.to_string()));
        }
        let source = object.debug_info().nearest_line(line.address.0.wrapping_sub(base.0));
        line.source = source.map(|source| (source.file.to_owned(), source.line));
    }
    lines
}

/// Copies the source lines round the waves into the snapshot, so that it can be read where the files are not.
///
/// `read` gives the text of a file. It is asked only for files that the snapshot's code objects name.
pub fn attach_source_lines(snapshot: &mut Snapshot, mut read: impl FnMut(&str) -> Option<String>) {
    /// More places than any view shows.
    const MOST_PLACES: usize = 2000;
    let code = CodeMap::new(snapshot);
    let mut seen = HashSet::new();
    let mut wanted = BTreeMap::<String, BTreeSet<u32>>::new();
    let in_objects = snapshot.waves.iter().filter(|wave| wave.pc.is_some_and(|pc| code.object_at(pc).is_some()));
    for wave in in_objects.filter(|wave| seen.insert(wave.pc)).take(MOST_PLACES) {
        for (file, line) in code.around(wave, Reach::of(16)).into_iter().filter_map(|line| line.source) {
            if code.source_text(&file, line).is_none() {
                wanted.entry(file).or_default().insert(line);
            }
        }
    }
    for (file, numbers) in wanted {
        let Some(text) = read(&file) else { continue };
        let lines = (1..).zip(text.lines()).filter(|(line, _)| numbers.contains(line));
        snapshot.source_lines.extend(lines.map(|(line, text)| SourceLine {
            file: file.clone(),
            line,
            text: text.into(),
        }));
    }
}
