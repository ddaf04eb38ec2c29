// Defects in OpenMP. The first argument names one, and a second argument mends it.
#include <string.h>

int main(int count, char **words) {
    int is_mended = count > 2, data[256] = {0}, out[256], *start = data, total = 0;
    if (!strcmp(words[1], "short-map")) {
        int length = is_mended ? 256 : 200;
#pragma omp target teams distribute parallel for num_teams(2) num_threads(4) map(start[:length])
        for (int i = 0; i < 256; i++) start[i] = i;
    } else if (!strcmp(words[1], "not-copied")) {
#pragma omp target data map(to : data) if (is_mended)
#pragma omp target teams distribute parallel for num_teams(2) num_threads(4) map(alloc : data) map(from : out)
        for (int i = 0; i < 256; i++) out[i] = data[i] + 1;
    } else if (is_mended) {
#pragma omp target teams distribute parallel for num_teams(2) num_threads(4) map(total) reduction(+ : total)
        for (int i = 0; i < 256; i++) total += i;
    } else {
#pragma omp target teams distribute parallel for num_teams(2) num_threads(4) map(total)
        for (int i = 0; i < 256; i++) total += i;
    }
    return 0;
}
