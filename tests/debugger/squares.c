#include <stdio.h>
int main(void) {
  int a[8], n = 3;
#pragma omp target map(from : a) map(to : n)
  for (int i = 0; i < 8; i++) {
    int square = i * i;
    a[i] = square + n;
  }
  printf("last %d\n", a[7]);
}
