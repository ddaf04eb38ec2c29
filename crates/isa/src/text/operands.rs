//! Registers and constants, with the modifiers that are written round them.

use super::Text;
use crate::form::{Class, Code, Coding, Halves, LITERAL, LiteralStyle, RegisterField, WIDE_LITERAL};
use crate::{Encoded, Vreg};

/// The inline floating-point constants, in the order of their codes.
const FLOAT_TEXTS: [&str; 9] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
const F32_BITS: [u32; 9] =
    [0x3f000000, 0xbf000000, 0x3f800000, 0xbf800000, 0x40000000, 0xc0000000, 0x40800000, 0xc0800000, 0x3e22f983];
const F16_BITS: [u32; 9] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
const BF16_BITS: [u32; 9] = [0x3f00, 0xbf00, 0x3f80, 0xbf80, 0x4000, 0xc000, 0x4080, 0xc080, 0x3e22];
const F64_HIGH_BITS: [u32; 8] =
    [0x3fe00000, 0xbfe00000, 0x3ff00000, 0xbff00000, 0x40000000, 0xc0000000, 0x40100000, 0xc0100000];

impl Encoded {
    #[inline]
    pub(super) fn write_register(&self, out: &mut Vec<u8>, field: &RegisterField) {
        if self.bits.start() & field.wrappers == 0 {
            self.write_bare(out, field)
        } else {
            self.write_wrapped(out, field)
        }
    }

    #[inline(never)]
    fn write_wrapped(&self, out: &mut Vec<u8>, field: &RegisterField) {
        let bits = &self.bits;
        let switches = &field.switches;
        let [neg, abs, long_abs, sext] =
            [switches.neg, switches.abs, switches.long_abs, switches.sext].map(|position| bits.is_set(position));
        let is_number = match field.code(bits) {
            LITERAL => !is_marked(field.class(bits).literal, self.literal()),
            WIDE_LITERAL => field.class(bits).takes_wide_literal && self.wide_literal() >> 32 != 0,
            code => is_constant(code),
        };
        // `-1.0` would be another constant.
        let neg_is_spelt = neg && !abs && is_number;
        if neg {
            out.text(if neg_is_spelt { "neg(" } else { "-" });
        }
        if abs || long_abs {
            out.push(b'|');
        }
        if sext {
            out.text("sext(");
        }
        self.write_bare(out, field);
        if abs {
            out.push(b'|');
        }
        if sext || neg_is_spelt {
            out.push(b')');
        }
    }

    #[inline(always)]
    fn write_bare(&self, out: &mut Vec<u8>, field: &RegisterField) {
        let code = field.code(&self.bits);
        let class = field.class(&self.bits);
        match code {
            WIDE_LITERAL if class.takes_wide_literal => write_wide_literal(out, field, class, self.wide_literal()),
            ..LITERAL => out.text(class.scalars[usize::from(code / 16)][usize::from(code % 16)]),
            LITERAL => write_literal(out, class.literal, self.literal()),
            _ if field.coding == Coding::ImageAddress => self.write_image_address(out),
            _ => {
                let (first, count, high) = self.vector(field, code);
                write_vector(out, first, count);
                write_half(out, class, high);
                if let start @ 1.. = self.bank_start(field) {
                    out.text(" /*v");
                    write_numbers(out, u32::from(start + first.0), count);
                    write_half(out, class, high);
                    out.text("*/");
                }
            }
        }
        if class.noted.contains(code) {
            let is_constant = is_constant(code) || code == WIDE_LITERAL && class.takes_wide_literal;
            out.text(if is_constant { class.constant_note } else { class.register_note });
        }
    }

    fn write_image_address(&self, out: &mut Vec<u8>) {
        let Some((image, shape)) = self.row.form.image.and_then(|image| Some((image, image.shape(&self.bits)?))) else {
            return;
        };
        let mut before = if shape.listed { "[" } else { "" };
        for (&shift, &count) in image.address_shifts.iter().zip(shape.addresses) {
            out.text(std::mem::replace(&mut before, ", "));
            write_vector(out, Vreg(self.bits.get(shift, 8) as u16), count);
        }
        out.text(if shape.listed { "]" } else { "" });
    }
}

fn is_constant(code: Code) -> bool {
    matches!(code, 128..=208 | 240..=248 | LITERAL)
}

#[inline(always)]
fn write_vector(out: &mut Vec<u8>, first: Vreg, count: u8) {
    out.push(if first < Vreg::FIRST_AGPR { b'v' } else { b'a' });
    write_numbers(out, u32::from(first.0 % Vreg::FIRST_AGPR.0), count);
}

#[inline(always)]
fn write_half(out: &mut Vec<u8>, class: &Class, high: bool) {
    if class.halves != Halves::Whole {
        out.extend_from_slice(if high { b".h" } else { b".l" });
    }
}

#[inline(always)]
fn write_numbers(out: &mut Vec<u8>, number: u32, count: u8) {
    if count == 1 {
        return out.decimal(number);
    }
    out.push(b'[');
    out.decimal(number);
    out.push(b':');
    out.decimal(number + u32::from(count) - 1);
    out.push(b']');
}

fn write_signed(out: &mut Vec<u8>, value: i32) {
    if value < 0 {
        out.push(b'-');
    }
    out.decimal(value.unsigned_abs());
}

fn is_small(value: i32) -> bool {
    (-16..=64).contains(&value)
}

/// Whether LLVM writes `lit(..)` round a literal, so that assembling it does not give an inline constant.
fn is_marked(style: LiteralStyle, bits: u32) -> bool {
    let low = bits & 0xffff;
    match style {
        LiteralStyle::Bits32 | LiteralStyle::Int16 => is_small(bits as i32) || F32_BITS.contains(&bits),
        LiteralStyle::Float16 | LiteralStyle::UncutFloat16 => is_small((low as i16).into()) || F16_BITS.contains(&low),
        LiteralStyle::BrainFloat16 => is_small((low as i16).into()) || BF16_BITS.contains(&low),
        LiteralStyle::PackedFloat16 => is_small(bits as i32) || F16_BITS.contains(&bits),
        LiteralStyle::PackedBrainFloat16 => is_small(bits as i32) || BF16_BITS.contains(&bits),
        LiteralStyle::RepeatedFloat16 => {
            is_small(bits as i32) || bits >> 16 == low && (low <= 64 || F16_BITS.contains(&low))
        }
        LiteralStyle::Int64 => bits <= 64,
        LiteralStyle::Float64 | LiteralStyle::Hex | LiteralStyle::AsInline | LiteralStyle::SmallOrHex => false,
    }
}

#[cold]
fn write_wide_literal(out: &mut Vec<u8>, field: &RegisterField, class: &Class, bits: u64) {
    const INVERSE_TWO_PI: u64 = 0x3fc4_5f30_6dc9_c882;
    let high = (bits >> 32) as u32;
    let is_implied = field.coding == Coding::WideLiteral;
    let is_float = class.literal == LiteralStyle::Float64 || is_implied;
    if high == 0 {
        out.text("lit64(");
        out.hex(bits);
        return out.push(b')');
    } else if !is_float && class.literal != LiteralStyle::Int64 {
        return write_literal(out, LiteralStyle::AsInline, bits as u32);
    }
    let inline_float = F64_HIGH_BITS.iter().position(|&float| u64::from(float) << 32 == bits);
    match (bits as i64, inline_float) {
        (small @ -16..0, _) if !is_implied => write_signed(out, small as i32),
        (_, Some(index)) if !is_implied => out.text(FLOAT_TEXTS[index]),
        _ if bits == INVERSE_TWO_PI && !is_implied => out.text("0.15915494309189532"),
        _ if is_float && bits as u32 == 0 => out.hex(high.into()),
        _ => out.hex(bits),
    }
}

fn write_literal(out: &mut Vec<u8>, style: LiteralStyle, bits: u32) {
    if is_marked(style, bits) {
        out.text("lit(");
        out.hex(bits.into());
        return out.push(b')');
    }
    let (bits, floats) = match style {
        LiteralStyle::AsInline | LiteralStyle::SmallOrHex if is_small(bits as i32) => {
            return write_signed(out, bits as i32);
        }
        LiteralStyle::Float64 if bits == 0 => return out.push(b'0'),
        LiteralStyle::AsInline => (bits, &F32_BITS[..]),
        LiteralStyle::Float64 => (bits, &F64_HIGH_BITS[..]),
        LiteralStyle::Int16 | LiteralStyle::Float16 => (bits & 0xffff, &[][..]),
        _ => (bits, &[][..]),
    };
    match floats.iter().position(|&float| float == bits) {
        Some(index) => out.text(FLOAT_TEXTS[index]),
        None => out.hex(bits.into()),
    }
}
