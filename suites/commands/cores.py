"""Have AMD's ROCdbgapi and wavetrap read the cores that `gcore --rocm` writes, and compare all that they find.

The library is Debian's, and is unpacked into the folder of the `rocm` suite.
"""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from suites.lib.builds import for_gpu
from suites.lib.options import Parser
from suites.lib.paths import CACHES, INCLUDE, ROOT
from suites.rocm.root import Root

TARGETS = (
    "gfx900,gfx906,gfx908,gfx90a,gfx942,gfx950,gfx1010,gfx1030,gfx1030+wave64,gfx1100,gfx1151,gfx1201,gfx1201+wave64"
)
LAUNCH = "overrun --grid 3,2 --block 80,2 f32[4] i32[100] 100"
# How the waves are stopped, and the kernel's last argument.
STOPS = [("-O2", ["run"], "0"), ("-O0", ["run"], "0"), ("-O2", ["run"], "1"), ("-O0", ["break 11", "run"], "0")]
# The library's reasons for a stop, as wavetrap's states.
STATES = {1: "breakpoint", 1 << 11: "trapped", 1 << 13: "memory-fault", 1 << 15: "illegal-instruction"}
# The library hides the bits of the others that the trap handler uses.
PLAIN_REGISTERS = ["m0", "mode", "trapsts", "excp_flag_priv", "excp_flag_user", "trap_ctrl"]
SCC_BITS = {"STATUS": 0, "STATE_PRIV": 9}

Wave = dict[str, Any]


def number(words: list[int]) -> int:
    return sum(word << 32 * index for index, word in enumerate(words))


def numbers(cells: Any) -> Any:
    return int(cells, 16) if isinstance(cells, str) else [numbers(cell) for cell in cells or []]


def bank(wave: Wave, letter: str) -> list[list[int]]:
    return [wave[name] for name in (f"{letter}{index}" for index in range(256)) if name in wave]


def differences(theirs: Wave, ours: Wave, lds: list[int], private: list[int]) -> Iterator[str]:
    registers = ours["registers"]
    scc_register = "STATE_PRIV" if "STATE_PRIV" in registers else "STATUS"
    pairs: dict[str, tuple[Any, Any]] = {}
    pairs |= {name: (number(theirs[name]), numbers(ours[name])) for name in ["pc", "exec", "vcc"]}
    pairs |= {name: (theirs[name][0], numbers(registers[name.upper()])) for name in PLAIN_REGISTERS if name in theirs}
    scc = [
        value >> SCC_BITS[scc_register] & 1
        for value in (theirs[scc_register.lower()][0], numbers(registers[scc_register]))
    ]
    # Before gfx10 the library also lists the six SGPRs that stand for VCC, XNACK_MASK and FLAT_SCRATCH.
    sgprs = [word for (word,) in bank(theirs, "s")]
    pairs |= {
        "scc": (scc[0], scc[1]),
        "sgprs": (sgprs if len(sgprs) == 106 else sgprs[:-6], numbers(ours["sgprs"])),
        "vgprs": (bank(theirs, "v"), numbers(ours["vgprs"])),
        "agprs": (bank(theirs, "a"), numbers(ours["agprs"])),
        "lds": (theirs["lds"], lds[: len(theirs["lds"])]),
        "private memory": (theirs["private"][: len(private)], private),
        "lanes": (theirs["lanes"], ours["wave_size"]),
        "state": (STATES.get(theirs["reasons"]), ours["state"] if ours["state"] in STATES.values() else None),
    }
    return (name for name, (left, right) in pairs.items() if left != right)


def private_memory(wavetrap: str, core: Path, waves: int, words: int) -> list[list[int]]:
    """The start of each wave's, as the debugger reads it."""
    commands = [
        f"--ex={line}" for wave in range(waves) for line in (f"thread {wave + 1}", f"x/{words}xw private_wave#0")
    ]
    lines = subprocess.check_output([wavetrap, "debug", "--batch", *commands, core], text=True).splitlines()
    found = [int(word, 16) for line in lines if line.startswith("private_wave#") for word in line.split()[1:]]
    return [found[wave * words :][:words] for wave in range(waves)]


def compare(wavetrap: str, root: Root, work: Path) -> tuple[int, set[str]]:
    """Gives the number of waves, and what differs."""
    listed = subprocess.run(root.command(work, ["./dbgapi_waves", "core"]), capture_output=True, text=True, check=False)
    if listed.returncode:
        return 0, {listed.stderr.strip()}
    lines = [json.loads(line) for line in listed.stdout.splitlines()]
    theirs = {(tuple(wave["workgroup"]), wave["index"]): wave for wave in lines if "pc" in wave}
    document = json.loads(subprocess.check_output([wavetrap, "waves", "--format=json", work / "core"]))
    ours = {(tuple(wave["workgroup"]), wave["index"]): wave for wave in document["waves"]}
    if not ours or ours.keys() != theirs.keys():
        return len(theirs), {"the waves"}
    first = next(iter(theirs.values()))
    (dispatch,) = document["dispatches"]
    wrong = set()
    if [line for line in lines if "pc" not in line] != document["code_objects"]:
        wrong.add("the code objects")
    if first["grid"] != [groups * size for groups, size in zip(dispatch["grid"], dispatch["block"], strict=True)]:
        wrong.add("the grid")
    lds = {group: numbers(wave["lds"]) for (group, _), wave in ours.items() if wave["lds"]}
    words = min(len(first["private"]), 1024)
    privates = private_memory(wavetrap, work / "core", len(ours), words)
    for (key, wave), private in zip(ours.items(), privates, strict=True):
        wrong |= set(differences(theirs[key], wave, lds[key[0]], private))
        wrong |= {"private memory"} if len(private) != words else set()
    return len(ours), wrong


def main(parser: Parser) -> int:
    parser.add_binary()
    parser.add_list("--targets", TARGETS)
    options = parser.parse_with_binary()
    root = Root((CACHES / "rocm/root").resolve(), Path(options.binary))
    root.provide(["amd-dbgapi-dev"])
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "amd-dbgapi").symlink_to(root.path("/usr/include/amd-dbgapi"))
        library = root.path("/usr/lib/x86_64-linux-gnu/librocm-dbgapi.so.0")
        client = [str(ROOT / "suites/inputs/dbgapi_waves.c"), str(library), "-Wl,--allow-shlib-undefined"]
        subprocess.run(
            ["clang-22", "-std=c23", "-D_GNU_SOURCE", "-I.", *client, "-o", "dbgapi_waves"], cwd=work, check=True
        )
        for name in options.targets:
            target, _, wave64 = name.partition("+")
            flags = ["-g", "-w", f"-include{INCLUDE / 'work_items.h'}", *["-mwavefrontsize64"] * bool(wave64)]
            waves = 0
            wrong: set[str] = set()
            for level, commands, traps in STOPS:
                (work / "core").unlink(missing_ok=True)
                source = ROOT / "tests/debugger/core.cl"
                subprocess.run([*for_gpu(target), *flags, level, source, "-o", "code"], cwd=work, check=True)
                script = [f"--ex={line}" for line in [*commands, "gcore --rocm core"]]
                debug = [options.binary, "debug", "--batch", *script, "launch", "code", *LAUNCH.split(), traps]
                subprocess.run(debug, cwd=work, capture_output=True, check=True)
                count, differing = compare(options.binary, root, work)
                waves += count
                wrong |= differing
            outcome = f"differing in {', '.join(sorted(wrong))}" if wrong else "all alike"
            print(f"{name}: {waves} waves, {outcome}", flush=True)
            failures += bool(wrong)
    return int(failures > 0)
