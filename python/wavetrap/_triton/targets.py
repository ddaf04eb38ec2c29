"""Tells a target that Triton refuses from a kernel that it cannot compile. Its own error is the same for both."""

from collections.abc import Callable
from typing import Any

import triton
from triton.backends.amd.compiler import HIPBackend

from wavetrap._card import Card
from wavetrap._patches import Patches


@triton.jit
def _wavetrap_probe() -> None:
    pass


def adapt(patches: Patches, card: Card) -> None:
    def add_stages(add: Callable[..., None], backend: Any, stages: dict[str, Any], *more: Any) -> None:
        add(backend, stages, *more)
        lower = stages["llir"]

        def explained(module: Any, metadata: Any) -> Any:
            is_probe = module.get_entry_func_name() == _wavetrap_probe.__name__
            try:
                return lower(module, metadata)
            except RuntimeError:
                if is_probe:
                    problem = f"Triton {triton.__version__} cannot compile for {backend.target.arch}"
                    raise RuntimeError(f"{problem}; choose another target, such as gfx942 or gfx1201") from None
                if backend.target.arch == card.arch:
                    _wavetrap_probe.warmup(grid=(1,))
                raise

        stages["llir"] = explained

    patches.wrap(HIPBackend, "add_stages", add_stages)
