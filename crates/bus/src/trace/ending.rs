//! Whether a VCD file was written to its end.
//!
//! The format has no trailer, and `wellen` reads most cut files without complaint. The only sign is the last line.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// How far back to look for the start of the last time step.
const TAIL_BYTES: u64 = 4 << 20;

pub(crate) enum Ending {
    Whole,
    /// There is no final line break.
    Open {
        /// The last line could be complete, as when an editor has dropped the break.
        is_plausible: bool,
        /// The length up to the last time step.
        whole_bytes: Option<u64>,
    },
}

pub(crate) fn of(file: &mut File) -> io::Result<Ending> {
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    let line = tail.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let words: Vec<_> = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
    let steps = tail.windows(2).enumerate().rev().filter(|(_, pair)| pair == b"\n#").map(|(at, _)| at + 1);
    let time_at = |at: usize| {
        let digits = tail[at + 1..].split(|byte| !byte.is_ascii_digit()).next()?;
        std::str::from_utf8(digits).ok()?.parse::<u64>().ok()
    };
    // The line is probably whole if an earlier one gave the same identifier the same kind of value.
    let is_known = |code: &[u8], is_scalar: bool| {
        tail[..tail.len() - line.len()].split(|&byte| byte == b'\n').rev().any(|earlier| {
            let value = earlier.trim_ascii().strip_suffix(code);
            value.is_some_and(|value| if is_scalar { value.len() == 1 } else { value.ends_with(b" ") })
        })
    };
    let is_plausible = match words[..] {
        [] | [.., b"$end"] => return Ok(Ending::Whole),
        [[b'#', ..]] => {
            let mut times = steps.clone().map(time_at);
            times.next().flatten() > times.next().flatten()
        }
        [[b'b' | b'B' | b'r' | b'R' | b's' | b'S', ..], code] => is_known(code, false),
        [[b'b' | b'B' | b'r' | b'R' | b's' | b'S' | b'$', ..]] => false,
        [[_, code @ ..]] => !code.is_empty() && is_known(code, true),
        _ => false,
    };
    Ok(Ending::Open { is_plausible, whole_bytes: steps.clone().next().map(|at| start + at as u64) })
}
