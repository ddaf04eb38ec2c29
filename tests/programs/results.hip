// A tile's padding is never written, and goes with the rest into a scratch buffer. The argument says what becomes of it.
#include <hip/hip_runtime.h>

#include <cstring>

const int ROWS = 40;

__global__ void partial(const float *in, float *scratch) {
    __shared__ float tile[64];
    if (threadIdx.x < ROWS) tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    scratch[63 - threadIdx.x] = 2 * tile[63 - threadIdx.x];
}

__global__ void finish(const float *scratch, float *out) { out[threadIdx.x] = scratch[threadIdx.x] + 1; }

__global__ void branch(const float *scratch, float *out) {
    if (scratch[threadIdx.x] > 1) atomicAdd(out, 1);
}

__global__ void clear(float *scratch) { scratch[threadIdx.x] = 0; }

__global__ void take(int *scratch, int *out, bool compares) {
    int *own = scratch + threadIdx.x;
    out[threadIdx.x] = compares ? atomicCAS(own, -7, 0) : atomicExch(own, 0);
}

int main(int, char **words) {
    auto is = [&](const char *name) { return !strcmp(words[1], name); };
    float host[64], *in, *scratch, *other, *out;
    for (float **buffer : {&in, &scratch, &other, &out}) hipMalloc(buffer, sizeof host);
    hipMemset(in, 0, sizeof host);
    hipMemset(out, 0, sizeof host);
    if (is("pinned")) hipHostMalloc(&out, sizeof host);
    partial<<<1, 64>>>(in, scratch);
    if (is("overwritten")) clear<<<1, 64>>>(scratch);
    if (is("copied") || is("copied-unused")) {
        hipMemcpy(other, scratch, sizeof host, hipMemcpyDeviceToDevice);
        scratch = other;
    }
    if (is("branch")) {
        branch<<<1, 64>>>(scratch, out);
    } else if (is("swapped") || is("compared")) {
        take<<<1, 64>>>((int *)scratch, (int *)out, is("compared"));
    } else {
        finish<<<1, is("unused") || is("copied-unused") ? ROWS : 64>>>(scratch, out);
    }
    return is("pinned") ? hipDeviceSynchronize() : hipMemcpy(host, out, sizeof host, hipMemcpyDeviceToHost);
}
