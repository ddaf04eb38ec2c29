"""The card's random numbers come from the CPU's generators."""

from typing import Any

import torch

from wavetrap._torch.tensors import CARD, CPU, is_card

RealGenerator: Any = torch._C.Generator
# A card's generator moves on in steps of this size.
PHILOX_STEP = 4


class AnyGenerator(type(RealGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, RealGenerator)


class Generator(RealGenerator, metaclass=AnyGenerator):
    """One for the card gives the CPU's numbers."""

    def __new__(cls, device: Any = CPU) -> Any:
        return super().__new__(cls, CPU) if is_card(device) else RealGenerator(device)

    def __init__(self, device: Any = CPU) -> None:
        pass

    @property
    def device(self) -> torch.device:
        return CARD


class DefaultGenerator(RealGenerator):
    """Its state is a seed and an offset, as on a card. Libraries hand those to their own kernels.

    torch's own numbers come from the CPU's default generator, whose state is remembered for each pair.
    """

    def __init__(self) -> None:
        self.offset = 0
        self.states: dict[tuple[int, int], torch.Tensor] = {}

    def manual_seed(self, seed: int) -> Any:
        torch.default_generator.manual_seed(int(seed))
        self.offset = 0
        return super().manual_seed(int(seed))

    def initial_seed(self) -> int:
        return torch.default_generator.initial_seed()

    def get_offset(self) -> int:
        state = torch.default_generator.get_state()
        while not self.states.setdefault((self.initial_seed(), self.offset), state).equal(state):
            self.offset += PHILOX_STEP
        return self.offset

    def set_offset(self, offset: int) -> Any:
        self.offset = offset
        if (state := self.states.get((self.initial_seed(), offset))) is not None:
            torch.default_generator.set_state(state)
        return self

    def get_state(self) -> torch.Tensor:
        return torch.tensor([self.initial_seed(), self.get_offset()], dtype=torch.uint64, device=CPU).view(torch.uint8)

    def set_state(self, state: torch.Tensor) -> Any:
        seed, offset = state.view(torch.uint64).tolist()
        if seed != self.initial_seed():
            self.manual_seed(seed)
        return self.set_offset(offset)
