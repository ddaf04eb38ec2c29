#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <cstdio>
enum class Color : unsigned char { Red = 1, Blue = 200 };
enum Flags { A = 1, B = 2, C = 4 };
enum Sign { Minus = -1, Plus = 1 };
struct Bits { unsigned a : 3; int b : 5; Sign sign : 2; unsigned long long wide : 40; };
union Word { float real; unsigned bits; };
struct Base { int id; };
template <class T, int N> struct Vec : Base {
  T items[N];
  static constexpr int size = N;
  __device__ T sum() const {
    return items[0] + items[1] + id;
  }
};
namespace one { __device__ int shared_name = 11; }
namespace two { __device__ int shared_name = 22; }
__device__ int factorial(int n) {
  return n <= 1 ? 1 : n * factorial(n - 1);
}
template <class T> __global__ void fill(T *out, int factor) {
  __shared__ T tile[64];
  int i = threadIdx.x, product = i * factor, *pointer = &product, &alias = product;
  Color color = Color::Blue;
  Flags flags = Flags(A | C);
  Bits bits = {5, -3, Minus, 0x123456789a};
  Word word = {1.5f};
  float4 four = make_float4(1, 2, i, 4);
  half small = 0.25f;
  Vec<T, 2> vec;
  vec.id = 1, vec.items[0] = i, vec.items[1] = 0.5;
  tile[i] = vec.sum();
  __syncthreads();
  product += factorial(i % 4) + one::shared_name + two::shared_name;
  out[i] = tile[63 - i] + product + bits.b;
}
int main() {
  float *out, last = 0;
  (void)hipMalloc(&out, 64 * sizeof(float));
  fill<<<1, 64>>>(out, 3);
  fill<<<1, 64>>>(out, 5);
  (void)hipMemcpy(&last, out + 63, sizeof last, hipMemcpyDeviceToHost);
  printf("last %g\n", last);
}
