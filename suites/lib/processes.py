"""Running other programs, and timing them."""

import resource
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]


class Failure(Exception):
    """A case could not be built or run."""


class Timing(NamedTuple):
    wall: float
    cpu: float
    output: str


def output_of(command: Command, text: str = "", timeout: float = 300) -> str:
    try:
        run = subprocess.run(command, input=text, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise Failure(f"{command[0]} did not end in {timeout} s") from None
    if run.returncode:
        raise Failure(f"exit status {run.returncode}: " + " | ".join((run.stderr + run.stdout).splitlines()[:4]))
    return run.stdout


def forbid_core_files() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def cpu_seconds_of_children() -> float:
    """Of those that have ended so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds_of_process(process: int | str) -> float:
    """Of the threads that a running process has now."""
    threads = Path(f"/proc/{process}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def timed(command: Command, stdout: int = subprocess.DEVNULL, stderr: int | None = None) -> Timing:
    wall_start = time.perf_counter()
    cpu_start = cpu_seconds_of_children()
    run = subprocess.run(command, check=True, stdout=stdout, stderr=stderr, text=True)
    return Timing(time.perf_counter() - wall_start, cpu_seconds_of_children() - cpu_start, run.stdout or "")


def least_cpu_seconds(command: Command, runs: int) -> float:
    return min(timed(command).cpu for _ in range(runs))
