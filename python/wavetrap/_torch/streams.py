"""Streams and events. Each launch has ended when its call returns, so there is nothing to wait for."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import Any

from wavetrap._torch.tensors import CARD


class Event:
    def __init__(self, enable_timing: bool = False, *_: Any, **__: Any) -> None:
        self.time: float | None = None

    def record(self, stream: Any = None) -> None:
        self.time = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        """The emulator's own milliseconds, which say nothing about a card's."""
        if self.time is None or end_event.time is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        return 1000 * (end_event.time - self.time)

    def query(self) -> bool:
        return True

    def wait(self, stream: Any = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream:
    device = CARD
    device_index = 0
    handles = itertools.count()

    def __init__(self, device: Any = None, priority: int = 0, **_: Any) -> None:
        self.priority = priority
        self.cuda_stream = self.stream_id = next(Stream.handles)
        self.outer: list[Stream] = []

    def __enter__(self) -> "Stream":
        self.outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(self.outer.pop())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def synchronize(self) -> None:
        pass


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: Any = None, **_: Any) -> None:
        super().__init__()
        self.cuda_stream = stream_ptr


DEFAULT_STREAM = Stream()
_current = [DEFAULT_STREAM]


def default_stream(device: Any = None) -> Stream:
    return DEFAULT_STREAM


def current_stream(device: Any = None) -> Stream:
    return _current[0]


def set_stream(stream: Stream | None) -> None:
    _current[0] = stream or _current[0]


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    with stream or contextlib.nullcontext():
        yield
