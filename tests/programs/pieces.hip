// A pool with marked pieces. The first argument names a defect or a correct use, and a second one mends a defect.
#include <hip/hip_runtime.h>

#include <string>

#include "../../include/wavetrap.h"

__global__ void partials(float *sums, float *peaks, int rows) {
    for (int row = 0; row < rows; row++) {
        sums[row * 64 + threadIdx.x] = row + 1;
        peaks[row * 64 + threadIdx.x] = -row;
    }
}

__global__ void fill(float *to, int first, int end) {
    int index = first + threadIdx.x;
    if (index < end) to[index] = 1;
}

__global__ void count_positive(const float *from, int *count) {
    if (from[threadIdx.x] > 0) atomicAdd(count, 1);
}

__global__ void fill_through(float **table, int index) { table[threadIdx.x][index] = 1; }

__global__ void fill_from_end(float *begin, float *end) {
    begin[threadIdx.x] = 1;
    end[-1 - (int)threadIdx.x] = 1;
}

__global__ void fill_at(float *pool, size_t offset) { pool[offset + threadIdx.x] = 1; }

__global__ void fill_grid(float *to, int last) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index <= last) to[index] = 1;
}

float *pool;

float *take(int first, int count) {
    wavetrap_mark_piece(pool + first, count * sizeof(float));
    return pool + first;
}

void give_back(float *piece, int count) { wavetrap_release_piece(piece, count * sizeof(float)); }

int main(int argc, char **argv) {
    std::string name = argv[1];
    bool mended = argc > 2;
    int *count, counted = 0;
    hipMalloc(&pool, 1024 * sizeof(float));
    hipMalloc(&count, sizeof(int));
    hipMemset(count, 0, sizeof(int));
    fill<<<1, 64>>>(pool, 0, 64);
    if (name == "into-next") {
        int length = mended ? 128 : 64;
        float *sums = take(0, length), *peaks = take(length, 128);
        partials<<<1, 64>>>(sums, peaks, 2);
    } else if (name == "over-the-end") {
        float *first = take(0, 20);
        take(20, 100);
        fill<<<1, 32>>>(first, 0, mended ? 20 : 21);
    } else if (name == "by-the-next-wave") {
        take(64, 64);
        fill_grid<<<1, 128>>>(take(0, 64), mended ? 63 : 64);
    } else if (name == "into-previous") {
        take(0, 64);
        fill<<<1, 32>>>(take(64, 64), mended ? 0 : -1, 64);
    } else if (name == "released") {
        float *piece = take(64, 64);
        if (!mended) give_back(piece, 64);
        fill<<<1, 64>>>(piece, 0, 64);
    } else if (name == "unwritten-again") {
        fill<<<1, 64>>>(take(0, 64), 0, 64);
        give_back(pool, 64);
        float *piece = take(0, 64);
        fill<<<1, 64>>>(piece, 0, mended ? 64 : 48);
        count_positive<<<1, 64>>>(piece, count);
    } else if (name == "through-table") {
        // Each lane has a piece, and a gap follows the last.
        float *pieces[64], **table;
        for (int lane = 0; lane < 64; lane++) pieces[lane] = take(4 * lane, 4);
        hipMalloc(&table, sizeof pieces);
        hipMemcpy(table, pieces, sizeof pieces, hipMemcpyHostToDevice);
        fill_through<<<1, 64>>>(table, mended ? 3 : 4);
        hipFree(table);
    } else if (name == "overlap") {
        float *sums = take(0, 128), *peaks = take(mended ? 128 : 64, 128);
        partials<<<1, 64>>>(sums, peaks, 1);
        give_back(sums, 128);
        give_back(peaks, 128);
    } else if (name == "too-large") {
        take(1000, mended ? 24 : 25);
    } else if (name == "released-twice") {
        give_back(take(8, 8), 8);
        if (!mended) give_back(pool + 8, 8);
    } else if (name == "released-in-part") {
        give_back(take(8, 8), mended ? 8 : 4);
    } else if (name == "never-marked") {
        give_back(mended ? take(8, 8) : pool + 8, 8);
    } else if (name == "host-memory") {
        wavetrap_mark_piece(mended ? (void *)pool : &counted, 4);
    } else if (name == "cached") {
        // A piece is taken back while its kernels are still queued.
        for (int round = 0; round < 20; round++) {
            float *piece = take(round % 3 * 16, 64);
            fill<<<1, 64>>>(piece, 0, 64);
            count_positive<<<1, 64>>>(piece, count);
            give_back(piece, 64);
        }
        hipMemcpy(&counted, count, sizeof counted, hipMemcpyDeviceToHost);
        if (counted != 20 * 64) return 1;
    } else if (name == "idioms") {
        float *first = take(64, 64), *second = take(128, 64);
        hipMemset(pool, 0, 1024 * sizeof(float));
        count_positive<<<1, 64>>>(second, count);
        fill_from_end<<<1, 32>>>(first, second);
        fill_at<<<1, 64>>>(pool, 128);
        give_back(take(512, 0), 0);
        // All at once, and then once more while it is empty.
        give_back(pool, 1024);
        give_back(pool, 1024);
        fill<<<1, 1024>>>(take(0, 1024), 0, 1024);
    }
    hipFree(pool);
    hipFree(count);
}
