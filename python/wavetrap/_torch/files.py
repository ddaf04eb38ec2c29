"""Saved tensors remember that they were on the card, as they do in a file from a real one."""

from typing import Any

import torch.serialization

from wavetrap._patches import Patches
from wavetrap._storages import ON_CARD

# torch's own entry for the CPU has 10.
PRIORITY = 5


def tag(storage: Any) -> str | None:
    return "cuda:0" if hasattr(storage, ON_CARD) else None


def restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    setattr(storage, ON_CARD, True)
    return storage


def adapt(patches: Patches) -> None:
    torch.serialization.register_package(PRIORITY, tag, restore)
    patches.on_undo(lambda: torch.serialization._package_registry.remove((PRIORITY, tag, restore)))
