"""Makes a CPU build of torch answer as a ROCm build with one card does.

A tensor on "cuda" is a CPU tensor whose storage is marked, so torch's own operations run on its CPU kernels.

| Module | Its job |
|---|---|
| `tensors` | Where a tensor claims to be, moves, and `torch.empty` |
| `scopes` | Keeps that in effect where torch leaves it: in `backward`, custom operators and new threads |
| `operators` | Runs the kernels that a program registers for the card |
| `cuda`, `streams`, `generators` | The functions and classes of `torch.cuda` |
| `precision`, `files` | Autocast and half precision, and `torch.save` and `torch.load` |
| `compiler` | Has `torch.compile` make Triton kernels |
"""

from wavetrap._card import Card
from wavetrap._patches import Patches
from wavetrap._torch import compiler, cuda, files, precision, scopes
from wavetrap._torch.tensors import CardMode


def adapt(patches: Patches, card: Card, was_in_use: bool) -> None:
    cuda.adapt(patches, card)
    scopes.adapt(patches, CardMode(card, precision.handlers()))
    precision.adapt(patches)
    files.adapt(patches)
    compiler.adapt(patches, card)
