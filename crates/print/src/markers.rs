//! Finds the markers of `wavetrap.h` in machine code. The header describes their encoding.

use wavetrap_code::CodeObject;
use wavetrap_isa::Vreg;

/// The text of `wavetrap.h`.
pub const HEADER: &str = include_str!("../../../include/wavetrap.h");

/// These have the same encoding on every target.
const S_NOP: u32 = 0xbf80_0000;
const V_MOV_B32: u32 = 0x7e00_0300;
const OPENING: [u32; 2] = [S_NOP + 13, S_NOP + 11];
const CLOSING: u32 = S_NOP + 14;
/// `s_trap 3`, which is `__builtin_debugtrap`.
const DEBUG_TRAP: u32 = 0xbf92_0003;
const DEBUG_TRAP_FROM_GFX11: u32 = 0xbf90_0003;
const ONLY_FIRST_LANE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Signed,
    Hex,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// A grid for each wave.
    Waves,
    /// A grid for the wave whose number in the dispatch is in this register.
    OneWave(Vreg),
    /// A line for each active lane.
    Lanes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Print { audience: Audience, notation: Notation, low: Vreg, high: Option<Vreg> },
    Break,
    Assert { has_failed: Vreg, line: Vreg },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    /// Of its last instruction, in the ELF file.
    pub address: u64,
    pub action: Action,
    /// GCC runs a thread as a whole wave, and keeps its values in lane 0 whatever EXEC is.
    pub is_scalar: bool,
}

/// A match inside another instruction does no harm, since no wave is ever at its address.
pub fn find_markers(code: &CodeObject) -> Vec<Marker> {
    let is_recent = code.target().has_renumbered_sopp();
    let debug_trap = if is_recent { DEBUG_TRAP_FROM_GFX11 } else { DEBUG_TRAP }.to_le_bytes();
    let opening = OPENING.map(u32::to_le_bytes);
    let mut markers = Vec::new();
    for section in code.sections().iter().filter(|section| section.is_executable) {
        let bytes = code.bytes_at(section.address, section.size);
        let places = |pattern| memchr::memmem::find_iter(bytes, pattern).filter(|at| at % 4 == 0);
        let after_opening = places(opening.as_flattened()).map(|at| at + size_of_val(&opening));
        markers.extend(after_opening.filter_map(|at| parse(section.address + at as u64, &bytes[at..])));
        let trap = |at| Marker { address: section.address + at as u64, action: Action::Break, is_scalar: false };
        markers.extend(places(&debug_trap).map(trap));
    }
    markers
}

/// `bytes` are at `address`, and follow the opening.
fn parse(address: u64, bytes: &[u8]) -> Option<Marker> {
    let mut words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).peekable();
    let mut digit = || words.next()?.checked_sub(S_NOP).filter(|&digit| digit < 8);
    let operation = 8 * digit()? + digit()?;
    let flags = digit()?;
    let is_move_to_itself = |&word: &u32| word == V_MOV_B32 | (word & 0xff) << 17 | word & 0xff;
    let operands = std::iter::from_fn(|| words.next_if(is_move_to_itself)).take(3);
    let operands: Vec<Vreg> = operands.map(|word| Vreg(word as u16 & 0xff)).collect();
    words.next_if_eq(&CLOSING)?;
    let notation = [Notation::Signed, Notation::Hex, Notation::Unsigned, Notation::Float][flags as usize % 4];
    let print = |audience, low, high| Action::Print { audience, notation, low, high };
    // The operations have the numbers of gem5's magic instructions.
    let action = match (operation, &operands[..]) {
        (0, &[low]) => print(Audience::Waves, low, None),
        (1, &[low, high]) => print(Audience::Waves, low, Some(high)),
        (2, &[low]) => print(Audience::Lanes, low, None),
        (3, &[low, high]) => print(Audience::Lanes, low, Some(high)),
        (4, &[low]) => Action::Print { audience: Audience::Waves, notation: Notation::Float, low, high: None },
        (5, []) => Action::Break,
        (12, &[has_failed, line]) => Action::Assert { has_failed, line },
        (19, &[low, wave]) => print(Audience::OneWave(wave), low, None),
        (20, &[low, high, wave]) => print(Audience::OneWave(wave), low, Some(high)),
        _ => return None,
    };
    Some(Marker { address: address + 4 * (3 + operands.len() as u64), action, is_scalar: flags & ONLY_FIRST_LANE != 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(words: &[u32]) -> Option<Marker> {
        parse(0x100, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }

    #[test]
    fn only_a_whole_sequence_is_a_marker() {
        let words = [S_NOP, S_NOP + 2, S_NOP + 1, 0x7e0a_0305, CLOSING];
        let action = Action::Print { audience: Audience::Lanes, notation: Notation::Hex, low: Vreg(5), high: None };
        assert_eq!(parsed(&words), Some(Marker { address: 0x110, action, is_scalar: false }));
        for index in 0..words.len() {
            let mut changed = words;
            changed[index] ^= 0x40;
            assert_eq!((parsed(&words[..index]), parsed(&changed)), (None, None));
        }
    }
}
