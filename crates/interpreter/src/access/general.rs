//! Any access, lane by lane: several allocations or address spaces, partial range checks, and strays.

use std::sync::Arc;

use wavetrap_isa::op::{Action, Space, Transfer};
use wavetrap_machine::{
    ALIAS_BIT, Access, AddressSpace, Allocation, Announced, Fault, Flow, PRIVATE_APERTURE, SHARED_APERTURE, Stray,
    Wave, lanes_of,
};
use wavetrap_semantics::atomic::combine;

use super::atomic;
use super::buffer::Buffer;
use super::whole_access;
use crate::code::{AccessForm, Context, Next, Read, Registers, Uop};

/// Some of one lane's bytes, before they are looked up.
#[derive(Clone, Copy)]
struct Request {
    space: AddressSpace,
    /// In scratch, an offset into the work-item's private memory.
    address: u64,
    first_byte: u8,
    bytes: u8,
    /// A buffer's range check refuses it, though it was meant to reach `address`.
    is_swallowed: bool,
}

/// The valid lanes that share everything but their offsets.
struct Piece {
    space: AddressSpace,
    part: usize,
    first_byte: u8,
    bytes: u8,
    base: u64,
    allocation: Option<Arc<Allocation>>,
    lanes: u64,
    offsets: [u32; 64],
}

#[derive(Default)]
struct Sorted {
    pieces: Vec<Piece>,
    strays: Vec<Stray>,
}

#[cold]
pub(super) fn run(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let op = &uop.form.op;
    let mut sorted = Sorted::default();
    for part in 0..uop.form.op.parts() {
        for lane in lanes_of(wave.exec()) {
            for request in requests(wave, uop, part, lane).into_iter().flatten() {
                if request.is_swallowed && !context.core.options.exact_bounds {
                    continue;
                }
                let is_atomic = matches!(op.action, Action::Atomic(..)) && request.space != AddressSpace::Lds;
                if is_atomic && !request.address.is_multiple_of(op.bytes.into()) {
                    return context.fault(
                        wave,
                        uop,
                        Fault::MisalignedAtomic { address: request.address, bytes: op.bytes },
                    );
                }
                sorted.add(wave, uop, context, request, part, lane);
            }
        }
    }
    if !context.core.options.exact_bounds {
        // On a card, LDS beyond the work-group's reads as zero and takes no writes.
        if let Some(stray) = sorted.strays.drain(..).find(|stray| stray.space != AddressSpace::Lds) {
            return context.fault(wave, uop, Fault::Memory(Box::new(stray)));
        }
    }
    if wave.announced != Announced::Accesses && sorted.announce(wave, uop, context) == Flow::Stop {
        return context.hold(wave, uop, Announced::Accesses);
    }
    sorted.transfer(wave, uop, context);
    uop.next()
}

/// One lane's access. What a buffer's range check rightly refuses is left out.
fn requests(wave: &Wave, uop: &Uop, part: usize, lane: usize) -> [Option<Request>; 4] {
    let op = &uop.form.op;
    let immediate = uop.form.offsets[part];
    let word = |register: usize| uop.src[0].lane(wave, register, lane);
    let bytes = op.bytes;
    let whole = |space, address: u64| {
        [Some(Request { space, address, first_byte: 0, bytes, is_swallowed: false }), None, None, None]
    };
    let narrow = |space, base: u32| whole(space, base.wrapping_add_signed(immediate).into());
    match op.space {
        Space::Lds => narrow(AddressSpace::Lds, word(0)),
        Space::Scratch => narrow(AddressSpace::Scratch, word(0).wrapping_add(uop.src[1].word(wave))),
        Space::Buffer => {
            let buffer = Buffer::of(wave, uop);
            let addressing = &uop.site().instruction.addressing;
            let offset = if addressing.offen { word(addressing.idxen.into()) } else { 0 };
            if let Some(frame) = buffer.scratch_frame(wave).filter(|_| !addressing.idxen) {
                return narrow(AddressSpace::Scratch, frame.wrapping_add(offset));
            }
            let index =
                if addressing.idxen { word(0) } else { 0 }.wrapping_add(if buffer.adds_lane { lane as u32 } else { 0 });
            // Plain accesses are checked dword by dword, and atomics and formats as a whole.
            let each = if matches!(op.action, Action::Atomic(..)) || op.transfer != Transfer::Plain {
                bytes
            } else {
                bytes.min(4)
            };
            [0, 1, 2, 3].map(|index_in_lane| {
                let first_byte = Some(index_in_lane * each).filter(|&first_byte| first_byte < bytes)?;
                let offset = offset.wrapping_add_signed(immediate).checked_add(first_byte.into())?;
                let is_swallowed = !buffer.allows(index, offset, each.into());
                let address = match is_swallowed {
                    false => buffer.address(index, offset),
                    true if buffer.swallows(offset) => buffer.address(0, 0).wrapping_add_signed((offset as i32).into()),
                    true => return None,
                };
                Some(Request { space: AddressSpace::Global, address, first_byte, bytes: each, is_swallowed })
            })
        }
        _ => {
            let high = if uop.form.is_wide { u64::from(word(1)) << 32 } else { 0 };
            match high {
                SHARED_APERTURE if op.space == Space::Flat => narrow(AddressSpace::Lds, word(0)),
                PRIVATE_APERTURE if op.space == Space::Flat => narrow(AddressSpace::Scratch, word(0)),
                _ => {
                    let address = uop.src[1].pair(wave).wrapping_add(high | u64::from(word(0)));
                    whole(AddressSpace::Global, address.wrapping_add_signed(immediate.into()) & !ALIAS_BIT)
                }
            }
        }
    }
}

impl Sorted {
    fn add(&mut self, wave: &Wave, uop: &Uop, context: &mut Context, request: Request, part: usize, lane: usize) {
        let Request { space, address, first_byte, bytes, is_swallowed } = request;
        let end = address.saturating_add(bytes.into());
        let action = uop.form.op.action;
        let mut keep = |allocation: Option<&Arc<Allocation>>, address: u64, first_byte: u8, bytes: u8| {
            let base =
                allocation.map_or(0, |allocation| allocation.address + ((address - allocation.address) >> 31 << 31));
            let key = (space, part, first_byte, bytes, base);
            let known = self.pieces.iter().position(|p| (p.space, p.part, p.first_byte, p.bytes, p.base) == key);
            let index = known.unwrap_or_else(|| {
                let allocation = allocation.cloned();
                self.pieces.push(Piece {
                    space,
                    part,
                    first_byte,
                    bytes,
                    base,
                    allocation,
                    lanes: 0,
                    offsets: [0; 64],
                });
                self.pieces.len() - 1
            });
            self.pieces[index].lanes |= 1 << lane;
            self.pieces[index].offsets[lane] = (address - base) as u32;
        };
        match space {
            AddressSpace::Global if is_swallowed => {}
            AddressSpace::Global => {
                let cache = &mut context.core.allocations;
                let extent = cache.find(address, &uop.hint);
                if let Some(extent) = extent.filter(|extent| address >= extent.start_for(action != Action::Load)) {
                    let allocation = cache.allocation(extent.entry);
                    if end <= extent.end {
                        return keep(allocation, address, first_byte, bytes);
                    }
                    // Libraries read a buffer's last bytes as a whole word. That is reported, but their results stay right.
                    let op = &uop.form.op;
                    let moves_bytes = op.transfer == Transfer::Plain && !op.to_lds || op.copy_counter().is_some();
                    for byte in (address..extent.end).filter(|_| action == Action::Load && moves_bytes) {
                        keep(allocation, byte, first_byte + (byte - address) as u8, 1);
                    }
                }
            }
            AddressSpace::Lds => {
                let limit = if uop.form.op.space == Space::Lds { uop.src[1].word(wave) } else { u32::MAX };
                if end <= u64::from(limit).min(context.group.lds.len() as u64) {
                    return keep(None, address, first_byte, bytes);
                }
            }
            AddressSpace::Scratch => {
                let lanes = wave.lanes() as u64;
                if let Some(scratch) = wave.scratch.as_ref().filter(|scratch| end <= scratch.size / lanes) {
                    // Interleaving keeps only the bytes of one dword together.
                    let each = if address % 4 == 0 { bytes.min(4) } else { 1 };
                    for byte in (0..bytes).step_by(each.into()) {
                        let offset = address + u64::from(byte);
                        let interleaved = (offset & !3) * lanes + 4 * lane as u64 + offset % 4;
                        keep(Some(scratch), scratch.address + interleaved, byte, each);
                    }
                    return;
                }
            }
        }
        let (_, destination) = super::data_operands(uop, part);
        let known = self.strays.iter().position(|stray| (stray.space, stray.destination) == (space, destination));
        let index = known.unwrap_or_else(|| {
            self.strays.push(Stray {
                space,
                action,
                lanes: 0,
                addresses: [0; 64],
                bytes,
                is_scalar: false,
                destination,
                image_miss: None,
            });
            self.strays.len() - 1
        });
        let stray = &mut self.strays[index];
        if stray.lanes >> lane & 1 == 0 {
            stray.lanes |= 1 << lane;
            stray.addresses[lane] = address;
        }
    }

    fn announce(&self, wave: &Wave, uop: &Uop, context: &mut Context) -> Flow {
        let (observers, at) = context.announce(wave, uop);
        let flow = self.strays.iter().fold(Flow::Continue, |flow, stray| flow.max(observers.stray(at, stray)));
        self.pieces.iter().fold(flow, |flow, piece| {
            let Piece { space, lanes, base, bytes, first_byte, ref offsets, .. } = *piece;
            let whole = whole_access(uop, piece.part, (space, piece.allocation.as_ref()), lanes, base, offsets);
            flow.max(observers.access(at, &Access { bytes, first_byte, ..whole }))
        })
    }

    fn transfer(&self, wave: &mut Wave, uop: &Uop, context: &mut Context) {
        let op = &uop.form.op;
        let lds = context.group.lds.as_mut_ptr();
        for lane in lanes_of(wave.exec()) {
            for part in 0..uop.form.op.parts() {
                let mut data = [[0; 4]; 4];
                for (word, bytes) in
                    data.iter_mut().enumerate().take(op.dwords()).filter(|_| op.action == Action::Store)
                {
                    *bytes = AccessForm::data(uop, part).lane(wave, word, lane).to_le_bytes();
                }
                let mut has_result = op.action == Action::Store;
                for piece in self.pieces.iter().filter(|piece| piece.part == part && piece.lanes >> lane & 1 != 0) {
                    let base = if piece.space == AddressSpace::Lds { lds } else { piece.base as *mut u8 };
                    let place = base.wrapping_add(piece.offsets[lane] as usize);
                    let bytes = &mut data.as_flattened_mut()[piece.first_byte.into()..][..piece.bytes.into()];
                    context.state.located.note(place as u64);
                    if let Some(allocation) = &piece.allocation
                        && let Some(link) = context.core.observers.host_link(allocation, place as u64, piece.bytes)
                    {
                        match op.action {
                            Action::Load => link.load(allocation, place as u64, bytes),
                            Action::Store => link.store(allocation, place as u64, bytes),
                            Action::Atomic(atomic, ty) => {
                                atomic::run_lane_with(wave, uop, atomic, part, lane, |data| {
                                    let change = |old| combine(atomic, ty, old, data);
                                    link.update(allocation, place as u64, piece.bytes, &change)
                                });
                                has_result = true;
                            }
                        }
                        continue;
                    }
                    // SAFETY: `add` has checked the piece's bytes at this place, and `run` an atomic's alignment.
                    unsafe {
                        match op.action {
                            Action::Load => place.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()),
                            Action::Store => place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
                            // The two words of an atomic in scratch lie apart, and no card supports it.
                            Action::Atomic(..) if piece.bytes != op.bytes => {}
                            Action::Atomic(atomic, ty) => {
                                atomic::run_lane(
                                    wave,
                                    uop,
                                    (atomic, ty),
                                    part,
                                    lane,
                                    place,
                                    piece.space == AddressSpace::Global,
                                );
                                has_result = true;
                            }
                        }
                    }
                }
                for (word, bytes) in data.into_iter().enumerate().take(op.dwords()).filter(|_| !has_result) {
                    wave.lanes_mut(uop.dst, part * op.dwords() + word)[lane] = u32::from_le_bytes(bytes);
                }
            }
        }
    }
}
