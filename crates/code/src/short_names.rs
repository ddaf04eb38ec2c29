//! Short forms of long kernel names, which can be read and still select their kernel.
//!
//! Templates and generators make names of thousands of characters. A short form keeps the start of such a name, leaves
//! out parameters, namespaces and inner template arguments, and ends in a tag such as `@1c2f09ab`: a checksum of the whole name.

use std::borrow::Cow;

use crate::{bare_name, demangle};

/// Names up to this many characters are shown whole.
const LONGEST_WHOLE: usize = 160;
/// Without the tag.
const LONGEST_ABRIDGED: usize = 100;
const GAP: &str = "...";
const TAG_DIGITS: usize = 8;

pub fn is_long_name(name: &str) -> bool {
    name.chars().nth(LONGEST_WHOLE).is_some()
}

/// The name itself, unless it is long.
pub fn short_name(name: &str) -> Cow<'_, str> {
    if !is_long_name(name) {
        return Cow::Borrowed(name);
    }
    Cow::Owned(format!("{}@{:0TAG_DIGITS$x}", abridged(name, LONGEST_ABRIDGED), checksum(name)))
}

/// Whether `text` ends in the tag of this symbol's name, in any of the spellings that are shown.
pub fn has_tag_of(text: &str, symbol: &str) -> bool {
    let digits = text.rsplit_once('@').map(|(_, digits)| digits).filter(|digits| digits.len() == TAG_DIGITS);
    let Some(tag) = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) else { return false };
    checksum(symbol) == tag || checksum(&demangle(symbol)) == tag || checksum(&bare_name(symbol)) == tag
}

fn checksum(name: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    sum.update(name.as_bytes());
    sum.sum()
}

/// As much of a name as fits into `most` characters, with dots for what is left out. It has no tag.
pub fn abridged(name: &str, most: usize) -> Cow<'_, str> {
    /// Deeper arguments never fit.
    const DEEPEST: usize = 4;
    let fits = |text: &str| text.chars().nth(most).is_none();
    if fits(name) {
        return Cow::Borrowed(name);
    }
    let name = without_parameters(name.strip_prefix("void ").unwrap_or(name));
    if fits(name) {
        return Cow::Borrowed(name);
    }
    let name = &without_scopes(name);
    let fitting = (1..=DEEPEST).rev().map(|depth| up_to_depth(name, depth)).find(|text| fits(text));
    Cow::Owned(fitting.unwrap_or_else(|| {
        let start: String = up_to_depth(name, 1).chars().take(most.saturating_sub(GAP.len())).collect();
        start + GAP
    }))
}

fn without_parameters(name: &str) -> &str {
    if !name.ends_with(')') {
        return name;
    }
    let mut depth = 0;
    let opening = name.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    opening.filter(|&index| index > 0).map_or(name, |index| &name[..index])
}

/// `scan<pair<int>::first>` for `lib::scan<std::pair<int>::first>`.
fn without_scopes(name: &str) -> String {
    let mut text = String::new();
    for (index, part) in name.split("::").enumerate() {
        let before_scope = text.trim_end_matches(|character: char| character.is_alphanumeric() || character == '_');
        if before_scope.len() < text.len() {
            text.truncate(before_scope.len());
        } else if index > 0 {
            text.push_str("::");
        }
        text.push_str(part);
    }
    text
}

/// Keeps this many levels of template arguments.
fn up_to_depth(name: &str, kept: usize) -> String {
    let mut text = String::new();
    let mut depth = 0usize;
    for character in name.chars() {
        if character == '>' {
            depth = depth.saturating_sub(1);
        }
        if depth <= kept {
            text.push(character);
        }
        if character == '<' {
            depth += 1;
            if depth == kept + 1 {
                text.push_str(GAP);
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_go_first_then_namespaces_and_then_inner_arguments() {
        let name = "void lib::scan<lib::config<int, pair<a, b>::first>, 32>(float const*, void (*)(int))";
        assert_eq!(abridged(name, 100), name);
        assert_eq!(abridged(name, 50), "lib::scan<lib::config<int, pair<a, b>::first>, 32>");
        assert_eq!(abridged(name, 40), "scan<config<int, pair<a, b>::first>, 32>");
        assert_eq!(abridged(name, 39), "scan<config<int, pair<...>::first>, 32>");
        assert_eq!(abridged(name, 30), "scan<config<...>, 32>");
        assert_eq!(abridged(name, 14), "scan<config...");
    }

    #[test]
    fn names_that_differ_only_at_their_end_keep_apart() {
        let [first, second] = ["1", "2"].map(|end| format!("Cijk_{}{end}", "MT64x64_".repeat(80)));
        let short = short_name(&first);
        assert!(short.starts_with("Cijk_MT64x64_") && short.len() == LONGEST_ABRIDGED + 1 + TAG_DIGITS, "{short}");
        assert!(has_tag_of(&short, &first) && !has_tag_of(&short, &second));
        assert!(has_tag_of(&short[LONGEST_ABRIDGED..], &first));
        assert_eq!(short_name("scale(int*, int)"), "scale(int*, int)");
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_cut_to_size(name in "[a:<>()é ,]{0,300}", most in 3..120usize) {
            proptest::prop_assert!(abridged(&name, most).chars().count() <= most);
        }
    }
}
