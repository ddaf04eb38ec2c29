"""Finds the tensors that a kernel can reach through numbers and tables of `data_ptr()` values."""

import contextlib
import ctypes
import gc
import itertools
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

from wavetrap._views import View, class_if_imported, view_of


def instances(objects: list[Any], classes: Any) -> list[Any]:
    """A process has millions of objects, so the loop over them is left to C."""
    matching = {kind for kind in set(map(type, objects)) if issubclass(kind, classes)}
    return list(itertools.compress(objects, map(matching.__contains__, map(type, objects))))


def tensors_of_the_process(with_arrays: bool) -> Iterator[tuple[View, Any]]:
    """Every tensor, and every array that a variable or a container holds. Arrays take far longer to find."""
    classes = (np.ndarray, class_if_imported("torch", "Tensor"))
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    objects = gc.get_objects()
    objects += [value for frame in frames for value in frame.f_locals.values()]
    while objects:
        for tensor in instances(objects, classes):
            # A reversed array, a sparse tensor or one on another device has no such bytes.
            with contextlib.suppress(ValueError, TypeError, RuntimeError):
                yield view_of(tensor, "pointee", None), tensor
        # The collector lists neither arrays nor the tuples and dictionaries that hold nothing else.
        untracked = list(itertools.filterfalse(gc.is_tracked, gc.get_referents(*objects))) if with_arrays else []
        objects = list({id(each): each for each in instances(untracked, (np.ndarray, tuple, dict))}.values())


def words_of(view: View) -> list[np.ndarray]:
    """Empty unless it can hold pointers."""
    if not view.dtype.endswith("int64") or not view.size:
        return []
    return [np.ctypeslib.as_array((ctypes.c_uint64 * (view.size // 8)).from_address(view.address))]


def layout_of(view: View) -> tuple[Any, ...]:
    return view.address, view.element_bytes, view.shape, view.strides


def reached_from(views: list[View], numbers: list[int], with_arrays: bool) -> list[tuple[View, Any]]:
    """The tensors into which the numbers point, and the words of any int64 tensor on the way."""
    candidates = {layout_of(view): (view, tensor) for view, tensor in tensors_of_the_process(with_arrays)}
    for view in views:
        candidates.pop(layout_of(view), None)
    found = []
    unread = [np.array(numbers, np.uint64)] + [words for view in views for words in words_of(view)]
    while unread:
        words = np.unique(unread.pop())
        for key, (view, _) in list(candidates.items()):
            first, after_last = words.searchsorted(np.array([view.address, view.address + view.size], np.uint64))
            if first < after_last:
                found.append(candidates.pop(key))
                unread += words_of(view)
    return found
