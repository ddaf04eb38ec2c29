//! What is new on gfx1250, through the commands that are no checks. Its defects are in `tests/defects`.

use std::fs;
use std::path::Path;

use wavetrap_testkit::Build;

use crate::run::{Ran, finish};
use crate::wavetrap;

/// clang gives it more than 512 VGPRs on gfx1250, and spills on other chips.
const MANY_VALUES: &str = "
__attribute__((reqd_work_group_size(32, 1, 1))) kernel void k(global float *out, int rounds) {
    float values[400];
    _Pragma(\"unroll\") for (int i = 0; i < 400; i++) values[i] = out[32 * i + get_local_id(0)] + i;
    while (rounds--) _Pragma(\"unroll\") for (int i = 0; i < 400; i++) values[i] = values[i] / 2 + values[(i + 7) % 400];
    _Pragma(\"unroll\") for (int i = 0; i < 400; i++) out[32 * i + get_local_id(0)] = values[i];
}";

fn command(name: &str, file: &Path, words: &str) -> Ran {
    let mut ran = finish(wavetrap().arg(name).arg(file).args(words.split_whitespace()));
    ran.stderr += &ran.stdout;
    ran
}

#[test]
fn registers_in_banks_give_what_spills_give() {
    let folder = tempfile::tempdir().unwrap();
    let [banked, spilling] = ["gfx1250", "gfx1201"].map(|target| Build::opencl(MANY_VALUES).compile(target));
    let result = |file: &Path, engine: &str| {
        let saved = folder.path().join("out.npy");
        let words = format!("k --grid 1 --block 32 --engine {engine} f32[12800]:{} 5", saved.display());
        command("launch", file, &words).expect(0, &["no findings"]);
        fs::read(saved).unwrap()
    };
    let wanted = result(&spilling, "interpreter");
    assert!(result(&banked, "interpreter") == wanted && result(&banked, "eager") == wanted);
    command("disasm", &banked, "").expect(0, &["/*v512*/"]);
    command("stats", &banked, "").expect(0, &["of 1024 VGPRs", "1 of 16 waves per SIMD"]);
    command("lint", &banked, "").expect(0, &["no findings"]);
}

#[test]
fn lint_finds_a_copy_that_nothing_waits_for() {
    let source = "kernel void k(global int *data) {
        local int tile[32];
        __builtin_amdgcn_global_load_async_to_lds_b32(data + get_local_id(0), tile + get_local_id(0), 0, 0);
        @
        data[get_local_id(0)] = tile[31 - get_local_id(0)];
    }";
    let lint = |wait: &str| command("lint", &Build::opencl(&source.replace('@', wait)).compile("gfx1250"), "");
    lint("").expect(3, &["LDS is read after a copy to it that the kernel never waits for", "s_wait_asynccnt"]);
    lint("__builtin_amdgcn_s_wait_asynccnt(0);").expect(0, &["no findings"]);
}

#[test]
fn lint_finds_an_address_that_is_overwritten_before_it_is_translated() {
    let source = r#"kernel void k(global int *data) {
        int offset = 4 * get_local_id(0);
        __asm__ volatile("global_store_b32 %0, %1, %2\n global_store_b32 %1, %1, %2 offset:512\n @\n v_mov_b32 %0, 0"
                         : "+&v"(offset) : "v"(2 * offset), "s"(data));
    }"#;
    let lint = |wait: &str| command("lint", &Build::opencl(&source.replace('@', wait)).compile("gfx1250"), "");
    lint("").expect(3, &["reads it again after a page fault", "s_wait_xcnt"]);
    lint("s_wait_xcnt 2").expect(3, &["s_wait_xcnt"]);
    lint("s_wait_xcnt 1").expect(0, &["no findings"]);
}

#[test]
fn hazards_are_found_in_every_bank() {
    let source = r#"kernel void k() {
        __asm__ volatile("s_set_vgpr_msb 0x41\n v_sqrt_f32 v44, 4.0\n v_mov_b32 v45, v44\n s_set_vgpr_msb 0x4100");
    }"#;
    command("lint", &Build::opencl(source).compile("gfx1250"), "").expect(3, &["v300 is read too soon"]);
}

#[test]
fn a_copy_across_the_end_of_a_buffer_still_brings_what_lies_inside() {
    let source = "kernel void k(global int *out, global int *in) {
        local int4 tile;
        in[1] = 7;
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, \"agent\");
        __builtin_amdgcn_global_load_async_to_lds_b128((global int4 *)in, &tile, 0, 0);
        __builtin_amdgcn_s_wait_asynccnt(0);
        if (tile.y != 7) __builtin_trap();
    }";
    let ran = command("launch", &Build::opencl(source).compile("gfx1250"), "k --grid 1 --block 1 i32[1] i32[2]");
    ran.expect(3, &["across the end", "1 finding"]);
}

#[test]
fn a_launch_can_give_the_clusters() {
    let source = "extern \"C\" __attribute__((global)) void k(int size) {
        int group = __builtin_amdgcn_cluster_id_x() * size + __builtin_amdgcn_cluster_workgroup_id_x();
        if (group != __builtin_amdgcn_workgroup_id_x()) __builtin_trap();
        if (__builtin_amdgcn_cluster_workgroup_max_id_x() != size - 1) __builtin_trap();
    }";
    let launch = |words| command("launch", &Build::hip(source).compile("gfx1250"), &format!("k --block 32 {words}"));
    launch("--grid 6 --cluster 3 3").expect(0, &["no findings"]);
    launch("--grid 6 --cluster 2 3").expect(3, &["trap"]);
    launch("--grid 7 --cluster 3 3").expect(1, &["cluster"]);
    launch("--grid 6 --cluster 0 3").expect(1, &["at least 1"]);
}
