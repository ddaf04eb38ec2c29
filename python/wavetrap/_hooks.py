"""Gives Triton and torch the emulated card, as soon as the program imports them."""

import importlib
import importlib.util
import re
import runpy
import sys
from pathlib import Path
from typing import Any

from wavetrap._card import Card
from wavetrap._gpu import session_gpu
from wavetrap._patches import Patches

OLDEST = {"triton": (3, 5), "torch": (2, 9)}
INSTALL_ADVICE = {
    "triton": "install it with `pip install triton`",
    "torch": "install it with `pip install torch`; a CPU build is enough",
}

# Only the last is in effect.
_stack: list["Installation"] = []


def has_rocm_torch() -> bool:
    """Reads that without importing torch."""
    spec = importlib.util.find_spec("torch")
    versions = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    return bool(versions and versions.is_file() and runpy.run_path(str(versions)).get("hip"))


class Installation:
    """The patches that make Triton and torch see one card."""

    def __init__(self, card: Card) -> None:
        self._card = card
        if _stack:
            _stack[-1]._patches.undo()
        _stack.append(self)
        try:
            self._apply()
        except BaseException:
            self.uninstall()
            raise

    def uninstall(self) -> None:
        """Brings back the earlier installation, if there was one."""
        was_in_effect = _stack[-1:] == [self]
        if self in _stack:
            _stack.remove(self)
        if was_in_effect:
            self._patches.undo()
            if _stack:
                _stack[-1]._apply()

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, *_: object) -> None:
        self.uninstall()

    def _apply(self) -> None:
        self._patches = Patches()
        for package in OLDEST:
            was_imported = bool(sys.modules.get(package))
            self._patches.after_import(package, lambda p=package, was=was_imported: self._adapt(p, was))  # type: ignore[misc]

    def _adapt(self, package: str, was_in_use: bool) -> None:
        version = sys.modules[package].__version__
        oldest = ".".join(map(str, OLDEST[package]))
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST[package]:
            raise RuntimeError(f"wavetrap needs {package} {oldest} or later, and this is {version}; upgrade it")
        try:
            importlib.import_module(f"wavetrap._{package}").adapt(self._patches, self._card, was_in_use)
        except (ImportError, AttributeError) as error:
            advice = "docs/python.md names the versions that are known to work"
            raise RuntimeError(f"wavetrap cannot work with {package} {version} ({error}); {advice}") from error


def is_installed_for_session() -> bool:
    return bool(_stack) and _stack[0]._card.gpu is session_gpu


def install_for_session() -> Installation | None:
    """A ROCm build of torch needs nothing from us: its kernels reach the session through HIP."""
    if has_rocm_torch():
        return None
    return Installation(Card(session_gpu, None, None, raises=False))


def advise_on_missing_packages() -> None:
    earlier = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        earlier(kind, error, trace)
        if isinstance(error, ModuleNotFoundError) and error.name in INSTALL_ADVICE:
            print(f"note: {sys.executable} lacks {error.name}; {INSTALL_ADVICE[error.name]}", file=sys.stderr)

    sys.excepthook = excepthook
