//! Unwritten bytes in memory that the host can write unseen, such as managed memory.
//!
//! Nothing tells us of the host's stores, which may also come from a system call. So fresh memory is filled with one
//! unlikely word, the *filler*, and whatever still holds it is unwritten. No marks are kept.

use std::sync::Arc;

use wavetrap_machine::{Allocation, Wave};

use crate::runs::Run;

/// As a `float` or in a `double` it is all but zero, so a host that adds to fresh memory gets what it got on a card.
pub const FILLER: u32 = 0x8bad_c7a3;
/// In a larger buffer of random numbers, one word may equal the filler by chance.
const LARGEST_WITH_LONE_WORDS: u64 = 1 << 20;

/// Whether nothing has written any of the word that holds this byte.
pub fn is_unwritten(allocation: &Allocation, address: u64) -> bool {
    let word = address / 4 * 4;
    if !holds_filler(allocation, word) {
        return false;
    }
    let is_whole = word + 4 <= allocation.end();
    let is_last = word + 4 == allocation.end();
    let is_enough = is_last || is_whole && allocation.size <= LARGEST_WITH_LONE_WORDS;
    let has_filler_after = allocation.contains(word + 4, 4) && holds_filler(allocation, word + 4);
    is_enough || has_filler_after || holds_filler(allocation, word.wrapping_sub(4))
}

/// Whether no word from `start` to `end` is unwritten.
pub fn is_written(allocation: &Allocation, start: u64, end: u64) -> bool {
    (start / 4 * 4..end).step_by(4).all(|word| !is_unwritten(allocation, word))
}

/// Unwritten bytes have been copied to `run`, which puts the filler back. Fresh device memory holds zeros, so a word
/// with any other value is left alone: it may be data that an unchecked kernel has written.
pub fn refill(allocation: &Allocation, run: Run) {
    for word in (run.start.next_multiple_of(4)..run.end / 4 * 4).step_by(4) {
        let mut bytes = [0; 4];
        if allocation.read(word, &mut bytes).is_some() && bytes == [0; 4] {
            allocation.write(word, &FILLER.to_le_bytes());
        }
    }
}

/// What a runtime's copying kernel has yet to [`refill`], by wave slot. A store is announced before it happens, so that
/// waits until its wave ends.
#[derive(Default)]
pub struct Refills(Vec<Vec<(Arc<Allocation>, Run)>>);

impl Refills {
    pub fn add(&mut self, wave: &Wave, allocation: &Arc<Allocation>, run: Run) {
        self.0.resize_with(self.0.len().max(wave.slot + 1), Vec::new);
        let own = &mut self.0[wave.slot];
        match own.last_mut() {
            Some((_, last)) if last.end == run.start => last.end = run.end,
            _ => own.push((allocation.clone(), run)),
        }
    }

    #[inline]
    pub fn finish(&mut self, wave: &Wave) {
        if let Some(own) = self.0.get_mut(wave.slot).filter(|own| !own.is_empty()) {
            own.drain(..).for_each(|(allocation, run)| refill(&allocation, run));
        }
    }
}

/// As far as the word lies in the allocation.
#[inline]
fn holds_filler(allocation: &Allocation, word: u64) -> bool {
    let mut bytes = FILLER.to_le_bytes();
    let is_read = match allocation.end().saturating_sub(word) {
        0 => None,
        inside @ 1..4 => allocation.read(word, &mut bytes[..inside as usize]),
        _ => allocation.read(word, &mut bytes),
    };
    is_read.is_some() && bytes == FILLER.to_le_bytes()
}
