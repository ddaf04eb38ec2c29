"""The helper as scripts use it, and kernels with a bug. Each bug must be reported at the line that ends in `# here`."""

import contextlib
import functools
import importlib.util
import inspect
import io
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
import wavetrap_triton
from kernels import close, matmul, normal
from triton.runtime import driver

SCRIPTS = Path(__file__).with_name("scripts")


def expect_finding(kernel, kind, launch, *phrases):
    lines, first = inspect.getsourcelines(kernel.fn)
    line = first + next(index for index, text in enumerate(lines) if text.rstrip().endswith("# here"))
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        try:
            launch()
        except wavetrap_triton.LaunchError as error:
            print(f"{error} (status {error.status})", file=sys.stderr)
    for phrase in (f"error[{kind}]", f"usage.py:{line} ", "(status 3)", *phrases):
        assert phrase in printed.getvalue(), f"no `{phrase}` in: {printed.getvalue()}"


@triton.jit
def shift(source, result, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(result + at, tl.load(source + at) + 1)  # here


def check_overlap(target):
    x = np.arange(1025, dtype=np.int32)
    shift[(2,)](x[1:], x[1:], BLOCK=512)
    shift[(1,)](x[:512], x[512:], BLOCK=512)
    close(x, [0, *range(2, 513), 1, *range(3, 514), 1025], 0)
    expect_finding(shift, "race", lambda: shift[(2,)](x[:-1], x[1:], BLOCK=512), "byte 2044 of `result`")
    expect_finding(shift, "out-of-bounds", lambda: shift[(1,)](x[:512], x[600:], BLOCK=512), "past `result`")


@triton.jit
def accumulate(x, total, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at) if EVEN else tl.load(x + at, mask=at < n, other=0)  # here
    tl.atomic_add(total, tl.sum(values))


def check_autotune(target):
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


def check_missing_barrier(target):
    x, (spare, y) = normal(0, 1024), np.zeros((2, 1024), np.float32)
    through_memory[(1,)](x, spare, y, 1024, True)
    close(y, np.roll(x, -256), 0)
    expect_finding(through_memory, "race", lambda: through_memory[(1,)](x, spare * 0, y, 1024, False))


@triton.jit
def count_up(count, copies, N: tl.constexpr):
    old = tl.load(count)  # here
    tl.store(count, old + 1)
    tl.store(copies + tl.arange(0, N), old)


def check_spare_waves(target):
    """Every wave loads the count, and the first stores it. That matters only if the others use what they load."""
    for seed in range(4):
        wavetrap_triton.install(target, [f"--seed={seed}"], driver.active.command)
        count, copies = np.full(1, 7, np.int32), np.zeros(256, np.int32)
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


def check_spare_waves_branch(target):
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


def check_replicas(target):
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


def check_bad_locks(target):
    expect_finding(first_time, "race", lambda: first_time[(1,)](np.zeros(1, np.int32), np.zeros(256, np.int32)))
    expect_finding(never_unlocks, "deadlock", lambda: never_unlocks[(2,)](np.zeros(1, np.int32)))
    expect_finding(relaxed_lock, "race", lambda: relaxed_lock[(2,)](*np.zeros((2, 1), np.int32), num_warps=1))


@triton.jit(debug=True)
def asserts(x, N: tl.constexpr):
    tl.device_assert(tl.load(x + tl.arange(0, N)) < 100, "too large")  # here


def check_assert(target):
    asserts[(1,)](np.arange(64), 64)
    expect_finding(asserts, "trap", lambda: asserts[(1,)](np.arange(64) + 37, 64))


def check_scratch(target):
    """Triton's own sanitizer for floats keeps the operands of a product in scratch memory."""
    if target in ("gfx942", "gfx950"):
        with triton.knobs.compilation.scope():
            triton.knobs.compilation.instrumentation_mode = "fpsan"
            a, c = np.ones((16, 16), np.float16), np.zeros((16, 16), np.float32)
            kernel = matmul[(1, 1)](a, a, c, 16, 16, 16, 16, 1, BM=16, BN=16, BK=16)
        assert kernel.metadata.profile_scratch_size and c.all()


def run_helper(target, *words):
    command = [sys.executable, wavetrap_triton.__file__, "--target", target, *words]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"WAVETRAP": driver.active.command})


def output_of_script(target, name):
    run = run_helper(target, SCRIPTS / name)
    assert run.returncode == 0 and "no findings in" in run.stderr, run.stderr
    return run.stdout


def check_command(target):
    lines = output_of_script(target, "prints.py").splitlines()
    assert lines[0] == "before" and lines[-1] == "after", lines
    assert {" ".join(line.split()) for line in lines[1:-1]} == {
        f"pid (0, 0, 0) idx ({index:2}) half: {index / 2:f}" for index in range(64)
    }, lines
    with tempfile.TemporaryDirectory() as folder:
        copy, empty = Path(folder, "copy.py"), Path(folder, "empty.py")
        copy.write_text((SCRIPTS / "goes_on.py").read_text())
        # The second must not get the first one's code, with its file name, from Triton's cache.
        for script in (SCRIPTS / "goes_on.py", copy):
            printed = run_helper(target, script).stderr
            assert f"{script.name}:13 " in printed and "findings or errors in 1 of 2 launches" in printed, printed
        empty.touch()
        assert [run_helper(target, *words, empty).returncode for words in ([], ["--allow-no-dispatch"])] == [1, 0]


def check_torch(target):
    if importlib.util.find_spec("torch") is None:
        raise unittest.SkipTest("torch is not installed")
    assert output_of_script(target, "with_torch.py") == "agrees\n"


CASES = {
    "overlap": check_overlap,
    "autotune": check_autotune,
    "missing_barrier": check_missing_barrier,
    "spare_waves": check_spare_waves,
    "spare_waves_branch": check_spare_waves_branch,
    "replicas": check_replicas,
    "bad_locks": check_bad_locks,
    "assert": check_assert,
    "scratch": check_scratch,
    "command": check_command,
    "torch": check_torch,
}
