//! The usual case for an atomic: only other atomics are open on its words, as in a histogram. It then needs no lock.
//!
//! It leaves its stamps first, and looks afterwards. An access that locks a line later sees those stamps. One that has
//! locked it earlier still holds the lock, or has left its own.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::fence;

use wavetrap_machine::prefetch_for_write;

use super::super::line_locks::is_locked;
use super::{READ, SPARE, Stamp, Standpoint, UPDATE, WRITE, load};
use crate::runs::Run;
use crate::shadow::{Shadow, WORDS_IN_LINE};

/// For an atomic of the wave `own`. Gives the runs that are left for [`touch`](super::touch): all or none.
#[inline(never)]
pub fn touch_among_atomics<'a>(
    shadow: &Shadow,
    runs: &'a [Run],
    stamp: Stamp,
    task: &Standpoint,
    group_shift: u32,
    own: u32,
) -> &'a [Run] {
    let [writes, reads, spares, updates] = [WRITE, READ, SPARE, UPDATE].map(|which| shadow.word_stamps(which));
    let flags = shadow.line_flags();
    let lines = shadow.line_stamps();
    let words_of = |run: &Run| (run.start - shadow.origin) as usize / 4..(run.end - shadow.origin) as usize / 4;

    runs.iter().for_each(|run| prefetch_for_write(&updates[words_of(run).start]));

    // The atomic that it displaces need not be kept if another work-group's is.
    let is_strangers = |old: Stamp| {
        let number = old.segment();
        old.kind().is_atomic() & task.waves.contains(&number) & ((number ^ own) >> group_shift != 0)
    };
    let leave_stamp = |word: usize| {
        const ATOMICS: u8 = 1 << SPARE | 1 << UPDATE;
        let may_stamp =
            flags[word / WORDS_IN_LINE].load(Acquire) & ATOMICS == ATOMICS && is_strangers(load(&spares[word]));
        if may_stamp {
            updates[word].store(stamp.0, Release);
        }
        may_stamp
    };
    if !runs.iter().all(|run| (run.start | run.end).is_multiple_of(4) && words_of(run).all(leave_stamp)) {
        return runs;
    }
    fence(SeqCst);

    let is_settled = |cell| load(cell).segment() < task.floor;
    let meets_only_atomics = |word: usize| {
        let line = word / WORDS_IN_LINE;
        !is_locked(shadow.origin + 4 * word as u64) && {
            let in_use = flags[line].load(Acquire);
            lines[line].iter().fold(load(&spares[word]).kind().is_atomic(), |all, cell| all & is_settled(cell))
                && (in_use & 1 << WRITE == 0 || is_settled(&writes[word]))
                && (in_use & 1 << READ == 0 || is_settled(&reads[word]))
        }
    };
    if runs.iter().all(|run| words_of(run).all(meets_only_atomics)) { &[] } else { runs }
}
