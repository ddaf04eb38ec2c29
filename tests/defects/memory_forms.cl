// levels: O2 O3
#include "defects.h"

// Accesses that few compilers select by themselves: to LDS, transposing, typed, scalar, and on AGPRs and halves.
typedef __amdgpu_buffer_rsrc_t Buffer;
#define BUFFER(pointer, bytes) __builtin_amdgcn_make_buffer_rsrc((global void *)(pointer), 0, bytes, BUFFER_FLAGS)

#if __gfx900__ || __gfx90a__ || __gfx942__ || __gfx950__ || __gfx1030__
// launch: --grid 1 --block 32 i32[32] i32[31] lds[128]
// mended: --grid 1 --block 32 i32[32] i32[32] lds[128]
// expect: out-of-bounds
kernel void to_lds_reads_past_the_end(global int *out, global int *in, local int *tile) {
    __builtin_amdgcn_load_to_lds(in + L, tile, 4, 0, 0); // here
    SYNC;
    out[L] = tile[L];
}

// launch: --grid 1 --block 32 i32[32] i32[32] lds[128]
// expect: out-of-bounds
kernel void to_lds_lands_past_the_end(global int *out, global int *in, local int *tile) {
    __builtin_amdgcn_raw_ptr_buffer_load_lds(BUFFER(in, 128), tile + EITHER(1, 0), 4, 4 * L, 0, 0, 0); // here
    SYNC;
    out[L] = tile[1];
}

// launch: --grid 1 --block 128 i32[128] i32[128] lds[512]
// expect: race
kernel void to_lds_overwrites_what_is_read(global int *out, global int *in, local int *tile) {
    tile[L] = L;
    SYNC;
    out[L] = tile[127 - L]; // here
    WHEN_MENDED(SYNC);
    __builtin_amdgcn_load_to_lds(in + L, tile + L / WAVE * WAVE, 4, 0, 0); // here
}

// launch: --grid 1 --block 128 i32[128] i32[128] lds[512]
// expect: race
kernel void to_lds_forgets_the_waves_base(global int *out, global int *in, local int *tile) {
    in[L] = L;
    SYNC;
    __builtin_amdgcn_load_to_lds(in + L, tile + EITHER(0, L / WAVE * WAVE), 4, 0, 0); // here
    SYNC;
    out[L] = tile[L % WAVE];
}

// launch: --grid 1 --block 128 i32[128] i32[128] lds[512]
// expect: nothing
kernel void to_lds_of_the_same_row_agrees(global int *out, global int *in, local int *tile) {
    in[L] = L + 1;
    SYNC;
    __builtin_amdgcn_load_to_lds(in + L % WAVE, tile, 4, 0, 0);
    SYNC;
    out[L] = tile[L % WAVE];
}

// launch: --grid 1 --block 32 i32[32] i32[32] lds[128]
// expect: uninitialized
kernel void to_lds_fills_only_active_lanes(global int *out, global int *in, local int *tile) {
    // What the range check refuses is filled with zeros.
    if (L < EITHER(16, 32)) __builtin_amdgcn_raw_ptr_buffer_load_lds(BUFFER(in, 64), tile, 4, 4 * L, 0, 0, 0);
    SYNC;
    out[L] = tile[L] * 3; // here
}
#endif

#if __gfx950__
// launch: --grid 1 --block 64 i32[64] i32[512] lds[2048]
// expect: missing-wait
kernel void wide_stage_used_early(global int *out, global int4 *in, local int *tile) {
    __asm__ volatile("s_mov_b32 m0, %2\n s_nop 0\n global_load_lds_dwordx4 %0, off\n s_add_u32 m0, m0, 1024\n s_nop 0\n"
                     "global_load_lds_dwordx4 %1, off\n" WAIT_LOADS(1) : : "v"(in + L), "v"(in + 64 + L), "s"(tile) : "memory", "scc");
    out[L] = tile[4 * L + EITHER(4, 3)]; // here
}

typedef short short4 __attribute__((ext_vector_type(4)));
#define TRANSPOSED(pointer) __builtin_amdgcn_ds_read_tr16_b64_v4i16((local short4 *)(pointer))

// launch: --grid 1 --block 64 i16[256] lds[512]
// expect: out-of-bounds
kernel void transposes_past_lds(global short4 *out, local long *tile) {
    tile[L] = L;
    out[L] = TRANSPOSED(tile + L + EITHER(1, 0)); // here
}

// launch: --grid 1 --block 128 i16[512] lds[1024]
// expect: race
kernel void transposes_too_early(global short4 *out, local long *tile) {
    tile[L] = L; // here
    WHEN_MENDED(SYNC);
    out[L] = TRANSPOSED(tile + 127 - L); // here
}

// launch: --grid 1 --block 64 i32[64] lds[512]
// expect: uninitialized
kernel void transposes_an_unwritten_row(global int *out, local long *tile) {
    // Of each 16 lanes, the last four give the fourth element of all.
    if (L % 16 < 12) tile[L] = L;
    SYNC;
    out[L] = TRANSPOSED(tile + L)[EITHER(3, 2)] * 3; // here
}

// launch: --grid 1 --block 64 i64[64] lds[512]
// expect: missing-wait
kernel void transposed_read_pending(global long *out, local long *tile) {
    long value;
    tile[L] = L;
    __asm__ volatile("ds_read_b64_tr_b8 %0, %1\n" WHEN_MENDED(WAIT_LDS(0)) : "=v"(value) : "v"(tile + L) : "memory");
    out[L] = value; // here
}
#endif

#if __gfx1201__
typedef short short8 __attribute__((ext_vector_type(8)));

// launch: --grid 1 --block 32 i16[256] i16[256]
// expect: out-of-bounds
kernel void transposes_past_the_end(global short8 *out, global short8 *in) {
    out[L] = __builtin_amdgcn_global_load_tr_b128_v8i16(in + L + EITHER(1, 0)); // here
}

// launch: --grid 2 --block 32 i16[768]
// expect: race
kernel void transposes_a_neighbours_tile(global short8 *tiles) {
    tiles[32 * G + L] = __builtin_amdgcn_global_load_tr_b128_v8i16(tiles + EITHER(0, 64) + L) + (short)1; // here
}
#endif

#if __GFX8__ || __GFX9__
#define TWO_SHORTS "format:[BUF_DATA_FORMAT_16_16,BUF_NUM_FORMAT_UINT]"
#else
#define TWO_SHORTS "format:[BUF_FMT_16_16_UINT]"
#endif
#if __GFX12__
#define NO_OFFSET "null "
#else
#define NO_OFFSET "0 "
#endif
#define TYPED(verb, data, rest) "s_nop 4\n tbuffer_" verb "_format_xy " data ", %1, %2, " NO_OFFSET TWO_SHORTS " offen\n" rest

// launch: --grid 1 --block 32 i64[32] u16[63]
// mended: --grid 1 --block 32 i64[32] u16[64]
// expect: out-of-bounds
kernel void typed_load_past_the_end(global long *out, global short *in) {
    long pair;
    __asm__ volatile(TYPED("load", "%0", WAIT_LOADS(0)) : "=v"(pair) : "v"(4 * L), "s"(BUFFER(in, 128))); // here
    out[L] = pair;
}

// launch: --grid 1 --block 32 i64[32] u16[64]
// expect: missing-wait
kernel void typed_load_pending(global long *out, global short *in) {
    long pair;
    __asm__ volatile(TYPED("load", "%0", WHEN_MENDED(WAIT_LOADS(0))) : "=v"(pair) : "v"(4 * L), "s"(BUFFER(in, 128)));
    out[L] = pair; // here
}

// launch: --grid 2 --block 32 u16[128] i32[64]
// expect: race
kernel void typed_store_meets_a_read(global short *pairs, global int *out) {
    out[32 * G + L] = pairs[64 * G + 2 * L + EITHER(2, 1) * (1 - G)]; // here
    __asm__ volatile(TYPED("store", "%0", "") : : "v"((long)G), "v"(4 * L + 128 * G), "s"(BUFFER(pairs, 256)) : "memory"); // here
}

// launch: --grid 2 --block 32 u16[64]
// expect: race
kernel void typed_stores_differ(global short *out) {
    long pair = 5 | (long)EITHER(G, 7) << 32;
    __asm__ volatile(TYPED("store", "%0", "") : : "v"(pair), "v"(4 * L), "s"(BUFFER(out, 128)) : "memory"); // here
}

// launch: --grid 2 --block 32 u16[64]
// expect: nothing
kernel void typed_stores_agree(global short *out) {
    __asm__ volatile(TYPED("store", "%0", "") : : "v"(0x500000007), "v"(4 * L), "s"(BUFFER(out, 128)) : "memory");
}

// launch: --grid 1 --block 32 u16[64] lds[256]
// expect: uninitialized
kernel void typed_store_of_a_stale_sum(global short *out, local long *tile) {
    if (L < EITHER(31, 32)) tile[L] = L;
    SYNC;
    __asm__ volatile(TYPED("store", "%0", "") : : "v"(tile[L] * 3), "v"(4 * L), "s"(BUFFER(out, 128)) : "memory"); // here
}

#if __gfx90a__ || __gfx942__ || __gfx950__
// launch: --grid 1 --block 64 i32[64] i32[64]
// expect: missing-wait
kernel void agpr_pending(global int *out, global int *in) {
    int value;
    __asm__ volatile(GLOBAL_LOAD("%0", "%1") WHEN_MENDED(WAIT_LOADS(0)) "v_accvgpr_mov_b32 %0, %0\n" WAIT_LOADS(0) // here
                     : "=a"(value) : "v"(in + L));
    out[L] = value;
}

// launch: --grid 1 --block 64 i32[64] lds[256]
// expect: uninitialized
kernel void agpr_carries_an_unwritten_value(global int *out, local int *tile) {
    int value;
    if (L < EITHER(63, 64)) tile[L] = L;
    __asm__ volatile("ds_read_b32 %0, %1\n" WAIT_LDS(0) : "=a"(value) : "v"(tile + L) : "memory");
    out[L] = value * 3; // here
}

// launch: --grid 2 --block 64 f16[256]
// expect: race
kernel void packed_atomic_meets_a_read(global int *sums) {
    if (G < EITHER(1, 2))
        __asm__ volatile("global_atomic_pk_add_f16 %0, %1, off" : : "v"(sums + L), "v"(0x3c003c00) : "memory"); // here
    else
        sums[64 + L] = sums[L]; // here
}

// launch: --grid 1 --block 64 f64[64]
// expect: out-of-bounds
kernel void double_atomic_past_the_end(global double *sums) {
    __builtin_amdgcn_global_atomic_fadd_f64(sums + L + EITHER(1, 0), 1); // here
}
#endif

#if __gfx942__ || __gfx950__ || __gfx1201__
// launch: --grid 1 --block 128 i32[128] lds[4]
// expect: uninitialized
kernel void packed_sum_half_cleared(global int *out, local short *sums) {
    if (L == 0) sums[0] = 0, WHEN_MENDED(sums[1] =) 0;
    SYNC;
    __asm__ volatile("ds_pk_add_f16 %0, %1\n" WAIT_LDS(0) : : "v"(sums), "v"(0x3c003c00) : "memory");
    SYNC;
    out[L] = sums[1] * 3; // here
}
#endif

#if __gfx900__ || __gfx90a__ || __gfx942__
// launch: --grid 1 --block 64 i32[4]
// expect: out-of-bounds
kernel void scalar_store_past_the_end(global int *out) {
    __asm__ volatile("s_store_dwordx2 %0, %1, 0\n s_dcache_wb" : : "s"(5L), "s"(out + EITHER(3, 2)) : "memory"); // here
}

// launch: --grid 2 --block 64 i32[2]
// expect: race
kernel void scalar_stores_meet(global int *out) {
    __asm__ volatile("s_store_dword %0, %1, 0\n s_dcache_wb" : : "s"(G + 1), "s"(out + EITHER(0, G)) : "memory"); // here
}

// launch: --grid 2 --block 64 i32[1] i32[128]
// expect: missing-wait
kernel void scalar_ticket_pending(global int *next, global int *out) {
    int ticket = 1;
    __asm__ volatile("s_atomic_add %0, %1, 0 glc\n" WHEN_MENDED(WAIT_SCALAR(0)) "s_lshl_b32 %0, %0, 6" // here
                     : "+s"(ticket) : "s"(next) : "memory", "scc");
    out[ticket + L] = G;
}

// launch: --grid 1 --block 64 i32[1] lds[4]
// expect: uninitialized
kernel void scalar_atomic_of_a_stale_value(global int *sum, local int *part) {
    WHEN_MENDED(*part = 1; SYNC);
    int value = __builtin_amdgcn_readfirstlane(*part);
    __asm__ volatile("s_atomic_add %0, %1, 0" : : "s"(value), "s"(sum) : "memory"); // here
}
#endif

#if __gfx1100__ || __gfx1151__ || __gfx1201__
// launch: --grid 1 --block 32 i32[32] u16[32]
// expect: missing-wait
kernel void half_pending(global int *out, global short *in) {
    int pair = L;
    __asm__ volatile("global_load_d16_hi_b16 %0, %1, off\n" WHEN_MENDED(WAIT_LOADS(0)) : "+v"(pair) : "v"(in + L));
    out[L] = pair; // here
}

// launch: --grid 1 --block 32 i32[32] i32[32]
// expect: missing-wait
kernel void second_of_a_pair_pending(global int *out, global int *in) {
    __asm__ volatile(GLOBAL_LOAD("v11", "%0") WHEN_MENDED(WAIT_LOADS(0)) "v_dual_mov_b32 v12, 1 :: v_dual_mov_b32 v13, v11\n" // here
                     WAIT_LOADS(0) : : "v"(in + L) : "v11", "v12", "v13");
}
#endif
