// Half precision. PoCL can only load and store halves, so there each operation is done in float and rounded.
// That gives the same bits: a float has more than twice a half's digits.
#pragma OPENCL FP_CONTRACT OFF

#ifdef __AMDGCN__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half real;
typedef half2 real2;
#define ROUND(x) ((half)(x))
#else
typedef float real;
typedef float2 real2;
static float ROUND(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (private half *)&bits);
    return vload_half(0, (private half *)&bits);
}
#endif

// launch: --grid 2 --block 128 f16[256] f32[256] f16[256]=any f32[256]=-70000..70000
kernel void half_storage(global half *narrow, global float *wide, global const half *x, global const float *y) {
    size_t i = get_global_id(0);
    wide[i] = vload_half(i, x);
    vstore_half_rte(y[i], i, narrow);
}

// launch: --grid 2 --block 128 f16[2048] f16[256]=-60..60 f16[256]=0.25..9
kernel void half_arithmetic(global half *out, global const half *x, global const half *y) {
    size_t i = get_global_id(0);
    real a = vload_half(i, x), b = vload_half(i, y);
    real results[8] = {
        a + b, a - b, a * b, a < b ? -a : b, ROUND(a * b) + a, (short)a, ROUND((int)i * 37), ROUND(a * a) * 64,
    };
    for (int k = 0; k < 8; k++)
        vstore_half_rte((float)results[k], 8 * i + k, out);
}

// launch: --grid 2 --block 64 --within 2e-3 f16[128] f16[128]=-60..60 f16[128]=0.25..9
kernel void half_division(global half *out, global const half *x, global const half *y) {
    size_t i = get_global_id(0);
    real a = vload_half(i, x), b = vload_half(i, y);
    vstore_half_rte((float)(a / b), i, out);
}

// launch: --grid 2 --block 64 f16[256] f16[256]=-20..20 f16[256]=-20..20
kernel void half_pairs(global half *out, global const half *x, global const half *y) {
    size_t i = get_global_id(0);
    real2 a = (real2)((real)vload_half(2 * i, x), (real)vload_half(2 * i + 1, x));
    real2 b = (real2)((real)vload_half(2 * i, y), (real)vload_half(2 * i + 1, y));
    real2 product = a * b.yx;
    real2 sum = (real2)(ROUND(product.x), ROUND(product.y)) - a.xx;
    vstore_half2_rte((float2)(sum.x, sum.y), i, out);
}
