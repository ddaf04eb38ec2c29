//! Reads files line by line, and makes one snapshot of them.

use std::collections::BTreeMap;
use std::io::Read;

use wavetrap_model::{Part, Snapshot};

use crate::collector::Collector;
use crate::error::Error;
use crate::formats::Readers;
use crate::input::{self, Input};
use crate::line;

/// Eight MI300X cards hold 77,824 waves.
const MAX_WAVES: usize = 4_000_000;
/// This ends a pipe that brings no dump and never closes.
const MAX_UNKNOWN_LINES_IN_A_ROW: u64 = 10_000_000;
/// Further labels in one file are taken for line numbers, as from `grep -n`.
const MAX_RANKS: usize = 16_384;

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
        let mut skipped = 0;
        let mut unknown_in_a_row = 0;
        let mut spare = None;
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
            if is_taken {
                unknown_in_a_row = 0;
            } else {
                skipped += 1;
            }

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
            part.name = name.into();
            part.rank = part.rank.or(line::rank_in_name(name));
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
