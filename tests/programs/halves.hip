// Prints the chip's name, and what a 16-bit load leaves in the other half of its register. That depends on ECC.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void load_half(unsigned *word) {
    unsigned value = 0xdead0000;
    asm volatile("global_load_short_d16 %0, %1, off\ns_waitcnt vmcnt(0)" : "+v"(value) : "v"(word));
    *word = value;
}

int main() {
    hipDeviceProp_t chip;
    unsigned *word;
    if (hipGetDeviceProperties(&chip, 0) || hipHostMalloc(&word, sizeof *word)) return 9;
    *word = 0x1234;
    load_half<<<1, 1>>>(word);
    if (hipDeviceSynchronize()) return 9;
    printf("%s %#x\n", chip.gcnArchName, *word);
}
