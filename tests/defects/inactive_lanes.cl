// languages: OpenCL HIP
// launch: --check all,inactive-lanes --grid 1 --block 64 i32[64] 1
#include "defects.h"
// The mended kernels shuffle before the branch, where all lanes are on. `KEEP` stops the compiler from moving that.
#define KEEP(value) __asm__ volatile("" : "+v"(value))
#define WHEN(condition, shuffle, use) \
    int own = data[L] + L; \
    WHEN_MENDED(int got = shuffle; KEEP(got);) \
    if (condition) { EITHER(int got = shuffle;, ) use; }
#define FROM(lane) __builtin_amdgcn_ds_bpermute(4 * (lane), own)

// expect: inactive-lane
kernel void stores_it(global int *data, int one) {
    WHEN(L & one, FROM(L ^ 1), data[L] = got); // here
}

// expect: inactive-lane
kernel void branches_on_it(global int *data, int one) {
    WHEN(L % 32 < 16 * one, FROM(L + 8), if (got > 3) data[L] = 1); // here
}

// expect: inactive-lane
kernel void swizzles_an_index(global int *data, int one) {
    WHEN(L & one, __builtin_amdgcn_ds_swizzle(own, 0x041f), data[L] = data[got & 62]); // here
}

// expect: inactive-lane
kernel void adds_with_dpp(global int *data, int one) {
    WHEN(L & one, own + __builtin_amdgcn_update_dpp(0, own, 0xb1, 15, 15, 1), data[L] = got); // here
}

// expect: inactive-lane
kernel void reads_one_lane(global int *data, int one) {
    WHEN(L & one, __builtin_amdgcn_readlane(own, 4), data[L] = got); // here
}

// expect: inactive-lane
kernel void nobody_sends(global int *data, int one) {
    WHEN(L & one, __builtin_amdgcn_ds_permute(4 * (L ^ 1), own), data[L] = got); // here
}

#if __gfx1030__ || __gfx1100__ || __gfx1201__
// expect: inactive-lane
kernel void other_row(global int *data, int one) {
    WHEN(L & 16 * one, __builtin_amdgcn_permlanex16(0, own, 0x76543210, 0xfedcba98, 0, 1), data[L] = got); // here
}
#endif

// expect: inactive-lane
// launch: --check all,inactive-lanes --grid 1 --block 24 i32[64] 1
kernel void sum_of_a_partial_wave(global int *data, int one) {
    local int total;
    int own = data[L] + one;
    for (int step = 16; step > 0; step /= 2) {
        int got = FROM(L + step);
        own += EITHER(got, L + step < 24 ? got : 0);
    }
    if (L == 0) total = own;
    SYNC;
    data[L] = total; // here
}

// expect: nothing
kernel void thrown_away(global int *data, int one) {
    int own = data[L] + L;
    if (L % 32 < 16 * one) {
        int got = FROM(L + 8);
        int mask = -(L % 32 < 8);
        KEEP(mask);
        data[L] = (L % 32 < 8 ? got : own) + (got & mask);
    }
}

// DPP gives the first lane of a row zero by design.
// expect: nothing
kernel void edge_of_a_row(global int *data, int one) {
    int own = data[L] + L;
    if (L % 16 < 8 * one) data[L] = __builtin_amdgcn_update_dpp(0, own, 0x111, 15, 15, 1);
}

// The compiler sums the active lanes before one of them adds, and unoptimised code spills EXEC to lanes.
// expect: nothing
kernel void compilers_own_shuffles(global int *data, int one) {
    local int total;
    if (L == 0) total = 0;
    SYNC;
    if (L % 3 == one) {
        if (L > 20 * one) data[L] = ADD(&total, L, RELAXED, GROUP) >= 0;
    }
}

// Only the strict check looks for this.
// expect: nothing
// launch: --grid 1 --block 64 i32[64] 1
kernel void not_asked_for(global int *data, int one) {
    int own = data[L] + L;
    if (L & one) data[L] = FROM(L ^ 1);
}
