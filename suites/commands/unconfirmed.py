"""Name the opcodes in some code objects or libraries that no outside suite has confirmed."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from suites.lib.harness import confirmed, mnemonics_in
from suites.lib.options import Parser

# Counts the mnemonics of a listing, since a library may have a hundred million instructions.
COUNT = (
    r"""$1 ~ /^0x/ { n[$2]++; if ($2 ~ /^v_dual/) { sub(/.*:: /, ""); n[$1]++ } } END { for (m in n) print m, n[m] }"""
)


def targets(binary: str, path: Path) -> list[str]:
    """One for each processor. The disassembler says which there are before it starts on the first."""
    with subprocess.Popen([binary, "disasm", path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        first = run.stdout.readline() if run.stdout else ""
        run.kill()
    found = {name.partition(":")[0]: name for name in re.findall(r"gfx[\w:+-]+", first)}
    return list(found.values()) or sys.exit(f"{path}: {first.strip()}")


def counted(binary: str, path: Path, target: str) -> Counter[str]:
    with subprocess.Popen([binary, "disasm", "--no-source", "--target", target, path], stdout=subprocess.PIPE) as run:
        lines = subprocess.check_output(["awk", COUNT], stdin=run.stdout, text=True).splitlines()
    if run.returncode:
        sys.exit(f"{path} could not be disassembled for {target}")
    return sum((Counter(dict.fromkeys(mnemonics_in(line), int(line.split()[1]))) for line in lines), Counter[str]())


def main(parser: Parser) -> int:
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_binary()
    options = parser.parse_with_binary()
    counts = Counter[str]()
    for path in options.files:
        for target in targets(options.binary, path):
            counts += counted(options.binary, path, target)
    names = sorted(set(counts) - confirmed())
    for name in names:
        print(name, counts[name])
    print(f"{len(names)} unconfirmed of {len(counts)} opcodes in {counts.total()} instructions")
    return 0
