"""Time `wavetrap waves` on large dumps of each kind, against `grep -c` on the same file.

Each dump is made at the given size (200 MB) and at a tenth of it. Times are CPU seconds, the best of three runs.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from suites.lib.options import Parser
from suites.lib.paths import RELEASE_BINARY

RANDOM = random.Random(1)
LANES = [f"{RANDOM.getrandbits(32):08x}" for _ in range(64)]


def pc(wave: int) -> int:
    return 0x7F00_0010_0000 + 8 * (wave % 50)


def registers(wave: int) -> dict[str, int]:
    """A halted gfx9 wave, in the order of umr's table."""
    names = "STATUS PC_HI PC_LO INST_DW0 INST_DW1 EXEC_HI EXEC_LO HW_ID GPR_ALLOC LDS_ALLOC TRAPSTS IB_STS"
    values = [0x12000, pc(wave) >> 32, pc(wave) & 0xFFFFFFFF, 0xBF8C0F70, 0, 1, 1, 0x800000, 0x1000700, 0, 0, 0]
    return dict(zip(names.split(), values, strict=True))


def slot(wave: int) -> tuple[int, ...]:
    return (wave // 512 % 4, 0, wave // 32 % 16, wave // 8 % 4, wave % 8)


def umr_table(wave: int) -> str:
    words = [*registers(wave).values(), *[0] * 7]
    return " ".join([*map(str, slot(wave)), *(f"{word:08x}" for word in words)]) + "\n"


def all_pcs_differ(wave: int) -> str:
    """The worst case for grouping."""
    return umr_table(wave).replace(f" {pc(wave) & 0xFFFFFFFF:08x} ", f" {0x100000 + 4 * wave:08x} ")


def umr_blocks(wave: int) -> str:
    cells = [f"ixSQ_WAVE_{name}: {value:08x} | " for name, value in (registers(wave) | {"M0": 0}).items()]
    lines = ["-" * 54, "se{}.sh{}.cu{}.simd{}.wave{}".format(*slot(wave)), "", "Main Registers:"]
    lines += ["\t" + "".join(cells[first : first + 4]) for first in range(0, len(cells), 4)]
    lines += [f">SGPRS[{n}..{n + 3}] = {{ {', '.join(LANES[:4])} }}" for n in range(0, 32, 4)]
    lines += ["VGPRS:        t00"] + [f"    [{n:3}] = {{ {' '.join(LANES)} }}" for n in range(32)]
    lines += ["PGM_MEM:"] + [f"    pgm[8@{pc(wave):#x} + {4 * n:#x}] = 0xbf800000\ts_nop 0" for n in range(16)]
    return "\n".join(lines) + "\n"


def debug_agent(wave: int) -> str:
    lanes = " ".join(f"[{lane}] {word}" for lane, word in enumerate(LANES))
    lines = [f"wave_{wave + 1}: pc={pc(wave):#x} (stopped, reason: MEMORY_VIOLATION)", "", "scalar registers:"]
    lines += ["".join(f"{f's{n + column}: ':>16}{LANES[column]}" for column in range(4)) for n in range(0, 96, 4)]
    lines += ["", "vector registers:"] + [f"{f'v{n}: ':>16}{lanes}" for n in range(32)]
    lines += ["", "Disassembly for function k:"] + [f"    {pc(wave) + 4 * n:#x}:    s_nop 0" for n in range(16)]
    return "\n".join(lines) + "\nEnd of disassembly.\n"


def rocgdb(wave: int) -> str:
    frame = f"{pc(wave):#018x} in reduce<float, 8> (out=<optimized out>, in=<optimized out>, n=1024) at reduce.hip:57"
    return f'  {wave + 5}  AMDGPU Wave 1:2:1:{wave + 1} ({wave // 4},0,0)/{wave % 4} "trainer"  {frame}\n'


def kernel_log(number: int) -> str:
    start = f"[{number}.000001] amdgpu 0000:03:00.0: amdgpu:"
    return (
        f"{start} [gfxhub] page fault (src_id:0 ring:24 vmid:5 pasid:128)\n"
        f"{start}   in page starting at address {0x8000_0000_0000 + 4096 * (number % 5000):#018x} from client 10\n"
        f"[{number}.000002] usb 1-1: new high-speed USB device number 7 using xhci_hcd\n"
    )


KINDS: list[Callable[[int], str]] = [umr_blocks, umr_table, all_pcs_differ, debug_agent, rocgdb, kernel_log]


def make(path: Path, record: Callable[[int], str], size: int) -> int:
    """Gives the number of records."""
    count = written = 0
    with path.open("w") as file:
        while written < size:
            written += file.write(record(count))
            count += 1
    return count


def measure(command: list[str]) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    runs = []
    for _ in range(3):
        with tempfile.TemporaryFile() as output:
            # Python would reap a process that nothing refers to, and its usage would be lost.
            process = subprocess.Popen(command, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{command} failed")
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return min(runs)


def main(parser: Parser) -> int:
    parser.add_argument("binary", nargs="?", default=str(RELEASE_BINARY))
    parser.add_argument("megabytes", nargs="?", type=int, default=200)
    options = parser.parse_with_binary()
    binary = options.binary
    size = options.megabytes * 10**6
    print(f"{'kind':14} {'records':>9} {'seconds':>8} {'MB':>5} {'x a tenth':>10} {'x grep':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dump")
        for kind in KINDS:
            count = make(path, kind, size // 10)
            summary = subprocess.run([binary, "waves", path], capture_output=True, check=True, text=True).stdout
            found = int(re.findall(r"^(\d+) waves", summary, re.MULTILINE)[0])
            if found != (0 if kind is kernel_log else count):
                sys.exit(f"{kind.__name__}: {found} waves were read from {count} records")
            small, _ = measure([binary, "waves", str(path)])
            count = make(path, kind, size)
            seconds, peak = measure([binary, "waves", str(path)])
            grep, _ = measure(["grep", "-c", "0", str(path)])
            print(
                f"{kind.__name__:14} {count:9} {seconds:8.2f} {peak:5.0f} {seconds / small:10.1f} {seconds / grep:7.1f}"
            )
    return 0
