"""Arrays and tensors as the emulator takes them. This module imports neither numpy nor torch."""

import sys
from typing import Any, NamedTuple

from wavetrap import _storages


class View(NamedTuple):
    name: str
    # Its position among the kernel's arguments, unless only a pointer leads to it.
    argument: int | None
    address: int
    dtype: str
    element_bytes: int
    shape: tuple[int, ...]
    # In elements.
    strides: tuple[int, ...]
    # The addresses of the memory that it is a view of: the first, and the one after the last.
    storage: tuple[int, int]
    is_writable: bool
    may_be_unwritten: bool

    @property
    def size(self) -> int:
        """The bytes from its first element to its last."""
        last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.element_bytes if all(self.shape) else 0


class ElementType:
    """A numpy type that is hashed by name. Triton caches types by hash, which the 8-bit floats of ml_dtypes share."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.itemsize = dtype.itemsize
        self.is_floating_point = "float" in dtype.name

    def __str__(self) -> str:
        return str(self.dtype)

    def __hash__(self) -> int:
        return hash(str(self))

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) or bool(self.dtype == other)


class Array:
    """A numpy array with what Triton asks of a tensor. Arguments become one by themselves; a descriptor needs one."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.dtype = ElementType(array.dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "array"), name)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = value

    def data_ptr(self) -> int:
        return int(self.array.ctypes.data)

    def ptr_range(self) -> int:
        return extent_of(self.array)

    def element_size(self) -> int:
        return int(self.array.itemsize)

    def stride(self) -> tuple[int, ...]:
        return view_of_numpy(self.array, "an array", None).strides

    def zero_(self) -> None:
        self.array[...] = 0

    def clone(self) -> Any:
        return self.array.copy()

    def copy_(self, other: Any) -> None:
        self.array[...] = other


def extent_of(array: Any) -> int:
    """The bytes from its lowest element to its highest."""
    steps = zip(array.shape, array.strides, strict=True)
    return int(sum((length - 1) * abs(stride) for length, stride in steps) + array.itemsize) if array.size else 0


def storage_of_numpy(array: Any) -> tuple[int, int]:
    start = array.ctypes.data
    end = start + extent_of(array)
    base = array.base
    if not (isinstance(base, type(array)) and base.flags.forc and base.flags.writeable >= array.flags.writeable):
        return start, end
    return min(start, base.ctypes.data), max(end, base.ctypes.data + base.nbytes)


def class_if_imported(module: str, name: str) -> Any:
    """For `isinstance`. Nothing is of a class whose module has not been imported."""
    return getattr(sys.modules.get(module), name, ())


def is_array(value: Any) -> bool:
    return isinstance(value, (Array, class_if_imported("numpy", "ndarray"), class_if_imported("torch", "Tensor")))


def view_of(value: Any, name: str, argument: int | None) -> View:
    if isinstance(value, class_if_imported("torch", "Tensor")):
        return view_of_torch(value, name, argument)
    if is_array(value):
        return view_of_numpy(value.array if isinstance(value, Array) else value, name, argument)
    raise TypeError(f"`{name}` is a pointer; pass a tensor or a numpy array, and not {type(value).__name__}")


def view_of_numpy(array: Any, name: str, argument: int | None) -> View:
    size = array.itemsize
    if array.dtype.hasobject or not array.dtype.isnative or not size:
        raise TypeError(f"`{name}` has elements of {array.dtype}, which a kernel cannot read; convert it with `astype`")
    # Along an axis of one element, the stride means nothing.
    steps = [abs(stride) if length < 2 else stride for length, stride in zip(array.shape, array.strides, strict=True)]
    if any(step < 0 or step % size for step in steps):
        raise ValueError(f"`{name}` has strides that are negative or no whole elements; pass a copy")
    strides = tuple(step // size for step in steps)
    layout = str(array.dtype), size, array.shape, strides
    return View(name, argument, array.ctypes.data, *layout, storage_of_numpy(array), array.flags.writeable, False)


def view_of_torch(tensor: Any, name: str, argument: int | None) -> View:
    torch = sys.modules["torch"]
    # Without this it would claim to be on the card.
    with torch._C.DisableTorchFunction():
        if not tensor.is_cpu:
            raise ValueError(f"`{name}` is on the device '{tensor.device}'; move it with `.to('cuda')` or `.cpu()`")
        if tensor.layout != torch.strided or tensor.is_nested:
            raise TypeError(f"`{name}` is not a dense tensor; pass its values and its indices apart")
        storage = tensor.untyped_storage()
        start = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
        view = View(
            name,
            argument,
            tensor.data_ptr(),
            str(tensor.dtype).removeprefix("torch."),
            tensor.element_size(),
            tensor.shape,
            tensor.stride(),
            (start, start + storage.nbytes()),
            True,
            _storages.may_be_unwritten(storage),
        )
        # A storage can be resized under its tensors, and a subclass may have none.
        size = view.size
        if size and (not view.address or tensor.storage_offset() * view.element_bytes + size > storage.nbytes()):
            raise ValueError(f"`{name}` has no memory for its elements: its storage was freed, or it only wraps others")
        return view
