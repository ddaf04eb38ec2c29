// Each result is the sum of an element and its two neighbours, on a ring of 64.
kernel void smooth(global int *out) {
  local int ring[64];
  int i = get_local_id(0);
  ring[i] = 100 + i;
  barrier(CLK_LOCAL_MEM_FENCE);
  int left = ring[(i + 63) % 64];
  int right = ring[(i + 1) % 63];
  out[i] = left + ring[i] + right;
}
