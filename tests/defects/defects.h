// Each kernel has one defect, which -DMENDED mends. docs/testing.md describes the comments before it.
#ifdef MENDED
#define EITHER(wrong, right) right
#else
#define EITHER(wrong, right) wrong
#endif
#define WHEN_MENDED(...) EITHER(, __VA_ARGS__)

#define DEVICE __MEMORY_SCOPE_DEVICE
#define GROUP __MEMORY_SCOPE_WRKGRP
#define LOAD(p, order, scope) __scoped_atomic_load_n(p, __ATOMIC_##order, scope)
#define STORE(p, v, order, scope) __scoped_atomic_store_n(p, v, __ATOMIC_##order, scope)
#define SWAP(p, v, order, scope) __scoped_atomic_exchange_n(p, v, __ATOMIC_##order, scope)
#define ADD(p, v, order, scope) __scoped_atomic_fetch_add(p, v, __ATOMIC_##order, scope)
#define FENCE(order, scope) __builtin_amdgcn_fence(__ATOMIC_##order, scope)
#define WAVE ((int)__builtin_amdgcn_wavefrontsize())

// Enough of OpenCL C in HIP for a file to be built as both.
#if __HIP__
#undef __global__
#define __global__ __attribute__((__global__))
#define kernel extern "C" __global__
#define global
#define local __shared__
#define FUNCTION __device__
#define LOCAL_POINTER *
#define SYNC __syncthreads()
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
typedef int int4 __attribute__((ext_vector_type(4)));
typedef float float3 __attribute__((ext_vector_type(3)));
typedef float float4 __attribute__((ext_vector_type(4)));
#else
#define FUNCTION
#define LOCAL_POINTER local *
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif
#define CALLED FUNCTION __attribute__((noinline))
#define L ((int)__builtin_amdgcn_workitem_id_x())
#define G ((int)__builtin_amdgcn_workgroup_id_x())

#if __GFX12__
#define WAIT_LOADS(n) "s_wait_loadcnt " #n "\n"
#define WAIT_LDS(n) "s_wait_dscnt " #n "\n"
#define WAIT_SCALAR(n) "s_wait_kmcnt " #n "\n"
#define BARE_BARRIER "s_barrier_signal -1\n s_barrier_wait -1\n"
#else
#define WAIT_LOADS(n) "s_waitcnt vmcnt(" #n ")\n"
#define WAIT_LDS(n) "s_waitcnt lgkmcnt(" #n ")\n"
#define WAIT_SCALAR(n) WAIT_LDS(n)
#define BARE_BARRIER "s_barrier\n"
#endif
#if __GFX8__
#define GLOBAL_LOAD(to, from) "flat_load_dword " to ", " from "\n"
#define LDS_LIMIT "s_mov_b32 m0, -1\n"
#else
#define GLOBAL_LOAD(to, from) "global_load_dword " to ", " from ", off\n"
#define LDS_LIMIT ""
#endif
#if __GFX8__ || __GFX9__
#define BUFFER_FLAGS 0x27000
#else
#define BUFFER_FLAGS 0x31027000
#endif
