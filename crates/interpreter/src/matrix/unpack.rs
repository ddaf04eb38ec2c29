//! Widens A and B into the workspace, and applies what modifies them: signs, broadcasts and scales.

use wavetrap_isa::op::{Format, MatrixOp, ScalePlace, Type};
use wavetrap_machine::{Chunk, Wave};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::numbers::formats::FloatFormat;
use wavetrap_semantics::numbers::plain::{flush, flushed_f32_from_bf16, flushed_f32_from_f16, ldexp, scale_exponent};

use super::parts;
use crate::code::{Context, Items, MatrixLayout, Next, Read, Uop, Workspace};
use crate::simd::{Routine, Simd, Sixteen};

/// Of A or B, as `extra[0]` says.
pub(super) struct Unpack;

impl Routine for Unpack {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        let input = uop.extra[0] as usize % 2;
        let into = &mut layout.slot(&mut Workspace::of(&mut context.state.matrix).inputs, input).items;
        let format = op.inputs[input];
        let mut operand = Packed {
            words: Chunk::words(&wave.vectors[usize::from(uop.src[0].at)..]).as_chunks().0,
            in_register: 2 * wave.halves(),
            used: layout.sixteens[input].min(4),
            items: layout.items[input],
            into: into.as_chunks_mut().0.as_chunks_mut().0,
        };
        match format {
            Format::F16 if layout.flushes => operand.widen(
                16,
                #[inline(always)]
                |bits| flushed_f32_from_f16(bits).to_bits(),
            ),
            Format::Bf16 if layout.flushes => operand.widen(
                16,
                #[inline(always)]
                |bits| flushed_f32_from_bf16(bits).to_bits(),
            ),
            Format::F16 => operand.widen_as_halves::<S, 1>(
                1.0,
                #[inline(always)]
                |pair| pair,
            ),
            Format::Bf8 => operand.widen_as_halves::<S, 2>(
                1.0,
                #[inline(always)]
                |bytes| (bytes & (0xff * BOTH)) << 8,
            ),
            Format::Fp8 => operand.widen_as_halves::<S, 2>(
                256.0,
                #[inline(always)]
                |bytes| halves_of_fp8(bytes, (bytes & (0x7f * BOTH)) + BOTH),
            ),
            Format::Fp8Fnuz => operand.widen_as_halves::<S, 2>(
                128.0,
                #[inline(always)]
                |bytes| halves_of_fp8(bytes, bytes & !((bytes & (0x7f * BOTH)) + 0x7f * BOTH)),
            ),
            Format::Bf16 => operand.widen(
                16,
                #[inline(always)]
                |bits| bits << 16,
            ),
            Format::F32 if wave.lanes() == 64 && Mode(wave.mode).flushes_inputs(Type::F32) => {
                operand.widen(
                    32,
                    #[inline(always)]
                    |bits| flush(f32::from_bits(bits)).to_bits(),
                );
            }
            Format::F64 | Format::F32 | Format::Xf32 => {
                let kept = if format == Format::Xf32 { !0 << 13 } else { !0 };
                operand.items = operand.items * format.bits() / 32;
                operand.widen(
                    32,
                    #[inline(always)]
                    |bits| bits & kept,
                );
            }
            Format::Integer { bits: 8, signed } if layout.is_paired => operand.widen_integers(8, signed, true),
            Format::Integer { signed, .. } => operand.widen_integers(format.bits(), signed, layout.is_paired),
            Format::Fp6 | Format::Bf6 => operand.widen_six_bits(FloatFormat::of(format)),
            Format::Bf8Fnuz | Format::Fp4 | Format::E5m3 => {
                let float = FloatFormat::of(format);
                operand.widen(
                    format.bits(),
                    #[inline(always)]
                    |bits| float.decode_small(bits).to_bits(),
                );
            }
        }
        if layout.negations[input] != [false; 2] || layout.broadcasts[input].is_some() {
            modify(op, layout, input, into);
        }
        uop.run_next(wave, context)
    }
}

/// Of a sparse product.
pub(super) fn indices(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Some((op, _)) = parts(uop) else { return uop.next() };
    let first = op.first_index_bit(&uop.site().instruction);
    let indices = &mut Workspace::of(&mut context.state.matrix).indices;
    let lanes = wave.lanes();
    for (place, word) in indices[..lanes * op.input_items(0).div_ceil(16)].iter_mut().enumerate() {
        *word = uop.src[0].lane(wave, first / 32 + place / lanes, place % lanes) >> (first % 32);
    }
    uop.next()
}

/// One in each half of a word.
const BOTH: u32 = 0x1_0001;

/// Bytes 0 and 2 as f16, which are too small by a power of two. Each is a NaN if that byte of `nans` has its top bit.
#[inline(always)]
fn halves_of_fp8(bytes: u32, nans: u32) -> u32 {
    let nans = nans & (0x80 * BOTH);
    (bytes & (0x80 * BOTH)) << 8 | (bytes & (0x7f * BOTH)) << 7 | ((nans << 8) - (nans << 2))
}

/// One operand, in parts of 16 lanes.
struct Packed<'a> {
    words: &'a [Sixteen],
    /// How many parts a register has, and how many of them are read.
    in_register: usize,
    used: usize,
    items: usize,
    into: &'a mut [[Sixteen; 4]],
}

/// Unlike `map`, this is always inlined, and so compiled with its caller's vector instructions.
#[inline(always)]
fn converted(mut words: Sixteen, convert: impl Fn(u32) -> u32) -> Sixteen {
    for word in &mut words {
        *word = convert(*word);
    }
    words
}

#[inline(always)]
fn scaled(values: Sixteen, scale: f32) -> Sixteen {
    converted(
        values,
        #[inline(always)]
        |value| (f32::from_bits(value) * scale).to_bits(),
    )
}

impl Packed<'_> {
    /// `convert` gets an item in the low bits of a word.
    #[inline(always)]
    fn widen(&mut self, bits: usize, convert: impl Fn(u32) -> u32) {
        let in_word = 32 / bits;
        for register in 0..self.items.div_ceil(in_word) {
            let rows = &mut self.into[register * in_word..][..in_word];
            for (part, &words) in self.words[register * self.in_register..][..self.used].iter().enumerate() {
                for (item, row) in rows.iter_mut().enumerate() {
                    row[part] = converted(
                        words,
                        #[inline(always)]
                        |word| convert(word >> (item * bits)),
                    );
                }
            }
        }
    }

    /// Each becomes half of a word. Unless they are paired, the high half is zero.
    #[inline(always)]
    fn widen_integers(&mut self, bits: usize, is_signed: bool, is_paired: bool) {
        let mask = (1 << bits) - 1;
        let high_mask = if is_paired { mask << 16 } else { 0 };
        let signs = (u32::from(is_signed) << (bits - 1)) * BOTH;
        self.widen(
            bits << usize::from(is_paired),
            #[inline(always)]
            |word| {
                let pair = word & mask | word << (16 - bits) & high_mask;
                let negative = pair & signs;
                // The difference has all bits from a sign up to the top of its half.
                pair | (negative << (17 - bits)).wrapping_sub(negative)
            },
        );
    }

    /// With the host's own conversion. A register has `PAIRS` pairs of items, of which `as_halves` gets one, 16 bits
    /// apart, and makes two f16 that are `scale` times too small.
    #[inline(always)]
    fn widen_as_halves<S: Simd, const PAIRS: usize>(&mut self, scale: f32, as_halves: impl Fn(u32) -> u32) {
        for (register, rows) in self.into[..self.items].chunks_exact_mut(2 * PAIRS).enumerate() {
            for (part, &words) in self.words[register * self.in_register..][..self.used].iter().enumerate() {
                for pair in 0..PAIRS {
                    let halves = converted(
                        words,
                        #[inline(always)]
                        |word| as_halves(word >> (8 * pair)),
                    );
                    let [low, high] = S::widen_halves(&halves);
                    rows[pair][part] = scaled(low, scale);
                    rows[PAIRS + pair][part] = scaled(high, scale);
                }
            }
        }
    }

    /// These may straddle two registers.
    #[inline(always)]
    fn widen_six_bits(&mut self, float: FloatFormat) {
        for item in 0..self.items {
            let first = item * 6;
            let last = item * 6 + 5;
            for part in 0..self.used {
                let low = self.words[first / 32 * self.in_register + part];
                let high = self.words[last / 32 * self.in_register + part];
                let mut values = [0; 16];
                for lane in 0..16 {
                    let bits = low[lane] >> (first % 32) | high[lane] << 1 << (31 - first % 32);
                    values[lane] = float.decode_small(bits).to_bits();
                }
                self.into[item][part] = values;
            }
        }
    }
}

#[cold]
fn modify(op: &MatrixOp, layout: &MatrixLayout, input: usize, items: &mut Items) {
    let words = op.inputs[input].bits().div_ceil(32);
    for (index, row) in items.as_chunks_mut::<64>().0.iter_mut().enumerate().take(layout.items[input] * words) {
        let is_negated = layout.negations[input][index / words % 2] && index % words == words - 1;
        let source = |lane: usize| layout.broadcasts[input].as_ref().map_or(lane, |sources| sources[lane].into());
        *row = std::array::from_fn(|lane| row[source(lane)] ^ u32::from(is_negated) << 31);
    }
}

/// Multiplies A or B, as `extra[0]` says, by its scales. `extra[1]` is the block.
pub(super) struct Scale;

impl Routine for Scale {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        let instruction = &uop.site().instruction;
        let [input, block] = uop.extra.map(|number| number as usize);
        let size = op.size();
        let run = op.scaled_run().unwrap_or(1);
        let format = op.scale_format(instruction, input).map(FloatFormat::of);
        let items = &mut layout.slot(&mut Workspace::of(&mut context.state.matrix).inputs, input).items;
        for (index, steps) in layout.steps[input].chunks(run).enumerate() {
            let ScalePlace { lane, first_bit } = op.scale_place(instruction, input, block, 0, index * run);
            let mut factors = [0.0; 32];
            for (line, factor) in factors[..size].iter_mut().enumerate() {
                let bits = uop.src[0].lane(wave, first_bit / 32, lane + line) >> (first_bit % 32) & 0xff;
                let power = || scale_exponent(bits).map_or(f32::NAN, |exponent| ldexp(1.0, exponent));
                *factor = format.map_or_else(power, |format| format.decode_small(bits).abs());
            }
            for &step in steps {
                for (word, factor) in items[step.into()..][..size].iter_mut().zip(&factors) {
                    *word = (f32::from_bits(*word) * factor).to_bits();
                }
            }
        }
        uop.next()
    }
}
