// The last work-group on an axis is smaller than the others. Work-items past the end would write past the buffer.

// launch: --global 1000 --block 256 u32[1000] u32[1000]=any
// launch: --global 65 --block 64 u32[65] u32[65]=any
// launch: --global 5 --block 128 u32[5] u32[5]=any
kernel void partial_line(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    out[i] = in[get_global_size(0) - 1 - i] + i;
}

// launch: --global 37,21 --block 16,8 u32[777]
kernel void partial_plane(global uint *out) {
    uint x = get_global_id(0), y = get_global_id(1);
    out[y * get_global_size(0) + x] += 1 + x + 1000 * y;
}

// launch: --global 11,7,5 --block 4,4,4 u32[385]
kernel void partial_volume(global uint *out) {
    uint x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    out[(z * get_global_size(1) + y) * get_global_size(0) + x] += 1 + x + 100 * y + 10000 * z;
}
