"""The functions that programs call."""

import functools
import numbers
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wavetrap import _native
from wavetrap._card import DEFAULT_TARGET, Card
from wavetrap._findings import Finding
from wavetrap._gpu import Call, Extents, Gpu, is_in_session, session_gpu
from wavetrap._hooks import Installation, has_rocm_torch
from wavetrap._views import View, is_array, view_of

__all__ = ["Installation", "install", "launch"]

Shape = int | Sequence[int]


def gpu_with(options: Sequence[str]) -> Gpu:
    if isinstance(options, str):
        raise TypeError(f"options are a list of words, such as {options.split()}")
    if not is_in_session():
        return gpu_alone(tuple(options), os.getpid())
    if options:
        raise ValueError("this program runs under wavetrap, so give the options to that command")
    return session_gpu()


@functools.lru_cache(maxsize=8)
def gpu_alone(options: tuple[str, ...], process: int) -> Gpu:
    return Gpu(options)


def install(target: str = DEFAULT_TARGET, options: Sequence[str] = (), *, autotune: int | None = None) -> Installation:
    """From now on Triton and torch see a card of this target, and a launch with findings raises `LaunchError`.

    `options` are those of `wavetrap launch` that say how to run and check. The result undoes it all, also as a context
    manager.
    """
    if has_rocm_torch():
        raise RuntimeError(
            "this torch is a ROCm build, which goes through HIP; run the program with `python -m wavetrap`"
        )
    if autotune is not None and autotune < 1:
        raise ValueError("autotune is how many configurations to try, so give 1 or more")
    _native.target_facts(target)
    gpu = gpu_with(options)
    return Installation(Card(lambda: gpu, target, autotune, raises=True))


def launch(
    code: str | os.PathLike[str] | bytes,
    kernel: str,
    grid: Shape,
    block: Shape,
    *arguments: Any,
    lds: int = 0,
    target: str | None = None,
    options: Sequence[str] = (),
    reachable: Sequence[Any] = (),
) -> list[Finding]:
    """Runs one kernel of a code object, a program or a library, and gives its findings.

    Arrays and tensors are used in place. `reachable` has those that the kernel gets only through pointers in others.
    """
    gpu = gpu_with(options)
    source = code if isinstance(code, bytes) else (os.fspath(code), version_of(code))
    loaded, names = load(gpu, source, kernel, target or gpu.emulator.target)
    values: list[int | str] = []
    views: list[View] = []
    for position, argument in enumerate(arguments):
        name = (names[position] if position < len(names) else None) or f"arg{position}"
        if is_array(argument):
            views.append(view_of(argument, name, position))
            values.append(views[-1].address)
        else:
            values.append(0 if argument is None else word_for(argument, name))
    views += [view_of(array, f"reachable[{index}]", None) for index, array in enumerate(reachable)]
    # Any of these may hold a pointer to another argument.
    has_tables = bool(reachable) or any(view.element_bytes >= 8 and "float" not in view.dtype for view in views)
    call = Call(extents(grid, "grid"), extents(block, "block"), lds, values, views, has_tables)
    return gpu.launch(loaded, call, lambda: None)


def version_of(path: str | os.PathLike[str]) -> tuple[int, ...]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=64)
def load(
    gpu: Gpu, source: bytes | tuple[str, tuple[int, ...]], kernel: str, target: str | None
) -> tuple[_native.Kernel, list[str | None]]:
    loaded = gpu.emulator.load(source if isinstance(source, bytes) else source[0], kernel, target, [])
    return loaded, loaded.parameter_names


def extents(shape: Shape, what: str) -> Extents:
    sizes = list(shape) if isinstance(shape, Sequence) else [shape]
    if not (1 <= len(sizes) <= 3 and all(isinstance(size, numbers.Integral) and 0 < size < 2**32 for size in sizes)):
        raise ValueError(f"the {what} takes one to three counts from 1 to {2**32 - 1}, and not {shape!r}")
    x, y, z = [*map(int, sizes), 1, 1][:3]
    return x, y, z


def word_for(value: Any, name: str) -> str:
    """A number as the command line has it. One of numpy's has its type, and a tuple is a vector or a structure."""
    numpy = sys.modules.get("numpy")
    if isinstance(value, tuple) and value:
        return ",".join(word_for(member, name) for member in value)
    if numpy and isinstance(value, numpy.generic) and value.dtype.kind in "iuf":
        return f"{value.dtype.kind}{8 * value.itemsize}:{value.item()!r}"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, str) and value.startswith("lds[") and value.endswith("]"):
        return value
    raise TypeError(f"`{name}` cannot be {value!r}; pass an array, a tensor, a number, a tuple of numbers or None")
