// Vectors, structs and constant tables.
#pragma OPENCL FP_CONTRACT OFF

// launch: --grid 2 --block 64 u8[2048] u8[2048]=any u8[2048]=any
kernel void byte_vectors(global uchar16 *out, global const uchar16 *x, global const uchar16 *y) {
    size_t i = get_global_id(0);
    uchar16 a = x[i], b = y[i];
    out[i] = select(add_sat(a, b.s32107654ba98fedc), a * b >> (uchar16)1, a > b);
}

// launch: --grid 2 --block 64 u16[1024] u16[512]=any u16[512]=any
kernel void short_vectors(global ushort4 *out, global const ushort4 *x, global const ushort4 *y) {
    size_t i = get_global_id(0);
    ushort4 a = x[i], b = y[i];
    out[2 * i] = a * b.yxwz + (a << (b & (ushort4)15)) - b.xxzz;
    out[2 * i + 1] = min(a, b) ^ as_ushort4(max(as_short4(a), as_short4(b)) >> (short4)3) ^ sub_sat(a, b);
}

// launch: --grid 2 --block 64 f32[1024] f32[1024]=-9..9 f32:1.25
kernel void float_vectors(global float8 *out, global const float8 *in, float scale) {
    size_t i = get_global_id(0);
    float8 a = in[i];
    float4 sum = a.lo * scale + a.hi.wzyx;
    out[i] = (float8)(fma(sum, a.even, -a.odd), sum.x > 0 ? sum.yxwz : a.lo * a.lo);
}

// launch: --grid 2 --block 50 i32[300] i32[301]=-999..999 u8[703]=any
kernel void unaligned_vectors(global int *out, global const int *in, global const uchar *bytes) {
    size_t i = get_global_id(0);
    int4 unaligned = convert_int4(vload4(0, bytes + 7 * i + 1));
    vstore3(vload3(i, in + 1).zxy * unaligned.xyz + unaligned.w, i, out);
}

typedef struct {
    long total;
    float weight;
    short counts[3];
    char tag;
    uchar flags;
    uint next;
} Record;

// launch: --grid 2 --block 64 u64[384] u64[384]=any
kernel void records(global Record *out, global const Record *in) {
    size_t i = get_global_id(0);
    Record record = in[i];
    for (int hop = 0; hop < 3; hop++) {
        global const Record *other = &in[record.next % 128];
        record.total ^= other->tag * other->counts[hop];
        record.counts[other->flags % 3] = other->flags;
        record.next = other->next;
    }
    record.weight = record.tag;
    out[i] = record;
}

typedef struct __attribute__((packed)) {
    uchar kind;
    uint length;
    ushort port;
} Header;

// launch: --grid 2 --block 64 u8[896]=any
kernel void packed_headers(global Header *headers) {
    global Header *header = &headers[get_global_id(0)];
    header->length += header->port;
    header->port ^= header->kind;
}

constant uint CRC_NIBBLES[16] = {
    0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
    0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c,
};
constant char DIGITS[] = "0123456789abcdef";

// launch: --grid 2 --block 64 u8[1024] u8[1280]=any
kernel void checksum_text(global char *out, global const uchar *in) {
    uint i = get_global_id(0), crc = ~0u;
    for (int k = 0; k < 10; k++) {
        crc ^= in[10 * i + k];
        crc = crc >> 4 ^ CRC_NIBBLES[crc & 15];
        crc = crc >> 4 ^ CRC_NIBBLES[crc & 15];
    }
    for (int k = 0; k < 8; k++)
        out[8 * i + k] = DIGITS[~crc >> (28 - 4 * k) & 15];
}

// launch: --grid 2 --block 64 i32[128] i16[160]=any i8[19]=any i32[16]=-99..99 i32:19
kernel void filter_taps(global int *out, global const short *in, constant char *taps, constant int *more, int count) {
    int i = get_global_id(0), sum = 0;
    for (int k = 0; k < count; k++)
        sum += taps[k] * in[i + k];
#pragma unroll
    for (int k = 0; k < 16; k++)
        sum += more[k] * in[i + 2 * k];
    out[i] = sum;
}
