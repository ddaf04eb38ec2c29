"""Run the programs of ROCm/rocm-examples and HeCBench, unmodified and with all default checks.

They are run in place, in checkouts in which you have built them with their own makefiles. Those that are not built are
counted apart. inputs/hip_programs.txt lists them, with small problems. A program is right if its own check passes,
and wavetrap finds nothing but what the list expects.
"""

import functools
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from suites.lib.harness import Suite, Verdict
from suites.lib.options import Parser, is_chosen
from suites.lib.processes import Failure

LIST = Path(__file__).parents[1] / "inputs/hip_programs.txt"
# Many programs end with status 0 after these words.
COMPLAINT = re.compile(r"FAIL|failed|ERROR")


class Program(NamedTuple):
    path: str
    arguments: str
    options: str
    # What it prints if its results are right.
    success: str
    # The kinds of its true findings.
    findings: str


def listed() -> list[Program]:
    lines = [line for line in LIST.read_text().splitlines() if line and not line.startswith("#")]
    return [Program(*[field.strip() for field in f"{line}||||".split("|")[:5]]) for line in lines]


def run(suite: Suite, executable: Path, program: Program) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [suite.options.binary, "run", "--report", str(report), *program.options.split(), "--"]
        command += [str(executable), *program.arguments.replace("FOLDER", str(executable.parent)).split()]
        try:
            # Some programs write files.
            ran = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=suite.options.timeout, check=False
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"it did not end in {suite.options.timeout} s") from None
        if not report.exists():
            raise Failure(f"there is no report: {ran.stderr[-200:]}")
        verdict = json.loads(report.read_text())
    kinds = {finding["kind"] for finding in verdict["findings"]}
    if kinds != set(program.findings.split()):
        return f"it has the findings {[finding['message'] for finding in verdict['findings']]}", set()
    if not verdict["complete"] or ran.returncode != (3 if kinds else 0):
        return f"exit status {ran.returncode}: {' | '.join(ran.stderr.splitlines()[-3:])}", set()
    if COMPLAINT.search(ran.stdout) or program.success not in ran.stdout:
        return f"its own check does not pass: {' | '.join(ran.stdout.splitlines()[-3:])}", set()
    return None, set()


def main(parser: Parser) -> int:
    parser.add_argument("checkouts", nargs="+", type=Path, help="of either project, or of both")
    parser.add_list("--only", "*")
    suite = Suite("hip-programs", parser)
    programs = [program for program in listed() if is_chosen(suite.options.only, program.path)]
    places = [(checkout.resolve() / each.path, each) for each in programs for checkout in suite.options.checkouts]
    built = [(executable, program) for executable, program in places if executable.is_file()]

    def attempt(place: tuple[Path, Program]) -> str:
        return suite.attempt(place[1].path, "", place, functools.partial(run, suite, *place))

    suite.in_parallel(attempt, built)
    return suite.finish(f"; {len(programs) - len(built)} more are not built")
