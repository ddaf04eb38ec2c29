// Integer arithmetic of every width. Each operation has its own slot, so a wrong index names the operation.

// Wrapping arithmetic is done on the unsigned type U, and the rest on both.
#define ARITHMETIC(S, U, BITS)                                  \
    size_t i = get_global_id(0);                                \
    U a = x[i], b = y[i];                                       \
    S s = a, t = b;                                             \
    out += 16 * i;                                              \
    out[0] = a + b;                                             \
    out[1] = a - b;                                             \
    out[2] = 1u * a * b;                                        \
    out[3] = 1u * a << (b & (BITS - 1));                        \
    out[4] = a >> (b & (BITS - 1));                             \
    out[5] = s >> (b & (BITS - 1));                             \
    out[6] = min(a, b);                                         \
    out[7] = max(s, t);                                         \
    out[8] = mul_hi(a, b);                                      \
    out[9] = mul_hi(s, t);                                      \
    out[10] = (a < b) | (s < t) << 1 | (a == b) << 2 | (s >= 0) << 3; \
    out[11] = add_sat(a, b);                                    \
    out[12] = add_sat(s, t);                                    \
    out[13] = sub_sat(a, b);                                    \
    out[14] = sub_sat(s, t);                                    \
    out[15] = (a & ~b) ^ (a | 0x55) ^ -a;

// launch: --grid 3 --block 128 u8[6144] u8[384]=any u8[384]=any
kernel void arithmetic_8(global uchar *out, global const uchar *x, global const uchar *y) {
    ARITHMETIC(char, uchar, 8)
}

// launch: --grid 3 --block 128 u16[6144] u16[384]=any u16[384]=any
kernel void arithmetic_16(global ushort *out, global const ushort *x, global const ushort *y) {
    ARITHMETIC(short, ushort, 16)
}

// launch: --grid 3 --block 128 u32[6144] u32[384]=any u32[384]=any
kernel void arithmetic_32(global uint *out, global const uint *x, global const uint *y) {
    ARITHMETIC(int, uint, 32)
}

// launch: --grid 3 --block 128 u64[6144] u64[384]=any u64[384]=any
kernel void arithmetic_64(global ulong *out, global const ulong *x, global const ulong *y) {
    ARITHMETIC(long, ulong, 64)
}

// launch: --grid 2 --block 128 u32[4096] u32[256]=any u32[256]=any u64[256]=any
kernel void bit_tricks(global uint *out, global const uint *x, global const uint *y, global const ulong *z) {
    size_t i = get_global_id(0);
    uint a = x[i], b = y[i];
    ulong wide = z[i];
    out += 16 * i;
    out[0] = popcount(a);
    out[1] = clz(a);
    out[2] = rotate(a, b);
    out[3] = bitselect(a, b, (uint)wide);
    out[4] = a >> 7 & 0x1ff;
    out[5] = (int)(a << 9) >> 20;
    out[6] = a >> 24 | (a >> 8 & 0xff00) | (a & 0xff00) << 8 | a << 24;
    out[7] = popcount(wide) + 100 * clz(wide);
    out[8] = rotate(wide, (ulong)b) >> 13;
    out[9] = (a & 0xffffff) * (b & 0xffffff) + a;
    out[10] = (uint)((int)(a << 8) >> 8) * (uint)((int)(b << 8) >> 8);
    out[11] = upsample((ushort)a, (ushort)b);
    out[12] = ((1u << (a & 15)) - 1) << (b & 15);
    out[13] = clamp((int)a, -1000, 70000);
    out[14] = rhadd(a, b) ^ hadd((int)a, (int)b);
    out[15] = max(a, b) - min(a, b) + (uint)wide;
}

// Nothing here differs between the lanes, so the compiler uses the scalar unit.
// launch: --grid 200 --block 1 u64[2400] u64[200]=any u64[200]=any
kernel void scalar_unit(global ulong *restrict out, constant ulong *x, constant ulong *y) {
    size_t i = get_group_id(0);
    ulong a = x[i], b = y[i];
    uint low = a, high = a >> 32, other = b;
    out += 12 * i;
    out[0] = a + b;
    out[1] = a - b;
    out[2] = a * b;
    out[3] = (a << (b & 63)) ^ ((long)a >> (b >> 8 & 63));
    out[4] = popcount(a) + 100 * clz(a) + 10000 * clz(other);
    out[5] = min(low, other) + (ulong)max((int)high, (int)other);
    out[6] = (long)a < (long)b ? a & ~b : ~(a ^ b);
    out[7] = (long)(char)low + (short)high;
    out[8] = (low >> 5 & 0x3ff) + (ulong)mul_hi((int)low, (int)other);
    out[9] = other ? low / other : high % 7;
    out[10] = abs((int)low >> 1) + (low << 2) + high;
    out[11] = (low & 0xffff) | other << 16;
}
