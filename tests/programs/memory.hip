// The bugs that depend on how memory is handed out, and their correct neighbours. usage: memory CASE [NUMBER]
#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#define CALL(call) \
    if ((call) != hipSuccess) fprintf(stderr, "line %d failed\n", __LINE__), exit(9)

__global__ void fill(int *p, long offset) { p[offset + threadIdx.x] = 1; }
__global__ void use(const int *p, int *out) {
    if (p[threadIdx.x] > 3) out[threadIdx.x] = 1;
}
__global__ void use_bytes(const unsigned char *p, int *out) {
    if (p[threadIdx.x] > 3) out[threadIdx.x] = 1;
}
__global__ void count(int *counter) { atomicAdd(counter, 1); }

constexpr size_t BYTES = 64 * sizeof(int);

static int *on_device(size_t bytes = BYTES) {
    int *p;
    CALL(hipMalloc(&p, bytes));
    return p;
}

static int *managed(size_t bytes = BYTES) {
    int *p;
    CALL(hipMallocManaged(&p, bytes));
    return p;
}

// Memory that the host can write unseen.
static int *host_visible(const std::string &kind, size_t bytes = BYTES) {
    int *p = nullptr;
    if (kind == "managed") p = managed(bytes);
    if (kind == "pinned") CALL(hipHostMalloc(&p, bytes));
    if (kind == "pinned-old-name") CALL(hipMallocHost((void **)&p, bytes));
    if (kind == "fine-grained") CALL(hipExtMallocWithFlags((void **)&p, bytes, hipDeviceMallocFinegrained));
#if HIP_VERSION_MAJOR >= 6
    if (kind == "mapped") {
        hipMemGenericAllocationHandle_t piece;
        hipMemAllocationProp properties = {};
        properties.type = hipMemAllocationTypePinned;
        properties.location.type = hipMemLocationTypeDevice;
        hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
        bytes = 2 << 20;
        CALL(hipMemCreate(&piece, bytes, &properties, 0));
        CALL(hipMemAddressReserve((void **)&p, bytes, 0, nullptr, 0));
        CALL(hipMemMap(p, bytes, 0, piece, 0));
        CALL(hipMemSetAccess(p, bytes, &access, 1));
    }
#endif
    return p;
}

// Writes 64 numbers in the named way.
static int *written_by(const std::string &way, int *p) {
    static const int zeros[64] = {};
    if (way == "host" || way == "host-but-one")
        for (int i = 0; i < 64; i++)
            if (way == "host" || i != 20) p[i] = 0;
    if (way == "system-call" && read(open("/dev/zero", O_RDONLY), p, BYTES) != BYTES) exit(9);
    if (way == "memset") CALL(hipMemset(p, 0, BYTES));
    if (way == "copy") CALL(hipMemcpy(p, zeros, BYTES, hipMemcpyHostToDevice));
    if (way == "copy-of-unwritten") CALL(hipMemcpy(p, on_device(), BYTES, hipMemcpyDefault));
    if (way == "kernel") fill<<<1, 64>>>(p, 0);
    if (way == "kernel-but-one") fill<<<1, 63>>>(p, 0);
    return p;
}

int main(int words, char **word) {
    std::string name = word[1], detail = words > 2 ? word[2] : "";
    long number = atol(detail.c_str());
    int *out = on_device();
    if (name == "stride") {
        for (long i = 0; i < number; i++) on_device();
        int *own = on_device();
        fill<<<1, 64>>>(on_device(), 0);
        fill<<<1, 64>>>(own, 512 * 512);
    } else if (name == "stale") {
        int *gone = on_device();
        CALL(hipFree(gone));
        for (long i = 0; i < number; i++) CALL(hipFree(on_device()));
        for (int i = 0; i < 8; i++) fill<<<1, 64>>>(on_device(), 0);
        fill<<<1, 64>>>(gone, 0);
    } else if (name == "large") {
        // One after another, of that many MiB.
        for (int i = 0; i < 64; i++) {
            int *p = on_device(number << 20);
            fill<<<1, 64>>>(p, 0);
            CALL(hipFree(p));
        }
    } else if (name == "copied") {
        int *copy = on_device();
        CALL(hipMemcpy(copy, detail == "device" ? on_device() : host_visible(detail), BYTES, hipMemcpyDefault));
        use<<<1, 64>>>(copy, out);
    } else if (int *p = host_visible(name)) {
        use<<<1, 64>>>(written_by(detail, p), out);
    } else if (name == "large-managed") {
        // The first lane reads that element, and only the 64 from 5,000,000 on are written.
        int *p = managed((40 << 20) + BYTES);
        memset(p + 5000000, 0, BYTES);
        use<<<1, 64>>>(p + number, out);
    } else if (name == "managed-bytes") {
        auto *p = (unsigned char *)managed(5);
        for (int value = 0; value < 256; value++) {
            memset(p, value, 5);
            use_bytes<<<1, 5>>>(p, out);
            CALL(hipDeviceSynchronize());
        }
    } else if (name == "managed-counter") {
        count<<<1, 64>>>(managed(sizeof(int)));
    }
    CALL(hipDeviceSynchronize());
}
