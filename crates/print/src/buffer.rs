//! The printf buffer of OpenCL, and of HIP with `-mprintf-kind=buffered`.
//!
//! A lane reserves its record by compare-and-swap on the count of used bytes, and drops the print if there is no
//! room. Nothing marks a record as complete, so runtimes read the buffer only after the kernel. We fill it with
//! [`BLANK`] first, which tells a finished record from an unfinished one. So prints appear while the kernel runs, and
//! the buffer can start again from the front whenever all of it has been shown.

use std::collections::HashMap;
use std::sync::Arc;

use wavetrap_code::PrintfFormat;
use wavetrap_emulator::{Memory, MemoryError};

use crate::arguments::{Arguments, BLANK};
use crate::format::format;
use crate::region::Region;
use crate::{Ending, Stream, Transcript};

const USED: u64 = 0;
const CAPACITY: u64 = 4;
const RECORDS: u64 = 8;
/// HIP's records have no largest size. One of this size would have to fit, or the buffer counts as full.
const LARGE_HIP_RECORD: u64 = 64 << 10;
const HAS_CONSTANT_FORMAT: u32 = 2;
const ESCAPES: [(&str, &str); 7] =
    [(r"\n", "\n"), (r"\72", ":"), (r"\a", "\x07"), (r"\b", "\x08"), (r"\f", "\x0c"), (r"\r", "\r"), (r"\v", "\x0b")];

/// The formats, which stay on the host.
enum Formats {
    /// By id, with the sizes of the arguments.
    OpenCl(HashMap<u32, (String, Vec<u32>)>),
    /// By hash.
    Hip(HashMap<u64, String>),
}

impl Formats {
    fn new(formats: &[PrintfFormat]) -> Formats {
        let opencl = |entry: &PrintfFormat| {
            let text = ESCAPES.iter().fold(entry.format.clone(), |text, (escape, plain)| text.replace(escape, plain));
            (entry.id, (text, entry.argument_sizes.clone()))
        };
        let hip = |entry: &PrintfFormat| {
            let (hash, text) = entry.format.split_once(',')?;
            Some((u64::from_str_radix(hash, 16).ok()?, text.to_owned()))
        };
        if formats.iter().any(|entry| entry.id != 0) {
            Formats::OpenCl(formats.iter().map(opencl).collect())
        } else {
            Formats::Hip(formats.iter().filter_map(hip).collect())
        }
    }

    /// The size of the record that starts with `head`, itself included.
    fn record_bytes(&self, head: u32) -> Option<u64> {
        match self {
            Formats::OpenCl(by_id) => Some(by_id.get(&head)?.1.iter().fold(4, |sum, &size| sum + u64::from(size))),
            Formats::Hip(_) => Some(u64::from(head >> 2)).filter(|bytes| *bytes > 4 && bytes % 8 == 4),
        }
    }

    /// The text, and whether it was made from blanks.
    fn render(&self, head: u32, body: &[u8]) -> Option<(Stream, Vec<u8>, bool)> {
        let (stream, template, mut arguments) = match self {
            Formats::OpenCl(by_id) => {
                let (template, sizes) = by_id.get(&head)?;
                (Stream::Out, template.as_bytes(), Arguments::opencl(body, sizes))
            }
            Formats::Hip(by_hash) if head & HAS_CONSTANT_FORMAT != 0 => {
                let (hash, rest) = body.split_first_chunk()?;
                let template = by_hash.get(&u64::from_le_bytes(*hash))?;
                (Stream::from_control(head.into()), template.as_bytes(), Arguments::hip(rest))
            }
            Formats::Hip(_) => {
                let mut arguments = Arguments::hip(body);
                (Stream::from_control(head.into()), arguments.string()?, arguments)
            }
        };
        Some((stream, format(template, &mut arguments), arguments.has_blanks))
    }
}

#[derive(Clone)]
pub(crate) struct Buffer {
    pub region: Region,
    formats: Arc<Formats>,
    /// In bytes of records, as are the others.
    capacity: u64,
    /// With more than this used, a print may have been dropped.
    full: u64,
    shown: u64,
    /// How much of what was shown is blank again.
    blanked: u64,
}

impl Buffer {
    pub fn new(memory: &Memory, formats: &[PrintfFormat], bytes: u32) -> Result<Buffer, MemoryError> {
        let capacity = bytes & !3;
        let region = Region::allocate(memory, "printf buffer", RECORDS + u64::from(capacity))?;
        region.store(CAPACITY, capacity);
        let buffer = Buffer::over(region, formats);
        buffer.blank(0, buffer.capacity);
        Ok(buffer)
    }

    /// Takes over the buffer of a program's own runtime.
    pub fn adopt(memory: &Memory, formats: &[PrintfFormat], address: u64) -> Option<Buffer> {
        Some(Buffer::over(Region::find(memory, address, RECORDS)?, formats))
    }

    fn over(region: Region, formats: &[PrintfFormat]) -> Buffer {
        let (formats, capacity) = (Formats::new(formats), (region.size() - RECORDS).min(region.load(CAPACITY).into()));
        let largest = match &formats {
            Formats::OpenCl(by_id) => by_id.keys().filter_map(|&id| formats.record_bytes(id)).max().unwrap_or(0),
            Formats::Hip(_) => LARGE_HIP_RECORD.min(capacity / 4),
        };
        // The device counts the header against the capacity too.
        let full = capacity.saturating_sub(RECORDS + largest);
        Buffer { region, formats: Arc::new(formats), capacity, full, shown: 0, blanked: 0 }
    }

    pub fn show(&mut self, transcript: &mut Transcript) {
        self.read(None, transcript);
    }

    /// Makes room, if it is running out.
    pub fn serve(&mut self, transcript: &mut Transcript) {
        if u64::from(self.region.load(USED)) > self.capacity / 2 {
            self.show(transcript);
            self.restart();
        }
    }

    pub fn finish(&mut self, ending: Ending, transcript: &mut Transcript) {
        self.read(Some(ending), transcript);
        self.restart();
    }

    fn restart(&mut self) {
        self.blank(self.blanked, self.shown);
        self.blanked = self.shown;
        if self.region.replace(USED, self.shown as u32, 0) {
            (self.shown, self.blanked) = (0, 0);
        }
    }

    fn blank(&self, start: u64, end: u64) {
        const BLANKS: [[u8; 4]; 1024] = [BLANK; 1024];
        let blanks = BLANKS.as_flattened();
        for at in (start..end).step_by(blanks.len()) {
            self.region.write(RECORDS + at, &blanks[..blanks.len().min((end - at) as usize)]);
        }
    }

    /// While the dispatch runs (no `ending`), stops at the first record that is not finished.
    fn read(&mut self, ending: Option<Ending>, transcript: &mut Transcript) {
        let used = u64::from(self.region.load(USED));
        if used > self.capacity || used < self.shown {
            transcript.damaged("the printf buffer");
        } else if used > self.full {
            transcript.problem(format!(
                "the printf buffer of {} bytes overflowed, so prints may be missing; print less, or raise --print-buffer",
                self.capacity
            ));
        }
        let end = used.min(self.capacity) & !3;
        while self.shown < end {
            let head = self.region.load(RECORDS + self.shown);
            let bytes = self.formats.record_bytes(head).filter(|bytes| self.shown + bytes <= end);
            let record = bytes.and_then(|bytes| {
                Some((bytes, self.formats.render(head, &self.region.read(RECORDS + self.shown + 4, bytes - 4))?))
            });
            match (&record, ending) {
                // When every wave has ended, what looks like a blank is a value.
                (Some((_, (stream, text, false))), _) | (Some((_, (stream, text, _))), Some(Ending::Completed)) => {
                    transcript.push(*stream, text);
                }
                (_, None) => return,
                (_, Some(Ending::CutShort)) => transcript.unfinished(),
                (None, Some(Ending::Completed)) => transcript.damaged("the printf buffer"),
            }
            self.shown += record.map_or(4, |(bytes, _)| bytes.next_multiple_of(4));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const UNWRITTEN: u32 = u32::from_le_bytes(BLANK);

    fn filled(memory: &Memory, id: u32, words: &[u32]) -> Buffer {
        let format = if id == 0 { "7,%s %d\n" } else { r"n\72%d\n" };
        let formats = [PrintfFormat { id, argument_sizes: vec![4], format: format.into() }];
        let buffer = Buffer::new(memory, &formats, 1024).unwrap();
        words.iter().zip(0..).for_each(|(&word, index)| buffer.region.store(RECORDS + 4 * index, word));
        buffer.region.store(USED, 4 * words.len() as u32);
        buffer
    }

    #[test]
    fn unfinished_records_hold_back_later_ones_only_until_the_end() {
        let (memory, mut transcript) = (Memory::new(), Transcript::default());
        let mut buffer = filled(&memory, 1, &[1, 10, 1, UNWRITTEN, UNWRITTEN, UNWRITTEN, 1, 40]);
        buffer.show(&mut transcript);
        assert_eq!((transcript.text().as_str(), transcript.problems.len()), ("n:10\n", 0));
        buffer.finish(Ending::CutShort, &mut transcript);
        assert_eq!((transcript.text().as_str(), transcript.problems.len()), ("n:10\nn:40\n", 1));
    }

    #[test]
    fn a_value_that_looks_blank_is_printed_after_a_whole_run() {
        let (memory, mut transcript) = (Memory::new(), Transcript::default());
        filled(&memory, 1, &[1, UNWRITTEN]).finish(Ending::Completed, &mut transcript);
        assert_eq!(transcript.text(), format!("n:{}\n", UNWRITTEN as i32));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn garbage_is_printed_or_reported(
            id in 0..2u32,
            words in prop::collection::vec(prop_oneof![0..9u32, 0..200u32, any::<u32>()], 1..40),
            used in prop::option::of(4..u32::MAX),
        ) {
            let (memory, mut transcript) = (Memory::new(), Transcript::default());
            let mut buffer = filled(&memory, id, &words);
            used.inspect(|&used| buffer.region.store(USED, used));
            buffer.serve(&mut transcript);
            buffer.finish(Ending::Completed, &mut transcript);
            // Only a format that is given inline can be empty.
            prop_assert!(id == 0 || !transcript.pieces.is_empty() || !transcript.problems.is_empty());
        }
    }
}
