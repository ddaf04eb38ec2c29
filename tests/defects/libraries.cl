// expect: race
#include "defects.h"

// What libraries and hand-written kernels do on purpose, each beside the bug of the same shape.

// The `break` leaves a path from the load back to itself with no barrier and no store, as a poll has.
// launch: --grid 1 --block 128 f32[128] i32[1] 8
kernel void pivot_behind_a_break(global float *out, global int *info, int count) {
    local float column[128];
    column[L] = 4 + L;
    SYNC;
    for (int k = 0; k < count; k++) {
        float pivot = column[k]; // here
        if (!(pivot > 0)) {
            if (L == 0) *info = k + 1;
            break;
        }
        WHEN_MENDED(SYNC);
        if (L == 0) column[k] = pivot / 2; // here
        SYNC;
        if (L > k) column[L] /= pivot;
        SYNC;
    }
    out[L] = column[L];
}

// A search reads until it likes the value, but at a new address each time.
// launch: --grid 1 --block 128 i32[128] 100
kernel void search_is_no_poll(global int *out, int wanted) {
    local int keys[128];
    keys[L] = 0;
    SYNC;
    keys[L] = L; // here
    WHEN_MENDED(SYNC);
    int place = 0;
    while (place < 127 && keys[place] != wanted) place++; // here
    out[L] = place;
}

// The bound is read in each round, since the stores may change it, and it ends the loop. But the loop counts.
// levels: O1 O2 O3
// launch: --grid 1 --block 128 i32[128] lds[1024]
kernel void bound_is_no_poll(global int *out, local int *items) {
    items[L] = items[128 + L] = 2;
    SYNC;
    if (L == 127) items[0] = 3; // here
    WHEN_MENDED(SYNC);
    for (int i = 0; i < items[0]; i++) if (out[i] == L) items[128 + out[L]] = i; // here
}

// The first group writes back what it has read, while the second reads its last element.
// launch: --grid 2 --block 64 i32[128] i32[128] 1
// mended: --grid 2 --block 64 i32[128] i32[128] 0
kernel void written_back_in_place(global int *items, global int *out, int change) {
    int i = 64 * G + L, item = items[i];
    if (i > 0) out[i] = items[i - 1] + 1; // here
    SYNC;
    if (change) item = L + 1;
    __asm__ volatile("" : : : "memory");
    items[i] = item; // here
}

// Zeros that are copied over zeros from another buffer are no proof of anything.
// launch: --grid 2 --block 64 i32[128] i32[128] i32[128]
kernel void zeros_from_elsewhere(global int *stage, global const int *in, global int *out) {
    stage[64 * G + L] = in[64 * G + L]; // here
    SYNC;
    out[64 * G + L] = stage[EITHER(127 - 64 * G, 64 * G + 63) - L] + 1; // here
}

// Only the first work-item touches the status, but LLVM has every wave load it.
// launch: --grid 1 --block 128 i32[128] 4
kernel void load_hoisted_out_of_an_if(global int *out, int rounds) {
    local int status;
    if (L == 0) status = 0;
    SYNC;
    for (int round = 0; round < rounds; round++) {
        if (EITHER(L % 64, L) == 0 && status == 0) status = out[round] + L; // here
        SYNC;
    }
    out[L] = status;
}

// A pipelined loop fetches the operands of a round that never comes, and does not wait for them at the barrier.
// levels: O1 O2 O3
// launch: --grid 1 --block 128 i32[128] lds[512]
kernel void prefetch_in_flight(global int *out, local int *tile) {
    int value;
    tile[L] = L;
    SYNC;
    __asm__ volatile(LDS_LIMIT "ds_read_b32 %0, %1\n" BARE_BARRIER "ds_write_b32 %2, %2\n" WAIT_LDS(0) // here
                     WHEN_MENDED("v_mov_b32 %0, 1\n") : "=&v"(value) : "v"(tile + 127 - L), "v"(tile + L) : "memory");
    out[L] = value;
}

// Idle lanes read past the tile, and their values go nowhere.
// launch: --grid 1 --block 64 f32[64] lds[160] 41
// mended: --grid 1 --block 64 f32[64] lds[160] 40
// expect: out-of-bounds
kernel void idle_lanes_read_on(global float *out, volatile local float *tile, int count) {
    if (L < 40) tile[L] = L;
    SYNC;
    float value = tile[L] * 2; // here
    if (L < count) out[L] = value;
}

// launch: --grid 1 --block 128 i32[128] lds[512] 128
// mended: --grid 1 --block 128 i32[128] lds[512] 127
// expect: out-of-bounds
kernel void copied_from_past_lds(global int *out, volatile local int *tile, int count) {
    tile[L] = L;
    SYNC;
    int next = tile[L + 1]; // here
    SYNC;
    tile[127 - L] = next & 1;
    SYNC;
    if (127 - L < count) out[L] = tile[L];
}

// launch: --grid 1 --block 64 i32[64] lds[256] 64
// mended: --grid 1 --block 64 i32[64] lds[256] 63
// expect: out-of-bounds
kernel void branch_on_what_lies_past_lds(global int *out, volatile local int *tile, int count) {
    tile[L] = L;
    SYNC;
    int next = tile[L + 1]; // here
    if (L < count && next != 0) SWAP(out + L, 1, RELAXED, DEVICE);
}

// An address that the code itself puts far beyond LDS gives zeros. One that an index puts there is a bug.
// levels: O1 O2 O3
// launch: --grid 1 --block 64 i32[64] 15728640
// expect: out-of-bounds
kernel void zeros_from_beyond_lds(global int *out, int address) {
    int value;
    __asm__ volatile(LDS_LIMIT "ds_read_b32 %0, %1\n" WAIT_LDS(0) : "=&v"(value) : "v"(EITHER(address, 0xf00000))); // here
    out[L] = value;
}

#define READ "ds_read_b32 %1, %2\n"
#define READS_14 READ READ READ READ READ READ READ READ READ READ READ READ READ READ
#define FULL_BUT_ONE READS_14 READS_14 READS_14 READS_14 READ READ READ READ READ READ
#if __GFX8__ || __GFX9__
#undef FULL_BUT_ONE
#define FULL_BUT_ONE READS_14
#endif

// A wave stalls before its counter overflows, so a read with a full counter's worth behind it has landed.
// launch: --grid 1 --block 64 u32[64]
// expect: missing-wait
kernel void counter_is_full(global uint *out) {
    local uint tile[64];
    uint first, other;
    tile[L] = L;
    __asm__ volatile(LDS_LIMIT "ds_read_b32 %0, %2\n" FULL_BUT_ONE WHEN_MENDED(READ) "v_not_b32 %0, %0\n" WAIT_LDS(0) // here
                     : "=&v"(first), "=&v"(other) : "v"(&tile[L]) : "memory");
    out[L] = first;
}

#if __gfx942__ || __gfx1100__ || __gfx1201__
// The flat load goes to LDS, and may land after the later one.
// launch: --grid 1 --block 64 i32[64]
// expect: missing-wait
kernel void flat_then_global(global int *out) {
    local int tile[64];
    int value;
    tile[L] = L;
    ulong flat;
    __asm__ volatile("s_mov_b64 %0, src_shared_base" : "=s"(flat));
    flat += (uint)(ulong)&tile[L];
    __asm__ volatile("flat_load_dword %0, %1\n" WHEN_MENDED(WAIT_LDS(0)) GLOBAL_LOAD("%0", "%2") WAIT_LOADS(0) WAIT_LDS(0) // here
                     : "=&v"(value) : "v"(flat), "v"(out + L) : "memory");
    out[L] = value;
}

// launch: --grid 1 --block 64 i32[64]
// expect: missing-wait
kernel void global_then_flat(global int *out) {
    local int tile[64];
    int value;
    tile[L] = L;
    ulong flat;
    __asm__ volatile("s_mov_b64 %0, src_shared_base" : "=s"(flat));
    flat += (uint)(ulong)&tile[L];
    __asm__ volatile(GLOBAL_LOAD("%0", "%2") WHEN_MENDED(WAIT_LOADS(0)) "flat_load_dword %0, %1\n" WAIT_LOADS(0) WAIT_LDS(0) // here
                     : "=&v"(value) : "v"(flat), "v"(out + L) : "memory");
    out[L] = value;
}
#endif

#if __gfx1201__
// launch: --grid 1 --block 64 i32[128]
// expect: missing-wait
kernel void two_loads_one_register(global int *out) {
    int value;
    __asm__ volatile(GLOBAL_LOAD("%0", "%1") WHEN_MENDED(WAIT_LOADS(0)) GLOBAL_LOAD("%0", "%2") WAIT_LOADS(0) // here
                     : "=&v"(value) : "v"(out + L), "v"(out + 64 + L) : "memory");
    out[L] = value;
}
#endif

#if __gfx90a__ || __gfx942__
// EXEC is narrowed at a barrier. That matters only if a branch can take a wave round it.
// launch: --grid 1 --block 128 u32[128]
// expect: barrier-divergence
kernel void narrowed_exec_at_a_barrier(global uint *out) {
    ulong saved;
    __asm__ volatile("s_mov_b64 %0, exec\n s_mov_b64 exec, 15\n" EITHER("s_cbranch_execz 1\n", "") // here
                     "s_barrier\n s_mov_b64 exec, %0\n s_barrier" : "=&s"(saved));
    out[L] = 1;
}
#endif

// Each side has its own barrier. That works if every wave runs both, and the first side does nothing after its own.
// levels: O1 O2 O3
// launch: --grid 1 --block 128 i32[128]
// expect: barrier-divergence
kernel void one_side_only_waits(global int *out) {
    if (L % 8 == 0) {
        __asm__ volatile("s_nop 1\n" BARE_BARRIER); // here
        EITHER(out[L] = 1, );
    } else {
        __asm__ volatile("s_nop 2\n" BARE_BARRIER); // here
        EITHER(SWAP(out + L, 2, RELAXED, DEVICE), );
    }
}

#if __gfx1100__ && __OPTIMIZE__
// With `glc slc` the load looks like a streaming one, but it polls. With `slc` alone it may read a stale line for ever.
// levels: O1 O2 O3
// launch: --grid 2 --block 32 u32[1]
kernel void poll_in_assembly(global uint *flag) {
    if (L != 0) return;
    if (G == 0) *(volatile global uint *)flag = 1; // here
    uint seen = G == 0;
    while (!seen) __asm__ volatile("v_mov_b32 v9, 0\n global_load_b32 %0, v9, %1 " WHEN_MENDED("glc ") "slc\n" WAIT_LOADS(0) : "=v"(seen) : "s"(flag) : "v9"); // here
}

typedef _Float16 sixteen_halves __attribute__((ext_vector_type(16)));

// Each half of the wave has half of K, and gets the other half's. So K has another order in the upper lanes.
static sixteen_halves own_half_first(uint4 own) {
    uint4 other;
    for (int i = 0; i < 4; i++) other[i] = __builtin_amdgcn_ds_swizzle(own[i], 0x401f);
    return __builtin_bit_cast(sixteen_halves, (uint8)(own, other));
}

// levels: O1 O2 O3
// launch: --grid 1 --block 32 f32[256]
// expect: uninitialized
kernel void halves_of_k_exchanged(global float8 *out) {
    uint4 steps = (uint4)(0, 32, 64, 96);
    sixteen_halves a = own_half_first(0x3c003c00 + L + steps), b = own_half_first(0x3c003c80 + L + steps);
    EITHER(b = __builtin_bit_cast(sixteen_halves, (uint8)(0x3c003c80 + L % 16 + steps, steps)), );
    out[L] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, (float8)0); // here
}

// Each half of the wave has its own 16 of K, and takes the other half's in a second product.
// levels: O1 O2 O3
// launch: --grid 1 --block 32 f32[256]
// expect: uninitialized
kernel void k_dealt_over_two_products(global float8 *out) {
    uint8 a = 0x3c003c00 + L + 32 * (uint8)(0, 1, 2, 3, 4, 5, 6, 7), b = a + 256;
    float8 sum = 0;
    for (int half_of_k = 0; half_of_k < EITHER(1, 2); half_of_k++) {
        sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(__builtin_bit_cast(sixteen_halves, a), __builtin_bit_cast(sixteen_halves, b), sum); // here
        for (int i = 0; i < 8; i++) a[i] = __builtin_amdgcn_ds_swizzle(a[i], 0x401f), b[i] = __builtin_amdgcn_ds_swizzle(b[i], 0x401f);
    }
    out[L] = sum;
}
#endif

// The wave that does use such a load races, also where the value that it gets makes it skip the store.
// launch: --grid 1 --block 128 i32[128] i32[1]
kernel void hoisted_load_that_is_used(global const int *in, global int *out) {
    local int found;
    if (L == 0) found = 0;
    SYNC;
    if (L == 64) found = in[L] + 1; // here
    WHEN_MENDED(SYNC);
    if (L == 0 && found) *out = 1; // here
}

// Zeros that move within a buffer are not written back. The first group's last element is the second's first.
// launch: --grid 2 --block 64 i32[129]
kernel void zeros_shifted_in_place(global int *items) {
    int i = 64 * G + L;
    int item = items[EITHER(i + 1, i ^ 1)]; // here
    SYNC;
    items[i] = item; // here
}

// Each poll is the first thing in the body of a loop that counts, so the two loops share their entry.
// launch: --grid 1 --block 128 i32[16] 16
// expect: nothing
kernel void ring_between_waves(global int *out, int count) {
    local int head, tail, ring[2];
    if (L == 0) head = tail = 0;
    SYNC;
    for (int i = 0; L == 64 && i < count; i++) {
        while (i - LOAD(&tail, ACQUIRE, GROUP) >= 2) {}
        ring[i & 1] = i;
        STORE(&head, i + 1, RELEASE, GROUP);
    }
    for (int i = 0; L == 0 && i < count; i++) {
        while (LOAD(&head, ACQUIRE, GROUP) <= i) {}
        out[i] = ring[i & 1];
        STORE(&tail, i + 1, RELEASE, GROUP);
    }
}

// Unoptimised, this loop hides its flow in the stack. But a poll does not read a word for each lane.
// launch: --grid 1 --block 128 i32[128] 4
kernel void same_words_in_each_round(global int *out, int rounds) {
    local int items[128];
    items[L] = 0;
    SYNC;
    items[L] = L; // here
    WHEN_MENDED(SYNC);
    int sum = 0;
    for (int round = 0; round < rounds; round++) sum += items[127 - L]; // here
    out[L] = sum;
}

// A flag that is tested only to save setting it again. Work that depends on the test makes it a race.
// levels: O1 O2 O3
// launch: --grid 4 --block 64 i32[256] i32[1] i32[4]
kernel void tested_before_it_is_set(global const int *in, global int *has_zero, global int *first) {
    if (!*has_zero && in[64 * G + L] == 0) { // here
        *has_zero = 1; // here
        EITHER(first[G] = 1, );
    }
}

// gfx11 keeps these bytes in halves of registers.
typedef struct { bool below[4]; } Oddities;

// levels: O1 O2 O3
// launch: --grid 4 --block 64 f32[256] u8[4]
// expect: nothing
kernel void bytes_tested_before_they_are_set(global const float *in, global Oddities *found) {
    float value = in[64 * G + L];
    if (!found->below[1] && value == 0) found->below[1] = true;
    if (!found->below[0] && value < 1) found->below[0] = true;
    if (!found->below[2] && value < 2) found->below[2] = true;
    if (!found->below[3] && value < 3) found->below[3] = true;
}

// levels: O1 O2 O3
// launch: --grid 4 --block 64 i32[256] i32[64]
// expect: nothing
kernel void later_word_tested_before_it_is_set(global const int *in, global int *flags) {
    if (!flags[40] && in[64 * G + L] == 0) flags[40] = 1;
}
