"""LLVM's disassembler, and a large code object to give it."""

import re
import subprocess
import sys
from pathlib import Path

from suites.lib.paths import CACHES


def libclc(target: str) -> Path:
    """All of Debian's OpenCL library as one code object. Compiling it takes two minutes, so it is kept."""
    path = CACHES / f"disasm/libclc-{target}.o"
    if not path.exists():
        print(f"compiling libclc for {target}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        flags = f"-target amdgcn-amd-amdhsa -mcpu={target} -nogpulib -O2 -Xclang -disable-llvm-passes -w -c"
        subprocess.run(["clang-22", *flags.split(), "/usr/lib/clc/amdgcn-amd-amdhsa.bc", "-o", path], check=True)
    return path


def objdump_command(path: Path, target: str, lanes: int) -> list[str]:
    true16 = ",+real-true16" if re.match(r"gfx1[12]", target) else ""
    return ["llvm-objdump-22", "-d", f"--mattr=+wavefrontsize{lanes}{true16}", str(path)]
