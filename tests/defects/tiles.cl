// expect: race
// languages: OpenCL HIP
#include "defects.h"

// launch: --grid 2 --block 128 f32[1024] f32[256] 8
kernel void double_buffer(global const float *in, global float *out, int steps) {
    local float tiles[2][128];
    float sum = 0;
    tiles[0][L] = in[L];
    for (int step = 0; step < steps; step++) {
        SYNC;
        if (step + 1 < steps) tiles[(step + EITHER(0, 1)) % 2][L] = in[128 * step + 128 + L] + step; // here
        for (int k = 0; k < 128; k += 16) sum += tiles[step % 2][(k + L) % 128]; // here
    }
    out[128 * G + L] = sum;
}

// launch: --grid 1 --block 16,16 f32[256]
kernel void transpose(global float *out) {
    local float tile[16][17];
    int y = __builtin_amdgcn_workitem_id_y();
    tile[y][L] = y - L; // here
    WHEN_MENDED(SYNC);
    out[16 * y + L] = tile[L][y]; // here
}

// launch: --grid 1 --block 256 i32[256]
kernel void scan_in_place(global int *out) {
    local int sums[256];
    sums[L] = L + 1;
    for (int step = 1; step < 256; step *= 2) {
        SYNC;
        int before = L >= step ? sums[L - step] : 0; // here
        WHEN_MENDED(SYNC);
        sums[L] += before; // here
    }
    out[L] = sums[L];
}

// launch: --grid 1 --block 256 i32[256]
kernel void bitonic(global int *out) {
    local int keys[256];
    keys[L] = L * 77 % 256;
    for (int size = 2; size <= 256; size *= 2) {
        for (int gap = size / 2; gap > 0; gap /= 2) {
            if (EITHER(gap >= WAVE, true)) SYNC;
            int other = L ^ gap;
            if (other < L) continue;
            int a = keys[L], b = keys[other]; // here
            if ((a > b) == !(L & size)) keys[L] = b, keys[other] = a; // here
        }
    }
    SYNC;
    out[L] = keys[L];
}

FUNCTION static int shuffled(int value, int lane) { return __builtin_amdgcn_ds_bpermute(4 * lane, value); }

// launch: --grid 2 --block 256 i32[512] 3
kernel void sum_used_twice(global int *out, int rounds) {
    local int parts[8];
    int value = L;
    for (int round = 0; round < rounds; round++) {
        for (int gap = WAVE / 2; gap > 0; gap /= 2) value += shuffled(value, L % WAVE ^ gap);
        if (L % WAVE == 0) parts[L / WAVE] = value; // here
        SYNC;
        value = L;
        for (int wave = 0; wave < 256 / WAVE; wave++) value += parts[wave]; // here
        WHEN_MENDED(SYNC);
    }
    out[256 * G + L] = value;
}

// launch: --grid 1 --block 128 i32[128]
// expect: nothing
kernel void each_wave_has_its_rows(global int *out) {
    volatile local int rows[128];
    rows[L] = L;
    for (int gap = 1; gap < 32; gap *= 2) {
        __builtin_amdgcn_wave_barrier();
        if (L % 32 >= gap) rows[L] += rows[L - gap];
    }
    out[L] = rows[L ^ 31];
}

// Neighbouring bytes and halves belong to different waves and work-groups.
// launch: --grid 2 --block 256 u8[512] u16[512] u32[128]
// expect: nothing
kernel void interleaved_bytes(global uchar *bytes, global ushort *halves, global uint *out) {
    local uchar tile[256];
    int place = L % 64 * 4 + L / 64;
    tile[place] = L;
    tile[place] += 1;
    bytes[2 * place + G] += L, halves[2 * place + G] += L;
    SYNC;
    if (L < 64) out[64 * G + L] = tile[4 * L] + tile[4 * L + 1] + tile[4 * L + 2] + tile[4 * L + 3];
}

// launch: --grid 1 --block 256 u32[256]
kernel void one_byte_of_four_is_read_early(global uint *out) {
    local uchar tile[256];
    tile[L % 64 * 4 + L / 64] = L; // here
    WHEN_MENDED(SYNC);
    if (L >= 192) out[L] = tile[L % 64 * 4 + 2]; // here
}

// launch: --grid 1 --block 128 u32[64]
kernel void bytes_written_one_by_one(global uint *out) {
    volatile local uchar tile[256];
    if (L < 64) {
        tile[4 * L] = 1; // here
        tile[4 * L + 1] = 2;
    }
    WHEN_MENDED(SYNC);
    if (L >= 64) out[L - 64] = tile[4 * (L - 64)]; // here
}

// launch: --grid 1 --block 128 u32[64]
kernel void bits_of_one_word(global uint *out) {
    local uint bits[32];
    if (L < 32) bits[L] = 0;
    SYNC;
    EITHER(bits[L % 32] |= 1 << L / 32, __scoped_atomic_fetch_or(&bits[L % 32], 1 << L / 32, __ATOMIC_RELAXED, GROUP)); // here
    SYNC;
    if (L < 32) out[L] = bits[L];
}

// launch: --grid 2 --block 64 i32[520]
kernel void vectors_overlap(global int *out) {
    int4 value = G + 1;
    *(global int4 *)(out + EITHER(252, 256) * G + 4 * L) = value; // here
}

typedef struct {
    int first, second, third, fourth;
} Fields;

// The compiler may read a whole structure for some of its fields.
// launch: --grid 2 --block 128 i32[256] i32[256]
// expect: nothing
kernel void own_fields(global Fields *all, global int *out) {
    local Fields near[64] __attribute__((aligned(16)));
    if (L < 64) near[L].first = near[L].second = near[L].fourth = L;
    SYNC;
    if (L >= 64) near[L - 64].third = L;
    else out[128 * G + L] = near[63 - L].first + near[63 - L].second + near[63 - L].fourth;
    if (G == 0 && L < 64) all[L].third = L;
    if (G == 1 && L < 64) out[192 + L] = all[L].first + all[L].second + all[L].fourth;
}

// launch: --grid 2 --block 64 u8[4] i32[128]
// expect: nothing
kernel void uniform_bytes(global uchar *__restrict bytes, global int *__restrict out) {
    out[64 * G + L] = bytes[0];
    if (G == 1 && L == 0) bytes[1] = 1;
}

// launch: --grid 1 --block 256 i32[256] 6
kernel void changed_flag(global int *out, int rounds) {
    local int is_changed;
    int value = L % rounds;
    for (;;) {
        if (L == 0) is_changed = 0; // here
        SYNC;
        if (value > 0) value--, is_changed = 1;
        SYNC;
        int goes_on = is_changed; // here
        WHEN_MENDED(SYNC);
        if (!goes_on) break;
    }
    out[L] = value;
}

// launch: --grid 1 --block 128 i32[128] 128
kernel void every_item_sums_the_tile(global int *out, int count) {
    local int tile[128];
    tile[L] = L; // here
    WHEN_MENDED(SYNC);
    int sum = 0;
    for (int i = 0; i < count; i++) sum += tile[i]; // here
    out[L] = sum;
}

// Unoptimised, this loop looks like one that polls.
// levels: O1 O2 O3
// launch: --grid 1 --block 128 i32[128] 64
kernel void broadcast_in_a_loop(global int *out, int count) {
    local int factor;
    if (L == 127) factor = count; // here
    WHEN_MENDED(SYNC);
    int sum = 0;
    for (int i = 0; i < count; i++) sum = sum * factor + i; // here
    out[L] = sum;
}

// launch: --grid 1 --block 128 i32[128] 1
kernel void search_while_it_is_filled(global int *out, int key) {
    local int keys[128];
    keys[L] = 0;
    SYNC;
    keys[L] = L; // here
    WHEN_MENDED(SYNC);
    int low = 0;
    for (int gap = 64 * key; gap > 0; gap /= 2) low += keys[low + gap] <= L ? gap : 0; // here
    out[L] = low;
}

// launch: --grid 1 --block 128 i32[128]
kernel void two_waves_write_one_word(global int *out) {
    local int winner;
    if (L % 64 == 0 && EITHER(true, L == 0)) winner = L; // here
    SYNC;
    out[L] = winner;
}

// launch: --grid 1 --block 256 i32[256]
kernel void overwritten_while_a_third_wave_reads(global int *out) {
    local int value;
    if (L == 0) value = 1;
    SYNC;
    out[L] = value; // here
    WHEN_MENDED(SYNC);
    if (L == 255) value = 2; // here
    SYNC;
    out[L] += value;
}

// launch: --grid 8 --block 64 f32[512]
kernel void scaled_by_the_first(global float *values) {
    float first = values[0]; // here
    if (EITHER(true, G > 0)) values[64 * G + L] = first + 1; // here
}

// launch: --grid 8 --block 64 f32[512]
kernel void scaled_by_the_last(global float *values) {
    float last = values[511]; // here
    if (EITHER(true, G < 7)) values[64 * G + L] = last + 1; // here
}

// launch: --grid 2,2 --block 64 i32[256]
kernel void second_dimension_forgotten(global int *out) {
    int row = __builtin_amdgcn_workgroup_id_y();
    out[EITHER(0, 128 * row) + 64 * G + L] = row + 1; // here
}

// All write zeros to a buffer of zeros, but each has read it first.
// launch: --grid 4 --block 64 f32[64] f32[256]
kernel void adds_nothing(global float *sums, global const float *in) {
    EITHER(sums[L] += in[64 * G + L], ADD(sums + L, in[64 * G + L], RELAXED, DEVICE)); // here
}

// launch: --grid 1 --block 128 i32[16] i32[128]
kernel void histogram_without_atomics(global int *out, global const int *in) {
    local int bins[16];
    if (L < 16) bins[L] = 0;
    SYNC;
    EITHER(bins[in[L]]++, ADD(&bins[in[L]], 1, RELAXED, GROUP)); // here
    SYNC;
    if (L < 16) out[L] = bins[L];
}

// One wave alone loses updates too: all its lanes read the same count, and store the same sum.
// launch: --grid 1 --block 32 i32[1]
kernel void lanes_add_to_one_count(global int *count) {
    EITHER(*count += L, ADD(count, L, RELAXED, DEVICE)); // here
}

// launch: --grid 1 --block 128 i32[128] 40
// expect: nothing
kernel void halo_written_twice(global int *out, int rounds) {
    local int tile[130];
    int sum = 0;
    for (int round = 0; round < rounds; round++) {
        tile[L] = round + L, tile[L + 1] = round + L + 1, tile[L + 2] = round + L + 2;
        SYNC;
        sum += tile[129 - L];
        SYNC;
    }
    out[L] = sum;
}

// The last steps of a reduction, unrolled for a wave that is twice as wide as this one.
// launch: --grid 1 --block 256 i32[1]
kernel void volatile_tail(global int *out) {
    volatile local int parts[256];
    parts[L] = L;
    SYNC;
    if (L < 128) parts[L] += parts[L + 128]; // here
    WHEN_MENDED(SYNC);
    if (L < 64) parts[L] += parts[L + 64]; // here
    SYNC;
    for (int gap = 32; gap > 0 && L < 32; gap /= 2) parts[L] += parts[L + gap];
    if (L == 0) *out = parts[0];
}
