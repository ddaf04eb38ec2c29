"""Changes to other packages that can be undone, and that wait until the package is imported."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._undoing = contextlib.ExitStack()
        self._awaited: dict[str, Callable[[], None]] = {}
        sys.meta_path.insert(0, self)
        self.on_undo(lambda: sys.meta_path.remove(self))

    def set(self, owner: Any, name: str, value: Any) -> None:
        old = vars(owner).get(name, ABSENT)
        setattr(owner, name, value)
        self.on_undo(lambda: delattr(owner, name) if old is ABSENT else setattr(owner, name, old))

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """`around` gets the old function, and then the arguments."""
        old = getattr(owner, name)

        @functools.wraps(old)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            return around(old, *arguments, **keywords)

        self.set(owner, name, wrapper)

    def set_variable(self, name: str, value: str) -> None:
        old = os.environ.get(name)
        os.environ[name] = value
        self.on_undo(lambda: os.environ.pop(name, None) if old is None else os.environ.update({name: old}))

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undoing.callback(action)

    def undo(self) -> None:
        self._awaited.clear()
        self._undoing.close()

    def after_import(self, module: str, action: Callable[[], None]) -> None:
        if sys.modules.get(module):
            action()
        else:
            self._awaited[module] = action

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Python asks this of each entry in `sys.meta_path`."""
        if name not in self._awaited:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            spec.loader = Announcer(spec.loader, lambda: self._awaited.pop(name, lambda: None)())  # type: ignore[assignment]
        return spec


class Announcer:
    """Stands in for a module's loader, and says when the module has run."""

    def __init__(self, loader: Any, announce: Callable[[], None]) -> None:
        self._loader = loader
        self._announce = announce

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._announce()
