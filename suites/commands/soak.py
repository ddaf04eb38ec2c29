"""Run tests/programs/soak.hip under `wavetrap run` for a long time, and look for leaks and deadlocks.

The program works in laps, and holds nothing between them. That is when both processes are measured. The first half of
the run is for caches and quarantines to fill; in the second, nothing may grow.

It uses HIP 6.3.3, as the `clients` suite provides it, since HIP 5.2 itself leaks with every stream.
"""

import argparse
import os
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from suites.lib.options import Parser
from suites.lib.toolchains import built, hip6_compiler

PRINTS_IN_A_LAP = 8
WATCHDOG_SECONDS = 60
# How much the last quarter's median may exceed the third's. The C library's heap varies, and so does the
# number of mappings that the kernel merges.
SLACK = {"resident KiB": 1024, "page tables KiB": 256, "descriptors": 0, "threads": 0, "mappings": 32}

Sample = dict[str, int]


def build() -> list[Path]:
    """The program, and its device code as a module."""
    command, libraries = hip6_compiler(["gfx942"])
    builds = {"soak": libraries, "soak.hsaco": ["--offload-device-only"]}
    return [built(name, "soak.hip", command, flags) for name, flags in builds.items()]


def measure(process: int) -> Sample:
    folder = Path(f"/proc/{process}")
    status = {name: value.split() for name, value in (line.split(":", 1) for line in (folder / "status").open())}
    return {
        "resident KiB": int(status["VmRSS"][0]),
        "page tables KiB": int(status["VmPTE"][0]),
        "descriptors": len(list((folder / "fd").iterdir())),
        "threads": int(status["Threads"][0]),
        "mappings": (folder / "maps").read_text().count("\n"),
    }


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def watched_lines(descriptor: int) -> Iterator[list[str]]:
    pending = b""
    while select.select([descriptor], [], [], WATCHDOG_SECONDS)[0]:
        if not (more := os.read(descriptor, 1 << 16)):
            sys.exit("the program ended early")
        *lines, pending = (pending + more).split(b"\n")
        yield from (line.decode().split() for line in lines)
    sys.exit(f"deadlock: a lap has not ended after {WATCHDOG_SECONDS} s")


def finish_lap(lines: Iterator[list[str]]) -> tuple[int, int]:
    """Checks what the kernels print. Gives the program's process id, and its count of HIP calls."""
    for _ in range(PRINTS_IN_A_LAP):
        if (line := next(lines))[0] != "total" or line[1] != line[2]:
            sys.exit(f"a kernel's line is wrong or missing: {line}")
    _, process, operations = next(lines)
    return int(process), int(operations)


def is_flat(name: str, samples: list[Sample]) -> bool:
    """Prints the median of each quarter of the laps."""
    quarters = [samples[len(samples) * index // 4 : len(samples) * (index + 1) // 4] for index in range(4)]
    leaks = 0
    for resource, slack in SLACK.items():
        medians = [statistics.median_low(sample[resource] for sample in quarter) for quarter in quarters]
        grows = medians[3] > medians[2] + slack
        print(f"{name:9}{resource:16}{''.join(f'{median:9}' for median in medians)}{'  grows' * grows}")
        leaks += grows
    return not leaks


def main(parser: Parser) -> int:
    parser.add_argument("seconds", nargs="?", type=float, default=3600)
    parser.add_binary()
    parser.add_argument("--cores", type=float, default=float("inf"), help="pause between laps, to use only this many")
    parser.add_argument("--log", type=argparse.FileType("w"), help="write every lap's figures here")
    options = parser.parse_with_binary()
    command = [options.binary, "run", "--check", "all", "--", *build()]
    samples: dict[str, list[Sample]] = {"program": [], "wavetrap": []}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        assert run.stdin and run.stdout
        lines = watched_lines(run.stdout.fileno())
        start = time.monotonic()
        try:
            while time.monotonic() - start < options.seconds or len(samples["program"]) < 4:
                run.stdin.write(b"\n")
                program, operations = finish_lap(lines)
                latest = {"program": measure(program), "wavetrap": measure(run.pid)}
                for name, sample in latest.items():
                    samples[name].append(sample)
                if options.log:
                    figures = [value for sample in latest.values() for value in sample.values()]
                    print(round(time.monotonic() - start), operations, *figures, file=options.log, flush=True)
                busy = cpu_seconds(program) + cpu_seconds(run.pid)
                time.sleep(max(0, start + busy / options.cores - time.monotonic()))
            run.stdin.close()
            status = run.wait(WATCHDOG_SECONDS)
        finally:
            run.kill()
    laps = len(samples["program"])
    seconds = time.monotonic() - start
    print(f"{laps} laps and {operations} HIP calls in {seconds:.0f} s, {busy:.0f} s of CPU time; exit status {status}")
    verdicts = [is_flat(name, series) for name, series in samples.items()]
    return int(status != 0 or not all(verdicts))
