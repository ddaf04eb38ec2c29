//! Where printed text goes: by default to the process's own streams, byte for byte.
//!
//! A terminal gets no control characters from a kernel, since a stray store can put anything into a print buffer.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetrap_print::Stream;
use wavetrap_report::{Style, clean_keeping};

/// Takes the place of the standard streams.
pub trait Output: Send {
    fn write(&mut self, stream: Stream, text: &[u8]) -> io::Result<()>;
}

// These are static because the streams are the process's. A printer with an `Output` never touches them.
static HAS_PRINTED: AtomicBool = AtomicBool::new(false);
static IS_MID_LINE: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    #[link_name = "stdout"]
    static C_STDOUT: *mut libc::FILE;
}

/// Whether a kernel's text has reached a terminal. A progress line would overwrite it.
pub fn has_printed() -> bool {
    HAS_PRINTED.load(Relaxed)
}

/// Ends a line that a kernel left open on standard output, so that ours starts at the margin.
pub fn end_line() {
    if IS_MID_LINE.swap(false, Relaxed) {
        let _ = writeln!(io::stdout());
    }
}

pub(super) fn style(stream: Stream) -> Style {
    if stream == Stream::Out { Style::of(&io::stdout()) } else { Style::of(&io::stderr()) }
}

/// `is_host` is false inside a user's program.
pub(super) fn write(stream: Stream, text: &[u8], is_ours: bool, is_host: bool) -> io::Result<()> {
    let is_terminal = if stream == Stream::Out { io::stdout().is_terminal() } else { io::stderr().is_terminal() };
    if !is_host {
        // SAFETY: the C library's stream is always valid, and locks itself.
        unsafe { libc::fflush(C_STDOUT) };
    } else if is_terminal && !HAS_PRINTED.swap(true, Relaxed) && io::stderr().is_terminal() {
        // There may be a progress line.
        io::stderr().write_all(b"\r\x1b[K")?;
    }
    let harmless =
        (is_terminal && !is_ours).then(|| clean_keeping(&['\n', '\r', '\t'], &String::from_utf8_lossy(text)));
    let text = harmless.as_ref().map_or(text, String::as_bytes);
    if stream == Stream::Error {
        return io::stderr().write_all(text);
    }
    if is_ours {
        end_line();
    }
    IS_MID_LINE.store(!text.ends_with(b"\n"), Relaxed);
    let mut out = io::stdout().lock();
    out.write_all(text).and_then(|()| out.flush())
}
