"""What Triton calls to launch one compiled kernel."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton.runtime.cache import get_cache_manager

from wavetrap import _native
from wavetrap._card import Card
from wavetrap._findings import LaunchError
from wavetrap._gpu import Call
from wavetrap._triton.arguments import Arguments, c_type

# Triton adds pointers of its own, as many of these as its version has.
SCRATCH_ARGUMENTS = ["global_scratch", "profile_scratch"]
POINTER_MARKS = ["tt.int_to_ptr", "!tt.ptr<!tt.ptr"]


@dataclass
class Function:
    card: Card
    name: str
    code: bytes
    parameter_count: int
    # It is loaded at its first launch, when its parameters' names are known.
    kernel: _native.Kernel | None = None


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.source = source
        self.metadata = metadata
        # A program is a cluster of this many work-groups.
        self.cluster: int = getattr(metadata, "num_ctas", 1)
        self.signature = [
            (key if isinstance(key, str) else f"arg{key}", kind) for key, kind in source.signature.items()
        ]

    def __call__(self, x: int, y: int, z: int, stream: int, function: Function, *rest: Any) -> None:
        _, launch_metadata, enter_hook, exit_hook, *values = rest
        if enter_hook is not None:
            enter_hook(launch_metadata)
        if min(x, y, z) > 0:
            self.launch((int(x) * self.cluster, int(y), int(z)), function, values)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def launch(self, grid: tuple[int, int, int], function: Function, values: list[Any]) -> None:
        metadata = self.metadata
        card = function.card
        gpu = card.gpu()
        arguments = Arguments(getattr(metadata, "tensordesc_meta", None) or [], metadata.num_warps)
        for (name, kind), value in zip(self.signature, values, strict=True):
            arguments.add(name, kind, value)
        # To a program that launches on tensors alone, arrays are the host's memory.
        with_arrays = set(arguments.are_tensors) != {True}
        # Views have only addresses, so this holds what they are of until the launch is over.
        held = []
        for name in SCRATCH_ARGUMENTS[: function.parameter_count - len(arguments.values)]:
            held.append(zeros((getattr(metadata, f"{name}_size", 0) or 0) * math.prod(grid)))
            arguments.add(name, "*u8", held[-1])
        has_pointer_tables = arguments.has_bare_pointers or self.makes_pointers
        if has_pointer_tables:
            from wavetrap._triton.pointer_tables import reached_from

            for view, tensor in reached_from(arguments.views, arguments.wide_numbers, with_arrays):
                arguments.views.append(view)
                held.append(tensor)
        if function.kernel is None:
            parameters = [(name, c_type(kind)) for name, kind in arguments.parameters]
            cluster = (self.cluster, 1, 1) if self.cluster > 1 else None
            function.kernel = gpu.emulator.load(function.code, function.name, None, parameters, cluster)
            gpu.emulator.name_configuration(function.kernel, self.configuration())
        block = (metadata.num_warps * metadata.target.warp_size, 1, 1)
        call = Call(grid, block, metadata.shared, arguments.values, arguments.views, has_pointer_tables)
        findings = gpu.launch(function.kernel, call, self.configuration)
        if findings and card.raises:
            details = "\n\n".join(map(str, findings))
            raise LaunchError(f"`{function.name}` has findings on {card.arch}\n\n{details}", findings)

    @functools.cached_property
    def makes_pointers(self) -> bool:
        """Whether the kernel loads pointers or makes them from numbers, as a grouped matrix product does."""
        path = get_cache_manager(self.metadata.hash).get_file(f"{self.metadata.name[:150]}.ttgir")
        if path is None:
            return True
        text = Path(path).read_text()
        return any(mark in text for mark in POINTER_MARKS)

    def configuration(self) -> str:
        """Tells which of an autotuner's configurations this is."""
        constants = getattr(self.source, "constants", {})
        named = {self.source.fn.arg_names[path[0]]: value for path, value in constants.items() if len(path) == 1}
        named |= {"num_warps": self.metadata.num_warps, "num_stages": self.metadata.num_stages}
        return ", ".join(f"{name}={getattr(value, 'value', value)}" for name, value in named.items())


def zeros(size: int) -> Any:
    if not size:
        return None
    import numpy

    return numpy.zeros(size, numpy.uint8)
