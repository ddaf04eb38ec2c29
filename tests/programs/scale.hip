// Makes COUNT of one thing that a check counts, and then has one bug of each kind. See the `scale` suite.
// usage: scale THING COUNT [mended]
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>

#define CALL(call) \
    if ((call) != hipSuccess) fprintf(stderr, "line %d failed\n", __LINE__), exit(9)
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

extern "C" {
__global__ void fill(int *p) { p[threadIdx.x] = 1; }
__global__ void overrun(int *p, int offset) { p[offset + threadIdx.x] = 2; }
__global__ void stale(int *p) { p[threadIdx.x] = 3; }
__global__ void unwritten(const int *p, int *out) {
    if (p[threadIdx.x] > 3) out[threadIdx.x] = 4;
}
__global__ void produce(int *p) { p[threadIdx.x] = threadIdx.x + 5; }
__global__ void consume(const int *p, int *out) { out[threadIdx.x] = p[threadIdx.x]; }

// Two waves exchange values. The last exchange lacks its barrier.
__global__ void exchange(int *field, int *out, int barriers, bool is_mended) {
    int value = threadIdx.x;
    for (int done = 0; done < barriers; done += 2) {
        field[threadIdx.x] = value;
        __syncthreads();
        value = field[127 - threadIdx.x] + 1;
        __syncthreads();
    }
    field[threadIdx.x] = -1 - value;
    if (is_mended) __syncthreads();
    asm volatile("" ::: "memory");
    out[threadIdx.x] = field[127 - threadIdx.x];
}

// One work-group hands values to another. The last one is written after its release.
__global__ void hand_over(int *flag, int *data, int *out, int releases, bool is_mended) {
    if (blockIdx.x == 0) {
        for (int round = 1; round <= releases; round++) {
            data[0] = round;
            if (is_mended) data[1] = round;
            __atomic_store_n(flag, round, __ATOMIC_RELEASE);
        }
        if (!is_mended) data[1] = -1;
    } else {
        while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != releases) {}
        *out = data[0] + data[1];
    }
}

// One overrun on each of FINDINGS source lines. The assembler repeats it, since a compiler takes minutes for so many.
__global__ void legacy(int *p) {
    asm volatile(".altmacro\n"
                 ".macro store_on line\n .loc 1 \\line\n global_store_dword %0, %1, off\n .endm\n"
                 ".set next_line, 1000\n"
                 ".rept " TEXT_OF(FINDINGS) "\n store_on %%next_line\n .set next_line, next_line + 1\n .endr\n"
                 ".noaltmacro" ::"v"(p + 128), "v"(0));
}
}

static int *buffer() {
    int *p;
    CALL(hipMalloc(&p, 128 * sizeof(int)));
    return p;
}

static hipStream_t stream() {
    hipStream_t made;
    CALL(hipStreamCreateWithFlags(&made, hipStreamNonBlocking));
    return made;
}

static void use_a_new_stream(int *p) {
    hipStream_t brief = stream();
    fill<<<1, 64, 0, brief>>>(p);
    CALL(hipStreamSynchronize(brief));
    // HIP 5.2 now and then hangs if a stream is destroyed just after its work has ended, so each lingers for a while.
    static std::deque<hipStream_t> lingering;
    lingering.push_back(brief);
    if (lingering.size() > 64) {
        CALL(hipStreamDestroy(lingering.front()));
        lingering.pop_front();
    }
}

int main(int words, char **word) {
    std::string thing = word[1];
    int count = atoi(word[2]);
    bool is_mended = words > 3;
    auto count_of = [&](const char *name) { return thing == name ? count : 0; };
    hipStream_t first = stream(), second = stream();
    int *scratch = buffer(), *out = buffer(), *shared = buffer(), *blank = buffer(), *flag = buffer(), *gone = buffer();
    int *pinned, *source = buffer();
    CALL(hipHostMalloc(&pinned, 2 * sizeof(int)));
    for (int *word : {flag, source}) CALL(hipMemset(word, 0, sizeof(int)));
    if (is_mended) CALL(hipMemset(blank, 0, 64 * sizeof(int)));
    if (!is_mended) CALL(hipFree(gone));
    CALL(hipDeviceSynchronize());

    // A free waits for all streams, so the race can begin only after them.
    for (int i = 0; i < count_of("frees"); i++) CALL(hipFree(buffer()));
    produce<<<1, 64, 0, first>>>(shared);
    for (int i = 0; i < count_of("buffers"); i++) fill<<<1, 64, 0, second>>>(buffer());
    for (int i = 0; i < count_of("dispatches"); i++) fill<<<1, 64, 0, second>>>(scratch);
    // Both streams use one engine, and neither is waited for.
    for (int i = 0; i < count_of("copies"); i++) {
        CALL(hipMemcpyAsync(pinned + i % 2, source, sizeof(int), hipMemcpyDeviceToHost, i % 2 ? second : first));
    }
    for (int i = 0; i < count_of("streams"); i++) use_a_new_stream(scratch);
    if (thing == "findings") legacy<<<1, 1, 0, second>>>(scratch);

    if (is_mended) CALL(hipStreamSynchronize(first));
    consume<<<1, 64, 0, second>>>(shared, out);
    int *own = buffer(), *neighbour = buffer();
    fill<<<1, 64, 0, second>>>(neighbour);
    overrun<<<1, 64, 0, second>>>(own, is_mended ? 0 : 512 * 512);
    stale<<<1, 64, 0, second>>>(gone);
    unwritten<<<1, 64, 0, second>>>(blank, out);
    exchange<<<1, 128, 0, second>>>(buffer(), out, count_of("barriers"), is_mended);
    hand_over<<<2, 1, 0, second>>>(flag, buffer(), out, count_of("releases") + 1, is_mended);
    CALL(hipDeviceSynchronize());
}
