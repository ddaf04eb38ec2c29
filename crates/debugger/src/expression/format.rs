//! Values as text, in gdb's forms.

use std::cell::Cell;
use std::sync::Arc;

use super::{Number, Scope, Value};
use crate::Result;
use crate::inferior::{Inferior, Space};
use crate::symbols::{Kind, Type};

/// gdb's `print elements` and `print repeats`.
const MOST_ELEMENTS: usize = 200;
const REPEATS: usize = 10;
/// Of one value in all, however its arrays are nested.
const MOST_SCALARS: usize = 1 << 16;

/// An address, with the symbol that it is in.
pub fn address_label(inferior: &dyn Inferior, address: u64) -> String {
    match inferior.module_at(address).and_then(|module| module.symbol_at(address)) {
        Some((name, range)) if range.start == address => format!("{address:#x} <{name}>"),
        Some((name, range)) => format!("{address:#x} <{name}+{}>", address - range.start),
        None => format!("{address:#x}"),
    }
}

/// C's `%g`, with enough digits to tell all values of this size apart.
fn float_text(number: f64, size: u64, bits: u128) -> String {
    let (digits, mantissa_bits) = [(5, 10), (9, 23), (17, 52)][size.clamp(2, 8).ilog2() as usize - 1];
    let sign = if number.is_sign_negative() { "-" } else { "" };
    if number.is_nan() {
        return format!("{sign}nan({:#x})", bits & ((1 << mantissa_bits) - 1));
    }
    let scientific = format!("{number:.*e}", digits as usize - 1);
    let Some((mantissa, Ok(exponent))) = scientific.split_once('e').map(|(m, e)| (m, e.parse::<i32>())) else {
        return format!("{sign}inf");
    };
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text.to_owned() }
    };
    if (-4..digits).contains(&exponent) {
        trimmed(&format!("{number:.*}", (digits - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trimmed(mantissa))
    }
}

fn escaped(byte: u8, quote: u8) -> String {
    match byte {
        b'\n' => "\\n".into(),
        b'\t' => "\\t".into(),
        _ if byte == quote || byte == b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    }
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.iter().map(|&byte| escaped(byte, b'"')).collect::<String>())
}

fn is_character(ty: &Type) -> bool {
    ty.name.trim_start_matches("const ") == "char"
}

impl Scope<'_> {
    /// As `print` shows it.
    pub fn show(&self, value: &Value, format: Option<char>) -> Result<String> {
        let text = self.text(value, format, &Cell::new(MOST_SCALARS))?;
        Ok(match &value.ty.kind {
            Kind::Pointer { to, .. } if is_character(&to.get()) => text,
            Kind::Pointer { .. } | Kind::Code if format.is_none() && !value.is_missing() => {
                format!("({}) {text}", value.ty.name)
            }
            _ => text,
        })
    }

    /// As a part of something else, which an error does not end.
    pub fn brief(&self, value: &Value, format: Option<char>) -> String {
        self.text(value, format, &Cell::new(MOST_SCALARS)).unwrap_or_else(|error| format!("<error: {error}>"))
    }

    /// The text up to a zero byte, and how many bytes it takes.
    pub fn string_at(&self, space: Space, address: u64) -> Result<(String, u64)> {
        let mut bytes = Vec::new();
        while bytes.len() < MOST_ELEMENTS {
            let source = super::Source::Memory(space, address.wrapping_add(bytes.len() as u64));
            match self.bits(&Value::new(Type::integer(1, false), source)) {
                Ok(0) => return Ok((quoted(&bytes), bytes.len() as u64 + 1)),
                Ok(byte) => bytes.push(byte as u8),
                Err(error) if bytes.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok((quoted(&bytes) + "...", bytes.len() as u64))
    }

    fn text(&self, value: &Value, format: Option<char>, budget: &Cell<usize>) -> Result<String> {
        let is_partly_missing = value.pieces.iter().any(|piece| matches!(piece.source, super::Source::Missing));
        budget.set(budget.get().saturating_sub(1));
        Ok(match &value.ty.kind {
            _ if value.is_missing() => "<optimized out>".into(),
            Kind::Void => "void".into(),
            Kind::Array { element, count, .. } if is_character(element) && format.is_none() && !is_partly_missing => {
                let shown = (*count).min(MOST_ELEMENTS as u64);
                let bytes = self.bytes(&value.part(0, Type::array(element.clone(), shown)))?;
                let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                quoted(&bytes[..length]) + if shown < *count { "..." } else { "" }
            }
            Kind::Array { element, count, is_lanes, .. } => {
                self.elements(value, element, *count, *is_lanes, format, budget)?
            }
            Kind::Struct(members) => {
                let mut parts = Vec::new();
                for member in members.iter().take_while(|_| budget.get() > 0) {
                    let text = self.text(&self.field(value, member), format, budget)?;
                    parts.push(member.name.as_ref().map_or(text.clone(), |name| format!("{name} = {text}")));
                }
                format!("{{{}}}", parts.join(", "))
            }
            _ if is_partly_missing => "<optimized out>".into(),
            _ => self.scalar(&value.ty, self.bits(value)?, format),
        })
    }

    fn elements(
        &self,
        array: &Value,
        element: &Arc<Type>,
        count: u64,
        is_lanes: bool,
        format: Option<char>,
        budget: &Cell<usize>,
    ) -> Result<String> {
        let (mut runs, mut shown, mut index) = (Vec::<(String, usize)>::new(), 0, 0);
        while index < count && budget.get() > 0 {
            let text = self.text(&array.part(index.wrapping_mul(element.size), element.clone()), format, budget)?;
            match runs.last_mut() {
                Some((last, repeats)) if *last == text => {
                    *repeats += 1;
                    shown += usize::from(*repeats <= REPEATS);
                }
                _ if shown >= MOST_ELEMENTS && !is_lanes => break,
                _ => {
                    runs.push((text, 1));
                    shown += 1;
                }
            }
            index += 1;
        }
        let run = |(text, repeats): (String, usize)| match repeats {
            REPEATS.. => format!("{text} <repeats {repeats} times>"),
            _ => vec![text; repeats].join(", "),
        };
        let parts: Vec<_> = runs.into_iter().map(run).collect();
        Ok(format!("{{{}{}}}", parts.join(", "), if index < count { "..." } else { "" }))
    }

    /// Unlike gdb's, `/x` shows a float's bits, and `/f` reads an integer's bits as a float: registers have no type.
    pub fn scalar(&self, ty: &Type, bits: u128, format: Option<char>) -> String {
        let as_type = |ty: &Type| Number::of_bits(ty, bits).unwrap_or(Number::Integer(0));
        let (number, is_float) = (as_type(ty), matches!(ty.kind, Kind::Float));
        let character = |number: i128| format!("{number} '{}'", escaped(number as u8, b'\''));
        match (format, &ty.kind) {
            (Some('x'), _) => format!("{bits:#x}"),
            (Some('z'), _) => format!("{bits:#0width$x}", width = 2 + 2 * ty.size.min(16) as usize),
            (Some('o'), _) => format!("{}{bits:o}", if bits == 0 { "" } else { "0" }),
            (Some('t'), _) => format!("{bits:b}"),
            (Some('d' | 'u'), Kind::Float) => number.integer().to_string(),
            (Some('d'), _) => as_type(&Type::integer(ty.size, true)).integer().to_string(),
            (Some('u'), _) => bits.to_string(),
            (Some('c'), _) => character((number.integer() as i8).into()),
            (Some('a'), _) | (_, Kind::Code) => address_label(self.inferior, bits as u64),
            (Some('f'), _) if !is_float && matches!(ty.size, 2 | 4 | 8) => {
                self.scalar(&Type::float(ty.size), bits, None)
            }
            (_, Kind::Float) => float_text(number.float(), ty.size, bits),
            (_, Kind::Bool) if bits < 2 => (bits == 1).to_string(),
            (_, Kind::Enum(names)) => {
                let named = names.iter().find(|(own, _)| i128::from(*own) == number.integer() || *own as u128 == bits);
                named.map_or(number.integer().to_string(), |(_, name)| name.clone())
            }
            (_, Kind::Pointer { to, space, .. }) => {
                let text = is_character(&to.get()).then(|| self.string_at(*space, bits as u64).ok()).flatten();
                let label = if *space == Space::Global {
                    address_label(self.inferior, bits as u64)
                } else {
                    format!("{space}{bits:#x}")
                };
                text.map_or(label.clone(), |(text, _)| format!("{label} {text}"))
            }
            (_, Kind::Integer { .. }) if ty.size == 1 => character(number.integer()),
            _ => number.integer().to_string(),
        }
    }
}
