//! From a file's bytes to its lines: gzip, UTF-16, and any line ending.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use wavetrap_files::Gunzip;
use wavetrap_model::{MAX_SNAPSHOT_BYTES, Snapshot};

use crate::Error;

/// The longest real lines are demangled template names, of some tens of kilobytes. Longer ones are skipped.
const MAX_LINE_BYTES: usize = 1 << 20;
/// After unpacking.
const MAX_TEXT_BYTES: u64 = 16 << 30;

pub enum Input<'a> {
    Snapshot(Vec<u8>),
    /// As UTF-8, which need not be valid.
    Text(Box<dyn Read + 'a>),
}

const OTHER_FILES: [(&[u8], &str); 7] = [
    (b"\x7fELF", "an ELF file; give a code object or program with --code, and a core file unpacked and by its name"),
    (b"__CLANG_OFFLOAD_BUNDLE__", "GPU code; give it with --code, beside a dump"),
    (b"PK\x03\x04", "a zip archive; unpack it first"),
    (b"\xfd7zXZ", "packed with xz; use `xzcat FILE | wavetrap waves -`"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd; use `zstdcat FILE | wavetrap waves -`"),
    (b"BZh9", "packed with bzip2; use `bzcat FILE | wavetrap waves -`"),
    (b"LPKSHHRH", "a binary journal; use `journalctl --file FILE -k | wavetrap waves -`"),
];

impl<'a> Input<'a> {
    pub fn open(file: impl Read + 'a) -> Result<Input<'a>, Error> {
        let (mut start, mut file) = peek(Box::new(file))?;
        if start.starts_with(b"\x1f\x8b") {
            let damaged = |_| Error::NotText("a gzip file that is damaged from its start; copy it again");
            (start, file) = peek(Box::new(Gunzip::new(file, "use `zcat FILE | wavetrap waves -`"))).map_err(damaged)?;
        }
        if Snapshot::is_snapshot_file(&start) {
            let mut bytes = Vec::new();
            file.take(MAX_SNAPSHOT_BYTES).read_to_end(&mut bytes)?;
            return Ok(Input::Snapshot(bytes));
        }
        if let Some((_, what)) = OTHER_FILES.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(Error::NotText(what));
        }
        // A byte-order mark overrides this.
        let encoding = match start[..] {
            [1..=127, 0, 1..=127, 0, ..] => Some(encoding_rs::UTF_16LE),
            [0, 1..=127, 0, 1..=127, ..] => Some(encoding_rs::UTF_16BE),
            _ => None,
        };
        let text = DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(file);
        Ok(Input::Text(Box::new(text)))
    }
}

/// One in thirteen random bytes is a control character that no text has. Zeros do not count: a crash leaves them.
fn is_noise(buffer: &[u8]) -> bool {
    const SAMPLE: usize = 4096;
    let is_odd = |byte: &&u8| matches!(byte, 1..=6 | 14..=26 | 28..=31);
    buffer.get(..SAMPLE).is_some_and(|sample| sample.iter().filter(is_odd).count() > SAMPLE / 20)
}

/// The first bytes, and the whole file again.
fn peek<'a>(mut file: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    file.by_ref().take(32).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(file))))
}

#[derive(Default)]
pub struct Ending {
    pub overlong_lines: u64,
    /// Why the text ended early.
    pub damage: Option<io::Error>,
}

pub fn for_each_line(text: impl Read, mut take: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<Ending, Error> {
    /// A log that was open at a crash can hold pages of zeros. A device such as `/dev/zero` has no end of them.
    const MAX_BYTES_WITHOUT_A_BREAK: usize = 256 << 20;
    /// Some stray binary data in a log is no reason to give up.
    const MAX_NOISE_BYTES: usize = 16 << 20;
    let mut text = BufReader::with_capacity(1 << 18, text);
    let mut ending = Ending::default();
    let mut total = 0;
    let mut noise = 0;
    // The start of a line whose end is in a later buffer, and its full length.
    let mut held = Vec::new();
    let mut held_length = 0;
    loop {
        let buffer = match text.fill_buf() {
            Ok([]) => break,
            Ok(buffer) => buffer,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Err(cause) if cause.raw_os_error().is_some() || cause.kind() == io::ErrorKind::FileTooLarge => {
                return Err(cause.into());
            }
            Err(cause) => {
                // Unlike the last line of a whole file, this one is known to be cut.
                return Ok(Ending { damage: Some(cause), ..ending });
            }
        };
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', buffer) {
            let line = &buffer[std::mem::replace(&mut start, end + 1)..end];
            if held_length == 0 {
                take(line)?;
            } else if std::mem::take(&mut held_length) + line.len() > MAX_LINE_BYTES {
                ending.overlong_lines += 1;
            } else {
                held.extend_from_slice(line);
                take(&held)?;
            }
            held.clear();
        }
        held_length += buffer.len() - start;
        if held_length <= MAX_LINE_BYTES {
            held.extend_from_slice(&buffer[start..]);
        }
        let length = buffer.len();
        noise = if is_noise(buffer) { noise + length } else { 0 };
        text.consume(length);
        total += length as u64;
        if held_length > MAX_BYTES_WITHOUT_A_BREAK {
            return Err(Error::NotText("not text: it has no line break in 256 MB; check that it is the right file"));
        } else if noise > MAX_NOISE_BYTES {
            return Err(Error::NotText(
                "not text: it has 16 MB of binary data in a row; check that it is the right file",
            ));
        } else if total > MAX_TEXT_BYTES {
            return Err(Error::TooLarge("16 GiB of text"));
        }
    }
    if held_length > MAX_LINE_BYTES {
        ending.overlong_lines += 1;
    } else {
        take(&held)?;
    }
    Ok(ending)
}
