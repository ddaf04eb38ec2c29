// Private arrays, which live in indexed registers or in scratch memory, and spilled registers.

// launch: --grid 2 --block 96 i32[2304] i32[2304]=any
kernel void insertion_sort(global int *out, global const int *in) {
    size_t base = 12 * get_global_id(0);
    int sorted[12];
    for (int n = 0; n < 12; n++) {
        int value = in[base + n], k = n;
        for (; k > 0 && sorted[k - 1] > value; k--)
            sorted[k] = sorted[k - 1];
        sorted[k] = value;
    }
    for (int n = 0; n < 12; n++)
        out[base + n] = sorted[n];
}

// launch: --grid 2 --block 64 u32[128] u8[16]=any
kernel void stream_cipher(global uint *out, global const uchar *key) {
    uint i = get_global_id(0), digest = 0;
    uchar state[256], j = i;
    for (int k = 0; k < 256; k++)
        state[k] = k;
    for (int k = 0; k < 256; k++) {
        uchar held = state[k];
        j += held + key[k & 15];
        state[k] = state[j];
        state[j] = held;
        digest = digest * 31 + state[(uchar)(held + j)];
    }
    out[i] = digest;
}

// The array is larger than an instruction's offset field reaches.
// launch: --grid 2 --block 70 i64[140] u32[140]=any
kernel void large_frame(global long *out, global const uint *in) {
    uint i = get_global_id(0);
    long wide[600];
    short narrow[33];
    for (int k = 0; k < 600; k++)
        wide[k] = (long)in[i] * (k - 300);
    for (int k = 0; k < 33; k++)
        narrow[k] = in[i] >> (k & 15);
    out[i] = wide[in[i] % 600] + wide[599] + narrow[in[i] % 33];
}

// launch: --grid 3 --block 64 u32[192] u32[192]=any u32:5
kernel void indexed_registers(global uint *out, global const uint *in, uint turn) {
    uint i = get_global_id(0), a = in[i];
    uint table[16];
#pragma unroll
    for (int k = 0; k < 16; k++)
        table[k] = a * (2 * k + 1) ^ k;
    table[turn + get_group_id(0)] += i;
    table[a & 15] ^= 0xff00;
    out[i] = table[a >> 4 & 15] + table[turn + 1];
}

#ifdef __AMDGCN__
#define FEW_REGISTERS __attribute__((amdgpu_num_vgpr(48)))
#else
#define FEW_REGISTERS
#endif

// launch: --grid 2 --block 64 u32[8192] u32[8192]=any u32:3
FEW_REGISTERS
kernel void spilled_state(global uint *out, global const uint *in, uint rounds) {
    uint i = get_global_id(0), state[64];
#pragma unroll
    for (int k = 0; k < 64; k++)
        state[k] = in[128 * k + i];
    for (uint round = 0; round < rounds; round++) {
#pragma unroll
        for (int k = 0; k < 64; k++)
            state[k] += state[(k + 23) % 64] >> 3 ^ state[(k + 41) % 64];
    }
#pragma unroll
    for (int k = 0; k < 64; k++)
        out[128 * k + i] = state[k];
}
