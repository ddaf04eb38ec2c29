"""Run a sample of the tests of AMD's libraries, and llama.cpp, with all checks.

Debian's packages of ROCm are unpacked into a folder first. The suite fails unless known_failures/rocm.txt gives the
cause of each finding and each failed test. docs/libraries.md has the method.
"""

import argparse
import dataclasses
import functools
import json
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from suites.lib.options import Parser
from suites.lib.paths import CACHES, KNOWN_FAILURES
from suites.lib.processes import forbid_core_files
from suites.rocm import llama
from suites.rocm.batches import Outcome, run_batch
from suites.rocm.causes import Causes
from suites.rocm.libraries import LIBRARIES, TARGETS
from suites.rocm.root import Root
from suites.rocm.sampling import Program, draw_batch
from suites.rocm.tally import Tally

CACHE = CACHES / "rocm"
CAUSES = KNOWN_FAILURES / "rocm.txt"
NAMES = [*(library.name for library in LIBRARIES), llama.NAME]
TESTS_IN_A_FULL_RUN = 5000


class Job(NamedTuple):
    library: str
    program: str
    target: str
    # Takes a folder for its files.
    run: Callable[[Path], Outcome]

    @property
    def name(self) -> str:
        return f"{self.library}/{self.program}.{self.target}"


def parse_options(parser: Parser) -> argparse.Namespace:
    parser.add_argument("libraries", nargs="*", default=NAMES, help=f"default: {' '.join(NAMES)}")
    parser.add_binary()
    parser.add_argument("--root", type=Path, default=CACHE / "root", help="the folder that has or gets the packages")
    parser.add_list("--targets", ",".join(TARGETS))
    parser.add_argument("--seed", type=int, default=1, help="chooses the tests")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each program's reports and output here")
    parser.add_argument("--resume", action="store_true", help="judge what --keep has again, and run only the rest")
    parser.add_jobs()
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for one test")
    parser.add_argument(
        "--enter", nargs=argparse.REMAINDER, help="only run this command in the root, with the current folder as /tmp"
    )
    options = parser.parse_with_binary()
    if unknown := sorted({*options.libraries} - {*NAMES} | {*options.targets} - {*TARGETS}):
        parser.error(f"the suite has no tests for {', '.join(unknown)}")
    if Path(options.binary).resolve().name != "wavetrap":
        parser.error("--binary must be a file that is named wavetrap")
    if options.resume and not options.keep:
        parser.error("--resume needs --keep")
    return options


def run_sample(root: Root, options: argparse.Namespace, program: Program, target: str, work: Path) -> Outcome:
    return run_batch(root, draw_batch(root, program, target, options.seed, work), work, options.timeout)


def prepare_jobs(root: Root, options: argparse.Namespace) -> list[Job]:
    libraries = [library for library in LIBRARIES if library.name in options.libraries]
    packages = [package for library in libraries for package in library.packages]
    root.provide(packages + llama.PACKAGES * (llama.NAME in options.libraries))
    jobs = []
    for library in libraries:
        for program, target in library.runs(options.seed):
            run = functools.partial(run_sample, root, options, program, target)
            jobs.append(Job(library.name, Path(program.path).name, target, run))
    if llama.NAME in options.libraries:
        model = llama.provide_model(root)
        for target in llama.TARGETS:
            run = functools.partial(llama.compare_with_cpu, root, model, target, options.timeout)
            jobs.append(Job(llama.NAME, llama.PROGRAM, target, run))
    return [job for job in jobs if job.target in options.targets]


def outcome_of(job: Job, folder: Path, resume: bool) -> Outcome:
    work = folder / job.name
    saved = work / "outcome.json"
    if resume and saved.exists():
        return Outcome(**json.loads(saved.read_text()))
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    outcome = job.run(work)
    saved.write_text(json.dumps(dataclasses.asdict(outcome), indent=1))
    return outcome


def sum_up(tally: Tally, options: argparse.Namespace) -> bool:
    tally.print_table(options.targets)
    for library in tally.idle_libraries():
        tally.complain(library, "no test ran a kernel and passed")
    is_full_run = {*options.libraries} == {*NAMES} and {*options.targets} == {*TARGETS}
    if is_full_run:
        for row in tally.causes.unused():
            print(f"{CAUSES.name}:{row.line}: nothing in this sample matches {row.kind} {row.subject} {row.place}")
        if tally.tests.total() < TESTS_IN_A_FULL_RUN:
            tally.complain("all", f"fewer than {TESTS_IN_A_FULL_RUN} tests ran")
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    minutes = sum(usage.ru_utime + usage.ru_stime for usage in usages) / 60
    print(f"{tally.tests.total()} tests in {minutes:.1f} CPU-minutes; {tally.unexplained} results have no listed cause")
    return tally.tests.total() > 0 and not tally.unexplained


def main(parser: Parser) -> int:
    options = parse_options(parser)
    forbid_core_files()
    root = Root(options.root.resolve(), Path(options.binary))
    if options.enter:
        root.provide([])
        return subprocess.call(root.command(Path.cwd(), options.enter))
    tally = Tally(Causes(CAUSES))
    jobs = prepare_jobs(root, options)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        folder = options.keep or Path(scratch)
        outcomes = pool.map(lambda job: outcome_of(job, folder, options.resume), jobs)
        for job, outcome in zip(jobs, outcomes, strict=True):
            tally.add(job.library, job.target, job.name, outcome)
    return int(not sum_up(tally, options))
