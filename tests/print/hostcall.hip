#include <hip/hip_runtime.h>
#include <cassert>

__global__ void count(int rounds) {
    for (int round = 0; round < rounds; round++) printf("%d %d\n", blockIdx.x * blockDim.x + threadIdx.x, round);
}

__global__ void formats(int n, float x) {
    int length = printf("%s, and %d %.2f %llx\n", "a string that takes more than one packet of fifty-six bytes", -n, x, 1ull << 40);
    printf("that was %d\n", length);
}

__global__ void checks(int n) {
    assert(n > 0);
    if (threadIdx.x == 0) printf("before\n");
    assert(threadIdx.x < n);
}

__global__ void allocates(int n) {
    volatile int *small = (int *)malloc(4 * n), *large = (int *)malloc(n << 20);
    small[n - 1] = 5, large[n] = 6;
    printf("%d\n", small[n - 1] + large[n]);
    free((void *)small), free((void *)large);
}
