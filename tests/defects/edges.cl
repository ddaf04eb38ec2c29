// expect: out-of-bounds
// languages: OpenCL HIP
#include "defects.h"

// launch: --grid 1 --block 64 f32[255] f32[64]
// mended: --grid 1 --block 64 f32[256] f32[64]
kernel void last_vector_is_short(global const float4 *in, global float *out) {
    float4 value = in[L]; // here
    out[L] = value.x + value.y + value.z + value.w;
}

// launch: --grid 1 --block 64 i32[64] i32[4] 4
kernel void uniform_read_past_the_end(global int *__restrict out, global const int *__restrict in, int count) {
    out[L] = in[count - EITHER(0, 1)]; // here
}

// launch: --grid 1 --block 64 i32[64] i32[3] u8[1] i32[7]
// expect: nothing
kernel void widened_uniform_reads(global int *__restrict out, global const int *__restrict three,
                                  global const uchar *__restrict one, global const int *__restrict seven) {
    out[L] = three[0] + three[1] + three[2] + *one + seven[0] + seven[1] + seven[2] + seven[3] + seven[4] + seven[5] + seven[6];
}

// launch: --grid 1 --block 64 i32[16]
kernel void bin_past_the_end(global int *bins) {
    ADD(bins + L % EITHER(17, 16), 1, RELAXED, DEVICE); // here
}

// launch: --grid 1 --block 64 null
// mended: --grid 1 --block 64 i32[64]
kernel void null_argument(global int *out) {
    out[L] = 1; // here
}

// launch: --grid 1 --block 64 i32[64] 1
kernel void before_lds(global int *out, int shift) {
    local int tile[64];
    tile[L] = L;
    SYNC;
    out[L] = tile[EITHER(L - shift, L)]; // here
}

// levels: O1 O2 O3
// launch: --grid 1 --block 64 i32[64] 9
// expect: stack-overflow
kernel void just_past_a_private_array(global int *out, int count) {
    volatile int values[8];
    for (int i = 0; i < EITHER(count + 40, 8); i++) values[i] = i; // here
    out[L] = values[L % 8];
}

// The compiler reads LDS ahead of the test that guards it.
// launch: --grid 1 --block 64 i32[64]
// expect: nothing
kernel void guarded_neighbours(global int *out) {
    local int tile[64];
    tile[L] = L;
    SYNC;
    out[L] = (L > 0 ? tile[L - 1] : 0) + (L < 63 ? tile[L + 1] : 0);
}

// launch: --grid 1 --block 64 f32[40] f32[40]
// expect: nothing
kernel void range_checked(global float *out, global float *in) {
    __amdgpu_buffer_rsrc_t from = __builtin_amdgcn_make_buffer_rsrc((global void *)in, 0, 160, BUFFER_FLAGS);
    __amdgpu_buffer_rsrc_t to = __builtin_amdgcn_make_buffer_rsrc((global void *)out, 0, 160, BUFFER_FLAGS);
    __builtin_amdgcn_raw_buffer_store_b32(__builtin_amdgcn_raw_buffer_load_b32(from, 4 * L, 0, 0) + 1, to, 4 * L, 0, 0);
}

// launch: --grid 1 --block 64 f32[64] f32[40]
kernel void range_too_wide(global uint *out, global float *in) {
    __amdgpu_buffer_rsrc_t from = __builtin_amdgcn_make_buffer_rsrc((global void *)in, 0, EITHER(-1, 160), BUFFER_FLAGS);
    out[L] = __builtin_amdgcn_raw_buffer_load_b32(from, 4 * L, 0, 0); // here
}

// launch: --grid 1 --block 128 i32[128] 100
// expect: barrier-divergence
kernel void barrier_in_a_guard(global int *out, int count) {
    local int tile[128];
    tile[L] = 0;
    for (int round = 0; round < 2; round++) {
        if (EITHER(L < count, true)) {
            tile[L] += L;
            SYNC; // here
        }
        out[L] += tile[L];
        SYNC; // here
    }
}

// launch: --grid 1 --block 128 i32[1]
// expect: barrier-divergence
kernel void barrier_inside_a_reduction(global int *out) {
    local int parts[128];
    parts[L] = L;
    SYNC;
    for (int gap = 64; gap > 0; gap /= 2) {
        if (L < gap) {
            parts[L] += parts[L + gap];
            EITHER(SYNC, ); // here
        }
        WHEN_MENDED(SYNC);
    }
    SYNC;
    *out = parts[0];
}

// launch: --grid 1 --block 128 i32[128]
// expect: barrier-divergence
kernel void a_barrier_on_each_side(global int *out) {
    local int tile[128];
    if (EITHER(L % 2, out[0] == 0)) {
        tile[L] = 1;
        SYNC; // here
        out[L] = tile[127 - L] * 3;
    } else {
        tile[L] = 2;
        SYNC; // here
        out[L] = tile[(L + 1) % 128] + 5;
    }
}

CALLED void wait_for_all(void) {
    SYNC; // here
}

// launch: --grid 1 --block 128 i32[128]
// expect: barrier-divergence
kernel void barrier_in_a_callee(global int *out) {
    if (EITHER(L < 100, true)) wait_for_all(); // here
    out[L] = 1;
    wait_for_all();
}

// launch: --grid 1 --block 200 i32[200] 3
// expect: nothing
kernel void barriers_after_uneven_loops(global int *out, int rounds) {
    local int tile[200];
    for (int round = 0; round < rounds; round++) {
        int sum = 0;
        for (int i = 0; i < L % 5; i++) sum += out[L];
        tile[L] = sum;
        wait_for_all();
        if (L % 3 == round) out[L] = tile[199 - L];
        SYNC;
    }
}

// Producers and consumers are whole waves, each kind with barriers of its own.
// launch: --grid 1 --block 128 i32[64] 4
// expect: nothing
kernel void specialised_waves(global int *out, int rounds) {
    local int tile[2][64];
    if (L < 64) {
        for (int round = 0; round < rounds; round++) {
            tile[round % 2][L] = round;
            SYNC;
        }
    } else {
        for (int round = 0; round < rounds; round++) {
            SYNC;
            out[L - 64] += tile[round % 2][127 - L];
        }
    }
}

// launch: --grid 1 --block 64 i32[2]
// expect: deadlock
kernel void counts_its_attempts(global int *state) {
    WHEN_MENDED(STORE(state, 1, RELAXED, DEVICE));
    while (!LOAD(state, ACQUIRE, DEVICE)) ADD(state + 1, 1, RELAXED, DEVICE); // here
}

// launch: --grid 1 --block 64 i32[1] i32[64]
// expect: deadlock
kernel void backs_off(global int *flag, global int *tries) {
    WHEN_MENDED(STORE(flag, 1, RELAXED, DEVICE));
    int count = 0;
    for (int pause = 1; !LOAD(flag, ACQUIRE, DEVICE); pause = pause < 16 ? 2 * pause : pause) { // here
        for (int i = 0; i < pause; i++) __builtin_amdgcn_s_sleep(1);
        count++;
    }
    tries[L] = count;
}

// launch: --grid 2 --block 64 i32[2] i32[2]
// expect: deadlock
kernel void locks_in_either_order(global int *locks, global int *held) {
    if (L != 0) return;
    int first = EITHER(G, 0);
    while (SWAP(locks + first, 1, ACQUIRE, DEVICE)) {}
    STORE(held + G, 1, RELEASE, DEVICE);
    EITHER(while (!LOAD(held + 1 - G, ACQUIRE, DEVICE)) {}, );
    while (SWAP(locks + 1 - first, 1, ACQUIRE, DEVICE)) {} // here
    STORE(locks + 1 - first, 0, RELEASE, DEVICE), STORE(locks + first, 0, RELEASE, DEVICE);
}

// launch: --grid 1 --block 64 i32[1]
// expect: deadlock
kernel void waits_for_its_own_wave(global int *flag) {
    WHEN_MENDED(if (L == 1) STORE(flag, 1, RELEASE, DEVICE));
    SYNC;
    if (L == 0) while (!LOAD(flag, ACQUIRE, DEVICE)) {} // here
    SYNC;
    if (L == 1) STORE(flag, 1, RELEASE, DEVICE);
}

// launch: --grid 1 --block 64 i32[2]
// expect: deadlock
kernel void tickets_for_all_lanes(global int *tickets) {
    if (EITHER(false, L != 0)) return;
    int ticket = ADD(tickets, 1, RELAXED, DEVICE);
    while (LOAD(tickets + 1, ACQUIRE, DEVICE) != ticket) {} // here
    ADD(tickets + 1, 1, RELEASE, DEVICE);
}

// launch: --grid 1 --block 128 i32[128] 0
// mended: --grid 1 --block 128 i32[128] 64
// expect: deadlock
kernel void stride_of_zero(global int *out, int stride) {
    for (int i = L; i < 128; i += stride) { // here
        if (i == L) out[i] += 1; // here
    }
}

// launch: --grid 1 --block 128 i32[1]
// expect: deadlock
kernel void all_meet_and_poll(global int *flag) {
    local int is_done;
    do {
        SYNC;
        if (L == 0) is_done = LOAD(flag, ACQUIRE, DEVICE) + EITHER(0, 1); // here
        SYNC;
    } while (!is_done); // here
}

// Slow, but each ends: after a count of attempts, and once another group has counted far enough.
// levels: O1 O2 O3
// launch: --grid 2 --block 64 i32[3] 60000
// expect: nothing
kernel void gives_up_in_the_end(global int *state, int most) {
    if (L != 0) return;
    if (G == 0) while (!LOAD(state, ACQUIRE, DEVICE) && ADD(state + 1, 1, RELAXED, DEVICE) < most) {}
    if (G == 1) while (LOAD(state + 1, RELAXED, DEVICE) < most) ADD(state + 2, 1, RELAXED, DEVICE);
}
