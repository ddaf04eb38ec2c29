#include <hip/hip_runtime.h>
#include <cstdio>
__global__ void scale(int *out, int factor) {
  int i = threadIdx.x;
  int product = i * factor;
  out[i] = product;
}
int main() {
  int *out, last = 0;
  (void)hipMalloc(&out, 64 * sizeof(int));
  scale<<<1, 64>>>(out, 3);
  scale<<<1, 64>>>(out, 5);
  (void)hipMemcpy(&last, out + 63, sizeof last, hipMemcpyDeviceToHost);
  printf("last %d\n", last);
}
