"""Time Triton's matrix kernels on one thread against numpy's float32 product, in CPU time.

It uses the Python package that is installed. Each time is that of one launch, and the best of --runs.
numpy runs in turns with the emulator, and every result is compared with numpy's.
"""

import math
import os
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType

# numpy reads this when it is first imported.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"

import ml_dtypes
import numpy as np
import triton
import wavetrap

from suites.lib.checkouts import import_from
from suites.lib.options import Parser, is_chosen
from suites.lib.paths import CACHES, ROOT

SIZE = 1024
PEER_OPERATIONS = 2 * SIZE**3


def product(kernels: ModuleType, dtype: type, tile: tuple[int, int, int], order: str = "C", **options: int) -> int:
    """Gives the number of operations, as do the other cases. `order` is that of B in memory."""
    is_integer = dtype == np.int8
    scale = 30 if is_integer else 1
    a = (kernels.normal(0, (SIZE, SIZE)) * scale).astype(dtype)
    b = (kernels.normal(1, (SIZE, SIZE)) * scale).astype(dtype, order=order)
    c = np.zeros((SIZE, SIZE), np.int32 if is_integer else np.float32)
    strides = [stride // b.itemsize for stride in b.strides]
    grid = SIZE // tile[0], SIZE // tile[1]
    kernels.matmul[grid](a, b, c, SIZE, SIZE, SIZE, *strides, *tile, **options)
    kernels.close(c, a.astype(np.float64) @ b.astype(np.float64), 0 if is_integer else 1e-3)
    return 2 * SIZE**3


def attention(kernels: ModuleType) -> int:
    tokens = 4096
    width = 64
    rows = 128
    q, k, v = (kernels.normal(seed, (tokens, width), np.float16) for seed in range(3))
    out = np.zeros((tokens, width), np.float32)
    kernels.attention[(tokens // rows,)](q, k, v, out, 0.125, D=width, BM=rows, BN=64)
    powers = np.tril(np.exp(q.astype(np.float32) @ k.astype(np.float32).T * 0.125))
    kernels.close(out, powers / powers.sum(1, keepdims=True) @ v.astype(np.float32), 2e-3)
    # The mask is causal, so only the blocks up to the diagonal are multiplied.
    return 2 * width * tokens * (tokens + rows)


def cases(kernels: ModuleType, target: str) -> dict[str, Callable[[], int]]:
    return {
        "f16": partial(product, kernels, np.float16, (128, 128, 32)),
        "f16-small": partial(product, kernels, np.float16, (64, 64, 32)),
        "f16-large": partial(product, kernels, np.float16, (128, 256, 64), num_warps=8),
        "bf16": partial(product, kernels, ml_dtypes.bfloat16, (128, 128, 64), "F", matrix_instr_nonkdim=16),
        "int8": partial(product, kernels, np.int8, (128, 128, 64), "F"),
        "fp8": partial(product, kernels, kernels.fp8_types(target)[0], (128, 128, 64), "F"),
        "f32": partial(product, kernels, np.float32, (64, 64, 32)),
        "attention": partial(attention, kernels),
    }


class Stopwatch:
    """Keeps the best times of a launch and of numpy's product, from Triton's hooks."""

    def __init__(self) -> None:
        self.square = np.ones((SIZE, SIZE), np.float32)
        self.result = self.square.copy()
        self.own = math.inf
        self.peer = math.inf
        self.start = 0.0

    def enter(self, _: object) -> None:
        start = time.process_time()
        np.matmul(self.square, self.square, out=self.result)
        self.start = time.process_time()
        self.peer = min(self.peer, self.start - start)

    def exit(self, _: object) -> None:
        self.own = min(self.own, time.process_time() - self.start)

    def summary(self, operations: int) -> str:
        speed = operations / self.own / 1e9
        peer_speed = PEER_OPERATIONS / self.peer / 1e9
        return f"{self.own * 1e3:6.1f} ms, {speed:5.1f} GFLOP/s, {speed / peer_speed:.2f} of numpy's {peer_speed:.0f}"


def main(parser: Parser) -> int:
    parser.add_argument("cases", nargs="*", default=["*"], help="names or patterns")
    parser.add_list("--targets", "gfx942,gfx1100")
    parser.add_argument("--check", action="append", help="may be repeated (default: none, then all)")
    parser.add_argument("--simd", help="as for `launch`")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse()
    os.environ.setdefault("TRITON_CACHE_DIR", str(CACHES / "triton"))
    kernels = import_from(ROOT / "tests/triton", "kernels")
    words = ["--threads=1", *([f"--simd={options.simd}"] if options.simd else [])]
    for target in options.targets:
        for name, run in cases(kernels, target).items():
            if not is_chosen(options.cases, name):
                continue
            for check in options.check or ["none", "all"]:
                stopwatch = Stopwatch()
                triton.knobs.runtime.launch_enter_hook = stopwatch.enter
                triton.knobs.runtime.launch_exit_hook = stopwatch.exit
                with wavetrap.install(target, [*words, f"--check={check}"]):
                    operations = max(run() for _ in range(options.runs))
                print(f"{name:10} {target:8} --check {check:5} {stopwatch.summary(operations)}", flush=True)
    return 0
