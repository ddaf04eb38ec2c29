// expect: uninitialized
// languages: OpenCL HIP
#include "defects.h"

// launch: --grid 1 --block 256 f32[1] 200
kernel void tail_of_a_reduction(global float *out, int count) {
    local float parts[256];
    if (L < EITHER(count, 256)) parts[L] = L;
    for (int gap = 128; gap > 0; gap /= 2) {
        SYNC;
        if (L < gap) parts[L] += parts[L + gap]; // here
    }
    if (L == 0) *out = parts[0]; // here
}

// launch: --grid 1 --block 64 f32[64]
kernel void halo_not_loaded(global float *out) {
    local float tile[66];
    tile[L + 1] = L;
    if (L == 0) tile[0] = 0, tile[EITHER(0, 65)] = 0;
    SYNC;
    out[L] = tile[L] + tile[L + 2]; // here
}

// launch: --grid 1 --block 64 i32[64] 7
kernel void small_array_in_scratch(global int *out, int count) {
    volatile int values[8];
    for (int i = 0; i < EITHER(count, 8); i++) values[i] = i;
    out[L] = values[L % 8] * 3; // here
}

// launch: --grid 1 --block 64 i32[64] 60
kernel void decides_a_trip_count(global int *out, int count) {
    local int trips[64];
    if (L < EITHER(count, 64)) trips[L] = L;
    SYNC;
    for (int i = 0; i < (trips[63 - L] & 7); i++) out[L] += i; // here
}

// launch: --grid 1 --block 64 i32[64] 0
kernel void decides_for_the_whole_wave(global int *out, int is_set) {
    volatile local int mode;
    if (L == 0 && EITHER(is_set, true)) mode = 1;
    SYNC;
    if (__builtin_amdgcn_readfirstlane(mode) == 1) out[L] = 1; // here
}

// launch: --grid 1 --block 64 i32[64] 60
kernel void decides_a_choice(global int *out, int count) {
    local int flags[64];
    if (L < EITHER(count, 64)) flags[L] = L;
    SYNC;
    out[L] = flags[63 - L] > 9 ? 5 : 7; // here
}

// launch: --grid 1 --block 64 f32[1] 60
kernel void added_atomically(global float *total, int count) {
    local float tile[64];
    if (L < EITHER(count, 64)) tile[L] = L;
    SYNC;
    ADD((global int *)total, (int)tile[63 - L], RELAXED, DEVICE); // here
}

// launch: --grid 1 --block 64 u32[1]
kernel void mask_not_cleared(global uint *out) {
    local uint mask;
    WHEN_MENDED(if (L == 0) mask = 0);
    SYNC;
    __scoped_atomic_fetch_or(&mask, 1u << L % 8, __ATOMIC_RELAXED, GROUP);
    SYNC;
    if (L == 0) *out = __builtin_popcount(mask); // here
}

// launch: --grid 1 --block 64 f64[64] 60
kernel void doubles(global double *out, int count) {
    local double tile[64];
    if (L < EITHER(count, 64)) tile[L] = L;
    SYNC;
    out[L] = 1 / tile[63 - L]; // here
}

// launch: --grid 2 --block 64 i32[128]
kernel void left_by_another_group(global int *out) {
    local int table[64];
    if (EITHER(G == 0, true)) table[L] = L;
    SYNC;
    out[64 * G + L] = table[63 - L] + 1; // here
}

CALLED void fill_some(int *values, int count) {
    for (int i = 0; i < count; i++) values[i] = i;
}

// launch: --grid 1 --block 64 i32[64] 15
kernel void callee_fills_too_few(global int *out, int count) {
    int values[16];
    fill_some(values, EITHER(count, 16));
    out[L] = values[L % 16] + 1; // here
}

typedef struct {
    char tag;
    int value;
    short small;
    long wide;
    bool is_set;
} Gaps;

CALLED Gaps made(int value) {
    Gaps gaps;
    gaps.tag = value, gaps.value = value, gaps.small = value, gaps.wide = value, gaps.is_set = value & 1;
    return gaps;
}

CALLED int taken(Gaps gaps) { return gaps.is_set ? gaps.tag + gaps.small : gaps.wide; }

// launch: --grid 1 --block 64 u8[2048] i32[64]
// expect: nothing
kernel void gaps_through_calls(global Gaps *all, global int *out) {
    local Gaps near[64];
    near[L] = made(L);
    SYNC;
    all[L] = near[63 - L];
    SYNC;
    out[L] = taken(all[63 - L]) + taken(near[L ^ 1]);
}

// launch: --grid 1 --block 64 f32[256] f32[64]
// expect: nothing
kernel void three_of_four(global float3 *all, global float *out) {
    local float3 near[64];
    near[L].x = L, near[L].y = 1, near[L].z = 2;
    SYNC;
    float3 point = near[63 - L] * 2 + near[L];
    all[L] = point;
    out[L] = point.x + point.y + point.z;
}

// launch: --grid 1 --block 64 f32[64] 50
// expect: nothing
kernel void guarded_after_the_read(global float *out, int count) {
    local float tile[64];
    local int kinds[64];
    if (L < count) tile[L] = L, kinds[L] = L % 3;
    SYNC;
    int other = 63 - L, kind = kinds[other];
    float value = tile[other], best = other < count ? __builtin_sqrtf(value) : 0;
    if (other < count && kind == 1) best += 1;
    if (other >= count || value > 3) out[L] = best;
}

// launch: --grid 1 --block 64 i32[64] 3
// expect: nothing
kernel void set_on_the_paths_that_use_it(global int *out, int mode) {
    int value, found = 0;
    for (int i = 0; i < mode; i++) if ((L + i) % 7 == 0) value = out[L] + i, found = 1;
    int scaled;
    switch (L % 4) {
    case 0: scaled = 3; break;
    case 1: scaled = out[L]; break;
    }
    if (found) out[L] = value * 2;
    if (L % 4 < 2) out[L] += scaled;
}

// launch: --grid 1 --block 64 i32[64] 5
// expect: nothing
kernel void stack_in_an_array(global int *out, int depth) {
    int stack[16], top = 0, sum = 0;
    stack[top++] = 1;
    while (top > 0) {
        int node = stack[--top];
        sum += node;
        if (node < 1 << (depth + L % 2) / 2) stack[top++] = 2 * node, stack[top++] = 2 * node + 1;
    }
    out[L] = sum;
}

// launch: --grid 1 --block 64 i32[64] 5
// expect: nothing
kernel void short_arrays(global int *out, int count) {
    uchar bytes[8];
    short halves[8];
    for (int i = 0; i < count; i++) bytes[i] = L + i, halves[i] = L - i;
    out[L] = bytes[L % count] * halves[(L + 1) % count];
}

// launch: --grid 1 --block 64 f32[4096] 3
// expect: nothing
__attribute__((amdgpu_num_vgpr(32), amdgpu_num_sgpr(32)))
kernel void spills(global float *data, int rounds) {
    float values[48];
#pragma unroll
    for (int i = 0; i < 48; i++) values[i] = data[64 * i + L];
    for (int round = 0; round < rounds + L % 2; round++) {
#pragma unroll
        for (int i = 0; i < 48; i++) values[i] = values[i] * values[(i + 7) % 48] + round;
    }
#pragma unroll
    for (int i = 0; i < 48; i++) data[64 * i + L] = values[i];
}

// Lanes past the end take part in the shuffles, with values that are never chosen.
// launch: --grid 1 --block 32 i32[32] 20
// expect: nothing
kernel void scan_of_a_partial_wave(global int *out, int count) {
    local int tile[32];
    if (L < count) tile[L] = L;
    SYNC;
    int sum = tile[L];
    for (int gap = 1; gap < 32; gap *= 2) {
        int before = __builtin_amdgcn_ds_bpermute(4 * (L - gap), sum);
        if (L >= gap) sum += before;
    }
    if (L < count) out[L] = sum;
}

// launch: --grid 1 --block 48 i32[1] i32[48]
// expect: nothing
kernel void atomics_of_a_partial_wave(global int *total, global int *out) {
    if (L % 3) out[L] = ADD(total, out[L] + L, RELAXED, DEVICE);
}

// launch: --grid 1 --block 64 u16[128] u16[64]
// expect: nothing
kernel void half_of_a_pair(global _Float16 *all, global _Float16 *out) {
    local _Float16 pairs[128];
    pairs[2 * L] = all[L];
    SYNC;
    _Float16 low = pairs[126 - 2 * L], high = pairs[127 - 2 * L];
    all[2 * L] = low * low, all[2 * L + 1] = high;
    out[L] = low + (_Float16)1;
}

// launch: --grid 1 --block 64 i32[64] 3
// expect: nothing
kernel void text_with_an_end(global int *out, int length) {
    local char text[64][8] __attribute__((aligned(8)));
    for (int i = 0; i < length; i++) text[L][i] = 'a' + i;
    text[L][length] = 0;
    SYNC;
    int count = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        if (!text[63 - L][i]) break;
        count++;
    }
    out[L] = count;
}

// The compare-and-swap of a byte takes in its unwritten neighbours.
// launch: --grid 1 --block 64 i32[64]
// expect: nothing
kernel void narrow_atomics(global int *out) {
    local uchar bytes[256];
    bytes[4 * L + 1] = 0;
    SYNC;
    uchar expected = 0;
    __scoped_atomic_compare_exchange_n(bytes + 4 * (63 - L) + 1, &expected, 2, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED, GROUP);
    ADD(bytes + 4 * (63 - L) + 1, 1, RELAXED, GROUP);
    __scoped_atomic_fetch_or(bytes + 4 * (63 - L) + 1, 8, __ATOMIC_RELAXED, GROUP);
    SYNC;
    out[L] = bytes[4 * L + 1] + expected;
}
