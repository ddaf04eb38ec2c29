#include "defects.h"

__device__ int table[48], neighbour[64];
__constant__ int limits[64] = {1};

// launch: --grid 1 --block 64
// expect: out-of-bounds
extern "C" __global__ void into_the_next_variable() {
    if (L < EITHER(64, 48)) table[L] = L; // here
    neighbour[L] = L;
}

// launch: --grid 1 --block 64 i32[64] --lds 128
// mended: --grid 1 --block 64 i32[64] --lds 256
// expect: out-of-bounds
extern "C" __global__ void dynamic_lds(int *out) {
    extern __shared__ int tile[];
    tile[L] = L; // here
    __syncthreads();
    out[L] = tile[63 - L];
}

__device__ __attribute__((noinline)) void put(int *place, int value) {
    *place = value; // here
}

// launch: --grid 1 --block 128 i32[128]
// expect: race
extern "C" __global__ void through_a_flat_pointer(int *out) {
    __shared__ int tile[128];
    put(tile + L, L);
    WHEN_MENDED(__syncthreads());
    out[L] = tile[127 - L]; // here
}

// launch: --grid 8 --block 64 i32[2] i32[1]
// expect: race
extern "C" __global__ void ticket_lock(int *tickets, int *total) {
    if (L != 0) return;
    int ticket = ADD(tickets, 1, RELAXED, DEVICE);
    while (LOAD(tickets + 1, ACQUIRE, DEVICE) != ticket) {}
    WHEN_MENDED(*total += 1);
    STORE(tickets + 1, ticket + 1, RELEASE, DEVICE);
    EITHER(*total += 1, ); // here
}

// launch: --grid 1 --block 64 f32[64] 60
// expect: uninitialized
extern "C" __global__ void padded_maximum(float *out, int count) {
    __shared__ float tile[64];
    if (L < EITHER(count, 64)) tile[L] = L;
    __syncthreads();
    out[L] = __builtin_fmaxf(tile[L], tile[63 - L]); // here
}

// launch: --grid 1 --block 64 i32[64]
// expect: barrier-divergence
extern "C" __global__ void barrier_for_a_few(int *out) {
    if (EITHER(L < 5, limits[0])) __syncthreads(); // here
    out[L] = 1;
    __syncthreads();
}

// launch: --grid 1 --block 64 i32[64] i32[64]
// expect: missing-wait
extern "C" __global__ void load_by_hand(int *out, const int *in) {
    int value;
    asm volatile(GLOBAL_LOAD("%0", "%1") WHEN_MENDED(WAIT_LOADS(0)) : "=&v"(value) : "v"(in + L)); // here
    out[L] = value; // here
}

// launch: --grid 1 --block 64 i32[1] i32[1]
// expect: deadlock
extern "C" __global__ void lanes_share_a_lock(int *lock, int *total) {
    if (L > EITHER(1, 0)) return;
    while (SWAP(lock, 1, ACQUIRE, DEVICE)) {} // here
    *total += 1;
    STORE(lock, 0, RELEASE, DEVICE);
}

// For gfx803, LLVM 22 reads the base of private memory through a null pointer here.
#if __gfx90a__ || __gfx942__ || __gfx1100__ || __gfx1201__
__device__ int depth_of(int levels) {
    volatile int frame[32];
    frame[levels % 32] = levels; // here
    return levels == 0 ? 0 : depth_of(levels - 1) + frame[levels % 32]; // here
}

// launch: --grid 1 --block 64 i32[64] 100000
// mended: --grid 1 --block 64 i32[64] 3
// expect: stack-overflow
extern "C" __global__ void recurses_too_deep(int *out, int levels) {
    out[L] = depth_of(levels + L % 2);
}
#endif

// launch: --grid 1 --block 64 i32[64] 1
// expect: out-of-bounds
extern "C" __global__ void writes_a_literal(int *out, int place) {
    volatile char *text = EITHER((char *)"constant", (char *)out);
    text[place] = 'x'; // here
}

// Unoptimised code keeps the pointer in memory.
// levels: O1 O2 O3
// launch: --grid 1 --block 64 48
// expect: out-of-bounds
extern "C" __global__ void one_item_past_a_variable(int place) {
    if (L == 0) table[place - EITHER(0, 1)] = 1; // here
    neighbour[L] += 2;
}

// levels: O1 O2 O3
// launch: --grid 1 --block 64 i32[64] 70
// expect: out-of-bounds
extern "C" __global__ void looks_up_past_a_table(int *out, int place) {
    out[L] = limits[EITHER(place, place % 64)]; // here
}

// launch: --grid 1 --block 64 i32[64] 1
// expect: nothing
extern "C" __global__ void one_of_two_variables(int *out, int place) {
    int *chosen = L % 2 ? table : neighbour;
    out[L] = chosen[place + L % 40] + (place ? neighbour : table)[L];
}

struct Shape {
    __device__ virtual int area(int scale) const { return scale; }
};

struct Square : Shape {
    char side;
    __device__ int area(int scale) const override { return side * side * scale; }
};

// launch: --grid 1 --block 64 i32[64]
// expect: nothing
extern "C" __global__ void virtual_calls(int *out) {
    Shape shape;
    Square square;
    square.side = L;
    out[L] = (L % 3 ? &square : &shape)->area(2);
}

typedef struct {
    uint low : 3, middle : 7, unused : 9, high : 5;
} Packed;

// launch: --grid 1 --block 64 u32[64] i32[64]
// expect: nothing
kernel void bit_fields(global Packed *all, global int *out) {
    local Packed near[64];
    near[L].low = L, near[L].high = 2;
    SYNC;
    near[63 - L].middle = L;
    SYNC;
    all[L] = near[L];
    out[L] = near[L].low + near[L].middle * near[L].high;
}

// The array's first value is a nameless constant, which the linker puts after `named`.
__device__ int targets[4];
__device__ int *const named = targets;
// launch: --grid 1 --block 64 i32[64]
// expect: nothing
__attribute__((optnone))
kernel void constant_of_addresses(int *out) {
    int *const *volatile kept = &named;
    int *places[4] = {targets + 3, targets + 2, targets + 1, targets};
    out[L] = *places[L % 4] + **kept;
}
