// Kernels for random mixes of commands. The tests know two lines of each.
kernel void barriers(global uint *out, int rounds) {
  local uint tile[128];
  uint i = get_local_id(0), x = get_global_id(0);
  for (int round = 0; round < rounds; round++) {
    tile[i] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = x * 1664525 + tile[127 - i] + atomic_inc(out);
    out[1 + (x >> 8) % 1023] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
kernel void locks(volatile global uint *out, int rounds) {
  local uint count[4];
  for (int round = 0; round < rounds && get_local_id(0) % 64 == 1; round++) {
    while (atomic_cmpxchg(out, 0, 1) != 0) {}
    out[1 + round % 999] += atomic_inc(count + 2) + get_global_id(0);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_xchg(out, 0);
  }
}
__attribute__((noinline)) uint shuffled(uint *own, uint x) {
  for (uint turn = 0; turn < 1 + x % 3; turn++)
    own[(x + turn) % 9] += x;
  return own[x % 7] * 69069 + 1;
}
kernel void calls(global uint *out, int rounds) {
  uint own[9] = {1, 2, 3}, x = get_global_id(0);
  for (int round = 0; round < rounds; round++) {
    if (x & 16)
      x = shuffled(own, x >> 3);
    else
      x = shuffled(own, x) ^ out[x % 1024];
    float root = native_sqrt((float)(int)x);
    out[get_global_id(0)] = root > 9 ? x : round;
  }
}
kernel void prints(global uint *out, int rounds) {
  uint x = get_global_id(0);
  for (int round = 0; round < rounds; round++) {
    if (round % 8 == 0 && get_local_id(0) == 65)
      printf("printed %d %u\n", round, x);
    x = x * 69069 + atomic_inc(out);
    out[1 + x % 1023] = x;
  }
}

// clang 22 crashes on the debug information of a function that only its printf lowering calls.
#pragma clang attribute push(__attribute__((nodebug)), apply_to = any(hasType(functionType)))
#include "../print/reserve.h"
#pragma clang attribute pop
