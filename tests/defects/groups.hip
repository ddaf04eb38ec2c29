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

// The result's bank is still 1, so the move goes to a register that the kernel does not have.
// expect: illegal-instruction
kernel void bank_left_switched(int *out, int *) {
    int value;
    asm volatile("s_set_vgpr_msb 0x40\n" WHEN_MENDED("s_set_vgpr_msb 0x4000\n") "v_mov_b32 %0, 2" : "=v"(value)); // here
    out[96 * G + L] = value;
}

// With `scale_offset` the lane gives an index, and not bytes.
// expect: out-of-bounds
kernel void offset_scaled_twice(int *out, int *) {
    int index = 96 * G + L;
    asm volatile("global_store_b32 %0, %0, %1 scale_offset" ::"v"(EITHER(4 * index, index)), "s"(out)); // here
}
#endif
