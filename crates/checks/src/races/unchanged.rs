//! Stores that leave memory as it was.
//!
//! An algorithm that works in place, such as a compaction, may write an element back while another work-group reads
//! it. The reader gets the same value either way. So each store is compared with memory, and its lanes that change
//! nothing get a stamp that says so.
//!
//! Zeros prove little: fresh buffers hold them, and most results computed from zeros are zero again. A store of zeros
//! over zeros counts only if it can be writing back what its work-group has read from that word.

use wavetrap_isa::Operand;
use wavetrap_machine::{Allocation, lanes_of};

use super::global::{is_first_change, was_read_by_group};
use super::{GroupState, Visit};
use crate::runs::{moves_bytes, place_in_data};
use crate::shadow::Shadow;

/// A set of buffers, as a bit for each remainder of their ids.
#[derive(Clone, Copy, Default)]
pub struct Buffers(u64);

impl Buffers {
    pub fn add(&mut self, buffer: &Allocation) {
        self.0 |= 1 << (buffer.id % 64);
    }

    pub fn may_hold(self, buffer: &Allocation) -> bool {
        self.0 >> (buffer.id % 64) & 1 != 0
    }
}

/// The lanes of a plain store that change nothing.
#[inline]
pub(super) fn lanes(visit: &Visit, buffer: &Allocation, shadow: &Shadow, group: &GroupState) -> u64 {
    let Visit { context, at, access, .. } = *visit;
    if !moves_bytes(at) || !matches!(access.source, Operand::Vector { .. }) {
        return 0;
    }
    let mut same = access.lanes;
    let mut nonzero = 0;
    for byte in (0..usize::from(access.bytes)).step_by(4) {
        let (register, shift) = place_in_data(at, access, byte);
        let Operand::Vector { first, .. } = access.source.part(register as u8) else { return 0 };
        let Some(words) = at.wave.vector(first) else { return 0 };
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
    let writes_back = || {
        let answers = &context.ledger.code.stores_loaded_data;
        answers.ask(context, at.site.pc, false, |store| store.function.stores_loaded_data(store.index))
    };
    if same & !nonzero != 0 && !(group.buffers_read.may_hold(buffer) && writes_back()) {
        same &= nonzero;
    }
    let own = group.waves[visit.index].id();
    for lane in lanes_of(same & !nonzero) {
        same &= !(u64::from(!was_read_by_group(context, shadow, access.address(lane), own)) << lane);
    }
    // This stamp will replace that of an earlier store, which may have changed the word and still be unordered.
    let hides_nothing = |&lane: &usize| is_first_change(context, shadow, access.address(lane), access.bytes);
    lanes_of(same).filter(hides_nothing).fold(0, |lanes, lane| lanes | 1 << lane)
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
