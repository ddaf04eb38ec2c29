"""A kernel that a program registers for the card gets our tensors, which torch dispatches as the CPU's."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from wavetrap._patches import Patches
from wavetrap._storages import ON_CARD
from wavetrap._torch.tensors import CARD, CPU, backward_pass, call_on_card, put_on_card, storages_in

Kernel = Callable[..., Any]


def adapt(patches: Patches, with_card: Kernel) -> None:
    def impl(impl: Kernel, library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **more: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        is_built_in = library.ns in ("aten", "prims")
        is_torchs_kernel = str(getattr(fn, "__module__", "")).startswith("torch.")
        keys = ["CUDA"] * (not is_torchs_kernel) if is_built_in else ["CPU", "CUDA", "CompositeExplicitAutograd"]
        if key not in keys or fn is torch.library.fallthrough_kernel:
            return impl(library, op_name, fn, dispatch_key, **more)
        kernel = functools.wraps(fn)(lambda *arguments, **keywords: with_card(fn, *arguments, **keywords))
        if key == "CompositeExplicitAutograd":
            return impl(library, op_name, kernel, key, **more)
        if is_built_in:
            name = (op_name if isinstance(op_name, str) else op_name.name()).rpartition("::")[2]
            override = Override(kernel, more.get("with_keyset", False), f"{library.ns}::{name}")
            return impl(library, op_name, override, "CPU", with_keyset=True, allow_override=True)
        kernels = vars(library).setdefault("_wavetrap_kernels", {}).setdefault(op_name, {})
        if not kernels:
            impl(library, op_name, functools.partial(by_place, kernels), "CPU", **more | {"allow_override": True})
        kernels[key] = kernel
        return None

    patches.wrap(torch.library.Library, "impl", impl)


def has_card_tensor(*values: Any) -> bool:
    with torch._C.DisableTorchFunction():
        return any(hasattr(storage, ON_CARD) for storage in storages_in(values))


def by_place(kernels: dict[str, Kernel], /, *arguments: Any, **keywords: Any) -> Any:
    place = "CUDA" if has_card_tensor(*arguments, *keywords.values()) else "CPU"
    return (kernels.get(place) or next(iter(kernels.values())))(*arguments, **keywords)


class Override:
    """Replaces one of torch's own operators on the card, and leaves it as it was on the host."""

    def __init__(self, kernel: Kernel, takes_keys: bool, name: str) -> None:
        self.kernel = kernel
        self.takes_keys = takes_keys
        self.name = name
        try:
            self.original = torch.library.get_kernel(name, "CPU")
        except RuntimeError:
            # torch has the operator only for cards, or not at all.
            self.original = None

    def with_tensors(self, arguments: tuple[Any, ...]) -> list[Any]:
        """torch hands a Python kernel the number in `x + 1` as it is, and its own kernels want a tensor for it."""
        first = next((value for value in arguments if isinstance(value, torch.Tensor)), None)
        name, _, overload = self.name.partition(".")
        return [
            torch.tensor(value, dtype=None if first is None else torch.result_type(first, value), device=CPU)
            if isinstance(parameter.type, torch.TensorType) and not isinstance(value, torch.Tensor | None)
            else value
            for value, parameter in zip(arguments, torch._C._get_schema(name, overload).arguments, strict=False)
        ]

    def __call__(self, keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        inputs = call_on_card.inputs
        if inputs is not None or getattr(backward_pass, "is_on_card", False):
            # What torch has made on its way here has no mark yet.
            with torch._C.DisableTorchFunction():
                put_on_card((*arguments, *keywords.values()), but=inputs or ())
            if keywords.get("device") is not None:
                keywords["device"] = CARD
        elif self.original and not has_card_tensor(*arguments, *keywords.values()):
            return self.original.call_boxed(keys, *self.with_tensors(arguments), **keywords)
        call_on_card.inputs = None
        try:
            return self.kernel(*[keys] * self.takes_keys, *arguments, **keywords)
        finally:
            call_on_card.inputs = inputs
