// The heap of an OpenMP region. The first argument names a defect or a correct use, and a second one mends a defect.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma omp declare target
// Keeps the optimiser from removing a block that it can see through.
__attribute__((noipa)) static void *hidden(void *pointer) { return pointer; }
#pragma omp end declare target

int main(int argc, char **argv) {
    int mended = argc > 2, wrong = 0;
    if (!strcmp(argv[1], "overrun")) {
#pragma omp target
        {
            int *list = hidden(calloc(5, sizeof(int)));
            list[mended ? 4 : 5] += 1;
            free(hidden(list));
        }
    } else if (!strcmp(argv[1], "stale-after-realloc")) {
#pragma omp target
        {
            int *list = hidden(malloc(16)), *longer = hidden(realloc(hidden(list), 64));
            (mended ? longer : list)[0] = 1;
            free(hidden(longer));
        }
    } else if (!strcmp(argv[1], "freed-twice")) {
#pragma omp target
        {
            int *list = hidden(malloc(16));
            free(hidden(list));
            if (!mended) free(hidden(list));
        }
    } else if (!strcmp(argv[1], "unwritten-after-realloc")) {
#pragma omp target map(wrong)
        {
            int *list = hidden(realloc(hidden(calloc(4, sizeof(int))), 32));
            if (list[mended ? 3 : 4] == 77) printf("77\n");
            free(list);
        }
    } else if (!strcmp(argv[1], "leak")) {
#pragma omp target
        {
            int *list = hidden(malloc(24));
            if (mended) free(list);
        }
    } else {
#pragma omp target teams distribute parallel for num_teams(3) reduction(+ : wrong)
        for (int length = 1; length < 40; length++) {
            char *text = hidden(malloc(length + 1));
            memset(text, 'a', length);
            text[length] = 0;
            wrong += strlen(hidden(text)) != length;
            text = hidden(realloc(text, length + 3));
            strcat(text, hidden("bc"));
            char *copy = strdup(text);
            wrong += memcmp(copy, text, length + 3) != 0 || text[length - 1] != 'a' || text[length + 1] != 'c';
            free(copy);
            free(text);
        }
    }
    return wrong != 0;
}
