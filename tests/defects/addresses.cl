// expect: out-of-bounds
// Addresses that lie in some buffer on a card, and are wrong all the same.
#include "defects.h"

// launch: --grid 1 --block 64 i32[80] 2
kernel void misaligned_atomic(global char *records, int header) {
    ADD((global int *)(records + EITHER(header, 2 * header)) + L, 1, RELAXED, DEVICE); // here
}

// launch: --grid 1 --block 1 i32[8] 4
kernel void wide_atomic_at_half_its_size(global char *records, int header) {
    ADD((global ulong *)(records + EITHER(header, 2 * header)), 1, RELAXED, DEVICE); // here
}

// A card's runtime puts small buffers side by side, each on its own page.
// launch: --grid 1 --block 64 i32[1024] i32[1024] 1024
kernel void into_the_next_buffer(global int *first, global int *second, int count) {
    first[EITHER(count, count - 64) + L] = second[L]; // here
}

// launch: --grid 1 --block 64 i32[524288] i32[524288] 524288
kernel void into_the_buffer_before(global int *first, global int *second, int count) {
    first[L] = second[L - EITHER(count, 0)]; // here
}
