"""The one reader of tests/defects: its cases, and how each is built. docs/testing.md describes their comments."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from suites.lib.builds import cached
from suites.lib.paths import CACHES, INCLUDE, ROOT
from suites.lib.toolchains import llvm_openmp

CASES = ROOT / "tests/defects"
CACHE = CACHES / "defects"
FLAGS = {
    "OpenCL": "-x cl -cl-std=CL1.2 -target amdgcn-amd-amdhsa -mcpu={target} -Xclang -finclude-default-header -Xclang "
    "-mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn-amd-amdhsa.bc -mllvm -amdgpu-internalize-symbols "
    "-include{include}/work_items.h",
    "HIP": "-x hip --offload-arch={target} --offload-device-only --no-gpu-bundle-output -nogpuinc "
    "-include{include}/hip_builtins.h",
    "OpenMP": "-fopenmp --offload-arch={target} -rdynamic -I{libomp}/clang/19/include -L{libomp} -lomptarget.devicertl "
    "-Wl,--disable-new-dtags,-rpath,{libomp}",
}
LANGUAGES = {".cl": "OpenCL", ".hip": "HIP", ".c": "OpenMP"}
FAMILIES = {"GCN": r"gfx(8..|90[026c])", "CDNA": r"gfx9(08|0a|4.|5.)", "RDNA": r"gfx1..."}
# Those that LLVM 19 has a device runtime for.
OPENMP_TARGETS = r"gfx(8..|90.|942|1[01]..)"
# What may follow a target's name, each after a `+`.
MODES = {"wave64": "-mwavefrontsize64", "cumode": "-mcumode", "tgsplit": "-mtgsplit"}


@dataclass(frozen=True)
class Case:
    source: Path
    kernel: str
    header: dict[str, str]
    lines: set[int]
    # The condition of the `#if` round it, if any.
    only_for: str

    def launch_words(self, is_mended: bool) -> list[str]:
        """The options and arguments of `wavetrap launch`. There are none for a whole program."""
        words = self.header.get("launch", "")
        return (self.header.get("mended", words) if is_mended else words).split()


@dataclass(frozen=True)
class Build:
    language: str
    # Such as gfx1100+wave64.
    target: str
    level: str

    def __str__(self) -> str:
        return f"{self.language} {self.target} -{self.level}"

    @property
    def processor(self) -> str:
        return self.target.split("+")[0]

    @property
    def family(self) -> str:
        return next(family for family, names in FAMILIES.items() if re.fullmatch(names, self.processor))

    def meets(self, condition: str) -> bool:
        """The condition of an `#if` lists targets, or leaves out a generation as `!__GFX8__` does."""
        if excluded := re.fullmatch(r"!__GFX(\d+)__", condition):
            return not re.fullmatch(f"gfx{excluded[1]}..", self.processor)
        return not condition or f"__{self.target}__" in condition

    def suits(self, case: Case) -> bool:
        return (
            self.meets(case.only_for)
            and self.level in case.header.get("levels", self.level)
            and self.language in case.header.get("languages", LANGUAGES[case.source.suffix])
            # There, LLVM 22's called functions read the apertures through a null pointer, which is rightly reported.
            and str(self) != "HIP gfx803 -O0"
            and (self.language != "OpenMP" or re.fullmatch(OPENMP_TARGETS, self.target) is not None)
            # clang 19 crashes on openmp.c at -O0.
            and (self.language, self.level) != ("OpenMP", "O0")
        )

    def code(self, source: Path, is_mended: bool) -> Path:
        """A code object, or for OpenMP a program."""
        compiler, libomp = ("clang-19", llvm_openmp()) if self.language == "OpenMP" else ("clang-22", None)
        flags = FLAGS[self.language].format(target=self.processor, include=INCLUDE, libomp=libomp).split()
        flags += [MODES[mode] for mode in self.target.split("+")[1:]]
        command = [compiler, *flags, str(source), "-nogpulib", "-g", "-w", f"-{self.level}"] + ["-DMENDED"] * is_mended
        inputs = [command, source.read_text(), (CASES / "defects.h").read_text()]
        name = f"{source.stem}-{self.language}-{self.target}-{self.level}"
        path = cached(CACHE, name, inputs, lambda path: subprocess.run([*command, "-o", path], check=True))
        # wavetrap distrusts source that is newer than its build, as it is after a checkout.
        os.utime(path)
        return path


def read_cases(source: Path) -> Iterator[Case]:
    header: dict[str, str] = {}
    common: dict[str, str] = {}
    lines: set[int] = set()
    only_for = ""
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if match := re.match(r"// (launch|mended|expect|levels|languages): (.*)", line):
            (common if number <= 2 else header)[match[1]] = match[2]
        elif line.startswith(("#if", "#endif")) and not header:
            only_for = line.partition(" ")[2]
        elif line.endswith("// here"):
            lines.add(number)
        if match := re.match(r'(?:kernel |extern "C" __global__ )?void (\w+)', line):
            kernel = match[1]
        if line == "}" and header:
            yield Case(source, kernel, common | header, lines, only_for)
            header = {}
            lines = set()


def sources() -> list[Path]:
    return sorted(path for path in CASES.iterdir() if path.suffix in LANGUAGES)
