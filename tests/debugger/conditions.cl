typedef struct { short a; float b[3]; } Item;
kernel void steps(global int *out, int n) {
  local int tile[48];
  int l = get_local_id(1) * 24 + get_local_id(0);
  int i = (get_group_id(1) + get_group_id(0)) * 40 + l;
  uint u = i * 2654435761u;
  long wide = -i * 100000007L;
  float x = i - 7.5f;
  double d = x / 3;
  char c = i * 5;
  Item s = {i - 9, {x, 2, -x}};
  float2 pair = (float2)(x, i);
  local int *own = &tile[l];
  *own = i * 3;
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma nounroll
  for (int r = 0; r < n; r++) {
    if ((i + r) % 3 == 0) continue;
    out[i] += tile[47 - l] + u + wide + x + d + c + s.a + pair.y;
    u = u * 3 + r, wide += u, x *= -1.5f, d += x, c += 77;
  }
}
