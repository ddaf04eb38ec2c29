// expect: race
#include "defects.h"

// launch: --grid 2 --block 128 i32[256]
kernel void read_before_barrier(global int *out) {
    local int tile[128];
    tile[L] = L; // here
    WHEN_MENDED(SYNC);
    out[128 * G + L] = tile[127 - L]; // here
}

// launch: --grid 1 --block 128 i32[512] 4
kernel void tile_reused_too_soon(global int *data, int rounds) {
    local int tile[128];
    int sum = 0;
    for (int round = 0; round < rounds; round++) {
        tile[L] = data[128 * round + L]; // here
        SYNC;
        sum += tile[127 - L]; // here
        WHEN_MENDED(SYNC);
    }
    data[L] = sum;
}

// The last steps of a reduction need no barrier, but only within one wave.
// launch: --grid 1 --block 256 i32[1]
kernel void wider_than_a_wave(global int *out) {
    volatile local int part[256];
    part[L] = L;
    for (int step = 128; step > 0; step /= 2) {
        if (step >= EITHER(128, 32)) SYNC;
        if (L < step) part[L] += part[L + step]; // here
    }
    if (L == 0) *out = part[0];
}

// launch: --grid 1 --block 128 i32[128]
kernel void bins_cleared_late(global int *out) {
    local int bins[128];
    bins[L] = 0; // here
    WHEN_MENDED(SYNC);
    atomic_inc(&bins[L * 37 % 128]); // here
    SYNC;
    out[L] = bins[L];
}

// launch: --grid 1 --block 128 i32[128]
kernel void bins_read_early(global int *out) {
    local int bins[128];
    bins[L] = 0;
    SYNC;
    atomic_inc(&bins[L * 37 % 128]); // here
    WHEN_MENDED(SYNC);
    out[L] = bins[L]; // here
}

// launch: --grid 1 --block 32 i32[32]
kernel void lanes_collide(global int *out) {
    out[L / 2] = EITHER(L, L / 2); // here
}

// launch: --grid 2 --block 128 u8[512]
kernel void bytes_overlap(global uchar *out) {
    out[EITHER(L, 2 * L + G)] = 1 + G; // here
}

// launch: --grid 4 --block 64 f32[258] f32[258]
kernel void stencil_in_place(global float *a, global float *b) {
    int i = 1 + 64 * G + L;
    EITHER(a, b)[i] = a[i - 1] + a[i + 1]; // here
}

// A cast takes the `const` away. There are enough waves for the check to ask which buffers are only read.
// launch: --grid 300 --block 1 i32[301] i32[300]
kernel void written_through_const(global const int *in, global int *out) {
    int next = G == 0 ? in[1] : 0; // here
    EITHER(((global int *)in), out)[G] = next + G + 1; // here
}

// launch: --grid 1 --block 128 i32[128] i32[128]
kernel void global_exchange(global int *stage, global int *out) {
    stage[L] = L; // here
    WHEN_MENDED(SYNC);
    out[L] = stage[127 - L]; // here
}

// Unoptimised code waits so often that it releases by accident.
// levels: O1 O2 O3
// launch: --grid 2 --block 32 i32[32] i32[1] i32[32]
kernel void no_release(global int *data, global int *flag, global int *out) {
    if (G == 1) {
        data[L] = L + 1; // here
        EITHER(STORE(flag, 1, RELAXED, DEVICE), STORE(flag, 1, RELEASE, DEVICE));
    } else {
        while (!LOAD(flag, ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}

// launch: --grid 2 --block 32 i32[32] i32[1] i32[32]
kernel void no_acquire(global int *data, global int *flag, global int *out) {
    if (G == 0) {
        data[L] = L + 1; // here
        STORE(flag, 1, RELEASE, DEVICE);
    } else {
        while (!LOAD(flag, RELAXED, DEVICE)) {}
        WHEN_MENDED(__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent"));
        out[L] = data[L]; // here
    }
}

// launch: --grid 8 --block 128 i32[1024] i32[1] i32[128]
kernel void last_group_sums(global int *parts, global int *count, global int *out) {
    local int is_last;
    parts[128 * G + L] = G + L; // here
    WHEN_MENDED(SYNC);
    if (L == 0) is_last = ADD(count, 1, ACQ_REL, DEVICE) == 7;
    SYNC;
    if (!is_last) return;
    int sum = 0;
    for (int group = 0; group < 8; group++) sum += parts[128 * group + L]; // here
    out[L] = sum;
    if (L == 0) *count = 0;
}

// launch: --grid 64 --block 64 i32[2] i32[1]
kernel void two_locks(global int *locks, global int *total) {
    if (L != 0) return;
    global int *lock = locks + EITHER(G % 2, 0);
    while (SWAP(lock, 1, ACQUIRE, DEVICE)) {}
    *total += 1; // here
    STORE(lock, 0, RELEASE, DEVICE);
}

// launch: --grid 16 --block 64 i32[16] i32[16]
kernel void chained_scan(global int *sums, global int *ready) {
    if (L != 0) return;
    int before = 0;
    if (G > 0) {
        WHEN_MENDED(while (!LOAD(ready + G - 1, ACQUIRE, DEVICE)) {})
        before = sums[G - 1] + sums[0]; // here
    }
    sums[G] = before + 1; // here
    STORE(ready + G, 1, RELEASE, DEVICE);
}

// launch: --grid 4 --block 128 i32[512] i32[1] i32[512]
kernel void grid_barrier(global int *stage, global int *count, global int *out) {
    stage[128 * G + L] = L; // here
    SYNC;
    if (L == 0) {
        ADD(count, 1, RELEASE, DEVICE);
        WHEN_MENDED(while (LOAD(count, ACQUIRE, DEVICE) < 4) {})
    }
    SYNC;
    out[128 * G + L] = stage[511 - 128 * G - L]; // here
}

// As in ROCm's grid barrier, the fence that invalidates comes before the wait.
// launch: --grid 4 --block 64 i32[256] i32[1] i32[256]
// expect: nothing
kernel void fence_then_count(global int *stage, global int *count, global int *out) {
    stage[64 * G + L] = L;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    SYNC;
    if (L == 0) {
        ADD(count, 1, RELAXED, DEVICE);
        while (LOAD(count, RELAXED, DEVICE) < 4) {}
    }
    SYNC;
    out[64 * G + L] = stage[255 - 64 * G - L];
}

// Atomic loads and stores in LDS look like plain ones.
// launch: --grid 1 --block 128 i32[32]
kernel void flag_in_lds(global int *out) {
    local int data[32], flag;
    if (L == 0) flag = 0;
    SYNC;
    if (L >= 96) {
        EITHER(STORE(&flag, 1, RELEASE, GROUP), );
        data[L - 96] = L; // here
        WHEN_MENDED(STORE(&flag, 1, RELEASE, GROUP));
    } else if (L < 32) {
        while (!LOAD(&flag, ACQUIRE, GROUP)) {}
        out[L] = data[L]; // here
    }
}

// launch: --grid 1 --block 256 i32[1] i32[1]
kernel void lock_in_lds(global int *out, global int *count) {
    local int lock, total;
    if (L == 0) lock = total = 0;
    SYNC;
    if (L % 64 == 0) {
        WHEN_MENDED(while (SWAP(&lock, 1, ACQUIRE, GROUP)) {})
        total += 1; // here
        *count += 1; // here
        WHEN_MENDED(STORE(&lock, 0, RELEASE, GROUP));
    }
    SYNC;
    *out = total;
}

// launch: --grid 8 --block 64 f32[1]
kernel void float_sum(global float *total) {
    if (L == 0) EITHER(*total += 1.0f, ADD(total, 1.0f, RELAXED, DEVICE)); // here
}

// launch: --grid 1 --block 128 i32[128] lds[512]
kernel void in_flight_at_barrier(global int *out, local int *tile) {
    __asm__ volatile(LDS_LIMIT "ds_write_b32 %0, %1\n" WHEN_MENDED(WAIT_LDS(0)) BARE_BARRIER // here
                     : : "v"(tile + L), "v"(L) : "memory");
    out[L] = tile[127 - L]; // here
}

// Waves that meet at different barriers on purpose, and waves that end early.
// launch: --grid 1 --block 192 i32[128]
// expect: nothing
kernel void staggered(global int *out) {
    local int tile[128];
    int wave = __builtin_amdgcn_readfirstlane(L / 64);
    if (wave == 2) return;
    if (wave == 1) SYNC;
    tile[L] = L;
    SYNC;
    SYNC;
    out[L] = tile[127 - L];
    if (wave == 0) SYNC;
}

// launch: --grid 64 --block 128 i32[64] i32[8192] 7
// expect: nothing
kernel void all_write_the_same(global int *shared, global int *out, int value) {
    local int copy;
    copy = value;
    shared[L % 64] = value;
    out[128 * G + L] = *(volatile local int *)&copy;
}

// On most targets these are plain stores, and only the source shows that they are atomic.
// launch: --grid 4 --block 128 i32[2] i32[512]
// expect: nothing
kernel void relaxed_winner(global int *winner, global int *out) {
    local int best;
    __scoped_atomic_store_n(&best, L, __ATOMIC_RELAXED, GROUP);
    __scoped_atomic_store_n(winner, 128 * G + L, __ATOMIC_RELAXED, DEVICE);
    ADD(winner, 1, RELAXED, DEVICE);
    out[128 * G + L] = __scoped_atomic_load_n(&best, __ATOMIC_RELAXED, GROUP) >= 0;
}

// Each lane hands over its own word, first to another wave and then to another work-group.
// launch: --grid 2 --block 128 i32[128] i32[128] i32[64]
// expect: nothing
kernel void relay(global int *data, global int *flags, global int *out) {
    if (G == 0 && L < 64) {
        data[L] = L;
        STORE(flags + L, 1, RELEASE, GROUP);
    } else if (G == 0) {
        while (!LOAD(flags + L - 64, ACQUIRE, GROUP)) {}
        data[L] = data[L - 64] + 1;
        STORE(flags + L, 1, RELEASE, DEVICE);
    } else if (L < 64) {
        while (!LOAD(flags + L + 64, ACQUIRE, DEVICE)) {}
        out[L] = data[L] + data[L + 64];
    }
}

// launch: --grid 1 --block 128 i32[32] 8
// expect: nothing
kernel void ring_in_lds(global int *out, int count) {
    local int slots[2][32], filled, taken;
    if (L == 0) filled = taken = 0;
    SYNC;
    int sum = 0;
    for (int item = 0; item < count; item++) {
        if (L < 32) {
            while (item - LOAD(&taken, ACQUIRE, GROUP) >= 2) __builtin_amdgcn_s_sleep(1);
            slots[item % 2][L] = item + L;
            STORE(&filled, item + 1, RELEASE, GROUP);
        } else if (L >= 96) {
            while (LOAD(&filled, ACQUIRE, GROUP) <= item) __builtin_amdgcn_s_sleep(1);
            sum += slots[item % 2][L - 96];
            STORE(&taken, item + 1, RELEASE, GROUP);
        }
    }
    if (L >= 96) out[L - 96] = sum;
}

// levels: O1 O2 O3
// launch: --grid 32 --block 128 i32[1] i32[64] 40
// expect: nothing
kernel void busy_lock(global int *lock, global int *counts, int rounds) {
    for (int round = 0; round < rounds && L % 64 == 0; round++) {
        int expected = 0;
        while (!__scoped_atomic_compare_exchange_n(lock, &expected, 1, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED, DEVICE)) expected = 0;
        counts[round] += G;
        STORE(lock, 0, RELEASE, DEVICE);
    }
}

// The reads come long before the first write to their buffer. Only one work-group has read the word.
// launch: --grid 600 --block 64 --threads 1 i32[120000] i32[38400]
kernel void late_write_among_strided_reads(global int *data, global int *out) {
    out[64 * G + L] = data[3 * (64 * G + (L ^ 5))]; // here
    if (G == 599 && L == 0) data[3 * 20000 + EITHER(0, 1)] = 7; // here
}

// Every work-group reads the table, and the writer's own read must not stand for theirs.
// launch: --grid 300 --block 128 i32[400] i32[38400] 3
kernel void late_write_to_a_shared_table(global int *table, global int *out, int rounds) {
    int sum = 0;
    for (int round = 0; round < rounds; round++) sum += table[2 * (L % 64) + 128 * round]; // here
    out[128 * G + L] = sum;
    SYNC;
    if (G == 299 && L == 0) table[EITHER(130, 131)] = 7; // here
}

// Each wave's read from before the barrier must not stand for its later one.
// launch: --grid 1 --block 256 u32[256] u32[512]
kernel void one_word_read_again(global uint *out, global uint *words) {
    uint sum = words[2 * L];
    SYNC;
    if (L == 64) sum += words[2 * L + sum]; // here
    out[L] = sum;
    WHEN_MENDED(SYNC);
    if (L == 255) words[128] = 7; // here
}

// launch: --grid 1 --block 256 u32[256] u32[512] 1000 0
kernel void last_round_has_no_barrier(global uint *out, global uint *words, int rounds, int zero) {
    uint sum = 0;
    for (int round = 0;; round++) {
        sum += words[L + round * zero]; // here
        if (round == rounds) break;
        sum = sum * 3 + words[L + 2 * round * zero + zero];
        SYNC;
    }
    out[L] = sum;
    WHEN_MENDED(SYNC);
    if (L >= 192) words[L - 128] = L; // here
}

// The first wave reads the two halves of a word one after the other.
// launch: --grid 1 --block 256 u32[256] 1
kernel void half_read_before_the_other(global uint *out, int one) {
    local ushort halves[256];
    halves[L] = L;
    SYNC;
    if (L < 32) {
        uint low = halves[2 * L]; // here
        out[L] = 3 * low + halves[2 * L + one + (low >> 12)];
    }
    WHEN_MENDED(SYNC);
    if (L >= 224) halves[2 * (L - 224)] = 999; // here
}

// levels: O1 O2 O3
// launch: --grid 1 --block 256 u32[256] 0
kernel void last_counter_clears_the_count(global uint *out, int zero) {
    local uint counts[2];
    if (L < 2) counts[L] = 0;
    SYNC;
    ADD(counts + L % 2, L, RELAXED, GROUP); // here
    WHEN_MENDED(SYNC);
    if (L == 255) counts[zero] = 7; // here
    SYNC;
    out[L] = counts[0];
}

// Where a chip cannot add floats atomically, a loop of swaps does.
// levels: O1 O2 O3
// launch: --grid 4 --block 64 f32[2] f32[1]
kernel void float_sum_read_too_soon(global float *sum, global float *out) {
    int seen = as_int(sum[0]), wanted;
    do wanted = as_int(as_float(seen) * 0.3f + L);
    while (!__scoped_atomic_compare_exchange_n((global int *)sum, &seen, wanted, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED, DEVICE)); // here
    if (G == 3 && L == 0) *out = sum[EITHER(0, 1)]; // here
}
