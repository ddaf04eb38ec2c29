// Each rank adds up an array on the device. With an argument, each reads past the end of it.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, ranks, sum = 0, total, *values = calloc(100, sizeof(int)), count = argc > 1 ? 200 : 100;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#pragma omp target teams distribute parallel for num_teams(1) map(values[0 : 100]) reduction(+ : sum)
    for (int i = 0; i < count; i++) sum += values[i] + rank;
    MPI_Reduce(&sum, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0 && argc == 1) printf("on the device, %d wrong\n", total != 50 * ranks * (ranks - 1));
    MPI_Finalize();
}
