// languages: OpenCL HIP
// launch: --grid 1 --block 64 i32[1024] 16
#include "defects.h"
// Optimised code keeps `row` in registers, and indexes them with M0. `n` is its length.
#define ROW(type) type row[16]; _Pragma("unroll") for (int i = 0; i < 16; i++) row[i] = data[64 * i + L]
#define STORE_ROW _Pragma("unroll") for (int i = 0; i < 16; i++) data[64 * i + L] = row[i]

// expect: out-of-bounds
// levels: O1 O2 O3
kernel void reads_past(global int *data, int n) {
    ROW(int);
    data[L] = row[EITHER(n, n - 1)]; // here
}

// expect: out-of-bounds
// levels: O1 O2 O3
kernel void reads_before(global int *data, int n) {
    ROW(int);
    data[L] = row[n - EITHER(17, 16)]; // here
}

// expect: out-of-bounds
// levels: O1 O2 O3
kernel void writes_past(global int *data, int n) {
    ROW(float);
    row[EITHER(n + 40, n - 1)] = 3; // here
    STORE_ROW;
}

// expect: out-of-bounds
// levels: O1 O2 O3
kernel void loop_too_long(global int *data, int n) {
    ROW(int);
    int sum = 0;
#pragma nounroll
    for (int i = 0; i < n + EITHER(1, 0); i++) sum = 3 * sum + row[i]; // here
    data[L] = sum;
}

#if __gfx942__ || __gfx1100__ || __gfx1201__
// expect: out-of-bounds
// levels: O1 O2 O3
kernel void wide_elements(global int *data, int n) {
    ROW(double);
    data[L] = row[EITHER(n, n - 1)]; // here
}
#endif

// The source does not show which array a macro subscripts, but no register has so high a number.
#define AT(i) row[i]
// expect: out-of-bounds
// levels: O1 O2 O3
kernel void past_all_registers(global int *data, int n) {
    ROW(int);
    data[L] = AT(EITHER(n + 150, n - 1)); // here
}

// The compiler reads first, and then selects.
// expect: nothing
kernel void guarded_read(global int *data, int n) {
    ROW(int);
    int value = data[L] + 1;
    if (n < 16) value = row[n];
    data[L] = value;
}
