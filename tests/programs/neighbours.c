// Maps several variables at once, with OpenMP or OpenACC, and writes one element of one of them.
// usage: neighbours CONSTRUCT VARIABLE INDEX. An index of 64 is an overrun.
#include <stdlib.h>
#include <string.h>

#define IS(name) !strcmp(words[1], name)
#define WRITE (which == 0 ? a : which == 1 ? b : record.c)[index] = scale * factors[1]

int main(int count, char **words) {
    int which = atoi(words[2]), index = atoi(words[3]), a[64] = {0}, b[64] = {0}, factors[2] = {0, 2};
    struct {
        int unmapped[100], c[64];
    } record = {0};
    double scale = 3.5;
#ifdef _OPENACC
    if (IS("region")) {
#pragma acc serial copy(a, b, record.c) firstprivate(scale)
        WRITE;
    } else if (IS("async")) {
#pragma acc serial copy(a, b, record.c) async
        WRITE;
#pragma acc wait
    } else if (IS("data")) {
#pragma acc data copy(a, b, record.c)
#pragma acc serial present(a, b, record.c)
        WRITE;
    } else if (IS("mixed")) {
#pragma acc data copy(b)
#pragma acc serial copy(a, b, record.c)
        WRITE;
    } else {
#pragma acc enter data copyin(a, b, record.c)
#pragma acc serial present(a, b, record.c)
        WRITE;
#pragma acc exit data copyout(a, b, record.c)
    }
#else
    if (IS("region")) {
#pragma omp target firstprivate(scale) map(a, b, record.c) firstprivate(factors)
        WRITE;
    } else if (IS("async")) {
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp target map(a, b, record.c) nowait
        WRITE;
    } else if (IS("data")) {
#pragma omp target data map(a, b, record.c)
#pragma omp target map(record.c)
        WRITE;
    } else if (IS("mixed")) {
#pragma omp target data map(b)
#pragma omp target map(a, b, record.c)
        WRITE;
    } else {
#pragma omp target enter data map(to : a, b, record.c)
#pragma omp target map(record.c)
        WRITE;
#pragma omp target exit data map(from : a, b, record.c)
    }
#endif
    return index < 64 && (which == 0 ? a : which == 1 ? b : record.c)[index] != 7;
}
