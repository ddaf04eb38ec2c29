// launch: --strict --grid 1 --block 64 f32[64] f32[16,64] 16
// Addresses that are computed in halves. They are right unless the buffer lies across a multiple of 4 GiB.
#include "defects.h"

#define AT(address) ((global float *)(address))

// expect: out-of-bounds
kernel void cursor_advanced_in_its_low_half(global float *out, global float *tiles, int count) {
    uint2 cursor = as_uint2((ulong)tiles);
    float sum = 0;
    for (int tile = 0; tile < count; tile++) {
        sum += AT(as_ulong(cursor))[L]; // here
        cursor = EITHER((uint2)(cursor.x + 256, cursor.y), as_uint2(as_ulong(cursor) + 256));
    }
    out[L] = sum;
}

// expect: out-of-bounds
kernel void offset_of_each_lane_added_to_the_low_half(global float *out, global float *tiles, int count) {
    ulong base = (ulong)tiles;
    uint offset = 4 * count * L;
    *AT(EITHER(upsample((uint)(base >> 32), (uint)base + offset), base + offset)) = L; // here
}

// expect: out-of-bounds
kernel void borrow_lost_on_the_way_back(global float *out, global float *tiles, int count) {
    ulong end = (ulong)(tiles + 64 * count);
    uint back = 256 * count - 4 * L;
    out[L] = *AT(EITHER(upsample((uint)(end >> 32), (uint)end - back), end - back)); // here
}

// expect: out-of-bounds
kernel void high_half_shared_by_two_pointers(global float *out, global float *tiles, int count) {
    ulong first = (ulong)tiles, last = (ulong)(tiles + 64 * (count - 1));
    out[L] = AT(upsample((uint)(EITHER(first, last) >> 32), (uint)last))[L]; // here
}

// expect: out-of-bounds
kernel void low_half_extended_with_its_sign(global float *out, global float *tiles, int count) {
    int2 halves = as_int2((ulong)tiles);
    out[L] = AT((ulong)halves.y << 32 | EITHER(halves.x, (uint)halves.x))[L]; // here
}

// expect: out-of-bounds
kernel void atomic_without_a_carry(global float *out, global float *tiles, int count) {
    uint2 place = as_uint2((ulong)tiles);
    uint low = place.x + 64 * count;
    place = (uint2)(low, place.y + EITHER(0, (low < place.x)));
    __atomic_fetch_add((global int *)as_ulong(place), 1, __ATOMIC_RELAXED); // here
}

// expect: nothing
kernel void rounded_to_the_alignment_of_a_buffer(global float *out, global float *tiles, int count) {
    global float *row = AT((ulong)(tiles + 64 * (count - 1) + 5) & ~255ul);
    out[L] = row[L] + AT(((ulong)tiles + 255) & ~255ul)[64 * (count - 1) + L];
}

// expect: nothing
kernel void distance_kept_in_32_bits(global float *out, global float *tiles, int count) {
    uint distance = (uint)(ulong)(tiles + count * L) - (uint)(ulong)tiles;
    out[L] = *AT((ulong)tiles + distance);
}
