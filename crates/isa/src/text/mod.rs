//! Instructions as `llvm-objdump` 22 prints them, oddities included, so that listings can be compared.
//!
//! Listings run to millions of lines, so the common paths append bytes and avoid `fmt`.

mod immediates;
mod numbers;
mod operands;

use std::fmt;

pub use numbers::Text;

use crate::form::{Item, Role};
use crate::{Encoded, Instruction};

impl Encoded {
    /// Appends the instruction's text. It is ASCII, and has quotes only in `ds_swizzle_b32`.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        let form = self.row.form;
        out.text(self.row.mnemonic);
        out.text(form.suffix);
        let mut follows_operand = false;
        let mut bar_is_open = false;
        for item in form.operands {
            if follows_operand && !matches!(item, Item::SecondHalf) {
                out.push(b',');
            }
            out.push(b' ');
            follows_operand = true;
            match item {
                Item::Register(field) => {
                    self.write_register(out, field);
                    if std::mem::replace(&mut bar_is_open, self.bits.is_set(field.switches.long_abs)) {
                        out.push(b'|');
                    }
                }
                Item::Value(value) => {
                    self.write_value(out, value);
                    follows_operand = value.role != Role::ExportTarget;
                }
                Item::Off => out.text("off"),
                Item::SecondHalf => {
                    out.text(":: ");
                    out.text(self.row.second_mnemonic);
                    follows_operand = false;
                }
            }
        }
        for value in form.modifiers {
            self.write_value(out, value);
        }
        // A suffix may end in a space, for what could have followed.
        out.pop_if(|last| *last == b' ');
    }
}

impl fmt::Display for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(64);
        self.write_text(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

/// Prints the bytes that were decoded, whatever has been put in the slots since.
impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.encoded.fmt(f)
    }
}
