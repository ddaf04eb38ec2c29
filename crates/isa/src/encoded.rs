//! The first step of decoding: recognising an instruction, which is all that printing it needs.

use std::fmt;

use crate::form::{Bits, FIRST_VECTOR, Item, LITERAL, RegisterField, Role, WIDE_LITERAL};
use crate::table::{Row, Table};
use crate::{Banks, Encoding, Target, WaveSize};

/// A scaled matrix product with a 64-bit literal.
const MAX_INSTRUCTION_BYTES: usize = 24;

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
    pub(crate) size: u8,
    pub(crate) banks: Banks,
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
        let table = Table::of(target.first_table(), if target.has_wave64() { wave_size } else { WaveSize::Wave32 });
        match table
            .find(&bits)
            .or_else(|| find_from_other_llvm(target, table, bits))
            .or_else(|| otherwise(table, &bits))
        {
            Some((row, size)) if usize::from(size) <= bytes.len() => {
                Ok(Encoded { target, table, row, bits, size, banks: Banks::default() })
            }
            Some(_) => Err(DecodeError::Truncated),
            None => Err(DecodeError::Invalid { word: bits.get(0, 32) }),
        }
    }

    /// One instruction for each form of each opcode of a target, with a different register in each operand.
    pub fn samples(target: Target, wave_size: WaveSize) -> impl Iterator<Item = Encoded> {
        let table = Table::of(target.first_table(), if target.has_wave64() { wave_size } else { WaveSize::Wave32 });
        table.rows().filter_map(move |row| {
            let mut bits = Bits([0; _]);
            bits.0[..16].copy_from_slice(&row.sample.to_le_bytes());
            Some(Encoded { target, table, row, bits, size: row.form.measure(&bits)?, banks: Banks::default() })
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
            Item::Register(field) if self.row.encoding == Encoding::Sop1 && self.mnemonic() == "s_add_pc_i64" => {
                let distance = match field.code(&self.bits) {
                    LITERAL => (self.literal() as i32).into(),
                    WIDE_LITERAL => self.wide_literal() as i64,
                    _ => return None,
                };
                Some(address.wrapping_add(self.size.into()).wrapping_add_signed(distance))
            }
            _ => None,
        }
    }

    /// Those that name vector registers.
    pub(crate) fn vector_fields(&self) -> impl Iterator<Item = &RegisterField> {
        let fields = self.row.form.operands.iter();
        let fields = fields.filter_map(|item| if let Item::Register(field) = item { Some(field) } else { None });
        fields.filter(|field| field.code(&self.bits) >= FIRST_VECTOR)
    }

    pub(crate) fn wide_literal(&self) -> u64 {
        u64::from(self.bits.get(8 * self.row.form.size + 32, 32)) << 32 | u64::from(self.literal())
    }

    pub(crate) fn literal(&self) -> u32 {
        self.bits.get(8 * self.row.form.size, 32)
    }
}

#[cold]
fn find_from_other_llvm(target: Target, table: &'static Table, bits: Bits) -> Option<(&'static Row, u8)> {
    find_exec_compare(target, table, bits).or_else(|| find_scaled_product(table, bits))
}

/// The first half of a scaled WMMA has no third source. LLVM 22 fills that field with v0, and later ones with 0.
fn find_scaled_product(table: &'static Table, mut bits: Bits) -> Option<(&'static Row, u8)> {
    const THIRD_SOURCE: u8 = 50;
    (bits.get(THIRD_SOURCE, 9) == 0x80).then_some(())?;
    bits.0[7] ^= 0b110;
    table.find(&bits).filter(|(row, _)| row.mnemonic.starts_with("v_wmma_scale"))
}

/// From gfx10 `v_cmpx` writes only EXEC, whatever the destination field of its long form says. The tables have it as
/// today's compilers fill it in; LLVM 15, and so ROCm 5, left it zero.
fn find_exec_compare(target: Target, table: &'static Table, mut bits: Bits) -> Option<(&'static Row, u8)> {
    const EXEC: u8 = 0x7e;
    bits.0[0] = EXEC;
    let is_exec_compare = |row: &Row| row.mnemonic.starts_with("v_cmpx_") && row.form.suffix.starts_with("_e64");
    table.find(&bits).filter(|(row, _)| target.cmpx_writes_only_exec() && is_exec_compare(row))
}

impl PartialEq for Encoded {
    fn eq(&self, other: &Encoded) -> bool {
        self.target == other.target
            && std::ptr::eq(self.row, other.row)
            && self.bytes() == other.bytes()
            && self.banks == other.banks
    }
}

impl Eq for Encoded {}

impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}
