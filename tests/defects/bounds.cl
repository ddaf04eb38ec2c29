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

#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable
__attribute__((noinline)) static int small_job(int seed) { return seed + 1; }
__attribute__((noinline)) static int large_job(int seed) {
    volatile int table[512];
    table[seed] = seed; // here
    return 1;
}

// HIP gives a kernel that calls through a pointer 1 KiB of stack, and this callee needs two.
// launch: --grid 1 --block 64 i32[64] 1
// mended: --grid 1 --block 64 --stack 4096 i32[64] 1
// expect: stack-overflow
kernel void past_the_default_stack(global int *out, int is_large) {
    volatile ulong job = is_large ? (ulong)large_job : (ulong)small_job;
    out[L] = ((__typeof__(&small_job))job)(400 + L);
}

constant int squares[8] = {0, 1, 4, 9, 16, 25, 36, 49}, primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};

// launch: --grid 1 --block 64 i32[64] 9
kernel void scattered_past_a_constant(global int *out, int count) {
    out[L] = primes[L % 8];
    out[L] += squares[L * 5 % EITHER(count, 8)]; // here
}

// launch: --grid 1 --block 64 i32[64] 9
kernel void loop_past_a_constant(global int *out, int count) {
    int sum = primes[L % 8];
    for (int i = 0; i < count - EITHER(0, 1); i++) sum = sum * 3 + squares[i]; // here
    out[L] = sum;
}

// launch: --grid 1 --block 64 i32[64] 1
// expect: nothing
kernel void either_constant(global int *out, int first) {
    constant int *table = squares;
    for (int round = 0; round < 2 * first; round++) {
        out[L] += table[L * 3 % 8] + squares[L % 8 + first - 1];
        if (L % 3 == round) table = primes, out[L] += 1;
    }
    for (int i = first; i <= 8 * first; i++) out[L] += primes[i - 1] + squares[8 - i];
}

// With its constant folded in, each address starts from the other table.
// launch: --grid 1 --block 64 i32[64] i32[64] 8
// expect: nothing
kernel void second_half_of_two_tables(global int *out, global int *more, long eight) {
    out[L] = primes[L % 8 + eight - 8];
    more[L] = squares[L % 8 + eight - 8];
}
