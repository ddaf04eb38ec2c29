//! Values as text, in gdb's forms.

use std::cell::Cell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Scope;
use crate::error::Result;
use crate::inferior::Inferior;
use crate::space::Space;
use crate::symbols::{Kind, Member, Number, Shape, Source, Type, Value};

/// gdb's `set print` settings.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PrintStyle {
    pub elements: usize,
    /// Longer runs of one value are counted.
    pub repeats: usize,
    /// Each member gets a line.
    pub is_pretty: bool,
    /// For integers, where no format is given.
    pub is_hexadecimal: bool,
}

impl Default for PrintStyle {
    fn default() -> PrintStyle {
        PrintStyle { elements: 200, repeats: 10, is_pretty: false, is_hexadecimal: false }
    }
}

/// How one value is being printed.
#[derive(Clone, Copy)]
struct Printing<'a> {
    format: Option<char>,
    /// Scalars that may yet be read.
    budget: &'a Cell<usize>,
    /// Of structures, if they are to be indented.
    depth: Option<usize>,
}

/// Of one value in all, however its arrays are nested.
const MOST_SCALARS: usize = 1 << 16;

/// An address, with the symbol that it is in.
pub fn address_label(inferior: &dyn Inferior, address: u64) -> String {
    // The compiler's names for string literals begin with a dot.
    match inferior.module_at(address).and_then(|it| it.symbol_at(address)).filter(|(name, _)| !name.starts_with('.')) {
        Some((name, range)) if range.start == address => format!("{address:#x} <{name}>"),
        Some((name, range)) => format!("{address:#x} <{name}+{}>", address - range.start),
        None => format!("{address:#x}"),
    }
}

/// With enough digits to tell all values of this type apart.
fn float_text(number: f64, ty: &Type, bits: u128) -> String {
    let (digits, mantissa_bits) = match ty.kind {
        Kind::Float { is_brain: true } => (4, 7),
        _ => [(5, 10), (9, 23), (17, 52)][ty.size.clamp(2, 8).ilog2() as usize - 1],
    };
    if number.is_nan() {
        let sign = if number.is_sign_negative() { "-" } else { "" };
        return format!("{sign}nan({:#x})", bits & ((1 << mantissa_bits) - 1));
    }
    let text = wavetrap_print::format_slots(format!("%.{digits}g").as_bytes(), &number.to_le_bytes());
    String::from_utf8_lossy(&text).into_owned()
}

/// An enumerator's name, or as in gdb the flags that make up the number.
fn enumerated(names: &[(i64, String)], number: i128, bits: u128) -> String {
    if let Some((_, name)) = names.iter().find(|(own, _)| i128::from(*own) == number || *own as u64 as u128 == bits) {
        return name.clone();
    }
    if number <= 0 || names.is_empty() || names.iter().any(|(own, _)| *own < 0 || own.count_ones() > 1) {
        return number.to_string();
    }
    let set = || names.iter().filter(|(own, _)| i128::from(*own) & number != 0);
    let left = set().fold(number, |left, (own, _)| left & !i128::from(*own));
    let parts = set().map(|(_, name)| name.clone()).chain((left != 0).then(|| format!("unknown: {left:#x}")));
    format!("({})", parts.collect::<Vec<_>>().join(" | "))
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
        let depth = self.memo.style.is_pretty.then_some(0);
        let text = self.text(value, Printing { format, budget: &Cell::new(MOST_SCALARS), depth })?;
        Ok(match &value.ty.kind {
            _ if format.is_some() || value.is_missing() => text,
            Kind::Pointer { to, .. } if is_character(&to.get()) => text,
            Kind::Code if !value.ty.name.contains("(*)") => format!("{{{}}} {text}", value.ty.name),
            Kind::Pointer { .. } | Kind::Code => format!("({}) {text}", value.ty.name),
            _ => text,
        })
    }

    /// On one line, as a part of something else, which an error does not end.
    pub fn brief(&self, value: &Value, format: Option<char>) -> String {
        let text = self.text(value, Printing { format, budget: &Cell::new(MOST_SCALARS), depth: None });
        text.unwrap_or_else(|error| format!("<error: {error}>"))
    }

    pub fn label(&self, space: Space, address: u64) -> String {
        if space == Space::Global { address_label(self.inferior, address) } else { format!("{space}{address:#x}") }
    }

    /// At most `most` bytes up to a zero, and whether that came.
    pub fn c_string(&self, space: Space, address: u64, most: usize) -> Result<(Vec<u8>, bool)> {
        let mut bytes = Vec::new();
        while bytes.len() < most.min(MOST_SCALARS) {
            let source = Source::Memory(space, address.wrapping_add(bytes.len() as u64));
            match self.bits(&Value::new(Type::integer(1, false), source)) {
                Ok(0) => return Ok((bytes, true)),
                Ok(byte) => bytes.push(byte as u8),
                Err(error) if bytes.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok((bytes, false))
    }

    /// The text up to a zero byte, in quotes, and how many bytes it takes.
    pub fn string_at(&self, space: Space, address: u64) -> Result<(String, u64)> {
        let (bytes, has_ended) = self.c_string(space, address, self.memo.style.elements)?;
        Ok((quoted(&bytes) + if has_ended { "" } else { "..." }, bytes.len() as u64 + u64::from(has_ended)))
    }

    fn text(&self, value: &Value, printing: Printing) -> Result<String> {
        let Printing { format, budget, .. } = printing;
        let is_partly_missing = value.pieces.iter().any(|piece| matches!(piece.source, Source::Missing));
        budget.set(budget.get().saturating_sub(1));
        Ok(match &value.ty.kind {
            _ if value.is_missing() => "<optimized out>".into(),
            Kind::Void => "void".into(),
            Kind::Dynamic(..) => "<optimized out>".into(),
            Kind::Absent(word) => format!("<not {word}>"),
            // As in gdb, an array of unknown size is its address.
            Kind::Array { count: 0, shape: Shape::Plain, .. } if value.address().is_some() => {
                self.text(&self.decayed(value.clone()), printing)?
            }
            Kind::Array { element, count, shape: shape @ (Shape::Plain | Shape::Text) }
                if is_character(element) && format.is_none() && !is_partly_missing =>
            {
                let shown = (*count).min(self.memo.style.elements as u64);
                let bytes = self.bytes(&value.part(0, Type::array(element.clone(), shown)))?;
                let text = quoted(&bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]);
                let text = if *shape == Shape::Text { format!("'{}'", &text[1..text.len() - 1]) } else { text };
                text + if shown < *count { "..." } else { "" }
            }
            Kind::Array { element, count, shape } => self.elements(value, element, *count, *shape, printing)?,
            Kind::Struct(members) => self.members(value, members, printing)?,
            _ if is_partly_missing => "<optimized out>".into(),
            Kind::Pointer { is_reference: true, to, .. } => {
                let address = self.scalar(&Type::integer(value.ty.size, false), self.bits(value)?, Some('x'));
                // A structure may refer to its own kind.
                match to.get().kind {
                    Kind::Struct(_) | Kind::Pointer { is_reference: true, .. } if budget.get() + 1 < MOST_SCALARS => {
                        format!("@{address}")
                    }
                    _ => {
                        let referent = self.dereference(value.clone()).and_then(|it| self.text(&it, printing));
                        format!("@{address}: {}", referent.unwrap_or_else(|error| format!("<error: {error}>")))
                    }
                }
            }
            _ => self.scalar(&value.ty, self.bits(value)?, format),
        })
    }

    fn members(&self, value: &Value, members: &[Member], printing: Printing) -> Result<String> {
        let inner = Printing { depth: printing.depth.map(|depth| depth + 1), ..printing };
        let mut parts = Vec::new();
        for member in members.iter().take_while(|_| printing.budget.get() > 0) {
            let text = self.text(&self.field(value, member), inner)?;
            parts.push(match &member.name {
                Some(name) => format!("{name} = {text}"),
                None if member.is_base => format!("<{}> = {text}", member.ty.name),
                None => text,
            });
        }
        Ok(match printing.depth.map(|depth| "  ".repeat(depth)) {
            _ if parts.is_empty() => "{<No data fields>}".into(),
            _ if value.ty.is_fortran() => format!("( {} )", parts.join(", ")),
            Some(indent) => format!("{{\n{indent}  {}\n{indent}}}", parts.join(&format!(",\n{indent}  "))),
            None => format!("{{{}}}", parts.join(", ")),
        })
    }

    fn elements(&self, array: &Value, element: &Arc<Type>, count: u64, shape: Shape, it: Printing) -> Result<String> {
        let PrintStyle { elements, repeats: most_repeats, .. } = self.memo.style;
        let mut runs = Vec::<(String, usize)>::new();
        let mut shown = 0;
        let mut index = 0;
        while index < count && it.budget.get() > 0 {
            let offset = index.wrapping_mul(shape.steps(element).1 as u64);
            let text = self.text(&array.part(offset, element.clone()), it)?;
            match runs.last_mut() {
                Some((last, repeats)) if *last == text && (*repeats >= most_repeats || shown < elements) => {
                    *repeats += 1;
                    shown += usize::from(*repeats <= most_repeats);
                }
                _ if shown >= elements && shape != Shape::Lanes => break,
                _ => {
                    runs.push((text, 1));
                    shown += 1;
                }
            }
            index += 1;
        }
        let (open, separator, close) = match (shape, &element.kind) {
            (Shape::Fortran { .. }, Kind::Array { shape: Shape::Fortran { .. }, .. }) => ('(', " ", ')'),
            (Shape::Fortran { .. }, _) => ('(', ", ", ')'),
            (Shape::Complex, _) => ('(', ",", ')'),
            _ => ('{', ", ", '}'),
        };
        let run = |(text, repeats): (String, usize)| match repeats > most_repeats {
            true => format!("{text} <repeats {repeats} times>"),
            false => vec![text; repeats].join(separator),
        };
        let parts: Vec<_> = runs.into_iter().map(run).collect();
        Ok(format!("{open}{}{}{close}", parts.join(separator), if index < count { "..." } else { "" }))
    }

    /// Unlike gdb's, `/x` shows a float's bits, and `/f` reads an integer's bits as a float: registers have no type.
    pub fn scalar(&self, ty: &Type, bits: u128, format: Option<char>) -> String {
        let as_type = |ty: &Type| Number::of_bits(ty, bits).unwrap_or(Number::Integer(0));
        let number = as_type(ty);
        let is_float = matches!(ty.kind, Kind::Float { .. });
        let character = |number: i128| format!("{number} '{}'", escaped(number as u8, b'\''));
        match (format, &ty.kind) {
            (Some('x'), _) => format!("{bits:#x}"),
            (Some('z'), _) => format!("{bits:#0width$x}", width = 2 + 2 * ty.size.min(16) as usize),
            (Some('o'), _) => format!("{}{bits:o}", if bits == 0 { "" } else { "0" }),
            (Some('t'), _) => format!("{bits:b}"),
            (Some('d' | 'u'), Kind::Float { .. }) => number.integer().to_string(),
            (Some('d'), _) => as_type(&Type::integer(ty.size, true)).integer().to_string(),
            (Some('u'), _) => bits.to_string(),
            (Some('c'), Kind::Integer { is_signed: false }) => character((number.integer() as u8).into()),
            (Some('c'), _) => character((number.integer() as i8).into()),
            (Some('a'), _) | (_, Kind::Code) => address_label(self.inferior, bits as u64),
            (Some('f'), _) if !is_float && matches!(ty.size, 2 | 4 | 8) => {
                self.scalar(&Type::float(ty.size), bits, None)
            }
            (_, Kind::Float { .. }) => float_text(number.float(), ty, bits),
            (_, Kind::Bool) if ty.is_fortran() => if bits == 0 { ".FALSE." } else { ".TRUE." }.into(),
            (_, Kind::Bool) if bits < 2 => (bits == 1).to_string(),
            (_, Kind::Enum { names, .. }) => enumerated(names, number.integer(), bits),
            (_, Kind::Pointer { to, space, .. }) => {
                let text = is_character(&to.get()).then(|| self.string_at(*space, bits as u64).ok()).flatten();
                let label = self.label(*space, bits as u64);
                text.map_or(label.clone(), |(text, _)| format!("{label} {text}"))
            }
            (None, Kind::Integer { .. }) if self.memo.style.is_hexadecimal => format!("{bits:#x}"),
            (_, Kind::Integer { .. }) if ty.size == 1 && !ty.is_fortran() => character(number.integer()),
            _ => number.integer().to_string(),
        }
    }
}
