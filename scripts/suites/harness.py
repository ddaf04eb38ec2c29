"""What the suites that run kernels share: their options, a cache of builds, and a record of the opcodes that passed.

With `--record`, each launch is profiled, and the mnemonics that ran in passing cases are added to tests/confirmed.
docs/coverage.md is generated from those files.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
HEADER = ROOT / "crates/testkit/include/work_items.h"
CLANG = (
    "clang-22 -cl-std=CL1.2 -target amdgcn-amd-amdhsa -nogpulib -g -w -Xclang -finclude-default-header "
    "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn-amd-amdhsa.bc -mllvm -amdgpu-internalize-symbols"
)


class Failure(Exception):
    """A case could not be built or run."""


def words(text: str) -> list[str]:
    return text.split(",")


def cached(folder: Path, name: str, inputs: Sequence[object], make: Callable[[Path], object]) -> Path:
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


def output_of(command: Sequence[str | Path], text: str = "", timeout: float = 300) -> str:
    try:
        run = subprocess.run(command, input=text, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise Failure(f"{command[0]} did not end in {timeout} s") from None
    if run.returncode:
        raise Failure(f"exit status {run.returncode}: " + " | ".join((run.stderr + run.stdout).splitlines()[:4]))
    return run.stdout


def executed(statistics: Path) -> set[str]:
    kernels = json.loads(statistics.read_text())["kernels"]
    listed = [each for kernel in kernels for function in kernel["functions"] for each in function["instructions"]]
    ran = [each["text"] for each in listed if (each.get("counts") or {}).get("executions")]
    return {re.sub(r"(_e32|_e64|_dpp|_sdwa)+$", "", half.split()[0]) for text in ran for half in text.split("::")}


class Suite:
    def __init__(self, name: str, parser: argparse.ArgumentParser, targets: str | None = None) -> None:
        parser.add_argument("--binary", default=str(ROOT / "target/release/wavetrap"))
        parser.add_argument("--record", action="store_true", help="add the opcodes that passed to tests/confirmed")
        if targets:
            parser.add_argument("--targets", type=words, default=words(targets), help=f"default: {targets}")
        self.options = parser.parse_args()
        if not os.access(self.options.binary, os.X_OK):
            parser.error(f"{self.options.binary} is missing; run `cargo build --release`, or give --binary")
        self.name, self.cache = name, ROOT / "target/suites" / name
        self.confirmed: dict[str, set[str]] = defaultdict(set)
        self.passed = self.failed = 0

    def build(self, command: Sequence[str], source: str) -> Path:
        """Runs a compiler on text."""
        inputs = [*command, source, HEADER.read_text(), compiler_version()]
        return cached(self.cache, "out", inputs, lambda path: output_of([*command, "-", "-o", path], source))

    def opencl(self, source: str, target: str, flags: Sequence[str]) -> Path:
        return self.build([*CLANG.split(), f"-mcpu={target}", f"-include{HEADER}", *flags, "-x", "cl"], source)

    def assemble(self, body: str, target: str, lanes: int, directives: str = "") -> Path:
        """A kernel `test` with 256 VGPRs, 64 KiB of LDS and one pointer, in the assembler's default float mode."""
        is_rdna, is_unified = not target.startswith("gfx9"), target in ("gfx90a", "gfx942", "gfx950")
        source = f"""
            .text
            .globl test
            .p2align 8
            .type test,@function
            test:
            {body}
            s_endpgm
            .size test, .-test
            .rodata
            .p2align 6
            .amdhsa_kernel test
            .amdhsa_next_free_vgpr 256
            .amdhsa_next_free_sgpr 96
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_group_segment_fixed_size 65536
            {f".amdhsa_wavefront_size32 {int(lanes == 32)}" * is_rdna}
            {".amdhsa_accum_offset 256" * is_unified}
            {directives}
            .end_amdhsa_kernel
            .amdgpu_metadata
            amdhsa.version: [1, 2]
            amdhsa.kernels: [{{.name: test, .symbol: test.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
              .group_segment_fixed_size: 65536, .private_segment_fixed_size: 0, .wavefront_size: {lanes},
              .sgpr_count: 96, .vgpr_count: 256, .max_flat_workgroup_size: 1024,
              .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}}]}}]
            .end_amdgpu_metadata
        """.replace("\n            ", "\n")
        flags = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-x", "assembler"]
        return self.build(["clang-22", *flags, *["-mwavefrontsize64"] * (is_rdna and lanes == 64)], source)

    def launch(
        self, code: Path, kernel: str, options: Sequence[str], arguments: Sequence[np.ndarray | str]
    ) -> tuple[list[np.ndarray], set[str]]:
        """Gives the arrays among the arguments as the kernel left them, and the mnemonics to record."""
        with tempfile.TemporaryDirectory() as folder:
            command = [self.options.binary, "launch", "--threads", "1", *options, *self.profiling(Path(folder))]
            command += [str(code), kernel]
            paths = []
            for index, argument in enumerate(arguments):
                if isinstance(argument, np.ndarray):
                    paths.append(Path(folder, f"{index}-out.npy"))
                    np.save(f"{folder}/{index}.npy", argument)
                    argument = f"{folder}/{index}.npy:{paths[-1]}"
                command.append(argument)
            output_of(command, timeout=60)
            return [np.load(path) for path in paths], self.profiled(Path(folder))

    def profiling(self, folder: Path) -> list[str]:
        return ["--profile", "--stats", str(folder / "profile-%p.json")] * self.options.record

    def profiled(self, folder: Path) -> set[str]:
        return set().union(*map(executed, folder.glob("profile-*.json")))

    def judge(self, case: str, target: str, failure: object, mnemonics: set[str]) -> None:
        if failure:
            self.failed += 1
            print(f"{case} {target}: {failure}", flush=True)
        else:
            self.passed += 1
            self.confirmed[target] |= mnemonics

    def finish(self, note: str = "") -> int:
        if self.options.record:
            path = ROOT / "tests/confirmed" / f"{self.name}.txt"
            for target, *names in map(str.split, path.read_text().splitlines() if path.exists() else []):
                self.confirmed[target] |= set(names)
            path.parent.mkdir(exist_ok=True)
            path.write_text("".join(f"{t} {' '.join(sorted(n))}\n" for t, n in sorted(self.confirmed.items())))
        print(f"{self.failed} wrong of {self.passed + self.failed} cases{note}")
        return int(self.failed > 0 or self.passed == 0)
