// Prints on both sides, and then writes through a null pointer on the device.
#include <stdio.h>

int main(void) {
    volatile long address = 0;
    printf("from the host\n");
#pragma omp target firstprivate(address)
    {
        printf("from the device\n");
        *(volatile int *)address = 1;
    }
    printf("carried on\n");
}
