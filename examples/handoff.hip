// One wave waits for a flag that another wave raises too late. It hangs, and docs/guide.md explains why.
#include <hip/hip_runtime.h>

__global__ void handoff() {
    __shared__ int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x < 64) while (atomicAdd(&ready, 0) == 0) {}
    __syncthreads();
    if (threadIdx.x == 64) atomicExch(&ready, 1);
}

int main() {
    handoff<<<1, 128>>>();
    return hipDeviceSynchronize() != hipSuccess;
}
