"""Run the debugger's transcripts with HIP 6.3.3 and LLVM 19, which are too large for CI.

GCC 12 has no RDNA target, so this is where OpenMP is debugged on one. The clients come as for the `clients` suite.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from suites.lib.options import Parser
from suites.lib.paths import CACHES, ROOT
from suites.lib.toolchains import hip6_compiler, is_stale, llvm_compiler

SOURCES = ROOT / "tests/debugger"
CACHE = CACHES / "debugger-clients"
PROMPT = "(wavetrap) "

# The target, the program, and the transcript.
Case = tuple[str, Path, Path]


def unoptimised(name: str, source: Path, command: list[str], libraries: list[str]) -> Path:
    program = CACHE / name
    if is_stale(program, source):
        unlinked = program.with_suffix(".o")
        subprocess.run([*command, "-O0", "-g", "-w", "-c", source, "-o", unlinked], check=True)
        # LLVM 19 crashes when it links device code at -O0. The functions stay unoptimised all the same.
        subprocess.run([*command, "-O2", "-g", "-w", unlinked, *libraries, "-o", program], check=True)
    return program


def hip6() -> Iterator[Case]:
    targets = ["gfx942", "gfx1100", "gfx1201"]
    command, libraries = hip6_compiler(targets)
    # These headers lack hip_fp16.h, and Debian's is too old for this clang.
    command += ["-DHIP_INCLUDE_HIP_HIP_FP16_H", "-Dhalf=_Float16"]
    program = unoptimised("hip6", SOURCES / "classes.hip", command, libraries)
    return ((target, program, SOURCES / "classes.txt") for target in targets)


def llvm() -> Iterator[Case]:
    for target in ["gfx906", "gfx90a", "gfx1100"]:
        program = unoptimised(f"llvm-{target}", SOURCES / "squares.c", *llvm_compiler("clang-19", target))
        yield target, program, SOURCES / "squares.txt"


def problem(wavetrap: str, target: str, program: Path, transcript: Path) -> str | None:
    """A line is a command after the prompt, or else text that must come next, with `...` for anything."""
    lines = transcript.read_text().splitlines()
    commands = [f"--ex={line.removeprefix(PROMPT)}" for line in lines if line.startswith(PROMPT)]
    debug: list[str | Path] = [wavetrap, "debug", "--batch", *commands, "run", "--target", target, "--", program]
    output = rest = subprocess.run(
        debug, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    ).stdout
    for part in (part for line in lines if not line.startswith(PROMPT) for part in line.split("...") if part):
        _, found, rest = rest.partition(part)
        if not found:
            return f"no {part!r} at its place in\n{output}"
    return None


def main(parser: Parser) -> int:
    parser.add_binary()
    wavetrap = parser.parse_with_binary().binary
    is_clean = True
    CACHE.mkdir(parents=True, exist_ok=True)
    for client in (hip6, llvm):
        for case in client():
            failure = problem(wavetrap, *case)
            print(f"{client.__name__} on {case[0]}: {failure or 'passes'}", flush=True)
            is_clean &= failure is None
    return int(not is_clean)
