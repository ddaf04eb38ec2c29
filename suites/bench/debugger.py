"""Measure what the debugger's recording costs, and how long a step back takes.

The steps back follow 100 M wave-instructions, with no checks. Times are CPU times, the best of --runs.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from suites.lib.builds import compile_opencl
from suites.lib.options import Parser
from suites.lib.processes import cpu_seconds_of_process, least_cpu_seconds

CASES = {
    "hash": "--grid 4096 --block 256 u32[1048576] 1024",
    "stencil": "--grid 524288 --block 256 f32[134217728] f32[134217728] 8192",
}
INSTRUCTIONS = 100_000_000


def step_back(wavetrap: str, launch: list[str]) -> tuple[float, str]:
    """The longest of several steps back, and what `info record` said before them."""
    with subprocess.Popen([wavetrap, "debug", *launch], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:

        def ask(line: str) -> tuple[float, str]:
            assert it.stdin and it.stdout
            start = cpu_seconds_of_process(it.pid)
            print(line, "echo \\nanswered\\n", sep="\n", file=it.stdin, flush=True)
            answer = "".join(iter(it.stdout.readline, "answered\n"))
            return cpu_seconds_of_process(it.pid) - start, answer

        record = ask(f"starti\nrecord goto {INSTRUCTIONS}\ninfo record")[1]
        record = " ".join(re.findall(r"Current instruction number.*|\d+ checkpoints.*", record))
        return max(ask("reverse-stepi")[0] for _ in range(5)), record


def main(parser: Parser) -> int:
    parser.add_binary("--wavetrap")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_with_binary()
    with tempfile.TemporaryDirectory() as folder:
        code = f"{folder}/workload.hsaco"
        compile_opencl(Path(__file__).with_name("workload.cl"), "gfx942", code)
        for name, rest in CASES.items():
            launch = ["launch", "--check", "none", "--threads", "1", code, name, *rest.split()]
            plain, recorded = (
                least_cpu_seconds([options.binary, *front, *launch], options.runs)
                for front in ([], ["debug", "--batch", "-ex", "run"])
            )
            back, record = step_back(options.binary, launch)
            print(f"{name}: {plain:.2f} s alone, {recorded:.2f} s recorded, {recorded / plain:.2f} times")
            print(f"  reverse-stepi: {back:.3f} s. {record}")
    return 0
