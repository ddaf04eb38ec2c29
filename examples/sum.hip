// A whole HIP program, which needs no GPU under wavetrap:
//     hipcc -g -O2 --offload-arch=gfx900 examples/sum.hip -o sum
//     wavetrap run -- ./sum
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void add_up(int *total, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(total, i);
}

int main() {
    int *total, result = 0;
    if (hipMalloc(&total, sizeof result) != hipSuccess) return 1;
    if (hipMemcpy(total, &result, sizeof result, hipMemcpyHostToDevice) != hipSuccess) return 1;
    add_up<<<4, 256>>>(total, 1000);
    if (hipMemcpy(&result, total, sizeof result, hipMemcpyDeviceToHost) != hipSuccess) return 1;
    std::printf("sum %d\n", result);
    return hipFree(total) != hipSuccess;
}
