#include <wavetrap.h>

kernel void prints(global int *out) {
    int id = get_global_id(0);
    if (id % 8 < 6) wavetrap_print(int, id - 2);
    wavetrap_print_wave(1, hex64, (long)id << 32 | 0xab);
    if (id == 3 || id == 4) {
        wavetrap_print_lanes(float, id / 2.0f);
        wavetrap_print_lanes(f64, -id / 4.0);
        wavetrap_print_lanes(uint, -id);
        wavetrap_print_lanes(hex, id * 16);
    }
    out[id] = id;
}

kernel void breaks(void) {
    for (int round = 0; round < 3; round++)
        if (get_local_id(0) < 5) wavetrap_break();
    __builtin_debugtrap();
}

kernel void asserts(int limit) {
    wavetrap_assert(get_global_id(0) < (size_t)limit);
    wavetrap_print_lanes(int, 99);
}
