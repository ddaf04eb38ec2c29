"""Run RCCL's own tests on several GPUs with all checks, and mistakes between GPUs that need ROCm 7.

RCCL is unpacked into the folder of the `rocm` suite, and runs there with no network but a loopback. The suite fails
unless known_failures/rccl.txt gives the cause of each finding and each failed test.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from suites.lib.options import Parser, is_chosen
from suites.lib.paths import CACHES, KNOWN_FAILURES, PROGRAMS
from suites.lib.processes import forbid_core_files
from suites.rocm.causes import Causes, places_of
from suites.rocm.root import Root

PROGRAM = "/usr/libexec/rocm/librccl1-tests/rccl-UnitTests"
PACKAGES = ["librccl1-tests", "librccl-dev", "hipcc"]
LOOPBACK_ONLY = ["NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "NCCL_RAS_ENABLE=0"]
# Each is a sweep over types and sizes. Together they have every collective.
TESTS = [
    "AllGather.OutOfPlaceGraph",
    "AllReduce.InPlaceGraph",
    "AllToAll.OutOfPlaceGraph",
    "AllToAllv.OutOfPlace",
    "Broadcast.OutOfPlaceGraph",
    "Gather.InPlace",
    "Reduce.InPlace",
    "ReduceScatter.ManagedMem",
    "Scatter.OutOfPlaceGraph",
    "SendRecv.SinglePairs",
]
# A program of tests/programs, its arguments, and the kind of its only finding.
OWN_CASES = [
    ("collectives", "threads 2", None),
    ("collectives", "threads-absent 2", "deadlock"),
    ("collectives", "threads-absent-aborted 2", None),
    ("collectives", "processes-absent 2", "deadlock"),
    ("gpus", "flag-in-data", "race"),
    ("gpus", "flag-in-data mended", None),
    ("gpus", "narrow-atomic", "race"),
    ("gpus", "narrow-atomic mended", None),
    ("gpus", "narrow-release", "race"),
    ("gpus", "narrow-acquire", "race"),
    ("gpus", "narrow-acquire mended", None),
]


class Result(NamedTuple):
    output: str
    findings: list[dict[str, Any]]
    is_complete: bool


class Runner(NamedTuple):
    root: Root
    work: Path
    timeout: float

    def run(self, name: str, target: str, gpus: int, words: Sequence[str], variables: Sequence[str] = ()) -> Result:
        stem = re.sub(r"\W+", "-", name)
        report = self.work / f"{stem}.json"
        report.unlink(missing_ok=True)
        wavetrap = ["wavetrap", "run", "--gpus", str(gpus), "--target", target, "--report", report.name, "--"]
        limit = ["timeout", "--kill-after", "10", str(self.timeout)]
        command = self.root.command(self.work, [*LOOPBACK_ONLY, *variables, *limit, *wavetrap, *words])
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False)
        (self.work / f"{stem}.log").write_text(done.stdout)
        content = json.loads(report.read_text()) if report.exists() else {}
        return Result(done.stdout, content.get("findings", []), content.get("complete", False))

    def build(self, program: str, target: str) -> str:
        built = f"{program}-{target}"
        if not (self.work / built).exists():
            shutil.copy(PROGRAMS / f"{program}.hip", self.work)
            libraries = ["-lrccl"] * (program == "collectives")
            words = ["hipcc", "-O2", "-g", "-w", f"--offload-arch={target}", f"{program}.hip", "-o", built, *libraries]
            subprocess.run(self.root.command(self.work, words), check=True)
        return f"./{built}"


def parse_options(parser: Parser) -> argparse.Namespace:
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="of the tests to run, such as 'AllReduce*' or 'own*'"
    )
    parser.add_binary()
    parser.add_argument("--root", type=Path, default=CACHES / "rocm/root", help="the folder with the packages")
    parser.add_list("--targets", "gfx942")
    parser.add_list("--gpus", "2,4")
    parser.add_list("--processes", "one,several")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the reports and the output here")
    parser.add_argument("--timeout", type=float, default=900, metavar="SECONDS", help="for one test")
    options = parser.parse_with_binary()
    if not {*options.processes} <= {"one", "several"} or not all(count.isdigit() for count in options.gpus):
        parser.error("--processes takes one and several, and --gpus takes numbers")
    return options


def run_own_cases(runner: Runner, patterns: Sequence[str], target: str) -> Iterator[bool]:
    for program, arguments, kind in OWN_CASES:
        name = f"own {program} {arguments} on {target}"
        if is_chosen(patterns, name):
            result = runner.run(name, target, 2, [runner.build(program, target), *arguments.split()])
            kinds = [finding["kind"] for finding in result.findings]
            is_right = kinds == [kind] if kind else result.is_complete and not kinds
            print(f"{name}: {'right' if is_right else f'wanted {kind}, and got {kinds}'}", flush=True)
            yield is_right


def run_test(runner: Runner, causes: Causes, test: str, target: str, gpus: int, processes: str) -> int | None:
    """Gives how many of RCCL's cases have passed, or None for a result with no listed cause."""
    name = f"{test} on {gpus} {target} in {processes}"
    variables = [f"UT_MIN_GPUS={gpus}", f"UT_PROCESS_MASK={1 if processes == 'one' else 2}", "UT_TIMEOUT_US=2000000000"]
    result = runner.run(name, target, gpus, [PROGRAM, f"--gtest_filter={test}"], variables)
    has_passed = "[  PASSED  ] 1 test" in result.output and result.is_complete
    executed = re.search(r"Total executed cases: (\d+)", result.output)
    cases = int(executed[1]) if executed and has_passed else 0
    print(f"{name}: {f'{cases} cases passed' if has_passed else 'failed'}, {len(result.findings)} findings", flush=True)
    unlisted = [finding for finding in result.findings if not causes.explain_finding(finding)]
    for finding in unlisted:
        print(f"    no cause is listed for {finding['kind']} at {' '.join(places_of(finding))}", flush=True)
    return None if unlisted or not (has_passed or causes.explain_failure(test, target)) else cases


def main(parser: Parser) -> int:
    options = parse_options(parser)
    forbid_core_files()
    root = Root(options.root.resolve(), Path(options.binary))
    root.provide(PACKAGES)
    causes = Causes(KNOWN_FAILURES / "rccl.txt")
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(root, options.keep or Path(scratch), options.timeout)
        runner.work.mkdir(parents=True, exist_ok=True)
        own = [is_right for target in options.targets for is_right in run_own_cases(runner, options.patterns, target)]
        counts = [
            run_test(runner, causes, test, target, int(gpus), processes)
            for target in options.targets
            for gpus in options.gpus
            for processes in options.processes
            for test in TESTS
            if is_chosen(options.patterns, test)
        ]
    wrong = own.count(False) + counts.count(None)
    print(f"{sum(filter(None, counts))} of RCCL's cases passed; {wrong} results are wrong or have no listed cause")
    return int(wrong > 0 or not own + counts)
