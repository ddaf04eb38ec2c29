// expect: nan
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#include "defects.h"

// The buffers and `zero` hold zeros, which the compiler does not know.
#define INF (1 / zero)
#define QUIET_NAN __builtin_nanf("")
#define NAN_OF(x) ((x) * INF)

// launch: --check nan --grid 2 --block 64 f32[128] f32[128] 0
kernel void mean_of_nothing(global float *out, global float *sums, float count) {
    float mean = sums[G * 64 + L] / EITHER(count, max(count, 1.0f)); // here
    out[G * 64 + L] = mean * 2 + 1;
}

// launch: --strict --grid 1 --block 64 f64[64] f64[64]
kernel void root_of_a_negative_double(global double *out, global double *in) {
    double variance = in[L] - EITHER(L, -L);
    double scale = __builtin_amdgcn_rsq(variance); // here
    out[L] = -scale;
}

// launch: --strict --grid 1 --block 64 f32[64] f32[64] 0
kernel void mask_that_multiplies(global float *out, global float *in, float zero) {
    float value = L < 60 ? in[L] : INF;
    float mask = in[L] + (L < 60);
    float product = value * mask; // here
    out[L] = EITHER(product, mask != 0 ? product : 0);
}

// launch: --strict --grid 1 --block 64 f32[128] f32[128] 0
kernel void upper_of_two_floats(global float2 *out, global float2 *in, float zero) {
    float2 value = in[L] + (float2)(1, EITHER(INF, 1));
    float2 shifted = value - INF; // here
    out[L] = shifted * shifted;
}

// launch: --strict --grid 1 --block 64 f16[128] f16[128] 0
kernel void upper_of_two_halves(global half2 *out, global half2 *in, float zero) {
    half2 product = in[L] * (half2)(1, INF); // here
    half2 sum = product + in[63 - L];
    out[L] = EITHER(sum, sum.xx);
}

// launch: --strict --grid 1 --block 64 f16[64] f32[64] 0
kernel void stored_as_half(global half *out, global float *in, float zero) {
    half value = NAN_OF(in[L]); // here
    out[L] = EITHER(value, __builtin_fmaxf16(value, 1));
}

// launch: --strict --grid 1 --block 64 u16[64] f32[64] 0
kernel void stored_as_bf16(global __bf16 *out, global float *in, float zero) {
    float value = NAN_OF(in[L]); // here
    out[L] = EITHER(value, value != value ? 0 : value);
}

// launch: --strict --grid 1 --block 64 f32[64] f32[64] 0
kernel void from_another_lane(global float *out, global float *in, float zero) {
    float value = in[L] * (L == 5 ? INF : 1); // here
    int permuted = __builtin_amdgcn_ds_bpermute(4 * (L ^ 8), as_int(value));
    int swapped = __builtin_amdgcn_update_dpp(0, permuted, 0xb1, 15, 15, false);
    out[L] = as_float(__builtin_amdgcn_readlane(swapped, EITHER(12, 13)));
}

// launch: --strict --grid 1 --block 256 f32[1] f32[256] 0
kernel void from_another_wave(global float *out, global float *in, float zero) {
    local float parts[256];
    parts[L] = in[L] * (L == 200 ? INF : 1); // here
    SYNC;
    WHEN_MENDED(if (L == 0) parts[200] = 0;)
    for (int gap = 128; gap > 0; gap /= 2) {
        SYNC;
        if (L < gap) parts[L] += parts[L + gap];
    }
    if (L == 0) *out = parts[0];
}

// launch: --strict --grid 1 --block 64 f32[64] f32[64] 0 3
// mended: --strict --grid 1 --block 64 f32[64] f32[64] 0 2
kernel void through_the_stack(global float *out, global float *in, float zero, int chosen) {
    volatile float values[4] = {0};
    values[3] = NAN_OF(in[L]); // here
    out[L] = values[chosen];
}

// launch: --strict --grid 1 --block 64 f32[1] f32[64] 0
kernel void exchanged_atomically(global int *out, global float *in, float zero) {
    float value = EITHER(NAN_OF(in[L]), in[L]); // here
    SWAP(out, as_int(value), RELAXED, DEVICE);
}

// launch: --strict --grid 1 --block 64 f32[64] f32[64] 0.5
// mended: --strict --grid 1 --block 64 f32[64] f32[64] 2
// levels: O2
kernel void outside_the_domain(global float *out, global float *in, float exponent) {
    float base = in[L] - L;
    out[L] = (base < 0) & (exponent != __builtin_truncf(exponent)) ? QUIET_NAN : base * exponent; // here
}

// launch: --strict --grid 1 --block 64 f32[64] f32[64] 0
// levels: O2
kernel void replaced_by_a_constant(global float *out, global float *in, float zero) {
    float value = NAN_OF(in[L]); // here
    out[L] = (value >= 0) & (zero < 1) ? 1 : EITHER(QUIET_NAN, 0);
}

#if __gfx90a__ || __gfx942__
// launch: --strict --grid 1 --block 64 f32[256] f32[64] 0
kernel void in_a_matrix_product(global float4 *out, global float *in, float zero) {
    float weight = L == 37 ? EITHER(INF, 1) : 1;
    float4 sums = __builtin_amdgcn_mfma_f32_16x16x4f32(in[L], weight, (float4)0, 0, 0, 0); // here
    out[L] = __builtin_amdgcn_mfma_f32_16x16x4f32(in[L], in[L], sums, 0, 0, 0);
}

// launch: --strict --grid 1 --block 64 f32[256] f32[64] 0
kernel void into_a_matrix_product(global float4 *out, global float *in, float zero) {
    float weight = in[L] * (L == 37 ? INF : 1); // here
    float4 sums = __builtin_amdgcn_mfma_f32_16x16x4f32(in[L], weight, (float4)0, 0, 0, 0);
    // Lane 37 has a factor of column 5.
    if (L % 16 == EITHER(5, 6)) out[L] = sums;
}
#endif

#if __gfx1100__
// launch: --strict --grid 1 --block 32 f32[256] f16[512] 0
kernel void in_a_wave_matrix_product(global float8 *out, global half16 *in, float zero) {
    half16 weights = 1;
    weights.s9 = L % 16 == 3 ? EITHER(INF, 1) : 1;
    out[L] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(in[L], weights, (float8)0); // here
}
#endif

// launch: --strict --grid 1 --block 64 f32[64] f32[64] 0 0x7fc00000
// expect: nothing
kernel void nan_in_the_input(volatile global float *out, volatile global float *in, float zero, int nan_bits) {
    in[L] = as_float(nan_bits);
    float value = in[L];
    out[L] = value * 2 + __builtin_fminf(NAN_OF(zero), 1);
    out[L] = (value != value) | (zero > 1) ? QUIET_NAN : zero;
    out[L] = zero < 1 ? value : 1;
}

// launch: --strict --grid 1 --block 64 f32[64] 60
// expect: nothing
kernel void nan_as_padding(global float *out, int count) {
    out[L] = L < count ? 1 : QUIET_NAN;
}

// launch: --strict --grid 1 --block 64 f32[128] f32[64] 0
// expect: nothing
kernel void divisions_that_pass_through_nan(global float *out, global float *in, float zero) {
    out[L] = (in[L] + 1) / zero;
    out[L + 64] = (double)(in[L] + 1) / (double)INF;
}

// launch: --strict --grid 1 --block 64 i32[128] f32[64] 0
// expect: nothing
kernel void nan_that_is_only_tested(global int *out, global float *in, float zero) {
    float value = NAN_OF(in[L]);
    out[L] = value != value ? -1 : 0;
    out[L + 64] = as_uint(value) >> 23;
}

// launch: --grid 1 --block 64 f32[64] f32[64] 0
// expect: nothing
kernel void nan_without_strict(global float *out, global float *in, float zero) {
    out[L] = NAN_OF(in[L]);
}
