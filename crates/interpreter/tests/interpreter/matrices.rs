//! Matrix products in every shape and on every level of host CPU, against one element at a time.

use wavetrap_isa::op::{Format, MatrixOp, Op, Place};
use wavetrap_isa::{Instruction, Operand, Target, Vreg, WaveSize};
use wavetrap_machine::{Wave, WaveState};
use wavetrap_semantics::numbers::formats::{FloatFormat, packed_bits};

use crate::bench::{Bench, levels, random, samples};

const INVALID: u32 = 0xffc0_0000;

fn item(wave: &Wave, operand: Operand, place: Place, bits: usize) -> u32 {
    let Operand::Vector { first, .. } = operand else { panic!("{operand:?} is no vector") };
    let word = |register: usize| wave.vector(Vreg(first.0 + register as u16)).unwrap()[place.lane];
    packed_bits(word, place.item * bits, bits)
}

fn number(bits: u32, format: Format) -> f32 {
    match format {
        Format::Integer { bits: width, signed: true } => ((bits << (32 - width)) as i32 >> (32 - width)) as f32,
        Format::Integer { .. } => bits as f32,
        _ => FloatFormat::of(format).decode(bits.into()) as f32,
    }
}

/// The bits of one element of D.
fn expected(sample: &Instruction, op: &MatrixOp, wave: &Wave, [block, row, column]: [usize; 3]) -> u32 {
    let factor = |input: usize, outer: usize, k: usize| {
        let mut place = op.input_place(input, block, outer, k);
        place.lane = op.broadcast_lane(sample, input, place.lane);
        number(item(wave, sample.src[input], place, op.inputs[input].bits()), op.inputs[input])
    };
    let row_of_b = |k: usize| match op.is_sparse {
        true => k / 2 * 4 + item(wave, sample.src[2], op.input_place(0, block, row, k), 2) as usize,
        false => k,
    };
    let factors = (0..op.depth(0)).map(|k| (factor(0, row, k), factor(1, column, row_of_b(k))));
    let addend = item(wave, op.addend(sample), op.result_place(block, row, column), 32);
    if !op.result.is_float() {
        return factors.fold(addend, |sum, (a, b)| sum.wrapping_add_signed((a * b) as i32));
    }
    let sum = factors.fold(f32::from_bits(addend), |sum, (a, b)| a.mul_add(b, sum));
    if sum.is_nan() { INVALID } else { sum.to_bits() }
}

/// The others have cases of their own.
fn is_plain(sample: &Instruction) -> bool {
    let Op::Matrix(op) = sample.op() else { return false };
    let is_special =
        op.scaled_run().is_some() || op.inputs[0] == Format::Xf32 || op.inputs[0].is_flushed_in_products(sample.target);
    let has_modifiers = sample.modifiers.clamp || op.negations(sample) != [[false; 2]; 3];
    op.result.bits() == 32 && !is_special && !has_modifiers && matches!(op.addend(sample), Operand::Vector { .. })
}

fn check_target(name: &str, wave_size: WaveSize) {
    let mut products = samples(Target::from_name(name).unwrap(), wave_size);
    products.retain(is_plain);
    assert!(products.len() >= 3, "{name}");
    let mut benches: Vec<_> = levels().map(|level| Bench::of_samples(&products, level)).collect();
    let mut before = benches[0].fresh.clone();
    let mut state = 1;
    for register in (0..128).map(Vreg).chain((0..before.vector_counts().1).map(Vreg::agpr)) {
        // Few enough have a large exponent that most sums stay finite.
        let kept = |lane: usize| if lane == 5 { !0 } else { 0xbfbf_bfbf };
        for (lane, word) in before.vector_mut(register).unwrap().iter_mut().enumerate() {
            *word = random(&mut state) & kept(lane);
        }
    }
    for (slot, sample) in products.iter().enumerate() {
        let Op::Matrix(op) = sample.op() else { unreachable!() };
        let results: Vec<_> = benches.iter_mut().map(|bench| bench.run(slot, 1, &before)).collect();
        let size = op.size();
        for index in 0..op.blocks() * size * size {
            let element @ [block, row, column] = [index / size / size, index / size % size, index % size];
            let wanted = expected(sample, &op, &before, element);
            for after in &results {
                assert_eq!(after.state, WaveState::Ready, "{}", sample.encoded);
                let found = item(after, sample.dst, op.result_place(block, row, column), 32);
                assert_eq!(found, wanted, "{name} {}: {element:?}", sample.encoded);
            }
        }
    }
}

#[test]
fn cdna() {
    for name in ["gfx908", "gfx942", "gfx950"] {
        check_target(name, WaveSize::Wave64);
    }
}

#[test]
fn cdna5() {
    check_target("gfx1250", WaveSize::Wave32);
}

#[test]
fn rdna() {
    for name in ["gfx1100", "gfx1201"] {
        check_target(name, WaveSize::Wave32);
        check_target(name, WaveSize::Wave64);
    }
}

/// Single steps widen every operand, and a block only those that it has not widened yet.
#[test]
fn a_block_gives_what_its_instructions_give_one_by_one() {
    let product = |d: u16, a: u16, b: u16, modifier: &str| {
        let [d, a, b] = [(d, 3), (a, 1), (b, 1)].map(|(first, more)| format!("v[{first}:{}]", first + more));
        format!("v_mfma_f32_16x16x16_f16 {d}, {a}, {b}, {d} {modifier}")
    };
    let block = [
        product(32, 0, 2, ""),
        product(36, 0, 4, ""),
        // This A has the slot of the first.
        product(40, 16, 2, ""),
        product(44, 0, 2, ""),
        "v_mov_b32 v3, v9".into(),
        product(48, 0, 2, ""),
        product(52, 0, 2, "blgp:1"),
        product(56, 0, 2, ""),
        "v_mfma_f32_16x16x16_bf16 v[60:63], v[0:1], v[2:3], v[60:63]".into(),
        product(0, 0, 2, ""),
        product(64, 0, 2, ""),
    ];
    for level in levels() {
        let mut bench = Bench::new("gfx942", WaveSize::Wave64, level, &[block.join("\n") + &"\ns_nop 0".repeat(2000)]);
        let mut before = bench.fresh.clone();
        let mut state = 1;
        (0..68).for_each(|at| before.vector_mut(Vreg(at)).unwrap().fill_with(|| random(&mut state) & 0xbbff_bbff));
        let whole = bench.run(0, 1500, &before);
        let stepped = bench.run(0, block.len() as u64, &before);
        (0..68).for_each(|at| assert_eq!(whole.vector(Vreg(at)), stepped.vector(Vreg(at)), "v{at}"));
    }
}
