"""Compares `wavetrap disasm` with llvm-objdump on compiled code: the given files, or else all of tests/kernels."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE_BINARY = ROOT / "target/release/wavetrap"


def libclc(target: str) -> Path:
    """All of Debian's OpenCL library as one code object. Compiling it takes two minutes, so it is kept."""
    path = ROOT / f"target/suites/disasm/libclc-{target}.o"
    if not path.exists():
        print(f"compiling libclc for {target}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        flags = f"-target amdgcn-amd-amdhsa -mcpu={target} -nogpulib -O2 -Xclang -disable-llvm-passes -w -c"
        subprocess.run(["clang-22", *flags.split(), "/usr/lib/clc/amdgcn-amd-amdhsa.bc", "-o", path], check=True)
    return path


def objdump_command(path: Path, target: str, lanes: int) -> list[str]:
    true16 = ",+real-true16" if re.match(r"gfx1[12]", target) else ""
    return ["llvm-objdump-22", "-d", f"--mattr=+wavefrontsize{lanes}{true16}", str(path)]


def compare(binary: Path, path: Path) -> tuple[int, int]:
    """How many instructions the file has, and how many of them differ."""
    functions = json.loads(subprocess.check_output([binary, "disasm", "--format", "json", path]))["functions"]
    ours = [line["text"] for function in functions for line in function["instructions"]]
    command = objdump_command(path, functions[0]["target"], functions[0]["wave_size"])
    theirs = re.findall(r"^\t(.*?) *// [0-9A-F]{12}:", subprocess.check_output(command, text=True), re.MULTILINE)
    different = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    for own, other in different[:3]:
        print(f"{path}:\n    LLVM {other}\n    ours {own}")
    return len(theirs), len(different) + abs(len(ours) - len(theirs))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/suites/disasm-code", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="bare code objects, each of one wave size")
    parser.add_argument("--libclc", nargs="+", default=[], metavar="TARGET", help="compare libclc on these targets")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    options = parser.parse_args()
    files = options.files + [libclc(target) for target in options.libclc]
    if not files:
        listed = subprocess.check_output([ROOT / "scripts/suites/pocl", "--prepare"], text=True)
        files = [Path(line) for line in listed.splitlines()]
    instructions, different = map(sum, zip(*(compare(options.binary, path) for path in files), strict=True))
    print(f"{different} of {instructions} instructions differ in {len(files)} code objects")
    sys.exit(1 if different or not instructions else 0)


if __name__ == "__main__":
    main()
