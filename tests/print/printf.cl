kernel void formats(int n, float x) {
    printf("int: %d %5u %#x %ld %c 100%%\n", -n, n, n, (long)n << 33, 'a' + n);
    printf("float: %f %.2e %g\t%s|%-4s|%s|\n", x, x, x, "a longer string", "ab", "");
    printf("vectors: %v3hld %.1v4hlf %#v2hhx %v2ld\n", (int3)(1, n, -3), (float4)(x), (uchar2)(250, n), (long2)(-1, n));
    printf("unused\n", n);
}

kernel void count(int rounds) {
    for (int round = 0; round < rounds; round++) printf("%d %d\n", (int)get_global_id(0), round);
}

kernel void dies(volatile global int *flag, int how) {
    printf("before %d", how);
    if (how == 0) __builtin_trap();
    if (how == 1) flag[1L << 40] = 1;
    while (*flag == 0) {}
}
