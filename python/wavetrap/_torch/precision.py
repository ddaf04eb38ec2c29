"""Gives results the types and the precision that they have on a card, where torch's CPU kernels differ."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from wavetrap._patches import Patches
from wavetrap._torch.tensors import Handler, generic, is_on_card

HALVES = (torch.float16, torch.bfloat16)
# A card's autocast runs these in float32, and the CPU's does not.
IN_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow __pow__ __rpow__
    __rdiv__ __rtruediv__ softplus layer_norm group_norm norm normalize cosine_similarity dist renorm logsumexp
    softmax log_softmax softmin sum prod cumsum cumprod rms_norm interpolate pdist"""
# The CPU's autocast runs these in float32, and a card's leaves them alone.
NOT_CAST = """avg_pool3d max_pool3d adaptive_avg_pool3d adaptive_max_pool3d fractional_max_pool2d fractional_max_pool3d
    max_unpool2d max_unpool3d pad trace"""

# A card's kernels add these up in float32. The CPU's, or their gradients, add in half precision.
SUMMED_IN_FLOAT32 = "layer_norm group_norm cross_entropy nll_loss"


def named(names: str) -> list[Any]:
    owners = (torch, Tensor, torch.nn.functional)
    return [getattr(owner, name) for owner in owners for name in names.split() if hasattr(owner, name)]


def handlers() -> dict[Any, Handler]:
    return {
        **dict.fromkeys(named(IN_FLOAT32), in_float32),
        **dict.fromkeys(named(NOT_CAST), in_own_type),
        **dict.fromkeys(named(SUMMED_IN_FLOAT32), summed_in_float32),
        **dict.fromkeys([torch.histc, Tensor.histc], histogram),
        **dict.fromkeys([torch.mm, torch.bmm, torch.addmm, torch.baddbmm], product),
    }


def call_widened(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return function(*map(wide, arguments), **{name: wide(value) for name, value in keywords.items()})


def in_float32(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    is_cast = torch.is_autocast_enabled("cuda") and keywords.get("out") is None
    return generic(functools.partial(call_widened, function) if is_cast else function, arguments, keywords)


def in_own_type(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Computes in float32, and gives the type of the first argument."""
    if not (arguments and is_on_card(arguments[0]) and arguments[0].dtype in HALVES):
        return generic(function, arguments, keywords)

    def narrowed(*given: Any, **named: Any) -> Any:
        result = call_widened(function, *given, **named)
        dtype = arguments[0].dtype
        return (result[0].to(dtype), *result[1:]) if isinstance(result, tuple) else result.to(dtype)

    return generic(narrowed, arguments, keywords)


def summed_in_float32(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return (in_float32 if torch.is_autocast_enabled("cuda") else in_own_type)(function, arguments, keywords)


def wide(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in HALVES else value


def product(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Only a card's kernels take `out_dtype`."""
    dtype = keywords.get("out_dtype", arguments[-1] if arguments else None)

    def widened(*arguments: Any, **keywords: Any) -> Any:
        keywords.pop("out_dtype", None)
        with torch.autocast("cpu", enabled=False):
            return function(*(each.to(dtype) for each in arguments if each is not dtype), **keywords)

    return generic(widened if isinstance(dtype, torch.dtype) else function, arguments, keywords)


def histogram(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Only a card's kernel takes integers."""

    def of_integers(values: Tensor, *rest: Any, **named: Any) -> Tensor:
        return function(values.double(), *rest, **named).to(values.dtype)

    has_integers = bool(arguments) and is_on_card(arguments[0]) and not arguments[0].is_floating_point()
    return generic(of_integers if has_integers else function, arguments, keywords)


def adapt(patches: Patches) -> None:
    """Casting on the card is casting on the CPU too."""

    def enter(enter: Callable[..., Any], scope: Any) -> Any:
        if scope.device == "cuda":
            is_enabled = scope._enabled and scope.fast_dtype in HALVES
            twin = torch.autocast("cpu", scope.fast_dtype, is_enabled, scope._cache_enabled)
            vars(scope).setdefault("_wavetrap_twins", []).append(twin.__enter__())
        return enter(scope)

    def leave(leave: Callable[..., Any], scope: Any, *error: Any) -> Any:
        result = leave(scope, *error)
        if getattr(scope, "_wavetrap_twins", None):
            scope._wavetrap_twins.pop().__exit__(*error)
        return result

    patches.wrap(torch.autocast, "__enter__", enter)
    patches.wrap(torch.autocast, "__exit__", leave)
