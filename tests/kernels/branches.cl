// Control flow that differs between the lanes of a wave.

// launch: --grid 2 --block 100 u32[200] u32[200]=1..3000
kernel void collatz(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    uint steps = 0;
    for (ulong n = in[i]; n != 1; steps++)
        n = n & 1 ? 3 * n + 1 : n / 2;
    out[i] = steps;
}

// launch: --grid 2 --block 64 u32[128] u8[1024]=0..12 u32:1
// launch: --grid 2 --block 64 u32[128] u8[1024]=0..12 u32:0
kernel void bytecode(global uint *out, global const uchar *program, uint stride) {
    uint i = get_global_id(0), value = i, other = 7;
    for (uint at = 0; at < 40; at++) {
        switch (program[i * stride * 7 + at]) {
        case 0: value += other; break;
        case 1: value *= 3; // falls through
        case 2: other ^= value; break;
        case 3: at += value & 3; continue;
        case 4: value = value >> 3 | value << 29; break;
        case 7:
            if (value % 5 == 0)
                goto done;
            break;
        case 9: other = -other; break;
        default: value--;
        }
        other++;
    }
done:
    out[i] = value ^ other;
}

// launch: --grid 2 --block 128 u32[256] u32[256]=0..2500
kernel void two_squares(global uint *out, global const uint *in) {
    uint i = get_global_id(0), n = in[i];
    if (n % 4 == 3)
        return;
    for (uint a = 0; a * a <= n; a++) {
        if ((a ^ n) % 7 == 6)
            continue;
        for (uint b = a;; b++) {
            if (a * a + b * b > n)
                break;
            if (a * a + b * b == n) {
                out[i] = a << 16 | b;
                return;
            }
        }
    }
    out[i] = ~0u;
}

// launch: --grid 2 --block 64 u32[128] u32[128]=any u32[128]=any
kernel void binary_gcd(global uint *out, global const uint *x, global const uint *y) {
    uint i = get_global_id(0), a = x[i], b = y[i], shift = 0;
    while (a && b && a != b) {
        bool a_even = !(a & 1), b_even = !(b & 1);
        if (a_even && b_even)
            a /= 2, b /= 2, shift++;
        else if (a_even || b_even)
            a >>= a_even, b >>= b_even;
        else if (a > b)
            a -= b;
        else
            b -= a;
    }
    out[i] = (a | b) << shift;
}

// The loop has two entries, so its graph is irreducible.
// launch: --grid 2 --block 64 u32[128] u32[128]=any
kernel void tangled_loop(global uint *out, global const uint *in) {
    uint i = get_global_id(0), value = in[i], left = value % 11;
    if (value & 16)
        goto second;
first:
    value = value * 5 + in[left];
second:
    value ^= value >> 7;
    if (left--)
        goto first;
    out[i] = value;
}
