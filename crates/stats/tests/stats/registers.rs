use wavetrap_stats::{Listing, Spill};
use wavetrap_testkit::{Build, TARGETS};

use crate::with_listings;

fn listing_of_assembly(target: &str, code: &str) -> Listing {
    let descriptor = ".amdhsa_kernel k\n.amdhsa_next_free_vgpr 16\n.amdhsa_next_free_sgpr 32\n.end_amdhsa_kernel";
    let source =
        format!(".text\n.globl k\n.p2align 8\nk:\n{code}\n.size k, . - k\n.rodata\n.p2align 6\n{descriptor}\n");
    *with_listings(Build::assembly(&source).compile(target)).remove(0).listing.unwrap()
}

/// Each instruction's comment gives its live VGPRs.
fn assert_live(target: &str, code: &str) {
    let expected: Vec<u16> = code.lines().filter_map(|line| line.split_once("; ")?.1.parse().ok()).collect();
    let listing = listing_of_assembly(target, code);
    assert_eq!(listing.instructions().map(|listed| listed.live.vgprs).collect::<Vec<_>>(), expected);
}

#[test]
fn values_live_round_loops_and_along_either_branch() {
    assert_live(
        "gfx900",
        "v_mov_b32 v1, 1 ; 2
         v_mov_b32 v2, 2 ; 3
         v_mov_b32 v9, 2 ; 4
         again: v_add_u32 v3, v1, v0 ; 4
         v_mac_f32 v2, v3, v3 ; 4
         s_cbranch_scc0 again ; 3
         s_cbranch_vccz other ; 2
         ds_write_b32 v2, v2 ; 1
         s_endpgm ; 0
         other: ds_write_b32 v0, v0 ; 1
         s_endpgm ; 0",
    );
}

#[test]
fn a_partial_write_keeps_the_rest_alive() {
    assert_live(
        "gfx1100",
        "v_mov_b32 v1, 1 ; 1
         s_nop 0 ; 1
         v_writelane_b32 v1, s0, 3 ; 1
         v_mov_b32 v2, 1 ; 2
         s_nop 0 ; 2
         ds_load_u16_d16_hi v2, v1 ; 2
         ds_store_b32 v2, v2 ; 1
         s_nop 0 ; 0
         v_writelane_b32 v5, s0, 3 ; 1
         v_readlane_b32 s0, v5, 3 ; 1
         s_endpgm ; 0",
    );
}

#[test]
fn a_long_jump_is_followed() {
    assert_live(
        "gfx900",
        "s_getpc_b64 s[4:5] ; 1
         s_add_u32 s4, s4, far - . ; 1
         s_addc_u32 s5, s5, 0 ; 1
         s_setpc_b64 s[4:5] ; 1
         s_endpgm ; 0
         far: ds_write_b32 v0, v0 ; 1
         s_endpgm ; 0",
    );
}

const HOARD: &str = "\
kernel void hoard(global volatile int *data) {
    int kept[40];
    _Pragma(\"unroll\") for (int k = 0; k < 40; k++)
        kept[k] = data[get_local_id(0)];
    _Pragma(\"unroll\") for (int k = 0; k < 40; k++)
        data[get_local_id(0)] = kept[k];
}";

#[test]
fn the_peak_is_traced_to_the_line_that_loads_the_values() {
    for target in TARGETS {
        let kernel = with_listings(Build::opencl(HOARD).compile(target)).remove(0);
        let peak = &kernel.listing.as_ref().unwrap().functions[0].peak;
        assert!((41..=kernel.vgprs).contains(&peak.live.vgprs.into()), "{target}: {peak:?}");
        assert_eq!((peak.origins[0].source.as_ref().unwrap().line, peak.origins[0].registers), (4, 40), "{target}");
    }
}

/// The assembly that clang prints marks spills, which the object does not.
#[test]
fn spill_code_is_what_clang_marks() {
    let source = format!("__attribute__((amdgpu_num_vgpr(24))) {HOARD}");
    for target in ["gfx803", "gfx900", "gfx1030", "gfx1201"] {
        let assembly = String::from_utf8(Build::opencl(&source).flag("-S").bytes(target)).unwrap();
        let assembly = assembly.split_once("\nhoard:").unwrap().1.split_once("s_endpgm").unwrap().0;
        let listing = with_listings(Build::opencl(&source).compile(target)).remove(0).listing.unwrap();
        let count = |spill| listing.instructions().filter(|listed| listed.spill == Some(spill)).count();
        let marked = ["Folded Spill", "Folded Reload"].map(|mark| assembly.matches(mark).count());
        assert!(marked[0] > 0);
        assert_eq!([count(Spill::VgprSave), count(Spill::VgprReload)], marked, "{target}");
    }
}

#[test]
fn a_private_variable_is_no_spill() {
    let source = "kernel void k(global int *out) { volatile int own = out[0]; out[1] = own; }";
    let kernel = with_listings(Build::opencl(source).compile("gfx942")).remove(0);
    assert!(kernel.scratch_bytes > 0 && kernel.listing.unwrap().spill_lines().is_empty());
}

#[test]
fn called_functions_are_listed() {
    let source = "#define CALLED static __attribute__((noinline))
        CALLED int inner(int x) { return x * x; }
        CALLED int outer(int x) { return inner(x) + 1; }
        CALLED int unused(int x) { return x + 2; }
        kernel void k(global int *out) { *out = outer(*out); }
        kernel void other(global int *out) { *out = unused(*out); }";
    for target in ["gfx900", "gfx1201"] {
        let listing = with_listings(Build::opencl(source).compile(target)).remove(0).listing.unwrap();
        assert_eq!(
            listing.functions.iter().map(|function| &*function.name).collect::<Vec<_>>(),
            ["k", "outer", "inner"]
        );
    }
}
