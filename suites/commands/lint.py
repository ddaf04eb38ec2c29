"""Check that `wavetrap lint` is silent on compiled kernels, and objects when one of their waits is removed.

Each `s_waitcnt` and `s_nop` that clang has emitted is removed in turn. Those of fences count too, although they guard
memory and no register.
"""

import argparse
import itertools
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from suites.lib.builds import CLANG, HEADER, cached, compiler_version
from suites.lib.listings import Listing, functions_of, lint_listings
from suites.lib.options import Parser
from suites.lib.paths import CACHES, ROOT
from suites.lib.processes import output_of

SOURCES = [*sorted((ROOT / "tests/kernels").glob("*.cl")), ROOT / "suites/bench/workload.cl"]
TARGETS = "gfx803,gfx900,gfx90a,gfx942,gfx950,gfx1030,gfx1100,gfx1201"
REMOVABLE = re.compile(r"s_nop|s_waitcnt(?!_depctr)|s_wait_\w+cnt")
LEAST_SHARE = 0.95


class Kernel(NamedTuple):
    name: str
    target: str
    listing: Listing


def kernels_of(source: Path, target: str) -> list[Kernel]:
    command = [*CLANG.split(), "-g0", "-O2", "-S", f"-mcpu={target}", f"-include{HEADER}", str(source), "-o"]
    inputs = [command, source.read_text(), compiler_version()]
    text = cached(CACHES / "lint", "kernels.s", inputs, lambda path: output_of([*command, path])).read_text()
    functions = functions_of(text)
    return [Kernel(name, target, functions[name]) for name in re.findall(r"\.amdhsa_kernel (\S+)", text)]


def mutate(options: argparse.Namespace, kernel: Kernel) -> Counter[str]:
    name, target, listing = kernel
    positions = [position for position, line in enumerate(listing) if REMOVABLE.match(line)]
    mutants = {str(position): [*listing[:position], *listing[position + 1 :]] for position in positions}
    command = [options.binary, "lint", *["--strict"] * options.strict]
    found = lint_listings(command, {"whole": listing} | mutants, target, target.startswith("gfx1"))
    if "whole" in found:
        print(f"false alarm in {name} for {target}: {found['whole'][0]}")
        return Counter(["false alarms"])
    counts: Counter[str] = Counter()
    for position in positions:
        kind = "nops" if listing[position].startswith("s_nop") else "waits"
        counts.update([kind, *[f"{kind} caught"] * (str(position) in found)])
        if options.verbose and str(position) not in found:
            print(f"{name} for {target}:", "; ".join(listing[max(position - 2, 0) : position + 3]))
    return counts


def main(parser: Parser) -> int:
    parser.add_argument(
        "sources", nargs="*", type=Path, default=SOURCES, help="OpenCL C; default: the project's kernels"
    )
    parser.add_list("--targets", TARGETS)
    parser.add_argument("--kernels", type=int, default=200, help="how many to draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--strict", action="store_true", help="run `lint --strict`")
    parser.add_argument("--verbose", action="store_true", help="show each removal that is not caught")
    parser.add_binary()
    parser.add_jobs()
    options = parser.parse_with_binary()
    with ThreadPoolExecutor(options.jobs) as pool:
        builds = pool.map(lambda build: kernels_of(*build), itertools.product(options.sources, options.targets))
        kernels = [kernel for build in builds for kernel in build]
        drawn = random.Random(options.seed).sample(kernels, min(options.kernels, len(kernels)))
        counts = sum(pool.map(lambda kernel: mutate(options, kernel), drawn), Counter[str]())
    for kind in ("waits", "nops"):
        print(f"{counts[f'{kind} caught']} of {counts[kind]} removed {kind} are caught")
    share = (counts["waits caught"] + counts["nops caught"]) / max(counts["waits"] + counts["nops"], 1)
    print(f"{share:.1%} of all removals in {len(drawn)} kernels; {counts['false alarms']} false alarms")
    return int(share < LEAST_SHARE or counts["false alarms"] > 0)
