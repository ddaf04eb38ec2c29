extern "C" __device__ int printf(const char *, ...);

__global__ void formats(int n, float x) {
    printf("a=%d f=%f s=%s %*ld:\n", -n, x, n ? "more than eight" : "no", 12, (long)n << 33);
    printf(n ? "chosen %d\n" : "other %d\n", n);
}
