//! Small pieces of parsing that the readers share. Those that take a number also give the text after it.

use std::str::FromStr;

const NO_DIGIT: u8 = 0xff;

static DIGITS: [u8; 256] = {
    let mut digits = [NO_DIGIT; 256];
    let mut value = 0;
    while value < 16 {
        digits[b"0123456789abcdef"[value] as usize] = value as u8;
        digits[b"0123456789ABCDEF"[value] as usize] = value as u8;
        value += 1;
    }
    digits
};

/// Exactly eight hex digits. Fewer mean that the text was cut.
pub fn word(digits: &[u8]) -> Option<u32> {
    let digits: &[u8; 8] = digits.try_into().ok()?;
    let mut word = 0;
    let mut all = 0;
    for &byte in digits {
        let digit = DIGITS[usize::from(byte)];
        word = word << 4 | u32::from(digit);
        all |= digit;
    }
    (all < 16).then_some(word)
}

/// Appends every run of exactly eight hex digits, and passes over lane numbers and punctuation.
pub fn words(text: &str, words: &mut Vec<u32>) {
    let mut rest = text.as_bytes();
    while let Some(start) = rest.iter().position(u8::is_ascii_hexdigit) {
        rest = &rest[start..];
        let whole = rest.get(..8).and_then(word).filter(|_| !rest.get(8).is_some_and(u8::is_ascii_hexdigit));
        words.extend(whole);
        rest =
            &rest[if whole.is_some() { 8 } else { rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count() }..];
    }
}

/// With or without `0x`.
pub fn leading_hex(text: &str) -> Option<(u64, &str)> {
    let text = text.strip_prefix("0x").unwrap_or(text);
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_hexdigit).count());
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

pub fn leading_decimal<T: FromStr>(text: &str) -> Option<(T, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}

/// What follows the first `key`, and any spaces, colons and equals signs after it.
pub fn after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    Some(text.split_once(key)?.1.trim_start_matches([' ', '\t', ':', '=']))
}

pub fn hex_after(text: &str, key: &str) -> Option<u64> {
    Some(leading_hex(after(text, key)?)?.0)
}

pub fn decimal_after<T: FromStr>(text: &str, key: &str) -> Option<T> {
    Some(leading_decimal(after(text, key)?)?.0)
}

pub fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

/// The `name: value` pairs of a line. A bar may stand between them.
pub fn cells(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut words = line.split_ascii_whitespace();
    std::iter::from_fn(move || Some((words.find(|&word| word != "|")?.strip_suffix(':')?, words.next()?)))
}

/// With single spaces, so that tabs and padding make no difference.
pub fn squeezed(text: &str) -> String {
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first `gfx90a` or the like.
pub fn processor(text: &str) -> Option<&str> {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.find(|word| word.len() >= 6 && wavetrap_model::Family::from_name(word).is_some())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_words_count() {
        let mut words = Vec::new();
        super::words("[0] 0000000A [10] 0xdeadbeef, 123456789 1234567", &mut words);
        assert_eq!(words, [10, 0xdead_beef]);
    }
}
