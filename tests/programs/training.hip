// Several steps of a made-up training job. The argument chooses what goes wrong in the third.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <memory>
#include <string>

#ifndef BIAS
#define BIAS 0
#endif

constexpr int COUNT = 256;

struct Table {
    int **rows;
    int width;
};

__constant__ int scale = 1;
__device__ int offset;

__global__ void count_from(int *values, int first) { values[blockIdx.x * blockDim.x + threadIdx.x] = first + blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void look_up(int *out, Table table, const int *ids, const int *on_host) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = scale * table.rows[0][ids[i]] + offset + on_host[i] + (i >= 70 ? BIAS : 0);
    if (i == 3) printf("looked up %d\n", out[i]);
}

struct Free {
    void operator()(int *memory) const { (void)hipFree(memory); }
};

// Made before the runtime starts, and so destroyed after its handlers have run.
static std::unique_ptr<int, Free> kept_to_the_end;

#define TRY(call) if ((call) != hipSuccess) return 9

int main(int argc, char **argv) {
    std::string defect = argc > 1 ? argv[1] : "";
    static int on_host[COUNT];
    int *ids, *out, *row, **rows, *pinned, three = 3, thousand = 1000;
    TRY(hipMalloc(&ids, defect == "pool" ? 2 << 20 : COUNT * sizeof(int)));
    TRY(hipMalloc(&out, COUNT * sizeof(int)));
    kept_to_the_end.reset(out);
    if (defect == "pool") out = ids + COUNT;
    TRY(hipMalloc(&row, COUNT * sizeof(int)));
    TRY(hipMalloc(&rows, sizeof row));
    TRY(hipMemcpy(rows, &row, sizeof row, hipMemcpyHostToDevice));
    TRY(hipMemcpyToSymbol(HIP_SYMBOL(scale), &three, sizeof three));
    TRY(hipMemcpyToSymbol(HIP_SYMBOL(offset), &thousand, sizeof thousand));
    on_host[3] = 20000;
    TRY(hipHostRegister(on_host, sizeof on_host, 0));
    TRY(hipHostGetDevicePointer((void **)&pinned, on_host, 0));
    count_from<<<defect == "unwritten" ? 3 : 4, 64>>>(row, 100);
    for (int step = 0; step < 4; step++) {
        count_from<<<4, 64>>>(ids, step == 2 && defect == "overrun" ? 5 : 0);
        if (step == 2 && defect == "freed") TRY(hipFree(row));
        look_up<<<4, 64>>>(out, Table{rows, COUNT}, ids, pinned);
        TRY(hipDeviceSynchronize());
    }
    TRY(hipFree(ids));
    TRY(hipFree(rows));
    if (defect != "leak" && defect != "freed") TRY(hipFree(row));
}
