// expect: deadlock
#include "defects.h"

// launch: --grid 2 --block 64 i32[2] i32[128]
kernel void each_waits_first(global int *flags, global int *tries) {
    int count = 0;
    WHEN_MENDED(STORE(flags + G, 1, RELEASE, DEVICE));
    while (!LOAD(flags + 1 - G, ACQUIRE, DEVICE)) count++; // here
    STORE(flags + G, 1, RELEASE, DEVICE);
    tries[64 * G + L] = count;
}

// launch: --grid 1 --block 128 i32[1]
kernel void flag_behind_a_barrier(global int *out) {
    volatile local int flag;
    if (L == 0) flag = 0;
    SYNC;
    WHEN_MENDED(if (L == 64) flag = 1);
    if (L < 64) while (!flag) {} // here
    SYNC;
    if (L == 64) *out = flag = 1;
}

// levels: O1 O2 O3
// launch: --grid 4000 --block 1024 i32[1]
// mended: --grid 4 --block 1024 i32[1]
__attribute__((amdgpu_flat_work_group_size(1, 1024)))
kernel void too_many_for_a_grid_barrier(global int *count) {
    if (L != 0) return;
    ADD(count, 1, RELEASE, DEVICE);
    while (LOAD(count, ACQUIRE, DEVICE) < get_num_groups(0)) __builtin_amdgcn_s_sleep(1); // here
}

// launch: --grid 2 --block 64 i32[1] i32[1]
kernel void lock_never_given_back(global int *lock, global int *total) {
    if (L != 0) return;
    while (atomic_cmpxchg(lock, 0, 1)) {} // here
    atomic_inc(total);
    WHEN_MENDED(atomic_xchg(lock, 0));
}

// launch: --grid 1 --block 64 i32[64]
kernel void list_with_a_cycle(global const volatile int *next) {
    for (int node = L; node != EITHER(-1, 0);) node = next[node]; // here
}

// A long computation that touches no memory is no hang.
// levels: O1 O2 O3
// launch: --grid 1 --block 32 u32[32] 200000
// expect: nothing
kernel void merely_slow(global uint *out, int rounds) {
    uint state = L;
    for (int round = 0; round < rounds; round++) state = state * 5 + (state >> 7);
    out[L] = state;
}
