//! The printf buffer of OpenCL, and of HIP with `-mprintf-kind=buffered`.
//!
//! A lane reserves its record by compare-and-swap on the count of used bytes, and drops the print if there is no
//! room. Nothing marks a record as complete, so runtimes read the buffer only after the kernel. We fill it with
//! [`BLANK`] first, which tells a finished record from an unfinished one. So prints appear while the kernel runs.
//!
//! To the device the count is only the place of the next record. When the room there runs out, we move it to a
//! stretch that has been shown already. So the buffer overflows only if one unfinished print holds back most of it.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use wavetrap_code::PrintfFormat;
use wavetrap_machine::{Memory, MemoryError};

use crate::arguments::{Arguments, BLANK};
use crate::format::format;
use crate::region::Region;
use crate::{Ending, Stream, Transcript};

const USED: u64 = 0;
const CAPACITY: u64 = 4;
const RECORDS: u64 = 8;
/// HIP's records have no largest size. One of this size would have to fit, or the buffer counts as full.
const LARGE_HIP_RECORD: u64 = 64 << 10;
const BLANKS: [[u8; 4]; 1024] = [BLANK; 1024];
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

/// Places and sizes are in bytes, from the first record.
#[derive(Clone)]
pub(crate) struct Buffer {
    pub region: Region,
    formats: Arc<Formats>,
    is_adopted: bool,
    capacity: u64,
    /// With the count beyond this, a print may have been dropped.
    full: u64,
    /// The room that is kept for the reservations that other threads are making.
    margin: u64,
    /// What is still to be shown of the stretches that the count has left, oldest first.
    earlier: VecDeque<Range<u64>>,
    /// The stretch that the count is in: from the first record not shown, to the end of the blanks.
    current: Range<u64>,
}

impl Buffer {
    pub fn new(memory: &Memory, formats: &[PrintfFormat], bytes: u32) -> Result<Buffer, MemoryError> {
        let capacity = bytes & !3;
        let region = Region::allocate(memory, "printf buffer", RECORDS + u64::from(capacity))?;
        region.store(CAPACITY, capacity);
        let buffer = Buffer::over(region, formats);
        buffer.blank(0..buffer.capacity);
        Ok(buffer)
    }

    /// Takes over the buffer of a program's own runtime.
    pub fn adopt(memory: &Memory, formats: &[PrintfFormat], address: u64) -> Option<Buffer> {
        Some(Buffer { is_adopted: true, ..Buffer::over(Region::find(memory, address, RECORDS)?, formats) })
    }

    /// For an adopted buffer, before its kernel starts. Earlier kernels have written only a stretch at the start.
    pub fn blank_unused(&self) {
        let start = self.used().next_multiple_of(4);
        let step = BLANKS.as_flattened().len();
        let chunks = (start..self.capacity).step_by(step).map(|at| at..self.capacity.min(at + step as u64));
        let is_blank =
            |chunk: &Range<u64>| self.region.read(RECORDS + chunk.start, step as u64) == BLANKS.as_flattened();
        chunks.take_while(|chunk| !is_blank(chunk)).for_each(|chunk| self.blank(chunk));
    }

    /// For an adopted buffer. Its runtime prints it after a kernel that ends well, unless we have begun to.
    pub fn hand_back(&mut self, ending: Ending, transcript: &mut Transcript) {
        if ending == Ending::CutShort || self.current.start > 0 {
            self.finish(ending, transcript);
        } else {
            self.check(self.used(), transcript);
        }
    }

    fn over(region: Region, formats: &[PrintfFormat]) -> Buffer {
        let formats = Formats::new(formats);
        let capacity = (region.size() - RECORDS).min(region.load(CAPACITY).into());
        let largest = match &formats {
            Formats::OpenCl(by_id) => by_id.keys().filter_map(|&id| formats.record_bytes(id)).max().unwrap_or(0),
            Formats::Hip(_) => LARGE_HIP_RECORD.min(capacity / 16),
        };
        // The device counts the header against the capacity too.
        let full = capacity.saturating_sub(RECORDS + largest);
        let margin = (capacity / 8).max(RECORDS + 2 * largest);
        Buffer {
            region,
            formats: Arc::new(formats),
            is_adopted: false,
            capacity,
            full,
            margin,
            earlier: VecDeque::new(),
            current: 0..capacity,
        }
    }

    pub fn show(&mut self, transcript: &mut Transcript) {
        self.read(None, transcript);
    }

    /// Makes room, if it is running out.
    pub fn serve(&mut self, transcript: &mut Transcript) {
        let needed = self.used() + self.margin;
        if needed <= self.current.end {
            return;
        }
        self.show(transcript);
        let ahead = self.earlier.iter().map(|stretch| stretch.start).filter(|&start| start >= self.current.end);
        let obstacle = ahead.min().unwrap_or(self.capacity);
        self.blank(self.current.end..obstacle);
        self.current.end = obstacle;
        if needed <= obstacle {
            return;
        }
        let next = match self.largest_gap().filter(|gap| gap.end - gap.start >= 2 * self.margin) {
            Some(gap) => gap,
            // Better to drop new prints than to let them overwrite old ones.
            None if obstacle < self.capacity => self.capacity..self.capacity,
            None => return,
        };
        self.blank(next.clone());
        let end = u64::from(self.region.swap(USED, next.start as u32));
        self.check(end, transcript);
        let left = std::mem::replace(&mut self.current, next);
        self.earlier.push_back(left.start..(end & !3).clamp(left.start, left.end));
    }

    pub fn finish(&mut self, ending: Ending, transcript: &mut Transcript) {
        self.read(Some(ending), transcript);
        self.region.store(USED, 0);
        self.current = 0..0;
    }

    fn used(&self) -> u64 {
        self.region.load(USED).into()
    }

    fn largest_gap(&self) -> Option<Range<u64>> {
        let taken = || self.earlier.iter().chain([&self.current]);
        let gap_from = |start: u64| {
            let after = taken().filter(|stretch| stretch.end > start).map(|stretch| stretch.start.max(start));
            start..after.min().unwrap_or(self.capacity)
        };
        taken().map(|stretch| stretch.end).chain([0]).map(gap_from).max_by_key(|gap| gap.end - gap.start)
    }

    fn blank(&self, stretch: Range<u64>) {
        let blanks = BLANKS.as_flattened();
        for at in stretch.clone().step_by(blanks.len()) {
            self.region.write(RECORDS + at, &blanks[..blanks.len().min((stretch.end - at) as usize)]);
        }
    }

    fn check(&self, used: u64, transcript: &mut Transcript) {
        if used > self.capacity || used < self.current.start {
            transcript.damaged("the printf buffer");
        } else if used > self.full.min(self.current.end) {
            let advice = if self.is_adopted { "print less" } else { "print less, or raise --print-buffer" };
            transcript.problem(format!(
                "the printf buffer of {} bytes overflowed, so prints may be missing; {advice}",
                self.capacity
            ));
        }
    }

    /// While the dispatch runs (no `ending`), stops at the first record that is not finished.
    fn read(&mut self, ending: Option<Ending>, transcript: &mut Transcript) {
        let used = self.used();
        self.check(used, transcript);
        while let Some(stretch) = self.earlier.pop_front() {
            let rest = self.read_stretch(stretch.clone(), ending, transcript)..stretch.end;
            if !rest.is_empty() {
                return self.earlier.push_front(rest);
            }
        }
        self.current.start = self.read_stretch(self.current.start..used.min(self.current.end) & !3, ending, transcript);
    }

    /// Gives how far it got.
    fn read_stretch(&self, stretch: Range<u64>, ending: Option<Ending>, transcript: &mut Transcript) -> u64 {
        let mut at = stretch.start;
        while at < stretch.end {
            let head = self.region.load(RECORDS + at);
            let bytes = self.formats.record_bytes(head).filter(|bytes| at + bytes <= stretch.end);
            let record = bytes.and_then(|bytes| {
                Some((bytes, self.formats.render(head, &self.region.read(RECORDS + at + 4, bytes - 4))?))
            });
            match (&record, ending) {
                // Once every wave has ended, a word that equals `BLANK` is a value that the kernel printed.
                (Some((_, (stream, text, false))), _) | (Some((_, (stream, text, _))), Some(Ending::Completed)) => {
                    transcript.push(*stream, text);
                }
                (_, None) => break,
                (_, Some(Ending::CutShort)) => transcript.unfinished(),
                (None, Some(Ending::Completed)) => transcript.damaged("the printf buffer"),
            }
            at += record.map_or(4, |(bytes, _)| bytes.next_multiple_of(4));
        }
        at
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
        let memory = Memory::new();
        let mut transcript = Transcript::default();
        let mut buffer = filled(&memory, 1, &[1, 10, 1, UNWRITTEN, UNWRITTEN, UNWRITTEN, 1, 40]);
        buffer.show(&mut transcript);
        assert_eq!((transcript.text().as_str(), transcript.problems.len()), ("n:10\n", 0));
        buffer.finish(Ending::CutShort, &mut transcript);
        assert_eq!((transcript.text().as_str(), transcript.problems.len()), ("n:10\nn:40\n", 1));
    }

    #[test]
    fn a_value_that_looks_blank_is_printed_after_a_whole_run() {
        let memory = Memory::new();
        let mut transcript = Transcript::default();
        filled(&memory, 1, &[1, UNWRITTEN]).finish(Ending::Completed, &mut transcript);
        assert_eq!(transcript.text(), format!("n:{}\n", UNWRITTEN as i32));
    }

    #[test]
    fn a_runtimes_own_buffer_is_printed_and_left_empty() {
        let memory = Memory::new();
        let mut transcript = Transcript::default();
        let owner = filled(&memory, 0, &[(28 << 2) | 2, 7, 0, u32::from_le_bytes(*b"hi\0\0"), 0, 5, 0]);
        let formats = [PrintfFormat { id: 0, argument_sizes: Vec::new(), format: "7,%s %d".into() }];
        Buffer::adopt(&memory, &formats, owner.region.address).unwrap().finish(Ending::CutShort, &mut transcript);
        assert_eq!((transcript.text().as_str(), owner.used()), ("hi 5", 0));
    }

    #[test]
    fn a_runtimes_own_buffer_is_left_to_it_unless_some_has_been_shown() {
        let memory = Memory::new();
        let mut transcript = Transcript::default();
        // An earlier kernel has left a record behind.
        let owner = filled(&memory, 1, &[1, 10, 1, 99]);
        owner.region.store(USED, 8);
        let formats = [PrintfFormat { id: 1, argument_sizes: vec![4], format: "%d,".into() }];
        let mut buffer = Buffer::adopt(&memory, &formats, owner.region.address).unwrap();
        buffer.blank_unused();
        buffer.hand_back(Ending::Completed, &mut transcript);
        assert_eq!((transcript.text().as_str(), owner.used()), ("", 8));
        owner.region.store(USED, 16);
        buffer.show(&mut transcript);
        assert_eq!(transcript.text(), "10,");
        owner.region.write(RECORDS + 8, [1, 20].map(u32::to_le_bytes).as_flattened());
        buffer.hand_back(Ending::Completed, &mut transcript);
        assert_eq!((transcript.text().as_str(), owner.used()), ("10,20,", 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Some record is unfinished at every moment, as with many waves.
        #[test]
        fn records_that_finish_late_are_all_shown_in_order_or_reported(longest_delay in 1..200u32, seed: u32) {
            let memory = Memory::new();
            let mut transcript = Transcript::default();
            let mut buffer = filled(&memory, 1, &[]);
            let mut unfinished = Vec::new();
            let mut expected = String::new();
            let region = buffer.region.clone();
            let write = |&(_, at, number): &(u32, u64, u32)| {
                region.write(RECORDS + at, [1, number].map(u32::to_le_bytes).as_flattened());
            };
            for number in 0..600u32 {
                buffer.serve(&mut transcript);
                let at = buffer.used();
                if RECORDS + at + 8 <= buffer.capacity {
                    region.store(USED, at as u32 + 8);
                    let delay = 1 + (number ^ seed).wrapping_mul(0x9e37_79b9) % longest_delay;
                    unfinished.push((number + delay, at, number));
                    expected += &format!("n:{number}\n");
                }
                unfinished.extract_if(.., |&mut (due, ..)| due <= number).for_each(|record| write(&record));
            }
            unfinished.iter().for_each(write);
            buffer.finish(Ending::Completed, &mut transcript);
            let is_whole = expected.lines().count() == 600;
            prop_assert_eq!(transcript.text(), expected);
            prop_assert!(is_whole || !transcript.problems.is_empty());
            prop_assert!(longest_delay > 30 || transcript.problems.is_empty());
        }

        #[test]
        fn garbage_is_printed_or_reported(
            id in 0..2u32,
            words in prop::collection::vec(prop_oneof![0..9u32, 0..200u32, any::<u32>()], 1..40),
            used in prop::option::of(4..u32::MAX),
        ) {
            let memory = Memory::new();
            let mut transcript = Transcript::default();
            let mut buffer = filled(&memory, id, &words);
            used.inspect(|&used| buffer.region.store(USED, used));
            buffer.serve(&mut transcript);
            buffer.finish(Ending::Completed, &mut transcript);
            // Only a format that is given inline can be empty.
            prop_assert!(id == 0 || !transcript.pieces.is_empty() || !transcript.problems.is_empty());
        }
    }
}
