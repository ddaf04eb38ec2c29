// Prints on both sides, and then writes through a null pointer on the device. With an argument it aborts.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    volatile long address = 0;
    printf("from the host\n");
#pragma omp target firstprivate(address)
    {
        printf("from the device\n");
        if (argc > 1) abort();
        *(volatile int *)address = 1;
    }
    printf("carried on\n");
}
