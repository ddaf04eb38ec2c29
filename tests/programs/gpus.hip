// Mistakes that take two GPUs, in one process or in two. usage: gpus CASE [mended]
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <string>

const int ROUNDS = 400000, COUNT = 64, BYTES = COUNT * sizeof(int);

#define CHECK(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == hipSuccess)

enum Fence { NONE, DEVICE, SYSTEM };

template <Fence scope> __device__ void fence() {
    if (scope == DEVICE) __threadfence();
    if (scope == SYSTEM) __threadfence_system();
}

__device__ void raise(int *flag) { __hip_atomic_store(flag, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM); }
#define AWAIT(flag) while (!__hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM))

// Each case needs a line of its own for its finding.
#define FILL(name) __global__ void name(int *items) { items[threadIdx.x] = threadIdx.x + 1; }
#define COPY(name) __global__ void name(const int *items, int *out) { out[threadIdx.x] = items[threadIdx.x]; }
FILL(fill)
COPY(copy)
COPY(read_peer) // peer-read
FILL(write_peer) // peer-one-way
FILL(fill_own) // device-not-set
COPY(read_at_once) // no-event
COPY(read_after_wait) // wrong-gpu-awaited
FILL(fill_before_copy) // early-peer-copy
COPY(read_after_flag) // flag-before-kernel
__global__ void read_own_variable(const int *theirs, int *out) { *out = *theirs; } // peer-variable
__device__ int variable;

template <Fence scope> __global__ void send(int *items, int *flag) {
    items[threadIdx.x] = threadIdx.x + 1; // narrow-release
    fence<scope>();
    __syncthreads();
    if (threadIdx.x == 0) raise(flag);
}

template <Fence scope> __global__ void receive(const int *items, int *flag, int *out) {
    if (threadIdx.x == 0) AWAIT(flag) {}
    __syncthreads();
    fence<scope>();
    out[threadIdx.x] = items[threadIdx.x]; // narrow-acquire
}

__global__ void send_in_order(int *items, int *flag, bool is_mended) {
    if (!is_mended) __threadfence_system(), raise(flag), __threadfence_system();
    items[threadIdx.x] = threadIdx.x + 1; // flag-before-data
    if (is_mended) __threadfence_system(), raise(flag);
}

__global__ void send_and_fence_late(int *items, int *flag) {
    items[threadIdx.x] = threadIdx.x + 1; // late-fence
    __threadfence();
    raise(flag);
    __threadfence_system();
}

// The last block to arrive publishes what all have written.
__global__ void send_from_last_block(int *items, int *flag, int *arrived) {
    items[blockIdx.x] = blockIdx.x + 1;
    __threadfence();
    if (atomicAdd(arrived, 1) == gridDim.x - 1) __threadfence_system(), raise(flag);
}

__global__ void send_twice(int *items, int *flags, bool awaits_receipt) {
    items[threadIdx.x] = threadIdx.x + 1;
    __threadfence_system();
    raise(flags);
    AWAIT(flags + (awaits_receipt ? 1 : 0)) {}
    items[threadIdx.x] = 0; // slot-reused
}

__global__ void receive_with_receipt(const int *items, int *flags, int *out) {
    AWAIT(flags) {}
    __threadfence_system();
    out[threadIdx.x] = items[threadIdx.x];
    __threadfence_system();
    raise(flags + 1);
}

__global__ void signal_only(int *flag) { __threadfence_system(), raise(flag); }
__global__ void await_only(int *flag) { AWAIT(flag) {} }

__global__ void count_on_device(int *sum) { atomicAdd(sum, threadIdx.x); } // narrow-atomic
__global__ void count_on_system(int *sum) { atomicAdd_system(sum, threadIdx.x); }

__global__ void meet(int *own, int *other, bool signals_first) {
    if (signals_first) raise(other);
    AWAIT(own) {} // each-waits-first
    raise(other);
}

__global__ void join_all(int *arrived, int ranks) {
    atomicAdd_system(arrived, 1);
    while (__hip_atomic_load(arrived, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM) < ranks) {} // rank-never-joins
}

// In a debug build both loop for longer than a deadlock must last, and the second only ever polls.
__global__ void count_rounds(int *rounds, int *stop) { AWAIT(stop) atomicAdd_system(rounds, 1); }
__global__ void stop_at(int *rounds, int *stop, int last) {
    while (__hip_atomic_load(rounds, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM) < last) {}
    raise(stop);
}

// The upper half of the word is its flag.
__global__ void send_word(long *word) { __builtin_nontemporal_store(1l << 32 | 7, word); }
__global__ void await_word(long *word, int *out) {
    long seen;
    do {
        asm volatile("" ::: "memory");
        seen = __builtin_nontemporal_load(word);
    } while (seen >> 32 != 1);
    *out = seen;
}
__global__ void take_word(long *word, int *out) { *out = __builtin_nontemporal_load(word + threadIdx.x); }

__global__ void await_process(int *flag) { AWAIT(flag) {} } // peer-exits
__global__ void meet_process(int *own, int *other, bool signals_first) {
    if (signals_first) raise(other);
    AWAIT(own) {} // processes-wait-first
    raise(other);
}

int *allocate(int gpu, unsigned flags = hipDeviceMallocDefault) {
    int *buffer;
    OK(hipSetDevice(gpu));
    OK(hipExtMallocWithFlags((void **)&buffer, BYTES, flags));
    OK(hipMemset(buffer, 0, BYTES));
    OK(hipDeviceSynchronize());
    return buffer;
}

void enable(int gpu, int peer) {
    OK(hipSetDevice(gpu));
    OK(hipDeviceEnablePeerAccess(peer, 0));
}

void await_both() {
    for (int gpu : {1, 0}) hipSetDevice(gpu), hipDeviceSynchronize();
}

void expect_filled(const int *out) {
    int host[COUNT];
    OK(hipMemcpy(host, out, BYTES, hipMemcpyDeviceToHost));
    for (int index = 0; index < COUNT; index++) CHECK(host[index] == index + 1);
}

#define ON(gpu, ...) (hipSetDevice(gpu), __VA_ARGS__)

bool without_access(const std::string &name, bool is_mended) {
    int *items = allocate(0), *out = allocate(1);
    if (name == "peer-read") {
        ON(0, fill<<<1, COUNT>>>(items));
        await_both();
        if (is_mended) enable(1, 0);
        ON(1, read_peer<<<1, COUNT>>>(items, out));
    } else if (name == "peer-one-way") {
        is_mended ? enable(0, 1) : enable(1, 0);
        ON(0, write_peer<<<1, COUNT>>>(out));
    } else if (name == "device-not-set") {
        if (is_mended) hipSetDevice(0);
        fill_own<<<1, COUNT>>>(items);
    } else if (name == "peer-variable") {
        int *address;
        OK(ON(is_mended ? 1 : 0, hipGetSymbolAddress((void **)&address, HIP_SYMBOL(variable))));
        ON(1, read_own_variable<<<1, 1>>>(address, out));
    } else if (name == "peer-copy") {
        ON(0, fill<<<1, COUNT>>>(items));
        await_both();
        OK(hipMemcpyPeer(out, 1, items, 0, BYTES));
        await_both();
        expect_filled(out);
    } else if (name == "kernel-after-peer-copy") {
        int *again = allocate(1);
        ON(0, fill<<<1, COUNT>>>(items));
        OK(hipMemcpyPeer(out, 1, items, 0, BYTES));
        ON(1, copy<<<1, COUNT>>>(out, again));
        expect_filled(again);
    } else if (name == "stream-ordered") {
        for (int gpu : {1, 0}) {
            OK(ON(gpu, hipMallocAsync((void **)&items, BYTES, 0)));
            fill<<<1, COUNT>>>(items);
            expect_filled(items);
            OK(hipFreeAsync(items, 0));
        }
    } else {
        return false;
    }
    await_both();
    return true;
}

void with_access(const std::string &name, bool is_mended) {
    enable(0, 1), enable(1, 0);
    int *items = allocate(0, hipDeviceMallocFinegrained), *flags = allocate(1, hipDeviceMallocFinegrained);
    int *plain = allocate(0), *out = allocate(1);
    // HIP loads a GPU's code at its first launch, and may wait for the device then.
    for (int gpu : {0, 1}) ON(gpu, count_on_device<<<1, 1>>>(gpu ? out : plain));
    await_both();
    if (name == "no-event") {
        hipEvent_t done;
        ON(0, fill<<<1, COUNT>>>(plain));
        OK(hipEventCreate(&done));
        OK(hipEventRecord(done, 0));
        if (is_mended) OK(ON(1, hipStreamWaitEvent(0, done, 0)));
        ON(1, read_at_once<<<1, COUNT>>>(plain, out));
    } else if (name == "wrong-gpu-awaited") {
        ON(0, fill<<<1, COUNT>>>(plain));
        ON(is_mended ? 0 : 1, hipDeviceSynchronize());
        ON(1, read_after_wait<<<1, COUNT>>>(plain, out));
    } else if (name == "early-peer-copy") {
        hipStream_t stream;
        OK(ON(1, hipStreamCreateWithFlags(&stream, hipStreamNonBlocking)));
        ON(0, fill_before_copy<<<1, COUNT>>>(plain));
        if (is_mended) hipDeviceSynchronize();
        OK(ON(1, hipMemcpyPeerAsync(out, 1, plain, 0, BYTES, stream)));
    } else if (name == "narrow-release") {
        ON(0, (is_mended ? send<SYSTEM> : send<DEVICE>)<<<1, COUNT>>>(items, flags));
        ON(1, receive<SYSTEM><<<1, COUNT>>>(items, flags, out));
    } else if (name == "narrow-acquire") {
        ON(1, (is_mended ? receive<SYSTEM> : receive<DEVICE>)<<<1, COUNT>>>(items, flags, out));
        ON(0, send<SYSTEM><<<1, COUNT>>>(items, flags));
    } else if (name == "late-fence") {
        ON(0, (is_mended ? send<SYSTEM> : send_and_fence_late)<<<1, COUNT>>>(items, flags));
        ON(1, receive<SYSTEM><<<1, COUNT>>>(items, flags, out));
    } else if (name == "flag-before-data") {
        ON(0, send_in_order<<<1, 32>>>(items, flags, is_mended));
        ON(1, receive<SYSTEM><<<1, 32>>>(items, flags, out));
    } else if (name == "slot-reused") {
        ON(1, receive_with_receipt<<<1, 32>>>(items, flags, out));
        ON(0, send_twice<<<1, 32>>>(items, flags, is_mended));
    } else if (name == "flag-before-kernel") {
        if (!is_mended) ON(0, signal_only<<<1, 1>>>(flags));
        ON(0, fill<<<1, COUNT>>>(plain));
        if (is_mended) signal_only<<<1, 1>>>(flags);
        ON(1, await_only<<<1, 1>>>(flags));
        read_after_flag<<<1, COUNT>>>(plain, out);
    } else if (name == "earlier-kernel") {
        ON(1, receive<SYSTEM><<<1, COUNT>>>(plain, flags, out));
        ON(0, fill<<<1, COUNT>>>(plain));
        signal_only<<<1, 1>>>(flags);
        ON(1, expect_filled(out));
    } else if (name == "later-kernel-and-copy") {
        ON(0, send<SYSTEM><<<1, COUNT>>>(out, flags));
        ON(1, await_only<<<1, 1>>>(flags));
        copy<<<1, COUNT>>>(out, items);
        expect_filled(out);
    } else if (name == "last-block") {
        ON(0, send_from_last_block<<<COUNT, 1>>>(items, flags, plain));
        ON(1, receive<SYSTEM><<<1, COUNT>>>(items, flags, out));
        expect_filled(out);
    } else if ("narrow-atomic" == name) { // The scope of an atomic shows from gfx942 on, so only the `rccl` suite has this.
        for (int gpu : {0, 1}) ON(gpu, (is_mended ? count_on_system : count_on_device)<<<2, COUNT>>>(items));
    } else if ("flag-in-data" == name) { // HIP 5 has no uncached memory, so only the `rccl` suite has this too.
        const unsigned UNCACHED = 3;
        long *word = (long *)allocate(1, UNCACHED);
        ON(1, (is_mended ? await_word : take_word)<<<1, 1>>>(word, out));
        ON(0, send_word<<<1, 1>>>(word));
    } else if (name == "long-wait-for-peer") {
        ON(0, count_rounds<<<1, 1>>>(items, flags));
        ON(1, stop_at<<<1, 1>>>(items, flags, ROUNDS));
    } else if (name == "idle-while-waiting") {
        ON(1, await_only<<<1, 1>>>(flags));
        sleep(1);
        clock_t start = clock();
        sleep(1);
        CHECK(clock() - start < CLOCKS_PER_SEC / 3);
        ON(0, signal_only<<<1, 1>>>(flags));
    } else if (name == "each-waits-first") {
        ON(0, meet<<<1, 1>>>(items, flags, is_mended));
        ON(1, meet<<<1, 1>>>(flags, items, is_mended));
    } else if (name == "rank-never-joins") {
        for (int gpu = 0; gpu < 1 + is_mended; gpu++) ON(gpu, join_all<<<1, 1>>>(items, 2));
    } else {
        CHECK(!"there is such a case");
    }
    await_both();
}

// The parent exports a buffer of GPU 0, and its child uses that on GPU 1.
template <class Parent, class Child> bool in_two_processes(Parent parent, Child child) {
    int ends[2];
    CHECK(!pipe(ends));
    hipIpcMemHandle_t handle;
    if (fork() == 0) {
        CHECK(read(ends[0], &handle, sizeof handle) == sizeof handle);
        OK(hipSetDevice(1));
        child(handle);
        hipDeviceSynchronize();
        exit(0);
    }
    int *buffer = allocate(0);
    OK(hipIpcGetMemHandle(&handle, buffer));
    CHECK(write(ends[1], &handle, sizeof handle) == sizeof handle);
    parent(buffer);
    hipDeviceSynchronize();
    int status;
    while (wait(&status) > 0) CHECK(status == 0);
    return true;
}

int *open_buffer(hipIpcMemHandle_t handle) {
    void *buffer;
    OK(hipIpcOpenMemHandle(&buffer, handle, hipIpcMemLazyEnablePeerAccess));
    return (int *)buffer;
}

bool with_processes(const std::string &name, bool is_mended) {
    if (name == "peer-exits") {
        auto child = [&](hipIpcMemHandle_t handle) { signal_only<<<1, 1>>>(open_buffer(handle) + !is_mended); };
        return in_two_processes([](int *flag) { await_process<<<1, 1>>>(flag); }, child);
    } else if (name == "processes-wait-first") {
        auto child = [&](hipIpcMemHandle_t handle) {
            int *flags = open_buffer(handle);
            meet_process<<<1, 1>>>(flags + 1, flags, is_mended);
        };
        return in_two_processes([&](int *flags) { meet_process<<<1, 1>>>(flags, flags + 1, is_mended); }, child);
    } else if (name == "exporter-frees") {
        int opened[2], freed[2];
        char token = 0;
        CHECK(!pipe(opened) && !pipe(freed));
        auto parent = [&](int *buffer) {
            CHECK(read(opened[0], &token, 1) == 1);
            if (!is_mended) OK(hipFree(buffer));
            CHECK(write(freed[1], &token, 1) == 1);
        };
        auto child = [&](hipIpcMemHandle_t handle) {
            int *buffer;
            OK(hipIpcOpenMemHandle((void **)&buffer, handle, hipIpcMemLazyEnablePeerAccess)); // exporter-frees
            CHECK(write(opened[1], &token, 1) == 1 && read(freed[0], &token, 1) == 1);
            fill<<<1, COUNT>>>(buffer);
        };
        return in_two_processes(parent, child);
    }
    return false;
}

int main(int count, char **words) {
    if (!with_processes(words[1], count > 2) && !without_access(words[1], count > 2)) with_access(words[1], count > 2);
}
