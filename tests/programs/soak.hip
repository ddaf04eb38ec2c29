// The program of the `soak` suite: threads that use streams, events, memory, modules and printf at the same time.
//
// For each line on standard input it runs one lap, gives back all that the lap took, and prints
// "lap PROCESS OPERATIONS". The argument is this file's device code, for hipModuleLoad.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

constexpr int THREADS = 4, ROUNDS = 8, BLOCK = 128;
static std::atomic<unsigned long long> operations;

[[noreturn]] static void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    _exit(9);
}

#define CALL(call) \
    if (hipError_t error = (operations++, call)) fail(#call, hipGetErrorString(error))
#define EXPECT(condition) \
    if (!(condition)) fail(#condition, "a wrong result")

extern "C" __global__ void add(unsigned *values, unsigned count, unsigned amount) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] += amount;
}

__global__ void add_up(const unsigned *values, unsigned count, unsigned *total) {
    __shared__ unsigned partial[BLOCK];
    unsigned i = blockIdx.x * BLOCK + threadIdx.x;
    partial[threadIdx.x] = i < count ? values[i] : 0;
    for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

// The array is indexed at run time, so that it lives in scratch.
__global__ void rotate_through_scratch(unsigned *values, unsigned step) {
    volatile unsigned copies[8];
    for (unsigned i = 0; i < 8; i++) copies[(i + step) % 8] = values[0] + i;
    values[0] = copies[step % 8];
}

__global__ void announce(const unsigned *total, unsigned expected) { printf("total %u %u\n", *total, expected); }

struct Worker {
    std::minstd_rand random;
    hipStream_t producer, consumer;
    hipModule_t module;
    hipFunction_t add_of_module;

    // One stream fills a buffer and changes it; the other waits for an event, adds it up and copies it back.
    void round(bool prints) {
        unsigned count = 1 + random() % 1500, amount = random(), expected = 0, *values, *copy, *total, *pinned;
        size_t bytes = count * sizeof(unsigned);
        unsigned groups = (count + BLOCK - 1) / BLOCK;
        std::vector<unsigned> input(count);
        for (unsigned &value : input) value = random(), expected += value + 2 * amount;
        CALL(hipMalloc(&values, bytes));
        CALL(hipMalloc(&copy, bytes + (random() % 16 ? 0 : 4 << 20)));
        CALL(hipMalloc(&total, sizeof *total));
        CALL(hipHostMalloc(&pinned, bytes));
        hipEvent_t filled;
        CALL(hipEventCreate(&filled));

        CALL(hipMemcpyAsync(values, input.data(), bytes, hipMemcpyHostToDevice, producer));
        CALL(hipMemsetAsync(total, 0, sizeof *total, producer));
        CALL((add<<<groups, BLOCK, 0, producer>>>(values, count, amount), hipGetLastError()));
        void *arguments[] = {&values, &count, &amount};
        CALL(hipModuleLaunchKernel(add_of_module, groups, 1, 1, BLOCK, 1, 1, 0, producer, arguments, nullptr));
        CALL((rotate_through_scratch<<<1, 1, 0, producer>>>(values, count), hipGetLastError()));
        CALL(hipEventRecord(filled, producer));

        CALL(hipStreamWaitEvent(consumer, filled, 0));
        CALL(hipMemcpyAsync(copy, values, bytes, hipMemcpyDeviceToDevice, consumer));
        CALL((add_up<<<groups, BLOCK, 0, consumer>>>(copy, count, total), hipGetLastError()));
        if (prints) CALL((announce<<<1, 1, 0, consumer>>>(total, expected), hipGetLastError()));
        CALL(hipMemcpyAsync(pinned, copy, bytes, hipMemcpyDeviceToHost, consumer));
        unsigned sum = 0;
        CALL(hipMemcpyAsync(&sum, total, sizeof sum, hipMemcpyDeviceToHost, consumer));
        CALL(hipStreamSynchronize(consumer));
        EXPECT(sum == expected);
        for (unsigned i = 0; i < count; i++) EXPECT(pinned[i] == input[i] + 2 * amount);

        CALL(hipEventDestroy(filled));
        CALL(hipHostFree(pinned));
        for (unsigned *buffer : {values, copy, total}) CALL(hipFree(buffer));
    }

    void lap(const char *code) {
        CALL(hipStreamCreateWithFlags(&producer, hipStreamNonBlocking));
        // Plain streams share a pool of hardware queues. One with a mask makes and destroys a queue of its own.
        const uint32_t compute_units = 0xffff;
        CALL(hipExtStreamCreateWithCUMask(&consumer, 1, &compute_units));
        CALL(hipModuleLoad(&module, code));
        CALL(hipModuleGetFunction(&add_of_module, module, "add"));
        for (int i = 0; i < ROUNDS; i++) round(i % 4 == 0);
        CALL(hipModuleUnload(module));
        CALL(hipStreamDestroy(producer));
        CALL(hipStreamDestroy(consumer));
    }
};

int main(int, char **argv) {
    // wavetrap remembers this many frees. Filling that list at once keeps it from looking like a leak.
    for (int i = 0; i < 1 << 17; i++) {
        void *brief;
        CALL(hipMalloc(&brief, 4));
        CALL(hipFree(brief));
    }
    unsigned seed = 0;
    while (getchar() == '\n') {
        std::vector<std::thread> threads;
        for (int i = 0; i < THREADS; i++)
            threads.emplace_back([argv, seed = ++seed] { Worker{std::minstd_rand(seed)}.lap(argv[1]); });
        for (std::thread &thread : threads) thread.join();
        CALL(hipDeviceSynchronize());
        printf("lap %d %llu\n", getpid(), operations.load());
        fflush(stdout);
    }
}
