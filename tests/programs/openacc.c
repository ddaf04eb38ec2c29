// Gangs, workers and vectors, a reduction, and two asynchronous queues of which one waits for the other.
#include <openacc.h>
#include <stdio.h>

#define ROWS 24
#define COLUMNS 100

int main(void) {
    static int table[ROWS][COLUMNS];
    int on_device = 0, sum = 0, expected = 0;
#pragma acc data create(table) copy(sum, on_device)
    {
#pragma acc parallel loop gang worker num_gangs(3) num_workers(4) async(1)
        for (int row = 0; row < ROWS; row++) {
#pragma acc loop vector
            for (int column = 0; column < COLUMNS; column++) table[row][column] = row * column;
        }
#pragma acc parallel loop collapse(2) num_gangs(2) reduction(+ : sum) async(2) wait(1)
        for (int row = 0; row < ROWS; row++)
            for (int column = 0; column < COLUMNS; column++) sum += table[row][column];
#pragma acc wait
#pragma acc serial
        on_device = acc_on_device(acc_device_radeon);
    }
    for (int i = 0; i < ROWS * COLUMNS; i++) expected += i / COLUMNS * (i % COLUMNS);
    printf("%s, %d wrong\n", on_device ? "on the device" : "on the host", sum != expected);
    return sum != expected;
}
