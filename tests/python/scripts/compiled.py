"""torch.compile makes one Triton kernel for each direction."""

import torch


def gated(x):
    return (x * x.sigmoid()).sum(1)


x = torch.randn(8, 100, device="cuda", requires_grad=True)
y = torch.compile(gated)(x)
gradients = [torch.autograd.grad(each, x, torch.ones_like(each))[0] for each in (y, gated(x))]
assert y.is_cuda and gradients[0].is_cuda
torch.testing.assert_close([y, gradients[0]], [gated(x), gradients[1]])
print("agrees")
