"""Plant bugs after 10, 1,000 and 100,000 of each thing that a check counts.

Each bug must be found, at linear cost. tests/programs/scale.hip makes the things and has the bugs.
A new one needs a row here and a few lines there.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from suites.lib.builds import cached
from suites.lib.options import Parser, words
from suites.lib.paths import CACHES, PROGRAMS
from suites.lib.processes import cpu_seconds_of_children, output_of

THINGS = {
    "buffers": "live buffers, each with one launch",
    "frees": "buffers that are allocated and freed",
    "dispatches": "launches on one stream",
    "streams": "streams that are made, used once and destroyed",
    "barriers": "barriers of one work-group",
    "releases": "releases of one flag",
    "findings": "suppressed findings, each on its own line",
}


@dataclass(frozen=True)
class Bug:
    kind: str
    # Those in which the finding may be placed.
    kernels: tuple[str, ...]


BUGS = {
    "overrun": Bug("out-of-bounds", ("overrun",)),
    "stale-pointer": Bug("use-after-free", ("stale",)),
    "unwritten": Bug("uninitialized", ("unwritten",)),
    "stream-race": Bug("race", ("produce", "consume")),
    "barrier-race": Bug("race", ("exchange",)),
    "release-race": Bug("race", ("hand_over",)),
}

COUNTS = [10, 1000, 100_000]
# The cost of one thing at the largest count is compared with that at a tenth of it. Quadratic cost gives 10.
LARGEST_RATIO = 3
# Anything less is noise, in seconds of CPU time.
LEAST_COST = 0.1
SOURCE = PROGRAMS / "scale.hip"
FOUND = 3
# A run that hangs is ended, and then has the wrong exit status.
PATIENCE = ["timeout", "600"]


@dataclass
class Run:
    status: int
    # The kind and the kernel of each finding.
    findings: set[tuple[str, str]]
    seconds: float


def program_for(thing: str, count: int) -> Path:
    findings = count if thing == "findings" else 0
    command = ["hipcc", "-g", "-O2", "--offload-arch=gfx90a", f"-DFINDINGS={findings}", str(SOURCE), "-o"]
    inputs = [command, SOURCE.read_text()]
    return cached(CACHES / "scale", "scale", inputs, lambda path: output_of([*command, path]))


def run(binary: str, thing: str, count: int, *more: str) -> Run:
    program = program_for(thing, count)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        suppressions = Path(folder, "suppressions")
        suppressions.write_text("out-of-bounds:legacy*\n")
        command = [*PATIENCE, binary, "run", "--report", str(report), "--suppressions", str(suppressions)]
        start = cpu_seconds_of_children()
        ended = subprocess.run([*command, "--", program, thing, str(count), *more], capture_output=True, check=False)
        seconds = cpu_seconds_of_children() - start
        findings = json.loads(report.read_text())["findings"] if report.exists() else []
    return Run(ended.returncode, {(finding["kind"], finding.get("kernel", "")) for finding in findings}, seconds)


def problems_of(faulty: Run, bugs: list[str]) -> list[str]:
    signs = {name: {(bug.kind, kernel) for kernel in bug.kernels} for name, bug in BUGS.items()}
    problems = [f"misses {name}" for name in bugs if not signs[name] & faulty.findings]
    problems += [f"false {kind} in {kernel}" for kind, kernel in faulty.findings.difference(*signs.values())]
    return problems + [f"exit status {faulty.status}"] * (faulty.status != FOUND)


def growth(binary: str, thing: str, runs: dict[int, Run]) -> float:
    """How many times more one thing costs at the largest count than at a tenth of it."""
    largest = max(runs)
    start_up = runs[min(runs)].seconds
    cost_of_tenth = run(binary, thing, largest // 10).seconds - start_up
    return (runs[largest].seconds - start_up) / (10 * max(cost_of_tenth, LEAST_COST))


def judge(options: argparse.Namespace, thing: str) -> list[str]:
    """Prints the thing's row, and gives what is wrong with it."""
    runs = {count: run(options.binary, thing, count) for count in options.counts}
    problems = [f"after {count}: {problem}" for count in runs for problem in problems_of(runs[count], options.bugs)]
    mended = run(options.binary, thing, max(runs), "mended")
    if mended.status or mended.findings:
        problems.append(f"the mended program has exit status {mended.status} and findings {sorted(mended.findings)}")
    if not options.untimed:
        ratio = growth(options.binary, thing, runs)
        times = "".join(f"{count:>8}: {each.seconds:6.2f} s" for count, each in runs.items())
        print(f"{thing:11}{times}   growth {ratio:.1f}", flush=True)
        problems += [f"the cost of each grows {ratio:.1f} times"] * (ratio > LARGEST_RATIO)
    for problem in problems:
        print(f"{thing}: {problem}", flush=True)
    return problems


def main(parser: Parser) -> int:
    parser.epilog = "things:\n" + "".join(f"  {name:12}{meaning}\n" for name, meaning in THINGS.items())
    parser.add_argument("things", nargs="*", default=list(THINGS))
    parser.add_binary()
    parser.add_argument("--bugs", type=words, default=list(BUGS), help="those that must be found: " + ",".join(BUGS))
    parser.add_argument("--counts", type=lambda text: [int(word) for word in words(text)], default=COUNTS)
    parser.add_argument("--untimed", action="store_true", help="do not judge the cost")
    options = parser.parse_with_binary()
    if unknown := set(options.things) - set(THINGS) | set(options.bugs) - set(BUGS):
        parser.error(f"there is no thing or bug called {min(unknown)}")
    wrong = [thing for thing in options.things if judge(options, thing)]
    print(f"{len(wrong)} wrong of {len(options.things)} things")
    return int(bool(wrong))
