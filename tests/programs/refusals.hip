// Calls that HIP refuses. The first argument names one, and a second one mends it. Nothing looks at their status.
#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>

#include <cstdio>
#include <string>

#define EITHER(faulty, right) (mended ? (right) : (faulty))

__device__ int table[64];

__global__ void fill(int *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

__global__ void __launch_bounds__(256) bounded(int *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = table[0]; }

__global__ void tiled(int *out) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] = tile[63 - threadIdx.x];
}

namespace rocprim {
__global__ void for_each(int *out) { out[threadIdx.x] = 1; }
}

// The environment names this file's code object.
static hipFunction_t loaded() {
    hipModule_t module;
    hipFunction_t function;
    hipModuleLoad(&module, getenv("CODE_OBJECT"));
    hipModuleGetFunction(&function, module, "_Z7boundedPi");
    return function;
}

int main(int count, char **words) {
    const std::string name = words[1];
    const bool mended = count > 2;
    static int host[4096];
    int *data, *other;
    hipStream_t stream;
    hipStreamCreate(&stream);
    hipMalloc(&data, 8192);
    hipMalloc(&other, 1024);
    fill<<<8, 256>>>(data);
    void *arguments[] = {&data};

    // Calls that the compiler merges have no line.
    [[clang::nomerge]] if (name == "launch-bounds") {
        bounded<<<1, EITHER(512, 256)>>>(data); // launch-bounds
    } else if (name == "large-block") {
        fill<<<1, dim3(64, EITHER(32, 1))>>>(data); // large-block
    } else if (name == "empty-grid") {
        fill<<<EITHER(100 / 256, 1), 256>>>(data); // empty-grid
    } else if (name == "empty-block") {
        hipLaunchKernel((void *)fill, dim3(1), dim3(64, EITHER(0, 1)), arguments, 0, stream); // empty-block
    } else if (name == "huge-grid") {
        fill<<<EITHER(1 << 24, 1), 256>>>(data); // huge-grid
    } else if (name == "lds") {
        tiled<<<1, 64, EITHER(200000, 256)>>>(data); // lds
    } else if (name == "ext-launch") {
        hipExtLaunchKernelGGL(bounded, dim3(1), dim3(EITHER(320, 64)), 0, stream, nullptr, nullptr, 0, data); // ext-launch
    } else if (name == "module") {
        hipModuleLaunchKernel(loaded(), 1, 1, 1, EITHER(32, 16), 16, 1, 0, stream, arguments, nullptr); // module
    } else if (name == "ext-module") {
        hipExtModuleLaunchKernel(loaded(), 512, 1, 1, EITHER(512, 256), 1, 1, 0, stream, arguments, nullptr); // ext-module
    } else if (name == "no-graph") {
        if (!mended) hipGraphLaunch(nullptr, stream); // no-graph
    } else if (name == "cooperative") {
        hipLaunchCooperativeKernel((void *)fill, dim3(EITHER(100000, 1)), dim3(256), arguments, 0, stream); // cooperative
    } else if (name == "no-kernel") {
        hipLaunchKernel(EITHER((void *)host, (void *)fill), dim3(1), dim3(64), arguments, 0, stream); // no-kernel
    } else if (name == "in-a-loop") {
        for (int round = 0; round < 100; round++) bounded<<<1, EITHER(257 + round, 256)>>>(data); // in-a-loop
    } else if (name == "long-copy") {
        hipMemcpy(host, data, EITHER(8196, 8192), hipMemcpyDeviceToHost); // long-copy
    } else if (name == "long-async-copy") {
        hipMemcpyAsync(other + 4, host, EITHER(1024, 1008), hipMemcpyHostToDevice, stream); // long-async-copy
    } else if (name == "null-copy") {
        hipMemcpy(EITHER(nullptr, other), data, 64, hipMemcpyDeviceToDevice); // null-copy
    } else if (name == "narrow-pitch") {
        hipMemcpy2D(host, EITHER(32, 64), data, 64, 64, 4, hipMemcpyDeviceToHost); // narrow-pitch
    } else if (name == "cuboid") {
        hipMemcpy3DParms copy = {};
        copy.srcPtr = {data, 64, 64, 4};
        copy.dstPtr = {other, 64, 64, 4};
        copy.extent = {64, 4, EITHER(5u, 4u)};
        copy.kind = hipMemcpyDeviceToDevice;
        hipMemcpy3D(&copy); // cuboid
    } else if (name == "symbol") {
        hipMemcpyToSymbol(HIP_SYMBOL(table), host, 256, EITHER(16, 0)); // symbol
    } else if (name == "long-memset") {
        hipMemset(other, 0, EITHER(4096, 1024)); // long-memset
    } else if (name == "memset-of-words") {
        hipMemsetD32Async(other, 0, EITHER(1024, 256), stream); // memset-of-words
    } else if (name == "memset-of-host") {
        hipMemsetAsync(EITHER(host, other), 0, 64, stream); // memset-of-host
    } else if (name == "freed-twice") {
        hipFree(other);
        hipFree(EITHER(other, nullptr)); // freed-twice
    } else if (name == "free-of-host") {
        hipFree(EITHER(host, other)); // free-of-host
    } else if (name == "free-inside") {
        hipFree(other + EITHER(4, 0)); // free-inside
    } else if (name == "pinned-freed-twice") {
        hipHostMalloc(&other, 64);
        hipHostFree(other);
        if (!mended) hipHostFree(other); // pinned-freed-twice
    } else if (name == "async-freed-twice") {
        hipMallocAsync((void **)&other, 64, stream);
        hipFreeAsync(other, stream);
        if (!mended) hipFreeAsync(other, stream); // async-freed-twice
    } else if (name == "copy-of-freed") {
        if (!mended) hipFree(other);
        hipMemcpy(other, host, 64, hipMemcpyHostToDevice); // copy-of-freed
    } else if (name == "probes") {
        hipPointerAttribute_t attributes;
        hipPointerGetAttributes(&attributes, host);
        hipHostUnregister(host);
        hipSetDevice(99);
        hipMalloc(&other, size_t(1) << 60);
        hipStreamQuery(nullptr);
        rocprim::for_each<<<0, 64>>>(data);
        hipFree(nullptr);
        hipMemcpy(nullptr, nullptr, 0, hipMemcpyDeviceToHost);
        hipMemset(data, 0, 0);
    } else {
        return 2;
    }
    printf("last error: %s\n", hipGetErrorName(hipGetLastError()));
    return hipDeviceSynchronize() != hipSuccess;
}
