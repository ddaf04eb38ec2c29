import numpy as np
import triton
import triton.language as tl


@triton.jit
def gather(source, out, STRIDE: tl.constexpr):
    index = tl.arange(0, 2048)
    tl.store(out + index, tl.load(source + STRIDE * index))


for stride in (1, 2):
    gather[(1,)](np.zeros(4096, np.float16), np.zeros(2048, np.float16), stride)
