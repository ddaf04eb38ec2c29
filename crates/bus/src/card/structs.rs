//! Raw dumps of the structs that `xclDebugReadIPStatus` fills.
//!
//! A dump has no header, so its size picks the shape. Each struct is one array for each counter, with a slot count and
//! a device name before or after the arrays.

use super::layout::{Layout, number, text};
use super::{Kind, Reading, Sample};
use crate::error::{Error, Result};
use crate::model::Source;

struct Shape {
    kind: Kind,
    bytes: usize,
    slots: usize,
    /// The size of one value.
    width: usize,
    arrays_at: usize,
    count_at: usize,
    /// For each array, where the values of a slot go in the order of the sysfs file.
    arrays: &'static [&'static [usize]],
}

const AIM: &[&[usize]] = &[&[0], &[1], &[4], &[5], &[8], &[9], &[10], &[11], &[12]];
const AM: &[&[usize]] = &[&[0], &[2], &[6], &[7], &[5], &[3], &[4], &[9], &[8], &[1]];
const ASM: &[&[usize]] = &[&[0], &[1], &[2], &[3], &[4]];
const LAPC: &[&[usize]] = &[&[0], &[1, 2, 3, 4], &[5, 6, 7, 8]];
const SPC: &[&[usize]] = &[&[0], &[1], &[2]];

const SHAPES: [Shape; 8] = [
    Shape { kind: Kind::Aim, bytes: 1376, slots: 31, width: 4, arrays_at: 0, count_at: 1116, arrays: AIM },
    Shape { kind: Kind::Aim, bytes: 2496, slots: 31, width: 8, arrays_at: 0, count_at: 2232, arrays: AIM },
    Shape { kind: Kind::Aim, bytes: 2712, slots: 34, width: 8, arrays_at: 0, count_at: 2448, arrays: AIM },
    Shape { kind: Kind::Am, bytes: 2744, slots: 31, width: 8, arrays_at: 264, count_at: 0, arrays: AM },
    Shape { kind: Kind::Asm, bytes: 1504, slots: 31, width: 8, arrays_at: 264, count_at: 0, arrays: ASM },
    Shape { kind: Kind::Lapc, bytes: 1376, slots: 31, width: 4, arrays_at: 0, count_at: 1116, arrays: LAPC },
    Shape { kind: Kind::Spc, bytes: 632, slots: 31, width: 4, arrays_at: 0, count_at: 372, arrays: SPC },
    Shape { kind: Kind::Deadlock, bytes: 8, slots: 1, width: 4, arrays_at: 4, count_at: 0, arrays: &[&[0]] },
];

pub(crate) fn is_struct_size(bytes: usize) -> bool {
    SHAPES.iter().any(|shape| shape.bytes == bytes)
}

pub(super) fn parse(bytes: &[u8], kind: Option<Kind>, design: Option<&Layout>) -> Result<Sample> {
    if is_struct_size(bytes.len()) && bytes.iter().all(|&byte| byte == 0xff) {
        return Err(Error::DeadCard("the dump".into()));
    }
    let shape = shape_of(bytes.len(), kind)?;
    let count = number(bytes, shape.count_at, 4) as usize;
    if count > shape.slots {
        return Err(Error::Damaged(format!(
            "it has the size of one of XRT's result structs, but counts {count} slots where {} fit: it is damaged, or \
             another kind of file",
            shape.slots
        )));
    }
    if count == 0 {
        return Err(Error::NothingFound("the dump has no slot in use: the design has no monitor of this kind".into()));
    }
    let mut sample = Sample::new(Source::StructDump, Layout::default());
    let names: Vec<_> = design.iter().flat_map(|design| design.monitors_of(shape.kind)).collect();
    if design.is_some() && names.len() != count {
        let found = names.len();
        return Err(Error::Options(format!("the dump has {count} slots but the xclbin has {found} such monitors")));
    }
    for slot in 0..count {
        let mut values = vec![None; shape.kind.value_count()];
        let mut array_at = shape.arrays_at;
        for places in shape.arrays {
            for (index, &place) in places.iter().enumerate() {
                let at = array_at + (slot * places.len() + index) * shape.width;
                values[place] = Some(number(bytes, at, shape.width));
            }
            array_at += shape.slots * places.len() * shape.width;
        }
        let name = names.get(slot).map_or(format!("slot {slot}"), |monitor| monitor.name.clone());
        sample.readings.push((name, Reading::new(shape.kind, &values)));
    }
    let device = bytes.get(shape.count_at + 4..shape.count_at + 260).map(text).filter(|name| !name.is_empty());
    sample.notes.extend(device.map(|name| format!("dumped from {name}")));
    Ok(sample)
}

fn shape_of(size: usize, kind: Option<Kind>) -> Result<&'static Shape> {
    let candidates = || SHAPES.iter().filter(|shape| kind.is_none_or(|kind| kind == shape.kind));
    match candidates().filter(|shape| shape.bytes == size).collect::<Vec<_>>()[..] {
        [shape] => Ok(shape),
        [] => {
            let mut sizes: Vec<_> = candidates().map(|shape| shape.bytes).collect();
            sizes.sort_unstable();
            sizes.dedup();
            let sizes = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
            Err(Error::Unsupported(match kind {
                Some(_) => format!("it has {size} bytes, but a struct of that --kind has {sizes}"),
                None => format!(
                    "it is not a VCD, FST or GHW waveform, an xclbin or xrt-smi's JSON, and its {size} bytes are not \
                     the size of one of XRT's result structs ({sizes})"
                ),
            }))
        }
        _ => Err(Error::Unsupported(format!(
            "a dump of {size} bytes is either the counters of XRT 2018.2 or the protocol checkers: say which with \
             --kind aim or --kind lapc"
        ))),
    }
}
