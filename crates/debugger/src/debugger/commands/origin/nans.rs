//! The way of a NaN. Of an instruction's operands, only the one that carries it is followed.

use wavetrap_isa::op::Format;
use wavetrap_machine::{AddressSpace, LinkKind, Passage, Spot, is_nan_top};

use super::{Item, Place};
use crate::error::Result;
use crate::inferior::Inferior;
use crate::live::Timeline;
use crate::space::Space;
use crate::symbols::{Kind, Type};

/// Where a NaN lies in a place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Top {
    /// Its highest byte, from the start of the place, or [`Spot::TRUTH`] for the outcome of a test for it.
    pub byte: usize,
    pub format: Format,
}

/// What an instruction has had to do with a NaN in its result.
pub enum Part {
    /// It has the NaN from this item, or else from a constant.
    Passed(Option<Item>),
    /// It has not written that part of the register.
    Kept,
    /// From these items, whose values the text gives.
    Made(Vec<Item>, String),
}

/// The format in which a value is a NaN, if it is one. A register has no type, so it counts only with the bits that
/// arithmetic gives.
pub fn format_of_nan(ty: &Type, bytes: &[u8]) -> Option<Format> {
    let format = match (&ty.kind, bytes) {
        (Kind::Float { is_brain: true }, _) => Format::Bf16,
        (Kind::Float { .. }, [_, _]) => Format::F16,
        (Kind::Float { .. }, [_, _, _, _]) | (_, [0, 0, 0xc0, 0x7f | 0xff]) => Format::F32,
        (Kind::Float { .. }, _) => Format::F64,
        _ => return None,
    };
    is_nan_top(u16::from_le_bytes(*bytes.last_chunk()?), format).then_some(format)
}

/// Whether the item has the NaN that it is followed for. The timeline must be at its time.
pub fn holds_nan(timeline: &Timeline, item: &Item) -> bool {
    let Some(Top { byte, format }) = item.nan else { return false };
    match item.place {
        Place::Register(..) if byte == Spot::TRUTH => true,
        Place::Register(register, lane) => {
            timeline.wave(item.thread).is_some_and(|(_, wave)| Spot { register, lane, byte }.holds_nan(wave, format))
        }
        Place::Memory(space, start) => {
            let space = if space == AddressSpace::Lds { Space::Local } else { Space::Global };
            let read = |address: u64| {
                let mut value = [0];
                timeline.read(Some(item.thread), space, address, &mut value).map_or(0, |_| value[0])
            };
            let top = start + byte as u64;
            is_nan_top(u16::from_le_bytes([top.wrapping_sub(1), top].map(read)), format)
        }
    }
}

/// Runs the instruction that is about to write the item's register, and comes back. `None` if the item is no NaN, or
/// if its way is not known.
pub fn part_of_next_instruction(timeline: &mut Timeline, item: Item) -> Result<Option<Part>> {
    let (Place::Register(register, lane), Some(Top { byte, format })) = (item.place, item.nan) else { return Ok(None) };
    let spot = Spot { register, lane, byte };
    let time = timeline.now();
    let begun = timeline.wave(item.thread).and_then(|(_, wave)| {
        let site = timeline.job.execution.site_at(wave.pc)?;
        Some(Passage::begin(wave, site))
    });
    let Some(passage) = begun else { return Ok(None) };
    if !passage.writes(spot) {
        return Ok(Some(Part::Kept));
    }
    let item_at = |spot: Spot, format: Option<Format>| Item {
        thread: item.thread,
        place: Place::Register(spot.register, spot.lane),
        time,
        nan: format.map(|format| Top { byte: spot.byte, format }),
    };
    timeline.seek(time + 1)?;
    let Some((_, wave)) = timeline.wave(item.thread) else { return Ok(None) };
    let computed = passage.nans(wave).into_iter().find(|nan| nan.spot == spot);
    let mut linked = Vec::new();
    passage.links(wave, |link| {
        let format = match link.kind {
            LinkKind::Tests(tested) if tested.is_float() => tested,
            _ => format,
        };
        linked.extend((link.to == spot).then(|| item_at(link.from, Some(format))));
    });
    timeline.seek(time)?;
    let Some(nan) = computed else {
        return Ok(linked.into_iter().find(|from| holds_nan(timeline, from)).map(|from| Part::Passed(Some(from))));
    };
    Ok(Some(match nan.carriers().next() {
        Some(carrier) => Part::Passed(carrier.spot.map(|spot| item_at(spot, Some(carrier.format)))),
        None => {
            let operands = nan.inputs.iter().filter_map(|input| Some(item_at(input.spot?, None)));
            Part::Made(operands.collect(), nan.causes())
        }
    }))
}
