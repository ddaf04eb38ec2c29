"""Adds two arrays with Triton. One load has no mask, which docs/guide.md finds and mends."""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + at, mask=at < n) + tl.load(y + at)
    tl.store(out + at, total, mask=at < n)


x = np.arange(1000, dtype=np.float32)
y = np.ones_like(x)
out = np.zeros_like(x)
add[(4,)](x, y, out, x.size, BLOCK=256)
print("last sum", out[-1])
