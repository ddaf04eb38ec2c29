// expect: out-of-bounds
#include "defects.h"

// launch: --grid 2 --block 64 f32[100] 100
kernel void one_too_many(global float *out, int count) {
    if (64 * G + L < count + EITHER(1, 0)) out[64 * G + L] = 1; // here
}

// launch: --grid 1 --block 64 i32[64] i32[64]
kernel void before_the_start(global int *out, global const int *in) {
    out[L] = in[EITHER(L - 1, max(L - 1, 0))]; // here
}

// launch: --grid 1 --block 64 i32[64] u8[255]
kernel void across_the_end(global int *out, global const int *in) {
    if (L < EITHER(64, 63)) out[L] = in[L]; // here
}

// launch: --grid 1 --block 64 i32[64] 33554432
kernel void index_overflows(global int *out, int stride) {
    out[EITHER(L * stride, L)] = 1; // here
}

// launch: --grid 1 --block 64 i32[64] 1
kernel void past_lds(global int *out, int shift) {
    local int tile[64];
    tile[L] = L;
    SYNC;
    out[L] = tile[EITHER(L + shift, (L + shift) % 64)]; // here
}

// launch: --grid 1 --block 64 i32[64] 5000
// expect: stack-overflow
kernel void past_the_stack(global int *out, int index) {
    volatile int values[100];
    values[EITHER(index, index % 100)] = L; // here
    out[L] = 1;
}
