__attribute__((used, visibility("protected"))) global int offset = 100;

kernel void count(global int *out) { out[__builtin_amdgcn_workitem_id_x()] = offset + __builtin_amdgcn_workitem_id_x(); }

kernel void spin(volatile global int *flag) {
    flag[1] = 1;
    while (!*flag) {
    }
}

__attribute__((used, visibility("protected"))) constant int table[8] = {0};

// It is named like the kernels with which HIP copies and fills, which may store to constants.
kernel void __amd_rocclr_fill(global int *out) { out[__builtin_amdgcn_workitem_id_x()] = 9; }
