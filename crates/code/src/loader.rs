//! Applies relocations: to the image when it is loaded, and to the debug sections of an unlinked object.

use std::borrow::Cow;

use crate::elf::{Elf, Referent, Relocation};
use crate::{Error, Segment};

const NONE: u32 = 0;
const ABS32_LO: u32 = 1;
const ABS32_HI: u32 = 2;
const ABS64: u32 = 3;
const REL32: u32 = 4;
const REL64: u32 = 5;
const ABS32: u32 = 6;
const REL32_LO: u32 = 10;
const REL32_HI: u32 = 11;
const RELATIVE64: u32 = 13;

type Resolver<'a> = &'a mut dyn FnMut(&str) -> Option<u64>;

pub(crate) fn write_image(
    elf: &Elf,
    segments: &[Segment],
    base: u64,
    image: &mut [u8],
    resolve: Resolver,
) -> Result<(), Error> {
    if !elf.is_linked() {
        return Err(Error::NotLinked);
    }
    for segment in segments {
        let data = &elf.bytes()[segment.file_range.clone()];
        image[segment.address as usize..][..data.len()].copy_from_slice(data);
    }
    elf.dynamic_relocations()?.iter().try_for_each(|relocation| apply(relocation, base, image, resolve))
}

pub(crate) fn debug_section<'a>(elf: &Elf<'a>, name: &str) -> Result<Cow<'a, [u8]>, Error> {
    let (mut data, relocations) = elf.unpack_section(name)?;
    for relocation in &relocations {
        apply(relocation, 0, data.to_mut(), &mut |_| Some(0))?;
    }
    Ok(data)
}

fn apply(relocation: &Relocation, base: u64, image: &mut [u8], resolve: Resolver) -> Result<(), Error> {
    let symbol = match &relocation.symbol {
        Referent::Absolute(value) => *value,
        Referent::InImage(address) => base.wrapping_add(*address),
        Referent::Undefined { name, is_weak } => {
            resolve(name).or(is_weak.then_some(0)).ok_or_else(|| Error::UndefinedSymbol(name.clone()))?
        }
    };
    let absolute = symbol.wrapping_add_signed(relocation.addend);
    let relative = absolute.wrapping_sub(base.wrapping_add(relocation.offset));
    let (value, width) = match relocation.kind {
        NONE => return Ok(()),
        ABS32 | ABS32_LO => (absolute, 4),
        ABS32_HI => (absolute >> 32, 4),
        ABS64 => (absolute, 8),
        REL32 | REL32_LO => (relative, 4),
        REL32_HI => (relative >> 32, 4),
        REL64 => (relative, 8),
        RELATIVE64 => (base.wrapping_add_signed(relocation.addend), 8),
        kind => return Err(Error::UnsupportedRelocation(kind)),
    };
    let place = usize::try_from(relocation.offset).ok().and_then(|offset| image.get_mut(offset..)?.get_mut(..width));
    let outside = || Error::damaged("code object", format!("the relocation at {:#x} is outside it", relocation.offset));
    place.ok_or_else(outside)?.copy_from_slice(&value.to_le_bytes()[..width]);
    Ok(())
}
