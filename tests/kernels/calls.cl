// Real calls: the stack, saved registers, and arguments in registers and memory.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define CALLED static __attribute__((noinline))

CALLED uint level_0(uint x) { return x * 2654435761u ^ x >> 15; }
#define LEVEL(name, inner)                      \
    CALLED uint name(uint x) {                  \
        uint kept = x * 3 + 1;                  \
        return x & 4 ? inner(x + 1) - kept : inner(kept) ^ x; \
    }
LEVEL(level_1, level_0)
LEVEL(level_2, level_1)
LEVEL(level_3, level_2)
LEVEL(level_4, level_3)
LEVEL(level_5, level_4)
LEVEL(level_6, level_5)

// launch: --grid 2 --block 80 u32[160] u32[160]=any
kernel void deep_calls(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    out[i] = level_6(in[i]);
}

// More arguments than there are registers for them.
CALLED ulong weigh(uint16 a, uint16 b, char c, ulong d, double e, ushort f) {
    uint16 both = a * 3 + b.sfedcba9876543210;
    uint4 folded = both.lo.lo ^ both.lo.hi ^ both.hi.lo ^ both.hi.hi;
    return folded.x + 2 * folded.y + 3 * folded.z + 5 * folded.w + c + d * f + (long)e;
}

// launch: --grid 2 --block 64 u64[128] u32[4096]=any
kernel void stack_arguments(global ulong *out, global const uint *in) {
    size_t i = get_global_id(0);
    out[i] = weigh(vload16(2 * i, in), vload16(2 * i + 1, in), in[i], (ulong)in[i + 1] << 9, in[i + 2], in[i + 3]);
}

typedef struct {
    uint terms[20];
} Series;

CALLED Series series_from(uint a, uint b) {
    Series series = {{a, b}};
    for (int k = 2; k < 20; k++)
        series.terms[k] = series.terms[k - 1] + series.terms[k - 2];
    return series;
}

CALLED uint pick(Series series, uint index) {
    series.terms[index % 20] += 7;
    return series.terms[index % 19];
}

// launch: --grid 2 --block 64 u32[128] u32[128]=any
kernel void structs_by_value(global uint *out, global const uint *in) {
    uint i = get_global_id(0);
    Series series = series_from(i, in[i]);
    out[i] = pick(series, in[i]) ^ series.terms[in[i] % 20];
}

// PoCL 3.1 loses the sums if this one is not inlined.
#ifdef __AMDGCN__
CALLED
#else
static __attribute__((always_inline))
#endif
void gather(private uint *sum, local const uint *tile, global const uint *in) {
    *sum += tile[63 - get_local_id(0)] * in[get_global_id(0)] + get_group_id(0);
}

// The callee needs the work-item's ids and pointers to three kinds of memory, and only some lanes call it.
// launch: --grid 3 --block 64 u32[192] u32[192]=any
kernel void pointer_arguments(global uint *out, global const uint *in) {
    local uint tile[64];
    uint i = get_global_id(0), sums[2] = {1, 2};
    tile[get_local_id(0)] = in[i] >> 3;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < in[i] % 4; k++)
        gather(&sums[k & 1], tile, in);
    out[i] = sums[0] - 3 * sums[1];
}
