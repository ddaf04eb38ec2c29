"""Time `wavetrap stats` on a large library, and `launch --profile` against an unchecked and a checked launch.

The library is Debian's rocSPARSE (`apt install librocsparse0`). Its peer is one pass over the file's bytes. The heap is
bounded with RLIMIT_DATA, which does not count the mapped file. Times are CPU times, the best of --runs.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from suites.lib.builds import compile_opencl
from suites.lib.options import Parser
from suites.lib.paths import ROOT
from suites.lib.processes import least_cpu_seconds

HEAP_LIMITS_MB = [50, 100, 150, 200, 300]
# From tests/kernels: streaming, LDS with barriers, a tiled product, divergent loops, scattered reads, and scratch.
LAUNCHES = [
    ("partial", "partial_line --grid 32768 --block 256 u32[8388608] WORDS"),
    ("local", "tree_sum --grid 16384 --block 256 u64[16384] WORDS lds[2048]"),
    ("local", "tiled_product --grid 32,32 --block 16,16 f32[262144] f32[262144] f32[262144] 512"),
    ("branches", "binary_gcd --grid 4096 --block 256 u32[1048576] WORDS OTHERS"),
    ("data", "checksum_text --grid 4096 --block 256 u8[8388608] WORDS"),
    ("private", "stream_cipher --grid 128 --block 256 u32[32768] WORDS"),
]


def fits_in(megabytes: int, command: list[str]) -> bool:
    limited = ["prlimit", f"--data={megabytes * 10**6}", "--core=0", *command]
    return subprocess.run(limited, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False).returncode == 0


def bench_library(binary: str, library: Path, runs: int) -> None:
    rows = subprocess.run([binary, "stats", "--format=csv", library], check=True, capture_output=True).stdout
    kernels = len(rows.splitlines()) - 1
    peer = least_cpu_seconds(["cksum", str(library)], runs)
    print(f"{library.name}: {library.stat().st_size / 1e9:.2f} GB, {kernels} kernels; cksum takes {peer:.2f} s")
    for form in ["text", "json", "csv", "html"]:
        command = [binary, "stats", f"--format={form}", str(library)]
        took = least_cpu_seconds(command, runs)
        heap = next((f"under {limit}" for limit in HEAP_LIMITS_MB if fits_in(limit, command)), "OVER 300")
        print(f"  {form:5} {took:5.2f} s ({took / peer:4.1f}x cksum), heap {heap} MB", flush=True)


def bench_profile(binary: str, targets: list[str], runs: int, scratch: Path) -> None:
    rng = np.random.default_rng(1)
    inputs = {name: scratch / f"{name}.npy" for name in ["WORDS", "OTHERS"]}
    for path in inputs.values():
        np.save(path, rng.integers(0, 2**32, 1 << 23, np.uint32))
    ratios: dict[str, list[float]] = {"no checks": [], "all checks": []}
    for file, launch in LAUNCHES:
        row = f"{launch.split()[0]:14}"
        for target in targets:
            code = str(scratch / "code.hsaco")
            compile_opencl(ROOT / f"tests/kernels/{file}.cl", target, code)
            command = [binary, "launch", code, *(str(inputs.get(word, word)) for word in launch.split())]
            ways = [["--check=none"], [], ["--check=none", "--profile"]]
            plain, checked, profiled = (least_cpu_seconds(command + more, runs) for more in ways)
            ratios["no checks"].append(profiled / plain)
            ratios["all checks"].append(profiled / checked)
            row += f"  {target} {profiled:5.2f} s, {profiled / plain:5.2f}x and {profiled / checked:4.2f}x"
        print(row, flush=True)
    for name, own in ratios.items():
        print(f"--profile to {name}: {statistics.geometric_mean(own):.2f}x (geometric mean), at most {max(own):.2f}x")


def main(parser: Parser) -> int:
    parser.add_binary()
    parser.add_argument("--library", type=Path, default=Path("/usr/lib/x86_64-linux-gnu/librocsparse.so.0"))
    parser.add_list("--targets", "gfx942,gfx1100")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_with_binary()
    if options.library.exists():
        bench_library(options.binary, options.library, options.runs)
    else:
        print(f"skipped {options.library}: it is not installed", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        bench_profile(options.binary, options.targets, options.runs, Path(scratch))
    return 0
