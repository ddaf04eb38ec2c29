// Many kinds of variable, for the fuzz target debug_info. It takes the arguments of examples/row_sums.cl.
#pragma OPENCL EXTENSION __cl_clang_bitfields : enable
enum side { LEFT, RIGHT = -7 };
struct shape {
    int extents[2][3];
    unsigned kind : 3, is_open : 1;
    union { float area; uchar4 colour; };
    enum side side;
    global const float *data;
};
static inline float corner(struct shape *shape, int index) { return shape->data[index] * shape->area; }
kernel void variables(global float *sums, global const float *matrix, int rows, int columns) {
    struct shape shape = {{{rows, columns}}, 2, 1, {1.5f}, RIGHT, matrix};
    float2 tile[4] = {corner(&shape, rows)};
    *sums = tile[columns % 4].x;
}
