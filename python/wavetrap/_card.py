"""The card that Triton and torch are told of."""

from collections.abc import Callable
from functools import cached_property

from wavetrap import _native
from wavetrap._gpu import Gpu

DEFAULT_TARGET = "gfx942"


class Card:
    # Few, so that a persistent kernel goes round its loop on a small problem.
    compute_units = 8
    registers = 65536
    threads_per_unit = 2048
    threads_per_block = 1024

    def __init__(self, gpu: Callable[[], Gpu], target: str | None, autotune: int | None, raises: bool) -> None:
        self.gpu = gpu
        self._target = target
        self._autotune = autotune
        # Whether a launch with findings raises an exception.
        self.raises = raises

    @cached_property
    def target(self) -> str:
        """With its settings, such as `gfx90a:xnack-`."""
        return self._target or self.gpu().emulator.target or DEFAULT_TARGET

    @cached_property
    def arch(self) -> str:
        return _native.target_facts(self.target)[0]

    @cached_property
    def lanes(self) -> int:
        return _native.target_facts(self.target)[1]

    @cached_property
    def lds_bytes(self) -> int:
        return _native.target_facts(self.target)[2]

    @property
    def capability(self) -> tuple[int, int]:
        """As ROCm reads it from the name: the digit before the last is the minor version."""
        return int(self.arch[3:-2]), int(self.arch[-2], 16)

    @property
    def most_configurations(self) -> int | None:
        return self._autotune or self.gpu().emulator.most_configurations
