//! Conversions to and from FP8, FP6 and FP4, with their scaled and stochastic forms.

use wavetrap_isa::op::{Conversion, Format, Op, Type};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{Fault, Wave, lanes_of};
use wavetrap_semantics::Engine;
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::numbers::formats::{FloatFormat, Rounding, packed_bits};
use wavetrap_semantics::numbers::plain::{ldexp, next_random, scale_exponent};
use wavetrap_semantics::places::Translated;

use crate::code::{Context, Next, Read, Registers, Uop};
use crate::lowering::Lowering;

pub(crate) fn lower(lowering: &mut Lowering, op: &Conversion) -> Translated {
    let instruction = &lowering.site.instruction;
    let registers = |count: usize, format: Format| (count * format.bits()).div_ceil(32) as u16;
    let mut sources = Vec::new();
    for (index, &operand) in instruction.src[..3].iter().enumerate() {
        let ty = match op.from {
            Format::F16 if index == 0 => Type::F16,
            Format::Bf16 if index == 0 => Type::Bf16,
            _ => Type::F32,
        };
        if index < op.value_sources && matches!(operand, Operand::Vector { .. }) {
            lowering.places.row(operand, registers(op.count / op.value_sources, op.from))?;
        }
        sources.push(lowering.source(operand, ty)?);
    }
    if instruction.modifiers.dpp.is_some() {
        sources[0] = lowering.route_by_dpp(sources[0], 1)?;
    }
    let dst = lowering.places.row(instruction.dst, registers(op.count, op.to))?;
    if op.to == Format::E5m3 {
        lowering.emit(require_no_signs, &sources).with([op.value_sources as u32, 0]);
    }
    lowering.emit(convert, &sources).to(dst);
    Ok(())
}

/// E5M3 has no sign, and no source says what becomes of a negative number.
fn require_no_signs(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let modifiers = &uop.site().instruction.modifiers;
    let is_negative = |source: usize, lane: usize| {
        let sign = uop.src[source].lane(wave, 0, lane) >> 31 & u32::from(!modifiers.abs >> source);
        (sign ^ u32::from(modifiers.neg >> source)) & 1 != 0
    };
    if lanes_of(wave.mask(Sreg(uop.exec)))
        .any(|lane| (0..uop.extra[0] as usize).any(|source| is_negative(source, lane)))
    {
        return context.fault(wave, uop, Fault::Unsupported("a conversion of a negative number to E5M3"));
    }
    uop.next()
}

fn convert(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let Op::Convert(op) = uop.site().op else { return uop.next() };
    let modifiers = &uop.site().instruction.modifiers;
    let mode = Mode(wave.mode);
    let from = FloatFormat::of(op.from);
    let to = FloatFormat::of(op.to);
    let from_bits = op.from.bits();
    let to_bits = op.to.bits();
    let saturates = mode.saturates_f16() && op.to != Format::F32;
    let flushes = op.from == Format::F32 && mode.flushes_inputs(Type::F32);
    let signs_nans = uop.site().instruction.target.signs_fp8_nans();
    let last = op.value_sources + usize::from(op.is_stochastic);
    // Lanes read each other's scales, and the results may replace those.
    let shared: Option<[u32; 32]> = op.shared_scales.map(|scales| {
        std::array::from_fn(|lane| {
            let (holder, first_bit) = scales.place(lane);
            uop.src[last].lane(wave, 0, holder) >> first_bit
        })
    });
    for lane in lanes_of(wave.mask(Sreg(uop.exec))) {
        let word = |source: usize, register: usize| uop.src[source].lane(wave, register, lane);
        let scale = match &shared {
            Some(scales) => scale_exponent(scales[lane]),
            None if op.is_scaled => scale_exponent(word(last, 0) >> 23),
            None => Some(0),
        };
        let mut random = word(op.value_sources, 0);
        let mut results = [0; 33];
        for index in 0..op.count {
            let source = index % op.value_sources;
            let first = op.source_bit + index / op.value_sources * from_bits;
            let mut x = from.decode(packed_bits(|register| word(source, register), first, from_bits).into());
            if from_bits > 8 {
                x = if flushes && x.abs() < f32::MIN_POSITIVE.into() { 0.0f64.copysign(x) } else { x };
                x = if modifiers.abs >> source & 1 != 0 { x.abs() } else { x };
                x = if modifiers.neg >> source & 1 != 0 { -x } else { x };
            }
            let x = scale.map_or(f64::NAN, |scale| ldexp(x, if from_bits > 8 { -scale } else { scale }));
            let own_random = if op.halves_random { random >> (index % 2 * 16) << 16 } else { random };
            let rounding = if op.is_stochastic { Rounding::Stochastic(own_random) } else { Rounding::Nearest };
            let first = op.result_bit + index * to_bits;
            let x = if signs_nans && x.is_nan() { x.copysign(-1.0) } else { x };
            let placed = to.encode(x, rounding, saturates && !(signs_nans && x.is_infinite())) << (first % 32);
            results[first / 32] |= placed as u32;
            results[first / 32 + 1] |= (placed >> 32) as u32;
            if !op.halves_random || index % 2 == 1 {
                random = next_random(random);
            }
        }
        for (register, result) in results.into_iter().enumerate().take((op.count * to_bits).div_ceil(32)) {
            let old = &mut wave.lanes_mut(uop.dst, register)[lane];
            *old = *old & !op.written_bits() | result;
        }
    }
    uop.next()
}
