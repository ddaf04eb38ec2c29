// Addresses that are computed in halves. The first argument says where the buffer is from, and a second one mends the sum.
#include <hip/hip_runtime.h>

#include <string>

__global__ void store_at(float *buffer, unsigned offset, bool mended) {
    size_t base = (size_t)buffer;
    *(float *)(mended ? base + offset : base >> 32 << 32 | (unsigned)base + offset) = 1;
}

int main(int argc, char **argv) {
    std::string name = argv[1];
    const size_t bytes = 8192;
    bool is_pinned = name == "pinned";
    float *others[100], *buffer;
    for (float *&other : others) hipMalloc(&other, bytes);
    // More than there are multiples of 4 GiB to give out.
    for (int round = 0; name == "after-many" && round < 3000; round++) {
        hipMalloc(&buffer, bytes);
        hipFree(buffer);
    }
    is_pinned ? hipHostMalloc(&buffer, bytes) : hipMalloc(&buffer, bytes);
    store_at<<<1, 1>>>(buffer, is_pinned ? 4096 : 256, argc > 2);
    hipDeviceSynchronize();
    is_pinned ? hipHostFree(buffer) : hipFree(buffer);
    for (float *other : others) hipFree(other);
    return (size_t)buffer % (is_pinned ? 4096 : 256) != 0;
}
