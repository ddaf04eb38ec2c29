//! The decoder's slots, checked on what LLVM's assembler makes of known text, and its behaviour on any bytes.
//! The printed text is compared with `llvm-objdump`'s in the tests of `wavetrap disasm`.

use std::io::Write;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavetrap_isa::op::Effects;
use wavetrap_isa::*;

const NONE: Operand = Operand::None;

fn v(first: u16, count: u8) -> Operand {
    Operand::Vector { first: Vreg(first), count }
}

fn a(first: u16, count: u8) -> Operand {
    v(Vreg::agpr(first).0, count)
}

fn s(first: u8, count: u8) -> Operand {
    Operand::Scalar { first: Sreg(first), count }
}

/// `chip` may end in `/64` to choose wave64.
fn assembled(chip: &str, text: &str) -> Instruction {
    let target = Target::from_name(chip.trim_end_matches("/64")).unwrap();
    let wave_size = if chip.ends_with("/64") { WaveSize::Wave64 } else { target.default_wave_size() };
    let true16 = if target.has_true16() { ",+real-true16" } else { "" };
    let mut llvm = Command::new("llvm-mc-22")
        .args(["-triple=amdgcn-amd-amdhsa", "-show-encoding", &format!("-mcpu={target}")])
        .arg(format!("-mattr=+wavefrontsize{}{true16}", wave_size.lanes()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("llvm-mc-22 is installed by scripts/test");
    writeln!(llvm.stdin.take().unwrap(), "{text}").unwrap();
    let output = String::from_utf8(llvm.wait_with_output().unwrap().stdout).unwrap();
    let list = output.split_once("encoding: [").unwrap_or_else(|| panic!("{text} does not assemble")).1;
    let bytes: Vec<u8> =
        list.trim_end_matches([']', '\n']).split(',').map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect();
    let instruction = decode(target, wave_size, &bytes).unwrap();
    assert_eq!((instruction.to_string(), usize::from(instruction.size)), (text.to_owned(), bytes.len()));
    instruction
}

#[test]
fn operands_go_to_their_slots() {
    let (vcc, vcc_lo, literal) = (s(106, 2), s(106, 1), Operand::Literal(0x1234));
    let one = Operand::Float(InlineFloat::One);
    let cases: &[(&str, &str, Operand, Operand, &[Operand])] = &[
        ("gfx900", "v_addc_co_u32_e32 v1, vcc, v2, v3, vcc", v(1, 1), vcc, &[v(2, 1), v(3, 1), vcc]),
        (
            "gfx1030",
            "v_add_co_ci_u32_e32 v1, vcc_lo, -3, v3, vcc_lo",
            v(1, 1),
            vcc_lo,
            &[Operand::Int(-3), v(3, 1), vcc_lo],
        ),
        ("gfx1100/64", "v_cndmask_b32_e32 v1, 1.0, v3, vcc", v(1, 1), NONE, &[one, v(3, 1), vcc]),
        ("gfx803", "v_cmpx_lt_f64_e32 vcc, s[2:3], v[4:5]", NONE, vcc, &[s(2, 2), v(4, 2)]),
        ("gfx1030", "v_cmpx_lt_u32_e32 s2, v4", NONE, NONE, &[s(2, 1), v(4, 1)]),
        ("gfx1201", "v_cmpx_lt_u32_e64 s2, v4", NONE, NONE, &[s(2, 1), v(4, 1)]),
        ("gfx1201", "v_cmp_lt_u32_e64 s7, s2, v4", NONE, s(7, 1), &[s(2, 1), v(4, 1)]),
        ("gfx942", "v_div_scale_f32 v1, s[4:5], v2, v3, v4", v(1, 1), s(4, 2), &[v(2, 1), v(3, 1), v(4, 1)]),
        ("gfx900", "v_madmk_f32 v1, v2, 0x1234, v3", v(1, 1), NONE, &[v(2, 1), literal, v(3, 1)]),
        ("gfx1100", "v_fmaak_f32 v1, v2, v3, 0x1234", v(1, 1), NONE, &[v(2, 1), v(3, 1), literal]),
        ("gfx1030", "v_readfirstlane_b32 s5, v2", s(5, 1), NONE, &[v(2, 1)]),
        ("gfx1030", "s_add_u32 m0, null, 0x1234", s(124, 1), NONE, &[s(125, 1), literal]),
        ("gfx1100", "s_add_u32 m0, null, 0x1234", s(124, 1), NONE, &[s(125, 1), literal]),
        ("gfx803", "s_mov_b64 flat_scratch, ttmp[0:1]", s(102, 2), NONE, &[s(112, 2)]),
        ("gfx900", "s_cmpk_lt_i32 s3, 0x1234", NONE, NONE, &[s(3, 1)]),
        ("gfx900", "s_setpc_b64 s[30:31]", NONE, NONE, &[s(30, 2)]),
        ("gfx908", "v_accvgpr_write_b32 a3, v2", a(3, 1), NONE, &[v(2, 1)]),
        ("gfx90a", "v_mfma_f32_4x4x1f32 a[0:3], a1, v2, a[4:7]", a(0, 4), NONE, &[a(1, 1), v(2, 1), a(4, 4)]),
        ("gfx90a", "global_load_dwordx2 a[2:3], v[4:5], off", a(2, 2), NONE, &[]),
        ("gfx900", "ds_write2_b32 v1, v2, v3 offset0:4 offset1:5", NONE, NONE, &[v(2, 1), v(3, 1)]),
        ("gfx900", "flat_atomic_add v[2:3], v4", NONE, NONE, &[v(4, 1)]),
        ("gfx942", "flat_atomic_add v1, v[2:3], v4 sc0", v(1, 1), NONE, &[v(4, 1)]),
        ("gfx900", "buffer_atomic_add v1, off, s[4:7], 0", NONE, NONE, &[v(1, 1)]),
        ("gfx900", "buffer_atomic_cmpswap v[2:3], off, s[4:7], 0 glc", v(2, 1), NONE, &[v(2, 2)]),
        ("gfx1201", "buffer_atomic_add_u32 v1, off, s[4:7], null th:TH_ATOMIC_RETURN", v(1, 1), NONE, &[v(1, 1)]),
        ("gfx1030", "image_load v[0:2], v[4:5], s[8:15] dmask:0x7 dim:SQ_RSRC_IMG_2D", v(0, 3), NONE, &[]),
        ("gfx1030", "exp mrt0 v1, off, v3, off done", NONE, NONE, &[v(1, 1), NONE, v(3, 1)]),
        (
            "gfx950",
            "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:13], v[20:23], v30, v31 op_sel_hi:[0,0,0] cbsz:4 blgp:2",
            v(0, 4),
            NONE,
            &[v(4, 4), v(8, 6), v(20, 4), v(30, 1), v(31, 1)],
        ),
    ];
    for &(chip, text, dst, mask_dst, sources) in cases {
        let (instruction, mut src) = (assembled(chip, text), [NONE; 5]);
        src[..sources.len()].copy_from_slice(sources);
        assert_eq!((instruction.dst, instruction.mask_dst, instruction.src), (dst, mask_dst, src), "{chip}: {text}");
    }
}

#[test]
fn addresses_go_to_their_slots() {
    let cases = [
        ("gfx803", "s_load_dword s1, s[2:3], 0x10", NONE, s(2, 2), NONE, 16),
        ("gfx803", "s_load_dword s1, s[2:3], s4", NONE, s(2, 2), s(4, 1), 0),
        ("gfx900", "s_load_dword s1, s[2:3], s4 offset:-0x10", NONE, s(2, 2), s(4, 1), -16),
        ("gfx1201", "s_load_b32 s1, s[2:3], 0x0", NONE, s(2, 2), NONE, 0),
        ("gfx900", "global_load_dword v1, v2, s[4:5] offset:-4096", v(2, 1), s(4, 2), NONE, -4096),
        ("gfx1030", "global_load_dword v1, v[2:3], off offset:-2048", v(2, 2), NONE, NONE, -2048),
        ("gfx1100", "flat_load_b32 v1, v[2:3] offset:4095", v(2, 2), NONE, NONE, 4095),
        ("gfx1201", "flat_load_b32 v1, v[2:3] offset:-8388608", v(2, 2), NONE, NONE, -8388608),
        ("gfx1100", "scratch_store_b32 off, v1, s2 offset:-4", NONE, s(2, 1), NONE, -4),
        ("gfx942", "scratch_store_dword v3, v1, s2", v(3, 1), s(2, 1), NONE, 0),
        ("gfx1030", "scratch_load_dword v1, off, off offset:8", NONE, NONE, NONE, 8),
        ("gfx900", "buffer_load_dword v1, v[2:3], s[4:7], s8 idxen offen offset:12", v(2, 2), s(4, 4), s(8, 1), 12),
        ("gfx900", "ds_read2_b32 v[2:3], v1 offset0:4 offset1:5", v(1, 1), NONE, NONE, 0x504),
    ];
    for (chip, text, vector, base, scalar_offset, offset) in cases {
        let it = assembled(chip, text).addressing;
        assert_eq!((it.vector, it.base, it.scalar_offset, it.offset), (vector, base, scalar_offset, offset), "{text}");
    }
    assert!(assembled("gfx950", "global_load_lds_dwordx4 v[2:3], off").addressing.lds);
    let cache = assembled("gfx1201", "global_load_b32 v1, v[2:3], off th:TH_LOAD_NT scope:SCOPE_DEV").addressing.cache;
    assert_eq!((cache.th, cache.scope), (1, 2));
}

#[test]
fn modifiers_are_normalised() {
    let plain = Modifiers::default();
    let row = Dpp::Row { control: 0x111, row_mask: 3, bank_mask: 5, bound_ctrl: true, fetch_inactive: true };
    let eight = Dpp::Eight { selectors: 0o01234567, fetch_inactive: true };
    let sdwa = Sdwa { src_sel: [1, 4], sign_extend: [false, true], dst_sel: 5, dst_unused: 2 };
    let cases = [
        (
            "gfx900",
            "v_fma_f32 v1, -v2, |v3|, -|v4| clamp div:2",
            Modifiers { neg: 5, abs: 6, clamp: true, omod: 3, ..plain },
        ),
        ("gfx1100", "v_add_f16_e32 v1.h, v2.l, v3.h", Modifiers { op_sel: 0b1010, ..plain }),
        ("gfx1100", "v_add_f16_e64 v200.l, v2.h, v3.l op_sel:[1,0,0]", Modifiers { op_sel: 1, ..plain }),
        ("gfx900", "v_pk_add_f16 v1, v2, v3 op_sel_hi:[0,1] neg_hi:[1,0]", Modifiers { op_sel_hi: 6, abs: 1, ..plain }),
        ("gfx942", "v_dot2_f32_f16 v1, v2, v3, v4", Modifiers { op_sel_hi: 7, ..plain }),
        (
            "gfx1030",
            "v_fma_mix_f32 v1, -v2, |v3|, v4 op_sel_hi:[1,0,0]",
            Modifiers { neg: 1, abs: 2, op_sel_hi: 1, ..plain },
        ),
        ("gfx1201", "v_cvt_f32_fp8_e64 v1, v2 byte_sel:1", Modifiers { byte_sel: 1, ..plain }),
        (
            "gfx1030",
            "v_add_f32_dpp v1, -v2, v3 row_shr:1 row_mask:0x3 bank_mask:0x5 bound_ctrl:1 fi:1",
            Modifiers { neg: 1, dpp: Some(row), ..plain },
        ),
        ("gfx1100", "v_mov_b32_dpp v1, v2 dpp8:[7,6,5,4,3,2,1,0] fi:1", Modifiers { dpp: Some(eight), ..plain }),
        (
            "gfx900",
            "v_add_u32_sdwa v1, s2, sext(v3) dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1 src1_sel:WORD_0",
            Modifiers { sdwa: Some(sdwa), ..plain },
        ),
    ];
    for (chip, text, modifiers) in cases {
        assert_eq!(assembled(chip, text).modifiers, modifiers, "{text}");
    }
    assert_eq!(assembled("gfx1100", "v_add_f16_e32 v1.h, v2.l, v3.h").src[1], v(3, 1));
    assert_eq!(assembled("gfx950", "v_bitop3_b32 v1, v2, v3, v4 bitop3:0xca").immediate, 0xca);
}

#[test]
fn a_dual_instruction_has_two_halves_and_one_literal() {
    let pair = assembled("gfx1100", "v_dual_fmamk_f32 v0, v1, 0x1234, v2 :: v_dual_add_nc_u32 v7, 0x1234, v5");
    let literal = Operand::Literal(0x1234);
    assert_eq!(
        (pair.mnemonic, pair.dst, &pair.src[..3]),
        ("v_dual_fmamk_f32", v(0, 1), &[v(1, 1), literal, v(2, 1)][..])
    );
    assert_eq!(
        pair.dual,
        Some(DualHalf { neg: 0, mnemonic: "v_dual_add_nc_u32", dst: v(7, 1), src: [literal, v(5, 1), NONE] })
    );
}

#[test]
fn a_compare_to_exec_as_llvm_15_encodes_it_is_understood() {
    let current = assembled("gfx1030", "v_cmpx_gt_u64_e64 s[18:19], v[0:1]");
    let old = decode(current.target, current.wave_size, &[0x00, 0x00, 0xf4, 0xd4, 0x12, 0x00, 0x02, 0x00]).unwrap();
    assert_eq!((old.op(), old.dst, old.mask_dst, old.src), (current.op(), current.dst, current.mask_dst, current.src));
}

#[test]
fn branches_count_from_the_next_instruction() {
    assert_eq!(assembled("gfx900", "s_branch 65535").branch_target(0x100), Some(0x100));
    assert_eq!(assembled("gfx1201", "s_cbranch_execz 3").branch_target(0x100), Some(0x110));
    assert_eq!(assembled("gfx900", "s_call_b64 s[30:31], 1").branch_target(0x100), Some(0x108));
    assert_eq!(assembled("gfx900", "s_nop 3").branch_target(0x100), None);
}

#[test]
fn every_opcode_keeps_the_conventions_of_the_slots() {
    for target in Target::all() {
        for wave_size in [WaveSize::Wave32, WaveSize::Wave64].into_iter().take(1 + usize::from(target.has_wave64())) {
            for it in Encoded::samples(target, wave_size).map(|sample| sample.decode()) {
                let (name, mask_count) = (it.mnemonic, it.wave_size.lanes() as u8 / 32);
                let is_mask = |operand| matches!(operand, Operand::Scalar { count, .. } if count == mask_count);
                let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
                let is_memory = matches!(it.encoding, Encoding::Smem | Encoding::Ds | Encoding::Buffer)
                    || matches!(it.encoding, Encoding::Flat | Encoding::Global | Encoding::Scratch);
                let holds = if name.starts_with("v_cmp") {
                    let writes_only_exec = has(&["cmpx"]) && target.major_version() >= 10;
                    it.dst == NONE && is_mask(it.mask_dst) != writes_only_exec && it.src[1] != NONE && it.src[2] == NONE
                } else if name.starts_with("v_") && has(&["addc", "subb", "_co_ci"]) {
                    is_mask(it.mask_dst) && is_mask(it.src[2])
                } else if name.starts_with("v_cndmask") {
                    it.mask_dst == NONE && is_mask(it.src[2])
                } else if has(&["_async_"]) {
                    it.dst == NONE
                } else if is_memory && has(&["_load", "_read"]) {
                    (it.dst == NONE) == it.addressing.lds && it.src[0] == NONE
                } else if is_memory && has(&["_store_", "_write"]) && !has(&["src2"]) {
                    it.dst == NONE && (it.src[0] == NONE) == it.addressing.lds
                } else if has(&["_atomic_"]) && it.encoding != Encoding::Ds {
                    it.src[0] != NONE
                        && (it.dst != NONE) == (it.addressing.cache.glc || it.addressing.cache.th & 1 != 0)
                } else {
                    true
                };
                assert!(holds, "{it:?}");
            }
        }
    }
}

#[test]
fn every_sample_decodes_to_itself_and_no_shorter_part_of_it_does() {
    for target in Target::all() {
        let wave_size = target.default_wave_size();
        assert!(Encoded::samples(target, wave_size).count() > 2000);
        for sample in Encoded::samples(target, wave_size) {
            assert_eq!(Encoded::read(target, wave_size, sample.bytes()), Ok(sample));
            // The first half of a scaled product is an instruction by itself.
            let part = Encoded::read(target, wave_size, &sample.bytes()[..sample.size() - 1]);
            assert!(!part.is_ok_and(|part| !part.mnemonic().contains("_ld_scale")), "{sample}");
        }
    }
    let gfx900 = Target::from_name("gfx900").unwrap();
    assert_eq!(decode(gfx900, WaveSize::Wave64, &[0xff; 8]), Err(DecodeError::Invalid { word: !0 }));
    assert_eq!(decode(gfx900, WaveSize::Wave64, &[0xff, 0, 0x80, 0xbe]), Err(DecodeError::Truncated));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_bytes_decode_or_are_refused(bytes in proptest::collection::vec(any::<u8>(), 0..24), wave64: bool) {
        for target in Target::all() {
            let wave_size = if wave64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
            let Ok(instruction) = decode(target, wave_size, &bytes) else { continue };
            let (size, text) = (usize::from(instruction.size), instruction.to_string());
            prop_assert!(text.starts_with(instruction.mnemonic) && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            prop_assert_eq!(decode(target, wave_size, &bytes[..size]), Ok(instruction));
            Effects::of(&instruction, &instruction.op());
        }
    }
}
