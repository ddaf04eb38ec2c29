// What HIP programs commonly do. The argument chooses a mistake, or a number of empty launches.
#include <hip/hip_runtime.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(call) \
    if (hipError_t error = (call)) printf("%s: %s\n", #call, hipGetErrorString(error)), exit(9)

__constant__ int factor;
// Older compilers put only this one among the constants, and `factor` among the variables.
__constant__ const int fixed = 5;
__device__ unsigned long long total;

__global__ void scale(int *values, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] *= factor;
}

__global__ void add_up(const int *values) {
    extern __shared__ int partial[];
    partial[threadIdx.x] = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(&total, (unsigned long long)partial[0]);
}

__global__ void converse(int *flags) {
    __atomic_store_n(&flags[0], 1, __ATOMIC_SEQ_CST);
    while (!__atomic_load_n(&flags[1], __ATOMIC_SEQ_CST)) {
    }
}

__global__ void greet(int limit) {
    printf("hello from lane %d\n", (int)threadIdx.x);
    assert(threadIdx.x < limit);
}

__global__ void greet_and_hang(int *flag) {
    // HIP 6.3 prints nothing from its buffer if a format appears twice.
    printf("hello from lane %u\n", (unsigned)threadIdx.x);
    while (!__atomic_load_n(flag, __ATOMIC_SEQ_CST)) {
    }
}

__global__ void follow(int *links) {
    if (links[threadIdx.x] == 7) links[threadIdx.x] = 0;
}

__global__ void overwrite(int *value) { *value = 1; }

__global__ void empty() {}

__global__ void locate_fixed(const int **address) { *address = &fixed; }

// The host has no symbol for it.
static int *address_of_fixed() {
    int **address;
    CHECK(hipHostMalloc(&address, sizeof *address));
    locate_fixed<<<1, 1>>>((const int **)address);
    CHECK(hipDeviceSynchronize());
    return *address;
}

// Every HIP does these with kernels of its own, which may store to constants.
static int count_wrong_constants(int *values) {
    int *address, filled, product, seven = 7;
    CHECK(hipGetSymbolAddress((void **)&address, HIP_SYMBOL(factor)));
    CHECK(hipMemset(address, 1, sizeof(int)));
    CHECK(hipMemcpyFromSymbol(&filled, HIP_SYMBOL(factor), sizeof(int)));
    CHECK(hipMemcpy(values, &seven, sizeof(int), hipMemcpyHostToDevice));
    CHECK(hipMemcpyToSymbol(HIP_SYMBOL(factor), values, sizeof(int), 0, hipMemcpyDeviceToDevice));
    scale<<<1, 1>>>(values, 1);
    CHECK(hipMemcpy(&product, values, sizeof(int), hipMemcpyDeviceToHost));
    return (filled != 0x01010101) + (product != 49);
}

static int count_wrong_uncached() {
    int wrong = 0;
#ifdef hipHostMallocUncached
    int version, own = 0, *buffers[3];
    // The headers may be newer than the runtime.
    CHECK(hipRuntimeGetVersion(&version));
    if (version < 70000000) return 0;
    CHECK(hipHostMalloc(&buffers[0], sizeof(int), hipHostMallocUncached));
    CHECK(hipExtMallocWithFlags((void **)&buffers[1], sizeof(int), hipDeviceMallocUncached));
    CHECK(hipHostRegister(&own, sizeof own, hipExtHostRegisterUncached));
    CHECK(hipHostGetDevicePointer((void **)&buffers[2], &own, 0));
    for (int *buffer : buffers) {
        int value = 0;
        overwrite<<<1, 1>>>(buffer);
        CHECK(hipMemcpy(&value, buffer, sizeof value, hipMemcpyDefault));
        wrong += value != 1;
    }
    CHECK(hipHostFree(buffers[0]));
    CHECK(hipFree(buffers[1]));
    CHECK(hipHostUnregister(&own));
#endif
    return wrong;
}

static int count_wrong() {
    const int count = 4096, three = 3;
    std::vector<int> host(count), back(count);
    for (int i = 0; i < count; i++) host[i] = i;
    int *values, *copy, *pinned, wrong = 0;
    CHECK(hipMalloc(&values, count * sizeof(int)));
    CHECK(hipMalloc(&copy, count * sizeof(int)));
    CHECK(hipHostMalloc(&pinned, count * sizeof(int)));
    CHECK(hipMemcpy(values, host.data(), count * sizeof(int), hipMemcpyHostToDevice));
    CHECK(hipMemcpyToSymbol(HIP_SYMBOL(factor), &three, sizeof three));
    CHECK(hipMemset(copy, 1, count * sizeof(int)));

    hipStream_t first, second;
    hipEvent_t start, scaled;
    CHECK(hipStreamCreate(&first));
    CHECK(hipStreamCreate(&second));
    CHECK(hipEventCreate(&start));
    CHECK(hipEventCreate(&scaled));
    CHECK(hipEventRecord(start, first));
    scale<<<count / 256, 256, 0, first>>>(values, count);
    CHECK(hipEventRecord(scaled, first));
    CHECK(hipStreamWaitEvent(second, scaled, 0));
    CHECK(hipMemcpyAsync(copy, values, count / 2 * sizeof(int), hipMemcpyDeviceToDevice, second));
    add_up<<<count / 128, 128, 128 * sizeof(int), second>>>(values);
    CHECK(hipMemcpyAsync(pinned, copy, count * sizeof(int), hipMemcpyDeviceToHost, second));
    bool was_called = false;
    CHECK(hipStreamAddCallback(second, [](hipStream_t, hipError_t, void *flag) { *(bool *)flag = true; }, &was_called, 0));
    CHECK(hipStreamSynchronize(second));
    for (int i = 0; i < count; i++) wrong += pinned[i] != (i < count / 2 ? 3 * i : 0x01010101);

    unsigned long long sum = 0;
    float milliseconds = 0;
    CHECK(hipMemcpyFromSymbol(&sum, HIP_SYMBOL(total), sizeof sum));
    CHECK(hipEventElapsedTime(&milliseconds, start, scaled));
    wrong += (sum != 3ull * count * (count - 1) / 2) + !(milliseconds > 0) + !was_called;
    CHECK(hipMemcpy2D(back.data(), 16, values, 256, 16, 64, hipMemcpyDeviceToHost));
    for (int i = 0; i < 256; i++) wrong += back[i] != 3 * (i / 4 * 64 + i % 4);

    int *registered;
    CHECK(hipHostRegister(host.data(), count * sizeof(int), 0));
    CHECK(hipHostGetDevicePointer((void **)&registered, host.data(), 0));
    scale<<<1, 64>>>(registered + 1, 2);
    CHECK(hipDeviceSynchronize());
    CHECK(hipHostUnregister(host.data()));
    wrong += host[1] != 3 || host[2] != 6 || host[3] != 3;

    pinned[0] = pinned[1] = 0;
    converse<<<1, 1, 0, first>>>(pinned);
    while (!__atomic_load_n(&pinned[0], __ATOMIC_SEQ_CST)) usleep(100);
    __atomic_store_n(&pinned[1], 1, __ATOMIC_SEQ_CST);
    CHECK(hipDeviceSynchronize());
    CHECK(hipFree(values));
    CHECK(hipFree(copy));
    CHECK(hipHostFree(pinned));
    return wrong;
}

int main(int argc, char **argv) {
    std::string mode = argc > 1 ? argv[1] : "";
    int *values;
    CHECK(hipMalloc(&values, 100 * sizeof(int)));
    CHECK(hipMemset(values, 0, 100 * sizeof(int)));
    if (mode == "") {
        printf("on the device, %d wrong\n", count_wrong());
    } else if (mode == "overrun" || mode == "stale") {
        if (mode == "stale") CHECK(hipFree(values));
        scale<<<1, 128>>>(values, mode == "stale" ? 100 : 128);
        empty<<<1, 1>>>();
        return 0; // with the kernels still queued
    } else if (mode == "print" || mode == "assert") {
        greet<<<1, 2>>>(mode == "print" ? 2 : 1);
    } else if (mode == "print-hang") {
        alarm(2);
        greet_and_hang<<<1, 2>>>(values);
        for (;;) usleep(1000);
    } else if (mode == "close" || mode == "close-for-good") {
        empty<<<1, 1>>>();
        CHECK(hipDeviceSynchronize());
        for (int i = 3; i < 300; i++) close(i);
        int pair[2];
        char byte;
        rlimit none = {};
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
        for (int i = 5; i < 300; i++) dup2(pair[1], i);
        if (mode == "close-for-good") setrlimit(RLIMIT_NOFILE, &none);
        scale<<<1, 128>>>(values, 128);
        CHECK(hipDeviceSynchronize());
        if (read(pair[0], &byte, 1) > 0) printf("someone wrote to our socket\n");
    } else if (mode == "memories") {
        printf("on the device, %d wrong\n", count_wrong_constants(values) + count_wrong_uncached());
    } else if (mode == "constant") {
        overwrite<<<1, 1>>>(address_of_fixed());
    } else if (mode == "exec") {
        empty<<<1, 1>>>();
        CHECK(hipDeviceSynchronize());
        execl(argv[0], argv[0], "overrun", nullptr);
    } else if (mode == "unwritten") {
        CHECK(hipMalloc(&values, 100 * sizeof(int)));
        CHECK(hipMemset(values, 0, 50 * sizeof(int)));
        follow<<<1, 100>>>(values);
    } else if (mode == "unordered") {
        hipStream_t streams[2];
        for (hipStream_t &stream : streams) CHECK(hipStreamCreate(&stream));
        CHECK(hipDeviceSynchronize());
        for (hipStream_t stream : streams) scale<<<1, 100, 0, stream>>>(values, 100);
    } else if (mode == "host") {
        std::vector<int> host(100);
        scale<<<1, 100>>>(host.data(), 100);
        CHECK(hipDeviceSynchronize());
    } else if (mode == "hang") {
        CHECK(hipDeviceSynchronize());
        printf("left in the buffer\n"); // as the runtime leaves what it prints for a kernel
        converse<<<1, 1>>>(values);
    } else if (mode == "idle") {
        empty<<<1, 1>>>();
        CHECK(hipDeviceSynchronize());
        printf("idle\n");
        fflush(stdout);
        getchar();
    } else {
        for (int i = 0; i < atoi(argv[1]); i++) empty<<<1, 1>>>();
    }
    CHECK(hipDeviceSynchronize());
    return argc > 2 ? atoi(argv[2]) : 0;
}
