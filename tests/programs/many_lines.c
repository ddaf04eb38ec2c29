// Prints more lines than GCC's ring has slots.
#include <stdio.h>

int main(void) {
#pragma omp target
    for (int i = 0; i < 1100; i++) printf("line %d\n", i);
}
