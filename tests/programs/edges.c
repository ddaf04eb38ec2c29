// Writes the last element of an array that libgomp has mapped, or with a second argument the one after it.
#include <omp.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **words) {
    int last = count > 2 ? 99 : 98, *data = calloc(100, sizeof(int));
    if (!strcmp(words[1], "region")) {
#pragma omp target map(data[:99])
        data[last] = 1;
    } else if (!strcmp(words[1], "data")) {
#pragma omp target enter data map(to : data[:99])
#pragma omp target
        data[last] = 1;
    } else if (!strcmp(words[1], "task")) {
        // The region's own call does the mapping, which has less padding than a region's.
#pragma omp parallel num_threads(1)
        {
#pragma omp target enter data map(to : data[:99]) nowait depend(out : data)
#pragma omp target depend(in : data)
            data[last] = 1;
        }
    } else if (!strcmp(words[1], "atomic")) {
        char *bytes = (char *)data;
#pragma omp target map(bytes[:394])
#pragma omp atomic
        bytes[393] += 1;
    } else {
        data = omp_target_alloc(99 * sizeof(int), 0);
#pragma omp target is_device_ptr(data)
        data[last] = 1;
    }
    return 0;
}
