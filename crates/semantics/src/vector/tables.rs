//! `v_perm_pk16`, with which kernels turn weights of four bits into wider ones through a table.

use wavetrap_isa::Instruction;
use wavetrap_isa::op::Alu;

use super::integer;
use crate::engine::{Engine, plain};
use crate::places::{Source, Translated};

/// The result has up to four words, so each gets a step of its own. `bits` are those of one entry.
pub(super) fn look_up<E: Engine>(engine: &mut E, instruction: &Instruction, alu: &Alu, bits: u8) -> Translated {
    let mut sources = Vec::new();
    for (&operand, &ty) in instruction.src.iter().zip(alu.sources.iter().flatten()) {
        sources.push(engine.source(operand, ty)?);
    }
    let function = match bits {
        4 => plain!(|high: u32, low: u32, indices: u64, word: u32| {
            entries::<4>(u128::from(high) << 32 | u128::from(low), indices, word)
        }),
        6 => plain!(|high: u32, low: u64, indices: u64, word: u32| {
            entries::<6>(u128::from(high) << 64 | u128::from(low), indices, word)
        }),
        _ => plain!(|high: u64, low: u64, indices: u64, word: u32| {
            entries::<8>(u128::from(high) << 64 | u128::from(low), indices, word)
        }),
    };
    let words = u16::from(bits / 2);
    let dst = engine.places().row(instruction.dst, words)?;
    let mut results = Vec::new();
    for word in 0..words {
        results.push(engine.compute(
            function,
            &[sources[0], sources[1], sources[2], Source::constant(word.into())],
            1,
        )?);
    }
    for (word, result) in (0..).zip(results) {
        let row = engine.places().after(dst, word);
        engine.write(integer::copy::<_, E>(), &[result], row);
    }
    Ok(())
}

/// One word of the sixteen entries.
fn entries<const BITS: u64>(table: u128, indices: u64, word: u32) -> u32 {
    let entry = |place: u64| table >> (BITS * (indices >> (4 * place) & 15)) & ((1 << BITS) - 1);
    ((0..16).fold(0, |all, place| all | entry(place) << (BITS * place)) >> (32 * word)) as u32
}

/// Each of four bytes, limited to what four bits hold.
pub(super) fn saturate_nibbles<E: Engine>(is_signed: bool) -> E::Function {
    fn packed(word: u32, limit: impl Fn(u8) -> u8) -> u32 {
        word.to_be_bytes().into_iter().fold(0, |nibbles, byte| nibbles << 4 | u32::from(limit(byte) & 15))
    }
    match is_signed {
        true => plain!(|word: u32| packed(word, |byte| (byte as i8).clamp(-8, 7) as u8)),
        false => plain!(|word: u32| packed(word, |byte| byte.min(15))),
    }
}
