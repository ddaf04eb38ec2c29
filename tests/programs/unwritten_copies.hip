// Bytes that nothing has written are copied to the host. The first argument names a case, and a second one mends it.
#include <hip/hip_runtime.h>

#include <string>
#include <vector>

#define EITHER(faulty, right) (mended ? (right) : (faulty))

struct Padded {
    char tag;
    int value;
};

__global__ void fill(int *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

__global__ void fill_fields(Padded *out) {
    out[threadIdx.x].tag = 1;
    out[threadIdx.x].value = 2;
}

int main(int count, char **words) {
    const std::string name = words[1];
    const bool mended = count > 2;
    const size_t large = 9 << 20;
    std::vector<int> host(large / 4);
    int *data, *other, *pinned;
    hipStream_t stream;
    hipStreamCreate(&stream);
    hipMalloc(&data, 512);
    hipMalloc(&other, large);
    hipHostMalloc(&pinned, 512);
    fill<<<1, 64>>>(data);

    // Calls that the compiler merges have no line.
    [[clang::nomerge]] if (name == "short-grid") {
        hipMemcpy(host.data(), data, EITHER(400, 256), hipMemcpyDeviceToHost); // short-grid
    } else if (name == "never-written") {
        hipMemcpyDtoH(host.data(), EITHER(other, data), 4); // never-written
    } else if (name == "to-pinned") {
        hipMemcpyAsync(pinned, data + EITHER(1, 0), 256, hipMemcpyDeviceToHost, stream); // to-pinned
        // Too late for that copy.
        fill<<<1, 128, 0, stream>>>(data);
    } else if (name == "by-way-of-another") {
        hipMemcpy(other, data, 512, hipMemcpyDeviceToDevice);
        hipMemcpy(host.data(), other, EITHER(512, 256), hipMemcpyDefault); // by-way-of-another
    } else if (name == "rows") {
        hipMemcpy2D(host.data(), 64, data, 128, 64, EITHER(4, 2), hipMemcpyDeviceToHost); // rows
    } else if (name == "padding") {
        if (mended) hipMemset(other, 0, 512);
        fill_fields<<<1, 64>>>((Padded *)other);
        hipMemcpy(host.data(), other, 512, hipMemcpyDeviceToHost); // padding
    } else if (name == "in-pieces") {
        hipMemcpy(other + EITHER(2, 0), host.data(), large - EITHER(16, 0), hipMemcpyHostToDevice);
        hipMemcpy(host.data(), other, large, hipMemcpyDeviceToHost); // in-pieces
    } else {
        return 2;
    }
    return hipDeviceSynchronize() != hipSuccess;
}
