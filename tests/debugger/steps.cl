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
