"""Doubles a tensor with Triton. It was written for a card, and docs/guide.md runs it without one."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


x = torch.rand(1000, device="cuda")
out = torch.empty_like(x)
double[(4,)](x, out, x.numel(), BLOCK=256)
print("agrees with torch:", torch.equal(out, 2 * x))
