__attribute__((used, visibility("protected"))) global int offset = 100;

kernel void count(global int *out) { out[__builtin_amdgcn_workitem_id_x()] = offset + __builtin_amdgcn_workitem_id_x(); }

kernel void spin(volatile global int *flag) {
    flag[1] = 1;
    while (!*flag) {
    }
}
