typedef struct { int a; float b[3]; } Pair;
int twice(int x) {
  int y = x * 2;
  return y;
}
kernel void steps(global int *out, int n) {
  local int tile[128];
  int i = get_local_id(0);
  Pair s = {i, {1.5f, 2, 3}};
  tile[i] = i + n;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (i % 2) {
    s.a = twice(s.a);
  } else {
    s.a = 7;
  }
  out[get_global_id(0)] = tile[127 - i] + s.a;
  float zero = i - 3;
  s.b[0] = zero * INFINITY;
}
kernel void churn(global uint *out, int rounds) {
  local uint tile[128];
  uint i = get_local_id(0), x = get_global_id(0);
  for (int round = 0; round < rounds; round++) {
    tile[i] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = x * 1664525 + tile[127 - i] + atomic_inc(out);
    out[1 + (x >> 8) % 4095] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
