// LDS and barriers.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// launch: --grid 5 --block 256 u64[5] u64[1280]=any lds[2048]
// launch: --grid 5 --block 16 u64[5] u64[80]=any lds[128]
kernel void tree_sum(global ulong *out, global const ulong *in, local ulong *sums) {
    uint own = get_local_id(0);
    sums[own] = in[get_global_id(0)];
    for (uint step = get_local_size(0) / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < step)
            sums[own] += sums[own + step];
    }
    if (own == 0)
        out[get_group_id(0)] = sums[0];
}

// launch: --grid 3 --block 200 u32[600] u32[600]=any
kernel void prefix_sum(global uint *out, global const uint *in) {
    local uint rows[2][200];
    uint own = get_local_id(0), from = 0;
    rows[0][own] = in[get_global_id(0)];
    for (uint step = 1; step < 200; step *= 2, from ^= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        rows[from ^ 1][own] = rows[from][own] + (own >= step ? rows[from][own - step] : 0);
    }
    out[get_global_id(0)] = rows[from][own];
}

// launch: --grid 3,2 --block 16,16 f64[1536] f64[1536]=-1..1
kernel void transpose(global double *out, global const double *in) {
    local double tile[16][17];
    uint x = get_local_id(0), y = get_local_id(1);
    tile[y][x] = in[get_global_id(1) * 48 + get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(get_group_id(0) * 16 + y) * 32 + get_group_id(1) * 16 + x] = tile[x][y];
}

// launch: --grid 2,2 --block 16,16 --within 1e-5 f32[1024] f32[1024]=-1..1 f32[1024]=-1..1 i32:32
kernel void tiled_product(global float *out, global const float *a, global const float *b, int size) {
    local float left[16][16], right[16][16];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < size; start += 16) {
        left[y][x] = a[row * size + start + x];
        right[y][x] = b[(start + y) * size + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++)
            sum += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * size + column] = sum;
}

// launch: --grid 2 --block 128 i16[512]=any
kernel void bitonic_sort(global short *data) {
    local short keys[256];
    uint own = get_local_id(0);
    data += 256 * get_group_id(0);
    keys[own] = data[own];
    keys[own + 128] = data[own + 128];
    for (uint size = 2; size <= 256; size *= 2) {
        for (uint step = size / 2; step > 0; step /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            uint low = 2 * own - (own & (step - 1));
            short a = keys[low], b = keys[low + step];
            if ((a > b) == !(low & size)) {
                keys[low] = b;
                keys[low + step] = a;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    data[own] = keys[own];
    data[own + 128] = keys[own + 128];
}

// Fixed LDS beside two arrays that the launch sizes. Neighbouring lanes write bytes of one word.
// launch: --grid 2 --block 99 i32[792] i32[792]=-9999..9999 lds[99] lds[1584]
kernel void mixed_widths(global int4 *out, global const int4 *in, local char *bytes, local int4 *quads) {
    local ushort words[99];
    uint own = get_local_id(0);
    int4 value = in[get_global_id(0)];
    bytes[own] = value.x;
    words[own] = value.y;
    quads[own] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = quads[98 - own] + (int4)(bytes[(own + 1) % 99], words[own * 7 % 99], bytes[0], words[98]);
}

// Waves of one group pass values through global memory.
// launch: --grid 2 --block 192 u32[384] u32[384]=any
kernel void global_exchange(global uint *out, global uint *board) {
    uint i = get_global_id(0), opposite = i - get_local_id(0) + 191 - get_local_id(0);
    board[i] = board[i] * 5 + i;
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[i] = board[opposite];
}
