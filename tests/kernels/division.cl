// The hardware has no integer division: the compiler builds it from a reciprocal and corrections.

#define DIVIDE(S, U)                                \
    size_t i = get_global_id(0);                    \
    U a = x[i], b = y[i] ? y[i] : 3;                \
    S s = a, t = (S)b == -1 ? -5 : (S)b;            \
    out[4 * i] = a / b;                             \
    out[4 * i + 1] = a % b;                         \
    out[4 * i + 2] = s / t;                         \
    out[4 * i + 3] = s % t;

// launch: --grid 4 --block 128 u8[2048] u8[512]=any u8[512]=any
kernel void divide_8(global uchar *out, global const uchar *x, global const uchar *y) { DIVIDE(char, uchar) }

// launch: --grid 4 --block 128 u16[2048] u16[512]=any u16[512]=any
kernel void divide_16(global ushort *out, global const ushort *x, global const ushort *y) { DIVIDE(short, ushort) }

// launch: --grid 4 --block 128 u32[2048] u32[512]=any u32[512]=any
kernel void divide_32(global uint *out, global const uint *x, global const uint *y) { DIVIDE(int, uint) }

// launch: --grid 4 --block 128 u64[2048] u64[512]=any u64[512]=any
kernel void divide_64(global ulong *out, global const ulong *x, global const ulong *y) { DIVIDE(long, ulong) }

// launch: --grid 2 --block 64 u64[768] u64[128]=any u64:1000000007
kernel void divide_by_uniform(global ulong *out, global const ulong *x, ulong by) {
    size_t i = get_global_id(0);
    ulong a = x[i];
    out += 6 * i;
    out[0] = a / 10;
    out[1] = (long)a % 1000003;
    out[2] = (uint)a / 7 + (int)a / -9;
    out[3] = a % by;
    out[4] = (long)x[get_group_id(0)] / (long)by;
    out[5] = (uint)a % (uint)by;
}
