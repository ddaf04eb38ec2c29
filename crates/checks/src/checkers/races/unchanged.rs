//! Stores that leave memory as it was.
//!
//! An algorithm that works in place, such as a compaction, may write an element back while another work-group reads
//! it. The reader gets the same value either way. So each store is compared with memory, and its lanes that change
//! nothing get a stamp that says so.
//!
//! Zeros prove little: fresh buffers hold them, and most results computed from zeros are zero again. A store of zeros
//! over zeros counts only if it can be writing back what its work-group has read from that word.

use wavetrap_isa::Operand;
use wavetrap_machine::{Allocation, Shape, lanes_of};

use super::cells::{last_reads, last_writes};
use super::group::GroupState;
use super::stamp::{Kind, Stamp};
use super::tasks::Maker;
use super::{Races, Visit};
use crate::runs::{moves_bytes, place_in_data};
use crate::shadow::Shadow;

/// The lanes of a plain store that change nothing.
#[inline(always)]
pub(super) fn lanes(visit: &Visit, group: &GroupState, buffer: &Allocation, shadow: &Shadow) -> u64 {
    let Visit { check, context, at, .. } = *visit;
    let is_wanted = visit.stamp.kind() == Kind::Write && !check.is_strict && !context.is_transfer;
    if !is_wanted || !moves_bytes(at) || context.group_count == 1 || buffer.is_freed() {
        return 0;
    }
    let same = match visit.access.bytes {
        1 => lanes_that_begin_alike::<1>(visit),
        2 => lanes_that_begin_alike::<2>(visit),
        _ => lanes_that_begin_alike::<4>(visit),
    };
    if same == 0 { 0 } else { lane_by_lane(visit, group, buffer, shadow, same) }
}

/// The register that holds a byte of a store's data, and how many bits up.
#[inline(always)]
fn stored_words<'a>(visit: &Visit<'a>, byte: usize) -> Option<(&'a [u32], u32)> {
    let (register, shift) = place_in_data(visit.at, visit.access, byte);
    let Operand::Vector { first, .. } = visit.access.source.part(register as u8) else { return None };
    Some((visit.at.wave.vector(first)?, shift))
}

/// The lanes whose first `BYTES` are in memory already. For most stores there are none.
#[inline(always)]
fn lanes_that_begin_alike<const BYTES: usize>(visit: &Visit) -> u64 {
    let access = visit.access;
    let Some((words, shift)) = stored_words(visit, 0).filter(|_| usize::from(access.bytes) >= BYTES) else { return 0 };
    let is_same = move |word: u32, old: &[u8; BYTES]| {
        let mut bytes = [0; 4];
        bytes[..BYTES].copy_from_slice(old);
        (u32::from_le_bytes(bytes) ^ word >> shift) << (32 - 8 * BYTES) == 0
    };
    let elements_from = |lane: usize, count: usize| {
        // SAFETY: the lanes of an announced access lie in its allocation, whose pages stay mapped while we hold it.
        unsafe { std::slice::from_raw_parts(access.address(lane) as *const [u8; BYTES], count) }
    };
    if access.shape == Shape::Contiguous && usize::from(access.bytes) == BYTES {
        let first = access.lanes.trailing_zeros() as usize;
        let row = &words[first..64 - access.lanes.leading_zeros() as usize];
        // With no early exit, this becomes vector code.
        let mut alike = 0;
        for (&word, old) in row.iter().zip(elements_from(first, row.len())) {
            alike += u32::from(is_same(word, old));
        }
        if alike == 0 {
            return 0;
        }
    }
    let mut same = 0;
    for lane in lanes_of(access.lanes) {
        same |= u64::from(is_same(words[lane], &elements_from(lane, 1)[0])) << lane;
    }
    same
}

/// Those among the lanes `same`.
#[inline(never)]
fn lane_by_lane(visit: &Visit, group: &GroupState, buffer: &Allocation, shadow: &Shadow, mut same: u64) -> u64 {
    let Visit { check, context, at, access, .. } = *visit;
    let mut nonzero = 0;
    for byte in (0..usize::from(access.bytes)).step_by(4) {
        let Some((words, shift)) = stored_words(visit, byte) else { return 0 };
        let width = (usize::from(access.bytes) - byte).min(4);
        for lane in lanes_of(same) {
            let stored = words[lane] >> shift & u32::MAX >> (32 - 8 * width);
            let is_same = current_word(buffer, access.address(lane) + byte as u64, width) == Some(stored);
            same &= !(u64::from(!is_same) << lane);
            nonzero |= u64::from(stored != 0) << lane;
        }
        if same == 0 {
            return 0;
        }
    }
    let writes_back = || context.ask(at.site.pc, false, |store| store.function.stores_loaded_data(store.index));
    if same & !nonzero != 0 && !(group.buffers_read.may_hold(buffer) && writes_back()) {
        same &= nonzero;
    }
    let own = group.waves[visit.index].id();
    for lane in lanes_of(same & !nonzero) {
        same &= !(u64::from(!was_read_by_group(check, shadow, access.address(lane), own)) << lane);
    }
    // This stamp will replace that of an earlier store, which may have changed the word and still be unordered.
    let hides_nothing = |&lane: &usize| is_first_change(check, shadow, access.address(lane), access.bytes);
    lanes_of(same).filter(hides_nothing).fold(0, |lanes, lane| lanes | 1 << lane)
}

/// Whether no store that may still be unordered has changed these bytes.
fn is_first_change(check: &Races, shadow: &Shadow, address: u64, bytes: u8) -> bool {
    let is_harmless = |stamp: Stamp| {
        let changes_nothing = |maker: Maker| maker.task.site(stamp.site()).is_some_and(|site| site.changes_nothing);
        check.maker_of(stamp).is_none_or(changes_nothing)
    };
    (address & !3..address + u64::from(bytes)).step_by(4).all(|word| is_harmless(last_writes(shadow, word)[0]))
}

/// Whether a word remembers a read by the work-group of the wave `own`.
fn was_read_by_group(check: &Races, shadow: &Shadow, address: u64, own: u32) -> bool {
    let wave_of = |stamp: Stamp| match check.running.task.waves.contains(&stamp.segment()) {
        true => Some(stamp.segment()),
        false => check.maker_of(stamp).map(|maker| maker.segment.wave),
    };
    last_reads(shadow, address).filter_map(wave_of).any(|wave| check.are_neighbours(wave, own))
}

#[inline(always)]
fn current_word(buffer: &Allocation, address: u64, width: usize) -> Option<u32> {
    let mut bytes = [0; 4];
    match width {
        // A copy of constant length becomes a single load.
        4 => buffer.read(address, &mut bytes)?,
        _ => buffer.read(address, &mut bytes[..width])?,
    }
    Some(u32::from_le_bytes(bytes))
}
