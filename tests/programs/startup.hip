// Loads the library that the argument names, and fails if hsa_init then takes 0.2 s or the process has 100 MB.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <sys/resource.h>

#include <chrono>
#include <cstdio>

__global__ void empty() {}

int main(int, char **argv) {
    if (!dlopen(argv[1], RTLD_LAZY)) return puts(dlerror()), 9;
    auto start_runtime = (int (*)())dlsym(RTLD_DEFAULT, "hsa_init");
    auto before = std::chrono::steady_clock::now();
    if (start_runtime()) return 9;
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - before;
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    long megabytes = usage.ru_maxrss >> 10;
    fprintf(stderr, "hsa_init took %.3f s, and the process has %ld MB\n", time.count(), megabytes);
    empty<<<1, 1>>>();
    return hipDeviceSynchronize() != hipSuccess || time.count() >= 0.2 || megabytes >= 100;
}
