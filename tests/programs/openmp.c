// Teams, threads, a reduction, an atomic, a global variable, the heap and the maths library, each compared with the host.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT 1000

#pragma omp declare target
int scale = 3;
static int collatz(int n) { return n == 1 ? 0 : 1 + collatz(n % 2 ? 3 * n + 1 : n / 2); }
#pragma omp end declare target

int main(void) {
    static int steps[COUNT];
    static double roots[COUNT];
    int on_host = 1, visits = 0, wrong = 0;
    long sum = 0, expected = 0;
#pragma omp target map(from : on_host)
    on_host = omp_is_initial_device();
#pragma omp target map(tofrom : wrong)
    {
        volatile int *volatile block = malloc(40);
        block[9] = 4;
        wrong += block[9] != 4;
        free((void *)block);
    }
    scale = 5;
#pragma omp target update to(scale)
#pragma omp target teams distribute parallel for num_teams(3) reduction(+ : sum) map(tofrom : sum, visits) map(from : steps, roots)
    for (int i = 0; i < COUNT; i++) {
        steps[i] = collatz(i % 25 + 1);
        roots[i] = __builtin_sqrt(i * 2.0);
        sum += scale * i;
#pragma omp atomic
        visits++;
    }
    for (int i = 0; i < COUNT; i++) {
        wrong += steps[i] != collatz(i % 25 + 1) || fabs(roots[i] - sqrt(i * 2.0)) > 1e-12;
        expected += 5 * i;
    }
    wrong += sum != expected || visits != COUNT;
    printf("%s, %d wrong\n", on_host ? "on the host" : "on the device", wrong);
    return wrong != 0;
}
