//! Marks on their way through loads, stores and atomics.

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Atomic, Op};
use wavetrap_machine::{Access, At, Spot, lanes_of};

use super::marks::{Mark, MemoryMarks, RegisterMarks};
use crate::runs::place_in_data;

/// The address of each byte of a lane's data.
fn addresses(access: &Access, lane: usize) -> impl Iterator<Item = u64> + use<> {
    access.ranges(lane).flat_map(|(start, length)| start..start + u64::from(length))
}

fn spot_of(at: At, access: &Access, data: Operand, lane: usize, byte: usize) -> Option<Spot> {
    let (register, shift) = place_in_data(at, access, byte);
    Spot::of_operand(data, lane, 4 * register + shift as usize / 8)
}

/// The marked NaNs that an access writes, each with its lane and the address of its highest byte.
pub fn stored<'a>(at: At, access: &Access, marks: &'a RegisterMarks) -> Vec<(usize, u64, &'a Mark)> {
    let data = match access.action {
        _ if marks.is_empty() => return Vec::new(),
        // A minimum or a maximum of floats prefers a number.
        Action::Atomic(Atomic::Min | Atomic::Max, ty) if ty.is_float() => return Vec::new(),
        Action::Atomic(Atomic::CompareSwap { expected_first: true }, _) => at.site.instruction.src[1],
        _ => access.source,
    };
    let marked = |lane: usize, (byte, address)| {
        let spot = spot_of(at, access, data, lane, byte)?;
        let mark = marks.get(spot).filter(|mark| spot.holds_nan(at.wave, mark.format))?;
        Some((lane, address, mark))
    };
    let of_lane = |lane| addresses(access, lane).enumerate().filter_map(move |byte| marked(lane, byte));
    lanes_of(access.lanes).flat_map(of_lane).collect()
}

/// For an access that writes to LDS or the stack.
pub fn store(at: At, access: &Access, marks: &RegisterMarks, memory: &mut MemoryMarks) {
    let replaces = matches!(access.action, Action::Store | Action::Atomic(Atomic::Swap, _));
    if replaces && !memory.is_empty() {
        for address in lanes_of(access.lanes).flat_map(|lane| addresses(access, lane)) {
            memory.remove(&address);
        }
    }
    memory.extend(stored(at, access, marks).into_iter().map(|(_, address, mark)| (address, mark.clone())));
}

/// The marks that an access to LDS or the stack brings into registers.
pub fn loaded(at: At, access: &Access, memory: &MemoryMarks) -> Vec<(Spot, Mark)> {
    let Op::Memory(op) = at.site.op else { return Vec::new() };
    let Some(layout) = op.transposition(at.wave.lanes()) else {
        let marked = |lane: usize, (byte, address)| {
            let mark = memory.get(&address)?;
            Some((spot_of(at, access, access.destination, lane, byte)?, mark.clone()))
        };
        let of_lane = |lane| addresses(access, lane).enumerate().filter_map(move |byte| marked(lane, byte));
        return lanes_of(access.lanes).flat_map(of_lane).collect();
    };
    let top_byte = |item: usize| ((item + 1) * layout.bits - 1) / 8;
    let marked = |lane: usize, item: usize| {
        let from = Some(layout.source(lane, item)).filter(|from| access.lanes >> from.lane & 1 != 0)?;
        let byte = top_byte(from.item).checked_sub(access.first_byte.into())?;
        let mark = memory.get(&addresses(access, from.lane).nth(byte)?)?;
        Some((Spot::of_operand(access.destination, lane, top_byte(item))?, mark.clone()))
    };
    lanes_of(at.wave.exec()).flat_map(|lane| (0..layout.items()).filter_map(move |item| marked(lane, item))).collect()
}
