// expect: nothing
// languages: OpenCL HIP
#include "defects.h"

// Lanes with no source keep an old value, which is never used.
// launch: --grid 1 --block 32 i32[32]
kernel void sum_by_rows(global int *out) {
    int sum = out[L] + L;
    sum += __builtin_amdgcn_update_dpp(0, sum, 0x111, 15, 15, false);
    int other = __builtin_amdgcn_mov_dpp(sum, 0x112, 15, 15, false);
    if (L % 16 >= 2) sum += other;
    other = __builtin_amdgcn_mov_dpp(sum, 0x114, 15, 14, false);
    out[L] = L % 16 >= 4 ? sum + other : sum;
}

// launch: --grid 3 --block 100 i32[1] i32[300]
kernel void one_atomic_for_a_wave(global int *count, global int *out) {
    if (L % 3 == 0) return;
    ulong mask = __builtin_amdgcn_ballot_w64(true);
    int rank = __builtin_popcountl(mask & ((1ul << L % WAVE) - 1)), first;
    if (rank == 0) first = ADD(count, __builtin_popcountl(mask), RELAXED, DEVICE);
    out[__builtin_amdgcn_readfirstlane(first) + rank] = L;
}

// launch: --grid 1 --block 96 i32[1]
kernel void fewer_parts_than_lanes(global int *out) {
    local int parts[32];
    if (L % 32 == 0) parts[L / 32] = L;
    SYNC;
    if (L >= 32) return;
    int sum = parts[L];
    if (L >= 3) sum = 0;
    for (int gap = 16; gap > 0; gap /= 2) sum += __builtin_amdgcn_ds_bpermute(4 * (L ^ gap), sum);
    if (L == 0) *out = sum;
}

// launch: --grid 1 --block 64 i32[64] 40
kernel void masked_with_bits(global int *out, int count) {
    local int tile[64];
    if (L < count) tile[L] = L;
    SYNC;
    out[L] = (tile[63 - L] & -(63 - L < count)) + 1;
}

// launch: --grid 1 --block 64 i32[64] 5
kernel void indexed_registers(global int *out, int count) {
    int values[12];
    for (int i = 0; i < count; i++) values[i] = out[L] + i;
    out[L] = values[count - 1] + values[L % count];
}

// launch: --grid 1 --block 64 i64[64] 40
kernel void wide_values_chosen_late(global long *out, int count) {
    local long tile[64];
    local double reals[64];
    if (L < count) tile[L] = L + 1, reals[L] = L;
    SYNC;
    long whole = tile[63 - L] * 3 >> 1;
    double real = reals[63 - L] * 0.5;
    out[L] = 63 - L < count ? whole + (long)real : 0;
}

// launch: --grid 1 --block 64 u32[64]
kernel void low_half_of_a_word(global uint *out) {
    local uint words[64];
    ((volatile ushort LOCAL_POINTER)words)[2 * L] = L;
    SYNC;
    uint word = words[63 - L];
    out[L] = (ushort)(word + 1) + (word & 0xff) * 3 + (uint)(float)(word & 0xff) + (short)word;
}

// launch: --grid 1 --block 64 u32[64]
kernel void low_byte_as_a_float(global float *out) {
    local uint words[64];
    ((volatile uchar LOCAL_POINTER)words)[4 * L + 1] = L;
    SYNC;
    out[L] = *(volatile uint LOCAL_POINTER)&words[63 - L] >> 8 & 0xff;
}

// launch: --grid 1 --block 64 u8[192] u8[192]
kernel void three_bytes_of_four(global uchar *out, global const uchar *in) {
    typedef uchar uchar4 __attribute__((ext_vector_type(4)));
    local uchar4 pixels[64];
    for (int part = 0; part < 3; part++) ((volatile uchar LOCAL_POINTER)pixels)[4 * L + part] = in[3 * L + part];
    SYNC;
    uchar4 pixel = pixels[63 - L] + pixels[L] * (uchar)3;
    out[3 * L] = pixel.x, out[3 * L + 1] = pixel.y, out[3 * L + 2] = pixel.z;
}

// launch: --grid 1 --block 64 u16[192] u16[192]
kernel void three_halves_of_four(global _Float16 *out, global const _Float16 *in) {
    typedef _Float16 four __attribute__((ext_vector_type(4)));
    local four points[64];
    for (int part = 0; part < 3; part++) ((volatile _Float16 LOCAL_POINTER)points)[4 * L + part] = in[3 * L + part];
    SYNC;
    four point = points[63 - L] * points[L] + points[L ^ 1];
    out[3 * L] = point.x, out[3 * L + 1] = -point.y, out[3 * L + 2] = (float)point.z / 3;
}

// An unwritten value goes out to global memory and comes back, and is never used.
// launch: --grid 1 --block 64 i32[64] i32[64] 40
kernel void whole_tile_is_saved(global int *saved, global int *out, int count) {
    local int tile[64];
    if (L < count) tile[L] = L;
    SYNC;
    saved[L] = tile[63 - L];
    SYNC;
    if (L < count) out[L] = saved[63 - L] + 1;
}

// Neighbours swap in turns, and all of a round's writers agree on the flag.
// launch: --grid 1 --block 128 i32[256]
kernel void odd_even_sort(global int *out) {
    local int keys[256], is_changed[2];
    keys[L] = L ^ 5, keys[L + 128] = 128 + (L ^ 3);
    for (int round = 0, quiet = 0; quiet < 2; round++) {
        if (L == 0) is_changed[round % 2] = 0;
        SYNC;
        int i = 2 * L + round % 2;
        if (i < 255 && keys[i] > keys[i + 1]) {
            int key = keys[i];
            keys[i] = keys[i + 1], keys[i + 1] = key, is_changed[round % 2] = 1;
        }
        SYNC;
        quiet = is_changed[round % 2] ? 0 : quiet + 1;
    }
    out[L] = keys[L];
}

// launch: --grid 4 --block 128 i32[2] i32[512]
kernel void counters_that_others_watch(global int *counts, global int *out) {
    local int most;
    if (L == 0) most = 0;
    SYNC;
    out[128 * G + L] = __scoped_atomic_fetch_max(&most, L, __ATOMIC_RELAXED, GROUP) + LOAD(counts, RELAXED, DEVICE);
    ADD(counts, 1, RELAXED, DEVICE);
    STORE(counts + 1, 128 * G + L, RELAXED, DEVICE);
}

// launch: --grid 1 --block 128 i32[32] i32[1] i32[32]
kernel void global_flag_within_a_group(global int *data, global int *flag, global int *out) {
    local int near[32];
    if (L >= 96) {
        data[L - 96] = near[L - 96] = L;
        STORE(flag, 1, RELEASE, GROUP);
    } else if (L < 32) {
        while (!LOAD(flag, ACQUIRE, GROUP)) {}
        out[L] = data[L] + near[L];
    }
}
