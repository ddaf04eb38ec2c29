#!/usr/bin/env python3
"""Run a script's Triton kernels on wavetrap's emulator, with numpy arrays in place of tensors.

Triton compiles and specialises each kernel as it would for a card. Each launch then becomes one `wavetrap launch`,
whose findings point at the Python source. This file stands alone: copy it, or put its folder on the path.
"""

import argparse
import itertools
import os
import runpy
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.jit import JITFunction

FOUND_SOMETHING = 3
# Triton adds two pointers of its own, for global scratch memory and for its profiler.
TRITONS_OWN_ARGUMENTS = ["null", "null"]


class LaunchError(RuntimeError):
    """wavetrap could not run the kernel, or found something. It has said why on standard error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Buffer:
    """An array as Triton expects a tensor: the bytes from its first element to its last."""

    def __init__(self, array: np.ndarray) -> None:
        if any(stride < 0 for stride in array.strides):
            raise ValueError("an array with negative strides has no pointer to its start; pass a copy")
        # By name: Triton caches types by their hash, which the 8-bit floats of ml_dtypes share.
        self.dtype = str(array.dtype)
        last = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
        first = array[(slice(0, 1),) * array.ndim + (None,)].reshape(-1).view(np.uint8)
        self.bytes = np.lib.stride_tricks.as_strided(first, (last + array.itemsize if array.size else 0,), (1,))

    def data_ptr(self) -> int:
        """Only its alignment matters, and the emulator's buffers are aligned as a card's are."""
        return 0

    def ptr_range(self) -> int:
        return int(self.bytes.size)


class Emulator:
    """Stands in for Triton's GPU driver, and launches what Triton has compiled."""

    def __init__(self, target: str, options: Sequence[str], command: str) -> None:
        self.target = GPUTarget("hip", target, 64 if target.startswith("gfx9") else 32)
        self.options = list(options)
        self.command = command

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_current_device(self) -> str:
        """Triton keeps its compiled kernels by device."""
        return str(self.target.arch)

    def get_current_stream(self, device: str) -> int:
        return 0

    def launch(self, kernel: Any, grid: Sequence[int], values: list[tuple[str, Any]]) -> None:
        if getattr(kernel.metadata, "global_scratch_size", 0):
            raise LaunchError(f"{kernel.name} needs Triton's global scratch memory, which is not provided", 1)
        with tempfile.TemporaryDirectory(prefix="wavetrap-") as name:
            code, words, buffers = Path(name, f"{kernel.name}.hsaco"), [], {}
            code.write_bytes(kernel.asm["hsaco"])
            for index, (kind, value) in enumerate(values):
                if isinstance(value, Buffer):
                    before, after = Path(name, f"argument-{index}.npy"), Path(name, f"result-{index}.npy")
                    np.save(before, value.bytes)
                    buffers[after] = value
                    words.append(f"{before}:{after}")
                else:
                    words.append(scalar_word(kind, value))
            block = kernel.metadata.num_warps * self.target.warp_size
            shape = ["--grid", ",".join(map(str, grid)), "--block", str(block), "--lds", str(kernel.metadata.shared)]
            command = [self.command, "launch", *self.options, *shape, str(code), kernel.name]
            try:
                status = subprocess.run([*command, *words, *TRITONS_OWN_ARGUMENTS], check=False).returncode
            except FileNotFoundError:
                raise LaunchError(f"{self.command} was not found; put it on the path or set WAVETRAP", 1) from None
            copy_back({buffer: np.load(path) for path, buffer in buffers.items() if path.exists()})
        if status != 0:
            outcome = "has findings" if status == FOUND_SOMETHING else "could not be run"
            raise LaunchError(f"{kernel.name} {outcome} on {self.target.arch}", status)


def scalar_word(kind: str, value: Any) -> str:
    if kind.startswith("*"):
        raise TypeError(f"pass a numpy array for each pointer, not a {type(value).__name__}")
    if kind.startswith(("fp", "bf")):
        return f"{kind.replace('fp', 'f')}:{float(value)!r}"
    return f"{'u8' if kind in ('u1', 'i1') else kind}:{int(value)}"


def copy_back(results: dict[Buffer, np.ndarray]) -> None:
    changed = {buffer: result != buffer.bytes for buffer, result in results.items()}
    for pair in itertools.combinations(results, 2):
        if np.may_share_memory(pair[0].bytes, pair[1].bytes) and any(changed[buffer].any() for buffer in pair):
            warnings.warn("arguments overlap, but the kernel saw a separate copy of each", stacklevel=5)
    for buffer, where in changed.items():
        if where.any():
            buffer.bytes[where] = results[buffer][where]


def wrapped(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(wrapped, value))
    return Buffer(value) if isinstance(value, np.ndarray) else value


def passed(kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
    """The arguments that are not compiled into the kernel, with tuples taken apart."""
    if isinstance(kind, tuple):
        for pair in zip(kind, value, strict=True):
            yield from passed(*pair)
    elif kind != "constexpr":
        yield kind, value


compile_or_launch = JITFunction.run


def run(function: Any, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
    arguments, keywords = wrapped(arguments), {name: wrapped(value) for name, value in keywords.items()}
    kernel = compile_or_launch(function, *arguments, grid=grid, warmup=True, **keywords)
    bound = function.signature.bind(*arguments, **{n: v for n, v in keywords.items() if n in function.arg_names})
    bound.apply_defaults()
    counts = grid(bound.arguments) if callable(grid) and not warmup else grid
    if not warmup and all(counts):
        kinds = kernel.src.signature
        values = [pair for name, value in bound.arguments.items() for pair in passed(kinds[name], value)]
        driver.active.launch(kernel, counts, values)
    return kernel


def install(target: str = "gfx942", options: Sequence[str] = (), command: str | None = None) -> None:
    """From now on `kernel[grid](...)` runs on the emulator. `options` are those of `wavetrap launch`."""
    driver.set_active(Emulator(target, options, command or os.environ.get("WAVETRAP", "wavetrap")))
    JITFunction.run = run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="gfx942", help="the chip to compile for (default: %(default)s)")
    parser.add_argument("--check", default="all", help="as for `wavetrap launch` (default: %(default)s)")
    parser.add_argument("--option", action="append", default=[], help="for `wavetrap launch`: --option=--seed=1")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.script.is_file():
        parser.error(f"{options.script} is not a file")
    install(options.target, ["--check", options.check, *options.option])
    sys.argv = [str(options.script), *options.arguments]
    sys.path.insert(0, str(options.script.parent))
    try:
        runpy.run_path(str(options.script.resolve()), run_name="__main__")
    except LaunchError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    return 0


if __name__ == "__main__":
    sys.exit(main())
