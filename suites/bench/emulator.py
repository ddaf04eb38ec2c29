"""Time the emulator against PoCL (and Oclgrind), and measure its threads, start-up and memory.

PoCL compiles the same OpenCL source for the host CPU, so it gives the right answers and the time to beat. The
emulator's time is that of its whole process, less that of a launch of one work-group with the same files. Every time
is the best of --runs. docs/figures.md has the current figures.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from suites.lib.builds import compile_opencl
from suites.lib.options import Parser
from suites.lib.paths import ROOT
from suites.lib.processes import timed

SOURCE = Path(__file__).with_name("workload.cl")
BLOCK = 256
NOISE = 0.1  # A difference below this share of the whole process earns no credit.
OCLGRIND_SHARE = 64  # Oclgrind runs this fraction of the work-groups, and its time is scaled up.
INSIDE_OCLGRIND = [sys.executable, "-m", "suites", "bench", "emulator", "--inside-oclgrind"]

Arguments = list[Any]
rng = np.random.default_rng(1)
f32 = np.float32
i32 = np.int32
u32 = np.uint32


def floats(count: int) -> Any:
    return rng.random(count, dtype=f32)


def words(count: int, limit: int = 2**32) -> Any:
    return rng.integers(0, limit, count, dtype=u32)


def zeros(count: int, kind: type = f32) -> Any:
    return np.zeros(count, kind)


def side(base: int, scale: int) -> Any:
    return i32(base * math.isqrt(scale))


# For each kernel: its work-groups and its arguments, of which the first is the result. The grid grows with the scale
# `n`, which is a power of four.
CASES: dict[str, Callable[[int], tuple[int, Arguments]]] = {
    "saxpy": lambda n: (n << 16, [floats(n << 24), floats(n << 24), f32(1.5)]),
    "mandelbrot": lambda n: (n << 12, [zeros(n << 20, i32), side(1024, n), i32(256)]),
    "sgemm": lambda n: (n << 10, [zeros(n << 18), floats(n << 18), floats(n << 18), side(512, n)]),
    "reduce": lambda n: (n << 15, [zeros(n << 15, u32), words(n << 23)]),
    "histogram": lambda n: (n << 11, [zeros(256, u32), words(n << 23)]),
    "nbody": lambda n: (n << 6, [zeros(n << 14), floats(4 * 4096), i32(4096)]),
    "spmv": lambda n: (
        n << 11,
        [floats(n << 19), floats(n << 23), words(n << 23, 1 << 19), floats(1 << 19), i32(n << 19)],
    ),
    "hash": lambda n: (n << 10, [zeros(n << 18, u32), i32(256)]),
    "stencil": lambda n: (n << 14, [zeros(n << 22), floats(n << 22), side(2048, n)]),
    "options": lambda n: (n << 12, [zeros(n << 20), floats(n << 20)]),
    "orbits": lambda n: (n << 8, [zeros(n << 16, float), i32(128)]),
    "bytes": lambda n: (n << 14, [zeros(n << 22, np.uint8), words(n << 22, 256).astype(np.uint8), i32(n << 22)]),
    "sorting": lambda n: (n << 9, [zeros(n << 17, u32), words(n << 21)]),
    "halves": lambda n: (n << 12, [zeros(n << 20), floats(n << 23).astype(np.float16)]),
    "transpose": lambda n: (n << 14, [zeros(n << 22), floats(n << 22), side(2048, n)]),
    "bitonic": lambda n: (n << 11, [zeros(n << 19, u32), words(n << 19)]),
    "blur": lambda n: (n << 12, [zeros(n << 20), floats(n << 20), floats(25), side(1024, n)]),
    "dgemm": lambda n: (n << 8, [zeros(n << 16, float), rng.random(n << 16), rng.random(n << 16), side(256, n)]),
    "functions": lambda n: (n << 11, [zeros(n << 19, float), floats(n << 19)]),
    "search": lambda n: (n << 11, [zeros(n << 19, i32), np.sort(words(1 << 16)), words(n << 19), i32(1 << 16)]),
    "collatz": lambda n: (n << 9, [zeros(n << 17, u32)]),
    "scatter": lambda n: (n << 14, [zeros(1 << 16, u32), words(n << 22)]),
}
# At a scale of 1 most kernels take a few milliseconds, which is too near the noise of a process's start for a ratio of
# two such times.
SCALE_FOR_THREADS = 16
SCALE_FOR_LARGE_ARRAYS = {"saxpy": 4}


def run_opencl(name: str, groups: int, arguments: Arguments, runs: int) -> tuple[Any, float]:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(cl.Program(context, SOURCE.read_text()).build("-w"), name)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    times = []
    for _ in range(runs):
        bound = [cl.Buffer(context, flags, hostbuf=value) if value.ndim else value for value in arguments]
        start = time.perf_counter()
        kernel(queue, (groups * BLOCK,), (BLOCK,), *bound).wait()
        times.append(time.perf_counter() - start)
    result = np.empty_like(arguments[0])
    cl.enqueue_copy(queue, result, bound[0])
    return result, min(times)


class Emulator:
    def __init__(self, binary: str, folder: Path, runs: int) -> None:
        self.binary = binary
        self.folder = folder
        self.runs = runs

    def code(self, target: str) -> Path:
        path = self.folder / target
        if not path.exists():
            compile_opencl(SOURCE, target, path)
        return path

    def save(self, arguments: Arguments) -> list[str]:
        for index, value in enumerate(arguments):
            np.save(self.folder / f"{index}.npy", value)
        saved = [f"{self.folder}/{index}.npy" if value.ndim else str(value) for index, value in enumerate(arguments)]
        return [f"{saved[0]}:{self.folder}/result.npy", *saved[1:]]

    def command(self, target: str, name: str, groups: int, rest: list[str]) -> list[str]:
        return [self.binary, "launch", str(self.code(target)), name, f"--grid={groups}", f"--block={BLOCK}", *rest]

    def process_seconds(self, target: str, name: str, groups: int, rest: list[str]) -> float:
        command = self.command(target, name, groups, rest)
        return min(timed(command).wall for _ in range(self.runs))

    def kernel_seconds(self, target: str, name: str, groups: int, rest: list[str]) -> float:
        overhead, whole = (self.process_seconds(target, name, count, rest) for count in (1, groups))
        return max(whole - overhead, whole * NOISE)


def agree(got: Any, want: Any) -> bool:
    if want.dtype.kind != "f":
        return bool(np.array_equal(got, want))
    return bool(np.allclose(got, want, rtol=1e-4 if want.dtype == f32 else 1e-9, atol=1e-6 if want.dtype == f32 else 0))


def compare(emulator: Emulator, options: argparse.Namespace) -> int:
    ratios = []
    wrong = 0
    for name in options.kernels or CASES:
        groups, arguments = CASES[name](1)
        want, native = run_opencl(name, groups, arguments, options.runs + 1)
        row = f"{name:11} PoCL {native * 1e3:6.1f} ms"
        saved = emulator.save(arguments)
        for target in options.targets:
            ratios.append(emulator.kernel_seconds(target, name, groups, [f"--check={options.check}", *saved]) / native)
            is_right = agree(np.load(emulator.folder / "result.npy"), want)
            wrong += not is_right
            row += f"  {target} {ratios[-1]:5.2f}x{'' if is_right else ' WRONG'}"
        if options.oclgrind:
            inside = subprocess.check_output(["oclgrind", *INSIDE_OCLGRIND, "--binary", options.binary, name], cwd=ROOT)
            row += f"  Oclgrind {float(inside) / native:5.0f}x"
        print(row, flush=True)
    print(f"{wrong} wrong of {len(ratios)}; {statistics.geometric_mean(ratios):.2f}x PoCL's time (geometric mean)")
    return int(wrong > 0)


def two_threads(emulator: Emulator, options: argparse.Namespace) -> None:
    for name in options.kernels or CASES:
        groups, arguments = CASES[name](SCALE_FOR_LARGE_ARRAYS.get(name, SCALE_FOR_THREADS))
        # Saving the result would only add noise.
        saved = [word.partition(":")[0] for word in emulator.save(arguments)]
        row = f"{name:11} two threads against one:"
        for check in ["none", "all"]:
            rests = ([f"--check={check}", f"--threads={count}", *saved] for count in (1, 2))
            one, two = (emulator.kernel_seconds(options.targets[0], name, groups, rest) for rest in rests)
            row += f"  --check {check} {one / two:.2f} ({one * 1e3:4.0f} ms on one)"
        print(row, flush=True)


def scaling(emulator: Emulator, target: str) -> None:
    start_up = emulator.process_seconds(target, "count", 1, ["u32[1]"])
    small, large = (emulator.kernel_seconds(target, "count", n, ["--check=none", "u32[1]"]) for n in (10**5, 10**6))
    print(f"start-up: {start_up * 1e3:.1f} ms; ten times the grid takes {large / small:.1f} times as long")
    for check in ["none", "all"]:
        # The system's count for a child starts at its parent's size, so the small `time` stands in between.
        command = ["time", "-f%M", *emulator.command(target, "count", 10**6, [f"--check={check}", "u32[1]"])]
        kilobytes = subprocess.run(command, check=True, capture_output=True).stderr.split()[-1]
        print(f"a million work-groups with --check {check}: {int(kilobytes) / 1000:.1f} MB at most")


def main(parser: Parser) -> int:
    parser.add_argument("kernels", nargs="*", help=f"default: {' '.join(CASES)}")
    parser.add_binary()
    parser.add_list("--targets", "gfx942,gfx1100")
    parser.add_argument("--check", default="none")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--oclgrind", action="store_true", help="time Debian's oclgrind too")
    parser.add_argument("--scaling", action="store_true", help="measure threads, start-up and memory instead")
    parser.add_argument("--inside-oclgrind", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_with_binary()
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    if options.inside_oclgrind:
        groups, arguments = CASES[options.kernels[0]](1)
        part = max(groups // OCLGRIND_SHARE, 2)
        print(run_opencl(options.kernels[0], part, arguments, 1)[1] * groups / part)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        emulator = Emulator(options.binary, Path(folder), options.runs)
        if options.scaling:
            two_threads(emulator, options)
            scaling(emulator, options.targets[0])
            return 0
        return compare(emulator, options)
