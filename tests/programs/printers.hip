// Prints that are easily lost: one before a trap, or with the argument `streams`, those of several streams.
#include <hip/hip_runtime.h>

#include <string>

__global__ void give_up(int limit) {
    if (limit < 8) {
        if (blockIdx.x == 0 && threadIdx.x == 0) printf("giving up: limit is %d\n", limit);
        __builtin_trap();
    }
}

__global__ void say(int number) { printf("hello %d\n", number); }

int main(int, char **words) {
    if (std::string(words[1]) != "streams") {
        give_up<<<4, 256>>>(3);
        return hipDeviceSynchronize();
    }
    hipStream_t streams[3];
    for (auto &stream : streams) hipStreamCreate(&stream);
    for (int number = 0; number < 6; number++) {
        say<<<1, 1, 0, streams[number % 3]>>>(number);
        hipStreamSynchronize(streams[number % 3]);
    }
}
