"""The emulated GPU of this process, and one launch on it."""

import atexit
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from wavetrap import _native
from wavetrap._findings import Finding, LaunchError, finding_from
from wavetrap._views import View

SESSION_VARIABLE = "WAVETRAP_SOCKET"
# Their frames lie between the user's own calls, or above them all.
PLUMBING = {
    "wavetrap",
    "triton",
    "torch",
    "helion",
    "_pytest",
    "pytest",
    "pluggy",
    "xdist",
    "execnet",
    "runpy",
    "contextlib",
}
OUTERMOST = {"_pytest", "runpy", "threading"}

Extents = tuple[int, int, int]
# The configuration, and the file, line and function of each call.
Description = tuple[str | None, list[tuple[str, int, str]]]

# Each is told the findings of a launch in the session, and what went unchecked in it.
listeners: list[Callable[[list[Finding], list[str]], None]] = []


class Call(NamedTuple):
    grid: Extents
    block: Extents
    lds_bytes: int
    # Addresses, and numbers as `wavetrap launch` takes them.
    values: list[int | str]
    views: list[View]
    has_pointer_tables: bool


def is_in_session() -> bool:
    return SESSION_VARIABLE in os.environ


def callers() -> list[tuple[str, int, str]]:
    """The user's calls that have led here, innermost first."""
    calls: list[tuple[str, int, str]] = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__") or ""
        package = module.partition(".")[0]
        if package in OUTERMOST and calls:
            break
        if package not in PLUMBING and Path(frame.f_code.co_filename).suffix:
            calls.append((frame.f_code.co_filename, line or 0, frame.f_code.co_name))
    return calls


class Gpu:
    """With no options it joins the session, which shows and saves its findings."""

    def __init__(self, options: Sequence[str] | None) -> None:
        self.emulator = _native.Emulator(options)
        self.is_in_session = options is None
        self.process = os.getpid()

    def launch(self, kernel: _native.Kernel, call: Call, configuration: Callable[[], str | None]) -> list[Finding]:
        """Raises `LaunchError` unless all of the kernel ran and was checked."""
        if os.getpid() != self.process:
            _native.note_launch_after_fork()
            raise LaunchError("a forked process cannot use its parent's GPU; use the 'spawn' start method")
        # What the program has printed comes before what the kernel prints, and before its findings.
        if sys.stdout:
            sys.stdout.flush()
        reported, gaps, has_completed = self.emulator.launch(kernel, call, lambda: (configuration(), callers()))
        if has_completed and not reported and not gaps:
            return []
        findings = [finding_from(document, text) for document, text in reported]
        for listener in listeners if self.is_in_session else []:
            listener(findings, gaps)
        if not has_completed or gaps:
            outcome = "was not fully checked" if has_completed else "did not run to its end"
            details = "\n\n".join([*map(str, findings), *gaps])
            raise LaunchError(f"`{kernel.name}` {outcome} on {kernel.target}\n\n{details}".rstrip(), findings)
        return findings


_of_session: list[Gpu] = []


def session_gpu() -> Gpu:
    """Connects when it is first asked for, since most processes of a session never launch."""
    if not _of_session:
        _of_session.append(Gpu(None))
        atexit.register(leave_session)
        os.register_at_fork(after_in_child=_native.leave_after_fork)
    return _of_session[0]


def leave_session() -> None:
    while _of_session and _of_session[0].process == os.getpid():
        _of_session.pop().emulator.close()
