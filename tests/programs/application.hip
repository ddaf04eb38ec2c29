// The parts of HIP that applications use, a function each. The arguments choose some; with none, all run.
// The first wrong result ends the program.
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call) \
    if (hipError_t error = (call)) printf("line %d: %s: %s\n", __LINE__, #call, hipGetErrorName(error)), exit(9)
#define EXPECT(condition) \
    if (!(condition)) printf("line %d: not %s\n", __LINE__, #condition), exit(8)

using Ints = std::vector<int>;

__global__ void add(int *values, int amount, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] += amount;
}

static void add_on(hipStream_t stream, int *values, int amount, int count) {
    add<<<(count + 255) / 256, 256, 0, stream>>>(values, amount, count);
    CHECK(hipGetLastError());
}

static Ints counting(int count, int first = 0) {
    Ints values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
}

static int *upload(const Ints &values) {
    int *copy;
    CHECK(hipMalloc(&copy, values.size() * 4));
    CHECK(hipMemcpy(copy, values.data(), values.size() * 4, hipMemcpyHostToDevice));
    return copy;
}

static Ints download(const int *values, int count) {
    Ints copy(count);
    CHECK(hipMemcpy(copy.data(), values, count * 4, hipMemcpyDeviceToHost));
    return copy;
}

static hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, flags));
    return stream;
}

static void queries() {
    int value, blocks, threads;
    size_t free_before, free_after, total;
    hipDeviceProp_t device;
    CHECK(hipGetDeviceProperties(&device, 0));
    EXPECT(device.multiProcessorCount > 0 && device.sharedMemPerBlock >= 65536 && device.maxThreadsPerBlock == 1024);
    EXPECT(device.regsPerBlock > 0 && device.maxThreadsPerMultiProcessor > 0 && device.l2CacheSize > 0);
    CHECK(hipDeviceGetAttribute(&value, hipDeviceAttributeWarpSize, 0));
    CHECK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 256, 0));
    EXPECT(blocks > 0);
    CHECK(hipOccupancyMaxPotentialBlockSize(&blocks, &threads, add, 0, 0));
    hipFuncAttributes attributes;
    CHECK(hipFuncGetAttributes(&attributes, (void *)add));
    EXPECT(attributes.numRegs > 0);
    char bus[32];
    CHECK(hipDeviceGetPCIBusId(bus, sizeof bus, 0));
    CHECK(hipMemGetInfo(&free_before, &total));
    char *big;
    CHECK(hipMalloc(&big, 256 << 20));
    CHECK(hipMemGetInfo(&free_after, &total));
    EXPECT(free_after < free_before);
    void *base;
    CHECK(hipMemGetAddressRange(&base, &total, big + 100));
    EXPECT(base == big && total == 256 << 20);
    hipPointerAttribute_t pointer;
    CHECK(hipPointerGetAttributes(&pointer, big + 5));
    CHECK(hipFree(big));
    EXPECT(hipMalloc(&big, 1ull << 46) == hipErrorOutOfMemory);
    (void)hipGetLastError();
    add<<<1, 64>>>(nullptr, 0, 0);
}

static void sizes() {
    for (int count : {1, 63, 16385, 300001}) {
        Ints host = counting(count + 1), back(count + 1);
        int *values = upload(host), *other;
        CHECK(hipMalloc(&other, count * 4 + 1));
        CHECK(hipMemcpy((char *)other + 1, values + 1, count * 4, hipMemcpyDefault));
        CHECK(hipMemcpyAsync((char *)back.data() + 3, (char *)other + 1, count * 4, hipMemcpyDefault, 0));
        CHECK(hipStreamSynchronize(0));
        EXPECT(memcmp((char *)back.data() + 3, host.data() + 1, count * 4) == 0);
        CHECK(hipFree(values));
        CHECK(hipFree(other));
    }
}

static void rectangles() {
    const int width = 37, height = 11, depth = 5;
    Ints host = counting(width * height * depth), back(host.size());
    int *plane, *second;
    size_t pitch, other_pitch;
    CHECK(hipMallocPitch((void **)&plane, &pitch, width * 4, height));
    CHECK(hipMallocPitch((void **)&second, &other_pitch, width * 4, height));
    CHECK(hipMemset2D(plane, pitch, 0, width * 4, height));
    CHECK(hipMemcpy2DAsync(plane, pitch, host.data(), width * 4, width * 4, height, hipMemcpyHostToDevice, 0));
    CHECK(hipMemcpy2D(second, other_pitch, plane, pitch, width * 4, height, hipMemcpyDeviceToDevice));
    CHECK(hipMemcpy2D(back.data(), width * 4, second, other_pitch, width * 4, height, hipMemcpyDeviceToHost));
    EXPECT(std::equal(host.begin(), host.begin() + width * height, back.begin()));
    int *pinned;
    CHECK(hipHostMalloc(&pinned, width * height * 4));
    CHECK(hipMemcpy2DAsync(pinned, width * 4, second, other_pitch, width * 4, height, hipMemcpyDeviceToHost, 0));
    CHECK(hipDeviceSynchronize());
    EXPECT(std::equal(pinned, pinned + width * height, host.begin()));
    hipMemcpy3DParms copy = {};
    copy.extent = make_hipExtent(width * 4, height, depth);
    CHECK(hipMalloc3D(&copy.dstPtr, copy.extent));
    CHECK(hipMemset3D(copy.dstPtr, 1, copy.extent));
    copy.srcPtr = make_hipPitchedPtr(host.data(), width * 4, width, height);
    copy.kind = hipMemcpyHostToDevice;
    CHECK(hipMemcpy3D(&copy));
    copy.srcPtr = copy.dstPtr;
    copy.dstPtr = make_hipPitchedPtr(back.data(), width * 4, width, height);
    copy.kind = hipMemcpyDeviceToHost;
    CHECK(hipMemcpy3DAsync(&copy, 0));
    CHECK(hipDeviceSynchronize());
    EXPECT(back == host);
}

static void fills() {
    int *values = upload(Ints(1001));
    CHECK(hipMemsetD32((hipDeviceptr_t)values, 7, 1001));
    CHECK(hipMemsetD16((hipDeviceptr_t)(values + 1), 0x0102, 3));
    CHECK(hipMemsetAsync((char *)values + 13, 0xff, 3987, 0));
    Ints back = download(values, 1001);
    EXPECT(back[0] == 7 && back[1] == 0x01020102 && back[2] == 0x0102 && back[3] == -249 && back[999] == -1);
    EXPECT(back[1000] == 7);
}

static void managed() {
    int *values;
    CHECK(hipMallocManaged(&values, 1000 * 4));
    std::iota(values, values + 1000, 0);
    CHECK(hipMemAdvise(values, 4000, hipMemAdviseSetPreferredLocation, 0));
    CHECK(hipMemPrefetchAsync(values, 4000, 0, 0));
    add_on(0, values, 5, 1000);
    CHECK(hipMemPrefetchAsync(values, 4000, hipCpuDeviceId, 0));
    CHECK(hipDeviceSynchronize());
    EXPECT(Ints(values, values + 1000) == counting(1000, 5));
    CHECK(hipMemset(values, 0, 4000));
    CHECK(hipFree(values));
}

__managed__ int shared_total = 3;
__device__ int table[4] = {1, 2, 3, 4};
__device__ int *table_end = table + 3;
__global__ void use_variables() { atomicAdd(&shared_total, table[threadIdx.x] + *table_end); }

static void variables() {
    int *address, nine = 9;
    size_t size;
    CHECK(hipGetSymbolAddress((void **)&address, HIP_SYMBOL(table)));
    CHECK(hipGetSymbolSize(&size, HIP_SYMBOL(table)));
    CHECK(hipMemcpyToSymbolAsync(HIP_SYMBOL(table), &nine, 4, 4, hipMemcpyHostToDevice, 0));
    add_on(0, address, 1, size / 4);
    shared_total += 1;
    use_variables<<<1, 4>>>();
    CHECK(hipDeviceSynchronize());
    EXPECT(shared_total == 4 + 21 + 20);
}

static void pinned() {
    const unsigned kinds[] = {hipHostMallocDefault, hipHostMallocMapped, hipHostMallocNonCoherent};
    for (unsigned flags : kinds) {
        int *values, *mapped;
        CHECK(hipHostMalloc(&values, 400, flags));
        std::iota(values, values + 100, 0);
        CHECK(hipHostGetDevicePointer((void **)&mapped, values, 0));
        add_on(0, mapped, 2, 100);
        CHECK(hipStreamSynchronize(0));
        EXPECT(values[99] == 101);
        CHECK(hipHostFree(values));
    }
    int *fine;
    CHECK(hipExtMallocWithFlags((void **)&fine, 400, hipDeviceMallocFinegrained));
    CHECK(hipMemset(fine, 0, 400));
    add_on(0, fine, 2, 100);
    EXPECT(download(fine, 100) == Ints(100, 2));
}

static void pipeline() {
    const int streams = 7, part = 3000;
    int *host, *values;
    CHECK(hipHostMalloc(&host, streams * part * 4));
    CHECK(hipMalloc(&values, streams * part * 4));
    std::iota(host, host + streams * part, 0);
    hipStream_t all[streams];
    for (int i = 0; i < streams; i++) CHECK(hipStreamCreateWithPriority(&all[i], hipStreamDefault, i % 3 - 1));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < streams; i++) {
            CHECK(hipMemcpyAsync(values + i * part, host + i * part, part * 4, hipMemcpyHostToDevice, all[i]));
            add_on(all[i], values + i * part, 1, part);
            CHECK(hipMemcpyAsync(host + i * part, values + i * part, part * 4, hipMemcpyDeviceToHost, all[i]));
        }
    }
    add_on(0, values, 1, streams * part);
    while (hipStreamQuery(0) == hipErrorNotReady) usleep(1000);
    EXPECT(Ints(host, host + streams * part) == counting(streams * part, 3));
    for (hipStream_t stream : all) CHECK(hipStreamDestroy(stream));
    EXPECT(download(values, streams * part) == counting(streams * part, 4));
}

static void events() {
    int *values = upload(counting(500));
    hipStream_t streams[] = {new_stream(), new_stream(), hipStreamPerThread};
    hipEvent_t done;
    CHECK(hipEventCreateWithFlags(&done, hipEventDisableTiming | hipEventBlockingSync));
    for (int i = 0; i < 30; i++) {
        if (i > 0) CHECK(hipStreamWaitEvent(streams[i % 3], done, 0));
        add_on(streams[i % 3], values, 1, 500);
        CHECK(hipEventRecord(done, streams[i % 3]));
    }
    while (hipEventQuery(done) == hipErrorNotReady) usleep(100);
    EXPECT(download(values, 500) == counting(500, 30));
}

static void callbacks() {
    int *values;
    CHECK(hipHostMalloc(&values, 4));
    *values = 1;
    hipStream_t stream = new_stream();
    for (int i = 0; i < 5; i++) {
        add_on(stream, values, 1, 1);
        CHECK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *value) { *(int *)value *= 2; }, values, 0));
    }
    CHECK(hipStreamSynchronize(stream));
    EXPECT(*values == 94);
}

static void graphs() {
    int *left = upload(counting(300)), *right = upload(counting(300)), *host;
    CHECK(hipHostMalloc(&host, 1200));
    hipStream_t stream = new_stream(), side = new_stream();
    hipEvent_t fork, join;
    CHECK(hipEventCreate(&fork));
    CHECK(hipEventCreate(&join));
    hipGraph_t graph;
    hipGraphExec_t ready;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    CHECK(hipMemsetAsync(right, 0, 1200, stream));
    CHECK(hipEventRecord(fork, stream));
    CHECK(hipStreamWaitEvent(side, fork, 0));
    add_on(stream, left, 1, 300);
    add_on(side, right, 2, 300);
    CHECK(hipEventRecord(join, side));
    CHECK(hipStreamWaitEvent(stream, join, 0));
    add_on(stream, right, 3, 300);
    CHECK(hipMemcpyAsync(host, left, 1200, hipMemcpyDeviceToHost, stream));
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 4; i++) CHECK(hipGraphLaunch(ready, stream));
    CHECK(hipStreamSynchronize(stream));
    EXPECT(Ints(host, host + 300) == counting(300, 4) && download(right, 300) == Ints(300, 5));
    CHECK(hipGraphExecDestroy(ready));
}

static void chain() {
    int *values = upload(counting(300));
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipGraphExec_t ready;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int i = 0; i < 10; i++) add_on(stream, values, 1, 300);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 4; i++) CHECK(hipGraphLaunch(ready, stream));
    CHECK(hipStreamSynchronize(stream));
    EXPECT(download(values, 300) == counting(300, 40));
}

static void pools() {
    hipStream_t stream = new_stream();
    for (int i = 1; i < 5; i++) {
        int *values;
        Ints back(100 * i);
        CHECK(hipMallocAsync((void **)&values, 400 * i, stream));
        CHECK(hipMemsetAsync(values, 0, 400 * i, stream));
        add_on(stream, values, i, 100 * i);
        CHECK(hipMemcpyAsync(back.data(), values, 400 * i, hipMemcpyDeviceToHost, stream));
        CHECK(hipFreeAsync(values, stream));
        CHECK(hipStreamSynchronize(stream));
        EXPECT(back == Ints(100 * i, i));
    }
}

static void stream_values() {
    int *values = upload(counting(10));
    uint64_t *flag;
    CHECK(hipExtMallocWithFlags((void **)&flag, 8, hipMallocSignalMemory));
    *flag = 0;
    hipStream_t first = new_stream(), second = new_stream();
    CHECK(hipStreamWaitValue64(second, flag, 1, hipStreamWaitValueEq, ~0ull));
    add_on(second, values, 1, 10);
    add_on(first, values, 1, 10);
    CHECK(hipStreamWriteValue64(first, flag, 1, 0));
    CHECK(hipStreamSynchronize(second));
    EXPECT(download(values, 10) == counting(10, 2));
}

// The headers may be newer than the runtime.
static bool runs_on_hip_7() {
    int version;
    CHECK(hipRuntimeGetVersion(&version));
    return version / 10000000 == 7;
}

static void threads() {
    std::vector<std::thread> all;
    for (int t = 0; t < 6; t++) {
        all.emplace_back([t] {
            hipStream_t stream = new_stream(hipStreamDefault);
            for (int i = 0; i < 3; i++) {
                int *values = upload(counting(700));
                add_on(t % 2 ? stream : 0, values, t, 700);
                EXPECT(download(values, 700) == counting(700, t));
                CHECK(hipFree(values));
            }
            // HIP 7.2 reads a stream's freed memory if it is destroyed while another thread launches on the null stream.
            if (!runs_on_hip_7()) CHECK(hipStreamDestroy(stream));
        });
    }
    for (auto &thread : all) thread.join();
}

__global__ void rotate(int *values, int *spare) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = gridDim.x * blockDim.x;
    for (int round = 0; round < 3; round++) {
        spare[i] = values[(i + 100) % count];
        __ockl_grid_sync();
        values[i] = spare[i];
        __ockl_grid_sync();
    }
}

static void cooperative() {
    int *values = upload(counting(1024)), *spare = upload(Ints(1024));
    void *arguments[] = {&values, &spare};
    int is_supported;
    CHECK(hipDeviceGetAttribute(&is_supported, hipDeviceAttributeCooperativeLaunch, 0));
    if (!is_supported) return;
    CHECK(hipLaunchCooperativeKernel((void *)rotate, dim3(8), dim3(128), arguments, 0, 0));
    Ints back = download(values, 1024);
    for (int i = 0; i < 1024; i++) EXPECT(back[i] == (i + 300) % 1024);
}

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual ~Shape() {}
};
struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};
__global__ void make_shapes(Shape **shapes) { shapes[threadIdx.x] = new Square(threadIdx.x); }
__global__ void use_shapes(Shape **shapes, int *areas) {
    areas[threadIdx.x] = shapes[threadIdx.x]->area();
    delete shapes[threadIdx.x];
}

// Work-groups share the allocator's tables, and get blocks that others have freed.
__global__ void sum_in_heap(int *total) {
    for (int round = 0; round < 2; round++) {
        int *cell = new int(threadIdx.x);
        asm volatile("" : "+v"(cell)::"memory");
        atomicAdd(total, *cell);
        delete cell;
    }
}

static void churn() {
    int *total = upload(Ints(1));
    sum_in_heap<<<6, 32>>>(total);
    EXPECT(download(total, 1)[0] == 2 * 6 * 496);
}

static void heap() {
    Shape **shapes;
    int *areas = upload(Ints(70));
    CHECK(hipMalloc(&shapes, 70 * 8));
    make_shapes<<<1, 70>>>(shapes);
    use_shapes<<<1, 70>>>(shapes, areas);
    Ints back = download(areas, 70);
    for (int i = 0; i < 70; i++) EXPECT(back[i] == i * i);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recurse(int *values) { values[threadIdx.x] = fibonacci(values[threadIdx.x]); }

static void recursion() {
    int *values = upload(counting(11));
    recurse<<<1, 11>>>(values);
    EXPECT(download(values, 11)[10] == 55);
}

__global__ void pause_for(long long ticks) {
    long long start = clock64();
    while (clock64() - start < ticks) {
    }
}

static void clocks() {
    pause_for<<<2, 64>>>(100000);
    CHECK(hipDeviceSynchronize());
}

static void reset() {
    add_on(0, upload(counting(10)), 1, 10);
    // HIP 7.2 frees the memory of kernels that still run.
    if (runs_on_hip_7()) CHECK(hipDeviceSynchronize());
    CHECK(hipDeviceReset());
    fills();
}

static void children() {
    int *values = upload(counting(10)), status;
    add_on(0, values, 1, 10);
    fflush(stdout);
    if (fork() == 0) _exit(execl("/proc/self/exe", "child", "fills", nullptr));
    EXPECT(wait(&status) > 0 && status == 0 && system("true") == 0);
    if (fork() == 0) _exit(0);
    EXPECT(wait(&status) > 0 && status == 0 && download(values, 10) == counting(10, 1));
}

__global__ void count_until(volatile int *values) {
    int rounds = 0;
    while (!values[1]) values[0] = values[0] + 1, rounds++;
    values[2] = rounds;
}

// The memory is exported while a kernel writes to it, and only the other process can end that kernel.
static void sharing() {
    int *values = upload(Ints(1000)), ends[2], status;
    hipIpcMemHandle_t handle;
    count_until<<<1, 1>>>(values);
    usleep(20000);
    CHECK(hipIpcGetMemHandle(&handle, values));
    EXPECT(!pipe(ends) && write(ends[1], &handle, sizeof handle) == sizeof handle);
    pid_t child = fork();
    if (!child) dup2(ends[0], 0), execl("/proc/self/exe", "application", "import", nullptr), _exit(1);
    CHECK(hipDeviceSynchronize());
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    Ints back = download(values, 1000);
    EXPECT(back[0] == back[2] && back[999] == 5);
    CHECK(hipFree(values));
}

static void import_memory() {
    int *values;
    hipIpcMemHandle_t handle;
    EXPECT(read(0, &handle, sizeof handle) == sizeof handle);
    CHECK(hipIpcOpenMemHandle((void **)&values, handle, hipIpcMemLazyEnablePeerAccess));
    add_on(0, values + 3, 5, 997);
    add_on(0, values + 1, 1, 1);
    CHECK(hipDeviceSynchronize());
    CHECK(hipIpcCloseMemHandle(values));
}

static void masks() {
    hipStream_t stream;
    uint32_t mask = 0xf;
    CHECK(hipExtStreamCreateWithCUMask(&stream, 1, &mask));
    int *values = upload(counting(10));
    add_on(stream, values, 1, 10);
    EXPECT(download(values, 10) == counting(10, 1));
}

#if HIP_VERSION_MAJOR >= 6
static void mapping() {
    hipMemAllocationProp kind = {};
    kind.type = hipMemAllocationTypePinned;
    kind.location.type = hipMemLocationTypeDevice;
    size_t page;
    CHECK(hipMemGetAllocationGranularity(&page, &kind, hipMemAllocationGranularityRecommended));
    char *range;
    CHECK(hipMemAddressReserve((void **)&range, 64 * page, 0, nullptr, 0));
    hipMemGenericAllocationHandle_t parts[2];
    hipMemAccessDesc access = {kind.location, hipMemAccessFlagsProtReadWrite};
    for (int i = 0; i < 2; i++) {
        CHECK(hipMemCreate(&parts[i], page, &kind, 0));
        CHECK(hipMemMap(range + i * page, page, 0, parts[i], 0));
        CHECK(hipMemSetAccess(range + i * page, page, &access, 1));
        CHECK(hipMemcpy(range + i * page, counting(page / 4, i * page / 4).data(), page, hipMemcpyHostToDevice));
    }
    add_on(0, (int *)range, 1, page / 2);
    EXPECT(download((int *)(range + page), page / 4) == counting(page / 4, page / 4 + 1));
    CHECK(hipMemUnmap(range + page, page));
    CHECK(hipMemMap(range + 9 * page, page, 0, parts[1], 0));
    CHECK(hipMemSetAccess(range + 9 * page, page, &access, 1));
    add_on(0, (int *)(range + 9 * page), 1, page / 4);
    EXPECT(download((int *)(range + 9 * page), page / 4) == counting(page / 4, page / 4 + 2));
    for (int i = 0; i < 2; i++) {
        CHECK(hipMemUnmap(range + 9 * i * page, page));
        CHECK(hipMemRelease(parts[i]));
    }
    CHECK(hipMemAddressFree(range, 64 * page));
}
#endif

#if HIP_VERSION_MAJOR >= 7
#pragma weak hipMemcpyBatchAsync
static void batches() {
    if (!runs_on_hip_7()) return;
    int *values = upload(counting(10)), *halves[] = {upload(counting(5)), upload(counting(5))};
    hipStream_t stream = new_stream();
    add_on(stream, values, 2, 10);
    void *sources[] = {values + 5, values};
    size_t sizes[] = {5 * sizeof(int), 5 * sizeof(int)}, failed;
    CHECK(hipMemcpyBatchAsync((void **)halves, sources, sizes, 2, nullptr, nullptr, 0, &failed, stream));
    CHECK(hipStreamSynchronize(stream));
    EXPECT(download(halves[0], 5) == counting(5, 7) && download(halves[1], 5) == counting(5, 2));
}
#endif

#define PART(name) {#name, name}
int main(int argc, char **argv) {
    const std::pair<std::string, void (*)()> parts[] = {
        PART(queries), PART(sizes), PART(rectangles), PART(fills), PART(managed), PART(variables), PART(pinned),
        PART(pipeline), PART(events), PART(callbacks), PART(graphs), PART(chain), PART(stream_values),
        PART(threads), PART(cooperative), PART(heap), PART(recursion), PART(clocks), PART(children), PART(masks),
        PART(sharing), PART(churn),
#if HIP_VERSION_MAJOR >= 6
        PART(mapping),
#endif
#if HIP_VERSION_MAJOR >= 7
        PART(batches),
#endif
        // After a pool has been used, HIP 5.2 loops for ever in hipStreamDestroy.
        PART(reset), PART(pools),
    };
    if (argc == 2 && !strcmp(argv[1], "import")) import_memory();
    for (auto &[name, part] : parts) {
        if (argc == 1 || std::count(argv + 1, argv + argc, name)) part();
    }
    CHECK(hipDeviceSynchronize());
    if (argc == 1) printf("on the device, 0 wrong\n");
}
