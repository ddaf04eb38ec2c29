"""Runs a batch: chosen tests of one program, on one target, under `wavetrap run` with all checks."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from suites.rocm.frameworks import Framework
from suites.rocm.root import Root

ENVIRONMENT = [
    "OMP_NUM_THREADS=1",
    "OPENBLAS_NUM_THREADS=1",
    "GTEST_LISTENER=PASS_LINE_IN_LOG",
]
# HIP then logs its calls, which tells the tests that launch a kernel from those that return early.
LOG_CALLS = ["AMD_LOG_LEVEL=3", "AMD_LOG_MASK=1"]
LOGGED_CALL = re.compile(r":\d:[\w. ]*:\d+ *: \d+ us: .*\n?")
LAUNCH = re.compile(r"hip\w*Launch\w*: Returned hipSuccess")
COLOUR = re.compile(r"\x1b\[[\d;]*m")
SECONDS_TO_END_AFTER_A_SIGNAL = 10


@dataclass(frozen=True)
class Batch:
    program: str
    framework: Framework
    target: str
    tests: Sequence[str]
    arguments: Sequence[str] = ()
    environment: Sequence[str] = ()
    replaced_files: Mapping[str, Path] = field(default_factory=dict)


@dataclass
class Outcome:
    """Tests that were skipped, or that passed with no launch, are in neither `passed` nor `failed`."""

    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    kernels: list[str] = field(default_factory=list)
    # What went wrong with the run itself. No list of causes excuses these.
    problems: list[str] = field(default_factory=list)
    # How long each test that has a verdict took.
    seconds: dict[str, float] = field(default_factory=dict)
    cpu_seconds: float = 0

    def add_report(self, path: Path) -> None:
        if not path.exists():
            self.problems.append("wavetrap wrote no report")
            return
        report = json.loads(path.read_text())
        self.findings += report["findings"]
        self.kernels = sorted({*self.kernels, *(dispatch["kernel"] for dispatch in report["dispatches"])})
        # A finding that ends the program, and a test that fails, are judged by themselves.
        gaps = [gap["reason"] for gap in report.get("gaps", []) if not gap.get("follows_finding")]
        if unexplained := [gap for gap in gaps if not gap.startswith("the program ended with exit status")]:
            self.problems.append(f"some work went unchecked: {unexplained}")


def under_wavetrap(target: str, report: str) -> list[str]:
    # With a seed, a race in a library has the same result in every run.
    options = ["--target", target, "--seed", "0", "--report", report, "--error-exitcode", "0"]
    return ["wavetrap", "run", *options, "--allow-no-dispatch", "--"]


class Watchdog:
    """Ends a process unless `feed` is called often enough."""

    def __init__(self, pid: int, seconds: float) -> None:
        self.pid = pid
        self.seconds = seconds
        self.fed_at = time.monotonic()
        self.has_fired = False
        self.dismissed = threading.Event()
        threading.Thread(target=self.watch, daemon=True).start()

    def feed(self) -> None:
        self.fed_at = time.monotonic()

    def watch(self) -> None:
        while time.monotonic() < self.fed_at + self.seconds:
            if self.dismissed.wait(self.fed_at + self.seconds - time.monotonic()):
                return
        self.has_fired = True
        # wavetrap passes the signal on to the program, and still writes its report.
        os.kill(self.pid, signal.SIGTERM)
        if not self.dismissed.wait(SECONDS_TO_END_AFTER_A_SIGNAL):
            os.kill(self.pid, signal.SIGKILL)


class Progress:
    """Follows the output of one process, and notes its verdicts in an outcome."""

    def __init__(self, batch: Batch, outcome: Outcome) -> None:
        self.framework = batch.framework
        self.outcome = outcome
        self.waiting = dict.fromkeys(test for test in batch.tests if test not in outcome.seconds)
        self.running: str | None = None
        self.has_launched = False
        self.started_at = time.monotonic()

    def follow(self, lines: Iterator[str], log: TextIO, watchdog: Watchdog) -> None:
        for line in lines:
            text = COLOUR.sub("", LOGGED_CALL.sub("", line))
            log.write(text)
            if self.framework.start and (start := self.framework.start.search(text)):
                self.running = start["name"]
                self.has_launched = False
                self.started_at = time.monotonic()
                watchdog.feed()
            if LAUNCH.search(line):
                self.has_launched = True
            if (end := self.framework.end.search(text)) and end["name"] in self.waiting:
                self.finish(end["name"], end["verdict"])
                watchdog.feed()

    def finish(self, test: str, verdict: str) -> None:
        if verdict == self.framework.passing_verdict:
            if self.has_launched:
                self.outcome.passed.append(test)
        elif verdict not in self.framework.skipping_verdicts:
            self.outcome.failed.append(test)
        self.outcome.seconds[test] = round(time.monotonic() - self.started_at, 2)
        del self.waiting[test]
        self.running = None
        self.has_launched = False
        self.started_at = time.monotonic()


def run_process(root: Root, batch: Batch, work: Path, report: str, timeout: float, outcome: Outcome) -> bool:
    """Runs the tests that have no verdict yet. True if one of them ended the process, and others are left."""
    progress = Progress(batch, outcome)
    failures_before = len(outcome.failed)
    program = ["stdbuf", "-oL", batch.program, *batch.arguments, *batch.framework.select(list(progress.waiting), work)]
    words = [*ENVIRONMENT, *LOG_CALLS, *batch.environment, *under_wavetrap(batch.target, report), *program]
    command = root.command(work, words, batch.replaced_files)
    with (
        (work / "output.log").open("a") as log,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as process,
    ):
        assert process.stdout
        watchdog = Watchdog(process.pid, timeout)
        progress.follow(process.stdout, log, watchdog)
        watchdog.dismissed.set()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    outcome.cpu_seconds += usage.ru_utime + usage.ru_stime
    outcome.add_report(work / report)
    if watchdog.has_fired:
        outcome.problems.append(f"{progress.running or 'the program'} did not end in {timeout:g} s")
    if progress.running in progress.waiting:
        progress.finish(progress.running, "ended the process")
        return bool(progress.waiting)
    if process.returncode and len(outcome.failed) == failures_before:
        outcome.problems.append(f"exit status {process.returncode}, although no test failed")
    elif progress.waiting:
        outcome.problems.append(
            f"{len(progress.waiting)} tests gave no verdict, such as {next(iter(progress.waiting))}"
        )
    return False


def run_batch(root: Root, batch: Batch, work: Path, timeout: float) -> Outcome:
    outcome = Outcome()
    attempt = 1
    while batch.tests and run_process(root, batch, work, f"report-{attempt}.json", timeout, outcome):
        attempt += 1
    return outcome
