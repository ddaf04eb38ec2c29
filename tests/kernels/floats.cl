// Float and double operations whose results IEEE 754 fixes, so they are compared bit for bit.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// Adding zero hides the sign of a zero, which fmin and fmax may choose.
#define EXACT(T)                                                                   \
    size_t i = get_global_id(0);                                                   \
    T a = x[i], b = y[i];                                                          \
    out += 14 * i;                                                                 \
    out[0] = a + b;                                                                \
    out[1] = a - fabs(b);                                                          \
    out[2] = -a * b;                                                               \
    out[3] = fma(a, b, (T)0.375f);                                                 \
    out[4] = fmin(a, b) + 0;                                                       \
    out[5] = fmax(a, b) + 0;                                                       \
    out[6] = floor(a);                                                             \
    out[7] = ceil(a);                                                              \
    out[8] = trunc(a);                                                             \
    out[9] = rint(a);                                                              \
    out[10] = copysign(a, isnan(b) ? 1 : b);                                       \
    out[11] = (a < b) + 2 * (a >= b) + 4 * (a != b) + 8 * (a == b) + 16 * !(a > b); \
    out[12] = isnan(a) + 2 * isinf(a) + 4 * isfinite(b) + 8 * isnormal(b);         \
    out[13] = a > 0 ? a * 4 : b * (T)0.5f;

// launch: --grid 3 --block 128 f32[5376] f32[384]=any f32[384]=any
kernel void exact_floats(global float *out, global const float *x, global const float *y) { EXACT(float) }

// launch: --grid 3 --block 128 f64[5376] f64[384]=any f64[384]=any
kernel void exact_doubles(global double *out, global const double *x, global const double *y) { EXACT(double) }

// launch: --grid 4 --block 128 f64[1024] f64[512]=any f64[512]=any
kernel void divide_doubles(global double *out, global const double *x, global const double *y) {
    size_t i = get_global_id(0);
    out[2 * i] = x[i] / y[i];
    out[2 * i + 1] = sqrt(x[i]);
}

// OpenCL allows these an error of a few last places.
// launch: --grid 4 --block 128 --within 5e-7 f32[1536] f32[512]=any f32[512]=any
kernel void divide_floats(global float *out, global const float *x, global const float *y) {
    size_t i = get_global_id(0);
    out[3 * i] = x[i] / y[i];
    out[3 * i + 1] = sqrt(x[i]);
    out[3 * i + 2] = 1 / y[i];
}

// launch: --grid 2 --block 128 f32[1792] f64[1280] u64[256]=any
kernel void from_integers(global float *narrow, global double *wide, global const ulong *x) {
    size_t i = get_global_id(0);
    ulong a = x[i];
    narrow += 7 * i;
    narrow[0] = a;
    narrow[1] = (long)a;
    narrow[2] = (uint)a;
    narrow[3] = (int)a;
    narrow[4] = (uchar)(a >> 16);
    narrow[5] = (short)a;
    narrow[6] = (double)a * 1.1;
    wide += 5 * i;
    wide[0] = a;
    wide[1] = (long)a;
    wide[2] = (uint)a;
    wide[3] = (int)a;
    wide[4] = narrow[3];
}

// launch: --grid 2 --block 128 i64[2560] f32[256]=-30000..30000 f64[256]=-2e9..2e9
kernel void to_integers(global long *out, global const float *x, global const double *y) {
    size_t i = get_global_id(0);
    float a = x[i];
    double b = y[i];
    out += 10 * i;
    out[0] = (int)a;
    out[1] = (uint)fabs(a * 1e5f);
    out[2] = (long)(a * 1e12f);
    out[3] = (ulong)fabs(a * 5e14f);
    out[4] = (short)a;
    out[5] = convert_uchar_sat_rte(a * 0.015625f);
    out[6] = (int)b;
    out[7] = (uint)fabs(2 * b);
    out[8] = (long)(b * 1e9);
    out[9] = convert_int_rtn(a);
}
