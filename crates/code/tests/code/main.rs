//! Tests against LLVM: what its compiler is told to write, and what its tools read back.

mod archives;
mod containers;
mod damage;
mod kernels;
mod lines;
mod loading;

use wavetrap_code::CodeObject;
use wavetrap_testkit::Build;

/// Line numbers matter to the tests of `lines`.
const OPENCL: &str = "\
static float square(float x) {
    return x * x;
}
static float norm(float x, float y) {
    float sum = square(x);
    return sum + square(y);
}
__attribute__((reqd_work_group_size(64, 2, 1)))
kernel void lengths(global float *out, constant float *restrict in, local int *tile, ulong n) {
    size_t i = get_global_id(0);
    tile[get_local_id(1)] = i;
    if (i < n)
        out[i] = norm(in[i], in[i + 1]);
}
kernel void fill(global int *out, char value) { out[get_global_id(0)] = value; }
";

const HIP: &str = "
namespace blas {
template <class T, int N> __global__ void scale(T *x, T by) { x[threadIdx.x] *= by * N; }
template __global__ void scale<float, 2>(float *, float);
template __global__ void scale<double, 4>(double *, double);
__global__ void copy(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }
}
__device__ int table[4] = {1, 2, 3, 4};
__device__ int *cursor = &table[2];
extern \"C\" __global__ void peek(int *out) { *out = *cursor; }
";

fn parse(build: Build, target: &str) -> CodeObject {
    CodeObject::parse(build.bytes(target)).unwrap()
}
