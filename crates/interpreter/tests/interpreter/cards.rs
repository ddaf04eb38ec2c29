//! Where cards differ from plain IEEE arithmetic, or from their manuals.
//!
//! Cases marked as captured have figures that AMD's rocjitsu project recorded on gfx1100, gfx1201 and gfx942. The
//! others are worked out from the same rules.

use wavetrap_isa::op::Op;
use wavetrap_isa::{Target, Vreg, WaveSize};
use wavetrap_machine::{Options, WaveState};

use crate::bench::{Bench, as_bytes, levels, random, samples};
use crate::cases::{Case, ONE, bits, check, check_with};

fn in_mode(mode: u32, instruction: &str) -> String {
    format!("s_setreg_imm32_b32 hwreg(1), {mode}; {instruction}")
}

fn check_exact(target: &str, cases: &[Case]) {
    levels().for_each(|simd| check_with(Options { exact_matrices: true, simd, ..Options::default() }, target, cases));
}

const FLUSHING: u32 = 0;
const KEEPING: u32 = 0xf0;
const IEEE: u32 = 0x200;
const SATURATING: u32 = 1 << 23;

#[test]
#[rustfmt::skip]
fn omod_scales_the_rounded_result() {
    let (double, halve) = ("v_add_f32 v8, v0, v1 mul:2", "v_add_f32 v8, v0, v1 div:2");
    check("gfx1201", &[
        (&in_mode(KEEPING, double), &[ONE, ONE], &[bits(4.0)]),
        (&in_mode(KEEPING, double), &[0x8070_0000, 0], &[0]),
        (&in_mode(KEEPING, halve), &[0x80ff_ffff, 0], &[bits(-0.0)]),
        (&in_mode(KEEPING | 3, double), &[bits(3e38), 0], &[bits(f32::MAX)]),
        (&in_mode(KEEPING | 0xc, "v_rcp_f16_e64 v8, v0 mul:4"), &[0x0400], &[0x7c00]),
    ]);
    let square = "v_mul_f16_e64 v8, v0, v0 div:2";
    check("gfx1100", &[
        (&in_mode(KEEPING, double), &[ONE, ONE], &[bits(2.0)]),
        (&in_mode(KEEPING, "v_sqrt_f32 v8, v0 mul:4"), &[bits(9.0)], &[bits(12.0)]),
        (&in_mode(KEEPING | IEEE, "v_sqrt_f32 v8, v0 mul:4"), &[bits(9.0)], &[bits(3.0)]),
        (&in_mode(FLUSHING, square), &[0x5c00], &[0x7c00]),
        (&in_mode(SATURATING, square), &[0x5c00], &[0x77ff]),
    ]);
}

#[test]
#[rustfmt::skip]
fn results_are_flushed_after_rounding_to_full_precision() {
    let (product, below_one) = ("v_mul_f32 v8, v0, v1", &[0x0080_0000, ONE - 1]);
    check("gfx1201", &[
        (&in_mode(KEEPING, product), below_one, &[0x0080_0000]),
        (&in_mode(FLUSHING, product), below_one, &[0]),
        (&in_mode(FLUSHING | 1, product), below_one, &[0]),
        (&in_mode(KEEPING, "v_fma_dx9_zero_f32 v8, v0, v1, 0"), below_one, &[0]),
        (&in_mode(FLUSHING, "v_cvt_f16_f32 v8, v0"), &[0x387f_f000], &[0x0400]),
        (&in_mode(FLUSHING, "v_cvt_f16_f32 v8, v0"), &[0x387f_efff], &[0]),
        (&in_mode(0x10, "v_max_num_f32 v8, v0, v0"), &[5], &[5]),
    ]);
}

#[test]
#[rustfmt::skip]
fn conversions_and_poles() {
    let (into_byte, nan) = ("v_cvt_pk_u8_f32 v8, v0, 0, 0", 0x7fc0_0000);
    check("gfx1201", &[
        (into_byte, &[bits(2.5)], &[2]),
        (&in_mode(1, into_byte), &[bits(2.25)], &[3]),
        (&in_mode(3, into_byte), &[bits(2.75)], &[2]),
        ("v_cvt_floor_i32_f32 v8, v0; v_cvt_nearest_i32_f32 v9, -v0", &[nan], &[0x7fff_ffff, 0x8000_0000]),
        ("v_pack_b32_f16 v8, v0, v1", &[0x1234_8003, 0x7d00], &[0x7f00_8003]),
        (&in_mode(FLUSHING, "v_pack_b32_f16 v8, v0, -v1"), &[0x8003, 0x3c00], &[0xbc00_8000]),
        (&in_mode(SATURATING, "v_cvt_pk_bf8_f32 v8, v0, v1"), &[bits(f32::INFINITY), nan], &[0xfe7c]),
        (&in_mode(SATURATING, "v_log_f16 v8, v0; v_log_f16 v9, v1"), &[0, 0x7c00], &[0xfbff, 0x7c00]),
    ]);
}

/// All captured.
#[test]
#[rustfmt::skip]
fn steps_of_a_division() {
    let (scale, fix_up) = ("v_div_scale_f32 v8, s0, v0, v1, v0; v_cndmask_b32 v9, 0, 1, s0", "v_div_fixup_f32 v8, v0, v1, v2");
    let (power, nan) = (|exponent: i32| ((127 + exponent) as u32) << 23, 0x7fc0_0000);
    check("gfx1201", &[
        (scale, &[power(-30), power(70)], &[power(34), 1]),
        (scale, &[power(-103), power(-126)], &[power(-39), 0]),
        (scale, &[power(31), power(126)], &[power(-33), 0]),
        (&in_mode(FLUSHING, fix_up), &[1, ONE, ONE], &[1]),
        (&in_mode(KEEPING | 2, fix_up), &[nan, power(120), power(-100) | 1 << 31], &[0x8000_0001]),
        (&in_mode(KEEPING | 3, fix_up), &[nan, 0x8_0000, power(100)], &[bits(f32::MAX)]),
    ]);
}

/// Runs `text` with this last word in the buffer's descriptor.
fn described(word: u32, text: &str) -> String {
    format!("s_mov_b32 s7, {word}; {text}")
}

#[test]
#[rustfmt::skip]
fn buffer_formats() {
    const IN_ORDER: u32 = 0o7654;
    let with = |format: u32, selectors: u32, text: &str| described(3 << 28 | format << 12 | selectors, text);
    let store = "buffer_store_format_xyzw v[0:3], off, s[4:7], null; buffer_load_b32 v8, off, s[4:7], null";
    let halves = "buffer_load_d16_format_xy v8, off, s[4:7], null offset:124";
    let (uint_8_8, sint_32_32, uint_32_32, snorm_2_10_10_10, unorm_8s, uscaled_8s) = (18, 49, 48, 37, 42, 44);
    for target in ["gfx1100", "gfx1201"] {
        check(target, &[
            // Captured.
            (&with(snorm_2_10_10_10, IN_ORDER, store), &[bits(0.5); 4], &[0x5004_0100]),
            (&with(uscaled_8s, IN_ORDER, store), &[0.5, 1.0, -1.0, -2.0].map(bits), &[0xff80]),
            // From the same rules.
            (&with(unorm_8s, 0o1654, store), &[0, ONE, 0, 0], &[0xff00_ff00]),
            (&with(uint_8_8, IN_ORDER, "buffer_load_format_xyzw v[8:11], v7, s[4:7], null offen"), &[], &[8, 9, 8, 9]),
            (&with(sint_32_32, IN_ORDER, halves), &[], &[0x8000_7fff]),
            (&with(uint_32_32, IN_ORDER, halves), &[], &[0xffff_ffff]),
        ]);
    }
}

#[test]
#[rustfmt::skip]
fn an_index_replaces_the_lanes_number_from_gfx11() {
    // Each byte that is loaded is its own offset. The stride is 16.
    let (adds_lane, by_index) = (1 << 28 | 1 << 23, "s_bitset1_b32 s5, 20; buffer_load_ubyte v8, v0, s[4:7], null idxen");
    let swizzled = "s_bitset1_b32 s5, 30; buffer_load_ubyte v8, off, s[4:7], null offset:4";
    check("gfx1030", &[(&described(adds_lane, by_index), &[2], &[48])]);
    check("gfx1100", &[
        (&described(adds_lane, by_index), &[2], &[32]),
        (&described(adds_lane, swizzled), &[], &[36]),
        (&described(1 << 28, swizzled), &[], &[4]),
    ]);
    check("gfx1201", &[(&described(1 << 28 | 1 << 18, by_index), &[2], &[128])]);
}

/// All captured.
#[test]
#[rustfmt::skip]
fn float_dot_products() {
    let (halves, brains) = ("v_dot2_f32_f16 v8, v0, v1, v2", "v_dot2_f32_bf16 v8, v0, v1, v2");
    let (cancelling, tie) = (&[0x4800_c800, 0x4800_4800, ONE], &[0x3e00_6400, 0x3c00_3c00, 0x8001]);
    let wide = &[0xc395_629b, 0xd963_3359, 0xdc60_025c];
    check("gfx1100", &[
        (halves, cancelling, &[0x3f7f_ffc0]),
        (halves, &[0x3c00_7e01, 0x3c00_3c00, 0], &[0xffc0_0a3d]),
        (brains, wide, &[0x5d50_4185]),
        ("v_dot2_f16_f16 v8, v0, v1, v2", tie, &[0x6402]),
    ]);
    check("gfx1201", &[
        (halves, cancelling, &[ONE]),
        (brains, wide, &[0x5d50_4184]),
        ("v_dot2_f16_f16 v8, v0, v1, v2", tie, &[0x6401]),
        ("v_dot4_f32_bf8_bf8 v8, v0, v1, v2", &[0xd3bc_f77a, 0xe721_abb3, 0x98a3_f198], &[0x47b2_0fff]),
    ]);
}

#[test]
#[rustfmt::skip]
fn exact_matrix_products() {
    // Captured.
    let mfma = "v_mov_b32 v8, v4; v_mfma_f32_4x4x4_16b_f16 v[8:11], v[0:1], v[2:3], v[8:11]";
    let terms = &[0x3907_28f6, 0x398e_b854, 0xbad9_36c3, 0xaa21_37cb, 0xbf29_e32b];
    check_exact("gfx942", &[(mfma, terms, &[0xbfbd_aec3])]);
    // -2^-25 is rounded down to the last place of 1 * 1, where an FMA would lose it.
    let terms = &[0x3c00, 0, 0x3c00, 0, 0xb300_0000];
    check("gfx942", &[(mfma, terms, &[ONE])]);
    check_exact("gfx942", &[(mfma, terms, &[ONE - 1])]);
    check_exact("gfx950", &[(mfma, terms, &[ONE])]);

    // 1 - 1 leaves one last place.
    let wmma = "v_wmma_f32_16x16x16_f16 v[8:15], v[16:23], v[24:31], 0";
    let cancelling = format!("v_mov_b32 v16, v0; v_mov_b32 v24, v1; {wmma}");
    check("gfx1100", &[(&cancelling, &[0xbc00_3c00, 0x3c00_3c00], &[0])]);
    check_exact("gfx1100", &[(&cancelling, &[0xbc00_3c00, 0x3c00_3c00], &[bits(-(0.5f32.powi(24)))])]);

    // 256 + 4 * 0.25 is cut off to a bf16 after each step.
    let brains = "v_mov_b32 v8, v4; v_wmma_bf16_16x16x16_bf16 v[8:11], v[0:3], v[0:3], v[8:11]";
    let terms = &[0x3f00_3f00, 0x3f00_3f00, 0x3f00_3f00, 0x3f00_3f00, 0x4380_4380];
    check("gfx1201", &[(brains, terms, &[0x4382_4382])]);
    check_exact("gfx1201", &[(brains, terms, &[0x4380_4380])]);
}

#[test]
#[rustfmt::skip]
fn matrix_modifiers() {
    // Captured: 4 * 49 saturates before 4 * -56 is added.
    let clamped = "v_mov_b32 v8, v4; v_wmma_i32_16x16x16_iu4 v[8:15], v[0:1], v[2:3], v[8:15] neg_lo:[1,1,0] clamp";
    let terms = |c| [0x8888_7777, 0, 0x7777_7777, 0x7777_7777, c];
    check("gfx1100", &[(clamped, &terms(0x7fff_fff5), &[0x7fff_ff1f]), (clamped, &terms(100), &[72])]);
    // Indices 0 and 2 choose low halves of B, and `neg_hi` negates the second that is chosen.
    let sparse = "v_mov_b32 v16, v2; v_mov_b32 v17, v2; v_swmmac_f32_16x16x32_f16 v[8:15], v[0:3], v[16:23], v4 neg_hi:[0,1,0]";
    check("gfx1201", &[
        (sparse, &[0x4200_3c00, 0, 0x3c00, 0, 0x8888], &[bits(-4.0)]),
        ("v_wmma_f32_16x16x16_fp8_fp8 v[8:15], v[0:1], v[0:1], 1.0 neg_lo:[0,0,1]", &[0, 0], &[ONE]),
        // `v_wmma_i32_16x16x16_iu8 v[8:15], v[0:1], v[0:1], 7` with no `op_sel_hi`, which LLVM refuses.
        (".long 0xcc440008, 0x021e0100", &[0, 0], &[7]),
    ]);
}

/// Both ways must take the same elements, in every shape.
#[test]
fn exact_products_are_close_to_fast_ones() {
    use WaveSize::*;
    for (name, wave_size) in [("gfx942", Wave64), ("gfx1100", Wave64), ("gfx1201", Wave32), ("gfx1201", Wave64)] {
        let target = Target::from_name(name).unwrap();
        let mut products = samples(target, wave_size);
        products.retain(
            |sample| matches!(sample.op(), Op::Matrix(op) if op.has_exact_form(target) && op.result.bits() == 32),
        );
        let slots: Vec<_> = products.iter().map(as_bytes).collect();
        let [mut fast, mut exact] = [false, true].map(|exact_matrices| {
            Bench::with_options(name, wave_size, Options { exact_matrices, ..Options::default() }, &slots)
        });
        let (mut wave, mut state) = (fast.fresh.clone(), 1);
        for register in 0..128 {
            // In every format, these are numbers near one.
            wave.vector_mut(Vreg(register)).unwrap().fill_with(|| random(&mut state) & 0x8387_8387 | 0x3c38_3c38);
        }
        assert!(products.len() >= 2, "{name}");
        for (slot, product) in products.iter().enumerate() {
            let (fast, exact) = (fast.run(slot, 1, &wave), exact.run(slot, 1, &wave));
            assert_eq!(exact.state, WaveState::Ready);
            for register in (0..128).map(Vreg) {
                for (&a, &b) in fast.vector(register).unwrap().iter().zip(exact.vector(register).unwrap()) {
                    let (a, b) = (f32::from_bits(a), f32::from_bits(b));
                    assert!((a - b).abs() < 2e-5, "{name} {}: {a} and {b}", product.mnemonic);
                }
            }
        }
    }
}
