//! The scalar unit's integer operations. Each is a closure over its sources, with SCC as a flag.

use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Condition, Logic, ScalarFunc, ScalarOp, Type};

use crate::engine::{Engine, Step, filled};
use crate::places::{Source, Translated, UNSUPPORTED, hidden};
use crate::value::{Flag, Int, Pair, Signed, Value, Word};
use crate::vector::compare::{Comparison, Relation};
use crate::vector::copy_scalar;
use crate::vector::integer::{highest_bit, lowest_bit};

const EXEC: Source = Source::scalar(Sreg::EXEC.0);

pub fn translate<E: Engine>(engine: &mut E, op: &ScalarOp) -> Translated {
    use ScalarFunc::*;
    let is_wide = op.ty.bits() == 64;
    let mut a = engine.scalar_source(op.sources[0], op.ty)?;
    let b = engine.scalar_source(op.sources[1], op.ty)?;
    let result_words = match op.func {
        CountBits(_) | FindFirst(_) | LeadingZeros | LeadingSignBits => 1,
        ReplicateBits => 2,
        _ => 1 + u8::from(is_wide),
    };
    let dst = engine.instruction().dst;
    let dst = engine.places().scalar_dst(dst, result_words)?;
    let copy = copy_scalar::<E>(is_wide);
    match op.func {
        Compare(condition) => compare(engine, condition, op.ty, [a, b]),
        Logic(logic) => bitwise(engine, logic, is_wide, [a, b], dst),
        SaveExec(logic) => {
            if a.at.abs_diff(dst.into()) < 2 {
                a = engine.compute_scalar(copy, &[a])?;
            }
            engine.write_scalar(copy, &[EXEC], dst);
            bitwise(engine, logic, is_wide, [a, EXEC], Sreg::EXEC.0);
        }
        WriteExec(logic) => {
            bitwise(engine, logic, is_wide, [a, EXEC], Sreg::EXEC.0);
            engine.write_scalar(copy, &[EXEC], dst);
        }
        func => {
            if matches!(func, TestBit(false) | CountBits(false) | FindFirst(false)) {
                a = a.inverted();
            }
            let third = match func {
                SetBit(value) => Source::constant(value.into()),
                ShiftLeftAdd(count) | SignExtend(count) => Source::constant(count.into()),
                Pack(first, second) => Source::constant(u64::from(first) << 4 | u64::from(second) << 12),
                _ => Source::scalar(hidden::SCC),
            };
            let function = if is_wide { of_pairs::<_, E>(func, op.ty) } else { of_words::<_, E>(func, op.ty) };
            engine.write_scalar(function.ok_or(UNSUPPORTED)?, &[a, b, third], dst);
        }
    }
    Ok(())
}

/// Most operations set SCC if their result is not zero.
#[inline(always)]
fn tested<V: Value, const SIGNED: bool>(value: Int<V, SIGNED>) -> (Int<V, SIGNED>, Flag<V>) {
    (value, !value.is_zero())
}

#[inline(always)]
fn tested_pair<V: Value>(value: Pair<V>) -> (Pair<V>, Flag<V>) {
    (value, !value.is_zero())
}

/// Inversions are left to the sources.
fn bitwise<V: Value, E: Engine<Value = V>>(engine: &mut E, logic: Logic, is_wide: bool, [a, b]: [Source; 2], dst: u8) {
    use Logic::*;
    let a = if matches!(logic, Nand | Nor | Xnor | AndNot0 | OrNot0) { a.inverted() } else { a };
    let b = if matches!(logic, Nand | Nor | AndNot1 | OrNot1) { b.inverted() } else { b };
    let function = match (logic, is_wide) {
        (And | Nor | AndNot0 | AndNot1, false) => E::scalar(|a: Word<V>, b: Word<V>| tested(a & b)),
        (And | Nor | AndNot0 | AndNot1, true) => E::scalar(|a: Pair<V>, b: Pair<V>| tested_pair(a & b)),
        (Or | Nand | OrNot0 | OrNot1, false) => E::scalar(|a: Word<V>, b: Word<V>| tested(a | b)),
        (Or | Nand | OrNot0 | OrNot1, true) => E::scalar(|a: Pair<V>, b: Pair<V>| tested_pair(a | b)),
        (Xor | Xnor, false) => E::scalar(|a: Word<V>, b: Word<V>| tested(a ^ b)),
        (Xor | Xnor, true) => E::scalar(|a: Pair<V>, b: Pair<V>| tested_pair(a ^ b)),
    };
    engine.write_scalar(function, &[a, b], dst);
}

fn compare<V: Value, E: Engine<Value = V>>(engine: &mut E, condition: Condition, ty: Type, mut sources: [Source; 2]) {
    let comparison = Comparison::of_integers(condition);
    let function = match (comparison.function, ty) {
        (Relation::Below, Type::I32) => E::scalar(|a: Signed<V>, b: Signed<V>| a.is_below(b)),
        (Relation::Below, _) => E::scalar(|a: Word<V>, b: Word<V>| a.is_below(b)),
        (_, Type::U64) => E::scalar(|a: Pair<V>, b: Pair<V>| a.equals(b)),
        _ => E::scalar(|a: Word<V>, b: Word<V>| a.equals(b)),
    };
    sources.swap(0, usize::from(comparison.swaps));
    let dst = engine.places().no_row();
    let sources = filled(&sources);
    engine.push(Step { function, sources, dst, scalar_dst: hidden::SINK, inverts_flag: comparison.inverts });
}

fn of_words<V: Value, E: Engine<Value = V>>(func: ScalarFunc, ty: Type) -> Option<E::Function> {
    use ScalarFunc::*;
    Some(match func {
        Move => copy_scalar::<E>(false),
        Select => E::scalar(|a: Word<V>, b: Word<V>, scc: Flag<V>| scc.select(a, b)),
        TestBit(_) => E::scalar(|a: Word<V>, bit: Word<V>| (a >> bit).has_any(1)),
        SetBit(_) => E::scalar(|old: Word<V>, bit: Word<V>, value: Word<V>| old & !(Word::of(1) << bit) | value << bit),
        Add if ty.is_signed() => E::scalar(|a: Word<V>, b: Word<V>| (a + b, (!(a ^ b) & (a ^ (a + b))).is_negative())),
        Sub if ty.is_signed() => E::scalar(|a: Word<V>, b: Word<V>| (a - b, ((a ^ b) & (a ^ (a - b))).is_negative())),
        Add => E::scalar(|a: Word<V>, b: Word<V>| a.add_with_carry(b, Flag::of(false))),
        Sub => E::scalar(|a: Word<V>, b: Word<V>| a.sub_with_borrow(b, Flag::of(false))),
        AddWithCarry => E::scalar(Word::<V>::add_with_carry),
        SubWithBorrow => E::scalar(Word::<V>::sub_with_borrow),
        ShiftLeftAdd(_) => E::scalar(|a: Word<V>, b: Word<V>, count: Word<V>| {
            let (sum, carry) = (a << count).add_with_carry(b, Flag::of(false));
            (sum, carry | !(a >> -count).is_zero())
        }),
        Mul => E::scalar(|a: Word<V>, b: Word<V>| a * b),
        Abs | AbsoluteDifference => E::scalar(|a: Signed<V>, b: Signed<V>| tested((a - b).max(b - a))),
        Not => E::scalar(|a: Word<V>| tested(!a)),
        ShiftLeft => E::scalar(|a: Word<V>, count: Word<V>| tested(a << count)),
        FieldMask => E::scalar(|width: Word<V>, offset: Word<V>| Word::low_bits(width) << offset),
        ReverseBits => E::scalar(Word::<V>::reverse_bits),
        CountBits(_) => E::scalar(|a: Word<V>| tested(a.count_ones())),
        FindFirst(_) => E::scalar(lowest_bit::<V>),
        LeadingZeros => E::scalar(highest_bit::<V>),
        LeadingSignBits => E::scalar(|a: Signed<V>| highest_bit((a ^ a >> 31).unsigned())),
        SignExtend(_) => E::scalar(|a: Signed<V>, _: (), width: Word<V>| a << -width >> -width),
        Pack(..) => {
            E::scalar(|a: Word<V>, b: Word<V>, offsets: Word<V>| a >> offsets & 0xffff | b >> (offsets >> 8) << 16)
        }
        WholeQuad => E::concrete_scalar(|a: u32| ((quads(a.into()) * 15) as u32, a != 0)),
        QuadMask => E::concrete_scalar(|a: u32| (quad_mask(a.into()) as u32, a != 0)),
        ReplicateBits => {
            E::concrete_scalar(|a: u32| (0..32).fold(0, |bits, at| bits | (u64::from(a >> at & 1) * 3) << (2 * at)))
        }
        _ if ty.is_signed() => return of_either_sign::<V, E, true>(func),
        _ => return of_either_sign::<V, E, false>(func),
    })
}

fn of_either_sign<V: Value, E: Engine<Value = V>, const S: bool>(func: ScalarFunc) -> Option<E::Function> {
    use ScalarFunc::*;
    Some(match func {
        MulHigh => E::scalar(Int::<V, S>::mul_high),
        Min => E::scalar(|a: Int<V, S>, b: Int<V, S>| (a.min(b), a.is_below(b))),
        // A tie sets SCC, as the manuals say from CDNA 3 and RDNA 3.5 on. Older ones say that it does not.
        Max => E::scalar(|a: Int<V, S>, b: Int<V, S>| (a.max(b), !a.is_below(b))),
        ShiftRight => E::scalar(|a: Int<V, S>, count: Word<V>| tested(a >> count)),
        // Bits 16 to 22 of the selector are the width.
        FieldExtract => E::scalar(|a: Int<V, S>, selector: Word<V>| {
            let width = (selector >> 16 & 127).min(32);
            tested(width.is_zero().select(Int::of(0), a >> selector << -width >> -width))
        }),
        _ => return None,
    })
}

fn of_pairs<V: Value, E: Engine<Value = V>>(func: ScalarFunc, ty: Type) -> Option<E::Function> {
    use ScalarFunc::*;
    Some(match (func, ty.is_signed()) {
        (Move, _) => copy_scalar::<E>(true),
        (Select, _) => E::scalar(|a: Pair<V>, b: Pair<V>, scc: Flag<V>| scc.select(a, b)),
        (AddNoCarry, _) => E::scalar(|a: Pair<V>, b: Pair<V>| a.plus(b).0),
        (SubNoBorrow, _) => E::scalar(Pair::<V>::minus),
        (Mul, _) => E::scalar(Pair::<V>::times),
        (Not, _) => E::scalar(|a: Pair<V>| tested_pair(!a)),
        (ShiftLeft, _) => E::scalar(|a: Pair<V>, count: Word<V>| tested_pair(a.shifted_left(count))),
        (ShiftRight, false) => E::scalar(|a: Pair<V>, count: Word<V>| tested_pair(a.shifted_right::<false>(count))),
        (ShiftRight, true) => E::scalar(|a: Pair<V>, count: Word<V>| tested_pair(a.shifted_right::<true>(count))),
        (CountBits(_), _) => E::scalar(|a: Pair<V>| tested(a.low.count_ones() + a.high.count_ones())),
        (FindFirst(_), _) => E::scalar(|a: Pair<V>| lowest_bit(a.low).min(lowest_bit(a.high) | 32)),
        (LeadingZeros, _) => E::scalar(|a: Pair<V>| highest_bit(a.high).min(highest_bit(a.low) | 32)),
        (TestBit(_), _) => E::concrete_scalar(|a: u64, bit: u32| a >> (bit & 63) & 1 != 0),
        (SetBit(_), _) => {
            E::concrete_scalar(|old: u64, bit: u32, value: u64| old & !(1 << (bit & 63)) | value << (bit & 63))
        }
        (FieldExtract, false) => E::concrete_scalar(|a: u64, at: u32| field((a >> (at & 63)) as i64, at, false)),
        (FieldExtract, true) => E::concrete_scalar(|a: i64, at: u32| field(a >> (at & 63), at, true)),
        (FieldMask, _) => E::concrete_scalar(|width: u32, offset: u32| ((1u64 << (width & 63)) - 1) << (offset & 63)),
        (ReverseBits, _) => E::concrete_scalar(u64::reverse_bits),
        (LeadingSignBits, _) => {
            E::concrete_scalar(|a: i64| if a == a >> 63 { !0 } else { (a ^ a >> 63).leading_zeros() })
        }
        (WholeQuad, _) => E::concrete_scalar(|a: u64| (quads(a) * 15, a != 0)),
        (QuadMask, _) => E::concrete_scalar(|a: u64| (quad_mask(a), a != 0)),
        _ => return None,
    })
}

/// The low bits of `shifted`, as many as bits 16 to 22 of `selector` say, and whether any is set.
fn field(shifted: i64, selector: u32, is_signed: bool) -> (i64, bool) {
    let value = match 64 - (selector >> 16 & 127).min(64) {
        64 => 0,
        unused if is_signed => shifted << unused >> unused,
        unused => ((shifted as u64) << unused >> unused) as i64,
    };
    (value, value != 0)
}

/// The lowest bit of each group of four that has any bit set.
fn quads(mask: u64) -> u64 {
    (mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111
}

fn quad_mask(mask: u64) -> u64 {
    (0..16).fold(0, |bits, quad| bits | (quads(mask) >> (4 * quad) & 1) << quad)
}
