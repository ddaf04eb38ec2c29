// Undefined behaviour that clang's -fsanitize-trap catches. Each kernel is correct with a `value` of 1.
#define L ((int)__builtin_amdgcn_workitem_id_x())

kernel void index(global int *out, int value) {
    int table[8] = {1, 2, 3, 5, 8, 13, 21, 34};
    *out = table[value];
}

kernel void index_of_each_lane(global int *out, int value) {
    local int tile[65];
    tile[L + (uint)value] = L;
}

kernel void sum(global int *out, int value) { *out = value + 2000000000; }

kernel void product_of_each_lane(global int *out, int value) { out[L] = L * value; }

kernel void quotient(global int *out, int value) { *out = 100 / value; }

// Optimised, the two checks share a trap.
kernel void second_of_two_sums(global int *out, int value) {
    out[0] = value + 5;
    out[1] = out[2] + value + 2000000000;
}

kernel void own_trap(global int *out, int value) {
    int table[2] = {0, value};
    if (table[1] != 1) __builtin_trap();
}
