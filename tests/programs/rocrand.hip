// Compares rocRAND's own kernels with numbers that are computed on the host.
#include <hip/hip_runtime.h>
#include <rocrand/rocrand.h>
#define FQUALIFIERS inline __host__ __device__
#include <rocrand/rocrand_xorwow.h>

#include <array>
#include <cstdio>
#include <vector>

const unsigned long long SEED = 0x0123456789abcdef;

// Philox 4x32 with 10 rounds, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
static unsigned philox(size_t index) {
    std::array<unsigned, 4> x = {unsigned(index / 4), 0, 0, 0};
    unsigned low = unsigned(SEED), high = SEED >> 32;
    for (int round = 0; round < 10; round++, low += 0x9e3779b9, high += 0xbb67ae85) {
        unsigned long long first = 0xd2511f53ull * x[0], second = 0xcd9e8d57ull * x[2];
        x = {unsigned(second >> 32) ^ x[1] ^ low, unsigned(second), unsigned(first >> 32) ^ x[3] ^ high, unsigned(first)};
    }
    return x[index % 4];
}

// Each work-item has a subsequence of its own. rocRAND's header, compiled for the host, jumps to it.
static unsigned xorwow(size_t index) { return rocrand_device::xorwow_engine(SEED, index, 0)(); }

static int count_wrong(rocrand_rng_type type, size_t count, size_t step, unsigned (*reference)(size_t)) {
    rocrand_generator generator;
    std::vector<unsigned> numbers(count);
    unsigned *on_device;
    if (hipMalloc(&on_device, count * 4) || rocrand_create_generator(&generator, type) ||
        rocrand_set_seed(generator, SEED) || rocrand_generate(generator, on_device, count) ||
        hipMemcpy(numbers.data(), on_device, count * 4, hipMemcpyDeviceToHost))
        return -1;
    int wrong = 0;
    for (size_t i = 0; i < count; i += step) wrong += numbers[i] != reference(i);
    return wrong;
}

int main(int argc, char **argv) {
    bool is_philox = argv[1][0] == 'p';
    int wrong = is_philox ? count_wrong(ROCRAND_RNG_PSEUDO_PHILOX4_32_10, 1 << 17, 1, philox)
                          : count_wrong(ROCRAND_RNG_PSEUDO_XORWOW, 1 << 17, 13, xorwow);
    printf("on the device, %d wrong\n", wrong);
    return wrong != 0;
}
