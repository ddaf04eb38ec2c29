"""Stands in for Triton's AMD driver. Triton then compiles and specialises each kernel as it would for a card."""

import dataclasses
import functools
import gc
import hashlib
import os
from collections.abc import Callable
from typing import Any

import triton.backends
import triton.compiler.compiler
from triton.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from wavetrap._card import Card
from wavetrap._patches import Patches
from wavetrap._triton import targets, timing
from wavetrap._triton.driver import Driver
from wavetrap._triton.launcher import Function
from wavetrap._views import Array, class_if_imported


def adapt(patches: Patches, card: Card, was_in_use: bool) -> None:
    if was_in_use:
        forget_kernels()
    patches.on_undo(forget_kernels)
    driver_class = type("HIPDriver", (Driver,), {"card": card})
    backends = triton.backends.backends
    amd = backends["amd"]
    backends["amd"] = dataclasses.replace(amd, driver=driver_class)
    patches.on_undo(lambda: backends.update(amd=amd))
    drivers = triton.runtime.driver
    patches.set(drivers, "_default", driver_class())
    patches.set(drivers, "_active", drivers._default)
    patches.wrap(JITFunction, "run", run_on_arrays)
    patches.wrap(Autotuner, "run", run_on_arrays)
    patches.set(JITFunction, "cache_key", property(functools.partial(key_with_file, JITFunction.cache_key.fget)))
    targets.adapt(patches, card)
    timing.adapt(patches, card)


def key_with_file(key: Callable[[Any], str], function: Any) -> str:
    """Triton's cache goes by a kernel's text, so findings would name the file of whichever copy was compiled first.

    The result is a digest too, since libraries make file names of it.
    """
    return hashlib.sha256(os.fsencode(key(function) + function.fn.__code__.co_filename)).hexdigest()


def forget_kernels() -> None:
    """Triton keeps them by the number of the device, and that is 0 for every card."""
    triton.compiler.compiler.max_shared_mem.cache_clear()
    for each in gc.get_objects():
        if issubclass(type(each), JITFunction):
            each.device_caches.clear()
        # A subclass may keep its choices elsewhere, such as in a file, which is not ours to empty.
        elif issubclass(type(each), Autotuner) and isinstance(getattr(each, "cache", None), dict):
            each.cache.clear()
        elif issubclass(type(each), CompiledKernel) and isinstance(getattr(each, "function", None), Function):
            # Its destructor would ask for a driver.
            each.module = each.function = each._run = None


def wrapped(value: Any, array_class: Any) -> Any:
    if isinstance(value, tuple) and any(isinstance(each, (array_class, tuple)) for each in value):
        return getattr(type(value), "_make", tuple)(wrapped(each, array_class) for each in value)
    return Array(value) if isinstance(value, array_class) else value


def run_on_arrays(run: Callable[..., Any], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    array_class = class_if_imported("numpy", "ndarray")
    keywords = {name: wrapped(value, array_class) for name, value in keywords.items()}
    return run(function, *wrapped(arguments, array_class), **keywords)
