"""Runs and checks kernels for AMD GPUs with no GPU, on numpy arrays and torch tensors.

Most programs need no import: run them with `python -m wavetrap`, or with `pytest --wavetrap=gfx942`.
"""

from wavetrap._api import Installation, install, launch
from wavetrap._findings import Finding, Frame, LaunchError, Location, Related
from wavetrap._native import VERSION as __version__
from wavetrap._views import Array

__all__ = [
    "Array",
    "Finding",
    "Frame",
    "Installation",
    "LaunchError",
    "Location",
    "Related",
    "__version__",
    "install",
    "launch",
]
