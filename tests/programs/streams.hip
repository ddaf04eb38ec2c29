// Work on two streams that only an event would order. usage: streams CASE [mended]
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstring>

const int BYTES = 256;

__global__ void produce(int *items) { items[threadIdx.x] = threadIdx.x + 1; }
__global__ void add_up(int *sum) { atomicAdd(sum, threadIdx.x); }
// The branch would show it if a fill left its bytes unwritten.
__global__ void consume(const int *items, int *out) {
    if (items[threadIdx.x] != -1) out[threadIdx.x] = 1;
}

int main(int count, char **words) {
    auto is = [&](const char *name) { return !strcmp(words[1], name); };
    hipStream_t streams[9];
    int *items, *out, *other, *host;
    for (auto &stream : streams) hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
    for (int **buffer : {&items, &out, &other}) hipMalloc(buffer, BYTES), hipMemset(*buffer, 0, BYTES);
    hipHostMalloc(&host, 2 * BYTES);
    // HIP loads a kernel at its first launch, and may wait for the device then.
    produce<<<1, 64>>>(other);
    consume<<<1, 64>>>(other, out);
    hipDeviceSynchronize();

    // By default HIP would put these two on one queue.
    hipStream_t first = streams[0], second = streams[8];
    auto order = [&] {
        if (count < 3) return;
        hipEvent_t done;
        hipEventCreate(&done), hipEventRecord(done, first), hipStreamWaitEvent(second, done, 0);
    };
    if (is("kernels") || is("long-ago")) {
        produce<<<1, 64, 0, first>>>(items);
        for (int round = 0; round < 1000 * is("long-ago"); round++) produce<<<1, 64, 0, second>>>(other);
        order();
        consume<<<1, 64, 0, second>>>(items, out);
    } else if (is("wrong-stream-waits")) {
        // By the time that HIP looks at the event, the kernel has long ended. The program has not waited for it, though.
        hipEvent_t done;
        hipEventCreate(&done);
        produce<<<1, 64, 0, first>>>(items);
        hipEventRecord(done, first);
        usleep(50000);
        hipStreamWaitEvent(streams[1], done, 0);
        order();
        consume<<<1, 64, 0, second>>>(items, out);
    } else if (is("many-readers")) {
        // The writer waits for the first six, which are more than a word has stamps for.
        int *outs;
        hipMalloc(&outs, 7 * BYTES);
        for (int index = 1; index < 7; index++) {
            hipEvent_t done;
            consume<<<1, 64, 0, streams[index]>>>(items, outs + 64 * index);
            hipEventCreate(&done), hipEventRecord(done, streams[index]), hipStreamWaitEvent(second, done, 0);
        }
        usleep(50000);
        consume<<<1, 64, 0, first>>>(items, outs);
        usleep(50000);
        order();
        produce<<<1, 64, 0, second>>>(items);
    } else if (is("fill-then-kernel")) {
        hipMemsetAsync(items, 1, BYTES, first);
        order();
        consume<<<1, 64, 0, second>>>(items, out);
    } else if (is("kernel-then-fill")) {
        consume<<<1, 64, 0, first>>>(items, out);
        usleep(50000);
        order();
        hipMemsetAsync(items, 1, BYTES, second);
    } else if (is("kernel-and-copy")) {
        produce<<<1, 64, 0, first>>>(items);
        order();
        hipMemcpyAsync(other, items, BYTES, hipMemcpyDeviceToDevice, second);
    } else if (is("sum-and-copy") || is("sum-and-device-copy")) {
        add_up<<<1, 64, 0, first>>>(items);
        usleep(50000);
        order();
        hipMemcpyAsync(is("sum-and-copy") ? host : other, items, sizeof(int), hipMemcpyDefault, second);
    } else if (is("fill-and-copy")) {
        hipMemsetAsync(items, 1, BYTES, first);
        order();
        hipMemcpyAsync(host, items, BYTES, hipMemcpyDeviceToHost, second);
    }
    return hipDeviceSynchronize();
}
