//! The first step of decoding: recognising an instruction, which is all that printing it needs.

use std::fmt;

use crate::form::{Bits, Item, Role};
use crate::table::{Row, Table};
use crate::{Encoding, Target, WaveSize};

/// An image instruction with all of its address words.
const MAX_INSTRUCTION_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// The bytes end inside the instruction.
    Truncated,
    /// No instruction of the target begins with these bytes, of which `word` is the first four.
    Invalid { word: u32 },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DecodeError::Truncated => f.write_str("the code ends inside an instruction"),
            DecodeError::Invalid { word } => write!(f, "{word:#010x} begins no instruction of this target"),
        }
    }
}

impl std::error::Error for DecodeError {}

/// A valid instruction whose operands have not been taken apart. It prints as `llvm-objdump` does.
#[derive(Clone, Copy)]
pub struct Encoded {
    pub(crate) target: Target,
    pub(crate) table: &'static Table,
    pub(crate) row: &'static Row,
    pub(crate) bits: Bits,
    size: u8,
}

impl Encoded {
    /// Recognises the instruction at the start of `bytes`.
    #[inline(always)]
    pub fn read(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Encoded, DecodeError> {
        Self::read_or(target, wave_size, bytes, |_, _| None)
    }

    /// As [`Self::read`], but like a card it ignores register fields, and WMMA's `op_sel`, that the opcode does not
    /// use. LLVM refuses those unless they are as it fills them in, and other assemblers differ.
    pub fn read_to_execute(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Result<Encoded, DecodeError> {
        Self::read_or(target, wave_size, bytes, Table::find_ignoring_unused_fields)
    }

    #[inline(always)]
    fn read_or(
        target: Target,
        wave_size: WaveSize,
        bytes: &[u8],
        otherwise: impl FnOnce(&'static Table, &Bits) -> Option<(&'static Row, u8)>,
    ) -> Result<Encoded, DecodeError> {
        let mut bits = Bits([0; _]);
        match bytes.first_chunk::<MAX_INSTRUCTION_BYTES>() {
            Some(longest) => bits.0[..MAX_INSTRUCTION_BYTES].copy_from_slice(longest),
            None if bytes.len() < 4 => return Err(DecodeError::Truncated),
            None => bits.0[..bytes.len()].copy_from_slice(bytes),
        }
        let table = Table::of(target.first_table(), wave_size);
        match table.find(&bits).or_else(|| find_exec_compare(target, table, bits)).or_else(|| otherwise(table, &bits)) {
            Some((row, size)) if usize::from(size) <= bytes.len() => Ok(Encoded { target, table, row, bits, size }),
            Some(_) => Err(DecodeError::Truncated),
            None => Err(DecodeError::Invalid { word: bits.get(0, 32) }),
        }
    }

    /// One instruction for each form of each opcode of a target, with a different register in each operand.
    pub fn samples(target: Target, wave_size: WaveSize) -> impl Iterator<Item = Encoded> {
        let table = Table::of(target.first_table(), wave_size);
        table.rows().filter_map(move |row| {
            let mut bits = Bits([0; _]);
            bits.0[..16].copy_from_slice(&row.sample.to_le_bytes());
            Some(Encoded { target, table, row, bits, size: row.form.measure(&bits)? })
        })
    }

    /// In bytes, with any literal.
    #[inline]
    pub fn size(&self) -> usize {
        self.size.into()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bits.0[..self.size()]
    }

    pub fn mnemonic(&self) -> &'static str {
        self.row.mnemonic
    }

    /// What fills the room after a function.
    pub fn is_padding(&self) -> bool {
        matches!(self.mnemonic(), "s_nop" | "s_code_end")
    }

    pub fn encoding(&self) -> Encoding {
        self.row.encoding
    }

    /// Where a relative branch or call at `address` goes. Its distance is the last operand of the text.
    #[inline]
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        match self.row.form.operands.last()? {
            Item::Value(value) if value.role == Role::Branch => {
                Some(address.wrapping_add_signed(4 + 4 * i64::from(value.field.get_signed(&self.bits))))
            }
            _ => None,
        }
    }

    pub(crate) fn literal(&self) -> u32 {
        self.bits.get(8 * self.row.form.size, 32)
    }
}

/// From gfx10 `v_cmpx` writes only EXEC, whatever the destination field of its long form says. The tables have it as
/// today's compilers fill it in; LLVM 15, and so ROCm 5, left it zero.
#[cold]
fn find_exec_compare(target: Target, table: &'static Table, mut bits: Bits) -> Option<(&'static Row, u8)> {
    const EXEC: u8 = 0x7e;
    bits.0[0] = EXEC;
    let is_exec_compare = |row: &Row| row.mnemonic.starts_with("v_cmpx_") && row.form.suffix.starts_with("_e64");
    table.find(&bits).filter(|(row, _)| target.cmpx_writes_only_exec() && is_exec_compare(row))
}

impl PartialEq for Encoded {
    fn eq(&self, other: &Encoded) -> bool {
        self.target == other.target && std::ptr::eq(self.row, other.row) && self.bytes() == other.bytes()
    }
}

impl Eq for Encoded {}

impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}
