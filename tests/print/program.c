#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wavetrap.h>

int main(int argc, char **argv) {
    if (argc < 2) return 0;
    char *copy = strcpy(malloc(strlen(argv[1]) + 1), argv[1]);
    printf("%d arguments, the first %s\n", argc - 1, copy);
    puts(argv[argc - 1]);
    if (!strcmp(copy, "many"))
        for (long line = 0; line < 2500; line++) printf("line %ld\n", line);
    if (!strcmp(copy, "mark")) wavetrap_print(int, -argc);
    if (!strcmp(copy, "abort")) abort();
    if (!strcmp(copy, "fault")) *(volatile int *)8 = 1;
    return 7;
}
