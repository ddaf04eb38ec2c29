"""Triton kernels as users write them, each with a check against numpy. The `triton` suite runs them."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, b_row, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, k, BK):
        inner = start + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * k + inner[None, :], mask=rows[:, None] < m)
        right = tl.load(b + inner[:, None] * b_row + columns[None, :] * b_column, mask=columns[None, :] < n)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
    tl.store(c + rows[:, None] * n + columns[None, :], total, mask=(rows[:, None] < m) & (columns[None, :] < n))


@triton.jit
def scaled_matmul(a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    KA: tl.constexpr = K // 2 if A == "e2m1" else K
    KB: tl.constexpr = K // 2 if B == "e2m1" else K
    outer = tl.arange(0, N)
    scales = outer[:, None] * (K // 32) + tl.arange(0, K // 32)[None, :]
    left = tl.load(a + outer[:, None] * KA + tl.arange(0, KA)[None, :])
    right = tl.load(b + tl.arange(0, KB)[:, None] * N + outer[None, :])
    product = tl.dot_scaled(left, tl.load(a_scales + scales), A, right, tl.load(b_scales + scales), B)
    tl.store(c + outer[:, None] * N + outer[None, :], product)


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    row = tl.load(x + at, mask=columns < n, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, powers / tl.sum(powers, 0), mask=columns < n)


@triton.jit
def layer_norm(x, weight, bias, y, n, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + columns, columns < n
    row = tl.load(x + at, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / n, 0)
    normal = centred / tl.sqrt(tl.sum(centred * centred, 0) / n + epsilon)
    tl.store(y + at, normal * tl.load(weight + columns, mask=inside) + tl.load(bias + columns, mask=inside), inside)


@triton.jit
def attention(q, k, v, out, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows, width = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    queries = tl.load(q + rows[:, None] * D + width[None, :])
    peak, weight, total = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM, BN):
        keys = start + tl.arange(0, BN)
        at = keys[:, None] * D + width[None, :]
        scores = tl.dot(queries, tl.trans(tl.load(k + at))) * scale
        scores = tl.where(rows[:, None] >= keys[None, :], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        powers, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        peak, weight = new_peak, weight * decay + tl.sum(powers, 1)
        total = tl.dot(powers.to(tl.float16), tl.load(v + at), total * decay[:, None])
    tl.store(out + rows[:, None] * D + width[None, :], total / weight[:, None])


@triton.jit
def scan(x, sums, order, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.store(sums + at, tl.cumsum(values, 0))
    tl.store(order + at, tl.sort(values))


@triton.jit
def atomics(bins, values, counts, sums, halves, peaks, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    chosen, value = tl.load(bins + at), tl.load(values + at)
    tl.atomic_add(counts + chosen, 1)
    tl.atomic_add(sums + chosen, value, sem="relaxed")
    tl.atomic_add(halves + tl.arange(0, BLOCK), value.to(tl.float16), sem="relaxed")
    tl.atomic_max(peaks + chosen, value)


@triton.jit
def casts(x, bf16, fp8, bf8, back, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    value = tl.load(x + at)
    small, coarse = value.to(fp8.dtype.element_ty), value.to(bf8.dtype.element_ty)
    tl.store(bf16 + at, value.to(tl.bfloat16))
    tl.store(fp8 + at, small)
    tl.store(bf8 + at, coarse)
    tl.store(back + at, small.to(tl.float32) + coarse.to(tl.float16))


def normal(seed, shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32).astype(dtype)


def close(actual, expected, tolerance):
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


def fp8_types(target):
    if target == "gfx942":
        return ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz
    return ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def check_product(left, right, result=np.float32, transposed=False, **options):
    m, n, k = 100, 80, 128
    a, b = [(normal(seed, shape) * (30 if left == np.int8 else 1)) for seed, shape in enumerate([(m, k), (k, n)])]
    a, b, c = a.astype(left), b.astype(right, order="F" if transposed else "C"), np.zeros((m, n), result)
    strides = [stride // b.itemsize for stride in b.strides]
    matmul[(2, 2)](a, b, c, m, n, k, *strides, BM=64, BN=64, BK=32 if a.itemsize > 1 else 64, **options)
    close(c, a.astype(np.float64) @ b.astype(np.float64), {np.float32: 2e-5, np.float64: 1e-13, np.int32: 0}[result])


def check_scaled(left, right):
    n, k = 32, 128
    types = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}
    operands, exact = [], []
    for seed, name in enumerate([left, right]):
        values = (normal(seed, (n, k)) * 2).astype(types[name])
        scales = np.random.default_rng(seed).integers(124, 130, (n, k // 32), np.uint8)
        bits = values.view(np.uint8)
        bits = bits[:, ::2] | bits[:, 1::2] << 4 if name == "e2m1" else bits
        operands += [np.ascontiguousarray(bits.T if seed else bits), scales]
        exact.append(values.astype(np.float64) * np.repeat(2.0 ** (scales - 127.0), 32, 1))
    c = np.zeros((n, n), np.float32)
    scaled_matmul[(1,)](*operands, c, left, right, n, k)
    close(c, exact[0] @ exact[1].T, 1e-3)


def check_softmax(target):
    x, y = normal(0, (5, 781)), np.zeros((5, 781), np.float32)
    softmax[(5,)](x, y, 781, BLOCK=1024)
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=1e-5)


def check_layer_norm(target):
    x, weight, bias = normal(0, (4, 1000), np.float16), normal(1, 1000, np.float16), normal(2, 1000, np.float16)
    y, exact = np.zeros_like(x), x.astype(np.float64)
    layer_norm[(4,)](x, weight, bias, y, 1000, 1e-5, BLOCK=1024)
    close(y, (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5) * weight + bias, 1e-3)


def check_attention(target):
    q, k, v = (normal(seed, (128, 32), np.float16) for seed in range(3))
    out = np.zeros((128, 32), np.float32)
    attention[(2,)](q, k, v, out, 0.2, D=32, BM=64, BN=32)
    powers = np.tril(np.exp(q.astype(np.float64) @ k.astype(np.float64).T * 0.2))
    close(out, powers / powers.sum(1, keepdims=True) @ v.astype(np.float64), 2e-3)


def check_scan(target):
    x = (normal(0, (3, 512)) * 1000).astype(np.int32)
    sums, order = np.zeros_like(x), np.zeros_like(x)
    scan[(3,)](x, sums, order, BLOCK=512)
    np.testing.assert_array_equal([sums, order], [x.cumsum(1), np.sort(x)])


def check_atomics(target):
    # Small whole numbers add exactly in any order.
    bins, values = np.random.default_rng(0).integers(0, 16, 2048, np.int32), np.round(normal(1, 2048) * 8)
    counts, sums, halves = np.zeros(16, np.int32), np.zeros(16, np.float32), np.zeros(512, np.float16)
    peaks = np.full(16, -99, np.float32)
    atomics[(4,)](bins, values, counts, sums, halves, peaks, BLOCK=512)
    expected = [np.bincount(bins), np.bincount(bins, values), [values[bins == each].max() for each in range(16)]]
    np.testing.assert_array_equal([counts, sums, peaks], expected)
    np.testing.assert_array_equal(halves, values.reshape(4, 512).sum(0))


def check_casts(target):
    x = (normal(0, 1024) * 2.0 ** np.random.default_rng(1).integers(-12, 6, 1024)).astype(np.float32)
    results = [np.zeros(1024, dtype) for dtype in (ml_dtypes.bfloat16, *fp8_types(target))]
    back = np.zeros_like(x)
    casts[(1,)](x, *results, back, BLOCK=1024)
    for result in results:
        close(result, x.astype(result.dtype).astype(np.float64), 0)
    close(back, results[1].astype(np.float32) + results[2].astype(np.float32), 0)


CASES = {
    "matmul_f16": lambda target: check_product(np.float16, np.float16),
    "matmul_bf16": lambda target: check_product(*[ml_dtypes.bfloat16] * 2, transposed=True, matrix_instr_nonkdim=16),
    "matmul_fp8": lambda target: check_product(*fp8_types(target)),
    "matmul_int8": lambda target: check_product(np.int8, np.int8, np.int32),
    "matmul_f32": lambda target: check_product(np.float32, np.float32),
    "matmul_f64": lambda target: check_product(np.float64, np.float64, np.float64),
    "matmul_mxfp8_mxfp4": lambda target: check_scaled("e4m3", "e2m1"),
    "matmul_mxfp4_mxbf8": lambda target: check_scaled("e2m1", "e5m2"),
    "softmax": check_softmax,
    "layer_norm": check_layer_norm,
    "attention": check_attention,
    "scan": check_scan,
    "atomics": check_atomics,
    "casts": check_casts,
}
