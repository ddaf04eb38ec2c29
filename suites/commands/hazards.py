"""Hold the table of hazards against LLVM's recogniser, on the inputs of LLVM's own tests of it.

LLVM pads each input. `wavetrap lint --strict` must accept the result, and must object when any one wait state of the
padding is taken out. known_failures/hazards.txt gives the cause of each difference.
"""

import contextlib
import difflib
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from suites.lib.listings import Listing, assembler, functions_of, lint_listings, with_one_state_less
from suites.lib.options import Parser, is_chosen
from suites.lib.paths import KNOWN_FAILURES
from suites.lib.processes import Failure, output_of

TESTS = "llvm/test/CodeGen/AMDGPU"
TARGETS = re.compile(r"fiji|tonga|carrizo|gfx(80.|90.|942|950|10..|11..|12..)")
ALIASES = {"fiji": "gfx803", "tonga": "gfx802", "carrizo": "gfx801"}
# These add `s_delay_alu` and `s_clause`, which are no padding.
LLC = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", "-amdgpu-enable-delay-alu=0", "-x", "mir", "-o", "-"]


class Run(NamedTuple):
    file: Path
    processor: str
    features: str

    @property
    def target(self) -> str:
        can_replay = self.processor.startswith(("gfx801", "gfx9", "gfx101"))
        return self.processor + ":xnack-" * (can_replay and "-xnack" in self.features)

    @property
    def is_wave32(self) -> bool:
        return self.processor.startswith("gfx1") and "+wavefrontsize64" not in self.features


def runs_of(file: Path) -> Iterator[Run]:
    for line in re.findall(r"RUN: llc .*(?:post-RA-hazard-rec|amdgpu-wait-sgpr-hazards).*", file.read_text()):
        processor = re.search(r"-mcpu=(\S+)", line)
        features = re.search(r"-mattr=(\S+)", line)
        has_options = re.search(r"-amdgpu-(mfma|snop|sgpr-hazard)", line)
        if processor and TARGETS.fullmatch(processor[1]) and not has_options:
            yield Run(file, ALIASES.get(processor[1], processor[1]), features[1] if features else "")


def compiled(run: Run, start: str) -> dict[str, list[str]]:
    """Some inputs are not meant to become machine code, and are left out."""
    command = [*LLC, f"-mcpu={run.processor}", f"-mattr={run.features}", start]
    try:
        return functions_of(output_of(command, run.file.read_text()))
    except Failure:
        functions: dict[str, list[str]] = {}
        for function in re.findall(r"^name:.*?(?=^\.\.\.|^---|\Z)", run.file.read_text(), re.MULTILINE | re.DOTALL):
            with contextlib.suppress(Failure):
                functions |= functions_of(output_of(command, f"---\n{function}"))
        return functions


def assemblable(run: Run, functions: dict[str, list[str]]) -> dict[str, list[str]]:
    lines = sorted({line for listing in functions.values() for line in listing if ".L" not in line})
    command = [*assembler(run.target, run.is_wave32), os.devnull]
    errors = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=False).stderr
    refused = {lines[int(number) - 1] for number in re.findall(r"<stdin>:(\d+):\d+: error", errors)}
    return {name: listing for name, listing in functions.items() if refused.isdisjoint(listing)}


def paddings(bare: Listing, padded: Listing) -> Iterator[int]:
    """The position of the last instruction of each stretch that LLVM has inserted."""
    for change, _, _, _, end in difflib.SequenceMatcher(None, bare, padded, autojunk=False).get_opcodes():
        if change == "insert":
            yield end - 1


def differences(binary: str, run: Run, counts: Counter[str]) -> Iterator[tuple[str, str]]:
    bare = compiled(run, "-start-after=amdgpu-wait-sgpr-hazards")
    padded = assemblable(run, compiled(run, "-start-before=post-RA-hazard-rec"))
    if not padded:
        return
    shortened = {
        f"{name}@{position}": with_one_state_less(listing, position)
        for name, listing in padded.items()
        for position in paddings(bare[name], listing)
    }
    found = lint_listings([binary, "lint", "--strict"], padded | shortened, run.target, run.is_wave32)
    hazards = {name: message for name in found for message in found[name] if message.startswith("hazard")}
    counts.update({"padded": len(padded), "shortened": len(shortened)})
    for name in padded.keys() & hazards.keys():
        counts["padded, and refused"] += 1
        yield name, f"refused: {hazards[name]}"
    for name in shortened.keys() - hazards.keys():
        counts["shortened, and accepted"] += 1
        function, _, position = name.partition("@")
        yield (
            function,
            "accepted without the middle of: " + "; ".join(padded[function][max(int(position) - 2, 0) :][:4]),
        )


def main(parser: Parser) -> int:
    parser.add_argument("checkout", type=Path, help="of LLVM 22")
    parser.add_binary()
    options = parser.parse_with_binary()
    rows = (KNOWN_FAILURES / "hazards.txt").read_text().splitlines()
    known = [row for row in rows if row and not row.startswith("#")]
    counts: Counter[str] = Counter()
    for run in sorted({run for file in (options.checkout / TESTS).glob("*.mir") for run in runs_of(file)}):
        try:
            for function, difference in sorted(differences(options.binary, run, counts)):
                name = f"{run.file.stem}/{function}/{run.processor}"
                if not is_chosen(known, name):
                    counts["with no listed cause"] += 1
                    print(f"{name}: {difference}")
        except Failure as failure:
            counts["files that give no assembly"] += 1
            print(f"left out {run.file.stem} for {run.processor}: {str(failure)[:200]}")
    print("; ".join(f"{label}: {count}" for label, count in counts.items()))
    return int(counts["with no listed cause"] > 0 or not counts["shortened"])
