// Atomics, used so that the result does not depend on their order.
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define COMBINE(space, slots, value)                     \
    atomic_add(&slots[0], value);                        \
    atomic_sub(&slots[1], value);                        \
    atomic_max(&slots[2], value >> 1);                   \
    atomic_min(&slots[3], value | 64);                   \
    atomic_max((space int *)&slots[4], (int)value);      \
    atomic_min((space int *)&slots[5], (int)value / 2);  \
    atomic_and(&slots[6], value | 0xf0f0f0f0);           \
    atomic_or(&slots[7], value & 0x12481248);            \
    atomic_xor(&slots[8], value);                        \
    atomic_inc(&slots[9]);                               \
    atomic_dec(&slots[10]);

// launch: --grid 5 --block 100 u32[88]=any u32[500]=any
kernel void global_atomics(global uint *out, global const uint *in) {
    uint value = in[get_global_id(0)];
    // With one address for all lanes, the compiler combines the values across the wave first.
    COMBINE(global, out, value)
    out += 11 * (1 + value % 7);
    COMBINE(global, out, value)
}

// launch: --grid 3 --block 160 u32[132]=any u32[480]=any
kernel void local_atomics(global uint *out, global const uint *in) {
    local uint slots[44];
    uint own = get_local_id(0), value = in[get_global_id(0)];
    out += 44 * get_group_id(0);
    if (own < 44)
        slots[own] = out[own];
    barrier(CLK_LOCAL_MEM_FENCE);
    COMBINE(local, slots, value)
    local uint *chosen = slots + 11 * (1 + value % 3);
    COMBINE(local, chosen, value)
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own < 44)
        out[own] = slots[own];
}

// launch: --grid 3 --block 96 u64[16]=any u64[288]=any
kernel void wide_atomics(global ulong *out, global const ulong *in) {
    local ulong sum;
    ulong value = in[get_global_id(0)];
    if (get_local_id(0) == 0)
        sum = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atom_add(&sum, value);
    atom_add(&out[1 + value % 5], value);
    atom_xor(&out[6 + value % 5], value);
    atom_max(&out[11 + value % 5], value / 3);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 95)
        atom_sub(&out[0], sum);
}

// Each work-item draws a ticket and marks it, so every mark is set once.
// launch: --grid 4 --block 72 u32[288] u32[1] u32[288]=any u32[288]
kernel void tickets(global uint *marks, global uint *next, global uint *cells, global uint *old) {
    uint i = get_global_id(0), ticket = atomic_inc(next);
    marks[ticket] += ticket + 1;
    old[i] = atomic_xchg(&cells[i], i);
}

// Sums of small whole numbers are exact in any order.
// launch: --grid 3 --block 64 f32[8] u32[192]=0..1000
kernel void compare_and_swap(global float *sums, global const uint *in) {
    uint value = in[get_global_id(0)], seen = 0, assumed;
    do {
        assumed = seen;
        seen = atomic_cmpxchg((global uint *)&sums[value % 8], assumed, as_uint(as_float(assumed) + value));
    } while (seen != assumed);
}
