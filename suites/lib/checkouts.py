"""Importing Python code that is in no installed package."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType


def import_from(folder: Path, name: str) -> ModuleType:
    """Imports one top-level module or package of a folder. From then on, a plain `import` finds it too."""
    spec = PathFinder.find_spec(name, [str(folder.resolve())])
    if spec is None:
        sys.exit(f"{folder} has no Python module `{name}`")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    if spec.loader:
        spec.loader.exec_module(module)
    return module


def import_tinygrad(checkout: Path) -> None:
    """Its tests import each other as `test`, which must hide the standard library's package of that name."""
    for package in ("tinygrad", "extra", "test"):
        import_from(checkout, package)
