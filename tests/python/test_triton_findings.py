"""Triton kernels with a bug, and their right twins, on numpy arrays."""

import functools

import numpy as np
import pytest
import triton
import triton.language as tl
import wavetrap
from helpers import expect_finding
from kernels import close, matmul, normal

pytestmark = pytest.mark.usefixtures("card")


@triton.jit
def shift(source, result, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(result + at, tl.load(source + at) + 1)  # here


def test_overlap():
    x = np.arange(1025, dtype=np.int32)
    shift[(2,)](x[1:], x[1:], BLOCK=512)
    shift[(1,)](x[:512], x[512:], BLOCK=512)
    close(x, [0, *range(2, 513), 1, *range(3, 514), 1025], 0)
    expect_finding(shift, "race", lambda: shift[(2,)](x[:-1], x[1:], BLOCK=512), "`source[512]`")
    expect_finding(shift, "out-of-bounds", lambda: shift[(1,)](x[:512], x[600:], BLOCK=512), "`result[425]`")


@triton.jit
def accumulate(x, total, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at) if EVEN else tl.load(x + at, mask=at < n, other=0)  # here
    tl.atomic_add(total, tl.sum(values))


def test_autotune():
    def tuned_sum(is_even):
        configs = [triton.Config({"BLOCK": block}, num_warps=warps) for block, warps in [(64, 1), (256, 2)]]
        tune = triton.autotune(configs, key=["n"], reset_to_zero=["total"])
        total = np.zeros(1, np.int32)
        kernel = tune(triton.heuristics({"EVEN": is_even})(accumulate))
        kernel[lambda meta: (triton.cdiv(meta["x"].size, meta["BLOCK"]),)](np.ones(320, np.int32), total, 320)
        return total

    close(tuned_sum(lambda given: given["n"] % given["BLOCK"] == 0), 320, 0)
    # The first configuration, which is chosen, is right.
    expect_finding(accumulate, "out-of-bounds", lambda: tuned_sum(lambda given: given["n"] % 64 == 0), "BLOCK=256")


@triton.jit
def through_memory(x, spare, y, N: tl.constexpr, WAITS: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(spare + at, tl.load(x + at))
    if WAITS:
        tl.debug_barrier()
    tl.store(y + at, tl.load(spare + (at + N // 4) % N))  # here


def test_missing_barrier():
    x, (spare, y) = normal(0, 1024), np.zeros((2, 1024), np.float32)
    through_memory[(1,)](x, spare, y, 1024, True)
    close(y, np.roll(x, -256), 0)
    expect_finding(through_memory, "race", lambda: through_memory[(1,)](x, spare * 0, y, 1024, False))


@triton.jit
def count_up(count, copies, N: tl.constexpr):
    old = tl.load(count)  # here
    tl.store(count, old + 1)
    tl.store(copies + tl.arange(0, N), old)


@pytest.mark.parametrize("seed", range(4))
def test_spare_waves(seed):
    """Every wave loads the count, and the first stores it. That matters only if the others use what they load."""
    count, copies = np.full(1, 7, np.int32), np.zeros(256, np.int32)
    with wavetrap.install("gfx942", [f"--seed={seed}"]):
        count_up[(1,)](count, copies, 16)
        shift[(1,)](copies, copies, BLOCK=32)
        close(copies[14:18], [8, 8, 1, 1], 0)
        expect_finding(count_up, "race", functools.partial(count_up[(1,)], count, copies, 256))


@triton.jit
def keep_one(x, kept, which, N: tl.constexpr):
    value = tl.extra.libdevice.tanh(tl.load(x + which))  # here
    tl.store(x + tl.arange(0, 32), tl.arange(0, 32).to(tl.float32))
    tl.debug_barrier()
    tl.store(kept + tl.arange(0, N), value)


def test_spare_waves_branch():
    """Every wave branches on its value within tanh. That too matters only if it stores the outcome."""
    x, kept = np.ones(32, np.float32), np.zeros(256, np.float32)
    keep_one[(1,)](x, kept, 3, 1)
    close(kept[0], np.tanh(1), 1e-6)
    expect_finding(keep_one, "race", lambda: keep_one[(1,)](x * 0 + 1, kept, 3, 256))


@triton.jit
def weighted_columns(matrix, weights, sums, M: tl.constexpr, N: tl.constexpr):
    rows, columns = tl.arange(0, M), tl.arange(0, N)
    products = tl.load(weights + rows)[:, None] * tl.load(matrix + rows[:, None] * N + columns[None, :])
    tl.store(sums + columns, tl.sum(products, 0))


def test_replicas():
    """Lanes that stand for one partial sum differ in the last bit after an FMA, and all store it to one word of LDS."""
    for m, n, warps in (16, 16, 2), (32, 32, 4), (64, 32, 4), (128, 64, 8):
        matrix, weights, sums = normal(0, (m, n)), normal(1, m), np.zeros(n, np.float32)
        weighted_columns[(1,)](matrix, weights, sums, m, n, num_warps=warps)
        close(sums, weights @ matrix, 1e-4)


@triton.jit
def never_unlocks(lock):
    while tl.atomic_cas(lock, 0, 1) == 1:  # here
        pass


@triton.jit
def relaxed_lock(lock, total):
    while tl.atomic_cas(lock, 0, 1, sem="relaxed") == 1:
        pass
    tl.store(total, tl.load(total) + 1)  # here
    tl.atomic_xchg(lock, 0, sem="relaxed")


@triton.jit
def first_time(seen, out):
    old = tl.load(seen)  # here
    tl.atomic_xchg(seen, 1, sem="relaxed")
    tl.store(out + tl.arange(0, 256), old)


def test_bad_locks():
    expect_finding(first_time, "race", lambda: first_time[(1,)](np.zeros(1, np.int32), np.zeros(256, np.int32)))
    expect_finding(never_unlocks, "deadlock", lambda: never_unlocks[(2,)](np.zeros(1, np.int32)))
    expect_finding(relaxed_lock, "race", lambda: relaxed_lock[(2,)](*np.zeros((2, 1), np.int32), num_warps=1))


@triton.jit(debug=True)
def asserts(x, N: tl.constexpr):
    tl.device_assert(tl.load(x + tl.arange(0, N)) < 100, "too large")  # here


def test_assert():
    asserts[(1,)](np.arange(64), 64)
    expect_finding(asserts, "trap", lambda: asserts[(1,)](np.arange(64) + 37, 64))


def test_scratch():
    """Triton's own sanitizer for floats keeps the operands of a product in scratch memory."""
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.instrumentation_mode = "fpsan"
        a, c = np.ones((16, 16), np.float16), np.zeros((16, 16), np.float32)
        kernel = matmul[(1, 1)](a, a, c, 16, 16, 16, 16, 1, BM=16, BN=16, BK=16)
    assert kernel.metadata.profile_scratch_size and c.all()


@triton.jit
def gather(table, picks, out, stride, N: tl.constexpr):
    rows = tl.load(picks + tl.arange(0, 4))
    at = rows[:, None] * stride + tl.arange(0, N)[None, :]
    values = tl.load(table + at)  # here
    tl.store(out + tl.arange(0, 4)[:, None] * N + tl.arange(0, N)[None, :], values)


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_a_negative_index_that_the_descriptor_swallows(target):
    table, out = normal(0, (10, 32)), np.zeros((4, 32), np.float32)
    with wavetrap.install(target):
        gather[(1,)](table, np.int32([3, 0, 9, 1]), out, 32, 32)
        close(out, table[[3, 0, 9, 1]], 0)
        launch = functools.partial(gather[(1,)], table, np.int32([3, -2, 9, 1]), out, 32, 32)
        expect_finding(gather, "out-of-bounds", launch, "`table[-2, 0]`")


def test_an_overrun_into_another_argument_is_one_finding():
    memory = bytearray(8192)
    source, result = np.frombuffer(memory, np.int32, 1000), np.frombuffer(memory, np.int32, 1024, 4000)
    with pytest.raises(wavetrap.LaunchError) as raised:
        shift[(4,)](source, result, BLOCK=256)
    assert [finding.kind for finding in raised.value.findings] == ["out-of-bounds"]


def test_the_gaps_of_a_view():
    whole, out, picks = normal(0, (10, 48)), np.zeros((4, 32), np.float32), np.int32([3, 0, 8, 1])
    gather[(1,)](whole[:, :32], picks, out, 48, 32)
    finding = expect_finding(gather, "out-of-bounds", lambda: gather[(1,)](whole[:, :24], picks, out, 48, 32))
    for phrase in ("`table[3, 24]`", "(10, 24)", "(48, 1)", "float32", "program id (0, 0, 0)", "N=32"):
        assert phrase in str(finding)
    assert finding.workgroup == (0, 0, 0)
    assert [frame.function for frame in finding.launched_from][-1] == "test_the_gaps_of_a_view"


@triton.jit
def centre(x, y, n, FILL: tl.constexpr):
    at = tl.arange(0, 64)
    values = tl.load(x + at, mask=at < n, other=FILL)
    powers = tl.exp(values - tl.max(values))  # here
    tl.store(y + at, powers / tl.sum(powers), mask=at < n)


def test_strict_finds_where_a_nan_was_made():
    x, y = normal(0, 50), np.zeros(50, np.float32)
    centre[(1,)](x, y, 50, float("inf"))
    assert np.isnan(y).all()
    with wavetrap.install("gfx942", ["--strict"]):
        centre[(1,)](x, y, 50, -float("inf"))
        expect_finding(centre, "nan", lambda: centre[(1,)](x, y, 50, float("inf")))


def test_the_number_of_configurations_can_be_limited():
    configs = [triton.Config({"BLOCK": block}) for block in (64, 256)]
    total = np.zeros(1, np.int32)
    with wavetrap.install("gfx942", autotune=1):
        kernel = triton.autotune(configs, key=["n"], reset_to_zero=["total"])(accumulate)
        kernel[lambda meta: (triton.cdiv(320, meta["BLOCK"]),)](np.ones(320, np.int32), total, 320, EVEN=True)
    assert total == 320


def test_an_installation_is_undone():
    def arch():
        return triton.runtime.driver.active.get_current_target().arch

    x = np.zeros(64, np.int32)
    with wavetrap.install("gfx1100"):
        assert shift[(1,)](x, x, BLOCK=64).metadata.target.arch == arch() == "gfx1100"
    assert shift[(1,)](x, x, BLOCK=64).metadata.target.arch == arch() == "gfx942"
    close(x, 2, 0)


def test_bad_arguments_are_named():
    x = np.zeros(64, np.int32)
    with pytest.raises(ValueError, match="`source` has strides that are negative"):
        shift[(1,)](x[::-1], x, BLOCK=64)
    with pytest.raises(ValueError, match="gfx9999"):
        wavetrap.install("gfx9999")
    with pytest.raises(RuntimeError, match="cannot compile for gfx1030"), wavetrap.install("gfx1030"):
        shift[(1,)](x, x, BLOCK=64)


def test_a_read_only_array_is_not_written():
    x = np.zeros(64, np.int32)
    frozen = np.frombuffer(bytes(256), np.int32)
    with pytest.raises(wavetrap.LaunchError, match="result"):
        shift[(1,)](x, frozen, BLOCK=64)
    assert not frozen.any()
