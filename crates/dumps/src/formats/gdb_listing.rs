//! Disassembly as gdb prints it, which the ROCr debug agent copies:
//!
//! ```text
//! /src/kernel.hip:
//! 53          __builtin_trap ();
//!  => 0x7fd4f100d0e8 <+232>:    s_trap 2
//!     0x7fffed2b8b18 <_Z4scanPd+24>:    00 00 fe be     s_mov_b32 exec_lo, s0
//! ```

use crate::collector::{Collector, Listed};
use crate::scan::{self, leading_decimal, leading_hex};

#[derive(Default)]
pub struct Listing {
    symbol: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    is_open: bool,
}

impl Listing {
    pub fn open(symbol: Option<&str>) -> Listing {
        Listing { symbol: symbol.map(String::from), is_open: true, ..Listing::default() }
    }

    /// Gives the instruction's address if it is marked as the PC.
    pub fn take_instruction(&self, line: &str, out: &mut Collector) -> Option<Option<u64>> {
        let unmarked = line.strip_prefix("=>").map(str::trim_ascii_start);
        let (address, rest) = leading_hex(unmarked.unwrap_or(line).strip_prefix("0x")?)?;
        let (label, mut text) = match rest.trim_ascii_start().strip_prefix('<') {
            Some(rest) => rest
                .match_indices(">:")
                .map(|(at, _)| (&rest[..at], &rest[at + 2..]))
                .find(|(_, text)| text.starts_with([' ', '\t']))?,
            None => ("", rest.strip_prefix(':')?),
        };
        let (name, offset) = match label.rsplit_once('+').and_then(|(name, offset)| Some((name, offset.parse().ok()?)))
        {
            Some((name, offset)) => (name, Some(offset)),
            None if label.is_empty() || label.starts_with('-') => ("", None),
            None => (label, Some(0)),
        };
        // `disassemble /r` gives the bytes first, and since gdb 13 whole words.
        let mut words = Vec::new();
        let mut bytes = Vec::new();
        while let Some((digits, rest)) = text.trim_ascii_start().split_once([' ', '\t']) {
            match (scan::word(digits.as_bytes()), u8::from_str_radix(digits, 16)) {
                (Some(word), _) => words.push(word),
                (None, Ok(byte)) if digits.len() == 2 => bytes.push(byte),
                _ => break,
            }
            text = rest;
        }
        let text = text.trim_ascii_start();
        // The host's code is listed in the same form, and its mnemonics have no underscore.
        let mnemonic = text.split([' ', '\t']).next()?;
        if !(mnemonic.contains('_') || mnemonic.starts_with("exp") || mnemonic.starts_with("<illegal")) {
            return None;
        }
        words.extend(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
        out.code(None, address, &words);
        let symbol = if name.is_empty() { self.symbol.as_deref() } else { Some(name) };
        out.instruction(Listed { address, text, symbol, offset, source: self.file.as_deref().zip(self.line) });
        Some(unmarked.map(|_| address))
    }

    /// The name of a file, or a numbered line of it.
    pub fn take_source(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if !self.is_open {
            return None;
        }
        if let Some(file) =
            line.strip_suffix(':').filter(|file| file.starts_with('/') || file.contains('.') && !file.contains(' '))
        {
            self.file = Some(file.into());
            self.line = None;
            return Some(());
        }
        self.line = Some(take_numbered_line(self.file.as_deref()?, line, out)?);
        Some(())
    }
}

/// Takes `53   text` as a line of `file`, and gives its number.
pub fn take_numbered_line(file: &str, line: &str, out: &mut Collector) -> Option<u32> {
    let (number, text) = leading_decimal(line).filter(|(_, text)| text.is_empty() || text.starts_with([' ', '\t']))?;
    if !text.ends_with("No such file or directory.") && text.trim_ascii_start().strip_prefix("in ") != Some(file) {
        out.source_line(file, number, text);
    }
    Some(number)
}
