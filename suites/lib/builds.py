"""Compiling for the GPU, and keeping what was built."""

import functools
import hashlib
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from suites.lib.paths import INCLUDE
from suites.lib.processes import output_of

HEADER = INCLUDE / "work_items.h"
DEVICE_LIBRARY = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"
# OpenCL C with libclc's built-in functions.
CLANG = (
    "clang-22 -cl-std=CL1.2 -target amdgcn-amd-amdhsa -nogpulib -g -w -Xclang -finclude-default-header "
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn-amd-amdhsa.bc -mllvm -amdgpu-internalize-symbols"
)


def cached(folder: Path, name: str, inputs: Sequence[object], make: Callable[[Path], object]) -> Path:
    """Has `make` write a file or a folder, unless it has done so for the same inputs."""
    path = folder / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}-{name}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            make(Path(scratch) / name)
            (Path(scratch) / name).replace(path)
    return path


@functools.cache
def compiler_version() -> str:
    return output_of(["clang-22", "--version"])


def for_gpu(target: str) -> list[str]:
    return ["clang-22", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib"]


def image_library(target: str) -> list[str]:
    """The flags that add OpenCL's image functions from AMD's device library, since libclc has none for these chips."""
    # The functions tell only these versions apart.
    version = "803" if target.startswith("gfx8") else "90a" if target == "gfx90a" else "900"
    paths = [f"{DEVICE_LIBRARY}/{name}.bc" for name in ("opencl", "ockl", f"oclc_isa_version_{version}")]
    return [word for path in paths for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", path)]


def compile_opencl(source: Path, target: str, output: str | Path) -> None:
    subprocess.run([*CLANG.split(), "-O2", f"-mcpu={target}", f"-include{HEADER}", source, "-o", output], check=True)
