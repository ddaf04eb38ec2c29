//! C's `printf` as glibc does it, with OpenCL's vectors.
//!
//! A conversion that is unknown, or that has no argument, is copied as it stands.

mod float;
#[cfg(test)]
mod tests;

use crate::arguments::Arguments;

/// Widths and precisions are cut to this, since `*` may bring any number.
const LONGEST_FIELD: usize = 1 << 15;

#[derive(Clone, Copy, Default)]
struct Conversion {
    is_left: bool,
    is_zero_padded: bool,
    is_alternate: bool,
    /// What a number that is not negative starts with.
    plus: &'static str,
    width: usize,
    precision: Option<usize>,
    vector: Option<usize>,
    /// From the length modifier.
    bits: Option<u32>,
    letter: u8,
}

/// With the arguments as HIP lays them out: 8 bytes for a number, and a string with its zero, padded to 8.
pub fn format_slots(template: &[u8], slots: &[u8]) -> Vec<u8> {
    format(template, &mut Arguments::hip(slots))
}

pub(crate) fn format(mut template: &[u8], arguments: &mut Arguments) -> Vec<u8> {
    let mut out = Vec::new();
    while let Some(start) = memchr::memchr(b'%', template) {
        out.extend_from_slice(&template[..start]);
        let mut rest = &template[start + 1..];
        if parse(&mut rest, arguments).and_then(|conversion| conversion.write(&mut out, arguments)).is_none() {
            out.extend_from_slice(&template[start..template.len() - rest.len()]);
        }
        template = rest;
    }
    out.extend_from_slice(template);
    out
}

fn skip(text: &mut &[u8], prefix: &str) -> bool {
    text.strip_prefix(prefix.as_bytes()).map(|rest| *text = rest).is_some()
}

fn digits(text: &mut &[u8]) -> usize {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    *text = rest;
    digits.iter().fold(0, |number, digit| (number * 10 + usize::from(digit - b'0')).min(LONGEST_FIELD))
}

/// A width or a precision.
fn count(text: &mut &[u8], arguments: &mut Arguments) -> Option<isize> {
    if !skip(text, "*") {
        return Some(digits(text) as isize);
    }
    let given = unsigned(arguments.elements(1)?.next()?) as i32 as isize;
    Some(given.clamp(-(LONGEST_FIELD as isize), LONGEST_FIELD as isize))
}

/// Reads what follows a `%`.
fn parse(text: &mut &[u8], arguments: &mut Arguments) -> Option<Conversion> {
    const LENGTHS: [(&str, u32); 10] = [
        ("hh", 8),
        ("hl", 32),
        ("h", 16),
        ("ll", 64),
        ("l", 64),
        ("j", 64),
        ("z", 64),
        ("t", 64),
        ("q", 64),
        ("L", 64),
    ];
    let mut conversion = Conversion::default();
    loop {
        match text.first()? {
            b'-' => conversion.is_left = true,
            b'0' => conversion.is_zero_padded = true,
            b'#' => conversion.is_alternate = true,
            b'+' => conversion.plus = "+",
            b' ' if conversion.plus.is_empty() => conversion.plus = " ",
            b' ' | b'\'' => {}
            _ => break,
        }
        *text = &text[1..];
    }
    let width = count(text, arguments)?;
    conversion.width = width.unsigned_abs();
    conversion.is_left |= width < 0;
    if skip(text, ".") {
        conversion.precision = count(text, arguments)?.try_into().ok();
    }
    if skip(text, "v") {
        conversion.vector = Some(Some(digits(text)).filter(|length| matches!(length, 2 | 3 | 4 | 8 | 16))?);
    }
    conversion.bits = LENGTHS.iter().find(|(modifier, _)| skip(text, modifier)).map(|&(_, bits)| bits);
    conversion.letter = *text.split_off_first()?;
    Some(conversion)
}

fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Conversion {
    fn write(&self, out: &mut Vec<u8>, arguments: &mut Arguments) -> Option<()> {
        let write_element: fn(&Conversion, &mut Vec<u8>, &[u8]) = match self.letter {
            b'%' => {
                out.push(b'%');
                return Some(());
            }
            b's' => {
                let text = arguments.string()?;
                self.pad(out, "", &text[..text.len().min(self.precision.unwrap_or(usize::MAX))], false);
                return Some(());
            }
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' => Conversion::write_integer,
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => Conversion::write_float,
            b'c' => |conversion, out, bytes| conversion.pad(out, "", &bytes[..1], false),
            b'p' => Conversion::write_pointer,
            // No runtime stores the count.
            b'n' => |_, _, _| {},
            _ => return None,
        };
        for (index, element) in arguments.elements(self.vector.unwrap_or(1))?.enumerate() {
            out.extend((index > 0).then_some(b','));
            write_element(self, out, element);
        }
        Some(())
    }

    fn write_integer(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        let plain_bits = if self.vector.is_some() { 64 } else { 32 };
        let unused = 64 - self.bits.unwrap_or(plain_bits).min(8 * bytes.len() as u32);
        let raised = unsigned(bytes) << unused;
        let value = raised >> unused;
        let signed = raised as i64 >> unused;
        let marked = |prefix| if self.is_alternate && value != 0 { prefix } else { "" };
        let (prefix, mut digits) = match self.letter {
            b'd' | b'i' => (if signed < 0 { "-" } else { self.plus }, signed.unsigned_abs().to_string()),
            b'o' => ("", format!("{value:o}")),
            b'x' => (marked("0x"), format!("{value:x}")),
            b'X' => (marked("0X"), format!("{value:X}")),
            b'b' => (marked("0b"), format!("{value:b}")),
            _ => ("", value.to_string()),
        };
        if let Some(precision) = self.precision {
            digits = format!("{:0>precision$}", digits.trim_start_matches('0'));
        }
        if self.letter == b'o' && self.is_alternate && !digits.starts_with('0') {
            digits.insert(0, '0');
        }
        self.pad(out, prefix, digits.as_bytes(), self.precision.is_none());
    }

    fn write_pointer(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        match unsigned(bytes) {
            0 => self.pad(out, "", b"(nil)", false),
            _ => Conversion { letter: b'x', is_alternate: true, bits: Some(64), ..*self }.write_integer(out, bytes),
        }
    }

    fn write_float(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        let bits = unsigned(bytes);
        let value = match bytes.len() {
            8 => f64::from_bits(bits),
            4 if self.bits != Some(16) => f32::from_bits(bits as u32).into(),
            // The compiler widens a short vector of halves as integers.
            _ => half::f16::from_bits(bits as u16).into(),
        };
        let letter = self.letter.to_ascii_lowercase();
        let sign = if value.is_sign_negative() { "-" } else { self.plus };
        let mut prefix = format!("{sign}{}", if letter == b'a' && value.is_finite() { "0x" } else { "" });
        let mut digits = float::digits(value.abs(), letter, self.precision, self.is_alternate);
        if self.letter.is_ascii_uppercase() {
            prefix.make_ascii_uppercase();
            digits.make_ascii_uppercase();
        }
        self.pad(out, &prefix, digits.as_bytes(), value.is_finite());
    }

    fn pad(&self, out: &mut Vec<u8>, prefix: &str, body: &[u8], takes_zeros: bool) {
        let missing = self.width.saturating_sub(prefix.len() + body.len());
        let (before, zeros, after) = match (self.is_left, self.is_zero_padded && takes_zeros) {
            (true, _) => (0, 0, missing),
            (false, true) => (0, missing, 0),
            (false, false) => (missing, 0, 0),
        };
        out.resize(out.len() + before, b' ');
        out.extend_from_slice(prefix.as_bytes());
        out.resize(out.len() + zeros, b'0');
        out.extend_from_slice(body);
        out.resize(out.len() + after, b' ');
    }
}
