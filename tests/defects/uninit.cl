// expect: uninitialized
#include "defects.h"

// launch: --grid 1 --block 64 i32[64] 60
kernel void decides_a_branch(global int *out, int count) {
    local int flags[64];
    if (L < EITHER(count, 64)) flags[L] = L & 1;
    SYNC;
    if (flags[63 - L]) out[L] = 1; // here
}

// launch: --grid 1 --block 64 i32[64] i32[64] 60
kernel void decides_an_address(global int *out, global const int *in, int count) {
    local int index[64];
    if (L < EITHER(count, 64)) index[L] = L;
    SYNC;
    out[L] = in[index[63 - L] & 63]; // here
}

// launch: --grid 1 --block 64 f32[64] 90
kernel void private_array(global float *out, int count) {
    float values[100];
    for (int i = 0; i < EITHER(count, count + 10); i++) values[i] = i;
    out[L] = values[36 + L] + 1; // here
}

// launch: --grid 1 --block 64 f32[64] 60
kernel void chooses_between_inline_floats(global float *out, int count) {
    local int keeps[64];
    if (L < EITHER(count, 64)) keeps[L] = L & 1;
    SYNC;
    out[L] = keeps[63 - L] ? 1.0f : 0.0f; // here
}

__attribute__((noinline)) static int sum_of_table(int filled) {
    volatile int table[8];
    for (int i = 0; i < filled; i++) table[i] = i;
    return table[7] + 1;
}

// The second call finds the first one's numbers on the stack.
// launch: --grid 1 --block 64 i32[64] 7
kernel void left_by_an_earlier_call(global int *out, int filled) {
    int first = sum_of_table(filled + 1);
    out[L] = first + sum_of_table(EITHER(filled, filled + 1)); // here
}

// Unoptimised code has used the register for something else before.
// levels: O1 O2 O3
// launch: --grid 1 --block 64 i32[64]
kernel void register_never_set(global int *out) {
    int value;
    __asm__ volatile(WHEN_MENDED("v_mov_b32 %0, 1") "" : "=v"(value));
    out[L] = value + 1; // here
}

// levels: O1 O2 O3
// launch: --grid 1 --block 64 i32[64]
kernel void register_cleared_by_itself(global int *out) {
    int value;
    __asm__ volatile(EITHER("v_xor_b32 %0, %0, %1", "v_xor_b32 %0, %0, %0") : "=&v"(value) : "v"(L));
    out[L] = value + 1; // here
}

// launch: --grid 1 --block 64 i32[1]
kernel void counter_not_cleared(global int *out) {
    local int count;
    WHEN_MENDED(if (L == 0) count = 0);
    SYNC;
    atomic_inc(&count);
    SYNC;
    if (L == 0) *out = count; // here
}

// launch: --grid 1 --block 32 i32[32] 30
kernel void through_a_shuffle(global int *out, int count) {
    local int tile[32];
    if (L < count) tile[L] = L;
    SYNC;
    int other = __builtin_amdgcn_ds_bpermute(4 * EITHER(31 - L, L % count), tile[L]);
    out[L] = other * 3; // here
}

// launch: --grid 1 --block 64 i32[64]
kernel void one_byte_short(global int *out) {
    local int words[64];
    for (int byte = 0; byte < EITHER(3, 4); byte++) ((volatile local char *)words)[4 * L + byte] = byte;
    SYNC;
    out[L] = (words[63 - L] >> 20) + 1; // here
}

// launch: --grid 1 --block 64 f32[64] 60
kernel void masked_by_zero(global float *out, int count) {
    local float tile[64];
    if (L < count) tile[L] = L;
    SYNC;
    float value = *(volatile local float *)&tile[L];
    out[L] = EITHER(value * (L < count), L < count ? value + 1 : 0); // here
}

// Half of a register is loaded, and the compiler uses all of it as a mask that does not matter there.
// launch: --grid 1 --block 64 u8[128] u32[4096] u32[64]
// expect: nothing
kernel void half_a_mask(global const ushort *in, global const uint *table, global uint *out) {
    uint word;
    __asm__ volatile("" : "=v"(word));
    __asm__ volatile("v_bfi_b32 %0, %1, %2, -1" : "=v"(word) : "v"(word << 16 | in[L]), "v"(0xffffff00));
    out[L] = table[word >> 20];
}

typedef struct {
    char tag;
    short bits;
    double value;
} Padded;

// launch: --grid 1 --block 64 f64[128] f32[256] i32[64]
// expect: nothing
kernel void padding_is_copied(global Padded *out, global float3 *points, global int *tags) {
    local Padded stage[64];
    local float corners[256];
    stage[L].tag = L, stage[L].bits = 1, stage[L].value = L;
    for (int axis = 0; axis < 3; axis++) corners[4 * L + axis] = L;
    SYNC;
    Padded copy = stage[63 - L];
    out[L] = copy;
    tags[L] = copy.bits == 1 ? copy.tag + 1 : 0;
    float4 corner = vload4(63 - L, corners) * 2;
    vstore3(corner.xyz, L, (global float *)points);
}
