//! For each word of LDS: the last copies and plain accesses that have touched it.

use super::clock::{Clock, Queue};

/// One access to some bytes of a word.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// The low word of its instruction's address.
    pub pc: u32,
    pub epoch: u32,
    /// In `queue`. Zero for a plain read, which is over long before a later copy can overwrite its bytes.
    pub ticket: u32,
    pub queue: Queue,
    pub wave: u8,
    /// A bit for each.
    pub bytes: u8,
    pub writes: bool,
    /// It is a copy's arrival at a barrier in this word. That counts as a read, since arrivals may meet.
    pub arrives: bool,
}

impl Mark {
    #[inline(always)]
    pub fn is_copy(&self) -> bool {
        self.queue != Queue::Plain
    }

    /// Whether it may still be under way, for all that a wave knows.
    #[inline(always)]
    fn is_open(&self, known: &Clock) -> bool {
        let progress = &known.0[usize::from(self.wave)];
        self.ticket > progress.complete[self.queue as usize] || !self.is_copy() && self.epoch > progress.epoch
    }

    /// Whether a later access of its own wave comes after it, although the wave has not waited.
    #[inline(always)]
    fn stays_before(&self, later: &Mark, known: &Clock) -> bool {
        match (self.queue, later.queue) {
            // The tensor unit works beside the wave, and can overtake a store.
            (Queue::Plain, Queue::Tensors) => {
                self.ticket <= known.0[usize::from(self.wave)].complete[Queue::Plain as usize]
            }
            (Queue::Plain, _) | (Queue::Tensors, Queue::Tensors) => true,
            (own, other) => own == other && self.ticket == later.ticket,
        }
    }

    /// Several lanes, or several pieces of a tile, may share a word.
    #[inline(always)]
    fn replace(&mut self, new: Mark) {
        let is_same = (self.pc, self.epoch, self.ticket, self.wave) == (new.pc, new.epoch, new.ticket, new.wave);
        *self = Mark { bytes: new.bytes | if is_same { self.bytes } else { 0 }, ..new };
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    copied_to: Mark,
    copied_from: Mark,
    written: Mark,
}

#[derive(Default)]
pub struct Marks {
    cells: Vec<Cell>,
    /// By wave and word. Only a wave that reads has any.
    reads: Vec<Vec<Mark>>,
}

impl Marks {
    pub fn fit(&mut self, words: usize, waves: usize) {
        self.cells.resize(self.cells.len().max(words), Cell::default());
        self.reads.resize(self.reads.len().max(waves), Vec::new());
    }

    /// Leaves the mark of an access to the bytes from `start` to `end`. Gives the first earlier one that it clashes with
    /// and that `matters`, with its address. Two plain accesses are left to the race check.
    #[inline(always)]
    pub fn touch(
        &mut self,
        (start, end): (usize, usize),
        new: Mark,
        known: &Clock,
        matters: impl Fn(&Mark, usize) -> bool,
    ) -> Option<(Mark, usize)> {
        let is_copy = new.is_copy();
        let own = usize::from(new.wave);
        if !is_copy && !new.writes && self.reads[own].is_empty() {
            self.reads[own].resize(self.cells.len(), Mark::default());
        }
        let mut clash = None;
        for word in start / 4..end.div_ceil(4) {
            let bytes = (15 << start.saturating_sub(4 * word) & 15 >> (4 * word + 4).saturating_sub(end)) as u8;
            let mut meet = |old: &Mark| {
                let is_in_order = || old.wave == new.wave && old.stays_before(&new, known);
                if old.bytes & bytes != 0
                    && old.is_open(known)
                    && !is_in_order()
                    && clash.is_none()
                    && matters(old, word)
                {
                    clash = Some((*old, 4 * word + (old.bytes & bytes).trailing_zeros() as usize));
                }
            };
            let cell = &mut self.cells[word];
            meet(&cell.copied_to);
            if new.writes {
                meet(&cell.copied_from);
            }
            if is_copy {
                meet(&cell.written);
            }
            if is_copy && new.writes {
                self.reads.iter().filter_map(|reads| reads.get(word)).for_each(&mut meet);
            }
            let place = match (is_copy, new.writes) {
                (true, true) => &mut cell.copied_to,
                (true, false) => &mut cell.copied_from,
                (false, true) => &mut cell.written,
                (false, false) => &mut self.reads[own][word],
            };
            place.replace(Mark { bytes, ..new });
        }
        clash
    }
}
