"""The first launch has a finding."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def fill(out):
    at = tl.arange(0, 64)
    tl.store(out + at, at)


for size in (60, 64):
    fill[(1,)](np.zeros(size, np.int32))
print("ended")
