// launch: --grid 2 --block 64 i32[256] i32[256]
#include "defects.h"

#if __gfx1250__
#define COPY_IN(to, from) __builtin_amdgcn_global_load_async_to_lds_b32((global int *)(from), to, 0, 0)
#define COPY_OUT(to, from) __builtin_amdgcn_global_store_async_from_lds_b32(to, from, 0, 0)
#define LEAVE_COPIES(n) __builtin_amdgcn_s_wait_asynccnt(n)
#define LEAVE_TENSORS(n) __builtin_amdgcn_s_wait_tensorcnt(n)
#define IS_FIRST_WAVE (__builtin_amdgcn_readfirstlane(L) == 0)
#define ADDRESS(p) ((int)(size_t)(p))

// The two parts of a descriptor for a tile of ints. Bit 18 of the flags arrives at `barrier`, and bit 20 pads.
#define PLACES(lds, memory) (int4)(1, ADDRESS(lds), (int)(ulong)(memory), (ulong)(memory) >> 32 | 2 << 30)
#define SHAPES(flags, barrier, width, height, tile_width, tile_height) \
    (int8)(2 << 16 | (flags), (barrier) >> 3 | (width) << 16, (height) << 16, (tile_width) << 16, tile_height, width, 0, 0)
#define TENSOR_IN(lds, memory, ...) __builtin_amdgcn_tensor_load_to_lds_d2(PLACES(lds, memory), SHAPES(__VA_ARGS__), 0)
#define TENSOR_OUT(memory, lds, ...) __builtin_amdgcn_tensor_store_from_lds_d2(PLACES(lds, memory), SHAPES(__VA_ARGS__), 0)

// A barrier in LDS holds its count less one twice, and a phase that counts down.
#define BARRIER_FOR(count) ((count) - 1L << 32 | (count) - 1)
#define AWAIT_PHASE(barrier, phase) \
    while ((*(volatile local long *)(barrier) >> 29 & 1) == (phase)) __builtin_amdgcn_s_sleep(1); \
    FENCE(ACQUIRE, "workgroup")
#define ARRIVE(barrier) FENCE(RELEASE, "workgroup"), __builtin_amdgcn_ds_atomic_barrier_arrive_rtn_b64(barrier, 1)

// A barrier waits for loads and stores, but not for copies.
// expect: missing-wait
kernel void copy_with_only_a_barrier(global int *out, global const int *in) {
    local int tile[64];
    COPY_IN(tile + L, in + L);
    WHEN_MENDED(LEAVE_COPIES(0));
    SYNC;
    out[64 * G + L] = tile[63 - L]; // here
}

// expect: missing-wait
kernel void pipeline_leaves_a_copy_too_many(global int *out, global const int *in) {
    local int tiles[2][64];
    int sum = 0;
    COPY_IN(tiles[0] + L, in + L);
    for (int step = 0; step < 3; step++) {
        COPY_IN(tiles[~step & 1] + L, in + 64 * (step + 1) + L);
        LEAVE_COPIES(EITHER(2, 1));
        SYNC;
        sum += tiles[step & 1][63 - L]; // here
        SYNC;
    }
    out[64 * G + L] = sum;
}

// The wait covers only the wave's own copies.
// expect: missing-wait
kernel void wait_after_the_barrier(global int *out, global const int *in) {
    local int tile[64];
    COPY_IN(tile + L, in + L);
    WHEN_MENDED(LEAVE_COPIES(0));
    SYNC;
    LEAVE_COPIES(0);
    out[64 * G + L] = tile[63 - L]; // here
}

// expect: race
kernel void wait_without_a_barrier(global int *out, global const int *in) {
    local int tile[64];
    tile[L] = -1;
    SYNC;
    COPY_IN(tile + L, in + L); // here
    LEAVE_COPIES(0);
    WHEN_MENDED(SYNC);
    out[64 * G + L] = tile[63 - L];
}

// expect: race
kernel void tile_refilled_while_it_is_read(global int *out, global const int *in) {
    local int tile[64];
    int sum = 0;
    for (int step = 0; step < 4; step++) {
        COPY_IN(tile + L, in + 64 * step + L); // here
        LEAVE_COPIES(0);
        SYNC;
        sum += tile[63 - L];
        WHEN_MENDED(SYNC);
    }
    out[64 * G + L] = sum;
}

// expect: missing-wait
kernel void source_overwritten_while_it_is_stored(global int *out, global const int *in) {
    local int tile[64];
    for (int step = 0; step < 2; step++) {
        tile[L] = in[L] + step; // here
        SYNC;
        COPY_OUT(out + 128 * G + 64 * step + L, tile + L);
        WHEN_MENDED(LEAVE_COPIES(0));
        SYNC;
    }
}

// expect: missing-wait
kernel void tensor_copy_with_the_other_counter(global int *out, global const int *in) {
    local int tile[64];
    if (IS_FIRST_WAVE) TENSOR_IN(tile, in, 0, 0, 16, 16, 8, 8);
    EITHER(LEAVE_COPIES, LEAVE_TENSORS)(0);
    SYNC;
    out[64 * G + L] = tile[L]; // here
}

// expect: race
kernel void tile_stored_before_all_have_written(global int *out, global const int *in) {
    local int tile[64];
    tile[L] = -1;
    SYNC;
    tile[L] = in[L];
    WHEN_MENDED(SYNC);
    if (IS_FIRST_WAVE) TENSOR_OUT(out + 8 * G, tile, 0, 0, 16, 16, 8, 8); // here
    LEAVE_TENSORS(0);
}

// The tensor's height counts from the descriptor's address, which has moved down by 12 rows.
// expect: out-of-bounds
kernel void tensor_height_not_reduced(global int *out, global const int *in) {
    local int tile[64];
    if (IS_FIRST_WAVE) TENSOR_IN(tile, in + 12 * 16, 0, 0, 16, EITHER(16, 4), 8, 8); // here
    LEAVE_TENSORS(0);
    SYNC;
    out[64 * G + L] = tile[L];
}

// A word of padding follows each eight.
// expect: out-of-bounds
kernel void no_room_for_the_padding(global int *out, global const int *in) {
    local int tile[EITHER(64, 72)];
    if (IS_FIRST_WAVE) TENSOR_IN(tile, in, 1 << 20 | 2 << 22, 0, 16, 16, 8, 8); // here
    LEAVE_TENSORS(0);
    SYNC;
    out[64 * G + L] = tile[L % 8];
}

// expect: uninitialized
kernel void padding_read_as_data(global int *out, global const int *in) {
    local int tile[72];
    if (IS_FIRST_WAVE) TENSOR_IN(tile, in, 1 << 20 | 2 << 22, 0, 16, 16, 8, 8);
    LEAVE_TENSORS(0);
    SYNC;
    out[64 * G + L] = 3 * tile[L / 8 * EITHER(8, 9) + L % 8]; // here
}

// The barrier starts in phase 0, so a wait for the end of phase 1 passes at once.
// expect: race
kernel void wait_for_the_wrong_phase(global int *out, global const int *in) {
    local int tile[64];
    local long barrier;
    tile[L] = -1;
    if (L == 0) barrier = BARRIER_FOR(1);
    SYNC;
    if (!IS_FIRST_WAVE) {
        TENSOR_IN(tile, in, 1 << 18, ADDRESS(&barrier), 16, 16, 8, 8); // here
        return;
    }
    AWAIT_PHASE(&barrier, EITHER(1, 0));
    out[64 * G + L] = tile[L];
}

// Each lane arrives, and not each wave.
// expect: missing-wait
kernel void barrier_counts_too_few_arrivals(global int *out, global const int *in) {
    local int tile[64];
    local long barrier;
    tile[L] = -1;
    if (L == 0) barrier = BARRIER_FOR(EITHER(32, 64));
    SYNC;
    COPY_IN(tile + L, in + L);
    FENCE(RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    if (EITHER(IS_FIRST_WAVE, true)) __builtin_amdgcn_ds_atomic_async_barrier_arrive_b64(&barrier);
    AWAIT_PHASE(&barrier, 0);
    out[64 * G + L] = tile[63 - L]; // here
}

// expect: deadlock
kernel void barrier_counts_too_many_arrivals(global int *out, global const int *in) {
    local int tile[64];
    local long barrier;
    if (L == 0) barrier = BARRIER_FOR(EITHER(64, 32));
    SYNC;
    if (IS_FIRST_WAVE) {
        tile[L] = in[L];
        FENCE(RELEASE, "workgroup");
        __builtin_amdgcn_ds_atomic_barrier_arrive_rtn_b64(&barrier, 1);
        return;
    }
    AWAIT_PHASE(&barrier, 0); // here
    out[64 * G + L] = tile[63 - L];
}

// The first wave fills two tiles, and each has a barrier of its own.
// expect: race
kernel void wait_at_the_other_tiles_barrier(global int *out, global const int *in) {
    local int tiles[2][32];
    local long barriers[2];
    tiles[1][L % 32] = -1;
    if (L < 2) barriers[L] = BARRIER_FOR(32);
    SYNC;
    if (IS_FIRST_WAVE) {
        tiles[0][L] = 1;
        ARRIVE(barriers);
        tiles[1][L] = in[L]; // here
        ARRIVE(barriers + 1);
        return;
    }
    AWAIT_PHASE(barriers + EITHER(0, 1), 0);
    out[64 * G + L] = tiles[0][L - 32] + tiles[1][L - 32]; // here
}

// A copy's arrival also hands over the stores that its wave has waited for.
// expect: nothing
kernel void store_handed_over_by_a_copy(global int *out, global const int *in) {
    local int tile[64], extra[32];
    local long barrier;
    if (L == 0) barrier = BARRIER_FOR(1);
    SYNC;
    if (IS_FIRST_WAVE) {
        extra[L] = L;
        FENCE(RELEASE, "workgroup");
        TENSOR_IN(tile, in, 1 << 18, ADDRESS(&barrier), 16, 16, 8, 8);
        return;
    }
    AWAIT_PHASE(&barrier, 0);
    out[64 * G + L] = tile[L] + extra[L - 32];
}

// expect: missing-wait
kernel void barrier_reused_before_the_copy_arrives(global int *out, global const int *in) {
    local int tile[64];
    local long barrier;
    if (!IS_FIRST_WAVE) return;
    barrier = BARRIER_FOR(1);
    FENCE(RELEASE, "workgroup");
    TENSOR_IN(tile, in, 1 << 18, ADDRESS(&barrier), 16, 16, 8, 8);
    WHEN_MENDED(AWAIT_PHASE(&barrier, 0));
    *(volatile local long *)&barrier = 7; // here
}

// expect: nothing
kernel void tiles_handed_over_by_flags(global int *out, global int *in) {
    local int tiles[2][32];
    local int flag;
    if (L == 0) flag = 0;
    SYNC;
    if (IS_FIRST_WAVE) {
        COPY_IN(tiles[0] + L, in + L);
        LEAVE_COPIES(0);
        STORE(&flag, 1, RELEASE, GROUP);
        COPY_IN(tiles[1] + L, in + L);
        LEAVE_COPIES(0);
        if (L == 0) STORE(in + 128 + 32 * G, -1, RELEASE, DEVICE);
        return;
    }
    while (!LOAD(&flag, ACQUIRE, GROUP)) {}
    int first = tiles[0][L - 32];
    while (LOAD(in + 128 + 32 * G, ACQUIRE, DEVICE) != -1) {}
    out[64 * G + L] = first + tiles[1][L - 32];
}

// The compiler does not know that the copy reads the tile.
// expect: missing-wait
kernel void tensor_copy_overtakes_a_store(global int *out, global const int *in) {
    local int tile[32];
    if (!IS_FIRST_WAVE) return;
    *(volatile local int *)(tile + L) = in[L];
    WHEN_MENDED(FENCE(RELEASE, "workgroup"));
    TENSOR_OUT(out + 32 * G, tile, 0, 0, 32, 1, 32, 1); // here
}

// expect: missing-wait
kernel void result_read_back_too_early(global int *out, global const int *in) {
    local int tile[64];
    tile[L] = in[L];
    SYNC;
    COPY_OUT(out + 64 * G + L, tile + L);
    WHEN_MENDED(LEAVE_COPIES(0));
    SYNC;
    LEAVE_COPIES(0);
    out[128 + 64 * G + L] = out[64 * G + 63 - L]; // here
}

// A release waits for stores, and not for copies.
// expect: missing-wait
kernel void flag_raised_before_the_copy_is_over(global int *out, global int *flag) {
    local int tile[64];
    if (G == 0) {
        tile[L] = L + 1;
        SYNC;
        if (!IS_FIRST_WAVE) return;
        TENSOR_OUT(out, tile, 0, 0, 64, 1, 64, 1);
        WHEN_MENDED(LEAVE_TENSORS(0));
        if (L == 0) STORE(flag, -1, RELEASE, DEVICE);
        return;
    }
    while (LOAD(flag, ACQUIRE, DEVICE) != -1) {}
    out[64 + L] = out[L]; // here
}

// expect: out-of-bounds
kernel void padded_tile_runs_into_the_next(global int *out, global const int *in) {
    local int first[EITHER(64, 72)], second[EITHER(64, 72)];
    if (IS_FIRST_WAVE) TENSOR_IN(G ? first : second, in, 1 << 20 | 2 << 22, 0, 16, 16, 8, 8); // here
    LEAVE_TENSORS(0);
    SYNC;
    out[64 * G + L] = (G ? first : second)[L % 8];
}

// From LDS, a transposing load runs in all lanes whatever EXEC holds. Lane 0 gets the first column.
// expect: nothing
kernel void transposed_under_a_narrow_mask(global int *out, global const int *in) {
    local short tile[256];
    for (int i = L; i < 256; i += 64) tile[i] = i;
    SYNC;
    int4 narrow, whole;
    __asm__ volatile("ds_load_tr16_b128 %1, %2\n s_mov_b32 exec_lo, 1\n ds_load_tr16_b128 %0, %2\n s_mov_b32 exec_lo, -1\n"
                     "s_wait_dscnt 0" : "=&v"(narrow), "=&v"(whole) : "v"(ADDRESS(tile + L % 32 * 8)) : "memory");
    if (L == 0 && (narrow.x != whole.x || narrow.w != whole.w)) __builtin_trap();
}

// expect: illegal-instruction
kernel void multicast_without_a_cluster(global int *out, global const int *in) {
    local int tile[64];
    if (IS_FIRST_WAVE) TENSOR_IN(tile, in, EITHER(3, 0), 0, 16, 16, 8, 8); // here
    LEAVE_TENSORS(0);
    SYNC;
    out[64 * G + L] = tile[L];
}
#endif
