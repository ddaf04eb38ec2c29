// expect: barrier-divergence
#include "defects.h"

// launch: --grid 1 --block 64 i32[64]
kernel void odd_lanes_only(global int *out) {
    if (EITHER(L % 2, out[0] == 0)) SYNC; // here
    SYNC;
    out[L] = 0;
}

// launch: --grid 1 --block 128 i32[128] 200
kernel void uneven_trips(global int *out, int count) {
    for (int i = EITHER(L, 0); i < count; i += 128) {
        out[L] += i;
        SYNC; // here
    }
    SYNC;
}

// launch: --grid 1 --block 128 i32[128]
kernel void whole_wave_skips(global int *out) {
    local int tile[128];
    if (EITHER(L >= 64, true)) SYNC; // here
    tile[L] = L;
    SYNC; // here
    out[L] = tile[127 - L];
}

// launch: --grid 1 --block 128 i32[128] 100
// expect: nothing
kernel void lanes_leave_early(global int *out, int count) {
    local int tile[128];
    if (L >= count) return;
    tile[L] = L;
    SYNC;
    out[L] = tile[count - 1 - L];
    SYNC;
}

#if __gfx1201__ || __gfx1250__
// launch: --grid 1 --block 128 i32[128]
// expect: deadlock
kernel void first_round_waits_for_no_signal(global int *out) {
    WHEN_MENDED(__builtin_amdgcn_s_barrier_signal(-1));
    for (int round = 0; round < 3; round++) {
        __builtin_amdgcn_s_barrier_wait(-1); // here
        out[L] += round;
        if (round < 2) __builtin_amdgcn_s_barrier_signal(-1);
    }
}

// launch: --grid 1 --block 128 i32[128]
// expect: barrier-divergence
kernel void whole_barrier_after_a_signal(global int *out) {
    __builtin_amdgcn_s_barrier_signal(-1);
    out[L] = L;
    WHEN_MENDED(__builtin_amdgcn_s_barrier_wait(-1));
    SYNC; // here
}
#endif
