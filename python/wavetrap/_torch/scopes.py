"""Keeps the card in effect wherever the program's own code runs.

torch has a stack of modes for each thread, and takes a mode off it while that mode handles a call.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._device
from torch.autograd.function import BackwardCFunction
from torch.overrides import _get_current_function_mode_stack, _pop_mode, _push_mode

from wavetrap._patches import Patches
from wavetrap._torch import operators
from wavetrap._torch.tensors import CardMode, backward_pass, is_on_card, put_on_card


def adapt(patches: Patches, mode: CardMode) -> None:
    @contextlib.contextmanager
    def in_effect() -> Iterator[None]:
        with contextlib.nullcontext() if mode in _get_current_function_mode_stack() else mode:
            yield

    def with_card(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        with in_effect():
            return function(*arguments, **keywords)

    _push_mode(mode)
    patches.on_undo(lambda: remove(mode))
    patches.wrap(threading.Thread, "_bootstrap_inner", with_card)
    adapt_autograd(patches, with_card)
    operators.adapt(patches, with_card)

    def with_default_device(handle: Callable[..., Any], context: Any, function: Any, *call: Any, **named: Any) -> Any:
        """`torch.set_default_device` puts its mode below ours."""
        return handle(context, Redirected(function, mode), *call, **named)

    patches.wrap(torch.utils._device.DeviceContext, "__torch_function__", with_default_device)


class Redirected:
    """Equals a function of torch, and hands its calls to the mode."""

    def __init__(self, function: Any, mode: CardMode) -> None:
        self.function = function
        self.mode = mode

    def __hash__(self) -> int:
        return hash(self.function)

    def __eq__(self, other: object) -> bool:
        return bool(self.function == other)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.mode.__torch_function__(self.function, (), arguments, keywords)


def remove(mode: CardMode) -> None:
    modes = [_pop_mode() for _ in _get_current_function_mode_stack()]
    for other in reversed(modes):
        if other is not mode:
            _push_mode(other)


def adapt_autograd(patches: Patches, with_card: Callable[..., Any]) -> None:
    """The engine makes gradients unseen. They are on the card if what is differentiated is."""

    def run_backward(run: Callable[..., Any], outputs: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outer = getattr(backward_pass, "is_on_card", False)
        with torch._C.DisableTorchFunction():
            backward_pass.is_on_card = any(map(is_on_card, outputs))
        try:
            return with_card(run, outputs, *arguments, **keywords)
        finally:
            backward_pass.is_on_card = outer

    def apply(apply: Callable[..., Any], node: Any, *gradients: Any) -> Any:
        if getattr(backward_pass, "is_on_card", False):
            with torch._C.DisableTorchFunction():
                put_on_card(gradients)
        return apply(node, *gradients)

    def with_hooks(initialize: Callable[..., None], scope: Any, pack_hook: Any, unpack_hook: Any) -> None:
        """A hook packs while the mode is handling the call that saves."""
        initialize(scope, functools.partial(with_card, pack_hook), functools.partial(with_card, unpack_hook))

    patches.wrap(torch.autograd.graph.saved_tensors_hooks, "__init__", with_hooks)
    patches.wrap(torch.autograd, "_engine_run_backward", run_backward)
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        patches.wrap(BackwardCFunction, name, apply)
