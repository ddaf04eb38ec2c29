"""A launch's Python values as the compiled kernel takes them."""

import ctypes
import re
from typing import Any

from triton.runtime.jit import TensorWrapper

from wavetrap._triton.tensor_copies import descriptor_words
from wavetrap._views import View, class_if_imported, is_array, view_of

C_TYPES = {"fp16": "half", "bf16": "__bf16", "fp32": "float", "f32": "float", "fp64": "double"} | {
    f"{letter}{bits}": f"{sign}int{bits}_t" for letter, sign in [("i", ""), ("u", "u")] for bits in (8, 16, 32, 64)
}


def c_type(kind: str) -> str:
    return C_TYPES.get(kind.lstrip("*k"), "uint8_t") + "*" * kind.startswith("*")


def float_word(kind: str, value: float) -> str:
    """Rounds as Triton's own launcher does, which lets a large number become infinite."""
    if kind == "fp64":
        return f"f64:{value!r}"
    single = ctypes.c_float(value)
    if kind == "fp16":
        return f"f16:{value if abs(value) < 65520 else value * float('inf')!r}"
    bits = ctypes.c_uint32.from_buffer(single).value
    return f"u16:{bits >> 16}" if kind == "bf16" else f"u32:{bits}"


class Arguments:
    """What is not compiled into the kernel, with tuples and descriptors taken apart."""

    def __init__(self, tiles: list[dict[str, Any]], waves: int) -> None:
        # What the compiler says of each descriptor, where the chip has tensor copies.
        self.tiles = iter(tiles)
        self.waves = waves
        # The name of each, and Triton's name for its type.
        self.parameters: list[tuple[str, str]] = []
        self.values: list[int | str] = []
        self.views: list[View] = []
        # Those that may be the address of a tensor.
        self.wide_numbers: list[int] = []
        self.has_bare_pointers = False
        # Whether each of the views is of a torch tensor.
        self.are_tensors: list[bool] = []

    def add(self, name: str, kind: Any, value: Any) -> None:
        if isinstance(kind, tuple):
            for index, (part_kind, part) in enumerate(zip(kind, value, strict=True)):
                self.add(f"{name}_{index}", part_kind, part)
        elif kind.startswith("tensordesc"):
            self.add_descriptor(name, kind, value)
        elif kind != "constexpr":
            self.values.append(self.pointer(name, value) if kind[0] == "*" else self.number(kind, value))
            self.parameters.append((name, kind))

    def add_descriptor(self, name: str, kind: str, descriptor: Any) -> None:
        if tile := next(self.tiles, None):
            self.add_copy_descriptor(name, tile, descriptor)
            return
        flags = [descriptor.padding == "nan"] if hasattr(descriptor, "padding") else []
        flags += [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
        sizes = [*descriptor.shape, *descriptor.strides]
        rank = len(descriptor.shape)
        self.add(name, "*" + re.split(r"[<\[]", kind)[1], descriptor.base)
        self.add(
            name,
            ("i64",) * len(sizes) + ("u1",) * len(flags) + ("i32",) * rank + ("i64",) * rank,
            sizes + flags + sizes,
        )

    def add_copy_descriptor(self, name: str, tile: dict[str, Any], descriptor: Any) -> None:
        shape, strides = list(descriptor.shape), list(descriptor.strides)
        words = descriptor_words(self.pointer(name, descriptor.base), shape, strides, tile, self.waves)
        self.values.append(",".join(f"u32:{word}" for word in words))
        self.parameters.append((name, "u32"))
        self.add(name, ("i32",) * len(shape) + ("i64",) * len(strides), shape + strides)

    def pointer(self, name: str, value: Any) -> int:
        while isinstance(value, TensorWrapper):
            value = value.base
        if value is None:
            return 0
        if not is_array(value) and (isinstance(value, int) or hasattr(value, "data_ptr")):
            self.has_bare_pointers = True
            self.wide_numbers.append(value if isinstance(value, int) else value.data_ptr())
            return self.wide_numbers[-1]
        self.are_tensors.append(isinstance(value, class_if_imported("torch", "Tensor")))
        self.views.append(view_of(value, name, len(self.values)))
        return self.views[-1].address

    def number(self, kind: str, value: Any) -> str:
        if kind[0] in "fb":
            return float_word(kind, float(value))
        bits = max(int(kind[1:]), 8)
        number = int(value) % (1 << bits)
        if bits == 64:
            self.wide_numbers.append(number)
        return f"u{bits}:{number}"
