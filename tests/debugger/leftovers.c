// At -O2, GCC names one register for all of `twice`, and keeps other values in it too.
#include <stdio.h>
int main(void) {
  volatile int in[8] = {1234, 1234, 1234, 1234, 1234, 1234, 1234, 1234}, out[8], n = 8;
#pragma omp target map(to : in, n) map(from : out)
  for (int i = 0; i < n; i++) {
    int twice = in[i] * 2;
    out[i] = twice;
    out[7 - i] = twice * in[0] + 99999;
  }
  printf("%d\n", out[0]);
}
