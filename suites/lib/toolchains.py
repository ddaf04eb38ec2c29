"""HIP 6 and LLVM 19's OpenMP, which are too large for CI. They are fetched on first use."""

import functools
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path

from suites.lib.paths import CACHES, PROGRAMS

CLIENTS = CACHES / "clients"


def provided(make: Callable[[Path], object]) -> Callable[[], Path]:
    """Has `make` fill a folder of its name, unless an earlier run has."""
    lock = threading.Lock()

    @functools.wraps(make)
    def folder() -> Path:
        path = CLIENTS / make.__name__
        stamp = CLIENTS / f"{make.__name__}.done"
        with lock:
            if not stamp.exists():
                CLIENTS.mkdir(parents=True, exist_ok=True)
                make(path)
                stamp.touch()
        return path

    return folder


def install(folder: Path, *packages: str) -> None:
    subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages], check=True)


@provided
def rocm(folder: Path) -> None:
    install(folder, "hip-runtime-amd=6.3.3", "rocm-device-libs")


@provided
def rocm61(folder: Path) -> None:
    install(folder, "hip-runtime-amd=6.1.0")


@provided
def hip_headers(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=CLIENTS) as work:
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "triton==3.9.0"], cwd=work, check=True
        )
        with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if "amd/include/" in name])


@provided
def libomp(folder: Path) -> None:
    """Installing these would remove any other version's."""
    with tempfile.TemporaryDirectory(dir=CLIENTS) as work:
        subprocess.run(["apt-get", "-qq", "download", "libomp-19-dev", "libomp5-19"], cwd=work, check=True)
        for package in Path(work).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, folder], check=True)


def llvm_openmp() -> Path:
    """The folder of LLVM 19's libraries."""
    return libomp() / "usr/lib/llvm-19/lib"


def is_stale(program: Path, source: Path) -> bool:
    return not program.exists() or program.stat().st_mtime < source.stat().st_mtime


def built(name: str, source: str, command: list[str], libraries: list[str]) -> Path:
    """A program of tests/programs."""
    program = CLIENTS / name
    if is_stale(program, PROGRAMS / source):
        subprocess.run([*command, "-O2", "-g", "-w", PROGRAMS / source, *libraries, "-o", program], check=True)
    return program


def hip6_compiler(targets: list[str]) -> tuple[list[str], list[str]]:
    """The command, and the libraries that follow the source."""
    prefix = rocm()
    command = ["clang++-22", f"--offload-arch={','.join(targets)}", f"--hip-path={prefix}", "--hip-version=6.3.0"]
    command += [f"--rocm-device-lib-path={prefix}/lib/amdgcn/bitcode", f"-I{hip_headers()}/triton/backends/amd/include"]
    return command, [f"-L{prefix}/lib", "-lamdhip64", f"-Wl,-rpath,{prefix}/lib"]


def llvm_compiler(compiler: str, target: str) -> tuple[list[str], list[str]]:
    """The command, and the libraries that follow the source."""
    folder = llvm_openmp()
    command = [compiler, "-fopenmp", f"--offload-arch={target}", "-nogpulib", "-fno-math-errno"]
    libraries = [f"-L{folder}", "-lomptarget.devicertl", "-lm", f"-Wl,--disable-new-dtags,-rpath,{folder}"]
    return [*command, f"-I{folder}/clang/19/include"], libraries
