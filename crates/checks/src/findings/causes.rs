//! Which occurrences have the same cause, and so share a finding.
//!
//! A cause is tied to the source and not to an instruction, so the copies of an unrolled loop and the instances of a
//! template share one. Without line information, like instructions of one function do.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use wavetrap_code::{bare_name, is_library_source, without_template_arguments};
use wavetrap_isa::WaveSize;
use wavetrap_isa::op::{Action, Op, Space};
use wavetrap_model::{FindingKind, Location};

use super::locator::Locator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cause {
    pub kind: FindingKind,
    pub pc: u64,
    /// Tells apart causes of one kind at one place, such as the buffer.
    pub detail: u64,
}

impl Cause {
    /// For a finding in which no kernel takes part. Those at one line of the host count as one.
    pub fn on_host(kind: FindingKind, location: &Location) -> Cause {
        let mut hasher = DefaultHasher::new();
        (&location.file, location.line).hash(&mut hasher);
        Cause { kind, pc: 0, detail: hasher.finish() }
    }
}

/// Equal for all occurrences of one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    kind: FindingKind,
    detail: u64,
    /// Sorted, so that the two sides of a pair count the same in either order.
    places: [u64; 2],
}

/// By PC: a number that is the same for all instructions of one place.
#[derive(Default)]
pub struct Places(HashMap<u64, u64>);

impl Places {
    /// `other` is the second instruction of a cause that takes two.
    pub fn key(&mut self, locator: &Locator, cause: Cause, other: Option<u64>) -> Key {
        let mut number = |pc: u64| *self.0.entry(pc).or_insert_with(|| place_number(locator, pc));
        let mut places = [number(cause.pc), other.map_or(0, number)];
        places.sort_unstable();
        Key { kind: cause.kind, detail: cause.detail, places }
    }
}

fn place_number(locator: &Locator, pc: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    let frames = locator.frames(pc, &[]);
    if frames.iter().all(|frame| frame.line.is_none()) {
        like_instructions(locator, pc).ok_or(pc).hash(&mut hasher);
        return hasher.finish();
    }
    // The instances of a library's template reach one line by many ways, none of which the user chose.
    for (depth, frame) in frames.iter().enumerate() {
        if depth == 0 || !frame.file.as_deref().is_some_and(is_library_source) {
            (&frame.file, frame.line).hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// The function's name with no template arguments, and for an access, whether it goes to LDS and whether it only reads.
fn like_instructions(locator: &Locator, pc: u64) -> Option<(String, Option<[bool; 2]>)> {
    let program = locator.memory.program_at(pc)?;
    let address = pc - program.base;
    let function = without_template_arguments(&bare_name(&program.code.symbol_at(address)?.name));
    // The kind of an access does not depend on the size of the wave.
    let instruction = wavetrap_isa::decode(program.code.target(), WaveSize::Wave64, program.code.bytes_from(address));
    let access = match instruction.ok()?.op() {
        Op::Memory(memory) => Some([memory.space == Space::Lds, memory.action == Action::Load]),
        _ => None,
    };
    Some((function, access))
}
