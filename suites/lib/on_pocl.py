"""Runs an OpenCL kernel on PoCL, which compiles it for the host CPU."""

import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from suites.lib.paths import CACHES


@functools.cache
def pocl() -> tuple[Any, Any, Any]:
    """pyopencl, a context and a queue."""
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    os.environ["POCL_CACHE_DIR"] = str(CACHES / "pocl/pocl")
    import pyopencl as cl  # Slow to load, and not needed once the results are kept.

    platforms = [platform for platform in cl.get_platforms() if "Portable" in platform.name]
    if not platforms:
        sys.exit("PoCL was not found; `scripts/test --setup` installs it")
    context = cl.Context(platforms[0].get_devices()[:1])
    return cl, context, cl.CommandQueue(context)


def run_on_pocl(
    source: str,
    flags: str,
    kernel: str,
    shape: tuple[Sequence[int], Sequence[int] | None],
    values: Sequence[np.ndarray | int],
) -> list[np.ndarray]:
    """Gives the buffers as the kernel left them.

    `shape` is the work-items in all, and in a group. A value is a buffer, an array with no axes, or bytes of LDS.
    """
    cl, context, queue = pocl()
    after = {index: value.copy() for index, value in enumerate(values) if isinstance(value, np.ndarray) and value.ndim}
    copied = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = {index: cl.Buffer(context, copied, hostbuf=array) for index, array in after.items()}
    bound: list[Any] = [
        buffers.get(index) or (cl.LocalMemory(value) if isinstance(value, int) else value[()])
        for index, value in enumerate(values)
    ]
    items = tuple(shape[0])
    block = tuple(shape[1]) if shape[1] else None
    cl.Kernel(cl.Program(context, source).build(flags), kernel)(queue, items, block, *bound)
    for index, buffer in buffers.items():
        cl.enqueue_copy(queue, after[index], buffer)
    return list(after.values())


@functools.cache
def image_kernel(action: str, kind: str) -> Any:
    cl, context, _ = pocl()
    vector, function = {"f": ("float4", "imagef"), "i": ("int4", "imagei"), "u": ("uint4", "imageui")}[kind]
    pixel = "(int2)(get_global_id(0), 0)"
    value = "values[get_global_id(0)]"
    body = (
        f"{value} = read_{function}(image, {pixel})"
        if action == "read"
        else f"write_{function}(image, {pixel}, {value})"
    )
    source = f"kernel void move({action}_only image2d_t image, global {vector} *values) {{ {body}; }}"
    return cl.Kernel(cl.Program(context, source).build(), "move")


def through_image(channel: str, action: str, given: np.ndarray, result: np.dtype) -> np.ndarray:
    """Converts components by reading them from an image of this channel type, or by writing them to one."""
    cl, context, queue = pocl()
    converted = np.zeros(given.size, result)
    pixels = given.size // 4
    raw, wide = (given, converted) if action == "read" else (converted, given)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    form = cl.ImageFormat(cl.channel_order.RGBA, getattr(cl.channel_type, channel))
    image = cl.create_image(context, flags, form, (pixels, 1), hostbuf=raw)
    buffer = cl.Buffer(context, flags, hostbuf=wide)
    image_kernel(action, wide.dtype.kind)(queue, (pixels,), (1,), image, buffer)
    if action == "read":
        cl.enqueue_copy(queue, converted, buffer)
    else:
        cl.enqueue_copy(queue, converted, image, origin=(0, 0), region=(pixels, 1))
    return converted
