//! Values that the options of several commands take.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use wavetrap_session::launch::Argument;

pub const STANDARD_OUTPUT: &str = "/dev/stdout";

/// A file, or `-` for standard input.
pub fn input() -> impl TypedValueParser<Value = PathBuf> {
    file_or("/dev/stdin")
}

/// A file, or `-` for standard output.
pub fn output() -> impl TypedValueParser<Value = PathBuf> {
    file_or(STANDARD_OUTPUT)
}

fn file_or(stream: &'static str) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(move |path| if path == Path::new("-") { stream.into() } else { path })
}

/// Such as `4096`, `0x1000` or `4k`.
pub fn bytes(text: &str) -> Result<u32, &'static str> {
    let lower = text.trim().to_ascii_lowercase();
    let in_unit = |(name, unit): (&str, u64)| whole(lower.strip_suffix(name)?).ok()?.checked_mul(unit);
    let units = [("", 1), ("k", 1 << 10), ("kib", 1 << 10), ("m", 1 << 20), ("mib", 1 << 20)];
    let count = units.into_iter().find_map(in_unit).and_then(|count| count.try_into().ok());
    count.ok_or("write a number of bytes below 4 GiB, such as 4096, 0x1000 or 4k")
}

pub fn whole(text: &str) -> Result<u64, &'static str> {
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    number.map_err(|_| "write a whole number from 0 up, such as 7 or 0x1f")
}

pub fn is_negative_value(word: &str) -> bool {
    word.starts_with('-') && matches!(word.parse(), Ok(Argument::Value(_)))
}

/// Takes away the space that keeps a negative value from being read as an option.
pub fn unprotect(word: &str) -> Result<String, std::convert::Infallible> {
    Ok(word.strip_prefix(' ').filter(|rest| is_negative_value(rest)).unwrap_or(word).into())
}
