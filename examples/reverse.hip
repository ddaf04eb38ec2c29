// Reverses 128 numbers through shared memory. It has a race, which docs/guide.md finds and mends.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void reverse(int *data) {
    __shared__ int tile[128];
    tile[threadIdx.x] = data[threadIdx.x];
    // A barrier is missing here.
    data[threadIdx.x] = tile[127 - threadIdx.x];
}

int main() {
    int numbers[128], *data;
    for (int i = 0; i < 128; i++) numbers[i] = i;
    if (hipMalloc(&data, sizeof numbers) != hipSuccess) return 1;
    if (hipMemcpy(data, numbers, sizeof numbers, hipMemcpyHostToDevice) != hipSuccess) return 1;
    reverse<<<1, 128>>>(data);
    if (hipMemcpy(numbers, data, sizeof numbers, hipMemcpyDeviceToHost) != hipSuccess) return 1;
    std::printf("first %d, last %d\n", numbers[0], numbers[127]);
    return hipFree(data) != hipSuccess;
}
