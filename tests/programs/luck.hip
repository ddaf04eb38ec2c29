// Races between two streams whose first side has ended long before, or that HIP has waited for by itself.
// usage: luck CASE [mended]
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>

#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "line %d failed\n", __LINE__), exit(9)
#define CALL(call) REQUIRE((call) == hipSuccess)

constexpr size_t BYTES = 64 * sizeof(int);
constexpr size_t LARGE = 1 << 20;
constexpr std::chrono::milliseconds PAUSE(1200);

__global__ void produce(int *items, int value) { items[threadIdx.x] = value; }
__global__ void consume(const int *items, int *out) { out[threadIdx.x] = items[threadIdx.x]; }

struct Bulky {
    char bytes[4000];
};
__global__ void take(Bulky) {}

__global__ void poll(int *flag) {
    while (atomicAdd(flag, 0) != -1) {}
}

static std::atomic<bool> is_called;
static void set_flag(hipStream_t, hipError_t, void *) { is_called = true; }
static void notify(hipStream_t, hipError_t, void *promise) { ((std::promise<void> *)promise)->set_value(); }

static hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
    hipStream_t stream;
    CALL(hipStreamCreateWithFlags(&stream, flags));
    return stream;
}

static hipEvent_t event_on(hipStream_t stream, unsigned flags = hipEventDisableTiming) {
    hipEvent_t event;
    CALL(hipEventCreateWithFlags(&event, flags));
    CALL(hipEventRecord(event, stream));
    return event;
}

static int *on_device() {
    int *p;
    CALL(hipMalloc(&p, BYTES));
    return p;
}

// Each way to wait, after an event, a callback or a fill that is due by then.
static void every_wait(int *items, int *out) {
    int *pinned, value = 0;
    CALL(hipHostMalloc(&pinned, BYTES));
    for (int before = 0; before < 4; before++) {
        for (int way = 0; way < 10; way++) {
            hipStream_t stream = new_stream(way == 9 ? hipStreamDefault : hipStreamNonBlocking);
            hipEvent_t start = event_on(stream, hipEventDefault);
            int *spare = on_device(), on_host[64];
            produce<<<1, 64, 0, stream>>>(items, ++value);
            consume<<<1, 64, 0, stream>>>(items, pinned);
            if (before == 2) CALL(hipStreamAddCallback(stream, set_flag, nullptr, 0));
            // HIP 5 waits for the stream by itself, and then fills on the host.
            if (before == 3) CALL(hipMemsetAsync(pinned + 1, 0, sizeof(int), stream));
            hipEvent_t event = event_on(stream, before == 1 ? hipEventDisableTiming | hipEventBlockingSync : 0);
            usleep(10000);
            if (way == 0) CALL(hipStreamSynchronize(stream));
            if (way == 1) CALL(hipEventSynchronize(event));
            if (way == 2) CALL(hipDeviceSynchronize());
            if (way == 3) CALL(hipFree(spare));
            while (way == 4 && hipStreamQuery(stream) == hipErrorNotReady) {}
            while (way == 5 && hipEventQuery(event) == hipErrorNotReady) usleep(100);
            if (way == 6) std::thread([&] { CALL(hipDeviceSynchronize()); }).join();
            if (way == 7) CALL(hipMemcpyWithStream(on_host, items, BYTES, hipMemcpyDeviceToHost, stream));
            if (way == 9) CALL(hipMemcpy(on_host, items, BYTES, hipMemcpyDeviceToHost));
            float milliseconds;
            if (way == 1 && before != 1) CALL(hipEventElapsedTime(&milliseconds, start, event));
            CALL(hipStreamDestroy(stream));
            REQUIRE(pinned[0] == value);
            if (way == 8) CALL(hipDeviceSynchronize());
        }
    }
}

int main(int count, char **words) {
    std::string name = words[1];
    bool is_mended = count > 2;
    int *items = on_device(), *out = on_device(), *other = on_device();
    char *pinned, *large;
    CALL(hipHostMalloc(&pinned, 2 * LARGE));
    CALL(hipMalloc(&large, 2 * LARGE));
    // HIP loads a kernel at its first launch, and may wait for the device then.
    produce<<<1, 64>>>(items, 1);
    produce<<<1, 64>>>(other, 2);
    consume<<<1, 64>>>(items, out);
    CALL(hipDeviceSynchronize());
    hipStream_t first = new_stream();
    hipStream_t second = new_stream();
    bool is_on_null_stream = name.rfind("null-stream", 0) == 0;
    if (!is_on_null_stream && name != "every-wait") produce<<<1, 64, 0, first>>>(items, 3);

    if (name == "every-wait") {
        every_wait(items, out);
    } else if (name == "deadlock") {
        event_on(first);
        poll<<<1, 1, 0, second>>>(other);
        CALL(hipStreamSynchronize(second));
    } else if (is_on_null_stream) {
        CALL(name == "null-stream-memset" ? hipMemset(items, 1, BYTES) : hipMemcpy(items, other, BYTES, hipMemcpyDefault));
        if (is_mended) second = new_stream(hipStreamDefault);
    } else if (name.rfind("copy", 0) == 0) {
        hipMemcpyKind kind = hipMemcpyDefault;
        size_t bytes = name.find("large") == name.npos ? BYTES : LARGE;
        for (hipStream_t stream : {first, second}) {
            char *host = pinned + LARGE * (stream == second), *device = large + LARGE * (stream == second);
            if (name.find("up") != name.npos) CALL(hipMemcpyAsync(device, host, bytes, kind, stream));
            if (name.find("down") != name.npos) CALL(hipMemcpyAsync(host, device, bytes, kind, stream));
            usleep(50000);
            if (name.find("both") == name.npos) break;
        }
        if (is_mended) CALL(hipStreamWaitEvent(second, event_on(first), 0));
    } else if (name == "many-copies" || name == "many-launches" || name == "many-memsets") {
        // HIP runs out of signals, or of room for arguments or patterns, and waits to use the oldest again.
        for (int round = 0; round < 300 * (name == "many-copies"); round++) {
            CALL(hipMemcpyAsync(large, pinned, LARGE / 16, hipMemcpyDefault, first));
        }
        for (int round = 0; round < 100 * (name == "many-memsets"); round++) CALL(hipMemsetAsync(other, round, 4, first));
        for (int round = 0; round < 2000 * (name == "many-launches"); round++) take<<<1, 1, 0, first>>>({});
        if (is_mended) CALL(hipStreamWaitEvent(second, event_on(first), 0));
    } else if (name == "polled-callback") {
        CALL(hipStreamAddCallback(first, set_flag, nullptr, 0));
        while (is_mended && !is_called) {}
    } else if (name == "notifying-callback") {
        auto *promise = new std::promise<void>;
        auto future = promise->get_future();
        CALL(hipStreamAddCallback(first, notify, promise, 0));
        if (is_mended) future.wait();
    } else if (name == "destroyed-stream" || name == "stream-made-again") {
        hipEvent_t done = is_mended ? event_on(first) : nullptr;
        CALL(hipStreamDestroy(first));
        if (name == "stream-made-again") second = new_stream();
        if (is_mended) CALL(hipStreamWaitEvent(second, done, 0));
    } else {
        hipEvent_t done = event_on(first);
        auto end = std::chrono::steady_clock::now() + PAUSE;
        if (name == "sleep") std::this_thread::sleep_until(end);
        while (name == "compute" && std::chrono::steady_clock::now() < end) {}
        if (name == "join") std::thread([] { usleep(200000); }).join();
        for (int round = 0; round < 20 * (name == "other-stream-awaited"); round++) {
            usleep(5000);
            produce<<<1, 64, 0, second>>>(other, round);
            CALL(hipStreamSynchronize(second));
        }
        for (int round = 0; round < 1000 * (name == "many-events"); round++) {
            produce<<<1, 64, 0, second>>>(other, round);
            event_on(second);
        }
        if (is_mended) CALL(hipStreamWaitEvent(second, done, 0));
    }
    consume<<<1, 64, 0, second>>>(items, out);
    CALL(hipDeviceSynchronize());
}
