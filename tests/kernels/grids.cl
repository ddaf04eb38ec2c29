// Launch shapes: three axes, and waves that are not full.

// launch: --grid 3,2,2 --block 5,3,4 u32[2880]
// launch: --grid 1,1,3 --block 2,15,8 u32[2880]
// launch: --grid 8,9,10 --block 1,1,1 u32[2880]
kernel void identities(global uint *out) {
    out += 4 * ((get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0));
    out[0] = get_local_id(0) | get_local_id(1) << 10 | get_local_id(2) << 20;
    out[1] = get_group_id(0) | get_group_id(1) << 10 | get_group_id(2) << 20;
    out[2] = get_local_size(0) | get_local_size(1) << 10 | get_local_size(2) << 20;
    out[3] = get_num_groups(0) | get_num_groups(1) << 10 | get_num_groups(2) << 20;
}

// launch: --grid 3,4 --block 16,8 u8[1536] u8[1536]=any i32:48 i32:32
kernel void box_blur(global uchar *out, global const uchar *in, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    out[y * width + x] = sum / 9;
}

// launch: --grid 2,3,4 --block 8,4,2 --within 1e-6 f32[1536] f32[1536]=-1..1
kernel void heat_step(global float *out, global const float *in) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), at = (z * 12 + y) * 16 + x;
    if (x == 0 || x == 15 || y == 0 || y == 11 || z == 0 || z == 7)
        return;
    float around = in[at - 1] + in[at + 1] + in[at - 16] + in[at + 16] + in[at - 192] + in[at + 192];
    out[at] = in[at] + 0.1f * (around - 6 * in[at]);
}

// launch: --grid 3 --block 33 i32[1000]=-99..99 i8:-3 i16:300 i64:-5000000000 f32:2.5 i32:1000
// launch: --grid 1 --block 255 i32[1000]=-99..99 i8:7 i16:-2 i64:9 f32:-1.0 i32:777
kernel void grid_stride(global int *data, char scale, short offset, long wide, float real, int count) {
    for (int i = get_global_id(0); i < count; i += get_global_size(0))
        data[i] = data[i] * scale + offset + (int)(wide >> 20) + (int)(real * 2);
}
