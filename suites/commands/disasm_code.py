"""Compare `wavetrap disasm` with llvm-objdump on the given files, or on all of tests/kernels."""

import json
import re
import subprocess
import sys
from pathlib import Path

from suites.lib.objdump import libclc, objdump_command
from suites.lib.options import Parser
from suites.lib.paths import ROOT


def compare(binary: str, path: Path) -> tuple[int, int]:
    """How many instructions the file has, and how many of them differ."""
    functions = json.loads(subprocess.check_output([binary, "disasm", "--format", "json", path]))["functions"]
    ours = [line["text"] for function in functions for line in function["instructions"]]
    command = objdump_command(path, functions[0]["target"], functions[0]["wave_size"])
    theirs = re.findall(r"^\t(.*?) *// [0-9A-F]{12}:", subprocess.check_output(command, text=True), re.MULTILINE)
    different = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    for own, other in different[:3]:
        print(f"{path}:\n    LLVM {other}\n    ours {own}")
    return len(theirs), len(different) + abs(len(ours) - len(theirs))


def main(parser: Parser) -> int:
    parser.add_argument("files", nargs="*", type=Path, help="bare code objects, each of one wave size")
    parser.add_argument("--libclc", nargs="+", default=[], metavar="TARGET", help="compare libclc on these targets")
    parser.add_binary()
    options = parser.parse_with_binary()
    files = options.files + [libclc(target) for target in options.libclc]
    if not files:
        listed = subprocess.check_output([sys.executable, "-m", "suites", "pocl", "--prepare"], cwd=ROOT, text=True)
        files = [Path(line) for line in listed.splitlines()]
    instructions, different = map(sum, zip(*(compare(options.binary, path) for path in files), strict=True))
    print(f"{different} of {instructions} instructions differ in {len(files)} code objects")
    return int(different > 0 or not instructions)
