//! Readers of the dumps that other tools write.
//!
//! People paste several kinds of dump into one message, with prose between, so no file has one format. Each line is
//! cleaned of what pasting added and offered to every reader. A reader takes the lines that it knows, and a value only
//! if it is whole. The rest are counted. Input is streamed, so memory follows the number of waves and not the file.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod collector;
mod family;
mod formats;
mod input;
mod line;
mod scan;

use std::collections::BTreeMap;
use std::io::{self, Read};

use wavetrap_model::{PackedError, Part, Snapshot};

use collector::Collector;
use formats::Readers;
use input::Input;
pub use input::{MAX_LINE_BYTES, MAX_TEXT_BYTES};

/// Eight MI300X cards hold 77,824 waves.
pub const MAX_WAVES: usize = 4_000_000;
/// This ends a pipe that brings no dump and never closes.
const MAX_UNKNOWN_LINES_IN_A_ROW: u64 = 10_000_000;
/// Further labels in one file are taken for line numbers, as from `grep -n`.
const MAX_RANKS: usize = 16_384;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Snapshot(#[from] PackedError),
    #[error("this is {0}")]
    NotText(&'static str),
    #[error("this is more than the limit of {0}; cut out the part that matters")]
    TooLarge(&'static str),
    #[error("the input is empty; if a command wrote it, check that the command ran, and that `2>&1` caught its output")]
    Empty,
    #[error(
        "no dump was found in {0} line(s) of text. wavetrap reads its own snapshots, and the unedited output of \
         `umr --waves`, the ROCr debug agent, rocgdb's `info threads`, devcoredump, dmesg, ROCr and RADV"
    )]
    NoDump(u64),
}

/// Merges any number of snapshots and dumps into one snapshot.
#[derive(Default)]
pub struct Dumps {
    collector: Collector,
    snapshots: Vec<(String, Snapshot)>,
}

impl Dumps {
    /// Takes a snapshot that is in no file, such as a live card's.
    pub fn add(&mut self, name: &str, snapshot: Snapshot) {
        self.snapshots.push((name.into(), snapshot));
    }

    /// Reads one file to its end. `name` is for messages, and may give its rank, as in `rank3.log`.
    pub fn read(&mut self, name: &str, file: impl Read) -> Result<(), Error> {
        let text = match Input::open(file)? {
            Input::Snapshot(bytes) => {
                self.add(name, Snapshot::read(&bytes)?);
                return Ok(());
            }
            Input::Text(text) => text,
        };
        let out = &mut self.collector;
        let first_part = out.snapshot.parts.len();
        // The ranks of a job write to one file at once, so each has readers of its own.
        let mut streams = BTreeMap::<Option<u32>, (u32, Readers)>::new();
        let (mut skipped, mut unknown_in_a_row, mut spare) = (0, 0, None);
        let ending = input::for_each_line(text, |raw| {
            unknown_in_a_row += 1;
            if unknown_in_a_row > MAX_UNKNOWN_LINES_IN_A_ROW {
                return Err(Error::TooLarge("10,000,000 lines in a row that belong to no dump"));
            }
            let cleaned = line::clean(raw);
            let (rank, line) = line::peel(&cleaned);
            if line::is_blank(line) {
                return Ok(());
            }
            let rank = rank.filter(|_| streams.len() < MAX_RANKS || streams.contains_key(&rank));
            let is_taken = if let Some((part, readers)) = streams.get_mut(&rank) {
                out.part = *part;
                readers.offer(line, out)
            } else {
                out.part = out.snapshot.parts.len() as u32;
                out.snapshot.parts.push(Part { rank, ..Part::default() });
                let is_taken = spare.get_or_insert_with(Readers::new).offer(line, out);
                match spare.take_if(|_| is_taken) {
                    Some(readers) => drop(streams.insert(rank, (out.part, readers))),
                    None => drop(out.snapshot.parts.pop()),
                }
                is_taken
            };
            skipped += u64::from(!is_taken);
            unknown_in_a_row *= u64::from(!is_taken);
            if out.snapshot.waves.len() > MAX_WAVES { Err(Error::TooLarge("4,000,000 waves")) } else { Ok(()) }
        })?;
        for (part, readers) in streams.values_mut() {
            out.part = *part;
            readers.finish(out);
        }
        if streams.is_empty() {
            out.snapshot.parts.push(Part::default());
        }
        for part in &mut out.snapshot.parts[first_part..] {
            (part.name, part.rank) = (name.into(), part.rank.or(line::rank_in_name(name)));
        }
        out.snapshot.parts[first_part].skipped_lines = skipped + ending.overlong_lines;
        if let Some(damage) = ending.damage {
            out.note(format!("{name} is cut short or damaged ({damage}); what came before was read"));
        }
        Ok(())
    }

    /// `target` is the processor, such as `gfx90a`, for dumps that do not name it.
    pub fn finish(mut self, target: Option<&str>) -> Result<Snapshot, Error> {
        let parts = &self.collector.snapshot.parts;
        if self.snapshots.is_empty() && parts.iter().all(|part| part.formats.is_empty()) {
            let lines = parts.iter().map(|part| part.skipped_lines).sum();
            return Err(if lines == 0 { Error::Empty } else { Error::NoDump(lines) });
        }
        if parts.is_empty() && self.snapshots.len() == 1 {
            return Ok(self.snapshots.remove(0).1);
        }
        let unread = parts.iter().filter(|part| part.formats.is_empty());
        let notes: Vec<_> = unread.map(|part| format!("no dump was found in {}", part.name)).collect();
        notes.into_iter().for_each(|note| self.collector.note(note));
        self.collector.settle(target);
        for (name, snapshot) in self.snapshots {
            self.collector.absorb(&name, snapshot);
        }
        Ok(self.collector.snapshot)
    }
}
