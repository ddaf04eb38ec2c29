// Stream-ordered allocations: the bugs that a pool would hide, and what must keep working. usage: pool CASE [mended]
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "line %d failed\n", __LINE__), exit(9)
#define CALL(call) REQUIRE((call) == hipSuccess)

__global__ void fill(int *p, int value) { p[threadIdx.x] = value; }
__global__ void use(const int *p, int *out) {
    if (p[threadIdx.x] > 3) out[threadIdx.x] = p[threadIdx.x];
}

constexpr size_t BYTES = 64 * sizeof(int);

static hipStream_t new_stream() {
    hipStream_t stream;
    CALL(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static hipMemPool_t new_pool() {
    hipMemPool_t pool;
    hipMemPoolProps properties = {};
    properties.allocType = hipMemAllocationTypePinned;
    properties.location.type = hipMemLocationTypeDevice;
    CALL(hipMemPoolCreate(&pool, &properties));
    return pool;
}

static int *allocate(hipStream_t stream, size_t bytes = BYTES, hipMemPool_t pool = nullptr) {
    void *p;
    CALL(pool ? hipMallocFromPoolAsync(&p, bytes, pool, stream) : hipMallocAsync(&p, bytes, stream));
    return (int *)p;
}

static void order(hipStream_t first, hipStream_t second) {
    hipEvent_t done;
    CALL(hipEventCreate(&done));
    CALL(hipEventRecord(done, first));
    CALL(hipStreamWaitEvent(second, done, 0));
}

static uint64_t attribute(hipMemPool_t pool, hipMemPoolAttr which) {
    uint64_t value;
    CALL(hipMemPoolGetAttribute(pool, which, &value));
    return value;
}

static size_t free_bytes() {
    size_t free, total;
    CALL(hipMemGetInfo(&free, &total));
    return free;
}

static int first_of(const int *p) {
    int value;
    CALL(hipDeviceSynchronize());
    CALL(hipMemcpy(&value, p, sizeof value, hipMemcpyDeviceToHost));
    return value;
}

int main(int count, char **words) {
    std::string name = words[1];
    bool is_mended = count > 2;
    hipStream_t stream = name == "stale-on-null-stream" ? nullptr : new_stream();
    hipStream_t other = new_stream();
    hipMemPool_t pool = name == "stale-in-own-pool" || name == "statistics" ? new_pool() : nullptr;
    int *out;
    CALL(hipMalloc(&out, BYTES));
    int *p = allocate(stream, BYTES, pool);
    fill<<<1, 64, 0, stream>>>(p, 7);

    if (name.rfind("stale", 0) == 0) {
        CALL(name == "stale-after-hipFree" ? hipFree(p) : hipFreeAsync(p, stream));
        int *next = allocate(stream, BYTES, pool);
        fill<<<1, 64, 0, stream>>>(is_mended ? next : p, 8);
    } else if (name == "overrun") {
        CALL(hipFreeAsync(p, stream));
        fill<<<1, 64 - is_mended, 0, stream>>>(allocate(stream, BYTES - sizeof(int)), 8);
    } else if (name == "unwritten") {
        CALL(hipFreeAsync(p, stream));
        p = allocate(stream);
        if (is_mended) fill<<<1, 64, 0, stream>>>(p, 8);
        use<<<1, 64, 0, stream>>>(p, out);
    } else if (name == "use-then-unordered-free") {
        usleep(200000);
        if (is_mended) order(stream, other);
        CALL(hipFreeAsync(p, other));
    } else if (name == "free-then-unordered-use") {
        order(stream, other);
        if (!is_mended) CALL(hipFreeAsync(p, stream));
        usleep(200000);
        use<<<1, 64, 0, other>>>(p, out);
    } else if (name == "copy-after-free") {
        constexpr size_t LARGE = 1 << 20;
        void *pinned;
        CALL(hipHostMalloc(&pinned, LARGE));
        p = allocate(stream, LARGE);
        fill<<<1, 64, 0, stream>>>(p, 8);
        if (!is_mended) CALL(hipFreeAsync(p, stream));
        (void)hipMemcpyAsync(pinned, p, LARGE, hipMemcpyDeviceToHost, stream);
    } else if (name == "free-memory") {
        constexpr size_t LARGE = 64 << 20;
        size_t at_first = free_bytes();
        p = allocate(stream, LARGE);
        REQUIRE(at_first - free_bytes() == LARGE);
        CALL(hipFreeAsync(p, stream));
        CALL(hipDeviceSynchronize());
        CALL(hipDeviceGetDefaultMemPool(&pool, 0));
        CALL(hipMemPoolTrimTo(pool, 0));
        REQUIRE(free_bytes() == at_first);
    } else if (name == "across-streams") {
        order(stream, other);
        use<<<1, 64, 0, other>>>(p, out);
        CALL(hipFreeAsync(p, other));
        for (int round = 0; round < 40; round++) {
            hipStream_t next = round % 2 ? stream : other;
            p = allocate(next);
            fill<<<1, 64, 0, next>>>(p, round);
            CALL(hipFreeAsync(p, next));
            usleep(round * 50);
        }
        REQUIRE(first_of(out) == 7);
    } else if (name == "statistics") {
        uint64_t threshold = 1 << 20;
        CALL(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &threshold));
        int *second = allocate(stream, 3 * BYTES, pool);
        REQUIRE(attribute(pool, hipMemPoolAttrUsedMemCurrent) == 4 * BYTES);
        CALL(hipFreeAsync(p, stream));
        CALL(hipStreamSynchronize(stream));
        REQUIRE(attribute(pool, hipMemPoolAttrUsedMemCurrent) == 3 * BYTES);
        REQUIRE(attribute(pool, hipMemPoolAttrUsedMemHigh) == 4 * BYTES);
        REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 4 * BYTES);
        CALL(hipFreeAsync(second, stream));
        CALL(hipDeviceSynchronize());
        CALL(hipMemPoolTrimTo(pool, 0));
        REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
        CALL(hipMemPoolDestroy(pool));
    } else if (name == "graph" || name == "beside-a-capture") {
        hipGraph_t graph;
        hipGraphExec_t runnable;
        CALL(hipStreamSynchronize(stream));
        CALL(hipStreamBeginCapture(other, name == "graph" ? hipStreamCaptureModeGlobal : hipStreamCaptureModeRelaxed));
        // HIP 5 has no nodes for memory.
        bool captures_memory = HIP_VERSION_MAJOR >= 6 && name == "graph";
        int *passing = captures_memory ? allocate(other) : p;
        fill<<<1, 64, 0, other>>>(passing, 9);
        use<<<1, 64, 0, other>>>(passing, out);
        if (captures_memory) CALL(hipFreeAsync(passing, other));
        for (int round = 0; round < 5 * (name != "graph"); round++) CALL(hipFreeAsync(allocate(stream), stream));
        CALL(hipStreamEndCapture(other, &graph));
        CALL(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
        for (int round = 0; round < 3; round++) CALL(hipGraphLaunch(runnable, other));
        REQUIRE(first_of(out) == 9);
    } else if (name == "reset") {
        CALL(hipFreeAsync(p, stream));
        CALL(hipDeviceSynchronize());
        CALL(hipDeviceReset());
        p = allocate(nullptr);
        fill<<<1, 64>>>(p, 5);
        REQUIRE(first_of(p) == 5);
    } else if (name == "many") {
        for (int round = 0; round < 400; round++) {
            p = allocate(stream, 32 << 20);
            fill<<<1, 64, 0, stream>>>(p, round);
            CALL(hipFreeAsync(p, stream));
        }
    }
    CALL(hipDeviceSynchronize());
}
