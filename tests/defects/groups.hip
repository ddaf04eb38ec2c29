// launch: --grid 4 --block 96 i32[384] i32[384]
#include "defects.h"

#if __gfx1250__
#define WAVE_NUMBER (__builtin_amdgcn_readfirstlane(L) / 32)
#define CLUSTERS_OF(n) __attribute__((cluster_dims(n)))
#define CLUSTER_SYNC FENCE(RELEASE, "cluster"), __builtin_amdgcn_s_cluster_barrier(), FENCE(ACQUIRE, "cluster")

// Waves 0 and 1 meet at a named barrier, and wave 2 takes no part.
// expect: race
kernel void named_barrier_without_its_wait(int *out, int *) {
    local __amdgpu_named_workgroup_barrier_t pair;
    local int tile[64];
    if (WAVE_NUMBER == 2) return;
    __builtin_amdgcn_s_barrier_join(&pair);
    tile[L] = 0;
    SYNC;
    tile[L] = L + 1; // here
    FENCE(RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier_signal_var(&pair, 2);
    WHEN_MENDED(__builtin_amdgcn_s_barrier_wait(1));
    FENCE(ACQUIRE, "workgroup");
    out[96 * G + L] = tile[63 - L]; // here
}

// expect: deadlock
kernel void named_barrier_with_a_member_too_many(int *out, int *) {
    local __amdgpu_named_workgroup_barrier_t pair;
    if (WAVE_NUMBER == 2) return;
    __builtin_amdgcn_s_barrier_join(&pair);
    __builtin_amdgcn_s_barrier_signal_var(&pair, EITHER(3, 2));
    __builtin_amdgcn_s_barrier_wait(1); // here
    out[96 * G + L] = L;
}

// expect: race
CLUSTERS_OF(2)
kernel void work_group_barrier_for_a_cluster(int *out, int *shared) {
    shared[96 * G + L] = L + 1; // here
    EITHER(SYNC, CLUSTER_SYNC);
    out[96 * G + L] = shared[96 * (G ^ 1) + L]; // here
}

// expect: race
CLUSTERS_OF(2)
kernel void neighbour_in_another_cluster(int *out, int *shared) {
    shared[96 * G + L] = L + 1; // here
    CLUSTER_SYNC;
    out[96 * G + L] = shared[96 * (G ^ EITHER(2, 1)) + L]; // here
}

// Both waves signal both barriers, but the second tile is written after the first signal.
// expect: race
kernel void wait_at_the_earlier_named_barrier(int *out, int *) {
    local __amdgpu_named_workgroup_barrier_t early, late;
    local int tile[32];
    if (WAVE_NUMBER == 1) __builtin_amdgcn_s_barrier_join(EITHER(&early, &late));
    tile[L % 32] = 0;
    SYNC;
    if (WAVE_NUMBER == 0) {
        __builtin_amdgcn_s_barrier_signal_var(&early, 1);
        tile[L] = L + 1; // here
        FENCE(RELEASE, "workgroup");
        __builtin_amdgcn_s_barrier_signal_var(&late, 1);
    } else if (WAVE_NUMBER == 1) {
        __builtin_amdgcn_s_barrier_wait(1);
        FENCE(ACQUIRE, "workgroup");
        out[96 * G + L] = tile[L - 32]; // here
    }
}

#define SIGNAL_CLUSTER SYNC; if (WAVE_NUMBER == 0) __builtin_amdgcn_s_barrier_signal(-3)
#define WAIT_FOR_CLUSTER __builtin_amdgcn_s_barrier_wait(-3)

// expect: race
CLUSTERS_OF(2)
kernel void store_between_signal_and_wait(int *out, int *shared) {
    WHEN_MENDED(shared[96 * G + L] = L + 1; FENCE(RELEASE, "cluster"));
    SIGNAL_CLUSTER;
    EITHER(shared[96 * G + L] = L + 1; FENCE(RELEASE, "cluster"), ); // here
    WAIT_FOR_CLUSTER;
    FENCE(ACQUIRE, "cluster");
    out[96 * G + L] = shared[96 * (G ^ 1) + L]; // here
}

// The first wave can end two rounds before the others, which wait for the first, have their next turn.
// expect: nothing
CLUSTERS_OF(2)
kernel void cluster_signalled_before_the_group_meets(int *out, int *) {
    for (int round = 0; round < 8; round++) {
        if (WAVE_NUMBER == 0) __builtin_amdgcn_s_barrier_signal(-3);
        SYNC;
        WAIT_FOR_CLUSTER;
    }
    out[96 * G + L] = L;
}

// expect: deadlock
CLUSTERS_OF(2)
kernel void cluster_barrier_that_one_group_only_waits_for(int *out, int *) {
    if (WAVE_NUMBER == 0 && EITHER(G % 2, true)) __builtin_amdgcn_s_barrier_signal(-3);
    WAIT_FOR_CLUSTER; // here
    out[96 * G + L] = L;
}

// expect: illegal-instruction
CLUSTERS_OF(4)
kernel void multicast_mask_of_a_smaller_cluster(int *out, int *in) {
    auto *source = (__attribute__((address_space(1))) int *)(in + L);
    out[96 * G + L] = __builtin_amdgcn_cluster_load_b32(source, 0, EITHER(3, 15)); // here
}

// The result's bank is still 1, so the move goes to a register that the kernel does not have.
// expect: illegal-instruction
kernel void bank_left_switched(int *out, int *) {
    int value;
    asm volatile("s_set_vgpr_msb 0x40\n" WHEN_MENDED("s_set_vgpr_msb 0x4000\n") "v_mov_b32 %0, 2" : "=v"(value)); // here
    out[96 * G + L] = value;
}

// With `scale_offset` the lane gives an index, and not bytes.
// levels: O2
// expect: out-of-bounds
kernel void offset_scaled_twice(int *out, int *) {
    int index = 96 * G + L;
    asm volatile("global_store_b32 %0, %0, %1 scale_offset" ::"v"(EITHER(4 * index, index)), "s"(out)); // here
}
#endif
