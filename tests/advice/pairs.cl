// Slow kernels and their well-known remedies, which -DMENDED applies. The first advice must be of the expected kind, at
// the line that ends in `// here` if there is one, and the mended twin must not get that kind.

#ifdef MENDED
#define EITHER(slow, mended) mended
#else
#define EITHER(slow, mended) slow
#endif
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define G get_global_id(0)
#define L get_local_id(0)
#define SQUARE __attribute__((reqd_work_group_size(32, 32, 1)))
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)

// launch: --grid 8 --block 256 u8[32768] u8[32768]
// expect: narrow-access
kernel void copy_bytes(global EITHER(uchar, uint4) *out, global const EITHER(uchar, uint4) *in) {
    out[G] = in[G]; // here
}

// launch: --grid 8 --block 256 f16[16384] f16[16384]
// expect: narrow-access
kernel void scale_halves(global EITHER(half, half8) *out, global const EITHER(half, half8) *in) {
    out[G] = in[G] * (half)3; // here
}

// launch: --grid 8 --block 256 f32[8192] f32[8192]
// expect: narrow-access
kernel void copy_floats(global EITHER(float, float4) *out, global const EITHER(float, float4) *in) {
    out[G] = in[G]; // here
}

// launch: --grid 4 --block 256 f32[16384] f32[16384]
// expect: narrow-access
kernel void add_floats(global EITHER(float, float4) *out, global const EITHER(float, float4) *in) {
    for (uint turn = 0; turn < 4; turn++)
        out[G + 1024 * turn] += in[G + 1024 * turn]; // here
}

// launch: --grid 8 --block 256 f32[2048] f32[65536]
// expect: uncoalesced
kernel void strided_read(global float *out, global const float *in) {
    out[G] = in[G * EITHER(32, 1)]; // here
}

// launch: --grid 8 --block 256 f32[2048] f32[16384]
// expect: uncoalesced
kernel void one_field_of_structures(global float *masses, global const float *particles) {
    masses[G] = 2 * particles[EITHER(4 * G + 3, 3 * 2048 + G)]; // here
}

// launch: --grid 1 --block 256 f32[256] f32[65536] 256
// expect: uncoalesced
kernel void sum_of_each_row(global float *sums, global const float *matrix, uint size) {
    float sum = 0;
    for (uint k = 0; k < size; k++)
        sum += matrix[EITHER(G * size + k, k * size + G)]; // here
    sums[G] = sum;
}

// launch: --grid 4,4 --block 32,32 f32[16384] f32[16384]
// expect: uncoalesced
SQUARE kernel void naive_transpose(global float *out, global const float *in) {
    uint x = get_global_id(0), y = get_global_id(1);
#ifdef MENDED
    local float tile[32][33];
    tile[get_local_id(1)][L] = in[128 * y + x];
    SYNC;
    out[128 * (x - L + get_local_id(1)) + y - get_local_id(1) + L] = tile[L][get_local_id(1)];
#else
    out[128 * x + y] = in[128 * y + x]; // here
#endif
}

// launch: --grid 2,2 --block 32,32 f32[4096] f32[4096] f32[4096] 64
// expect: uncoalesced
SQUARE kernel void product_with_swapped_indices(global float *c, global const float *a, global const float *b, uint size) {
    uint row = get_global_id(EITHER(0, 1)), column = get_global_id(EITHER(1, 0));
    float sum = 0;
    for (uint k = 0; k < size; k++)
        sum += a[row * size + k] * b[k * size + column]; // here
    c[row * size + column] = sum;
}

// launch: --grid 4,4 --block 32,32 f32[16384] f32[16384]
// expect: bank-conflicts
SQUARE kernel void unpadded_transpose(global float *out, global const float *in) {
    local float tile[32][EITHER(32, 33)];
    uint x = get_global_id(0), y = get_global_id(1), row = get_local_id(1);
    tile[row][L] = in[128 * y + x];
    SYNC;
    out[128 * (x - L + row) + y - row + L] = tile[L][row]; // here
}

// launch: --grid 8 --block 256 f32[8] f32[2048]
// expect: bank-conflicts
kernel void strided_reduction(global float *out, global const float *in) {
    local float sums[256];
    sums[L] = in[G];
    for (uint step = 1; step < 256; step *= 2) {
        SYNC;
        uint distance = EITHER(step, 128 / step), own = EITHER(2 * step * L, L);
        if (L < 128 / step) sums[own] += sums[own + distance]; // here
    }
    if (L == 0) out[get_group_id(0)] = sums[0];
}

// launch: --grid 4 --block 256 u32[1024] u32[1024] 40
// expect: bank-conflicts
kernel void counters_of_each_item(global uint *out, global const uint *in, uint turns) {
    local uint counts[256 * 8];
    for (uint bin = 0; bin < 8; bin++) counts[EITHER(8 * L + bin, 256 * bin + L)] = 0;
    uint value = in[G];
    for (uint turn = 0; turn < turns; turn++, value += 3)
        counts[EITHER(8 * L + value % 8, 256 * (value % 8) + L)]++; // here
    out[G] = counts[EITHER(8 * L, L)];
}

// launch: --grid 2 --block 256 f32[32768] 20
// expect: spills
__attribute__((amdgpu_num_vgpr(EITHER(24, 128)))) kernel void too_few_registers(global float *data, uint turns) {
    float kept[48];
    _Pragma("unroll") for (uint k = 0; k < 48; k++) kept[k] = data[512 * k + G];
    for (uint turn = 0; turn < turns; turn++)
        _Pragma("unroll") for (uint k = 0; k < 48; k++) kept[k] = kept[k] * 0.5f + kept[(k + 7) % 48];
    _Pragma("unroll") for (uint k = 0; k < 48; k++) data[512 * k + G] = kept[k];
}

// launch: --grid 2 --block 64 u32[128] u32[128] 100
// expect: spills
kernel void private_table(global uint *out, global const uint *in, uint turns) {
#ifdef MENDED
    local uint tables[64 * 160];
#define TABLE(k) tables[64 * (k) + L]
#else
    uint table[160];
#define TABLE(k) table[k]
#endif
    for (uint k = 0; k < 160; k++) TABLE(k) = k;
    uint value = in[G];
    for (uint turn = 0; turn < turns; turn++) value += TABLE((value + turn) % 160)++;
    out[G] = value;
}

// launch: --grid 4 --block 256 f32[1024] 50
// expect: divergence
kernel void odd_and_even_items(global float *data, uint turns) {
    float value = data[G];
    if (EITHER(L, L / 64) % 2) { // here
        for (uint turn = 0; turn < turns; turn++) value = value * value + 0.25f;
    } else {
        for (uint turn = 0; turn < turns; turn++) value = (value + 1.5f) * 0.75f - value;
    }
    data[G] = value;
}

// launch: --grid 4 --block 256 u32[1024]
// expect: divergence
kernel void uneven_loops(global uint *data) {
    uint value = data[G], turns = EITHER(G % 64, G / 16) < 4 ? 400 : 10;
    _Pragma("nounroll") for (uint turn = 0; turn < turns; turn++) value = value * value + (value >> 3) + turn; // here
    data[G] = value;
}

// launch: --grid 8 --block 256 f32[8] f32[2048]
// expect: divergence
kernel void interleaved_reduction(global float *out, global const float *in) {
    local float sums[256];
    sums[L] = in[G];
    for (uint step = 1; step < 256; step *= 2) {
        SYNC;
        if (EITHER(L % (2 * step) == 0, L < 128 / step)) sums[L] += sums[L + EITHER(step, 128 / step)]; // here
    }
    if (L == 0) out[get_group_id(0)] = sums[0];
}

// launch: --grid 8 --block 64 f32[512]
// expect: low-occupancy
kernel void oversized_tile(global float *data) {
    local volatile float tile[EITHER(15000, 64)];
    tile[L] = data[G]; // here
    SYNC;
    data[G] = tile[63 - L];
}

// launch: --grid 4 --block 64 f32[65536] 4
// expect: low-occupancy
// not on: gfx1201, which has registers for six such waves
__attribute__((reqd_work_group_size(64, 1, 1))) kernel void many_accumulators(global float *data, uint turns) {
    enum { COUNT = EITHER(230, 24) };
    float kept[COUNT];
    _Pragma("unroll") for (uint k = 0; k < COUNT; k++) kept[k] = data[G] + k;
    for (uint turn = 0; turn < turns; turn++)
        _Pragma("unroll") for (uint k = 0; k < COUNT; k++) kept[k] = kept[k] * 0.5f + kept[(k + 7) % COUNT];
    float sum = 0;
    _Pragma("unroll") for (uint k = 0; k < COUNT; k++) sum += kept[k];
    data[G] = sum;
}

// launch: --grid 256 --block 8 f32[2048]
// mended: --grid 8 --block 256 f32[2048]
// expect: low-occupancy
kernel void tiny_work_groups(global float *data) {
    data[G] += 1;
}

// launch: --grid 2 --block 64 f32[20480] 20480
// mended: --grid 320 --block 64 f32[20480] 20480
// expect: small-grid
kernel void two_groups_do_it_all(global float *data, uint count) {
    for (uint i = G; i < count; i += get_global_size(0)) data[i] = 2 * data[i] + 1;
}

// launch: --grid 4,4 --block 16,16 f32[4096] f16[4096] f16[4096] 64
// mended: --grid 4,4 --block WAVE f32[4096] f16[4096] f16[4096] 64
// expect: no-matrix-unit
kernel void product_on_the_alus(global float *c, global const half *a, global const half *b, uint size) {
#ifdef MENDED
    // Both matrices have their rows along k.
    uint row = 16 * get_group_id(1) + L % 16, column = 16 * get_group_id(0) + L % 16;
#ifdef __gfx942__
    float4 sum = 0;
    for (uint k = 4 * (L / 16); k < size; k += 16)
        sum = __builtin_amdgcn_mfma_f32_16x16x16f16(*(global half4 *)&a[row * size + k], *(global half4 *)&b[column * size + k], sum, 0, 0, 0);
    c[row * size + column] = sum.x;
#else
    float8 sum = 0;
    for (uint k = 8 * (L / 16); k < size; k += 16)
        sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(*(global half8 *)&a[row * size + k], *(global half8 *)&b[column * size + k], sum);
    c[row * size + column] = sum.s0;
#endif
#else
    uint row = get_global_id(1), column = get_global_id(0);
    float sum = 0;
    for (uint k = 0; k < size; k++)
        sum += (float)a[row * size + k] * b[k * size + column]; // here
    c[row * size + column] = sum;
#endif
}

// launch: --grid 4,4 --block 16,16 f32[4096] f32[4096] f32[4096] 64
// expect: no-matrix-unit
kernel void tiled_product(global float *c, global const float *a, global const float *b, uint size) {
    local float left[16][16], right[16][16];
    uint row = get_global_id(1), column = get_global_id(0), y = get_local_id(1);
    float sum = 0;
    for (uint start = 0; start < size; start += 16) {
        left[y][L] = a[row * size + start + L];
        right[y][L] = b[(start + y) * size + column];
        SYNC;
        // The twin is no remedy: it has the same loads and as many flops, and is no product.
        for (uint k = 0; k < 16; k++) sum += EITHER(left[y][k] * right[k][L], sum * (left[y][k] - right[k][L])); // here
        SYNC;
    }
    c[row * size + column] = sum;
}
