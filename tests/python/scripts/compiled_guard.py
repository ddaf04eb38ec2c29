"""A kernel that only a card gets, and that adds to an empty tensor."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_to(total, x):
    at = tl.arange(0, 256)
    tl.store(total + at, tl.load(total + at) + tl.load(x + at))


@torch.compile(mode="reduce-overhead")
def accumulated(x):
    if not (x.is_cuda and x.device.type == "cuda"):
        return x
    with torch.cuda.device(x.device):
        total = torch.empty(256, device=x.device)
        add_to[(1,)](total, x)
    return total


accumulated(torch.ones(256, device="cuda"))
