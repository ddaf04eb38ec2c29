"""A script that was written for a card."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 32, 4)], key=["n"], restore_value=["x"])
@triton.jit
def scale_rows(x, stride, rows, n, factor, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        at = x + row * stride + columns
        tl.store(at, tl.load(at, mask=columns < n) * factor, mask=columns < n)


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        assert x.is_cuda
        y = torch.empty((x.shape[0], 101), dtype=x.dtype, device="cuda:0")[:, 1:].copy_(x)
        groups = torch.cuda.get_device_properties("cuda").multi_processor_count
        with torch.cuda.device(x.device):
            scale_rows[(groups,)](y, y.stride(0), *y.shape, 3.0, BLOCK=128)
        return y

    @staticmethod
    def backward(context, gradient):
        gradient = gradient.to("cuda").cuda().clone()
        scale_rows[(2,)](gradient, gradient.stride(0), *gradient.shape, 3.0, BLOCK=128)
        return gradient


device = triton.runtime.driver.active.get_active_torch_device()
x = torch.randn(20, 100, dtype=torch.bfloat16, device=device, requires_grad=True)
y, dy = Triple.apply(x), torch.randn_like(x, device="cuda")
y.backward(dy)
torch.cuda.synchronize()
torch.testing.assert_close([y, x.grad], [x * 3, dy * 3])
triton.testing.do_bench(lambda: Triple.apply(x))
print("agrees")
