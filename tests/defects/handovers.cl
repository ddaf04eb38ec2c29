// expect: race
// languages: OpenCL HIP
#include "defects.h"

// A decoupled look-back: each group offers its own sum first, and the sum of all before it later.
// launch: --grid 24 --block 128 i32[1] i32[24] i32[24] i32[24] i32[3072]
kernel void look_back(global int *next, global int *states, global int *own, global int *upto, global int *out) {
    local int tile, before, total;
    if (L == 0) tile = ADD(next, 1, RELAXED, DEVICE), total = 0;
    SYNC;
    ADD(&total, L, RELAXED, GROUP);
    SYNC;
    if (L == 0) {
        own[tile] = total; // here
        STORE(states + tile, 1, RELEASE, DEVICE);
        int sum = 0;
        for (int other = tile - 1; other >= 0; other--) {
            int state;
            while (!(state = LOAD(states + other, ACQUIRE, DEVICE))) {}
            sum += state == 2 ? upto[other] : own[other]; // here
            if (state == 2) break;
        }
        EITHER(STORE(states + tile, 2, RELEASE, DEVICE), );
        upto[tile] = sum + total; // here
        WHEN_MENDED(STORE(states + tile, 2, RELEASE, DEVICE));
        before = sum;
    }
    SYNC;
    out[128 * tile + L] = before;
}

// The flag and the value share a word, so relaxed accesses do. A whole wave looks back at once.
// launch: --grid 40 --block 32 u64[40] i32[40]
// expect: nothing
kernel void packed_look_back(global ulong *words, global int *out) {
    if (L == 0) STORE(words + G, 1ul << 32 | G, RELAXED, DEVICE);
    int sum = 0;
    for (int other = G - 1 - L; other >= 0; other -= 32) {
        ulong word;
        do word = LOAD(words + other, RELAXED, DEVICE); while (!(word >> 32));
        sum += (int)word;
    }
    if (L == 0) STORE(words + G, 2ul << 32 | sum, RELAXED, DEVICE), out[G] = sum;
}

FUNCTION static void meet(global int *state, int groups) {
    SYNC;
    if (L == 0) {
        int round = LOAD(state + 1, RELAXED, DEVICE);
        if (ADD(state, 1, ACQ_REL, DEVICE) == groups - 1) {
            STORE(state, 0, RELAXED, DEVICE);
            STORE(state + 1, round + 1, RELEASE, DEVICE);
        } else {
            while (LOAD(state + 1, ACQUIRE, DEVICE) == round) __builtin_amdgcn_s_sleep(1);
        }
    }
    SYNC;
}

// launch: --grid 6 --block 128 i32[768] i32[2] 5
kernel void rounds_on_a_grid(global int *cells, global int *state, int rounds) {
    int i = 128 * G + L;
    for (int round = 0; round < rounds; round++) {
        int sum = cells[(i + 200) % 768] + 1; // here
        WHEN_MENDED(meet(state, 6));
        cells[i] = sum + i; // here
        meet(state, 6);
    }
}

// launch: --grid 8 --block 64 i32[2] i32[256] i32[256] i32[256]
kernel void queue_of_items(global int *ends, global int *items, global int *is_full, global int *out) {
    int slot = ADD(ends + G % 2, 1, RELAXED, DEVICE);
    if (G % 2) {
        EITHER(STORE(is_full + slot, 1, RELEASE, DEVICE), );
        items[slot] = L + 1; // here
        WHEN_MENDED(STORE(is_full + slot, 1, RELEASE, DEVICE));
    } else {
        while (!LOAD(is_full + slot, ACQUIRE, DEVICE)) {}
        out[slot] = items[slot]; // here
    }
}

// CUDA's habit: a fence, a relaxed counter, and a volatile read in the last group.
// launch: --grid 16 --block 128 f32[16] u32[1] f32[1]
// levels: O1 O2 O3
kernel void fence_and_count(global volatile float *parts, global uint *count, global float *out) {
    local bool is_last;
    if (L == 0) {
        ((global float *)parts)[G] = G + 1; // here
        WHEN_MENDED(FENCE(SEQ_CST, "agent"));
        is_last = ADD(count, 1, RELAXED, DEVICE) == 15;
        FENCE(ACQUIRE, "agent");
    }
    SYNC;
    if (is_last && L < 16) ADD(out, ((global float *)parts)[L], RELAXED, DEVICE); // here
    if (is_last && L == 0) *count = 0;
}

// launch: --grid 16 --block 128 f32[16] u32[1] f32[1]
// expect: nothing
kernel void volatile_parts(global volatile float *parts, global uint *count, global float *out) {
    local bool is_last;
    if (L == 0) {
        parts[G] = G + 1;
        FENCE(SEQ_CST, "agent");
        is_last = ADD(count, 1, RELAXED, DEVICE) == 15;
    }
    SYNC;
    if (is_last && L < 16) ADD(out, parts[L], RELAXED, DEVICE);
}

#if __gfx942__ || __gfx1100__ || __gfx1201__
// On these, a bare barrier does not wait for stores.
// launch: --grid 2 --block 128 i32[128] i32[1] i32[128]
// levels: O1 O2 O3
kernel void barrier_is_no_release(global int *data, global int *flag, global int *out) {
    if (G == 0) {
        data[L] = L + 1; // here
        EITHER(__builtin_amdgcn_s_barrier(), SYNC);
        if (L == 0) EITHER(ADD(flag, 1, RELAXED, DEVICE), ADD(flag, 1, RELEASE, DEVICE));
    } else {
        while (!LOAD(flag, ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}
#endif

// launch: --grid 2 --block 64 i32[64] i32[2] i32[64]
kernel void waits_on_the_wrong_flag(global int *data, global int *flags, global int *out) {
    if (G == 0) {
        if (L == 0) STORE(flags, 1, RELEASE, DEVICE);
        SYNC;
        data[L] = L + 1; // here
        SYNC;
        if (L == 0) STORE(flags + 1, 1, RELEASE, DEVICE);
    } else {
        while (!LOAD(flags + EITHER(0, 1), ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}

// The flags of four groups share a word.
// launch: --grid 12 --block 32 u8[12] i32[24]
// expect: nothing
kernel void flags_of_one_byte(global uchar *states, global int *sums) {
    if (L != 0) return;
    STORE(states + G, 1, RELAXED, DEVICE);
    int before = 0;
    if (G > 0) {
        while (LOAD(states + G - 1, ACQUIRE, DEVICE) < 2) {}
        before = sums[G - 1];
    }
    sums[G] = before + 1;
    STORE(states + G, 2, RELEASE, DEVICE);
}

// The second group waits for a counter that says nothing about the data.
// launch: --grid 3 --block 64 i32[64] i32[3] i32[64]
kernel void another_groups_flag(global int *data, global int *flags, global int *out) {
    if (G == 0) data[L] = L + 1; // here
    SYNC;
    if (G < 2 && L == 0) ADD(flags + G, 1, RELEASE, DEVICE);
    if (G == 2) {
        while (!LOAD(flags + EITHER(1, 0), ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}

// Every group reads before any writes, and then the first reader writes.
// launch: --grid 4 --block 64 i32[64] i32[256] i32[1]
kernel void first_reader_writes(global int *data, global int *out, global int *count) {
    out[64 * G + L] = data[L] + 1; // here
    SYNC;
    if (L == 0) ADD(count, 1, RELEASE, DEVICE);
    if (G != 0) return;
    for (int i = 0; i < 1000; i++) __builtin_amdgcn_s_sleep(1);
    WHEN_MENDED(while (LOAD(count, ACQUIRE, DEVICE) < 4) {})
    data[L] = L + 1; // here
}

// All groups but the last agree on a value, which the last reads with no order.
// launch: --grid 4 --block 64 i32[1] i32[256]
kernel void reads_what_others_agree_on(global int *found, global int *out) {
    if (G < 3 && L == 0) *found = 1; // here
    if (G == 3) out[L] = EITHER(*found, 0); // here
}

// launch: --grid 1 --block 128 i32[128] i32[128] 2100
kernel void after_thousands_of_barriers(global int *cells, global int *out, int rounds) {
    int sum = L;
    for (int round = 0; round < rounds; round++) {
        cells[L] = sum;
        SYNC;
        sum += cells[127 - L];
        SYNC;
    }
    cells[L] = sum + L + 1; // here
    EITHER(__asm__ volatile("" : : : "memory"), SYNC);
    out[L] = cells[127 - L]; // here
}

// levels: O1 O2 O3
// launch: --grid 2 --block 32 i32[6400] i32[1] i32[32] 200
kernel void after_hundreds_of_releases(global int *data, global int *flag, global int *out, int rounds) {
    for (int round = 0; round < rounds; round++) {
        if (G == 0) {
            data[32 * round + L] = L + 1; // here
            if (EITHER(round == rounds - 1, false)) STORE(flag, round + 1, RELAXED, DEVICE);
            else STORE(flag, round + 1, RELEASE, DEVICE);
        } else {
            while (LOAD(flag, ACQUIRE, DEVICE) <= round) {}
            out[L] += data[32 * round + L]; // here
        }
    }
}

#if __gfx1100__ || __gfx1201__
// The flag is a plain store on gfx1100, and the bare barrier has not waited for the other wave's data.
// levels: O1 O2 O3
// launch: --grid 2 --block 64 i32[32] i32[1] i32[32]
kernel void stored_flag_after_a_bare_barrier(global int *data, global int *flag, global int *out) {
    if (G == 0) {
        if (L >= 32) data[L - 32] = L; // here
        EITHER(__builtin_amdgcn_s_barrier(), SYNC);
        if (L == 0) STORE(flag, 1, RELEASE, DEVICE);
    } else if (L < 32) {
        while (!LOAD(flag, ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}

// A work-group spans two compute units, so a flag within it needs a fence too.
// levels: O1 O2 O3
// launch: --grid 1 --block 64 i32[32] i32[32]
kernel void flag_within_a_group_with_no_fence(global int *data, global int *out) {
    local int flag;
    if (L == 0) flag = 0;
    SYNC;
    if (L >= 32) {
        data[L - 32] = L; // here
        __asm__ volatile("" : : : "memory");
        EITHER(STORE(&flag, 1, RELAXED, GROUP), STORE(&flag, 1, RELEASE, GROUP));
    } else {
        while (!LOAD(&flag, ACQUIRE, GROUP)) {}
        out[L] = data[L]; // here
    }
}
#endif

#if __gfx942__
// levels: O1 O2 O3
// launch: --grid 2 --block 64 i32[64] i32[1] i32[64]
kernel void no_wait_after_the_write_back(global int *data, global int *flag, global int *out) {
    if (G == 0) {
        data[L] = L + 1; // here
        __asm__ volatile(WAIT_LOADS(0) "buffer_wbl2 sc1\n" WHEN_MENDED(WAIT_LOADS(0)) : : : "memory");
        STORE(flag, 1, RELAXED, DEVICE);
    } else {
        while (!LOAD(flag, ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}

// A fence and then a release give two write-backs. The second has nothing to write, and needs no wait.
// levels: O1 O2 O3
// launch: --grid 2 --block 64 i32[64] i32[1] i32[64]
kernel void second_write_back(global int *data, global int *flag, global int *out) {
    if (G == 0) {
        WHEN_MENDED(data[L] = L + 1);
        __asm__ volatile("buffer_wbl2 sc1\n" WAIT_LOADS(0) : : : "memory");
        EITHER(data[L] = L + 1, ); // here
        __asm__ volatile("buffer_wbl2 sc1" : : : "memory");
        STORE(flag, 1, RELAXED, DEVICE);
    } else {
        while (!LOAD(flag, ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}
#endif

// launch: --grid 16 --block 64 i32[4] i32[4] 6
kernel void a_lock_for_each_bucket(global int *locks, global int *sums, int rounds) {
    for (int round = 0; round < rounds && L == 0; round++) {
        int bucket = (G + round) % 4, held = EITHER(G % 4, bucket);
        while (SWAP(locks + held, 1, ACQUIRE, DEVICE)) {}
        sums[bucket] += G + 1; // here
        SWAP(locks + held, 0, RELEASE, DEVICE);
    }
}

// Every lane takes the lock in its turn, inside the loop.
// launch: --grid 3 --block 128 i32[1] i32[1]
// expect: nothing
kernel void lock_for_all_lanes(global int *lock, global int *total) {
    for (int lane = 0; lane < 64; lane++) {
        if (L % 64 != lane) continue;
        while (LOAD(lock, RELAXED, DEVICE) || SWAP(lock, 1, RELAXED, DEVICE)) {}
        FENCE(SEQ_CST, "agent");
        *total += 1;
        FENCE(SEQ_CST, "agent");
        SWAP(lock, 0, RELAXED, DEVICE);
    }
}

// launch: --grid 8 --block 128 i32[1] i32[128]
kernel void group_holds_a_lock(global int *lock, global int *sums) {
    if (L == 0) while (SWAP(lock, 1, ACQUIRE, DEVICE)) {}
    SYNC;
    sums[L] += G + 1; // here
    WHEN_MENDED(SYNC);
    if (L == 0) STORE(lock, 0, RELEASE, DEVICE);
}

// launch: --grid 8 --block 64 f32[1] u8[8] u16[4]
// expect: nothing
kernel void built_on_compare_and_swap(global float *most, global uchar *bytes, global ushort *halves) {
    int old = *(global int *)most;
    while (old < 64 * G + L &&
           !__scoped_atomic_compare_exchange_n((global int *)most, &old, 64 * G + L, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED, DEVICE)) {}
    ADD(bytes + L % 8, 1, RELAXED, DEVICE);
    ADD(halves + L % 4, 1, RELAXED, DEVICE);
}

// launch: --grid 8 --block 64 i32[1024] i32[1024]
// expect: nothing
kernel void hash_table(global int *keys, global int *values) {
    int key = 1 + (64 * G + L) * 7;
    for (int slot = key * 31 % 1024;; slot = (slot + 1) % 1024) {
        int empty = 0;
        if (!__scoped_atomic_compare_exchange_n(keys + slot, &empty, key, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED, DEVICE)) continue;
        values[slot] = L;
        break;
    }
}

// The second child to arrive goes on to the parent.
// launch: --grid 4 --block 64 i32[512] i32[256]
kernel void up_a_tree(global int *sums, global int *visits) {
    int node = 256 + 64 * G + L;
    sums[node] = L + 1; // here
    for (node /= 2; node > 0; node /= 2) {
        if (EITHER(ADD(visits + node, 1, RELAXED, DEVICE), ADD(visits + node, 1, ACQ_REL, DEVICE)) == 0) return;
        sums[node] = sums[2 * node] + sums[2 * node + 1]; // here
    }
}

// launch: --grid 4 --block 128 i32[1] i32[2048] 16
kernel void takes_tiles_from_a_counter(global int *next, global int *out, int tiles) {
    local int shared;
    for (;;) {
        if (L == 0) shared = ADD(next, 1, RELAXED, DEVICE); // here
        SYNC;
        int tile = shared; // here
        WHEN_MENDED(SYNC);
        if (tile >= tiles) break;
        out[128 * tile + L] = tile;
    }
}

// An unrelated counter orders nothing.
// launch: --grid 4 --block 64 i32[1] i32[1]
kernel void counter_is_no_lock(global int *count, global int *total) {
    if (L != 0) return;
    int order = ADD(count, 1, RELAXED, DEVICE);
    EITHER(*total += order + 1, ADD(total, order + 1, RELAXED, DEVICE)); // here
}

// launch: --grid 4 --block 64 i32[1] i32[4]
kernel void last_writer_wins(global int *count, global int *out) {
    if (L != 0) return;
    int order = ADD(count, 1, RELAXED, DEVICE);
    out[EITHER(0, order)] = G + 1; // here
}

// launch: --grid 1 --block 256 i32[256]
kernel void slots_in_lds_read_early(global int *out) {
    local int count, slots[256];
    if (L == 0) count = 0;
    slots[L] = 0;
    SYNC;
    slots[ADD(&count, 1, RELAXED, GROUP)] = L + 1; // here
    WHEN_MENDED(SYNC);
    out[L] = slots[255 - L]; // here
}

// launch: --grid 1 --block 256 i32[256]
kernel void counter_in_lds_is_no_barrier(global int *out) {
    local int count, tile[256];
    if (L == 0) count = 0;
    SYNC;
    tile[L] = L; // here
    int slot = ADD(&count, 1, RELAXED, GROUP);
    WHEN_MENDED(SYNC);
    out[slot] = tile[255 - L]; // here
}

// launch: --grid 4 --block 64 i32[1]
kernel void total_cleared_by_a_group(global int *total) {
    EITHER(if (G == 0 && L == 0) *total = 0, ); // here
    ADD(total, 1, RELAXED, DEVICE); // here
}

// launch: --grid 4 --block 64 i32[1] i32[256]
kernel void total_read_too_soon(global int *total, global int *out) {
    ADD(total, 1, RELAXED, DEVICE); // here
    SYNC;
    out[64 * G + L] = EITHER(*total, LOAD(total, RELAXED, DEVICE)); // here
}

// levels: O1 O2 O3
// launch: --grid 1 --block 256 i32[256] 3
// expect: nothing
kernel void barrier_by_hand(global int *out, int rounds) {
    local int arrived, tile[256];
    if (L == 0) arrived = 0;
    SYNC;
    int sum = 0;
    for (int step = 0; step < 2 * rounds; step++) {
        if (step % 2) sum += tile[255 - L];
        else tile[L] = step + L;
        ADD(&arrived, 1, RELEASE, GROUP);
        while (LOAD(&arrived, ACQUIRE, GROUP) < 256 * (step + 1)) {}
    }
    out[L] = sum;
}

// launch: --grid 1 --block 256 i32[256]
// expect: nothing
kernel void relaxed_behind_a_macro(global int *out) {
    local int best, is_done;
    if (L == 0) best = is_done = 0;
    SYNC;
    if (LOAD(&best, RELAXED, GROUP) < L) __scoped_atomic_fetch_max(&best, L, __ATOMIC_RELAXED, GROUP);
    STORE(&is_done, L + 1, RELAXED, GROUP);
    out[L] = LOAD(&is_done, RELAXED, GROUP) > 0;
}

// The reader looks once, and takes the data only if the flag is up.
// launch: --grid 1 --block 128 i32[32]
// expect: nothing
kernel void one_look_at_a_flag(global int *out) {
    local int data[32], flag;
    if (L == 0) flag = 0;
    SYNC;
    if (L < 32) {
        data[L] = L;
        STORE(&flag, 1, RELEASE, GROUP);
    } else if (L >= 96 && LOAD(&flag, ACQUIRE, GROUP)) {
        out[L - 96] = data[L - 96];
    }
}

// launch: --grid 1 --block 128 i32[32]
// expect: nothing
kernel void volatile_flag_in_lds(global int *out) {
    local int data[32];
    volatile local int flag;
    if (L == 0) flag = 0;
    SYNC;
    if (L >= 96) {
        data[L - 96] = L;
        FENCE(SEQ_CST, "workgroup");
        flag = 1;
    } else if (L < 32) {
        for (int tries = 0; !flag && tries < 1000000; tries++) __builtin_amdgcn_s_sleep(1);
        FENCE(SEQ_CST, "workgroup");
        out[L] = data[L];
    }
}

// The flag is not the only thing that the polling loop touches.
// launch: --grid 1 --block 128 i32[32] i32[32]
// expect: nothing
kernel void works_while_it_polls(global int *out, global int *tries) {
    local int data[32], flag;
    if (L == 0) flag = 0;
    SYNC;
    if (L >= 96) {
        data[L - 96] = L;
        STORE(&flag, 1, RELEASE, GROUP);
    } else if (L < 32) {
        while (!LOAD(&flag, ACQUIRE, GROUP)) tries[L] += 1;
        out[L] = data[L];
    }
}

// launch: --grid 2 --block 64 i32[64] i32[1] i32[64]
// levels: O1 O2 O3
kernel void scope_too_narrow(global int *data, global int *flag, global int *out) {
    if (G == 0) {
        data[L] = L + 1; // here
        SYNC;
        if (L == 0) STORE(flag, 1, RELEASE, DEVICE);
    } else {
        while (!LOAD(flag, RELAXED, DEVICE)) {}
        EITHER(FENCE(ACQUIRE, "workgroup"), FENCE(ACQUIRE, "agent"));
        out[L] = data[L]; // here
    }
}

// launch: --grid 2 --block 32 i32[32] i32[2] i32[32] 40
// expect: nothing
kernel void ping_pong(global int *ball, global int *turn, global int *out, int rounds) {
    for (int round = 0; round < rounds; round++) {
        while (LOAD(turn, ACQUIRE, DEVICE) != 2 * round + G) {}
        ball[L] += 1;
        STORE(turn, 2 * round + G + 1, RELEASE, DEVICE);
    }
}

// launch: --grid 2 --block 256 i32[1] i32[512]
kernel void global_lock_for_lds(global int *lock, global int *out) {
    local int total;
    if (L == 0) total = 0;
    SYNC;
    if (L % 64 == 0) {
        WHEN_MENDED(while (SWAP(lock, 1, ACQUIRE, DEVICE)) {})
        total += L; // here
        WHEN_MENDED(STORE(lock, 0, RELEASE, DEVICE));
    }
    SYNC;
    out[256 * G + L] = total;
}

#if __gfx942__ || __gfx950__
// Each of these has several L2 caches, which a barrier does not write back.
// launch: --grid 8 --block 128 i32[1024] i32[1] i32[128]
kernel void barrier_then_relaxed_count(global int *parts, global int *count, global int *out) {
    local int is_last;
    parts[128 * G + L] = G + L; // here
    SYNC;
    if (L == 0) {
        WHEN_MENDED(FENCE(RELEASE, "agent"));
        is_last = ADD(count, 1, ACQUIRE, DEVICE) == 7;
    }
    SYNC;
    for (int group = 0; group < 8 && is_last; group++) out[L] += parts[128 * group + L]; // here
}
#endif

// The stores that follow the fence are not what the flag hands over.
// launch: --grid 2 --block 128 i32[128] i32[2] i32[256]
// expect: nothing
kernel void fence_long_before_the_flag(global int *data, global int *flags, global int *out) {
    if (G == 0) {
        data[L] = L;
        if (L == 0) ADD(flags + 1, 1, RELAXED, DEVICE);
        FENCE(RELEASE, "agent");
        out[128 + L] = 1;
        SYNC;
        out[128 + L] += 1;
        SYNC;
        if (L == 0) STORE(flags, 1, RELAXED, DEVICE);
    } else {
        while (!LOAD(flags, ACQUIRE, DEVICE)) {}
        out[L] = data[L];
    }
}

// launch: --grid 2 --block 128 i32[64] i32[2] i32[64]
// expect: nothing
kernel void counts_before_it_releases(global int *data, global int *flags, global int *out) {
    if (G == 0) {
        if (L >= 64) data[L - 64] = L;
        SYNC;
        if (L == 0) ADD(flags + 1, 1, RELAXED, DEVICE), ADD(flags, 1, RELEASE, DEVICE);
    } else if (L < 64) {
        while (!LOAD(flags, ACQUIRE, DEVICE)) {}
        out[L] = data[L];
    }
}

// With two threads, the late wave may have counted before the reader first looks.
// launch: --threads 1 --grid 2 --block 128 i32[128] i32[1] i32[128]
kernel void counts_too_few_waves(global int *data, global int *count, global int *out) {
    if (G == 0) {
        if (L >= 64) for (int i = 0; i < 100; i++) __builtin_amdgcn_s_sleep(1);
        data[L] = L + 1; // here
        ADD(count, 1, RELEASE, DEVICE);
    } else {
        while (LOAD(count, ACQUIRE, DEVICE) < EITHER(64, 128)) {}
        out[L] = data[L]; // here
    }
}

#if __gfx1100__ || __gfx1201__
// Here a work-group spans two compute units, so one wave's release does not wait for another's stores.
// launch: --grid 2 --block 64 i32[32] i32[1] i32[32]
// levels: O1 O2 O3
kernel void other_wave_still_stores(global int *data, global int *flag, global int *out) {
    if (G == 0) {
        if (L >= 32) data[L - 32] = L; // here
        EITHER(__builtin_amdgcn_s_barrier(), SYNC);
        if (L == 0) ADD(flag, 1, RELEASE, DEVICE);
    } else if (L < 32) {
        while (!LOAD(flag, ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}
#endif

#if __gfx803__ || __gfx900__ || __gfx90a__ || __gfx1030__
#define GRID_BARRIER(groups) if (L == 0) __builtin_amdgcn_ds_gws_barrier(groups - 1, 0)

// The last work-group hands a value to the other three, and lets too few of them through.
// launch: --grid 4 --block 32 i32[4]
// expect: deadlock
kernel void semaphore_released_too_seldom(global int *data) {
    if (G == 3) {
        data[3] = 7;
        FENCE(RELEASE, "agent");
        __builtin_amdgcn_ds_gws_sema_br(EITHER(1, 2), 0);
        __builtin_amdgcn_ds_gws_sema_v(0);
        return;
    }
    __builtin_amdgcn_ds_gws_sema_p(0); // here
    FENCE(ACQUIRE, "agent");
    if (data[3] != 7) __builtin_trap();
}

// launch: --grid 40 --block 128 i32[10240]
// expect: race
kernel void rounds_of_a_grid(global int *data) {
    for (int round = 0; round < 3; round++) {
        data[round % 2 * 5120 + 128 * G + L] += data[(round + 1) % 2 * 5120 + 128 * ((G + 7) % 40) + L] + 1; // here
        FENCE(RELEASE, "agent");
        __builtin_amdgcn_s_barrier();
        if (round != EITHER(1, 3)) GRID_BARRIER(40);
        __builtin_amdgcn_s_barrier();
        FENCE(ACQUIRE, "agent");
    }
    WHEN_MENDED(if (data[128 * G + L] != 4) __builtin_trap());
}

// launch: --grid 4 --block 64
// expect: deadlock
kernel void one_group_skips_the_grid_barrier() {
    if (G < EITHER(3, 4)) GRID_BARRIER(4); // here
}
#endif

// levels: O1 O2 O3
// launch: --grid 4 --block 64 i32[1]
kernel void volatile_update(global volatile int *sum) {
    if (L == 0) EITHER(*sum += G + 1, ADD((global int *)sum, G + 1, RELAXED, DEVICE)); // here
}

// levels: O1 O2 O3
// launch: --grid 1 --block 128 i32[128] i32[128]
kernel void volatile_data(global volatile int *data, global int *out) {
    data[L] = L + 1; // here
    WHEN_MENDED(SYNC);
    out[L] = data[127 - L]; // here
}

// levels: O1 O2 O3
// launch: --grid 2 --block 64 i32[128]
kernel void volatile_stores(global volatile int *data) {
    data[EITHER(L, 64 * G + L)] = G + 1; // here
}

// One word that is looked at on the way, and a word for each lane that is polled, are flags.
// levels: O1 O2 O3
// launch: --grid 2 --block 64 i32[1] i32[64] i32[128]
// expect: nothing
kernel void volatile_flags(global volatile int *is_found, global volatile int *is_ready, global int *out) {
    out[64 * G + L] = *is_found;
    if (G == 0) {
        if (L == 0) *is_found = 1;
        is_ready[L] = 1;
    } else {
        while (!is_ready[L]) {}
    }
}

// The reader gives the slot back before it has read it.
// launch: --grid 2 --block 32 i32[32] i32[1] i32[32]
kernel void read_after_the_release(global int *slot, global int *is_free, global int *out) {
    if (G == 0) {
        int item = EITHER(0, slot[L]);
        STORE(is_free, 1, RELEASE, DEVICE);
        __asm__ volatile("" : : : "memory");
        out[L] = EITHER(slot[L], item); // here
    } else {
        while (!LOAD(is_free, ACQUIRE, DEVICE)) {}
        slot[L] = L + 1; // here
    }
}

#if __gfx1030__ || __gfx1100__ || __gfx1201__
// The time moves on at the read after the first flag, while the data is still in flight.
// levels: O1 O2 O3
// launch: --grid 2 --block 32 i32[32] i32[64] i32[32] i32[64]
kernel void read_between_two_flags(global int *data, global int *flags, global int *in, global int *out) {
    if (G == 0) {
        data[L] = L + 1; // here
        STORE(flags + 1, 1, RELAXED, DEVICE);
        __asm__ volatile("" : : : "memory");
        int value = in[L];
        __asm__ volatile("" : : : "memory");
        EITHER(STORE(flags, 1, RELAXED, DEVICE), STORE(flags, 1, RELEASE, DEVICE));
        out[32 + L] = value;
    } else {
        while (!LOAD(flags, ACQUIRE, DEVICE)) {}
        out[L] = data[L]; // here
    }
}
#endif

// levels: O1 O2 O3
// launch: --grid 1 --block 128 i32[64]
// expect: nothing
kernel void polls_that_store_in_each_round(global volatile int *beats) {
    volatile local int flags[2], tries[32];
    if (L < 2) flags[L] = 0;
    if (L < 32) tries[L] = 0;
    SYNC;
    if (L >= 96) {
        for (int nap = 0; nap < 100; nap++) __builtin_amdgcn_s_sleep(1);
        flags[0] = 1;
        flags[1] = 1;
    } else if (L < 32) {
        do tries[L]++;
        while (!flags[0]);
        for (int round = 0; round < 1000000 && !flags[1]; round++) beats[L] = round;
    }
}

// Two work-groups take turns on two threads, so a flag is often raised just as it is polled. The loads look plain.
#if __gfx1100__ || __gfx1030__
// launch: --grid 2 --block 32 --threads 2 i32[64] 20000
// expect: nothing
// levels: O2
kernel void streaming_polls_in_turn(global int *words, int rounds) {
    for (int turn = G; turn < rounds && L == 0; turn += 2) {
        int seen;
        do __asm__ volatile("global_load_dword %0, %1, off glc slc\n" WAIT_LOADS(0) : "=v"(seen) : "v"(words) : "memory");
        while (seen != turn);
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
        words[32] += turn;
        STORE(words, turn + 1, RELEASE, DEVICE);
    }
}
#endif

// launch: --grid 2 --block 32 --threads 2 i32[64] 20000
// expect: nothing
// levels: O2
kernel void invalidating_polls_in_turn(global int *words, int rounds) {
    for (int turn = G; turn < rounds && L == 0; turn += 2) {
        int seen;
        do {
            seen = words[0];
            __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
        } while (seen != turn);
        words[32] += turn;
        STORE(words, turn + 1, RELEASE, DEVICE);
    }
}
