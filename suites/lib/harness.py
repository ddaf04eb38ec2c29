"""What the suites that run kernels share: their options, launches, verdicts, and a record of the opcodes that passed.

With `--record`, each launch is profiled, and the mnemonics that ran in passing cases are added to tests/confirmed.
docs/coverage.md is generated from those files. Each verdict goes into a journal at once, from which `--resume` takes
those that the same binary has already given. A suite fails unless known_failures/NAME.txt gives
the cause of each wrong case.
"""

import functools
import hashlib
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import TypeVar

import numpy as np

from suites.lib.builds import CLANG, HEADER, cached, compiler_version, for_gpu
from suites.lib.options import Parser, is_chosen
from suites.lib.paths import CACHES, KNOWN_FAILURES, ROOT
from suites.lib.processes import Failure, output_of

# The options of a small launch whose results alone matter.
UNCHECKED = ["--check", "none", "--threads", "1"]
Job = TypeVar("Job")
Result = TypeVar("Result")
# What is wrong with a case, if anything, and the mnemonics that it ran.
Verdict = tuple[object, set[str]]


def confirmed(target: str = "") -> set[str]:
    """What the records hold for a target, or for all. Agreement with the pseudocode does not count."""
    records = [path.read_text() for path in (ROOT / "tests/confirmed").iterdir() if path.stem != "pseudocode"]
    lines = [line.split() for record in records for line in record.splitlines()]
    return {name for own, *names in lines if target in ("", own) for name in names}


def mnemonics_in(instruction: str) -> list[str]:
    """Without the names of encodings. A VOPD pair has two."""
    return [re.sub(r"(_e32|_e64|_dpp|_sdwa)+$", "", half.split()[0]) for half in instruction.split("::")]


def executed(statistics: Path) -> set[str]:
    kernels = json.loads(statistics.read_text())["kernels"]
    listed = [each for kernel in kernels for function in kernel["functions"] for each in function["instructions"]]
    ran = [each["text"] for each in listed if (each.get("counts") or {}).get("executions")]
    return {mnemonic for text in ran for mnemonic in mnemonics_in(text)}


class Suite:
    def __init__(self, name: str, parser: Parser, targets: str | None = None, uses_binary: bool = True) -> None:
        """A suite that uses no binary tests the installed Python package."""
        if uses_binary:
            parser.add_binary()
            parser.add_argument("--resume", action="store_true", help="skip the cases that this binary has already run")
        parser.add_argument("--record", action="store_true", help="add the opcodes that passed to tests/confirmed")
        parser.add_argument("--engine", default="auto", help="as for `launch`; `eager` compiles all code at once")
        parser.add_jobs()
        parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for one launch")
        if targets:
            parser.add_list("--targets", targets)
        self.options = parser.parse()
        if uses_binary and not getattr(self.options, "prepare", False):
            self.options.binary = parser.executable(self.options.binary)
        self.name = name
        self.cache = CACHES / name
        self.confirmed: dict[str, set[str]] = defaultdict(set)
        self.passed = 0
        self.failures: list[tuple[str, str]] = []
        self.lock = Lock()

    def in_parallel(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        with ThreadPoolExecutor(self.options.jobs) as pool:
            return list(pool.map(work, jobs))

    def build(self, command: Sequence[str], source: str) -> Path:
        """Runs a compiler on text."""
        inputs = [*command, source, HEADER.read_text(), compiler_version()]
        return cached(self.cache, "out", inputs, lambda path: output_of([*command, "-", "-o", path], source))

    def bitcode(self, source: str, flags: Sequence[str]) -> Path:
        """OpenCL C with the built-in functions that it calls, not yet optimised, and so good for every target."""
        unoptimised = ["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
        return self.build([*CLANG.split(), f"-include{HEADER}", *flags, *unoptimised, "-x", "cl"], source)

    def code_object(self, bitcode: Path, target: str, flags: Sequence[str]) -> Path:
        command = [*for_gpu(target), "-mllvm", "-amdgpu-internalize-symbols", *flags, "-x", "ir"]
        return cached(
            self.cache, "out", [*command, bitcode.name], lambda path: output_of([*command, bitcode, "-o", path])
        )

    def assemble(self, body: str, target: str, lanes: int, directives: str = "") -> Path:
        """A kernel `test` with 256 VGPRs, 64 KiB of LDS and one pointer, in the assembler's default float mode."""
        is_rdna = not target.startswith("gfx9")
        is_unified = target in ("gfx90a", "gfx942", "gfx950")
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
        wave = ["-mwavefrontsize64"] * (is_rdna and lanes == 64)
        wave += ["-Xclangas=-target-feature", "-Xclangas=+real-true16"] * bool(re.search(r"v\d+\.[lh]\b", body))
        return self.build([*for_gpu(target), "-x", "assembler", *wave], source)

    def launch(
        self,
        code: Path,
        kernel: str,
        options: Sequence[str],
        arguments: Sequence[np.ndarray | str],
        keep: Path | None = None,
        images: Mapping[int, str] | None = None,
    ) -> tuple[list[np.ndarray], set[str]]:
        """Gives the arrays among the arguments as the kernel left them, and the mnemonics to record.

        With `keep`, the arrays stay in that folder, and the command is printed. `images` has the options of the arrays
        that are images, by their position.
        """
        with tempfile.TemporaryDirectory() as folder:
            command = [self.options.binary, "launch", "--engine", self.options.engine, *options]
            command += [*self.profiling(Path(folder)), str(code), kernel]
            paths = []
            for index, argument in enumerate(arguments):
                if isinstance(argument, np.ndarray):
                    stem = Path(keep or folder, f"{kernel}-{index}")
                    paths.append(f"{stem}-out.npy")
                    np.save(f"{stem}.npy", argument)
                    image = f"{images[index]}=" if images and index in images else ""
                    argument = f"{image}{stem}.npy:{paths[-1]}"
                command.append(argument)
            if keep:
                print(*command)
            output_of(command, timeout=self.options.timeout)
            return [np.load(path) for path in paths], self.profiled(Path(folder))

    def small_launch(self) -> list[str]:
        """The options of such a launch in a suite that has `--check`."""
        return ["--check", self.options.check, "--threads", "1"]

    def profiling(self, folder: Path) -> list[str]:
        return ["--profile", "--stats", str(folder / "profile-%p.json")] * self.options.record

    def profiled(self, folder: Path) -> set[str]:
        return set().union(*map(executed, folder.glob("profile-*.json")))

    @functools.cached_property
    def journal(self) -> Path:
        binary = hashlib.sha256(Path(self.options.binary).read_bytes()).hexdigest()[:12]
        self.cache.mkdir(parents=True, exist_ok=True)
        return self.cache / f"{binary}{'-recorded' * self.options.record}.journal"

    @functools.cached_property
    def earlier(self) -> dict[str, Verdict]:
        text = self.journal.read_text() if self.options.resume and self.journal.exists() else ""
        # A run that was killed may have left part of a line.
        entries = (json.loads(line) for line in text.splitlines() if re.fullmatch(r'\["\w+", .*\]\]', line))
        return {key: (failure, set(mnemonics)) for key, failure, mnemonics in entries}

    def attempt(self, case: str, target: str, inputs: object, run: Callable[[], Verdict]) -> str:
        """Runs and judges a case, and gives what is wrong. `inputs` is whatever else its verdict depends on."""
        key = hashlib.sha256(repr([case, target, inputs]).encode()).hexdigest()[:16]
        if key in self.earlier:
            failure, mnemonics = self.earlier[key]
        else:
            try:
                failure, mnemonics = run()
            except Failure as error:
                failure = error
                mnemonics = set()
            with self.lock, self.journal.open("a") as journal:
                journal.write("\n" + json.dumps([key, str(failure or ""), sorted(mnemonics)]))
        self.judge(case, target, failure, mnemonics)
        return str(failure or "")

    def judge(self, case: str, target: str, failure: object, mnemonics: set[str]) -> None:
        with self.lock:
            if failure:
                self.failures.append((case, target))
                print(f"{case} {target}: {failure}", flush=True)
            else:
                self.passed += 1
                self.confirmed[target.partition(":")[0]] |= mnemonics

    def finish(self, note: str = "") -> int:
        if self.options.record:
            path = ROOT / "tests/confirmed" / f"{self.name}.txt"
            for target, *names in map(str.split, path.read_text().splitlines() if path.exists() else []):
                self.confirmed[target] |= set(names)
            path.parent.mkdir(exist_ok=True)
            path.write_text("".join(f"{t} {' '.join(sorted(n))}\n" for t, n in sorted(self.confirmed.items())))
        unexplained = [case for case, target in self.failures if not self.is_explained(case, target)]
        if explained := len(self.failures) - len(unexplained):
            note = f" ({explained} of them explained in known_failures/{self.name}.txt){note}"
        print(f"{len(self.failures)} wrong of {self.passed + len(self.failures)} cases{note}")
        return int(bool(unexplained) or self.passed == 0)

    def is_explained(self, case: str, target: str) -> bool:
        """A pattern may end with a target."""
        path = KNOWN_FAILURES / f"{self.name}.txt"
        patterns = re.findall(r"^[^#\s].*", path.read_text() if path.exists() else "", re.MULTILINE)
        return is_chosen(patterns, case, f"{case} {target}")
