//! What every HTML page shares: escaping, the frame and the style sheet.
//!
//! A page is one file that loads nothing. Its content security policy holds it to that.

use std::fmt;
use std::io::{self, Write};

use crate::clean;

/// One line of text, for an element's content or a quoted attribute.
pub fn escape(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        clean(text).chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            c => fmt::Write::write_char(f, c),
        })
    })
}

/// A message, whose names in backticks are set as code. Backticks that do not pair up are the user's, and stay.
pub(crate) fn with_code_spans(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return escape(text).to_string();
    }
    let piece = |(index, piece)| {
        if index % 2 == 1 { format!("<code>{}</code>", escape(piece)) } else { escape(piece).to_string() }
    };
    text.split('`').enumerate().map(piece).collect()
}

/// A `<script type="application/json">` element, for the page's script to read by its `id`.
pub fn write_data(out: &mut dyn Write, id: &str, data: &impl serde::Serialize) -> io::Result<()> {
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    writeln!(out, "<script type=\"application/json\" id=\"{}\">{json}</script>", escape(id))
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Page<'a> {
    pub title: &'a str,
    /// Follows the shared style sheet, which has light and dark colours as variables, and the classes `card`, `muted`,
    /// `number`, `scroll`, `bad`, `warn` and `good`.
    pub style: &'a str,
    /// Runs after the body has been read.
    pub script: &'a str,
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write, body: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
        writeln!(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">")?;
        writeln!(out, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
        writeln!(out, "<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">")?;
        writeln!(out, "<title>{}</title>", escape(self.title))?;
        writeln!(out, "<style>\n{}{}</style>\n</head>\n<body>\n<main>", include_str!("page.css"), self.style)?;
        body(out)?;
        writeln!(out, "</main>\n<footer>wavetrap {}</footer>", env!("CARGO_PKG_VERSION"))?;
        if !self.script.is_empty() {
            writeln!(out, "<script>\n{}</script>", self.script)?;
        }
        writeln!(out, "</body>\n</html>")
    }
}
