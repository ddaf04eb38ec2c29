"""The first launch has a finding, which the script swallows."""

import contextlib

import numpy as np
import triton
import triton.language as tl


@triton.jit
def fill(out):
    at = tl.arange(0, 64)
    tl.store(out + at, at)


for size in (60, 64):
    with contextlib.suppress(Exception):
        fill[(1,)](np.zeros(size, np.int32))
