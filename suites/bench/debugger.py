"""Measure what the debugger's recording and conditions cost, and how long a step back takes.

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
# For each kernel: the start of a line in its innermost loop, and conditions that never hold there.
CONDITIONS = {
    "hash": (
        "mixed = rotate(",
        [
            "get_global_id(0) == 999999999",
            "blockIdx.x == 5000 && threadIdx.x == 3",
            "$v0 == 12345 && $_lane == 64",
            "mixed * 2 + 1 == 0",
            "mixed / rounds > 5000000",
            "out[get_global_id(0)] == 7",
        ],
    ),
    "stencil": ("if (x > 0 && y > 0", ["x + y < 0", "isnan(in[y * n + x])"]),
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


def condition_seconds(wavetrap: str, launch: list[str], line: int, condition: str, runs: int) -> float:
    script = ["-ex", f"break {line} if {condition}", "-ex", "run", "-ex", "info breakpoints"]
    command = [wavetrap, "debug", "--batch", *script, *launch]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if "already hit" in said or "exited" not in said:
        raise SystemExit(f"The run with `{condition}` did not reach its end:\n{said}")
    return least_cpu_seconds(command, runs)


def main(parser: Parser) -> int:
    parser.add_binary("--wavetrap")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_with_binary()
    with tempfile.TemporaryDirectory() as folder:
        code = f"{folder}/workload.hsaco"
        source = Path(__file__).with_name("workload.cl")
        compile_opencl(source, "gfx942", code)
        for name, rest in CASES.items():
            launch = ["launch", "--check", "none", "--threads", "1", code, name, *rest.split()]
            plain, recorded = (
                least_cpu_seconds([options.binary, *front, *launch], options.runs)
                for front in ([], ["debug", "--batch", "-ex", "run"])
            )
            back, record = step_back(options.binary, launch)
            print(f"{name}: {plain:.2f} s alone, {recorded:.2f} s recorded, {recorded / plain:.2f} times")
            print(f"  reverse-stepi: {back:.3f} s. {record}")
            start, conditions = CONDITIONS[name]
            line = source.read_text().partition(start)[0].count("\n") + 1
            for condition in conditions:
                seconds = condition_seconds(options.binary, launch, line, condition, options.runs)
                print(f"  break {line} if {condition}: {seconds:.2f} s, {seconds / plain:.1f} times")
    return 0
