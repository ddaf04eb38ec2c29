"""Launch the kernels of tests/defects, each with its defect and mended.

docs/testing.md describes the cases and the modes.
"""

import functools
import itertools
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from suites.inputs.defect_cases import FAMILIES, FLAGS, Build, Case, read_cases, sources
from suites.lib.options import Parser, is_chosen

NOP = bytes.fromhex("000080bf")
MUTATED = {"wait": r"s_waitcnt(_vscnt)?$|s_wait_(load|store|ds|km)cnt", "barrier": r"s_barrier(_signal)?$"}

Found = tuple[str, int | None]


@dataclass(frozen=True)
class Launcher:
    binary: str
    compares_engines: bool

    def report(self, code: Path, case: Case, is_mended: bool, options: list[str]) -> dict[str, Any]:
        """A run that fails in another way has one finding that says so."""
        words = case.launch_words(is_mended)
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder) / "report.json"
            command = [self.binary, "launch" if words else "run", "--timeout", "60", "--report", str(report)]
            command += [option for option in options if option.split("=")[0] not in words]
            command += [str(code), case.kernel, *words] if words else ["--", str(code), case.kernel]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode not in (0, 3):
                failure = f"exit status {run.returncode}: {run.stderr[:300]}"
                return {"findings": [{"kind": failure, "location": {"line": None}}]}
            return dict(json.loads(report.read_text()))

    def findings(self, code: Path, case: Case, is_mended: bool, threads: int | None = None) -> list[Found]:
        """The kind and line of each."""
        if self.compares_engines and is_repeatable(case):
            report, other = (
                self.report(code, case, is_mended, ["--threads=1", f"--engine={engine}"])
                for engine in ("eager", "interpreter")
            )
            if different := [key for key in report if report[key] != other.get(key)]:
                sys.exit(f"{code} {case.kernel}: the engines differ in {', '.join(different)}")
        else:
            report = self.report(code, case, is_mended, [f"--threads={threads}"] if threads else [])
        return [(found["kind"], found["location"]["line"]) for found in report["findings"]]


def is_repeatable(case: Case) -> bool:
    """A whole program has threads of its own, and the search for a hang starts after some time."""
    words = case.launch_words(False)
    return bool(words) and "--threads" not in words and case.header["expect"] != "deadlock"


def check_pairs(launcher: Launcher, cases: list[Case], build: Build) -> Counter[str]:
    tally: Counter[str] = Counter()
    for case in cases:
        expected = case.header["expect"]
        problems = []
        if expected != "nothing":
            found = launcher.findings(build.code(case.source, False), case, False)
            if not any((expected, line) in found for line in case.lines):
                problems.append(f"wanted {expected} at {sorted(case.lines)}, got {found[:4]}")
        if found := launcher.findings(build.code(case.source, True), case, True):
            problems.append(f"correct code gave {found[:4]}")
        for problem in problems:
            print(f"{case.kernel} {build}: {problem}", flush=True)
        tally["wrong" if problems else "right"] += 1
        tally[f"{expected} {build.language} {build.family}"] += not problems
    return tally


def repeat(runs: int, launcher: Launcher, cases: list[Case], build: Build) -> Counter[str]:
    """Launch each case with a race many times, on one thread and on eight. It must be found every time."""
    tally: Counter[str] = Counter()
    for case, threads in itertools.product([case for case in cases if case.header["expect"] == "race"], (1, 8)):
        code = build.code(case.source, False)
        wanted = {("race", line) for line in case.lines}
        misses = sum(wanted.isdisjoint(launcher.findings(code, case, False, threads)) for _ in range(runs))
        if misses:
            print(f"{case.kernel} {build}: missed in {misses} of {runs} runs with --threads {threads}", flush=True)
        tally["wrong" if misses else "right"] += 1
    return tally


def print_matrix(tally: Counter[str]) -> None:
    """Takes the counts by kind, language and family out of the tally."""
    columns = [f"{language} {family}" for language in FLAGS for family in FAMILIES]
    print(f"{'Right, by kind':20}", *columns, sep="  ")
    for kind in sorted({name.split()[0] for name in tally if " " in name}):
        print(f"{kind:20}", *(f"{tally.pop(f'{kind} {column}', 0):{len(column)}}" for column in columns), sep="  ")


def code_offset(image: bytes, address: int) -> int:
    """Where an address lies in an ELF file."""

    def field(at: int, size: int = 8) -> int:
        return int.from_bytes(image[at : at + size], "little")

    headers = (field(32) + 56 * index for index in range(field(56, 2)))
    segment = next(at for at in headers if field(at, 4) == 1 and 0 <= address - field(at + 16) < field(at + 32))
    return address - field(segment + 16) + field(segment + 8)


def mutate(launcher: Launcher, cases: list[Case], build: Build) -> Counter[str]:
    """Replace each wait and each barrier with `s_nop`, one at a time, and list the survivors in their context."""
    tally: Counter[str] = Counter()
    code = build.code(cases[0].source, True)
    listing = subprocess.run(
        [launcher.binary, "disasm", "--format", "json", code], check=True, capture_output=True
    ).stdout
    functions = {function["name"]: function["instructions"] for function in json.loads(listing)["functions"]}
    for case in cases:
        instructions = functions[case.kernel]
        for index, instruction in enumerate(instructions):
            kind = next(
                (kind for kind, name in MUTATED.items() if re.match(name, instruction["text"].split()[0])), None
            )
            if kind is None:
                continue
            image = bytearray(code.read_bytes())
            # gfx12's barrier is a signal and then a wait.
            waits = (later for later in instructions[index:] if later["text"].startswith("s_barrier_wait"))
            for removed in [instruction, next(waits)] if "signal" in instruction["text"] else [instruction]:
                offset = code_offset(bytes(image), int(removed["address"], 16))
                image[offset : offset + 4] = NOP
            with tempfile.NamedTemporaryFile(suffix=".hsaco") as mutant:
                Path(mutant.name).write_bytes(image)
                is_caught = bool(launcher.findings(Path(mutant.name), case, True))
            tally[f"{kind}s {'caught' if is_caught else 'survived'}"] += 1
            if not is_caught:
                around = " | ".join(near["text"] for near in instructions[max(index - 2, 0) : index + 3])
                print(f"{case.kernel} {build} {instruction['address']}: {around}", flush=True)
        tally["kernels"] += 1
    return tally


def print_plan(builds: list[Build]) -> None:
    """Give every case one build, for its test in `cargo test`. The cases of a file share a build where they can."""
    plan = []
    for source in sources():
        shuffled = random.Random(source.name).sample(builds, len(builds))
        for case in read_cases(source):
            named_targets = re.findall(r"__(gfx\w+?)__", case.only_for)
            others = [replace(build, target=target) for target in named_targets for build in shuffled]
            build = next((build for build in shuffled + others if build.suits(case)), None)
            if build is None:
                sys.exit(f"{source}: no build suits {case.kernel}; see its `#if`, `levels:` and `languages:`")
            launches = {"faulty": case.launch_words(False), "mended": case.launch_words(True)}
            expected = {"expect": case.header["expect"], "lines": sorted(case.lines)}
            plan.append({"file": source.stem, "kernel": case.kernel, "build": asdict(build), **launches, **expected})
    print(json.dumps(plan))


def print_code(_launcher: Launcher, cases: list[Case], build: Build) -> Counter[str]:
    print(build.code(cases[0].source, False), build.code(cases[0].source, True), sep="\n")
    return Counter(built=1)


def main(parser: Parser) -> int:
    parser.add_argument("kernels", nargs="*", default=["*"], help="names or patterns of kernels or their files")
    parser.add_binary()
    parser.add_list("--targets", "gfx803,gfx90a,gfx942,gfx1030+wave64,gfx1100,gfx1201")
    parser.add_list("--languages", ",".join(FLAGS))
    parser.add_list("--levels", "O2,O0")
    parser.add_argument("--sample", type=int, metavar="N", help="only N seeded choices of target and level for a file")
    parser.add_argument("--mutate", action="store_true", help="remove waits and barriers from the mended kernels")
    parser.add_argument("--repeat", type=int, metavar="N", help="launch each race N times, on 1 and on 8 threads")
    parser.add_argument("--engines", action="store_true", help="both engines must give the same report")
    parser.add_argument("--plan", action="store_true", help="only list every case with one build, as JSON")
    parser.add_argument("--prepare", action="store_true", help="only compile, and list the faulty and the mended code")
    parser.add_jobs()
    options = parser.parse()
    if not options.plan and not options.prepare:
        options.binary = parser.executable(options.binary)
    choices = (options.languages, options.targets, options.levels)
    builds = [Build(*choice) for choice in itertools.product(*choices)]
    if options.plan:
        print_plan(builds)
        return 0
    launcher = Launcher(options.binary, options.engines)
    batches = []
    for source in sources():
        cases = [case for case in read_cases(source) if is_chosen(options.kernels, case.kernel, source.stem)]
        own = [(launcher, suited, build) for build in builds if (suited := list(filter(build.suits, cases)))]
        batches += random.Random(source.name).sample(own, min(options.sample or len(own), len(own)))
    if any(build.language == "OpenMP" for _, _, build in batches) and not shutil.which("clang-19"):
        sys.exit("The OpenMP cases need clang-19, clang-tools-19 and lld-19. --languages OpenCL,HIP leaves them out.")
    job: Callable[[Launcher, list[Case], Build], Counter[str]] = check_pairs
    if options.prepare:
        job = print_code
    elif options.repeat:
        job = functools.partial(repeat, options.repeat)
    elif options.mutate:
        job = mutate
    with ThreadPoolExecutor(options.jobs) as pool:
        tally = sum(pool.map(lambda batch: job(*batch), batches), Counter[str]())
    if job is check_pairs:
        print_matrix(tally)
    print(", ".join(f"{count} {name}" for name, count in sorted(tally.items())))
    return int(tally["wrong"] > 0 or not tally)
