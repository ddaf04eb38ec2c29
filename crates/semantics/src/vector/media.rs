//! The rare functions that were made for video and graphics: sums of differences, packed bytes, cube maps.

use wavetrap_isa::Instruction;
use wavetrap_isa::op::{Alu, Func, Type};

use super::integer;
use super::operands::Pending;
use crate::engine::{Engine, plain};
use crate::mode::Mode;
use crate::numbers::plain::{next_random, normalized};
use crate::places::{Source, Translated};

/// `None` if the function is not one of these.
pub(super) fn apply<E: Engine>(
    instruction: &Instruction,
    alu: &Alu,
    mode: Mode,
    sources: &[Source],
) -> Option<Pending<E>> {
    use Func::*;
    let how = |bits: u8, shift: u8, masked: bool| {
        u32::from_le_bytes([bits, shift, masked.into(), instruction.modifiers.clamp.into()])
    };
    let (function, last) = match alu.func {
        SumOfDifferences { bits, shift, masked } => (plain!(sum_of_differences), how(bits, shift, masked)),
        FourSumsOfDifferences { masked, .. } => (plain!(four_sums), how(8, 0, masked)),
        AverageBytes => (
            plain!(|a: u32, b: u32, rounding: u32| {
                let [a, b, rounding] = [a, b, rounding].map(|word| word.to_le_bytes().map(u32::from));
                u32::from_le_bytes(std::array::from_fn(|at| ((a[at] + b[at] + rounding[at] % 2) / 2) as u8))
            }),
            0,
        ),
        ShiftPackBytes { signed } => (
            plain!(|a: i32, b: i32, count: u32, lowest: i32| {
                saturated_bytes([a, b].map(|value| value >> (count & 31)), lowest)
            }),
            if signed { -128i32 as u32 } else { 0 },
        ),
        SaturatePackBytes => (plain!(|halves: i32| saturated_bytes([halves << 16 >> 16, halves >> 16], 0)), 0),
        ConvertIntoByte => (
            plain!(|x: f32, byte: u32, rest: u32, rounding: u32| {
                let mut bytes = rest.to_le_bytes();
                bytes[byte as usize % 4] =
                    [x.round_ties_even(), x.ceil(), x.floor(), x.trunc()][rounding as usize % 4] as u8;
                u32::from_le_bytes(bytes)
            }),
            mode.rounding(Type::F32),
        ),
        ConvertSixteenths => (plain!(|bits: i32| (bits << 28 >> 28) as f32 / 16.0), 0),
        ConvertNormalized if alu.result.is_signed() => (plain!(|x: f32| normalized(x, 16, true)), 0),
        ConvertNormalized => (plain!(|x: f32| normalized(x, 16, false)), 0),
        Cube(part) => (plain!(|x: f32, y: f32, z: f32, part: u32| cube_face(x, y, z)[part as usize % 4]), part.into()),
        MulLit => (
            plain!(|a: f32, b: f32, c: f32| match (b > f32::MIN && c > 0.0, a == 0.0 || b == 0.0) {
                (false, _) => f32::MIN,
                (true, true) => 0.0,
                (true, false) => a * b,
            }),
            0,
        ),
        NextRandom => (plain!(next_random), 0),
        _ => return None,
    };
    Some(Pending::new(function, &[sources, &[Source::constant(last.into())]].concat()).of_type(alu.result))
}

/// `v_mqsad_u32_u8`, the only function with four registers in and out.
pub(super) fn four_wide_sums<E: Engine>(engine: &mut E, instruction: &Instruction) -> Translated {
    let window = engine.source(instruction.src[0], Type::U64)?;
    let reference = engine.source(instruction.src[1], Type::U32)?;
    let dst = engine.places().row(instruction.dst, 4)?;
    let mut sums = Vec::new();
    for place in 0..4 {
        let how = u32::from_le_bytes([8, 0, 1, instruction.modifiers.clamp.into()]);
        let shift = plain!(|window: u64, count: u32| (window >> (count & 63)) as u32);
        let bytes = engine.compute(shift, &[window, Source::constant(8 * u64::from(place))], 1)?;
        let sources =
            [bytes, reference, engine.source(instruction.src[2].part(place), Type::U32)?, Source::constant(how.into())];
        sums.push(engine.compute(plain!(sum_of_differences), &sources, 1)?);
    }
    for (place, sum) in (0..).zip(sums) {
        let register = engine.places().after(dst, place);
        engine.write(integer::copy::<_, E>(), &[sum], register);
    }
    Ok(())
}

/// The bytes of `how` are the bits of a value, the shift of the sum, whether it is masked, and whether it saturates.
fn sum_of_differences(a: u32, b: u32, addend: u32, how: u32) -> u32 {
    let [bits, shift, is_masked, saturates] = how.to_le_bytes();
    let pairs = (0..32).step_by(bits.into()).map(|first| [a, b].map(|word| word >> first & ((1 << bits) - 1)));
    let sum = pairs.filter(|[_, b]| is_masked == 0 || *b != 0).map(|[a, b]| a.abs_diff(b)).sum::<u32>() << shift;
    if saturates != 0 { addend.saturating_add(sum) } else { addend.wrapping_add(sum) }
}

fn four_sums(window: u64, reference: u32, addends: u64, how: u32) -> u64 {
    (0..4).fold(0, |sums, place| {
        let sum =
            sum_of_differences((window >> (8 * place)) as u32, reference, (addends >> (16 * place)) as u16 as u32, how);
        sums | u64::from(if how >> 24 != 0 { sum.min(0xffff) } else { sum & 0xffff }) << (16 * place)
    })
}

fn saturated_bytes(values: [i32; 2], lowest: i32) -> u32 {
    u16::from_le_bytes(values.map(|value| value.clamp(lowest, lowest + 255) as u8)).into()
}

/// The face's number, the two coordinates on it, and twice the major axis.
fn cube_face(x: f32, y: f32, z: f32) -> [f32; 4] {
    let turned = |axis: f32, value: f32| if axis < 0.0 { -value } else { value };
    let face = |first: f32, axis: f32| first + f32::from(axis < 0.0);
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        [face(4.0, z), turned(z, x), -y, 2.0 * z]
    } else if y.abs() >= x.abs() {
        [face(2.0, y), x, turned(y, z), 2.0 * y]
    } else {
        [face(0.0, x), turned(x, -z), -y, 2.0 * x]
    }
}
