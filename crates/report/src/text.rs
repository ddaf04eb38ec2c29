//! Terminal text: colour, and making users' text harmless.

use std::borrow::Cow;
use std::fmt;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::OnceLock;

static COLOURS: OnceLock<Colours> = OnceLock::new();

/// The value of `--color`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colours {
    Auto,
    Always,
    Never,
}

impl Colours {
    /// For all streams of this process. Only the first call counts.
    pub fn apply(self) {
        COLOURS.get_or_init(|| self);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub colour: bool,
}

/// What a piece of text is for. The colour follows from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Error,
    Warning,
    Good,
    Strong,
    /// Gutters and arrows.
    Margin,
    Faint,
    Value,
}

impl Style {
    pub const PLAIN: Style = Style { colour: false };
    pub const COLOUR: Style = Style { colour: true };

    /// Colour on a terminal only, unless the command line or the environment says otherwise.
    pub fn of(stream: &impl IsTerminal) -> Style {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let has = |name, value| std::env::var_os(name).is_some_and(|own| own == value);
        let colour = match COLOURS.get().unwrap_or(&Colours::Auto) {
            Colours::Always => true,
            Colours::Never => false,
            Colours::Auto if is_set("NO_COLOR") => false,
            Colours::Auto if is_set("CLICOLOR_FORCE") && !has("CLICOLOR_FORCE", "0") => true,
            Colours::Auto => stream.is_terminal() && !has("TERM", "dumb"),
        };
        Style { colour }
    }

    /// A width in the format applies to the text, not to the colour codes.
    pub fn paint(self, tone: Tone, text: impl fmt::Display) -> impl fmt::Display {
        let code = match tone {
            Tone::Plain => "",
            Tone::Error => "1;31",
            Tone::Warning => "1;33",
            Tone::Good => "1;32",
            Tone::Strong => "1",
            Tone::Margin => "1;34",
            Tone::Faint => "2",
            Tone::Value => "36",
        };
        fmt::from_fn(move |f| {
            if !self.colour || code.is_empty() {
                return text.fmt(f);
            }
            write!(f, "\x1b[{code}m")?;
            text.fmt(f)?;
            f.write_str("\x1b[0m")
        })
    }
}

/// Makes one line of someone else's text safe to print. Tabs and line ends become spaces; other control characters,
/// and those that reorder text, become U+FFFD.
pub fn clean(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let safe = |c| match c {
        '\t' | '\n' | '\r' => ' ',
        c if is_unsafe(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(safe).collect()
}

/// As [`clean`], for text of several lines. The characters of `layout`, such as tabs and line ends, are kept.
pub fn clean_keeping(layout: &[char], text: &str) -> String {
    let piece = |piece: &str| {
        let body = piece.trim_end_matches(layout);
        format!("{}{}", clean(body), &piece[body.len()..])
    };
    text.split_inclusive(layout).map(piece).collect()
}

/// Gives the long names that a sentence has in backquotes their short forms.
pub fn with_short_names(sentence: &str) -> String {
    // Commands and paths are quoted too.
    let is_name = |text: &str| !text.contains('/') && (text.contains(['<', '(']) || !text.contains(' '));
    let parts = sentence.split('`').enumerate().map(|(index, part)| {
        let is_quoted = index % 2 == 1;
        if is_quoted && is_name(part) { wavetrap_code::short_name(part) } else { Cow::Borrowed(part) }
    });
    parts.collect::<Vec<_>>().join("`")
}

/// A path as a compiler would print it: relative to the working directory if it lies below that.
pub fn short_path(path: &str) -> &str {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let below = here.and_then(|here| Path::new(path).strip_prefix(here).ok()?.to_str());
    below.unwrap_or(path).trim_start_matches("./")
}

/// Cleans the text and cuts it to `most` characters. Generated source lines and template names have no limit.
pub(crate) fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", clean(&text[..end])),
        None => clean(text).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_do_not_reach_the_terminal() {
        assert_eq!(clean("a\x1b[2J\tb\n\u{202e}é\u{9b}"), "a\u{fffd}[2J b \u{fffd}é\u{fffd}");
        assert_eq!(clean_keeping(&['\n', '\t'], "a\tb\x1b[2J\r\n\nc"), "a\tb\u{fffd}[2J \n\nc");
        assert_eq!(clipped("ééééé", 3), "ééé...");
    }

    #[test]
    fn a_width_counts_only_the_text() {
        assert_eq!(format!("{:>4}", Style::COLOUR.paint(Tone::Strong, "ab")), "\x1b[1m  ab\x1b[0m");
        assert_eq!(format!("{:>4}", Style::PLAIN.paint(Tone::Strong, "ab")), "  ab");
    }
}
