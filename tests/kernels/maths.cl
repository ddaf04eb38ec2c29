// libclc's maths against PoCL's own. Both are only near the true value, so each has a tolerance.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define EACH(...)                                  \
    size_t i = get_global_id(0);                   \
    __typeof__(x[0] + 0) a = x[i], b = y[i];       \
    __typeof__(a) results[] = {__VA_ARGS__};       \
    int count = sizeof results / sizeof a;         \
    for (int k = 0; k < count; k++)                \
        out[count * i + k] = results[k];

// launch: --grid 2 --block 64 --within 4e-6 f32[896] f32[128]=-40..40 f32[128]=-1..1
// launch: --grid 2 --block 64 --within 4e-6 f32[896] f32[128]=-1e9..1e9 f32[128]=-1..1
kernel void trigonometry(global float *out, global const float *x, global const float *y) {
    EACH(sin(a), cos(a), tan(b), asin(b), acos(b), atan(a), atan2(a, b))
}

// launch: --grid 2 --block 64 --within 4e-6 f32[1280] f32[128]=-12..12 f32[128]=0.01..90
kernel void exponentials(global float *out, global const float *x, global const float *y) {
    EACH(exp(a), exp2(a), expm1(a), log(b), log2(b), log1p(b), pow(b, a), tanh(a), cbrt(a), erf(a / 4))
}

// launch: --grid 2 --block 64 --within 1e-6 f32[896] f32[128]=-500..500 f32[128]=0.5..9
kernel void float_parts(global float *out, global const float *x, global const float *y) {
    int exponent;
    float whole;
    EACH(fmod(a, b), ldexp(a, (int)b), frexp(a, &exponent), fract(a, &whole), round(a), hypot(a, b), rsqrt(b))
    out[count * i + 2] += exponent;
}

// launch: --grid 2 --block 64 --within 1e-14 f64[1024] f64[128]=-30..30 f64[128]=0.01..90
kernel void double_maths(global double *out, global const double *x, global const double *y) {
    EACH(sin(a), cos(a * 1e12), exp(a), log(b), pow(b, a), atan2(a, b), cbrt(a), rsqrt(b))
}

// launch: --grid 2 --block 64 --within 1e-3 f32[768] f32[128]=-3..3 f32[128]=0.1..20
kernel void native_maths(global float *out, global const float *x, global const float *y) {
    EACH(native_sin(a), native_cos(a), native_exp(a), native_log(b), native_rsqrt(b), native_divide(a, b))
}
