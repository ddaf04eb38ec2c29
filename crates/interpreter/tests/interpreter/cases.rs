//! Known values for the rare instructions, from the manuals' tables and from IEEE 754.

use wavetrap_isa::{Target, Vreg};
use wavetrap_machine::{Options, Wave, WaveState};

use crate::bench::Bench;

/// Assembly, v0 and on before it in every lane, and v8 and on after it in lane 1.
pub type Case<'a> = (&'a str, &'a [u32], &'a [u32]);

pub const ONE: u32 = 0x3f80_0000;

pub fn check(target: &str, cases: &[Case]) {
    check_with(Options::default(), target, cases);
}

/// LDS and a buffer in s[4:7] hold the bytes 0, 1, 2 and so on. v7 is eight times the lane's number.
pub fn check_with(options: Options, target: &str, cases: &[Case]) {
    let wave_size = Target::from_name(target).unwrap().default_wave_size();
    let slots: Vec<_> = cases.iter().map(|case| case.0.replace("; ", "\n")).collect();
    let mut bench = Bench::with_options(target, wave_size, options, &slots);
    let (bytes, address): (Vec<u8>, _) = ((0..=255).cycle().take(4096).collect(), bench.buffer.address);
    let mut failures = Vec::new();
    for (slot, (text, before, expected)) in cases.iter().enumerate() {
        let mut wave: Wave = bench.fresh.clone();
        bench.lds().copy_from_slice(&bytes);
        bench.buffer.write(address, &bytes);
        wave.scalars_mut()[4..8].copy_from_slice(&[address as u32, (address >> 32) as u32, 4096, 3 << 28]);
        wave.vector_mut(Vreg(7)).unwrap().iter_mut().zip(0..).for_each(|(word, lane)| *word = 8 * lane);
        (0..).zip(*before).for_each(|(register, &value)| wave.vector_mut(Vreg(register)).unwrap().fill(value));
        let after = bench.run(slot, text.split(';').count() as u64, &wave);
        let got: Vec<_> = (8..).take(expected.len()).map(|register| after.vector(Vreg(register)).unwrap()[1]).collect();
        if got != *expected || after.state != WaveState::Ready {
            failures.push(format!("{text} on {before:x?}: {got:x?} for {expected:x?}, {:?}", after.state));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

pub fn bits(x: f32) -> u32 {
    x.to_bits()
}

#[test]
#[rustfmt::skip]
fn small_floats() {
    let saturate = "s_setreg_imm32_b32 hwreg(1, 23, 1), 1; v_cvt_pk_fp8_f32 v8, v0, v1";
    check("gfx942", &[
        ("v_cvt_pk_fp8_f32 v8, v0, v1", &[bits(240.0), bits(-0.0)], &[0x007f]),
        ("v_cvt_pk_fp8_f32 v8, v0, v1 op_sel:[0,0,1]", &[bits(1000.0), ONE], &[0x4080_0000]),
        (saturate, &[bits(1000.0), bits(-1000.0)], &[0xff7f]),
        ("v_cvt_pk_f32_bf8_sdwa v[8:9], v0 src0_sel:WORD_1", &[0x01c0_0000], &[bits(-1.0), bits(0.5f32.powi(17))]),
        ("v_cvt_f32_fp8_sdwa v8, v0 src0_sel:BYTE_2", &[0x007f_0000], &[bits(240.0)]),
        ("v_cvt_sr_fp8_f32 v8, v0, v1 op_sel:[0,0,1,1]", &[bits(1.03125), 0xc000_0000], &[0x4100_0000]),
        ("v_cvt_sr_fp8_f32 v8, v0, v1", &[bits(1.03125), 0xbfff_ffff], &[0x40]),
    ]);
    check("gfx950", &[
        ("v_cvt_pk_fp8_f32 v8, v0, v1", &[bits(464.0), bits(465.0)], &[0x7f7e]),
        ("v_cvt_pk_bf8_f32 v8, v0, v1", &[bits(-1e9), bits(57344.0)], &[0x7bfc]),
        ("v_cvt_scalef32_pk_fp4_f32 v8, v0, v1, v2", &[bits(10.0), bits(-100.0), bits(2.0)], &[0xf6]),
        ("v_cvt_scalef32_pk_f16_fp4 v8, v0, v1 op_sel:[1,0,0]", &[0x9700, bits(4.0)], &[0xc000_4e00]),
        ("v_cvt_scalef32_pk32_f16_fp6 v[8:23], v[0:5], v6", &[0xc000_081f, 0x7, 0, 0, 0, 0, ONE], &[0x8000_4780, 0, 0x4780_0000]),
    ]);
    check("gfx1201", &[
        ("v_cvt_f32_fp8 v8, v0 byte_sel:1", &[0x7e00], &[bits(448.0)]),
        ("v_cvt_f32_bf8 v8, v0 byte_sel:2", &[0x00fc_0000], &[bits(f32::NEG_INFINITY)]),
        ("v_cvt_sr_bf8_f32 v8, v0, v1 byte_sel:1", &[ONE, 0], &[0x3c00]),
        ("v_dot4_f32_fp8_bf8 v8, v0, v1, v2", &[0x3838_40b8, 0x3c00_4040, ONE], &[bits(4.0)]),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_barrier_of_a_lone_wave() {
    check("gfx1201", &[
        ("s_get_barrier_state s8, -1; v_mov_b32 v8, s8", &[], &[0x11]),
        ("s_mov_b32 m0, 31; s_barrier_signal_isfirst m0; s_cselect_b32 s8, 5, 6; v_mov_b32 v8, s8", &[], &[5]),
    ]);
    check("gfx90a", &[("ds_gws_init v0 gds; ds_gws_barrier v0 gds; v_mov_b32 v8, 7", &[0], &[7])]);
}

#[test]
#[rustfmt::skip]
fn rounding_modes() {
    let tiny = bits(1e-20);
    check("gfx1030", &[
        ("s_round_mode 1; v_add_f32 v8, v0, v1; v_sub_f32 v9, v0, v1", &[ONE, tiny], &[ONE + 1, ONE]),
        ("s_round_mode 2; v_sub_f32 v8, v0, v1; v_sub_f32 v9, v0, v0", &[ONE, tiny], &[ONE - 1, bits(-0.0)]),
        ("s_round_mode 3; v_mul_f32 v8, v0, v0; v_cvt_f32_u32 v9, v1", &[bits(1e30), !0], &[bits(f32::MAX), 0x4f7f_ffff]),
        ("s_round_mode 1; v_mul_f32 v8, v0, v0; v_ldexp_f32 v9, v0, v1", &[bits(1e-30), 1 << 31], &[1, 1]),
        ("s_round_mode 4; v_cvt_f16_f32 v8, v0; v_add_f32 v9, v0, v1", &[ONE + 1, tiny], &[0x3c01, ONE + 1]),
        ("s_round_mode 4; v_cvt_pkrtz_f16_f32 v8, v0, v0", &[ONE + 1], &[0x3c00_3c00]),
        // (1 + 2^-52)^2 + 1 is 2 + 2^-51 + 2^-104.
        ("s_round_mode 4; v_fma_f64 v[8:9], v[0:1], v[0:1], 1.0", &[1, 0x3ff0_0000], &[2, 0x4000_0000]),
        ("s_round_mode 12; v_fma_f64 v[8:9], v[0:1], v[0:1], 1.0", &[1, 0x3ff0_0000], &[1, 0x4000_0000]),
    ]);
}

#[test]
#[rustfmt::skip]
fn memory() {
    check("gfx900", &[
        ("tbuffer_load_format_xyzw v[8:11], v7, s[4:7], 0 format:[BUF_DATA_FORMAT_8_8,BUF_NUM_FORMAT_UINT] offen", &[], &[8, 9, 0, 0]),
        ("tbuffer_load_format_x v8, off, s[4:7], 0 format:[BUF_DATA_FORMAT_8,BUF_NUM_FORMAT_SNORM] offset:128", &[], &[bits(-1.0)]),
        // 8_8_8_8 USCALED, with the components reversed.
        ("s_mov_b32 s7, 0x52977; buffer_load_format_d16_xy v8, off, s[4:7], 0", &[], &[0x4000_4200]),
        ("ds_add_src2_u32 v7 offset:1; ds_read_b32 v8, v7", &[], &[0x1a18_1614]),
        ("s_mov_b32 m0, 4; ds_append v8; ds_consume v9", &[], &[0x0706_0504, 0x0706_0544]),
        ("ds_condxchg32_rtn_b64 v[10:11], v7, v[0:1]; ds_read_b64 v[8:9], v7", &[0x8000_0001, 2], &[1, 0x0f0e_0d0c]),
    ]);
    for target in ["gfx1030", "gfx1201"] {
        let store = "tbuffer_store_format_xyzw v[0:3], v7, s[4:7], 0 format:[BUF_FMT_2_10_10_10_UNORM] offen";
        let text = format!("{store}; buffer_load_dword v8, v7, s[4:7], 0 offen").replace(" 0 ", " null ");
        check(target, &[(&text, &[ONE, 0, bits(0.5), bits(7.0)], &[0xe000_03ff])]);
    }
    let fewer = "tbuffer_store_format_xy v[0:1], v7, s[4:7], null format:[BUF_FMT_8_8_8_8_UINT] offen";
    let fewer = format!("{fewer}; buffer_load_dword v8, v7, s[4:7], null offen");
    check("gfx1100", &[(&fewer, &[5, 6], &[0x0000_0605])]);
    check("gfx1201", &[(&fewer, &[5, 6], &[0x0505_0605])]);
    let halved = "buffer_store_dword v0, v7, s[4:7], 0 offen; \
        tbuffer_load_format_d16_x v8, v7, s[4:7], 0 format:[BUF_DATA_FORMAT_32,BUF_NUM_FORMAT_FLOAT] offen";
    check("gfx942", &[(halved, &[0x3f80_1fff], &[0x3c00]), (halved, &[bits(1e6)], &[0x7bff])]);
    check("gfx950", &[("ds_read_b64_tr_b16 v[8:9], v7", &[], &[0x2322_0302, 0x6362_4342])]);
    check("gfx1201", &[
        ("global_load_tr_b64 v[8:9], v7, s[4:5]", &[], &[0x1911_0901, 0x5951_4941]),
        ("s_mov_b32 m0, 5; global_load_block v[8:39], v7, s[4:5]", &[], &[0x0b0a_0908, 0, 0x1312_1110]),
    ]);
}

#[test]
#[rustfmt::skip]
fn packed_values_and_swaps() {
    check("gfx1030", &[
        ("s_mov_b32 m0, 1; v_movrelsd_b32_sdwa v7, v0 dst_sel:WORD_1 src0_sel:BYTE_1", &[0, 0x3400], &[0x34_0000]),
        ("s_mov_b32 m0, 1; v_movrels_b32_dpp v8, v6 row_shl:2", &[], &[24]),
        ("s_mov_b32 m0, 0x20001; v_swaprel_b32 v6, v0", &[1, 2], &[2]),
    ]);
    check("gfx950", &[
        ("v_add_co_u32_sdwa v8, vcc, v0, v0 dst_sel:BYTE_1; v_cndmask_b32 v9, 0, v1, vcc", &[0x8000_0001, 5], &[0x200, 5]),
        ("v_lerp_u8 v8, v0, v1, v2", &[0xff01_0100, 0xff02_0200, 0x0000_0100], &[0xff01_0200]),
        ("v_qsad_pk_u16_u8 v[8:9], v[0:1], v2, v[4:5]", &[0x0302_0100, 0x0706_0504, 0x0302_0100, 0, 1, 0], &[0x4_0001, 0xc_0008]),
        ("v_mqsad_u32_u8 v[8:11], v[0:1], v2, v[12:15]", &[0x0302_0100, 0x0706_0504, 0x0302_0100], &[0, 3, 6, 9]),
        ("v_ashr_pk_i8_i32 v8, v0, v1, 1", &[1000, -6i32 as u32], &[0xfd7f]),
        ("v_cvt_pknorm_i16_f32 v8, v0, v1", &[bits(-2.0), bits(0.5)], &[0x4000_8001]),
        ("v_dot2_f32_bf16 v8, v0, v1, v2 neg_hi:[1,0,0]", &[0x4000_4040, 0x4080_3f80, ONE], &[bits(-4.0)]),
        ("v_dot4_i32_i8 v8, v0, v0, v1 clamp", &[0x8080_8080, 0x7fff_fff0], &[0x7fff_ffff]),
        ("v_cubeid_f32 v8, v0, v1, v2; v_cubetc_f32 v9, v0, v1, v2", &[0, bits(-2.0), ONE], &[bits(3.0), bits(-1.0)]),
        ("v_mov_b32 v9, v7; v_mov_b32 v8, 0; v_permlane16_swap_b32 v9, v8", &[], &[8 * 17, 8]),
        // Lane 1 alone takes the branch, over the first move, and runs first.
        ("s_mov_b64 s[20:21], 2; s_cbranch_i_fork s[20:21], 1; v_mov_b32 v8, 1; v_mov_b32 v9, 2", &[], &[0, 2]),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_scalar_offset_counts_in_a_raw_buffers_range() {
    for target in ["gfx803", "gfx942", "gfx1030", "gfx1201"] {
        check(target, &[
            // Lane 1 reads the last dword, and one beyond it.
            ("s_movk_i32 s8, 4084; buffer_load_dwordx2 v[8:9], v7, s[4:7], s8 offen", &[], &[0xfffe_fdfc, 0]),
            ("s_movk_i32 s8, 4084; buffer_load_dword v8, v7, s[4:7], s8 offen", &[], &[0xfffe_fdfc]),
            ("s_movk_i32 s6, 64; s_movk_i32 s8, 56; buffer_load_dword v8, v7, s[4:7], s8 offen", &[], &[0]),
            ("s_movk_i32 s6, 64; s_movk_i32 s8, 128; buffer_load_dword v8, v7, s[4:7], s8 offen", &[], &[0]),
        ]);
    }
    // A stride of 16 for each lane, and no records.
    let private = "s_bitset1_b32 s5, 20; s_mov_b32 s6, 0; s_mov_b32 s7, 0x800000; buffer_load_dword v8, off, s[4:7], 0";
    check("gfx942", &[(private, &[], &[0x1312_1110])]);
}

#[test]
#[rustfmt::skip]
fn the_other_half_of_a_register() {
    let loads = "v_mov_b32 v8, -1; v_mov_b32 v9, -1; ds_read_u16_d16_hi v8, v7; global_load_sbyte_d16 v9, v0, s[4:5]";
    let formatted = "v_mov_b32 v8, -1; s_mov_b32 s7, 0x14004; buffer_load_format_d16_hi_x v8, v7, s[4:7], 0 offen";
    for target in ["gfx90a", "gfx942", "gfx906", "gfx906:sramecc+"] {
        check(target, &[(loads, &[128], &[0x0908_0000, 0xff80]), (formatted, &[], &[0x0908_0000])]);
    }
    for target in ["gfx900", "gfx906:sramecc-", "gfx942:sramecc-"] {
        check(target, &[(loads, &[128], &[0x0908_ffff, 0xffff_ff80]), (formatted, &[], &[0x0908_ffff])]);
    }
    // v_alignbit_b32 v8, v0, v1, v2.h and v_alignbyte_b32 v9, v0, v1, v2.h
    let aligned = ".long 0xd6162008, 0x040a0300; .long 0xd6172009, 0x040a0300";
    for target in ["gfx1100", "gfx1201"] {
        check(target, &[(aligned, &[0xab, 0x1234_5678, 0x0001_0008], &[0x891a_2b3c, 0xab12_3456])]);
    }
    let sums = "v_mov_b32 v8, v1; v_mov_b32 v9, v1; v_mac_f16 v8, v0, v0; v_add_f16 v9, v0, v0";
    check("gfx803", &[(sums, &[0x3c00, 0x1234_3c00], &[0x4000, 0x4000])]);
    check("gfx900", &[(sums, &[0x3c00, 0x1234_3c00], &[0x1234_4000, 0x4000])]);
}

#[test]
#[rustfmt::skip]
fn an_inline_constant_for_both_halves() {
    let (halves, brains) = (&[0x4400_4200], &[0x4080_4040]);
    check("gfx1030", &[("v_dot2c_f32_f16 v8, 2.0, v0", halves, &[bits(6.0)])]);
    check("gfx1100", &[
        ("v_dot2acc_f32_f16 v8, 2.0, v0", halves, &[bits(14.0)]),
        ("v_dot2_f32_f16 v8, 2.0, v0, 0", halves, &[bits(6.0)]),
        ("v_dot2_f32_bf16 v8, 2.0, v0, 0", brains, &[bits(14.0)]),
        ("v_dot2_f16_f16 v8, 2.0, v0, 0", halves, &[0x4b00]),
        ("v_pk_fmac_f16 v8, 0x40004000, v0", halves, &[0x4800_4600]),
    ]);
}

#[test]
#[rustfmt::skip]
fn denormals_in_products_and_atomics() {
    // The smallest f16, times one.
    let (dot, matrix) = ("v_dot2_f32_f16 v8, v0, v2, 0", "v_mfma_f32_4x4x4f16 v[8:11], v[0:1], v[2:3], 0");
    let (terms, product) = (&[1, 0, 0x3c00, 0], &[bits(0.5f32.powi(24))]);
    check("gfx90a", &[(dot, terms, &[0]), (matrix, terms, &[0])]);
    check("gfx950", &[(dot, terms, product), (matrix, terms, product)]);
    let (dot, terms) = ("v_dot2_f32_bf16 v8, v0, v1, 0", &[0x40, 0x4080]);
    check("gfx1100", &[(dot, terms, &[0])]);
    check("gfx1201", &[(dot, terms, &[0x0100_0000])]);

    // A denormal product is lost even where the sum is normal.
    check("gfx900", &[("v_mad_f16 v8, v0, 0.5, v0", &[0x0400], &[0x0400])]);

    let global = "global_store_dword v7, v0, s[4:5]; global_atomic_add_f32 v7, v0, s[4:5]; global_load_dword v8, v7, s[4:5]";
    check("gfx90a", &[(global, &[1], &[0])]);
    check("gfx1100", &[(global, &[1], &[2])]);
    let local = "ds_write_b32 v7, v0; ds_add_f32 v7, v0; ds_read_b32 v8, v7";
    check("gfx1030", &[(local, &[1], &[2]), (&format!("s_denorm_mode 12; {local}"), &[1], &[0])]);
}

#[test]
#[rustfmt::skip]
fn unused_register_fields_are_ignored() {
    check("gfx1100", &[
        // ds_load_b32 v8, v7, with registers in both data fields.
        (".long 0xd8d80000, 0x08050407", &[], &[0x0b0a_0908]),
        // v_dual_mov_b32 v8, v0 :: v_dual_mov_b32 v9, v1, with second sources.
        (".long 0xca100b00, 0x08080d01", &[3, 4], &[3, 4]),
    ]);
}

#[test]
fn a_tie_sets_scc_for_the_maximum_alone() {
    let scc_after = |name: &str| format!("{name} s8, 5, 5; s_cselect_b32 s8, 1, 0; v_mov_b32 v8, s8");
    for (name, scc) in [("s_max_i32", 1), ("s_max_u32", 1), ("s_min_i32", 0), ("s_min_u32", 0)] {
        check("gfx942", &[(&scc_after(name), &[], &[scc])]);
    }
}

/// LLVM selects it for an f32 product that is then converted.
#[test]
fn a_mixed_fma_rounds_to_f32_first() {
    // 1 + 2^-11 lies halfway between two f16, and the addend is too small for an f32 to keep.
    for target in ["gfx942", "gfx1100", "gfx1201"] {
        check(target, &[("v_fma_mixlo_f16 v8, v0, v1, v2", &[ONE + 0x1000, ONE, bits(1e-20)], &[0x3c00])]);
    }
}

#[test]
#[rustfmt::skip]
fn wide_operands_of_gfx1250() {
    let [low, high] = [0.1f64.to_bits() as u32, (0.1f64.to_bits() >> 32) as u32];
    check("gfx1250", &[
        ("v_mov_b64 v[8:9], 0x123456789abcdef0", &[], &[0x9abc_def0, 0x1234_5678]),
        ("v_fmamk_f64 v[8:9], v[0:1], 0.1, v[2:3]", &[0, 0x3ff0_0000, 0, 0], &[low, high]),
        ("v_add_nc_u64 v[8:9], v[0:1], v[2:3]", &[!0, 1, 1, 2], &[0, 4]),
        ("v_mul_u64 v[8:9], v[0:1], v[2:3]", &[!0, 1, 2, 0], &[!1, 3]),
        ("v_min_i64 v[8:9], v[0:1], v[2:3]", &[5, 0, 7, !0], &[7, !0]),
        ("v_dual_add_f64 v[8:9], v[0:1], v[0:1] :: v_dual_mov_b32 v10, v3", &[0, 0x3ff0_0000, 0, 9], &[0, 0x4000_0000, 9]),
        ("v_pk_add_bf16 v8, v0, v1", &[0x4000_3f80, 0x3f80_3f80], &[0x4040_4000]),
        // These bytes are 1, 2, 4 and 8 in FP8.
        ("v_cvt_f16_fp8_e64 v8, v0 byte_sel:1; v_and_b32 v8, 0xffff, v8", &[0x5048_4038], &[0x4000]),
        ("v_cvt_f16_fp8_e64 v8, v0 byte_sel:2; v_and_b32 v8, 0xffff, v8", &[0x5048_4038], &[0x4400]),
        // Lane 1 has the index 8, and then -1.
        ("global_load_b32 v8, v7, s[4:5] scale_offset", &[], &[0x2322_2120]),
        ("global_load_b32 v8, v0, s[4:5] offset:8 scale_offset", &[!0], &[0x0706_0504]),
    ]);
}

#[test]
#[rustfmt::skip]
fn lanes_of_gfx1250_read_each_others_scales_before_any_result() {
    // Lane 17 takes the second byte of lane 1, which doubles the FP4 value 1.
    let text = "v_cvt_scale_pk8_f32_fp4 v[0:7], v8, v0; v_readlane_b32 s8, v0, 17; v_mov_b32 v8, s8";
    check("gfx1250", &[(text, &[0x807f, 0, 0, 0, 0, 0, 0, 0, 2], &[bits(2.0)])]);
}
