//! The scalar unit's integer operations. Each is a closure over its sources, with SCC as a flag.

use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Condition, Logic, ScalarFunc, ScalarOp, Type};

use crate::alu::integer::{add_with_carry, subtract_with_borrow};
use crate::alu::value::{Function, Input, Output, Shape};
use crate::code::{Context, Handler, Lowered, Lowering, Next, Source, Uop};
use crate::wave::hidden;
use crate::{Fault, Wave};

pub(crate) fn lower(lowering: &mut Lowering, op: &ScalarOp) -> Lowered {
    use ScalarFunc::*;
    let instruction = &lowering.site.instruction;
    let is_wide = op.ty.bits() == 64;
    let [first, second] = op.sources.map(|operand| lowering.scalar_source(operand, op.ty));
    let (mut a, mut b, mut third) = (first?, second?, Source::scalar(hidden::SCC));
    let result_words = match op.func {
        CountBits(_) | FindFirst(_) | LeadingZeros | LeadingSignBits => 1,
        ReplicateBits => 2,
        _ => 1 + u8::from(is_wide),
    };
    let dst = lowering.scalar_dst(instruction.dst, result_words)?;
    let handler = match op.func {
        Compare(condition) => {
            let Condition { less, equal, greater, .. } = condition;
            third = Source::constant(u64::from(less) | u64::from(equal) << 1 | u64::from(greater) << 2);
            comparison(op.ty)
        }
        Logic(logic) => bitwise(logic, is_wide, false, &mut a, &mut b),
        SaveExec(logic) => {
            b = Source::scalar(Sreg::EXEC.0);
            bitwise(logic, is_wide, true, &mut a, &mut b)
        }
        WriteExec(logic) => {
            b = Source::scalar(Sreg::EXEC.0);
            let handler = bitwise(logic, is_wide, false, &mut a, &mut b);
            lowering.emit(handler, &[a, b]).to_scalar(Sreg::EXEC.0);
            a = Source::scalar(Sreg::EXEC.0);
            copy(is_wide)
        }
        func => {
            match func {
                TestBit(false) | CountBits(false) | FindFirst(false) => a = a.inverted(),
                SetBit(value) => third = Source::constant(value.into()),
                ShiftLeftAdd(count) | SignExtend(count) => third = Source::constant(count.into()),
                Pack(first, second) => third = Source::constant(u64::from(first) << 4 | u64::from(second) << 12),
                _ => {}
            }
            let handler = if is_wide { of_pairs(func, op.ty) } else { of_words(func, op.ty) };
            handler.ok_or(Fault::Unsupported("this instruction"))?
        }
    };
    lowering.emit(handler, &[a, b, third]).to_scalar(dst);
    Ok(())
}

pub(crate) fn copy_mask(lowering: &mut Lowering, from: u8, to: u8) {
    lowering.emit(copy(lowering.file.halves == 2), &[Source::scalar(from)]).to_scalar(to);
}

fn copy(is_wide: bool) -> Handler {
    if is_wide { handler(|a: u64| a) } else { handler(|a: u32| a) }
}

#[inline(always)]
fn read<T: Input>(wave: &Wave, source: &Source) -> T {
    let value = match T::SHAPE {
        Shape::Pair | Shape::Double => source.pair(wave),
        _ => source.word(wave).into(),
    };
    T::from_words(value as u32, (value >> 32) as u32)
}

#[inline(always)]
fn write(wave: &mut Wave, at: u8, words: usize, value: u64) {
    match words {
        0 => {}
        1 => wave.scalars[usize::from(at)] = value as u32,
        _ => wave.set_scalar_pair(at, value),
    }
}

pub(crate) fn handler<F: Function<Arguments>, Arguments>(_: F) -> Handler {
    run::<F, Arguments, false>
}

/// With `SAVES_EXEC`, the result goes to EXEC, and what was there to the destination.
fn run<F: Function<Arguments>, Arguments, const SAVES_EXEC: bool>(
    wave: &mut Wave,
    uop: &Uop,
    context: &mut Context,
) -> Next {
    let [a, b, c, d] = &uop.src;
    let (value, flag) = F::call(read(wave, a), read(wave, b), read(wave, c), read(wave, d)).split();
    if SAVES_EXEC {
        write(wave, uop.scalar_dst, F::Result::WORDS, wave.scalar_pair(Sreg::EXEC));
    }
    write(wave, if SAVES_EXEC { Sreg::EXEC.0 } else { uop.scalar_dst }, F::Result::WORDS, value);
    if F::Result::HAS_FLAG {
        wave.set_scc(flag);
    }
    uop.run_next(wave, context)
}

/// Most operations set SCC if their result is not zero.
#[inline(always)]
fn tested<T: Output>(value: T) -> (T, bool) {
    (value, value.split().0 != 0)
}

/// Inversions are left to the sources.
fn bitwise(logic: Logic, is_wide: bool, saves_exec: bool, a: &mut Source, b: &mut Source) -> Handler {
    use Logic::*;
    fn choose<F: Function<Arguments>, Arguments>(saves_exec: bool, _: F) -> Handler {
        if saves_exec { run::<F, Arguments, true> } else { run::<F, Arguments, false> }
    }
    if matches!(logic, Nand | Nor | Xnor | AndNot0 | OrNot0) {
        *a = a.inverted();
    }
    if matches!(logic, Nand | Nor | AndNot1 | OrNot1) {
        *b = b.inverted();
    }
    match (logic, is_wide) {
        (And | Nor | AndNot0 | AndNot1, false) => choose(saves_exec, |a: u32, b: u32| tested(a & b)),
        (And | Nor | AndNot0 | AndNot1, true) => choose(saves_exec, |a: u64, b: u64| tested(a & b)),
        (Or | Nand | OrNot0 | OrNot1, false) => choose(saves_exec, |a: u32, b: u32| tested(a | b)),
        (Or | Nand | OrNot0 | OrNot1, true) => choose(saves_exec, |a: u64, b: u64| tested(a | b)),
        (Xor | Xnor, false) => choose(saves_exec, |a: u32, b: u32| tested(a ^ b)),
        (Xor | Xnor, true) => choose(saves_exec, |a: u64, b: u64| tested(a ^ b)),
    }
}

/// The third source has a bit each for less, equal and greater.
fn comparison(ty: Type) -> Handler {
    fn of<T: Input + Ord + 'static>() -> Handler {
        handler(|a: T, b: T, outcomes: u32| outcomes >> (a.cmp(&b) as i32 + 1) & 1 != 0)
    }
    match ty {
        Type::I32 => of::<i32>(),
        Type::U64 => of::<u64>(),
        _ => of::<u32>(),
    }
}

fn of_words(func: ScalarFunc, ty: Type) -> Option<Handler> {
    use ScalarFunc::*;
    Some(match (func, ty.is_signed()) {
        (Move, _) => copy(false),
        (Select, _) => handler(|a: u32, b: u32, scc: bool| if scc { a } else { b }),
        (TestBit(_), _) => handler(|a: u32, bit: u32| a >> (bit & 31) & 1 != 0),
        (SetBit(_), _) => handler(|old: u32, bit: u32, value: u32| old & !(1 << (bit & 31)) | value << (bit & 31)),
        (Add, false) => handler(u32::overflowing_add),
        (Add, true) => handler(i32::overflowing_add),
        (Sub, false) => handler(u32::overflowing_sub),
        (Sub, true) => handler(i32::overflowing_sub),
        (AddWithCarry, _) => handler(add_with_carry),
        (SubWithBorrow, _) => handler(subtract_with_borrow),
        (ShiftLeftAdd(_), _) => handler(|a: u32, b: u32, count: u32| {
            let sum = (u64::from(a) << count) + u64::from(b);
            (sum as u32, sum >> 32 != 0)
        }),
        (Mul, _) => handler(u32::wrapping_mul),
        (MulHigh, false) => handler(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        (MulHigh, true) => handler(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        (Min, false) => handler(|a: u32, b: u32| (a.min(b), a < b)),
        (Min, true) => handler(|a: i32, b: i32| (a.min(b), a < b)),
        // A tie sets SCC, as the manuals say from CDNA 3 and RDNA 3.5 on. Older ones say that it does not.
        (Max, false) => handler(|a: u32, b: u32| (a.max(b), a >= b)),
        (Max, true) => handler(|a: i32, b: i32| (a.max(b), a >= b)),
        (Abs | AbsoluteDifference, _) => handler(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())),
        (Not, _) => handler(|a: u32| tested(!a)),
        (ShiftLeft, _) => handler(|a: u32, count: u32| tested(a << (count & 31))),
        (ShiftRight, false) => handler(|a: u32, count: u32| tested(a >> (count & 31))),
        (ShiftRight, true) => handler(|a: i32, count: u32| tested(a >> (count & 31))),
        (FieldExtract, false) => handler(|a: u32, at: u32| tested(field((a >> (at & 31)).into(), at, false) as u32)),
        (FieldExtract, true) => handler(|a: i32, at: u32| tested(field((a >> (at & 31)).into(), at, true) as u32)),
        (FieldMask, _) => handler(|width: u32, offset: u32| ((1u32 << (width & 31)) - 1) << (offset & 31)),
        (ReverseBits, _) => handler(u32::reverse_bits),
        (CountBits(_), _) => handler(|a: u32| tested(a.count_ones())),
        (FindFirst(_), _) => handler(|a: u32| found(a != 0, a.trailing_zeros())),
        (LeadingZeros, _) => handler(|a: u32| found(a != 0, a.leading_zeros())),
        (LeadingSignBits, _) => handler(|a: i32| found(a != a >> 31, (a ^ a >> 31).leading_zeros())),
        (SignExtend(_), _) => handler(|a: i32, _: u32, width: u32| a << (32 - width) >> (32 - width)),
        (Pack(..), _) => {
            handler(|a: u32, b: u32, offsets: u32| a >> (offsets & 31) & 0xffff | b >> (offsets >> 8) << 16)
        }
        (WholeQuad, _) => handler(|a: u32| tested((quads(a.into()) * 15) as u32)),
        (QuadMask, _) => handler(|a: u32| tested(quad_mask(a.into()) as u32)),
        (ReplicateBits, _) => {
            handler(|a: u32| (0..32).fold(0, |bits, at| bits | (u64::from(a >> at & 1) * 3) << (2 * at)))
        }
        _ => return None,
    })
}

fn of_pairs(func: ScalarFunc, ty: Type) -> Option<Handler> {
    use ScalarFunc::*;
    Some(match (func, ty.is_signed()) {
        (Move, _) => copy(true),
        (Select, _) => handler(|a: u64, b: u64, scc: bool| if scc { a } else { b }),
        (TestBit(_), _) => handler(|a: u64, bit: u32| a >> (bit & 63) & 1 != 0),
        (SetBit(_), _) => handler(|old: u64, bit: u32, value: u64| old & !(1 << (bit & 63)) | value << (bit & 63)),
        (AddNoCarry, _) => handler(u64::wrapping_add),
        (SubNoBorrow, _) => handler(u64::wrapping_sub),
        (Mul, _) => handler(u64::wrapping_mul),
        (Not, _) => handler(|a: u64| tested(!a)),
        (ShiftLeft, _) => handler(|a: u64, count: u32| tested(a << (count & 63))),
        (ShiftRight, false) => handler(|a: u64, count: u32| tested(a >> (count & 63))),
        (ShiftRight, true) => handler(|a: i64, count: u32| tested(a >> (count & 63))),
        (FieldExtract, false) => handler(|a: u64, at: u32| tested(field((a >> (at & 63)) as i64, at, false))),
        (FieldExtract, true) => handler(|a: i64, at: u32| tested(field(a >> (at & 63), at, true))),
        (FieldMask, _) => handler(|width: u32, offset: u32| ((1u64 << (width & 63)) - 1) << (offset & 63)),
        (ReverseBits, _) => handler(u64::reverse_bits),
        (CountBits(_), _) => handler(|a: u64| tested(a.count_ones())),
        (FindFirst(_), _) => handler(|a: u64| found(a != 0, a.trailing_zeros())),
        (LeadingZeros, _) => handler(|a: u64| found(a != 0, a.leading_zeros())),
        (LeadingSignBits, _) => handler(|a: i64| found(a != a >> 63, (a ^ a >> 63).leading_zeros())),
        (WholeQuad, _) => handler(|a: u64| tested(quads(a) * 15)),
        (QuadMask, _) => handler(|a: u64| tested(quad_mask(a))),
        _ => return None,
    })
}

fn found(is_found: bool, position: u32) -> u32 {
    if is_found { position } else { !0 }
}

/// The low bits of `shifted`, as many as bits 16 to 22 of `selector` say.
fn field(shifted: i64, selector: u32, signed: bool) -> i64 {
    match 64 - (selector >> 16 & 127).min(64) {
        64 => 0,
        unused if signed => shifted << unused >> unused,
        unused => ((shifted as u64) << unused >> unused) as i64,
    }
}

/// The lowest bit of each group of four that has any bit set.
fn quads(mask: u64) -> u64 {
    (mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111
}

fn quad_mask(mask: u64) -> u64 {
    (0..16).fold(0, |bits, quad| bits | (quads(mask) >> (4 * quad) & 1) << quad)
}
