"""The kernel's lines come between the script's own."""

import triton
import triton.language as tl


@triton.jit
def halves():
    tl.device_print("half", tl.arange(0, 64) / 2)


print("before")
halves[(1,)](num_warps=1)
print("after")
