"""Time `wavetrap lint` on all of rocBLAS's and hipBLASLt's kernels for one target, and sort its findings by cause.

The libraries come from the folder that the `rocm` suite fills. The peer is llvm-objdump.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from suites.lib.objdump import objdump_command
from suites.lib.options import Parser
from suites.lib.paths import CACHES
from suites.lib.processes import cpu_seconds_of_children, least_cpu_seconds

LIBRARIES = CACHES / "rocm/root/usr/lib/x86_64-linux-gnu"
FILES = [LIBRARIES / name for name in ("librocblas.so.5", "rocblas/5", "hipblaslt")]
BARE_OBJECT = LIBRARIES / "hipblaslt/library/Kernels.so-000-gfx90a.hsaco"
GOAL = 1e6


def lint(binary: str, words: list[str | Path], report: Path) -> float:
    """Gives the CPU time."""
    report.unlink(missing_ok=True)
    start = cpu_seconds_of_children()
    subprocess.run([binary, "lint", "--report", report, *words], stdout=subprocess.DEVNULL, check=False)
    return cpu_seconds_of_children() - start


def print_causes(report: Path) -> None:
    places: Counter[str] = Counter()
    kernels: dict[str, set[str]] = defaultdict(set)
    for finding in json.loads(report.read_text())["findings"]:
        cause = re.sub(r"^[vsa]\d+ |: `.*", "", finding["message"])
        places[cause] += finding["count"]
        kernels[cause] |= {finding["kernel"], *finding.get("other_kernels", [])}
    for cause, count in places.most_common():
        print(f"{count:8} places in {len(kernels[cause]):5} kernels: {cause}")


def main(parser: Parser) -> int:
    parser.add_argument("files", nargs="*", type=Path, default=FILES, help="default: the two libraries")
    parser.add_argument("--target", default="gfx90a")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="save the report here")
    parser.add_binary()
    options = parser.parse_with_binary()
    if not all(file.exists() for file in [*options.files, BARE_OBJECT]):
        parser.error("a file is missing; `python3 -m suites rocm rocblas hipblaslt` unpacks the libraries")
    with tempfile.TemporaryDirectory() as scratch:
        report = options.keep or Path(scratch) / "report.json"
        peer = least_cpu_seconds(objdump_command(BARE_OBJECT, "gfx90a", 64), runs=1)
        print(f"{BARE_OBJECT.name}: {lint(options.binary, [BARE_OBJECT], report) / peer:.2f} of llvm-objdump's time")
        seconds = lint(options.binary, ["--target", options.target, *options.files], report)
        linted = json.loads(report.read_text())["linted"]
        print_causes(report)
    rate = linted["instructions"] / seconds
    print(f"{linted['kernels']} kernels, {linted['instructions']} instructions, {rate / 1e6:.2f} million a CPU-second")
    if rate < GOAL:
        sys.exit("the goal is a million")
    return 0
