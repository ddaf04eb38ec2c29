//! Plain references for what `reference` cannot do a source at a time: the steps of a division, which mean something
//! only together, and the instructions whose sources have several formats.

use half::{bf16, f16};
use wavetrap_isa::{Target, Vreg};
use wavetrap_machine::{WaveState, lanes_of};

use crate::bench::{Bench, levels};
use crate::every_opcode::filled;

const WAVES: u64 = 60;

/// Runs `text` on edge and random values under a partial EXEC, at each level of host CPU. `is_right` takes a lane's v0 to
/// v3 and its v8 and v9 afterwards. Inactive lanes must keep theirs.
fn compare(target: &str, text: &str, is_right: impl Fn([u32; 4], [u32; 2]) -> bool) {
    let wave_size = Target::from_name(target).unwrap().default_wave_size();
    let text = text.replace("MASK", if wave_size.lanes() == 32 { "vcc_lo" } else { "vcc" });
    let slots: Vec<_> = text.split("; ").map(String::from).collect();
    for level in levels() {
        let mut bench = Bench::new(target, wave_size, level, &slots);
        for seed in 0..WAVES {
            let before = filled(bench.fresh.clone(), seed);
            let after = (0..slots.len()).fold(before.clone(), |wave, slot| bench.run(slot, 1, &wave));
            assert_eq!(after.state, WaveState::Ready, "{text} on {target}");
            for lane in 0..wave_size.lanes() {
                let sources = [0, 1, 2, 3].map(|number| before.vector(Vreg(number)).unwrap()[lane]);
                let [old, new] = [&before, &after].map(|wave| [8, 9].map(|at| wave.vector(Vreg(at)).unwrap()[lane]));
                let is_active = lanes_of(before.exec()).any(|active| active == lane);
                let holds = if is_active { is_right(sources, new) } else { new == old };
                assert!(holds, "{text} on {target}: {new:x?} from {sources:x?}");
            }
        }
    }
}

fn is_same(got: impl Into<f64>, want: impl Into<f64>) -> bool {
    let (got, want) = (got.into(), want.into());
    got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan()
}

fn double(low: u32, high: u32) -> f64 {
    f64::from_bits(u64::from(high) << 32 | u64::from(low))
}

fn half_at(word: u32, shift: u32) -> f32 {
    f16::from_bits((word >> shift) as u16).into()
}

fn brain_at(word: u32, shift: u32) -> f32 {
    bf16::from_bits((word >> shift) as u16).into()
}

#[test]
fn the_steps_of_a_division_give_the_hosts_quotient() {
    let single = "v_div_scale_f32 v10, MASK, v1, v1, v0; v_rcp_f32 v11, v10; v_fma_f32 v12, -v10, v11, 1.0; \
        v_fma_f32 v11, v12, v11, v11; v_div_scale_f32 v12, MASK, v0, v1, v0; v_mul_f32 v13, v12, v11; \
        v_fma_f32 v14, -v10, v13, v12; v_fma_f32 v13, v14, v11, v13; v_fma_f32 v10, -v10, v13, v12; \
        v_div_fmas_f32 v10, v10, v11, v13; v_div_fixup_f32 v8, v10, v1, v0";
    let refine = "v_fma_f64 v[14:15], -v[10:11], v[12:13], 1.0; v_fma_f64 v[12:13], v[12:13], v[14:15], v[12:13]";
    let wide = format!(
        "v_div_scale_f64 v[10:11], MASK, v[2:3], v[2:3], v[0:1]; v_rcp_f64 v[12:13], v[10:11]; {refine}; {refine}; \
        v_div_scale_f64 v[14:15], MASK, v[0:1], v[2:3], v[0:1]; v_mul_f64 v[16:17], v[14:15], v[12:13]; \
        v_fma_f64 v[10:11], -v[10:11], v[16:17], v[14:15]; v_div_fmas_f64 v[10:11], v[10:11], v[12:13], v[16:17]; \
        v_div_fixup_f64 v[8:9], v[10:11], v[2:3], v[0:1]"
    );
    for target in ["gfx942", "gfx1201"] {
        compare(target, single, |[a, b, ..], [got, _]| {
            is_same(f32::from_bits(got), f32::from_bits(a) / f32::from_bits(b))
        });
        compare(target, &wide, |[a, b, c, d], [low, high]| is_same(double(low, high), double(a, b) / double(c, d)));
    }
}

#[test]
fn a_mixed_fma_is_one_of_f32() {
    // The high half of v0, all of v1, and the low half of v2.
    let sources = "v8, v0, v1, v2 op_sel:[1,0,0] op_sel_hi:[1,0,1]";
    let widened = |[a, b, c, _]: [u32; 4]| [half_at(a, 16), f32::from_bits(b), half_at(c, 0)];
    let flushed = |x: f32| if x.is_subnormal() { x * 0.0 } else { x };
    for (target, name) in [("gfx900", "mad"), ("gfx942", "fma"), ("gfx1201", "fma")] {
        let sum = |words| match (name, widened(words)) {
            ("fma", [a, b, c]) => a.mul_add(b, c),
            (_, [a, b, c]) => flushed(flushed(a * flushed(b)) + c),
        };
        compare(target, &format!("v_{name}_mix_f32 {sources}"), |words, [got, _]| {
            is_same(f32::from_bits(got), sum(words))
        });
        for (half, shift) in [("lo", 0), ("hi", 16)] {
            compare(target, &format!("v_{name}_mix{half}_f16 {sources}"), |words, [got, _]| {
                is_same(half_at(got, shift), f16::from_f32(sum(words)))
            });
        }
    }
}

#[test]
fn bf16_is_rounded_to_even_and_widened_exactly() {
    compare("gfx950", "v_cvt_pk_bf16_f32 v8, v0, v1", |[a, b, ..], [got, _]| {
        [(a, 0), (b, 16)].iter().all(|&(x, shift)| is_same(brain_at(got, shift), bf16::from_f32(f32::from_bits(x))))
    });
    compare("gfx950", "v_cvt_f32_bf16 v8, v0", |[a, ..], [got, _]| is_same(f32::from_bits(got), brain_at(a, 0)));
}

/// Cards cut the terms off below the largest, each in its own way, so the last bits are left to `cards`.
#[test]
fn a_dot_product_is_near_the_exact_sum() {
    type Widen = fn(u32, u32) -> f32;
    let forms: [(_, _, Widen); 6] = [
        ("gfx942", "f16", half_at),
        ("gfx950", "bf16", brain_at),
        ("gfx1100", "f16", half_at),
        ("gfx1100", "bf16", |word, shift| Some(brain_at(word, shift)).filter(|x| !x.is_subnormal()).unwrap_or(0.0)),
        ("gfx1201", "f16", half_at),
        ("gfx1201", "bf16", brain_at),
    ];
    for (target, format, widen) in forms {
        // In the choice of the largest term, a denormal factor counts as the smallest normal one.
        let smallest = if format == "f16" { f16::MIN_POSITIVE.into() } else { f32::MIN_POSITIVE };
        let nominal = |x: f32| if x == 0.0 { 0.0 } else { x.abs().max(smallest) };
        compare(target, &format!("v_dot2_f32_{format} v8, v0, v1, v2"), |[a, b, c, _], [got, _]| {
            let (got, addend) = (f32::from_bits(got), f64::from(f32::from_bits(c)));
            let products = |of: &dyn Fn(f32) -> f32| {
                [0, 16].map(|at| f64::from(of(widen(a, at))) * f64::from(of(widen(b, at)))).iter().sum::<f64>()
            };
            let (want, size) = (products(&|x| x) + addend, products(&nominal) + addend.abs());
            let slack = size * 2f64.powi(-21) + f64::from(f32::MIN_POSITIVE);
            is_same(got, want as f32) || want.is_finite() && (f64::from(got) - want).abs() <= slack
        });
    }
}
