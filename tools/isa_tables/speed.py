"""Times `wavetrap disasm` and llvm-objdump on one large code object. Times are CPU time, the best of several runs."""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path

from .real_code import RELEASE_BINARY, libclc, objdump_command

GOAL = 20


def _seconds(command: list[str], runs: int) -> float:
    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(runs))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench/disasm", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a bare code object (default: libclc for gfx1100)")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    options = parser.parse_args()
    path = options.file or libclc("gfx1100")
    ours = [str(options.binary), "disasm", str(path), "--format"]
    functions = json.loads(subprocess.check_output([*ours, "json"]))["functions"]
    count = sum(len(function["instructions"]) for function in functions)
    print(f"{path.name}: {count} instructions in {len(functions)} functions")
    peer = _seconds(objdump_command(path, functions[0]["target"], functions[0]["wave_size"]), runs=3)
    print(f"llvm-objdump-22  {peer:.3f} s")
    times = {form: _seconds([*ours, form], runs=7) for form in ("text", "json")}
    for form, seconds in times.items():
        print(f"wavetrap, {form}   {seconds:.3f} s  {peer / seconds:.1f} times as fast")
    sys.exit(0 if peer >= GOAL * max(times.values()) else f"the goal is {GOAL} times")


if __name__ == "__main__":
    main()
