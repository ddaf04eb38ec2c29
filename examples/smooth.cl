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

// The two functions of OpenCL's library that the kernel needs, so that clang alone can build it.
__attribute__((overloadable)) size_t get_local_id(uint axis) {
  return axis == 0 ? __builtin_amdgcn_workitem_id_x() : 0;
}

__attribute__((overloadable)) void barrier(cl_mem_fence_flags flags) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
