// expect: missing-wait
// levels: O1 O2 O3
#include "defects.h"

// launch: --grid 1 --block 64 i32[64] i32[128]
kernel void count_too_high(global int *out, global const int *in) {
    int first, second;
    __asm__ volatile(GLOBAL_LOAD("%0", "%2") GLOBAL_LOAD("%1", "%3") EITHER(WAIT_LOADS(2), WAIT_LOADS(1)) // here
                     "v_not_b32 %0, %0\n" WAIT_LOADS(0) : "=&v"(first), "=&v"(second) : "v"(in + L), "v"(in + L + 64));
    out[L] = first + second;
}

// launch: --grid 1 --block 64 i32[64] i32[64]
kernel void overwritten(global int *out, global const int *in) {
    int value;
    __asm__ volatile(GLOBAL_LOAD("%0", "%1") WHEN_MENDED(WAIT_LOADS(0)) "v_mov_b32 %0, 1\n" WAIT_LOADS(0) // here
                     : "=&v"(value) : "v"(in + L));
    out[L] = value;
}

// launch: --grid 1 --block 64 i32[64] lds[256]
kernel void wrong_counter(global int *out, local int *tile) {
    int value;
    tile[L] = L;
    __asm__ volatile(LDS_LIMIT "ds_read_b32 %0, %1\n" EITHER(WAIT_LOADS(0), WAIT_LDS(0)) "v_not_b32 %0, %0\n" // here
                     : "=&v"(value) : "v"(tile + L) : "memory");
    out[L] = value;
}

// launch: --grid 1 --block 64 i32[64] i32[2]
kernel void scalar_loads_overtake(global int *out, global const int *in) {
    int first, second;
    __asm__ volatile("s_load_dword %0, %2, 0\n s_load_dword %1, %2, 4\n" EITHER(WAIT_SCALAR(1), WAIT_SCALAR(0)) // here
                     "s_not_b32 %0, %0\n" WAIT_SCALAR(0) : "=&s"(first), "=&s"(second) : "s"(in) : "scc");
    out[L] = first + second;
}

// launch: --grid 1 --block 64 i32[64]
kernel void permute_pending(global int *out) {
    int value;
    __asm__ volatile("ds_bpermute_b32 %0, %1, %1\n" WHEN_MENDED(WAIT_LDS(0)) "v_not_b32 %0, %0\n" WAIT_LDS(0) // here
                     : "=&v"(value) : "v"(4 * L));
    out[L] = value;
}

#if __gfx942__ || __gfx950__
// launch: --grid 1 --block 64 i32[64] i32[64] lds[256]
kernel void load_to_lds(global int *out, global const int *in, local int *tile) {
    __asm__ volatile("s_mov_b32 m0, %1\n s_nop 0\n global_load_lds_dword %0, off\n" WHEN_MENDED(WAIT_LOADS(0))
                     : : "v"(in + L), "s"(tile) : "memory");
    out[L] = tile[L]; // here
}
#endif

#if __gfx942__ || __gfx950__
// launch: --grid 1 --block 128 i32[128] i32[128] lds[512]
// expect: race
kernel void load_to_lds_crosses_a_barrier(global int *out, global const int *in, local int *tile) {
    __asm__ volatile("s_mov_b32 m0, %1\n s_nop 0\n global_load_lds_dword %0, off\n" WHEN_MENDED(WAIT_LOADS(0)) BARE_BARRIER // here
                     WAIT_LOADS(0) : : "v"(in + L), "s"(__builtin_amdgcn_readfirstlane((uint)(tile + L))) : "memory");
    out[L] = tile[127 - L]; // here
}
#endif

// launch: --grid 1 --block 128 i32[128] lds[512]
// expect: race
kernel void read_crosses_a_barrier(global int *out, local int *tile) {
    int value;
    tile[L] = L;
    SYNC;
    __asm__ volatile(LDS_LIMIT "ds_read_b32 %0, %1\n" WHEN_MENDED(WAIT_LDS(0)) BARE_BARRIER // here
                     "ds_write_b32 %2, %1\n" WAIT_LDS(0) : "=&v"(value) : "v"(tile + 127 - L), "v"(tile + L) : "memory");
    out[L] = value;
}

// launch: --grid 1 --block 64 i32[64] i32[512] 4
kernel void prefetch_used_a_round_early(global int *out, global const int *in, int rounds) {
    int next = 0, sum = 0;
    for (int round = 0; round < rounds; round++) {
        __asm__ volatile(WHEN_MENDED(WAIT_LOADS(0)) "v_xor_b32 %0, %0, %1\n" GLOBAL_LOAD("%1", "%2") // here
                         : "+v"(sum), "+v"(next) : "v"(in + 64 * round + L));
    }
    __asm__ volatile(WAIT_LOADS(0) : "+v"(next));
    out[L] = sum;
}

// Grids of this size are first tried by their code alone. Only the way round the loop lacks the wait.
// launch: --grid 300 --block 64 i32[19200] i32[512] 4
kernel void wait_only_before_the_loop(global int *out, global const int *in, int rounds) {
    int next, sum = 0;
    __asm__ volatile(GLOBAL_LOAD("%0", "%1") WAIT_LOADS(0) : "=&v"(next) : "v"(in + L));
    for (int round = 0; round < rounds; round++) {
        __asm__ volatile("v_xor_b32 %0, %0, %1\n" GLOBAL_LOAD("%1", "%2") WHEN_MENDED(WAIT_LOADS(0)) // here
                         : "+v"(sum), "+v"(next) : "v"(in + 64 * round + L));
    }
    __asm__ volatile(WAIT_LOADS(0) : "+v"(next));
    out[64 * G + L] = sum;
}

// The count allows for a second load, which one work-group skips.
// launch: --grid 300 --block 64 i32[19200] i32[128]
kernel void count_fits_the_longer_path(global int *out, global const int *in) {
    int first, second = 0;
    __asm__ volatile(GLOBAL_LOAD("%0", "%2") "s_cmp_eq_u32 %4, 299\n s_cbranch_scc1 1f\n" GLOBAL_LOAD("%1", "%3") "1:\n" // here
                     EITHER(WAIT_LOADS(1), WAIT_LOADS(0)) "v_not_b32 %0, %0\n" WAIT_LOADS(0)
                     : "=&v"(first), "+v"(second) : "v"(in + L), "v"(in + L + 64), "s"(G) : "scc");
    out[64 * G + L] = first + second;
}
