// Ways in which a kernel can escape its checks. Each argument is one step, and most involve a store past the buffer.
#include <hip/hip_runtime.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string>

__device__ __attribute__((noinline)) void put(int *values, int at) { values[at] = 1; }
__global__ void known(int *values, int at) { put(values, at); }
__global__ void fresh(int *values, int at) { put(values, at + 1); }

__global__ void endless(int *values, int *has_begun) {
    __atomic_store_n(has_begun, 1, __ATOMIC_SEQ_CST);
    for (volatile unsigned long round = 1; round; round++) {
    }
    values[64] = 1;
}

// Runs this program's step `known` with an empty environment.
static void start_bare(char *self, const std::string &way) {
    char step[] = "known", *words[] = {self, step, nullptr}, *nothing[] = {nullptr};
    std::string command = std::string(self) + " known";
    pid_t child;
    if (way == "execve") execve(self, words, nothing);
    // More words than are passed in registers.
    if (way == "execle") execle(self, self, "a", "b", "c", "d", "e", "f", step, nullptr, nothing);
    if (way == "spawn") posix_spawn(&child, self, nullptr, nullptr, words, nothing);
    clearenv();
    if (way == "execl" && execl("/absent", "absent", nullptr) == -1) execl(self, self, step, nullptr);
    if (way == "system") system(command.c_str());
    if (way == "popen") pclose(popen(command.c_str(), "r"));
    wait(nullptr);
}

int main(int count, char **words) {
    int *values, *has_begun;
    hipMalloc(&values, 256);
    hipHostMalloc(&has_begun, 4);
    *has_begun = 0;
    known<<<1, 1>>>(values, 0);
    hipDeviceSynchronize();
    for (int index = 1; index < count; index++) {
        std::string step = words[index];
        if (step == "known") known<<<1, 1>>>(values, 64), hipDeviceSynchronize();
        if (step == "fresh") fresh<<<1, 1>>>(values, 64), hipDeviceSynchronize();
        if (step == "fault") known<<<1, 1>>>(nullptr, 0), hipDeviceSynchronize();
        if (step == "secret") hipMemcpy(values + 8, "PRIVATE RECORD", 15, hipMemcpyHostToDevice);
        if (step == "queue") known<<<1, 1>>>(values, 64);
        if (step == "endless") {
            endless<<<1, 1>>>(values, has_begun);
            while (!__atomic_load_n(has_begun, __ATOMIC_SEQ_CST)) usleep(1000);
        }
        if (step == "fork-launch" && !fork()) known<<<1, 1>>>(values, 64), hipDeviceSynchronize(), _exit(0);
        if (step == "fork-idle" && !fork()) _exit(0);
        if (step == "crash") abort();
        if (step == "leave") _exit(0);
        if (step == "bare") start_bare(words[0], words[++index]);
        wait(nullptr);
    }
}
