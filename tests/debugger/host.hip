// A kernel that talks to its host while it runs. The argument says how the program ends.
#include <hip/hip_runtime.h>
#include <cstdio>
#include <cstring>
#include <unistd.h>
__global__ void talk(volatile int *box, int *sum) {
  int total = 0;
  for (int round = 1; round <= 3; round++) {
    box[0] = round;
    while (box[16] != round) {}
    total += box[32];
    printf("round %d gave %d\n", round, total);
  }
  *sum += total;
  *sum += 1000;
}
__global__ void spin(volatile int *box) {
  printf("spinning\n");
  for (int turns = 0; box[16] == 0; turns++) box[0] = turns;
}
int main(int count, char **words) {
  const char *end = count > 1 ? words[1] : "";
  volatile int *box;
  int *sum;
  (void)hipHostMalloc((void **)&box, 256);
  (void)hipHostMalloc((void **)&sum, 4);
  memset((void *)box, 0, 256), *sum = 0;
  setvbuf(stdout, nullptr, _IOLBF, 0);
  printf("process %d\n", getpid());
  if (!strcmp(end, "spin")) spin<<<1, 1>>>(box), (void)hipDeviceSynchronize();
  talk<<<1, 1>>>(box, sum);
  for (int round = 1; round <= 3; round++) {
    while (box[0] != round) usleep(100);
    if (!strcmp(end, "abort")) abort();
    box[32] = 7 * round;
    __sync_synchronize();
    box[16] = round;
  }
  (void)hipDeviceSynchronize();
  printf("sum %d\n", *sum);
}
