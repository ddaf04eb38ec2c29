// levels: O2 O3
// expect: uninitialized
#include "defects.h"

// Unwritten values on their way through lane exchanges, parts of registers and matrix products. The mended twin takes
// the lane or the part beside the unwritten one.
#define ONLY_IF(condition, tile) ({ if (condition) tile[L] = L; SYNC; tile[L]; })
#define LOW_HALF(tile) ({ ((local short *)tile)[2 * L] = L; SYNC; tile[L]; })

// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void swizzled(global int *out, local int *tile) {
    // Each lane reads its neighbour.
    int value = __builtin_amdgcn_ds_swizzle(ONLY_IF(L % 2, tile), 0x041f);
    if (L % 2 == EITHER(1, 0)) out[L] = value * 3; // here
}

// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void pushed(global int *out, local int *tile) {
    int value = __builtin_amdgcn_ds_permute(4 * (31 - L), ONLY_IF(L < 16, tile));
    if (L >= EITHER(15, 16)) out[L] = value * 3; // here
}

// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void shifted_into_a_sum(global int *out, local int *tile) {
    int value = L + __builtin_amdgcn_update_dpp(0, ONLY_IF(L % 16 < 12, tile), 0x114, 15, 15, true);
    out[L] = value + EITHER(__builtin_amdgcn_update_dpp(0, tile[L], 0x113, 15, 15, true), 0); // here
}

#if __gfx1030__ || __gfx1100__ || __gfx1151__ || __gfx1201__
// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void from_the_other_row(global int *out, local int *tile) {
    int value = ONLY_IF(L % 16 != 15, tile);
    out[L] = 3 * __builtin_amdgcn_permlanex16(0, value, 0x76543210, EITHER(0xfedcba98, 0xeedcba98), false, true); // here
}

// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void within_eight_lanes(global int *out, local int *tile) {
    out[L] = 3 * __builtin_amdgcn_mov_dpp8(ONLY_IF(L % 8 != 7, tile), EITHER(076543210, 066543210)); // here
}
#endif

#if __gfx950__
// launch: --grid 1 --block 64 i32[64] lds[256]
kernel void swapped_halves_of_a_wave(global int *out, local int *tile) {
    // The first result has both lower halves, and the second both upper ones.
    out[L] = 3 * __builtin_amdgcn_permlane32_swap(ONLY_IF(L < 32, tile), L, false, false)[EITHER(1, 0)]; // here
}

// launch: --grid 1 --block 64 f32[64] lds[256]
kernel void scaled_conversion_of_a_byte(global float *out, local int *tile) {
    out[L] = __builtin_amdgcn_cvt_scalef32_f32_fp8(LOW_HALF(tile), 2.0f, EITHER(2, 1)); // here
}

// launch: --grid 1 --block 64 i32[64] lds[256]
kernel void masked_by_a_truth_table(global int *out, local int *tile) {
    out[L] = 3 * __builtin_amdgcn_bitop3_b32(LOW_HALF(tile), EITHER(0x1ffff, 0xffff), L, 0xea); // here
}
#endif

#if __gfx803__ || __gfx900__ || __gfx90a__ || __gfx942__ || __gfx1030__
// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void selected_byte(global int *out, local int *tile) {
    int value;
    __asm__("v_mul_u32_u24_sdwa %0, %1, %2 src0_sel:BYTE_" EITHER("2", "1") : "=v"(value) : "v"(LOW_HALF(tile)), "v"(3));
    out[L] = value; // here
}

// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void preserved_part(global int *out, local int *tile) {
    int value = LOW_HALF(tile);
    __asm__("v_mov_b32_sdwa %0, %1 dst_sel:" EITHER("BYTE_2", "WORD_1") " dst_unused:UNUSED_PRESERVE" : "+v"(value) : "v"(3));
    out[L] = value * 3; // here
}
#endif

#if __gfx900__ || __gfx942__ || __gfx1100__ || __gfx1201__
// launch: --grid 1 --block 32 i16[32] lds[128]
kernel void one_half_of_a_packed_sum(global short *out, local int *tile) {
    int value;
    __asm__("v_pk_add_f16 %0, %1, %1" : "=v"(value) : "v"(LOW_HALF(tile)));
    out[L] = value >> EITHER(16, 0); // here
}
#endif

#if __gfx942__ || __gfx950__ || __gfx1201__
// launch: --grid 1 --block 32 f32[32] lds[128]
kernel void converted_byte(global float *out, local int *tile) {
    out[L] = __builtin_amdgcn_cvt_f32_fp8(LOW_HALF(tile), EITHER(2, 1)); // here
}

// launch: --grid 1 --block 32 f32[32] lds[128]
kernel void one_of_two_converted_bytes(global float *out, local int *tile) {
    out[L] = __builtin_amdgcn_cvt_pk_f32_fp8(LOW_HALF(tile) >> 8, false)[EITHER(1, 0)]; // here
}

// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void packed_into_one_half(global int *out, local int *tile) {
    out[L] = 3 * __builtin_amdgcn_cvt_pk_fp8_f32(L, 2, LOW_HALF(tile), EITHER(false, true)); // here
}
#endif

#if __gfx90a__ || __gfx942__ || __gfx950__
typedef _Float16 Halves __attribute__((ext_vector_type(4)));

// launch: --grid 1 --block 64 f32[256] lds[512]
kernel void accumulator_not_cleared(global float4 *out, local float4 *tile) {
    float4 sums;
    __asm__("" : "={a[60:63]}"(sums));
    out[L] = __builtin_amdgcn_mfma_f32_16x16x16f16((Halves)L, (Halves)1, EITHER(sums, (float4)0), 0, 0, 0); // here
}

// launch: --grid 1 --block 64 f32[256] lds[512]
kernel void last_of_k_not_loaded(global float4 *out, local Halves *tile) {
    // Lanes 48 to 63 hold the last quarter of K, which goes into every result.
    if (L < EITHER(48, 64)) tile[L] = L;
    SYNC;
    out[L] = __builtin_amdgcn_mfma_f32_16x16x16f16(tile[L], (Halves)1, (float4)0, 0, 0, 0); // here
}

// launch: --grid 1 --block 64 f32[256] lds[512]
kernel void padding_row_is_stored(global float4 *out, local Halves *tile) {
    // Rows 12 to 15 of the result lie in lanes 48 to 63.
    if (L % 16 < 12) tile[L] = L;
    SYNC;
    float4 sums = __builtin_amdgcn_mfma_f32_16x16x16f16(tile[L], (Halves)1, (float4)0, 0, 0, 0);
    if (L < EITHER(64, 48)) out[L] = sums; // here
}

// launch: --grid 1 --block 64 f32[256] f16[256]
// expect: missing-wait
kernel void operand_pending(global float4 *out, global Halves *in) {
    Halves row;
    __asm__ volatile("global_load_dwordx2 %0, %1, off\n" WHEN_MENDED(WAIT_LOADS(0)) : "=v"(row) : "v"(in + L));
    out[L] = __builtin_amdgcn_mfma_f32_16x16x16f16((Halves)1, row, (float4)0, 0, 0, 0); // here
}
#endif

#if __gfx942__ || __gfx950__
typedef _Float16 EightHalves __attribute__((ext_vector_type(8)));

// launch: --grid 1 --block 64 f32[256] lds[256]
kernel void sparse_indices(global float4 *out, local int *tile) {
    out[L] = __builtin_amdgcn_smfmac_f32_16x16x32_f16((Halves)1, (EightHalves)L, (float4)0, LOW_HALF(tile), 0, EITHER(2, 1)); // here
}
#endif

#if __gfx1100__ || __gfx1151__ || __gfx1201__
// launch: --grid 1 --block 32 i16[32] lds[128]
kernel void true_half(global short *out, local int *tile) {
    int value;
    // v_add_f16 v0.l, v1.h, v1.l, and the same with v1.l twice.
    __asm__(".long " EITHER("0x64000381", "0x64000301") : "={v0}"(value) : "{v1}"(LOW_HALF(tile)));
    out[L] = value; // here
}

// launch: --grid 1 --block 32 i32[32]
kernel void half_that_was_kept(global int *out) {
    int value;
    // v_add_f16 v20.l, v1.l, v1.l
    __asm__(".long 0x64280301" : "={v20}"(value) : "{v1}"(L));
    out[L] = 3 * (value & EITHER(0x1ffff, 0xffff)); // here
}

// launch: --grid 1 --block 32 i32[32] lds[128]
kernel void one_of_a_dual_pair(global int *out, local int *tile) {
    int first, second;
    __asm__("v_dual_mov_b32 v10, v12 :: v_dual_add_nc_u32 v11, v13, v13"
            : "={v10}"(first), "={v11}"(second) : "{v12}"(L), "{v13}"(LOW_HALF(tile)));
    out[L] = EITHER(second, first); // here
}
#endif

#if __gfx1100__ || __gfx1151__
typedef _Float16 Row __attribute__((ext_vector_type(16)));
typedef float Sums __attribute__((ext_vector_type(8)));

// launch: --grid 1 --block 32 f32[256]
kernel void operand_not_repeated(global Sums *out) {
    out[L] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32((Row)1, (Row)(EITHER(L, L % 16)), (Sums)0); // here
}

// launch: --grid 1 --block 32 f32[256] lds[512]
kernel void padding_column_is_stored(global Sums *out, local Row *tile) {
    if (L < 12) tile[L] = L;
    SYNC;
    Sums sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32((Row)1, tile[L % 16], (Sums)0);
    // Without this, LLVM 22 moves the product into the branch, where the inactive lanes of A are never set.
    __asm__ volatile("" : "+v"(sums));
    if (L % 16 < EITHER(13, 12)) out[L] = sums; // here
}
#endif
