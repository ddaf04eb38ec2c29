// languages: OpenCL HIP
// launch: --grid 2 --block 64 i32[256] 64
#include "defects.h"
// Each kernel gets 64 as `n`, so that the compiler cannot know it.
#define TWO_ARRAYS local int a[64], b[64]; a[L] = L; b[L] = -L; SYNC
#define OUT out[64 * G + L]
#if __HIP__
#define PRIVATE_POINTER *
#define atomic_inc(p) ADD(p, 1, RELAXED, GROUP)
#else
#define PRIVATE_POINTER private *
#endif

FUNCTION static inline __attribute__((always_inline)) int inlined_at(int LOCAL_POINTER p, int i) {
    return p[i];
}

CALLED int called_at(int LOCAL_POINTER p, int i) {
    return p[i];
}

CALLED void fill(int PRIVATE_POINTER p, int count) {
    for (int i = 0; i < count; i++) p[i] = i;
}

// expect: out-of-bounds
kernel void right_halo(global int *out, int n) {
    TWO_ARRAYS;
    int next = a[EITHER(L + 1, (L + 1) % 64)]; // here
    SYNC;
    OUT = next + b[63 - L];
}

// expect: out-of-bounds
kernel void left_halo(global int *out, int n) {
    TWO_ARRAYS;
    int previous = b[EITHER(L - 1, (L + 63) % 64)]; // here
    SYNC;
    OUT = previous + a[63 - L];
}

// expect: out-of-bounds
kernel void all_lanes_in_neighbour(global int *out, int n) {
    TWO_ARRAYS;
    a[L + EITHER(n, n - 64)] = 7; // here
    SYNC;
    OUT = a[63 - L] + b[63 - L];
}

// The machine code is that of `b[L]`.
// expect: out-of-bounds
kernel void folded_into_neighbour(global int *out, int n) {
    TWO_ARRAYS;
    a[L + EITHER(64, 0)] += 7; // here
    SYNC;
    OUT = a[63 - L] + b[63 - L];
}

// expect: out-of-bounds
kernel void one_row_too_many(global int *out, int n) {
    local float tile[8][8], other[8][8];
    tile[L / 8][L % 8] = L;
    other[L / 8][L % 8] = 1;
    SYNC;
    float sum = 0;
#pragma nounroll
    for (int row = 0; row < n / 8 + EITHER(1, 0); row++) sum += tile[row][L % 8]; // here
    SYNC;
    OUT = sum * other[L % 8][L / 8];
}

// expect: out-of-bounds
kernel void bin_too_high(global int *out, int n) {
    TWO_ARRAYS;
    atomic_inc(&a[EITHER(L + 1, L) * n / 64]); // here
    SYNC;
    OUT = a[63 - L] + b[63 - L];
}

// expect: out-of-bounds
kernel void into_a_counter(global int *out, int n) {
    local char flags[64];
    local int count;
    if (L == 0) count = n;
    flags[L] = 0;
    SYNC;
    if (L == 0) flags[EITHER(n, n - 1)] = 1; // here
    SYNC;
    OUT = flags[63 - L] + count;
}

// expect: out-of-bounds
kernel void through_a_pointer(global int *out, int n) {
    TWO_ARRAYS;
    int LOCAL_POINTER row = a;
    row[EITHER(L + 1, L)] = n; // here
    SYNC;
    OUT = a[63 - L] + b[63 - L];
}

FUNCTION static inline __attribute__((always_inline)) int inlined_sum(int LOCAL_POINTER p, int count) {
    int sum = 0;
#pragma nounroll
    for (int i = 0; i < count; i++) sum += p[i]; // here
    return sum;
}
// expect: out-of-bounds
kernel void in_an_inlined_loop(global int *out, int n) {
    TWO_ARRAYS;
    OUT = inlined_sum(a, n + EITHER(1, 0)) * inlined_sum(b, n);
}

CALLED void put(int LOCAL_POINTER p, int i) {
    p[i] = i; // here
}
// expect: out-of-bounds
kernel void in_a_called_function(global int *out, int n) {
    TWO_ARRAYS;
    put(b, L);
    SYNC;
    put(a, EITHER(L + 1, L));
    SYNC;
    OUT = a[63 - L] + b[63 - L];
}

// expect: out-of-bounds
kernel void private_write(global int *out, int n) {
    volatile int low[64], high[64], top[64];
    for (int i = 0; i < n; i++) low[i] = high[i] = top[i] = i;
    high[L + EITHER(1, 0)] = 1; // here
    OUT = low[L] + high[L] + top[L];
}

// expect: out-of-bounds
kernel void private_loop_downwards(global int *out, int n) {
    volatile short low[64], high[64], top[64];
    for (int i = 0; i < n; i++) low[i] = high[i] = top[i] = i;
    int sum = 0;
    for (int i = n - 1; i >= EITHER(-1, 0); i--) sum += high[i]; // here
    OUT = sum + low[L] + top[L];
}

CALLED void clear(int PRIVATE_POINTER p, int count) {
#pragma nounroll
    for (int i = 0; i < count; i++) p[i] = -i; // here
}
// expect: out-of-bounds
kernel void in_the_callers_frame(global int *out, int n) {
    int low[64], middle[64], high[64];
    fill(low, n);
    clear(middle, n + EITHER(1, 0));
    fill(high, n);
    OUT = low[L] + middle[L] + high[L];
}

// There, LLVM 22's called functions read the apertures through a null pointer.
#if !__GFX8__
CALLED int own_arrays(int n, int index) {
    volatile int low[64], middle[64], high[64];
    for (int i = 0; i < n; i++) low[i] = middle[i] = high[i] = i;
    return middle[index]; // here
}
// expect: out-of-bounds
kernel void in_a_functions_frame(global int *out, int n) {
    OUT = own_arrays(n, EITHER(L + 1, L));
}
#endif

// expect: nothing
kernel void idle_lane_reads_past(global int *out, int n) {
    TWO_ARRAYS;
    int next = ((volatile int LOCAL_POINTER)a)[L + 1];
    int previous = b[L - 1];
    OUT = (L < n - 1 ? next : 0) + (L > n - 64 ? previous : 0);
}

// expect: nothing
kernel void chosen_at_run_time(global int *out, int n) {
    TWO_ARRAYS;
    int LOCAL_POINTER by_lane = L & 1 ? a : b;
    int LOCAL_POINTER by_bit = L & 8 ? b : a;
    int sum = by_lane[n - 1] + by_bit[L];
#pragma nounroll
    for (int i = 0; i < n; i++) {
        int LOCAL_POINTER by_round = i & 1 ? b : a;
        sum += by_round[L];
    }
    OUT = sum + (a[L] & 1 ? b[63 - L] : a[63 - L]);
}

// expect: nothing
kernel void chosen_in_a_branch(global int *out, int n) {
    TWO_ARRAYS;
    int LOCAL_POINTER p = a;
    if (L % 3 == 0) {
        p = b;
        out[128 + 64 * G + L] = 1;
    }
    OUT = p[L];
}

// expect: nothing
kernel void ping_pong(global int *out, int n) {
    TWO_ARRAYS;
    int LOCAL_POINTER from = a;
    int LOCAL_POINTER to = b;
    for (int step = 1; step < n; step *= 2) {
        to[L] = from[L] + (L >= step ? from[L - step] : 0);
        SYNC;
        int LOCAL_POINTER old = from;
        from = to;
        to = old;
    }
    OUT = from[L];
}

// expect: nothing
kernel void called_with_either(global int *out, int n) {
    TWO_ARRAYS;
    OUT = called_at(a, L) + called_at(b, L) + called_at(L & 2 ? a : b, L) + inlined_at(a, 63 - L) + inlined_at(b, L) +
          called_at(a + 64, -1 - L);
}

// Both sides of each choice have the same address.
// expect: nothing
kernel void one_after_the_other(global int *out, int n) {
    TWO_ARRAYS;
    int i = 2 * L + n - 64;
    int LOCAL_POINTER p = i < 64 ? a + i : b + i - 64;
    int sum = *p;
    SYNC;
    if (i < 64) a[i] = sum;
    else b[i - 64] = sum;
    SYNC;
    OUT = i < 63 ? a[i + 1] : b[i - 63];
}

// expect: nothing
kernel void merged_and_hoisted(global int *out, int n) {
    TWO_ARRAYS;
    int first = a[n - 1];
    if (L > 0)
        for (int i = 0; i < n / 32; i++) out[128 * i + 64 * G + L] = first * b[L - 1] + a[63] + b[0] + a[L] + b[L];
}

// expect: nothing
kernel void copies_of_structures(global int *out, int n) {
    typedef struct { int x, y[3]; } Item;
    local Item from[64], to[64];
    Item own[2] = {{L, {1, 2, 3}}, {n, {4, 5, 6}}}, spare[2];
    from[L] = own[L & 1];
    SYNC;
    to[L] = from[63 - L];
    SYNC;
    spare[L & 1] = to[63 - L];
    own[0] = spare[L & 1];
    OUT = own[0].x + to[L].y[L % 3];
}

// expect: nothing
kernel void hidden_name(global int *out, int n) {
    TWO_ARRAYS;
    int sum = a[63 - L];
    {
        int LOCAL_POINTER a = b;
        sum += a[L];
    }
    OUT = sum;
}

// The arrays of the two blocks share their stack slots.
// expect: nothing
kernel void shared_slots(global int *out, int n) {
    int sum = 0;
    {
        int small[16], other[16];
        fill(small, n / 4);
        fill(other, n / 4);
        sum += small[L / 4] + other[L / 4];
    }
    {
        int large[64];
        fill(large, n);
        sum += large[L];
    }
    OUT = sum;
}
