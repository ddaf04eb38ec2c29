// Seeds for the `engines` target. Each kernel takes the arguments of `examples/row_sums.cl`.
#define KERNEL(name) kernel void name(global float *out, global const float *in, int rows, int columns)
#define LANE __builtin_amdgcn_workitem_id_x()
#define ITEM (__builtin_amdgcn_workgroup_id_x() * 80 + LANE)
#define BARRIER()                                                                                                      \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(),                               \
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")

KERNEL(stream) {
    for (int column = 0; column < columns; column++) out[ITEM] += in[ITEM + column] * column + in[column];
}

KERNEL(diverge) {
    uint value = ITEM + rows, steps = 0;
    for (; value != 1 && steps < 40; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    out[ITEM] = steps / (float)columns;
}

KERNEL(tiles) {
    local float tile[96];
    float sum = 0;
    for (int column = 0; column < columns; column++) {
        tile[LANE] = in[ITEM + 4 * column];
        BARRIER();
        sum += tile[79 - LANE] * tile[LANE / 8] + tile[column];
        BARRIER();
    }
    out[ITEM] = sum;
}

KERNEL(tree) {
    local float part[80];
    part[LANE] = in[ITEM];
    for (int step = 4 * columns; step > 0; step /= 2) {
        BARRIER();
        if (LANE < step) part[LANE] += part[LANE + step];
    }
    if (LANE == 0) __atomic_fetch_add((global int *)out, (int)part[0], __ATOMIC_RELAXED);
}

KERNEL(widths) {
    for (int column = 0; column < columns; column++) {
        float4 four = ((global const float4 *)in)[LANE + column];
        double wide = ((global const double *)in)[LANE] * four.x + four.w;
        ((global char *)out)[ITEM] = (char)wide + ((global const short *)out)[ITEM + 400 + column];
    }
}
