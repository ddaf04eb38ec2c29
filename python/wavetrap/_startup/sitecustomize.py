"""Each Python under `python -m wavetrap` runs this at its start, since this folder is on its PYTHONPATH."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path


def run_hidden_sitecustomize() -> None:
    own_folder = str(Path(__file__).parent)
    spec = importlib.machinery.PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != own_folder])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def join_session() -> None:
    from wavetrap import _gpu, _hooks

    if _gpu.is_in_session():
        _hooks.install_for_session()
        _hooks.advise_on_missing_packages()


run_hidden_sitecustomize()
# Another Python has no package, and so no GPU.
if importlib.util.find_spec("wavetrap"):
    join_session()
