// Three kernels in a row, with buffers of one size that each kernel has its own name for.
#include <hip/hip_runtime.h>
__device__ int launches;
__global__ void count() { launches++; }
__global__ void scale(float *out, float factor) {
  out[threadIdx.x] = factor * threadIdx.x;
}
__global__ void sum(float *total, const float *in) {
  int i = threadIdx.x;
  total[i] = in[i] + in[63 - i];
}
int main() {
  float *result, *values;
  (void)hipMalloc(&result, 256), (void)hipMalloc(&values, 256);
  count<<<1, 1>>>();
  scale<<<1, 64>>>(values, 1.5f);
  sum<<<1, 64>>>(result, values);
  (void)hipDeviceSynchronize();
}
