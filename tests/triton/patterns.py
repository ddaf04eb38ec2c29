"""Kernels in the manner of Triton's tutorials and of libraries: pipelines, locks, descriptors and reductions."""

import math

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from kernels import close, fp8_types, normal
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor
from wavetrap import Array


@triton.jit
def persistent(a, b, c, m, n, k, b_row, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    down, across = tl.cdiv(m, BM), tl.cdiv(n, BN)
    for tile in range(tl.program_id(0), down * across, tl.num_programs(0)):
        row, column = tl.swizzle2d(tile // across, tile % across, down, across, 2)
        rows, columns, inner = row * BM + tl.arange(0, BM), column * BN + tl.arange(0, BN), tl.arange(0, BK)
        left = a + (rows % m)[:, None] * k + inner[None, :]
        right = b + inner[:, None] * b_row + (columns % n)[None, :] * b_column
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, k, BK):
            x = tl.load(left, mask=inner[None, :] < k - start, other=0.0)
            total = tl.dot(x, tl.load(right, mask=inner[:, None] < k - start, other=0.0), total)
            left, right = left + BK, right + BK * b_row
        inside = (rows[:, None] < m) & (columns[None, :] < n)
        tl.store(c + rows[:, None] * n + columns[None, :], total.to(c.dtype.element_ty), mask=inside)


def check_persistent(dtype, order, block, **options):
    m, n, k = 272, 144, 336
    a, b, c = normal(0, (m, k), dtype), normal(1, (k, n), dtype).copy(order), np.zeros((m, n), np.float16)
    persistent[(2,)](a, b, c, m, n, k, *Array(b).stride(), *block, **options)
    close(c, a.astype(np.float64) @ b.astype(np.float64), 1e-3)


@triton.jit
def split_k(a, b, c, k, N: tl.constexpr, BK: tl.constexpr):
    outer, total = tl.arange(0, N), tl.zeros((N, N), tl.float32)
    for start in range(tl.program_id(0) * BK, k, tl.num_programs(0) * BK):
        inner = start + tl.arange(0, BK)
        left = tl.load(a + outer[:, None] * k + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * N + outer[None, :]))
    tl.atomic_add(c + outer[:, None] * N + outer[None, :], total.to(c.dtype.element_ty))


def check_split_k(target):
    # Small whole numbers add exactly in any order.
    a, b = np.round(normal(0, (32, 256), np.float16)), np.round(normal(1, (256, 32), np.float16))
    for dtype in (np.float16, ml_dtypes.bfloat16):
        c = np.zeros((32, 32), dtype)
        split_k[(4,)](a, b, c, 256, N=32, BK=32)
        close(c, a.astype(np.float64) @ b, 0)


@triton.jit
def grouped(pointers, sizes, N: tl.constexpr):
    a = tl.load(pointers + 3 * tl.program_id(0)).to(tl.pointer_type(tl.float16))
    b = tl.load(pointers + 3 * tl.program_id(0) + 1).to(tl.pointer_type(tl.float16))
    c = tl.load(pointers + 3 * tl.program_id(0) + 2).to(tl.pointer_type(tl.float32))
    outer, k, total = tl.arange(0, N), tl.load(sizes + tl.program_id(0)), tl.zeros((N, N), tl.float32)
    for start in range(0, k, N):
        left = tl.load(a + outer[:, None] * k + (start + outer)[None, :])
        total += tl.dot(left, tl.load(b + (start + outer)[:, None] * N + outer[None, :]))
    tl.store(c + outer[:, None] * N + outer[None, :], total)


def check_grouped(target):
    sizes = np.array([32, 96, 64], np.int32)
    groups = [(normal(k, (32, k), np.float16), normal(0, (k, 32), np.float16), normal(0, (32, 32))) for k in sizes]
    grouped[(3,)](np.array([[array.ctypes.data for array in group] for group in groups]), sizes, N=32)
    for a, b, c in groups:
        close(c, a.astype(np.float64) @ b, 1e-3)


@triton.jit
def described(a, b, c, m, n, k, B: tl.constexpr):
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [B, B])
    row, column, total = tl.program_id(0) * B, tl.program_id(1) * B, tl.zeros((B, B), tl.float32)
    for start in range(0, k, B):
        total = tl.dot(a.load([row, start]), right.load([column, start]).T, total)
    c.store([row, column], total)


def check_descriptors(target):
    a, b, c = normal(0, (50, 72), np.float16), normal(1, (40, 72), np.float16), np.zeros((50, 40), np.float32)
    left, result = (TensorDescriptor.from_tensor(Array(array), [32, 32]) for array in (a, c))
    described[(2, 2)](left, b, result, 50, 40, 72, B=32)
    close(c, a.astype(np.float64) @ b.T, 2e-5)


@triton.jit
def attention_backward(q, k, v, d_out, log_sums, deltas, dq, dk, dv, n, D: tl.constexpr, B: tl.constexpr):
    keys, width = tl.program_id(0) * B + tl.arange(0, B), tl.arange(0, D)
    own = keys[:, None] * D + width[None, :]
    key, value = tl.load(k + own), tl.load(v + own)
    d_key, d_value = tl.zeros((B, D), tl.float32), tl.zeros((B, D), tl.float32)
    for start in range(tl.program_id(0) * B, n, B):
        rows = start + tl.arange(0, B)
        at = rows[:, None] * D + width[None, :]
        query, gradient = tl.load(q + at), tl.load(d_out + at)
        weights = tl.exp2((tl.dot(key, tl.trans(query)) - tl.load(log_sums + rows)[None, :]) * 1.44269504)
        weights = tl.where(rows[None, :] >= keys[:, None], weights, 0.0)
        d_value += tl.dot(weights.to(tl.float16), gradient)
        d_scores = (weights * (tl.dot(value, tl.trans(gradient)) - tl.load(deltas + rows)[None, :])).to(tl.float16)
        d_key += tl.dot(d_scores, query)
        tl.atomic_add(dq + at, tl.dot(tl.trans(d_scores), key), sem="relaxed")
    tl.store(dk + own, d_key)
    tl.store(dv + own, d_value)


def check_attention_backward(target):
    inputs = [normal(seed, (192, 64), np.float16) / 2 for seed in range(4)]
    q, k, v, d_out = (array.astype(np.float64) for array in inputs)
    powers = np.tril(np.exp(q @ k.T))
    weights = powers / powers.sum(1, keepdims=True)
    deltas, results = (weights @ v * d_out).sum(1), np.zeros((3, 192, 64), np.float32)
    rows = np.log(powers.sum(1)).astype(np.float32), deltas.astype(np.float32)
    attention_backward[(3,)](*inputs, *rows, *results, 192, D=64, B=64, num_stages=2)
    d_scores = weights * (d_out @ v.T - deltas[:, None])
    close(results, [d_scores @ k, d_scores.T @ q, weights.T @ d_out], 3e-3)


@triton.jit
def locked_sum(x, sums, locks, counts, BLOCK: tl.constexpr):
    slot, columns = tl.program_id(0) % 2, tl.arange(0, BLOCK)
    part = tl.load(x + tl.program_id(0) * BLOCK + columns)
    while tl.atomic_cas(locks + slot, 0, 1) == 1:
        pass
    if tl.load(counts + slot) == 0:
        tl.atomic_xchg(counts + slot, 1)
    else:
        part += tl.load(sums + slot * BLOCK + columns)
    tl.store(sums + slot * BLOCK + columns, part)
    tl.debug_barrier()
    tl.atomic_xchg(locks + slot, 0)


def check_lock(target):
    x, sums = np.round(normal(0, (6, 2, 512)) * 8), normal(1, (2, 512))
    locked_sum[(12,)](x, sums, *np.zeros((2, 2), np.int32), BLOCK=512)
    close(sums, x.sum(0), 0)


@triton.jit
def last_one_sums(x, parts, done, total, BLOCK: tl.constexpr, GROUPS: tl.constexpr):
    tl.store(parts + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))
    if tl.atomic_add(done, 1) == GROUPS - 1:
        tl.store(total, tl.sum(tl.load(parts + tl.arange(0, GROUPS))))


def check_last_one_sums(target):
    x, total = np.round(normal(0, (16, 512)) * 8), np.zeros(1, np.float32)
    last_one_sums[(16,)](x, normal(1, 16), np.zeros(1, np.int32), total, BLOCK=512, GROUPS=16)
    close(total, x.sum(), 0)


@triton.jit
def random_numbers(bits, uniform, gaussian, seed, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(bits + at, tl.randint(seed, at))
    tl.store(uniform + at, tl.rand(seed, at))
    tl.store(gaussian + at, tl.randn(seed, at))


def philox(seed, counters):
    """The first word of Philox 4x32 with ten rounds."""
    a, b, c, d, key = counters.astype(np.uint64), 0, counters.astype(np.uint64) * 0, 0, (seed, 0)
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ key[0], second % 2**32, first >> 32 ^ d ^ key[1], first % 2**32
        key = (key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32
    return a.astype(np.uint32)


def check_random(target):
    bits, (uniform, gaussian) = np.zeros(2048, np.uint32), np.zeros((2, 2048), np.float32)
    random_numbers[(1,)](bits, uniform, gaussian, 123, BLOCK=2048)
    np.testing.assert_array_equal(bits, philox(123, np.arange(2048)))
    close(uniform, np.abs(bits.view(np.int32) / 2**31), 1e-6)
    close(np.array([gaussian.mean(), gaussian.std()]), [0, 1], 0.05)


@triton.jit
def functions(x, y, N: tl.constexpr):
    at = tl.arange(0, N)
    v = tl.load(x + at)
    results = (libdevice.asin(v), libdevice.tanh(v), tl.erf(v), libdevice.pow(v, v), libdevice.log1p(v))
    results += (tl.sin(v * 1000), libdevice.atan2(v, 1 - v), tl.sigmoid(v), tl.rsqrt(v), (v * 100) % 7)
    for index in tl.static_range(10):
        tl.store(y + index * N + at, results[index])


def check_functions(target):
    for dtype, tolerance in [(np.float32, 1e-6), (np.float64, 1e-14)]:
        x, y = np.random.default_rng(0).random(256, dtype), np.zeros((10, 256), dtype)
        functions[(1,)](x, y, N=256)
        v, wide = x.astype(np.float64), lambda array: array.astype(np.float64)
        expected = [np.asin(v), np.tanh(v), [*map(math.erf, v)], v**v, np.log1p(v), np.sin(wide(x * 1000))]
        close(y, [*expected, np.atan2(v, wide(1 - x)), 1 / (1 + np.exp(-v)), v**-0.5, wide(x * 100) % 7], tolerance)


@triton.jit
def rearrange(x, picks, out, peaks, counts, R: tl.constexpr, C: tl.constexpr):
    at = tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]
    values, chosen = tl.load(x + at), tl.load(picks + at)
    tl.store(out + at, tl.sort(values, descending=True))
    tl.store(out + R * C + at, tl.flip(values, 1))
    tl.store(out + 2 * R * C + at, tl.gather(values, chosen, 1))
    tl.store(out + 3 * R * C + at, tl.cumsum(values, 0, reverse=True))
    tl.store(out + 4 * R * C + at, tl.reshape(tl.trans(values), (R, C)))
    tl.store(peaks + tl.arange(0, R), tl.argmax(values, 1))
    tl.store(counts + tl.arange(0, C), tl.histogram(tl.ravel(chosen), C))


def check_rearrange(dtype, rows, columns):
    x = np.round(normal(0, (rows, columns)) * 4).astype(dtype)
    picks, out = np.random.default_rng(1).integers(0, columns, x.shape, np.int32), np.zeros((5, *x.shape), dtype)
    peaks, counts = np.zeros(rows, np.int32), np.zeros(columns, np.int32)
    rearrange[(1,)](x, picks, out, peaks, counts, rows, columns)
    moved = [np.sort(x)[:, ::-1], x[:, ::-1], np.take_along_axis(x, picks, 1), x[::-1].cumsum(0)[::-1]]
    close(out, [*moved, x.T.reshape(x.shape)], 0)
    close(np.concatenate([peaks, counts]), [*x.argmax(1), *np.bincount(picks.ravel(), minlength=columns)], 0)


@triton.jit
def row_scales(x, scales, wide, N: tl.constexpr):
    row = tl.program_id(0)
    small = tl.max(tl.load(x + row * N + tl.arange(0, N))).to(scales.dtype.element_ty)
    tl.store(scales + row, small)
    tl.store(wide + row, small.to(tl.float32))


def check_single_fp8(target):
    x = normal(0, (24, 64)) * 2.0 ** np.arange(-18, 6, dtype=np.float32)[:, None]
    for dtype in fp8_types(target):
        scales, wide = np.zeros(24, dtype), np.zeros(24, np.float32)
        row_scales[(24,)](x, scales, wide, N=64)
        close(np.stack([scales.astype(np.float32), wide]), [x.max(1).astype(dtype).astype(np.float64)] * 2, 0)


@triton.jit
def assembly(x, y, TEXT: tl.constexpr):
    at = tl.arange(0, 256)
    tl.store(y + at, tl.inline_asm_elementwise(TEXT, "=v,v", [tl.load(x + at)], y.dtype.element_ty, True, 1))


def check_assembly(target):
    """Triton 3.9 selects neither swizzles nor conversions of one byte. Each work-item has one element here."""
    x, warps = np.arange(256, dtype=np.int32), 4 if target.startswith("gfx9") else 8
    wait = "s_wait_dscnt 0" if target.startswith("gfx12") else "s_waitcnt lgkmcnt(0)"
    for pattern, sources in [("SWAP,16", x ^ 16), ("REVERSE,8", x ^ 7), ("QUAD_PERM,1,2,3,0", x & ~3 | (x + 1) & 3)]:
        y, text = np.zeros_like(x), f"ds_swizzle_b32 $0, $1 offset:swizzle({pattern})\n{wait}"
        assembly[(1,)](x, y, text, num_warps=warps)
        close(y, sources, 0)
    for name, dtype in zip(["fp8", "bf8"], fp8_types(target), strict=True):
        if target in ("gfx942", "gfx950", "gfx1201", "gfx1250"):
            y = np.zeros(256, np.float32)
            assembly[(1,)](x, y, f"v_cvt_f32_{name} $0, $1", num_warps=warps)
            np.testing.assert_array_equal(y, x.astype(np.uint8).view(dtype).astype(np.float32))


@triton.jit
def four_bit_weights(a, packed, scales, c, k, N: tl.constexpr):
    outer, total = tl.arange(0, N), tl.zeros((N, N), tl.float32)
    for start in range(0, k, N):
        inner = start + outer
        nibbles = tl.load(packed + (inner // 2)[:, None] * N + outer[None, :]) >> (inner % 2 * 4)[:, None] & 15
        weights = (nibbles - 8).to(a.dtype.element_ty) * tl.load(scales + outer)[None, :]
        total += tl.dot(tl.load(a + outer[:, None] * k + inner[None, :], mask=outer[:, None] < 3), weights)
    tl.store(c + outer[:, None] * N + outer[None, :], total, mask=outer[:, None] < 3)


def check_four_bit_weights(target):
    a, scales = normal(0, (3, 128), ml_dtypes.bfloat16), (2.0 ** (np.arange(32) % 4)).astype(ml_dtypes.bfloat16)
    nibbles, c = np.random.default_rng(1).integers(0, 16, (128, 32), np.uint8), np.zeros((3, 32), np.float32)
    four_bit_weights[(1,)](a, nibbles[::2] | nibbles[1::2] << 4, scales, c, 128, N=32)
    close(c, a.astype(np.float64) @ ((nibbles - 8.0) * scales.astype(np.float64)), 1e-4)


CASES = {
    "persistent_2_stages": lambda target: check_persistent(np.float16, "C", (128, 128, 64), num_warps=8, num_stages=2),
    "persistent_3_stages": lambda target: check_persistent(ml_dtypes.bfloat16, "F", (64, 64, 32), num_stages=3),
    "persistent_fp8": lambda target: check_persistent(fp8_types(target)[0], "C", (64, 64, 128), num_stages=2),
    "split_k": check_split_k,
    "grouped": check_grouped,
    "descriptors": check_descriptors,
    "attention_backward": check_attention_backward,
    "lock": check_lock,
    "last_one_sums": check_last_one_sums,
    "random": check_random,
    "functions": check_functions,
    "rearrange_f16": lambda target: check_rearrange(np.float16, 8, 32),
    "rearrange_i64": lambda target: check_rearrange(np.int64, 4, 128),
    "single_fp8": check_single_fp8,
    "assembly": check_assembly,
    "four_bit_weights": check_four_bit_weights,
}
