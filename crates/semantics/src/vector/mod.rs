//! Operations that compute each lane's result from that lane's values.
//!
//! This file finds an instruction's function and its sources. The functions are in `integer`, `float`, `convert` and
//! `compare`, and `operands` and `output` add the modifiers.

pub(crate) mod compare;
mod convert;
mod directed;
mod divide;
mod dot;
mod float;
pub mod integer;
mod media;
pub mod operands;
mod output;
mod tables;
mod transcendental;

use operands::*;
use wavetrap_isa::op::{Alu, Func, Type};
use wavetrap_isa::{Encoding, Instruction, Operand, Sreg};

use crate::engine::{Engine, Step, filled};
use crate::places::{Row, Source, Translated, UNSUPPORTED, hidden};

/// Which result of a packed operation is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Only,
    Low,
    High,
}

/// An instruction, or one half of a VOPD pair, with its operation.
#[derive(Clone, Copy)]
struct Job<'a> {
    instruction: &'a Instruction,
    alu: &'a Alu,
}

pub fn translate<E: Engine>(engine: &mut E, alu: &Alu) -> Translated {
    let instruction = &engine.instruction().clone();
    let job = Job { instruction, alu };
    if instruction.encoding == Encoding::Sopc || matches!(instruction.dst, Operand::Scalar { .. }) {
        return job.on_scalar_unit(engine);
    }
    if alu.result == Type::Mask {
        return job.compare(engine);
    }
    if matches!(alu.func, Func::FourSumsOfDifferences { bits: 32, .. }) {
        return media::four_wide_sums(engine, instruction);
    }
    if let Func::LookUp(bits) = alu.func {
        return tables::look_up(engine, instruction, alu, bits);
    }
    let words = if alu.packed && alu.result.bits() == 32 { 2 } else { words_in(alu.result) };
    let dst = engine.places().row(instruction.dst, words)?;
    if !engine.places().mode.is_indexing() {
        return job.write_to(engine, dst);
    }
    let result = engine.places().temporary(words)?;
    job.write_to(engine, result)?;
    engine.write_indexed(result, dst, words)
}

/// Both halves of a VOPD pair read before either writes.
pub fn translate_pair<E: Engine>(engine: &mut E, x: &Alu, y: &Alu) -> Translated {
    let first = *engine.instruction();
    let second = first.second_half().ok_or(UNSUPPORTED)?;
    let words = words_in(x.result);
    let first_dst = engine.places().row(first.dst, words)?;
    let second_dst = engine.places().row(second.dst, 1)?;
    let is_clobbered = (0..words).any(|word| second.src.contains(&first.dst.part(word as u8)));
    let first_result = if is_clobbered { engine.places().temporary(words)? } else { first_dst };
    engine.scoped(|engine| Job { instruction: &first, alu: x }.write_to(engine, first_result))?;
    Job { instruction: &second, alu: y }.write_to(engine, second_dst)?;
    for word in (0..words).filter(|_| is_clobbered) {
        let [from, to] = [first_result, first_dst].map(|row| engine.places().after(row, word));
        engine.write(integer::copy::<_, E>(), &[Source::vector(from)], to);
    }
    Ok(())
}

pub fn copy_scalar<E: Engine>(is_wide: bool) -> E::Function {
    use crate::value::{Pair, Word};
    if is_wide { E::scalar(|a: Pair<E::Value>| a) } else { E::scalar(|a: Word<E::Value>| a) }
}

impl Job<'_> {
    /// The scalar unit's float arithmetic is the vector function, on one lane.
    fn on_scalar_unit<E: Engine>(self, engine: &mut E) -> Translated {
        engine.places().exec = hidden::FIRST_LANE;
        if self.alu.result == Type::Mask {
            return self.compare_into(engine, hidden::SCC);
        }
        let result = engine.places().temporary(1)?;
        let dst = engine.places().scalar_dst(self.instruction.dst, 1)?;
        self.write_to(engine, result)?;
        engine.read_lane_zero(result, dst)
    }

    fn compare<E: Engine>(self, engine: &mut E) -> Translated {
        if self.alu.writes_exec && self.instruction.mask_dst == Operand::None {
            return self.compare_into(engine, Sreg::EXEC.0);
        }
        let dst = engine.places().mask_dst(self.instruction.mask_dst)?;
        self.compare_into(engine, dst)?;
        if self.alu.writes_exec {
            let copy = copy_scalar::<E>(engine.places().file.halves == 2);
            engine.write_scalar(copy, &[Source::scalar(dst)], Sreg::EXEC.0);
        }
        Ok(())
    }

    fn compare_into<E: Engine>(self, engine: &mut E, scalar_dst: u8) -> Translated {
        let mut sources = self.sources(engine, Part::Only)?;
        let ty = self.alu.main_type();
        let (function, inverts_flag) = match self.alu.func {
            Func::Compare(condition) => {
                let comparison = compare::of::<_, E>(condition, ty);
                sources.swap(0, usize::from(comparison.swaps));
                (comparison.function, comparison.inverts)
            }
            func => {
                sources.push(smallest_normal(ty));
                (float::function::<_, E>(func, ty, false).ok_or(UNSUPPORTED)?, false)
            }
        };
        let dst = engine.places().no_row();
        engine.push(Step { function, sources: filled(&sources), dst, scalar_dst, inverts_flag });
        Ok(())
    }

    fn write_to<E: Engine>(self, engine: &mut E, dst: Row) -> Translated {
        let Job { instruction, alu } = self;
        if alu.packed {
            return self.write_packed(engine, dst);
        }
        let mut value = self.result(engine, Part::Only)?;
        let old = Source::vector(dst);
        if let Some(sdwa) = instruction.modifiers.sdwa.filter(|sdwa| sdwa.dst_sel < 6) {
            // A carry comes from the function's own step.
            let whole = engine.places().temporary(1)?;
            self.write(engine, value, whole)?;
            value = placed_by_sdwa(engine, Source::vector(whole), sdwa, old)?;
        } else if alu.writes_one_half() {
            let keeps = alu.keeps_other_half && instruction.modifiers.sdwa.is_none();
            let high = alu.writes_high_half(instruction);
            // A rounded float has nothing in its high half.
            if keeps || high || !alu.result.is_float() {
                let rest = if keeps || high { old } else { Source::ZERO };
                value = inserted(value.compute(engine)?, if high { 16 } else { 0 }, 16, rest);
            }
        }
        self.write(engine, value, dst)
    }

    fn write<E: Engine>(self, engine: &mut E, value: Pending<E>, dst: Row) -> Translated {
        let scalar_dst = engine.places().mask_dst(self.instruction.mask_dst)?;
        let sources = filled(&value.sources);
        engine.push(Step { function: value.function, sources, dst, scalar_dst, inverts_flag: false });
        Ok(())
    }

    fn write_packed<E: Engine>(self, engine: &mut E, dst: Row) -> Translated {
        let is_wide = self.alu.result.bits() == 32;
        let high_reads_low = (0..3).any(|index| {
            let part = self.packed_selection(index, Part::High).high;
            self.instruction.src[index].part(part.into()) == self.instruction.dst.part(0)
        });
        let low = if is_wide && !high_reads_low { dst } else { engine.places().temporary(1)? };
        engine.scoped(|engine| {
            let value = self.result(engine, Part::Low)?;
            self.write(engine, value, low)
        })?;
        let high = self.result(engine, Part::High)?;
        if !is_wide {
            let both = inserted(high.compute(engine)?, 16, 16, Source::vector(low));
            return self.write(engine, both, dst);
        }
        let second = engine.places().after(dst, 1);
        self.write(engine, high, second)?;
        if high_reads_low {
            engine.write(integer::copy::<_, E>(), &[Source::vector(low)], dst);
        }
        Ok(())
    }

    fn packed_selection(self, index: usize, part: Part) -> Selection {
        let Job { instruction, alu } = self;
        let modifiers = &instruction.modifiers;
        let bit = |mask: u8| mask >> index & 1 != 0;
        let high = alu.reads_high_part(instruction, index, part == Part::High);
        // VOP3P has no `abs`: those bits negate the high results' sources.
        let neg = bit(if part == Part::High { modifiers.abs } else { modifiers.neg });
        Selection { high, abs: false, neg: neg && alu.result.is_float() }
    }

    /// The sources as the function takes them: widened, modified, and in its order.
    fn sources<E: Engine>(self, engine: &mut E, part: Part) -> Translated<Vec<Source>> {
        let mut sources = Vec::new();
        for (index, &ty) in self.alu.sources.iter().flatten().enumerate() {
            sources.push(self.source(engine, index, ty, part)?);
        }
        sources.swap(0, usize::from(self.alu.reversed));
        Ok(sources)
    }

    fn source<E: Engine>(self, engine: &mut E, index: usize, mut ty: Type, part: Part) -> Translated<Source> {
        let Job { instruction, alu } = self;
        let modifiers = &instruction.modifiers;
        let mut operand = alu.operand(instruction, index);
        if ty == Type::Mask {
            let ty = if engine.places().file.halves == 2 { Type::U64 } else { Type::U32 };
            return engine.scalar_source(operand, ty);
        }
        let bit = |mask: u8| mask >> index & 1 != 0;
        let mut selection = match part {
            Part::Only => Selection {
                high: alu.reads_high_half(instruction, index),
                abs: bit(modifiers.abs),
                neg: bit(modifiers.neg),
            },
            _ => self.packed_selection(index, part),
        };
        if matches!(alu.func, Func::FmaMix | Func::MadMix) {
            ty = alu.mixed_type(instruction, index);
        } else if alu.packed && ty.bits() == 32 {
            operand = match (operand, std::mem::take(&mut selection.high)) {
                (Operand::Int(value), true) => Operand::Int(value >> 7),
                (Operand::Float(_) | Operand::Literal(_), true) => Operand::Int(0),
                (_, high) => operand.part(high.into()),
            };
        }

        let can_select = matches!(instruction.encoding, Encoding::Vop3 | Encoding::Vop3p);
        let is_on_top = ty == Type::Bf16 && can_select && instruction.target.has_bf16_constants_on_top();
        let mut source = engine.source(operand, if is_on_top { Type::F32 } else { ty })?;
        if engine.places().mode.is_indexing() && source.is_vector {
            source = engine.read_indexed(source, index, words_in(ty))?;
        }
        if index == 0 && modifiers.dpp.is_some() {
            source = engine.route_by_dpp(source, words_in(ty))?;
        }
        if let Some(sdwa) = modifiers.sdwa.filter(|_| index < 2) {
            source = selected_by_sdwa(engine, source, sdwa.src_sel[index], sdwa.sign_extend[index] && !ty.is_float())?;
        }

        // `v_pack_b32_f16` does not widen its halves.
        if alu.func == Func::ConvertPack && alu.result == Type::U32 {
            return integer_source(engine, source, Type::U16, selection, false);
        }
        if ty.is_float() {
            let source = float_source(engine, source, alu.func, ty, selection)?;
            let is_quotient = alu.func == Func::DivFixup && index == 0;
            return if is_quotient { Ok(source) } else { flushed_input(engine, source, alu.func, ty) };
        }
        if ty.bits() == 16 && alu.reversed && index == 0 && matches!(alu.func, Func::ShiftLeft | Func::ShiftRight) {
            return field(engine, source, selection.first_bit(), 4, false);
        }
        if !matches!(alu.func, Func::Move | Func::Select) {
            selection = Selection { abs: false, neg: false, ..selection };
        }
        let ignores_top = alu.result.bits() == 16 && !modifiers.clamp && low_bits_depend_on_low_bits(alu.func);
        let is_count = matches!(alu.func, Func::AlignBit | Func::AlignByte);
        integer_source(engine, source, ty, selection, !ignores_top && !is_count)
    }

    /// The instruction's result, not yet placed in its register.
    fn result<E: Engine>(self, engine: &mut E, part: Part) -> Translated<Pending<E>> {
        let Job { instruction, alu } = self;
        if let Func::Dot(first, second) = alu.func {
            let sum = dot::apply(engine, instruction, alu, [first, second])?;
            return self.finish(engine, sum);
        }
        let mut sources = self.sources(engine, part)?;
        if let Some(func) = alu.func.packs() {
            if alu.result == Type::U32 && instruction.target.packs_halves_as_numbers() {
                return Ok(output::packed_halves(engine, &sources));
            }
            for source in sources.iter_mut().filter(|_| alu.result != Type::U32) {
                // Rounding toward zero is left to the narrowing, whatever the mode.
                let result = if alu.func == Func::ConvertPackTowardZero { Type::F32 } else { alu.result };
                let half = Job { alu: &Alu { func, result, ..*alu }, ..self }.apply(engine, vec![*source])?;
                *source = self.finish(engine, half)?.compute(engine)?;
            }
            return Ok(inserted(sources[1], 16, 16, sources[0]));
        }
        if alu.packed && alu.func == Func::Move && part == Part::High {
            sources.swap(0, 1);
        }
        let first = sources[0];
        let mut value = self.apply(engine, sources)?;
        if alu.func.is_transcendental() && alu.result == Type::F16 && engine.places().mode.saturates_f16() {
            value = output::finite_at_poles(engine, value, first)?;
        }
        // The flag of `v_div_scale` comes from this very step, so nothing may follow it.
        if alu.func == Func::DivScale { Ok(value) } else { self.finish(engine, value) }
    }

    fn finish<E: Engine>(self, engine: &mut E, value: Pending<E>) -> Translated<Pending<E>> {
        let alu = self.alu;
        if alu.result.is_float() {
            return output::float_result(engine, value, alu);
        }
        let converts = matches!(alu.func, Func::Convert | Func::ConvertPack | Func::AddMin | Func::AddMax);
        let mut value = value;
        // On these, `clamp` takes the larger of the result and zero.
        let rectifies = matches!(alu.func, Func::AddMin | Func::AddMax)
            || alu.packed && matches!(alu.func, Func::Min3 | Func::Max3);
        if rectifies && self.instruction.modifiers.clamp && alu.result.is_signed() {
            let larger = integer::function::<_, E>(Func::Max, Type::I32).ok_or(UNSUPPORTED)?;
            value = Pending::new(larger, &[value.compute(engine)?, Source::ZERO]);
        }
        if alu.result.bits() == 16 && (converts || self.instruction.modifiers.clamp) {
            return saturated(engine, value, alu.result.is_signed() || alu.func == Func::Sub, alu.result);
        }
        Ok(value)
    }

    /// The step that applies the function itself.
    fn apply<E: Engine>(self, engine: &mut E, mut sources: Vec<Source>) -> Translated<Pending<E>> {
        use Func::*;
        let Job { instruction, alu } = self;
        let mode = engine.places().mode;
        let target = instruction.target;
        let ty = if matches!(alu.func, FmaMix | MadMix) { Type::F32 } else { alu.main_type() };
        if let Some(value) = media::apply(instruction, alu, mode, &sources) {
            return Ok(value);
        }
        if let AddMin | AddMax = alu.func {
            // A sum of 16-bit values fits a word, and is limited with the result.
            let add = integer::saturating::<_, E>(Add, widened(ty)).ok_or(UNSUPPORTED)?;
            let choose = integer::function::<_, E>(if alu.func == AddMin { Min } else { Max }, widened(ty));
            return Ok(Pending::new(choose.ok_or(UNSUPPORTED)?, &[engine.compute(add, &sources[..2], 1)?, sources[2]]));
        }
        if let Some((first, second)) = as_two_functions(alu.func) {
            let inner = Job { alu: &Alu { func: first, ..*alu }, ..self }.apply(engine, sources[..2].to_vec())?;
            let sources = vec![inner.compute(engine)?, sources[2]];
            return Job { alu: &Alu { func: second, ..*alu }, ..self }.apply(engine, sources);
        }
        sources.extend(match alu.func {
            BitOp3 => Some(Source::constant(instruction.immediate.into())),
            ConvertByte(byte) => Some(Source::constant(8 * u64::from(byte))),
            CountLowerLanesLow | CountLowerLanesHigh | LaneInGroup => Some(engine.places().lane_numbers()),
            DivFmas => Some(Source::scalar(Sreg::VCC.0)),
            Fract => Some(float_constant(1.0 - 0.5f64.powi(precision(ty)), ty)),
            _ => None,
        });
        if alu.result.is_float() && directed::rounds(alu.func) && mode.rounding(alu.result) != 0 {
            return directed::apply(engine, alu, ty, &sources);
        }
        let flushes = alu.result.bits() >= 32 && flushes_result(alu, mode, target);
        let clamps = instruction.modifiers.clamp;
        let saturating =
            integer::saturating::<_, E>(alu.func, widened(ty)).filter(|_| clamps && alu.result.bits() >= 32);
        let function = match alu.func {
            SaturatePackNibbles { signed } => Some(tables::saturate_nibbles::<E>(signed)),
            Convert | ConvertFloor | ConvertNearest | ConvertByte(_) => {
                convert::function::<_, E>(alu.func, widened(alu.result), widened(ty))
            }
            FmaLegacy if target.legacy_fma_always_flushes() => Some(float::flushing_product::<_, E, f32>(alu.func)),
            Mul | Fma if ty == Type::F64 && flushes => Some(float::flushing_product::<_, E, f64>(alu.func)),
            Mul | Fma | FmaMix if ty.is_float() && flushes => Some(float::flushing_product::<_, E, f32>(alu.func)),
            func if ty.is_float() => float::function::<_, E>(func, ty, mode.is_ieee(target)),
            Mad if alu.result.bits() == 64 => Some(integer::wide_multiply_add::<_, E>(ty.is_signed(), clamps)),
            AddCarry if !clamps && sources.len() == 2 => Some(integer::add_without_carry_in::<_, E>()),
            func => saturating.or(integer::function::<_, E>(func, widened(ty))),
        };
        Ok(Pending::new(function.ok_or(UNSUPPORTED)?, &sources).of_type(alu.result))
    }
}

fn low_bits_depend_on_low_bits(func: Func) -> bool {
    use Func::*;
    matches!(func, Move | Select | Add | Sub | Mul | Mad | Not | And | Or | Xor | BitOp3 | ShiftLeft)
}

fn as_two_functions(func: Func) -> Option<(Func, Func)> {
    use Func::*;
    Some(match func {
        Min3 => (Min, Min),
        Max3 => (Max, Max),
        MinMax => (Min, Max),
        MaxMin => (Max, Min),
        Minimum3 => (Minimum, Minimum),
        Maximum3 => (Maximum, Maximum),
        MinimumMaximum => (Minimum, Maximum),
        MaximumMinimum => (Maximum, Minimum),
        _ => return None,
    })
}

fn precision(ty: Type) -> i32 {
    match ty {
        Type::F16 => 11,
        Type::F64 => 53,
        _ => 24,
    }
}
