//! Buffer accesses that convert: `buffer_*_format_*` and `tbuffer_*`. The element is moved as raw bytes by `general`,
//! through temporary registers, and converted before a store or after a load.

use wavetrap_image::Element;
use wavetrap_isa::op::{Action, Half, MemoryOp, Transfer};
use wavetrap_isa::{BufferFormats, Encoding, Sreg};
use wavetrap_machine::{Wave, lanes_of};
use wavetrap_semantics::places::{Refusal, Row, Source, Translated};

use super::general;
use crate::code::{AccessForm, Context, Next, Read, Registers, Uop};
use crate::lowering::Lowering;

fn element_of(wave: &Wave, uop: &Uop) -> Element {
    let instruction = &uop.site().instruction;
    let formats = instruction.target.buffer_formats();
    let word = wave.scalar(Sreg(uop.src[1].at as u8 + 3));
    let is_typed = instruction.encoding == Encoding::TypedBuffer;
    let code = match formats {
        BufferFormats::Six if is_typed && instruction.addressing.format >= 64 => 0,
        _ if is_typed => u32::from(instruction.addressing.format),
        BufferFormats::Split => word >> 15 & 15 | (word >> 12 & 7) << 4,
        BufferFormats::Seven => word >> 12 & 127,
        BufferFormats::Six => word >> 12 & 63,
    };
    let mut element = Element::of_code(formats, code, std::array::from_fn(|index| word >> (3 * index) & 7));
    if is_typed {
        element.selectors =
            std::array::from_fn(|index| if index < element.widths.len() { 4 + index as u32 } else { 0 });
    }
    element
}

/// `sources` and `dst` are those of a plain access.
pub(super) fn lower(lowering: &mut Lowering, form: AccessForm, mut sources: [Source; 4], dst: Row) -> Translated {
    if form.op.to_lds {
        return Err(Refusal::Unsupported("a formatted load to LDS"));
    }
    let raw = lowering.places.temporary(4)?;
    if form.op.action == Action::Store {
        lowering.emit(pack, &sources).to(raw).form = form;
    }
    sources[2] = Source::vector(raw);
    lowering.emit(transfer, &sources).to(raw).form = form;
    if form.op.action == Action::Load {
        lowering.emit(unpack, &sources).to(dst).form = form;
    }
    Ok(())
}

/// For each component of the instruction: its register, and its first bit if it has 16.
fn places(op: &MemoryOp) -> impl Iterator<Item = (usize, Option<usize>)> {
    let Transfer::Formatted { components, is_16_bit } = op.transfer else {
        unreachable!("only these are lowered here")
    };
    let in_each = if op.dwords() < components.into() { 2 } else { 1 };
    let first = if op.half == Some(Half::High) { 16 } else { 0 };
    (0..components.into()).map(move |index: usize| (index / in_each, is_16_bit.then_some(first + index % in_each * 16)))
}

fn transfer(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let element = element_of(wave, uop);
    let mut raw = uop.clone();
    raw.form.op.bytes = element.bytes() as u8;
    raw.form.op.half = None;
    // With an invalid format nothing is moved.
    if raw.form.op.bytes == 0 || general::run(wave, &raw, context) == raw.next() { uop.next() } else { Next::LEAVE }
}

fn unpack(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let element = element_of(wave, uop);
    for lane in lanes_of(wave.exec()) {
        let values = std::array::from_fn(|channel| element.channel(channel, |word| uop.src[2].lane(wave, word, lane)));
        deliver(wave, uop, &element, lane, values);
    }
    uop.next()
}

/// Writes as many of `values` as the instruction has components into a lane of its registers.
pub(super) fn deliver(wave: &mut Wave, uop: &Uop, element: &Element, lane: usize, values: [u32; 4]) {
    let op = &uop.form.op;
    for ((register, half), value) in places(op).zip(values) {
        let word = &mut wave.lanes_mut(uop.dst, register)[lane];
        *word = match half {
            None => value,
            Some(0) if op.half.is_none() => element.halve(value),
            Some(shift) if op.half.is_some() && op.clears_other_half => element.halve(value) << shift,
            Some(shift) => *word & !(0xffff << shift) | element.halve(value) << shift,
        };
    }
}

/// The components that a lane stores, in 32 bits each.
pub(super) fn given(
    wave: &Wave,
    op: &MemoryOp,
    data: Source,
    element: &Element,
    lane: usize,
) -> impl Iterator<Item = u32> {
    places(op).map(move |(register, half)| {
        let word = data.lane(wave, register, lane);
        half.map_or(word, |shift| element.double(word >> shift))
    })
}

/// Components that the instruction does not give are zero, or from gfx12 the first one again. The fourth is one if its
/// selector says so.
fn pack(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let element = element_of(wave, uop);
    let repeats_first = uop.site().instruction.target.stores_repeat_first_component();
    let constant = match (element.widths, element.selectors) {
        (&[_, _, _, width], [.., 1]) => u128::from(element.narrow(element.one(), width)) << element.first_bit(3),
        _ => 0,
    };
    for lane in lanes_of(wave.exec()) {
        let values = || given(wave, &uop.form.op, uop.src[2], &element, lane);
        let filler = values().next().filter(|_| repeats_first);
        let channels = (0..4).zip(values().chain(filler.into_iter().cycle()));
        let raw = channels.fold(constant, |raw, (channel, value)| element.put(raw, channel, value));
        (0..4).for_each(|word| wave.lanes_mut(uop.dst, word)[lane] = (raw >> (32 * word)) as u32);
    }
    uop.next()
}
