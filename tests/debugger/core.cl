// Every work-group reaches the barrier, and then one lane of the last stores past `out`, or traps.
kernel void overrun(global const float *in, global int *out, int count, int traps) {
  local int tile[160];
  int own = get_local_id(0) + 80 * get_local_id(1);
  int group = get_group_id(0) + get_num_groups(0) * get_group_id(1);
  volatile int kept[3] = {own, group, 1000 + own};
  tile[own] = 7 * own + group;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (group == 5 && own == 70) {
    if (traps) __builtin_trap();
    out[count + 3] = kept[own % 3] + tile[159 - own] + (int)in[1];
  }
  while (*(global volatile int *)out == 0) {}
}
