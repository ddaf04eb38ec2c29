// Ordinary compute kernels, one for each kind of load an emulator must be fast on.

// Streaming memory.
kernel void saxpy(global float *y, global const float *x, float a) {
    size_t i = get_global_id(0);
    y[i] = a * x[i] + y[i];
}

// Divergent loops.
kernel void mandelbrot(global int *out, int width, int limit) {
    int i = get_global_id(0);
    int cx = (i % width) * 12288 / width - 8192, cy = (i / width * 61 % width) * 8192 / width - 4096;
    int x = 0, y = 0, n = 0;
    while (n < limit && x * x + y * y < (4 << 24)) {
        int next = ((x * x - y * y) >> 12) + cx;
        y = ((x * y) >> 11) + cy;
        x = next;
        n++;
    }
    out[i] = n;
}

// LDS tiles and barriers.
kernel void sgemm(global float *c, global const float *a, global const float *b, int n) {
    local float ta[16][16], tb[16][16];
    int lx = get_local_id(0) % 16, ly = get_local_id(0) / 16, tiles = n / 16;
    int col = get_group_id(0) % tiles * 16 + lx, row = get_group_id(0) / tiles * 16 + ly;
    float sum = 0;
    for (int t = 0; t < n; t += 16) {
        ta[ly][lx] = a[row * n + t + lx];
        tb[ly][lx] = b[(t + ly) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++) sum += ta[ly][k] * tb[k][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + col] = sum;
}

// Many short waves, mostly idle lanes.
kernel void reduce(global uint *sums, global const uint *in) {
    local uint part[256];
    uint l = get_local_id(0);
    part[l] = in[get_global_id(0)];
    for (uint step = 128; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < step) part[l] += part[l + step];
    }
    if (l == 0) sums[get_group_id(0)] = part[0];
}

// LDS and global atomics.
kernel void histogram(global uint *bins, global const uint *in) {
    local uint mine[256];
    uint l = get_local_id(0);
    mine[l] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; k++) atomic_inc(&mine[in[get_group_id(0) * 4096 + k * 256 + l] & 255]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[l], mine[l]);
}

// Dense floating point with scalar loads.
kernel void nbody(global float *force, global const float4 *body, int n) {
    float4 me = body[get_global_id(0) % n];
    float sum = 0;
    for (int j = 0; j < n; j++) {
        float4 d = body[j] - me;
        float r = native_rsqrt(d.x * d.x + d.y * d.y + d.z * d.z + 0.01f);
        sum += body[j].w * r * r * r;
    }
    force[get_global_id(0)] = sum;
}

// Gathers.
kernel void spmv(global float *y, global const float *value, global const int *column,
                 global const float *x, int rows) {
    int row = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += value[k * rows + row] * x[column[k * rows + row]];
    y[row] = sum;
}

// 32- and 64-bit integer arithmetic.
kernel void hash(global uint *out, int rounds) {
    ulong state = get_global_id(0);
    uint mixed = 0;
    for (int r = 0; r < rounds; r++) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        mixed = rotate(mixed ^ (uint)(state >> 33), 7u) + (uint)r;
    }
    out[get_global_id(0)] = mixed;
}

// Neighbouring loads, with branches at the edges.
kernel void stencil(global float *out, global const float *in, int n) {
    int i = get_global_id(0), x = i % n, y = i / n;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

// The maths library, and division.
kernel void options(global float *price, global const float *in) {
    float s = 5 + 25 * in[get_global_id(0)], t = 0.5f + s / 10;
    float d = (log(s / 20) + 0.065f * t) / (0.3f * sqrt(t));
    price[get_global_id(0)] = s / (1 + exp(-1.7f * d)) + sin(d) * sin(d);
}

// Doubles, with square roots and division.
kernel void orbits(global double *out, int steps) {
    double x = 1 + get_global_id(0) * 1e-6, y = 0, u = 0, v = 1;
    for (int step = 0; step < steps; step++) {
        double r2 = x * x + y * y, pull = 0.01 / (r2 * sqrt(r2));
        u -= x * pull, v -= y * pull;
        x += 0.01 * u, y += 0.01 * v;
    }
    out[get_global_id(0)] = x;
}

// Byte loads and stores.
kernel void bytes(global uchar *out, global const uchar *in, int n) {
    int i = get_global_id(0), sum = 0;
    for (int k = -2; k <= 2; k++) sum += in[clamp(i + k, 0, n - 1)];
    out[i] = sum / 5;
}

// A private array with indices that differ by lane.
kernel void sorting(global uint *median, global const uint *in) {
    uint sorted[16];
    for (int count = 0; count < 16; count++) {
        uint value = in[get_global_id(0) * 16 + count];
        int at = count;
        for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
        sorted[at] = value;
    }
    median[get_global_id(0)] = sorted[8];
}

// Wide loads of halves.
kernel void halves(global float *out, global const half *in) {
    float8 v = vload_half8(get_global_id(0), in);
    out[get_global_id(0)] = dot(v.lo, v.hi);
}

// Columns through LDS.
kernel void transpose(global float *out, global const float *in, int n) {
    local float tile[16][17];
    int lx = get_local_id(0) % 16, ly = get_local_id(0) / 16, tiles = n / 16;
    int left = get_group_id(0) % tiles * 16, top = get_group_id(0) / tiles * 16;
    tile[ly][lx] = in[(top + ly) * n + left + lx];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + ly) * n + top + lx] = tile[lx][ly];
}

// Scattered lanes, with a barrier every few instructions.
kernel void bitonic(global uint *out, global const uint *in) {
    local uint keys[256];
    uint l = get_local_id(0);
    keys[l] = in[get_global_id(0)];
    for (uint size = 2; size <= 256; size *= 2) {
        for (uint distance = size / 2; distance > 0; distance /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            uint other = l ^ distance;
            if (other < l) continue;
            uint low = keys[l], high = keys[other];
            if ((low > high) == ((l & size) == 0)) keys[l] = high, keys[other] = low;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = keys[l];
}

// Clamped neighbours, and weights that all lanes share.
kernel void blur(global float *out, global const float *in, constant float *weight, int n) {
    int i = get_global_id(0), x = i % n, y = i / n;
    float sum = 0;
    for (int dy = -2; dy <= 2; dy++) {
        for (int dx = -2; dx <= 2; dx++) {
            sum += weight[dy * 5 + dx + 12] * in[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
        }
    }
    out[i] = sum;
}

// Loads of doubles, uniform and contiguous.
kernel void dgemm(global double *c, global const double *a, global const double *b, int n) {
    int i = get_global_id(0), row = i / n, column = i % n;
    double sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[i] = sum;
}

// The maths library in doubles.
kernel void functions(global double *out, global const float *in) {
    double x = in[get_global_id(0)];
    out[get_global_id(0)] = exp(x) + log(x + 2) + sin(x);
}

// Dependent gathers.
kernel void search(global int *out, global const uint *sorted, global const uint *keys, int n) {
    uint key = keys[get_global_id(0)];
    int low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1; else high = middle;
    }
    out[get_global_id(0)] = low;
}

// 64-bit selects, in a loop whose lanes end far apart.
kernel void collatz(global uint *out) {
    uint steps = 0;
    for (ulong n = get_global_id(0) + 1; n != 1; n = n & 1 ? 3 * n + 1 : n / 2) steps++;
    out[get_global_id(0)] = steps;
}

// Global atomics at random places.
kernel void scatter(global uint *out, global const uint *in) {
    atomic_inc(&out[in[get_global_id(0)] & 0xffff]);
}

// As little as a work-group can do.
kernel void count(global uint *total) {
    if (get_local_id(0) == 0) atomic_inc(total);
}
