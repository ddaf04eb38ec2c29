#include <stdio.h>
#pragma omp declare target
int offset = 3;
#pragma omp end declare target
int square_of(int x) {
  return x * x;
}
int main(void) {
  int a[8], n = 8;
#pragma omp target map(from : a) map(to : n)
  for (int i = 0; i < n; i++) {
    int square = square_of(i);
    a[i] = square + offset;
  }
  printf("last %d\n", a[7]);
}

#ifdef NO_LIBGOMP
// GCC 12 has no device libraries for gfx908. A region with no teams or threads calls only these.
#pragma omp declare target
void gomp_gcn_enter_kernel(void) {}
void gomp_gcn_exit_kernel(void) {}
#pragma omp end declare target
#endif
