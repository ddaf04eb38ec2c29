"""Prints the CPU seconds of some launches, each the least of several, for `bench python`."""

import time
import timeit
from collections.abc import Callable

import torch
import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, stride: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * stride + columns, mask=columns < n, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + tl.program_id(0) * n + columns, powers / tl.sum(powers, 0), mask=columns < n)


def show(name: str, launch: Callable[[], object], calls: int) -> None:
    print(f"{name}:{min(timeit.repeat(launch, timer=time.process_time, repeat=3, number=calls)) / calls}")


def time_add(size: int, block: int, calls: int) -> None:
    x, y, out = torch.rand(size), torch.rand(size), torch.empty(size)
    show(f"add {size:,} elements", lambda: add[(size // block,)](x, y, out, size, BLOCK=block), calls)
    assert torch.equal(out, x + y)


def time_softmax(name: str, x: torch.Tensor) -> None:
    out = torch.empty(x.shape)
    show(name, lambda: softmax[(len(x),)](x, out, x.stride(0), x.shape[1], BLOCK=1024), 1)
    torch.testing.assert_close(out, x.softmax(1))


time_add(256, 256, 200)
time_add(1 << 20, 1024, 1)
time_softmax("softmax, 1024 x 1000", torch.randn(1024, 1000))
time_softmax("the same of a view with gaps", torch.randn(1024, 3000)[:, :1000])
