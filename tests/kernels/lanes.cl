// Values that move between lanes. Each kernel stays within 32 lanes, so it means the same at both wave sizes.
// PoCL has no waves, and reads the other lane's input from memory.

// launch: --grid 2 --block 128 u32[512] u32[256]=any
kernel void shuffles(global uint *out, global const uint *in) {
    uint i = get_global_id(0), value = in[i];
#ifdef __AMDGCN__
    uint lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    out[2 * i] = __builtin_amdgcn_ds_bpermute(4 * (lane & 32 | value & 31), value);
    out[2 * i + 1] = __builtin_amdgcn_ds_swizzle(value, 5 << 10 | 31);
#else
    out[2 * i] = in[i & ~31 | value & 31];
    out[2 * i + 1] = in[i ^ 5];
#endif
}

// launch: --grid 2 --block 128 u32[768] u32[256]=any
kernel void row_moves(global uint *out, global const uint *in) {
    uint i = get_global_id(0), value = in[i];
    out += 3 * i;
#ifdef __AMDGCN__
    const int QUAD_REVERSE = 0x1b, ROW_SHIFT_RIGHT = 0x110, ROW_MIRROR = 0x140;
    out[0] = value + __builtin_amdgcn_update_dpp(0u, value, QUAD_REVERSE, 15, 15, true);
    out[1] = __builtin_amdgcn_update_dpp(77u, value, ROW_SHIFT_RIGHT + 3, 15, 15, false);
    out[2] = __builtin_amdgcn_update_dpp(i, value, ROW_MIRROR, 15, 5, false);
#else
    out[0] = value + in[i ^ 3];
    out[1] = i % 16 < 3 ? 77 : in[i - 3];
    out[2] = i & 4 ? i : in[i ^ 15];
#endif
}

// launch: --grid 2 --block 128 u32[512] u32[256]=any
kernel void votes(global uint *out, global const uint *in) {
    uint i = get_global_id(0), value = in[i], odd = 0;
#ifdef __AMDGCN__
    uint lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    odd = __builtin_amdgcn_ballot_w64(value & 1) >> (lane & 32);
    uint low = __builtin_amdgcn_readlane(value, 9);
    uint high = __builtin_amdgcn_readlane(value, __builtin_amdgcn_wavefrontsize() - 23);
    out[2 * i + 1] = lane < 32 ? low : high;
#else
    for (uint k = 0; k < 32; k++)
        odd |= (in[i & ~31 | k] & 1) << k;
    out[2 * i + 1] = in[i & ~31 | 9];
#endif
    out[2 * i] = odd;
}
