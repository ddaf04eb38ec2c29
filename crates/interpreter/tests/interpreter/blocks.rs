//! A block fuses instructions, and a single step does not. Both must leave the same registers.

use wavetrap_isa::{Vreg, WaveSize};

use crate::bench::{Bench, levels};
use crate::every_opcode::filled;

fn check(target: &str, wave_size: WaveSize, pairs: &[&str]) {
    let slots: Vec<_> = pairs.iter().map(|pair| format!("{}\ns_trap 2", pair.replace("; ", "\n"))).collect();
    for level in levels() {
        let mut bench = Bench::new(target, wave_size, level, &slots);
        for (slot, seed) in (0..slots.len()).flat_map(|slot| (0..8).map(move |seed| (slot, seed))) {
            let before = filled(bench.fresh.clone(), seed);
            let (stepped, whole) = (bench.run(slot, 2, &before), bench.run(slot, 1000, &before));
            assert_eq!((stepped.pc, stepped.scalars()), (whole.pc, whole.scalars()), "{}", pairs[slot]);
            assert!((0..8).map(Vreg).all(|at| stepped.vector(at) == whole.vector(at)), "{}", pairs[slot]);
        }
    }
}

#[test]
fn wide_additions_in_wave64() {
    let pairs = [
        "v_add_co_u32 v2, vcc, s6, v0; v_addc_co_u32 v3, vcc, v4, v1, vcc",
        "v_add_co_u32 v0, vcc, v0, v1; v_addc_co_u32 v1, vcc, 0, v1, vcc",
        "v_add_co_u32 v2, s[4:5], v0, v6; v_addc_co_u32 v3, s[4:5], v1, v7, s[4:5]",
        // None of these is one addition.
        "v_add_co_u32 v2, vcc, s6, v0; v_addc_co_u32 v3, vcc, v2, v1, vcc",
        "v_add_co_u32 v2, vcc, s6, v0; v_addc_co_u32 v4, vcc, v4, v1, vcc",
        "v_add_co_u32 v2, s[4:5], v0, v6; v_addc_co_u32 v3, vcc, v1, v7, vcc",
        "v_add_co_u32 v2, vcc, v0, v6; v_addc_co_u32 v3, s[4:5], v1, v7, vcc",
        "v_add_co_u32 v2, vcc, v0, v6 clamp; v_addc_co_u32 v3, vcc, v1, v7, vcc",
        "v_sub_co_u32 v2, vcc, v0, v6; v_addc_co_u32 v3, vcc, v1, v7, vcc",
    ];
    check("gfx900", WaveSize::Wave64, &pairs);
}

#[test]
fn wide_additions_in_wave32() {
    let pairs = [
        "v_add_co_u32 v2, vcc_lo, s6, v0; v_add_co_ci_u32 v3, null, s7, v1, vcc_lo",
        "v_add_co_u32 v0, s4, s4, v0; v_add_co_ci_u32 v1, s4, s5, v1, s4",
        // None of these is one addition.
        "v_add_co_u32 v0, s4, s4, v0; v_add_co_ci_u32 v1, null, s4, v1, s4",
        "v_add_co_u32 v0, exec_lo, s4, v0; v_add_co_ci_u32 v1, null, s5, v1, exec_lo",
        "v_add_co_u32 v0, null, s4, v0; v_add_co_ci_u32 v1, null, s5, v1, null",
    ];
    check("gfx1100", WaveSize::Wave32, &pairs);
}
