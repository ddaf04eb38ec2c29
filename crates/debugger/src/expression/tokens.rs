//! The words, numbers and symbols of an expression. Fortran's operators become C's.

use crate::error::{Result, fail};
use crate::symbols::{Number, Type, Value};

/// Longest first.
const SYMBOLS: [&str; 46] = [
    "<<=", ">>=", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
    "++", "--", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "=", "?", ":", "(", ")", "[", "]", ".",
    "@", "#", "{", "}", ",",
];
/// These are taken in any frame, since a condition is first read before its own frame exists.
const DOTTED: [(&str, Token); 11] = [
    (".and.", Token::Symbol("&&")),
    (".or.", Token::Symbol("||")),
    (".not.", Token::Symbol("!")),
    (".eq.", Token::Symbol("==")),
    (".ne.", Token::Symbol("!=")),
    (".lt.", Token::Symbol("<")),
    (".le.", Token::Symbol("<=")),
    (".gt.", Token::Symbol(">")),
    (".ge.", Token::Symbol(">=")),
    (".true.", Token::Word("true")),
    (".false.", Token::Word("false")),
];
const ONLY_IN_FORTRAN: [(&str, Token); 2] = [("%", Token::Symbol(".")), ("/=", Token::Symbol("!="))];

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(&'a str),
    Character(u8),
    /// What follows its opening quote.
    Text(&'a str),
    Symbol(&'static str),
}

fn begins(text: &str, with: &str) -> bool {
    text.get(..with.len()).is_some_and(|start| start.eq_ignore_ascii_case(with))
}

fn number_length(text: &str) -> usize {
    let ends = |&(at, c): &(usize, char)| {
        let is_sign = "+-".contains(c) && text[..at].ends_with(['e', 'E', 'd', 'D']) && !begins(text, "0x");
        let is_point = c == '.' && !DOTTED.iter().any(|(word, _)| begins(&text[at..], word));
        !(c.is_ascii_alphanumeric() || is_point || is_sign)
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}

/// With its `::`, and with template arguments if they make it the name of a type.
fn word_length(text: &str, is_type: &dyn Fn(&str) -> bool) -> usize {
    let mut length = 0;
    loop {
        let rest = text[length..].strip_prefix("::").unwrap_or(&text[length..]);
        length = text.len() - rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_$".contains(c)).len();
        if text[length..].starts_with('<') {
            let mut ends = text.match_indices('>').map(|(at, _)| at + 1).filter(|&end| end > length).take(16);
            length = ends.find(|&end| is_type(&text[..end])).unwrap_or(length);
        }
        if !text[length..].starts_with("::") {
            return length;
        }
    }
}

/// What stands between single quotes: a character, or as in gdb a name.
fn quoted(text: &str) -> Token<'_> {
    let escape = text.strip_prefix('\\').and_then(|code| match code {
        "n" => Some(b'\n'),
        "t" => Some(b'\t'),
        "r" => Some(b'\r'),
        "\\" => Some(b'\\'),
        _ => code.strip_prefix('x').map_or(u8::from_str_radix(code, 8), |hex| u8::from_str_radix(hex, 16)).ok(),
    });
    if let &[byte] = text.as_bytes() {
        Token::Character(byte)
    } else {
        escape.map_or(Token::Word(text), Token::Character)
    }
}

/// Each with the text from it on.
pub fn tokens<'a>(
    text: &'a str,
    is_fortran: bool,
    is_type: &dyn Fn(&str) -> bool,
) -> Result<Vec<(Token<'a>, &'a str)>> {
    let mut found = Vec::new();
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next() {
        let mut fortran = DOTTED.iter().chain(ONLY_IN_FORTRAN.iter().filter(|_| is_fortran));
        let (token, length) = if let Some((word, token)) = fortran.find(|(word, _)| begins(rest, word)) {
            (*token, word.len())
        } else if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            let length = number_length(rest);
            (Token::Number(&rest[..length]), length)
        } else if first.is_alphabetic() || "_$".contains(first) || rest.starts_with("::") {
            let length = word_length(rest, is_type);
            (Token::Word(&rest[..length]), length)
        } else if let Some((inner, _)) = rest.strip_prefix('\'').and_then(|quoted| quoted.split_once('\'')) {
            (quoted(inner), inner.len() + 2)
        } else if let Some(text) = rest.strip_prefix('"') {
            let after = unescaped(text, Some('"')).1.ok_or("Unterminated string in expression.")?;
            (Token::Text(text), rest.len() - after.len())
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            fail!("Invalid character '{first}' in expression.");
        };
        found.push((token, rest));
        rest = rest[length..].trim_start();
    }
    Ok(found)
}

/// The radix and the digits, unless it is a floating-point number. `text` is in lower case.
fn digits(text: &str) -> Option<(u32, &str)> {
    let digits = text.trim_end_matches(['u', 'l']);
    match digits.split_at_checked(2) {
        Some(("0x", digits)) => Some((16, digits)),
        Some(("0b", digits)) => Some((2, digits)),
        _ if text.contains(['.', 'd', 'e', 'f']) => None,
        _ => Some((if digits.starts_with('0') { 8 } else { 10 }, digits)),
    }
}

pub fn integer(text: &str) -> Option<u64> {
    digits(&text.to_ascii_lowercase()).and_then(|(radix, digits)| u64::from_str_radix(digits, radix).ok())
}

pub fn number(text: &str) -> Option<Value> {
    let text = text.to_ascii_lowercase();
    let Some((radix, _)) = digits(&text) else {
        let ty = Type::float(if text.ends_with('f') { 4 } else { 8 });
        return Some(Number::Float(text.trim_end_matches('f').replace('d', "e").parse().ok()?).to_value(ty));
    };
    let value = integer(&text)?;
    let fits = |&(size, is_signed): &(u64, bool)| {
        let is_allowed = if is_signed { !text.contains('u') } else { text.contains('u') || radix != 10 || size == 8 };
        is_allowed && (size == 8 || !text.contains('l')) && u128::from(value) >> (size * 8 - u64::from(is_signed)) == 0
    };
    let (size, is_signed) = [(4, true), (4, false), (8, true), (8, false)].into_iter().find(fits)?;
    Some(Value::of_bits(Type::integer(size, is_signed), value.into()))
}

/// With C's escapes replaced, up to `end`, and what follows that.
pub fn unescaped(text: &str, end: Option<char>) -> (String, Option<&str>) {
    let mut done = String::new();
    let mut rest = text.chars();
    while let Some(c) = rest.next() {
        match c {
            _ if Some(c) == end => return (done, Some(rest.as_str())),
            '\\' => done.extend(rest.next().map(|code| "nt".find(code).map_or(code, |at| ['\n', '\t'][at]))),
            _ => done.push(c),
        }
    }
    (done, None)
}
