"""Measure what a launch costs under `wavetrap run`, and what an idle runtime costs, with Debian's HIP."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from suites.lib.options import Parser
from suites.lib.paths import PROGRAMS
from suites.lib.processes import cpu_seconds_of_process, timed

LAUNCHES = 10_000
IDLE_SECONDS = 3


def idle_seconds(command: list[str | Path]) -> float:
    """CPU time of every thread of wavetrap and of the program, while that waits for input."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        assert run.stdout and run.stdout.readline()
        time.sleep(0.5)
        processes = [str(run.pid), *Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()]
        before = sum(map(cpu_seconds_of_process, processes))
        time.sleep(IDLE_SECONDS)
        return sum(map(cpu_seconds_of_process, processes)) - before


def main(parser: Parser) -> int:
    parser.add_binary()
    options = parser.parse_with_binary()
    with tempfile.TemporaryDirectory() as work:
        program = Path(work) / "features"
        source = PROGRAMS / "features.hip"
        subprocess.run(["hipcc", "-O2", "--offload-arch=gfx900", source, "-o", program], check=True)
        for checks in ["all", "none"]:
            run = [options.binary, "run", "--check", checks, "--", program]
            one, many = (
                min(timed([*run, str(count)], stderr=subprocess.DEVNULL) for _ in range(3)) for count in (1, LAUNCHES)
            )
            print(f"--check {checks}: one launch takes {one.wall:.2f} s,", end=" ")
            print(f"and {LAUNCHES} take {many.wall - one.wall:.2f} s more ({many.cpu - one.cpu:.2f} s of CPU time)")
        print(f"idle for {IDLE_SECONDS} s: {idle_seconds([*run, 'idle']) * 1e3:.3f} ms of CPU time")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return 0
