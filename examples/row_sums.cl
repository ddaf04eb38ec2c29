// Sums each row of a matrix. It has a bug, which `wavetrap demo` finds: the launch is rounded up to whole
// work-groups, and the test that should idle the spare work-items is off by one.
kernel void row_sums(global float *sums, global const float *matrix, int rows, int columns) {
    int row = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    if (row > rows) return;
    float sum = 0;
    for (int column = 0; column < columns; column++)
        sum += matrix[row * columns + column];
    sums[row] = sum;
}
