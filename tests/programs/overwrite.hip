// One kernel that changes written, unwritten and host memory, and then stores past a buffer.
#include <hip/hip_runtime.h>

constexpr int COUNT = 100000;

__global__ void change(int *written, int *partly_written, int *host) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    written[index] += index;
    partly_written[index] = index;
    atomicAdd(host, 1);
    if (index == COUNT - 1) written[COUNT] = 0;
}

int main() {
    int *written, *partly_written, *host;
    hipMalloc(&written, 4 * COUNT);
    hipMalloc(&partly_written, 4 * COUNT);
    hipHostMalloc(&host, 4);
    *host = 7;
    hipMemset(written, 5, 4 * COUNT);
    hipMemset(partly_written, 0, 4 * COUNT / 10);
    change<<<COUNT / 250, 250>>>(written, partly_written, host);
    return hipDeviceSynchronize();
}
