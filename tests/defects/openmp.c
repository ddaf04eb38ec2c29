// Each function has one defect in a target region. The program's argument names the one to call.
#include <dlfcn.h>

#include "defects.h"

int omp_get_thread_num(void), omp_get_team_num(void);

// expect: out-of-bounds
void short_map(void) {
    int data[256], *start = data;
#pragma omp target teams distribute parallel for map(from : start[:EITHER(200, 256)])
    for (int i = 0; i < 256; i++) start[i] = i; // here
}

// expect: use-after-free
void unmapped_too_soon(void) {
    static int data[1 << 14];
    int *start = data, *on_device;
#pragma omp target enter data map(alloc : start[:1 << 14])
#pragma omp target data use_device_ptr(start)
    on_device = start;
#ifndef MENDED
#pragma omp target exit data map(delete : start[:1 << 14])
#endif
#pragma omp target teams distribute parallel for is_device_ptr(on_device)
    for (int i = 0; i < 64; i++) on_device[i] = i; // here
}

// expect: uninitialized
void not_copied(void) {
    static int data[1 << 14], out[256];
#pragma omp target teams distribute parallel for map(EITHER(alloc, to) : data) map(from : out)
    for (int i = 0; i < 256; i++) out[i] = data[i] + 1; // here
}

// expect: race
void no_reduction(void) {
    int total = 0;
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(128) map(total) WHEN_MENDED(reduction(+ : total))
    for (int i = 0; i < 1024; i++) total += i; // here
}

// expect: race
void loop_without_a_wait(void) {
    int stage[128], out[128];
#pragma omp target teams num_teams(1) thread_limit(128) map(alloc : stage) map(from : out)
#pragma omp parallel
    {
#pragma omp for EITHER(nowait, )
        for (int i = 0; i < 128; i++) stage[i] = i; // here
#pragma omp for
        for (int i = 0; i < 128; i++) out[i] = stage[127 - i]; // here
    }
}

// expect: barrier-divergence
void barrier_for_some(void) {
    int out[128] = {0};
#pragma omp target teams num_teams(1) thread_limit(128) map(out)
#pragma omp parallel
    {
        if (omp_get_thread_num() < EITHER(100, 128)) {
            out[omp_get_thread_num()] = 1;
#pragma omp barrier // here
        }
        out[omp_get_thread_num()] += 1;
#pragma omp barrier
        out[omp_get_thread_num()] *= 2;
    }
}

// expect: missing-wait
void load_by_hand(void) {
    int in[64] = {0}, out[64];
#pragma omp target teams distribute parallel for map(to : in) map(from : out)
    for (int i = 0; i < 64; i++) {
        int value = in[0];
#if __AMDGCN__
        __asm__ volatile(GLOBAL_LOAD("%0", "%1") WHEN_MENDED(WAIT_LOADS(0)) "v_not_b32 %0, %0\n" WAIT_LOADS(0) // here
                         : "=&v"(value) : "v"(in + i));
#endif
        out[i] = value;
    }
}

// expect: deadlock
void flag_never_raised(void) {
    int flags[2] = {0};
#pragma omp target teams num_teams(2) thread_limit(64) map(flags)
    {
        int team = omp_get_team_num(), seen = 0;
#pragma omp atomic write
        flags[team] = EITHER(0, 1);
        while (!seen) {
#pragma omp atomic read // here
            seen = flags[1 - team]; // here
        }
    }
}

// expect: nothing
void constructs_that_synchronise(void) {
    int total = 0, count = 0, cells[256];
#pragma omp target teams num_teams(3) thread_limit(128) map(total, count) map(from : cells)
    {
        int shared[8], sum = 0;
        for (int i = 0; i < 8; i++) shared[i] = i;
#pragma omp parallel for reduction(+ : sum) schedule(static, 4)
        for (int i = 0; i < 256; i++) sum += shared[i % 8];
#pragma omp distribute parallel for
        for (int i = 0; i < 256; i++) {
            cells[i] = sum;
#pragma omp atomic
            count++;
        }
#pragma omp atomic
        total += sum;
    }
#pragma omp target parallel num_threads(128) map(total, cells)
    {
        cells[omp_get_thread_num()] = 1;
#pragma omp barrier
#pragma omp atomic
        total += cells[127 - omp_get_thread_num()];
    }
}

int main(int count, char **words) {
    ((void (*)(void))dlsym(0, words[count - 1]))();
    return 0;
}
