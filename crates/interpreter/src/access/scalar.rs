//! The scalar unit's loads, stores and atomics.

use wavetrap_isa::op::{Action, Atomic, MemoryOp, Space, Type};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{ALIAS_BIT, Access, AddressSpace, Announced, At, Fault, Flow, Shape, Stray, Wave};
use wavetrap_semantics::Engine;
use wavetrap_semantics::atomic::combine;
use wavetrap_semantics::places::{Source, Translated};

use super::whole_access;
use super::{atomic, buffer, note_poll};
use crate::code::{AccessForm, Context, Handler, Next, Read, Uop};
use crate::lowering::Lowering;

pub(super) fn lower(lowering: &mut Lowering, op: &MemoryOp) -> Translated {
    let instruction = &lowering.site.instruction;
    let addressing = &instruction.addressing;
    let base = lowering.scalar_source(addressing.base, Type::U64)?;
    let data = lowering.scalar_source(instruction.src[0], Type::U64)?;
    let mut offset = lowering.scalar_source(addressing.scalar_offset, Type::U32)?;
    if op.counts_lane_bytes {
        offset = lowering.compute_scalar(Lowering::concrete_scalar(|offset: u32| offset << 6), &[offset])?;
    }
    if addressing.scales_offset && op.space == Space::Scalar {
        let unit = Source::constant(op.offset_unit(instruction).into());
        offset = lowering.compute_scalar(Lowering::concrete_scalar(u32::wrapping_mul), &[offset, unit])?;
    }
    let dst = lowering.places.scalar_dst(instruction.dst, op.dwords() as u8)?;
    let polls = instruction.dst != Operand::None && op.may_poll(instruction);
    let handler: Handler = match (op.space, op.action, op.bytes) {
        _ if polls => general,
        (Space::Scalar, Action::Load, 4) => loader::<1>(lowering),
        (Space::Scalar, Action::Load, 8) => loader::<2>(lowering),
        (Space::Scalar, Action::Load, 12) => loader::<3>(lowering),
        (Space::Scalar, Action::Load, 16) => loader::<4>(lowering),
        (Space::Scalar, Action::Load, 32) => loader::<8>(lowering),
        (Space::Scalar, Action::Load, 64) => loader::<16>(lowering),
        _ => general,
    };
    let form = AccessForm { op: *op, offsets: [addressing.offset, 0], is_wide: false };
    lowering.start_access();
    lowering.emit(handler, &[Source::ZERO, base, data, offset]).to_scalar(dst).form = form;
    if polls {
        lowering.emit(note_poll, &[Source::scalar(dst)]);
    }
    Ok(())
}

#[inline(always)]
fn offset(wave: &Wave, uop: &Uop) -> u64 {
    u64::from(uop.src[3].word(wave)).wrapping_add_signed(uop.form.offsets[0].into())
}

fn loader<const WORDS: usize>(lowering: &Lowering) -> Handler {
    if lowering.announces_accesses { load::<WORDS, true> } else { load::<WORDS, false> }
}

/// From the allocation that the instruction used last.
fn load<const WORDS: usize, const ANNOUNCES: bool>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let address = uop.src[1].pair(wave).wrapping_add(offset(wave, uop)) & !3;
    let extent = context.core.allocations.hinted(&uop.hint);
    let is_linked = ANNOUNCES && context.core.observers.has_host_link();
    if is_linked || address < extent.start || address.saturating_add(4 * WORDS as u64) > extent.end {
        return general(wave, uop, context);
    }
    if ANNOUNCES && announce(wave, uop, context, extent.entry, (address, 4 * WORDS as u8)) == Flow::Stop {
        return context.hold(wave, uop, Announced::Accesses);
    }
    // SAFETY: the words lie inside a live allocation.
    let words = unsafe { (address as *const [u32; WORDS]).read_unaligned() };
    wave.scalars[usize::from(uop.scalar_dst)..][..WORDS].copy_from_slice(&words);
    uop.run_next(wave, context)
}

#[inline(always)]
fn announce(wave: &Wave, uop: &Uop, context: &mut Context, entry: u8, (address, bytes): (u64, u8)) -> Flow {
    if wave.announced == Announced::Accesses {
        return Flow::Continue;
    }
    let at = At { wave, group: context.group, site: uop.site() };
    let core = &mut *context.core;
    let whole = whole_access(uop, 0, (AddressSpace::Global, core.allocations.allocation(entry)), 1, address, &[0; 64]);
    core.observers.access(at, &Access { bytes, shape: Shape::Contiguous, ..whole })
}

/// The address, and how many bytes a buffer's range check allows.
fn request(wave: &Wave, uop: &Uop) -> (u64, u8) {
    let op = &uop.form.op;
    let base = uop.src[1].pair(wave);
    let offset = offset(wave, uop);
    let alignment = u64::from(op.bytes.min(4));
    if op.space == Space::Scalar {
        return (base.wrapping_add(offset) & !(alignment - 1), op.bytes);
    }
    let (base, records, _) = buffer::extent_of(wave, uop);
    let size = u64::from(records) * u64::from(buffer::stride_of(wave, uop).max(1));
    let offset = offset & !(alignment - 1);
    let allowed = size.saturating_sub(offset).min(op.bytes.into()) / alignment * alignment;
    (base.wrapping_add(offset) & !(alignment - 1), allowed as u8)
}

/// Compilers widen an aligned scalar load, to a dword or from three to four, since that cannot fault on a card.
fn is_widened(address: u64, bytes: u8, inside: u8) -> bool {
    bytes - inside < 4 || bytes == 16 && inside == 12 && address.is_multiple_of(16)
}

#[inline(never)]
fn general(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let op = &uop.form.op;
    let (address, mut bytes) = request(wave, uop);
    let address = address & !ALIAS_BIT;
    let is_atomic = matches!(op.action, Action::Atomic(..));
    if is_atomic && !address.is_multiple_of(op.bytes.into()) {
        return context.fault(wave, uop, Fault::MisalignedAtomic { address, bytes: op.bytes });
    }
    let extent = context.core.allocations.find(address, &uop.hint);
    let extent = extent.filter(|extent| address >= extent.start_for(op.action != Action::Load));
    let inside = extent.map_or(0, |extent| (extent.end - address).min(bytes.into()) as u8);
    let is_valid = inside == bytes || op.action == Action::Load && inside > 0 && is_widened(address, bytes, inside);
    let stray = (!is_valid).then(|| {
        Box::new(Stray {
            space: AddressSpace::Global,
            action: op.action,
            lanes: 1,
            addresses: [address; 64],
            bytes,
            is_scalar: true,
            destination: Operand::None,
            image_miss: None,
        })
    });
    let stray = match stray {
        Some(stray) if !context.core.options.exact_bounds => return context.fault(wave, uop, Fault::Memory(stray)),
        stray => stray,
    };
    bytes = if is_valid || op.action == Action::Load { inside } else { 0 };

    let (observers, at) = context.announce(wave, uop);
    let stray = stray.filter(|_| wave.announced != Announced::Accesses);
    let mut flow = stray.map_or(Flow::Continue, |stray| observers.stray(at, &stray));
    if let Some(extent) = extent.filter(|_| bytes > 0) {
        flow = flow.max(announce(wave, uop, context, extent.entry, (address, bytes)));
    }
    if flow == Flow::Stop {
        return context.hold(wave, uop, Announced::Accesses);
    }

    context.state.located.note(address);
    let place = address as *mut u8;
    let data = usize::from(uop.src[2].at);
    let mut buffer = [[0; 4]; 16];
    if op.action == Action::Store {
        buffer = std::array::from_fn(|word| wave.scalars[data + word].to_le_bytes());
    }
    let core = &mut *context.core;
    let moved = &mut buffer.as_flattened_mut()[..bytes.into()];
    let allocation = extent.and_then(|extent| core.allocations.allocation(extent.entry));
    let link = allocation.and_then(|it| Some((core.observers.host_link(it, address, bytes)?, it)));
    // SAFETY: `bytes` from `place` lie inside a live allocation.
    unsafe {
        match (op.action, link) {
            _ if bytes == 0 => {}
            (Action::Load, Some((link, allocation))) => link.load(allocation, address, moved),
            (Action::Load, None) => place.copy_to_nonoverlapping(moved.as_mut_ptr(), moved.len()),
            (Action::Store, Some((link, allocation))) => link.store(allocation, address, moved),
            (Action::Store, None) => place.copy_from_nonoverlapping(moved.as_ptr(), moved.len()),
            (Action::Atomic(atomic, ty), link) if bytes == op.bytes => {
                let value = |first: usize| wave.scalar_pair(Sreg((data + first) as u8)) & u64::MAX >> (64 - 8 * bytes);
                let second = if matches!(atomic, Atomic::CompareSwap { .. }) { value(op.dwords()) } else { 0 };
                let change = |old| combine(atomic, ty, old, [value(0), second]);
                let old = match link {
                    Some((link, allocation)) => link.update(allocation, address, bytes, &change),
                    None => atomic::update(place, bytes == 8, true, (atomic, ty), [value(0), second]),
                };
                moved.copy_from_slice(&old.to_le_bytes()[..moved.len()]);
            }
            _ => {}
        }
    }
    let mut words = buffer.map(u32::from_le_bytes);
    if op.signed {
        let unused = 32 - 8 * u32::from(op.bytes.min(4));
        words[0] = ((words[0] << unused) as i32 >> unused) as u32;
    }
    wave.scalars[usize::from(uop.scalar_dst)..][..op.dwords()].copy_from_slice(&words[..op.dwords()]);
    uop.next()
}
