// Regions that use the host's heap, stack and variables with no map clause. usage: unified_openmp [DEFECT]
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma omp requires unified_shared_memory

#define COUNT 100

struct Node {
    struct Node *next;
    int value;
};

int table[4] = {1, 2, 3, 4};
int scale = 3;
#pragma omp declare target to(scale)

int main(int count, char **words) {
    const char *defect = count > 1 ? words[1] : "";
    int *items = malloc((COUNT - !strcmp(defect, "short-block")) * sizeof(int));
    int on_stack[4] = {10, 20, 30, 40}, *near = on_stack, on_host = 1, sum = 0, wrong = 0;
    int places = strcmp(defect, "race") ? COUNT : 1;
    struct Node *list = NULL;
    for (int value = 1; value <= 4; value++) {
        struct Node *node = malloc(sizeof *node);
        *node = (struct Node){list, value};
        list = node;
    }
    if (!strcmp(defect, "freed-block")) free(items);
    scale = 5;
#pragma omp target teams distribute parallel for num_teams(2)
    for (int index = 0; index < COUNT; index++) items[index % places] = scale * index + near[index % 4] + table[index % 4];
#pragma omp target map(tofrom : sum, on_host)
    {
        on_host = omp_is_initial_device();
        for (struct Node *node = list; node; node = node->next) sum += node->value;
    }
    for (int index = 0; index < COUNT && !*defect; index++) wrong += items[index] != 5 * index + 11 * (index % 4 + 1);
    printf("on the %s, %d wrong\n", on_host ? "host" : "device", wrong + (sum != 10));
}
