"""Time `wavetrap disasm` and llvm-objdump on one large code object.

Times are CPU time, the best of several runs.
"""

import json
import subprocess
import sys
from pathlib import Path

from suites.lib.objdump import libclc, objdump_command
from suites.lib.options import Parser
from suites.lib.processes import least_cpu_seconds

GOAL = 20


def main(parser: Parser) -> int:
    parser.add_argument("file", nargs="?", type=Path, help="a bare code object (default: libclc for gfx1100)")
    parser.add_binary()
    options = parser.parse_with_binary()
    path = options.file or libclc("gfx1100")
    ours = [options.binary, "disasm", str(path), "--format"]
    functions = json.loads(subprocess.check_output([*ours, "json"]))["functions"]
    count = sum(len(function["instructions"]) for function in functions)
    print(f"{path.name}: {count} instructions in {len(functions)} functions")
    peer = least_cpu_seconds(objdump_command(path, functions[0]["target"], functions[0]["wave_size"]), runs=3)
    print(f"llvm-objdump-22  {peer:.3f} s")
    times = {form: least_cpu_seconds([*ours, form], runs=7) for form in ("text", "json")}
    for form, seconds in times.items():
        print(f"wavetrap, {form}   {seconds:.3f} s  {peer / seconds:.1f} times as fast")
    if peer < GOAL * max(times.values()):
        sys.exit(f"the goal is {GOAL} times")
    return 0
