"""Runs an OpenCL kernel on PoCL, which compiles it for the host CPU."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from harness import ROOT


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
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    os.environ["POCL_CACHE_DIR"] = str(ROOT / "target/suites/pocl/pocl")
    import pyopencl as cl  # Slow to load, and not needed once the results are kept.

    platforms = [platform for platform in cl.get_platforms() if "Portable" in platform.name]
    if not platforms:
        sys.exit("PoCL was not found; `scripts/test --setup` installs it")
    context = cl.Context(platforms[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    after = {index: value.copy() for index, value in enumerate(values) if isinstance(value, np.ndarray) and value.ndim}
    copied = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = {index: cl.Buffer(context, copied, hostbuf=array) for index, array in after.items()}
    bound: list[Any] = [
        buffers.get(index) or (cl.LocalMemory(value) if isinstance(value, int) else value[()])
        for index, value in enumerate(values)
    ]
    items, block = tuple(shape[0]), tuple(shape[1]) if shape[1] else None
    cl.Kernel(cl.Program(context, source).build(flags), kernel)(queue, items, block, *bound)
    for index, buffer in buffers.items():
        cl.enqueue_copy(queue, after[index], buffer)
    return list(after.values())
