//! Takes off a line what terminals, loggers, job launchers and mail added to it.
//!
//! Prefixes of a form that no dump has are taken off at once. Doubtful ones go only if no reader knows the line.

use std::borrow::Cow;

use crate::scan::leading_decimal;

/// Without colour codes, and with plain spaces for those that web pages put in.
pub fn clean(raw: &[u8]) -> Cow<'_, str> {
    if raw.is_ascii()
        && memchr::memchr2(0x1b, 0, raw).is_none()
        && let Ok(text) = str::from_utf8(raw)
    {
        return Cow::Borrowed(text);
    }
    let text = String::from_utf8_lossy(raw);
    let mut cleaned = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match c {
            '\x1b' | '␛' => match characters.next() {
                Some('[') => drop(characters.find(|c| ('@'..='~').contains(c))),
                Some(']') => drop(characters.find(|c| matches!(c, '\x07' | '\\'))),
                Some('(') => drop(characters.next()),
                _ => {}
            },
            '\0' | '\u{feff}' | '\u{200b}' => {}
            c if !c.is_ascii() && c.is_whitespace() => cleaned.push(' '),
            c => cleaned.push(c),
        }
    }
    Cow::Owned(cleaned)
}

/// Takes off quoting, time stamps and a rank's label, in any order. Gives the rank and the rest, trimmed.
pub fn peel(line: &str) -> (Option<u32>, &str) {
    let mut rank = None;
    let mut line = line.trim_ascii_end();
    loop {
        line = &line[line.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'>')).count()..];
        if let Some(rest) = after_time_stamp(line) {
            line = after_journal_tag(rest).unwrap_or(rest);
        } else if let Some(rest) = after_process_tag(line) {
            line = rest;
        } else if let Some((label, rest)) = rank_label(line).filter(|_| rank.is_none()) {
            rank = Some(label);
            line = rest;
        } else {
            return (rank, line);
        }
    }
}

/// A rule or a Markdown fence says nothing either.
pub fn is_blank(line: &str) -> bool {
    line.bytes().all(|byte| matches!(byte, b'-' | b'=' | b'.' | b'~' | b'`'))
        || line.strip_prefix("```").is_some_and(|language| language.len() < 16 && !language.contains(' '))
}

fn after_time_stamp(line: &str) -> Option<&str> {
    let is_seconds = |text: &str| {
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        text.trim_start_matches([' ', '+'])
            .split_once(['.', ','])
            .is_some_and(|(whole, rest)| is_digits(whole) && is_digits(rest) && rest.len() > 2)
    };
    let start = &line.as_bytes()[..line.len().min(44)];
    if line.starts_with('[') {
        let end = memchr::memchr(b']', start)?;
        return (is_seconds(&line[1..end]) || clock_end(&start[..end]).is_some())
            .then(|| line[end + 1..].trim_start_matches(':'));
    }
    let word_end = |from: usize| line[from..].find([' ', '\t']).map_or(line.len(), |length| from + length);
    let Some(clock) = clock_end(start) else {
        let end = line.starts_with(|c: char| c.is_ascii_digit()).then(|| word_end(0))?;
        return is_seconds(line[..end].trim_end_matches(':')).then(|| &line[end..]);
    };
    // Only a date stands before the clock: numbers, and the short names of a month and a day in any language.
    let is_of_a_date =
        |word: &str| word.chars().filter(|c| c.is_alphabetic()).count() <= 5 && !word.contains(['=', '(']);
    line[..clock].split_whitespace().all(is_of_a_date).then(|| &line[word_end(clock)..])
}

/// `host kernel:` or `host program[12]:`.
fn after_journal_tag(line: &str) -> Option<&str> {
    let (tags, rest) = line.split_once(':')?;
    let (_host, program) = tags.trim_ascii_start().split_once(' ')?;
    let has_pid = program
        .strip_suffix(']')
        .and_then(|program| program.split_once('['))
        .is_some_and(|(name, pid)| !name.contains(' ') && pid.parse::<u32>().is_ok());
    (program == "kernel" || has_pid).then_some(rest)
}

/// `(Worker pid=7)` from Ray and vLLM, or `web_1  |` from Docker Compose.
fn after_process_tag(line: &str) -> Option<&str> {
    if line.starts_with('(') {
        return line.split_once(')').filter(|(tag, _)| tag.contains("pid=")).map(|(_, rest)| rest);
    }
    let name = line.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')).count();
    line[name..].strip_prefix(' ')?.trim_ascii_start().strip_prefix('|')
}

/// Where the first `hh:mm:ss` ends. A PCI address, `0000:03:00.0`, has none.
fn clock_end(text: &[u8]) -> Option<usize> {
    let colon = memchr::memchr(b':', text)?;
    let hour_digits = text[..colon].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let is_clock = matches!(text[colon..], [_, b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'6', b'0'..=b'9', ..]);
    (is_clock && matches!(hour_digits, 1 | 2)).then_some(colon + 6)
}

/// `3: ` from Slurm, `[3] ` from MPICH, `[1,3]<stdout>:` from Open MPI, and `[rank3]:` or `[default3]:` from PyTorch.
fn rank_label(line: &str) -> Option<(u32, &str)> {
    let Some(inner) = line.strip_prefix('[') else {
        let (rank, rest) = leading_decimal(line)?;
        return Some((rank, rest.strip_prefix(':').filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))?));
    };
    let named = ["rank ", "rank", "Rank ", "default"].iter().find_map(|word| inner.strip_prefix(word));
    let (first, rest) = leading_decimal(named.unwrap_or(inner))?;
    if let Some((rank, rest)) = rest.strip_prefix(',').and_then(leading_decimal) {
        return Some((rank, rest.strip_prefix("]<std")?.split_once(">:")?.1));
    }
    let rest = rest.strip_prefix(']')?.trim_start_matches(':');
    // `[123] = { ... }` is a row of VGPRs.
    (!rest.trim_ascii_start().starts_with("= ")).then_some((first, rest))
}

/// Takes off one prefix that might also be content: `[tag]`, `(tag)`, `host program:` or `12:`.
pub fn peel_doubtful(line: &str) -> Option<&str> {
    let rest = match line.as_bytes().first()? {
        b'[' => line.split_once(']')?.1,
        b'(' => line.split_once(')')?.1,
        b'|' | b'#' | b'+' | b'`' => &line[1..],
        _ => {
            let end = line.bytes().take(80).position(|byte| matches!(byte, b':' | b'|'))?;
            Some(&line[end + 1..]).filter(|_| line[..end].split_ascii_whitespace().count() <= 4)?
        }
    };
    Some(peel(rest.trim_start_matches(':').trim_end_matches('`')).1)
}

/// From a file name such as `rank3.log` or `job/rank_03/stderr`.
pub fn rank_in_name(name: &str) -> Option<u32> {
    let name = name.to_ascii_lowercase();
    name.rsplit("rank")
        .take(name.matches("rank").count())
        .find_map(|rest| Some(leading_decimal(rest.trim_start_matches(['-', '_', '.']))?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_come_off_in_any_order() {
        for (prefix, rank) in [
            ("> > ", None),
            ("[ 2628.405465] ", None),
            ("[Mon Jan  6 14:37:38 2025] ", None),
            ("2025-01-06T14:37:38.1234567Z ", None),
            ("2025-01-06 14:37:38,123 ", None),
            ("1月 06 14:37:38 ", None),
            ("1736174258.123456 ", None),
            (" 12: ", Some(12)),
            ("> 14:37:38 [rank3]: ", Some(3)),
            ("[1,5]<stderr>:[1.250] ", Some(5)),
            ("[7] ", Some(7)),
        ] {
            assert_eq!(peel(&format!("{prefix}wave_1: pc=0x10 ")), (rank, "wave_1: pc=0x10"), "{prefix}");
        }
    }

    #[test]
    fn content_that_looks_like_a_prefix_stays() {
        for line in
            ["[123] = { 0 }", "[   0..   3] = { 0 }", "amdgpu 0000:03:00.0: x", "0x0020: 1", "0 0 6 0 3 08010100"]
        {
            assert_eq!(peel(line), (None, line));
        }
    }

    #[test]
    fn colour_and_web_spaces_go() {
        assert_eq!(clean("\x1b[01;34ms0\x1b[0m:\u{a0}1\x1b[K".as_bytes()), "s0: 1");
    }
}
