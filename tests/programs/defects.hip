// Defects that take a host program. The first argument names one, and a second argument mends it.
#include <hip/hip_runtime.h>

#include <string>

__global__ void fill(int *data, int value) { data[threadIdx.x] = value; }
__global__ void add_one(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x] + 1; }
__global__ void meet(int *own, int *other, bool speaks_first) {
    if (speaks_first) __atomic_store_n(own, 1, __ATOMIC_RELEASE);
    while (!__atomic_load_n(other, __ATOMIC_ACQUIRE)) {}
    __atomic_store_n(own, 1, __ATOMIC_RELEASE);
}

int main(int count, char **words) {
    std::string defect = words[1];
    bool is_mended = count > 2;
    int *first, *second, host[64] = {};
    hipMalloc(&first, sizeof host);
    hipMalloc(&second, sizeof host);
    if (defect == "streams") {
        hipStream_t producer, consumer;
        hipEvent_t filled;
        hipStreamCreate(&producer), hipStreamCreate(&consumer), hipEventCreate(&filled);
        hipMemcpy(first, host, sizeof host, hipMemcpyHostToDevice);
        fill<<<1, 64, 0, producer>>>(first, 1);
        hipEventRecord(filled, producer);
        if (is_mended) hipStreamWaitEvent(consumer, filled, 0);
        add_one<<<1, 64, 0, consumer>>>(second, first);
    } else if (defect == "after-you") {
        hipStream_t streams[2];
        hipStreamCreate(streams), hipStreamCreate(streams + 1);
        hipMemcpy(first, host, sizeof host, hipMemcpyHostToDevice);
        meet<<<2, 64, 0, streams[0]>>>(first, first + 1, false);
        meet<<<2, 64, 0, streams[1]>>>(first + 1, first, is_mended);
    } else if (defect == "short-copy") {
        hipMemcpy(first, host, is_mended ? sizeof host : 64, hipMemcpyHostToDevice);
        add_one<<<1, 64>>>(second, first);
        hipMemcpy(host, second, sizeof host, hipMemcpyDeviceToHost);
    } else if (defect == "freed") {
        if (!is_mended) hipFree(first);
        fill<<<1, 64>>>(first, 1);
    }
    return hipDeviceSynchronize() != hipSuccess;
}
