// The little of HIP's device side that tests need, from compiler builtins, so that no ROCm headers are needed.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(n) __attribute__((amdgpu_flat_work_group_size(1, n)))

struct dim3 {
    unsigned x, y, z;
};

#define BY_AXES(name) (dim3{(unsigned)name##_x(), (unsigned)name##_y(), (unsigned)name##_z()})
#define threadIdx BY_AXES(__builtin_amdgcn_workitem_id)
#define blockIdx BY_AXES(__builtin_amdgcn_workgroup_id)
#define blockDim BY_AXES(__builtin_amdgcn_workgroup_size)

static inline __device__ __attribute__((always_inline, nodebug)) void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// The host side of a kernel's stub names these.
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long, void *);
