"""Run the targets of fuzz/ for a while each.

They start from the project's own files, and from the public samples if those are there.
Needs `cargo install cargo-fuzz` and clang-22. A target goes on after a failure, and leaves its input in fuzz/artifacts.
"""

import hashlib
import io
import os
import re
import sqlite3
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy

from suites.lib.builds import compile_opencl
from suites.lib.options import Parser
from suites.lib.paths import RELEASE_BINARY, ROOT, SAMPLES

FUZZ = ROOT / "fuzz"
LONGEST = 16000
# These files are not whole in less.
LONGER = {"core": 200_000, "tables": 64_000}
PACKED_HEADER_BYTES = 17


def files(folder: Path, *patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


def scripts(name: str) -> list[bytes]:
    """One on each line, with `;` for its line breaks."""
    return [line.replace(b";", b"\n") for line in (FUZZ / "seeds" / name).read_bytes().splitlines()]


def code_objects() -> Iterator[bytes]:
    yield from files(ROOT, "examples/*.hsaco")
    for flags in ["-mcpu=gfx900 -O0", "-mcpu=gfx1100 -O2", "-mcpu=gfx1201 -O1 -gdwarf-4"]:
        command = (
            f"clang-22 -x cl -target amdgcn-amd-amdhsa -nogpulib -g {flags} fuzz/seeds/variables.cl -o /dev/stdout"
        )
        yield subprocess.run(command.split(), cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def kernels() -> Iterator[bytes]:
    """The code of each kernel of seeds/engines.cl, after the two bytes that fuzz/src/kernel.rs reads."""
    for machine, target, wave32 in [(3, "gfx942", 0), (6, "gfx1151", 4), (7, "gfx1201", 4)]:
        command = f"clang-22 -x cl -target amdgcn-amd-amdhsa -nogpulib -O2 -mcpu={target} -ffunction-sections -c"
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*command.split(), FUZZ / "seeds/engines.cl", "-o", "all.o"], cwd=folder, check=True)
            for name in re.findall(r"^KERNEL\((\w+)", (FUZZ / "seeds/engines.cl").read_text(), re.MULTILINE):
                extract = ["llvm-objcopy-22", f"--dump-section=.text.{name}=code", "all.o"]
                subprocess.run(extract, cwd=folder, check=True)
                code = Path(folder, "code").read_bytes()
                yield from (bytes([machine, flags | wave32]) + code for flags in (0x08, 0x09, 0x42))


def bundles() -> Iterator[bytes]:
    name = b"hipv4-amdgcn-amd-amdhsa--gfx942"
    code = files(ROOT, "examples/*.hsaco")[0]
    plain = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 56 + len(name), len(code), len(name)) + name + code
    yield from (plain, b"CCOB" + struct.pack("<HHIQ", 1, 0, len(plain), 0) + zlib.compress(plain))


def arrays() -> Iterator[bytes]:
    for kind in ["<f4", ">c8", ">U2", "|b1", [("a", "<i2", (2,)), ("b", "<f8")]]:
        for order in "CF":
            numpy.save(file := io.BytesIO(), numpy.ones((2, 3), kind, order))  # type: ignore[call-overload]
            yield file.getvalue()


def prints() -> Iterator[bytes]:
    text = b"%-+8.3f %#lx %2$*d %s %v4hhu %%%c\0".ljust(40, b"\0")
    arguments = struct.pack("<dQQ8s", 1.5, 255, 7, b"text")
    yield b"\0\x96" + text.rstrip(b"\0") + b"\n" + struct.pack("<I", 1) + arguments
    yield b"\1\0ab,%d %a\n" + struct.pack("<IQQd", 28 << 2 | 2, 0xAB, 1, 2.5)
    yield b"\1\0\n" + struct.pack("<I", 76 << 2) + text + arguments
    yield b"\2\0\n\2" + struct.pack("<QQ", 7 << 5 | 3, 0) + b"%5.2e|%s".ljust(16, b"\0") + arguments
    yield b"\2\0\n\3" + struct.pack("<QQ", 0, 4096)
    yield b"\3\0\n" + struct.pack("<3Q", 1, 1, 63).ljust(192, b"\0") + struct.pack("<QQII", 0, 3, 2, 1)
    yield b"\4\0\n" + struct.pack("<III128sI128s", 0, 1, 1, b"message", 1, struct.pack("<d", 2.5))


def waveforms() -> Iterator[bytes]:
    """In each, all channels make a few transfers."""
    address = "valid ready id:2 addr:16 len:8 size:3 burst:2 lock cache:4"
    full = {"aw": address, "ar": address, "w": "valid ready data:32 strb:4 last", "b": "valid ready id:2 resp:2"}
    full["r"] = "valid ready id:2 data:32 resp:2 last"
    lite = {"aw": "valid ready addr:8", "w": "valid ready data:32 strb:4", "b": "valid ready resp:2"}
    stream = {"t": "valid ready data:16 keep:2 strb:2 last id:2 dest:2"}
    older = full | {"aw": address.replace("len:8", "len:4"), "w": full["w"] + " id:2"}
    for port, options in [
        (full, "-w9 -b4 -n"),
        (older, "-x"),
        (lite, "-ps -cclk -rrst:high"),
        (stream, "-ss.tuser=rst[0:0]"),
    ]:
        signals = ["a/clk", "a/rst", *(f"a/s_{name}{field}" for name in port for field in port[name].split())]
        ones = [number for number, name in enumerate(signals) if name.endswith(("valid", "ready", "last", "burst:2"))]
        cycles = b"".join(bytes([number, 1, 63, 0]) for number in ones)
        yield f"{' '.join(signals)} {options}\n".encode() + cycles


def cores() -> Iterator[bytes]:
    """Of two waves each. This needs the release build."""
    for target in ["gfx90a", "gfx942", "gfx1030", "gfx1201"]:
        with tempfile.TemporaryDirectory() as folder:
            compile_opencl(ROOT / "tests/debugger/core.cl", target, Path(folder, "code"))
            launch = "launch code overrun --grid 2 --block 32 f32[4] i32[4] 0 0"
            debug = [str(RELEASE_BINARY), "debug", "--batch", "--ex=starti", "--ex=gcore --rocm core", *launch.split()]
            subprocess.run(debug, cwd=folder, capture_output=True, check=True)
            yield Path(folder, "core").read_bytes()


def databases() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        with sqlite3.connect(Path(folder, "db")) as database:
            database.executescript((ROOT / "crates/stats/tests/samples/rocpd.sql").read_text())
        yield Path(folder, "db").read_bytes()


def unpacked(kind: str) -> list[bytes]:
    return [zlib.decompress(file[PACKED_HEADER_BYTES:]) for file in files(ROOT, f"crates/model/tests/samples/*.{kind}")]


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "array": arrays,
    "capture": lambda: unpacked("capture"),
    "card": lambda: [bytes([family]) + bytes(range(8)) for family in range(10)],
    "code_object": lambda: [*code_objects(), *bundles()],
    "core": cores,
    "dap": lambda: scripts("dap.txt"),
    "debug_info": code_objects,
    "debugger": lambda: scripts("debugger.txt"),
    "dumps": lambda: files(SAMPLES, "dumps/*.txt") + files(ROOT, "tests/logs/*.txt"),
    "engines": kernels,
    "machine_code": kernels,
    "monitors": lambda: files(SAMPLES, "xclbin/*"),
    "pm4": lambda: [struct.pack("<8I", 0xC0027600, 0x20C, 1, 0, 0xC0023F00, 0, 0, 4)],
    "prints": prints,
    "reports": lambda: [*files(ROOT, "crates/model/tests/samples/*.json"), b"# known\nrace:sum*\n*:a.hip:3\n"],
    "snapshot": lambda: unpacked("snapshot"),
    "tables": lambda: [*files(SAMPLES, "rocprof/*.csv"), *files(ROOT, "crates/stats/tests/**/*.json"), *databases()],
    "waveform": waveforms,
    "words": lambda: scripts("words.txt"),
}


def fuzz(binary: Path, seconds: int) -> bool:
    target = binary.name
    corpus = FUZZ / "corpus" / target
    artifacts = FUZZ / "artifacts" / target
    for folder in (corpus, artifacts):
        folder.mkdir(parents=True, exist_ok=True)
    longest = LONGER.get(target, LONGEST)
    for seed in SEEDS[target]():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed[:longest])
    earlier = set(artifacts.iterdir())
    flags = f"-max_total_time={seconds} -max_len={longest} -timeout=10 -rss_limit_mb=2048 -close_fd_mask=1"
    flags += " -fork=1 -ignore_crashes=1"
    with tempfile.TemporaryDirectory() as work:
        command = [str(binary), str(corpus), f"-artifact_prefix={artifacts}/", *flags.split()]
        environment = os.environ | {"TMPDIR": work, "RAYON_NUM_THREADS": "1"}
        log = subprocess.run(command, cwd=work, env=environment, stderr=subprocess.PIPE, check=False).stderr
    progress = [line for line in log.decode(errors="replace").splitlines() if line.startswith("#")]
    failures = set(artifacts.iterdir()) - earlier
    print(f"{target}: {len(failures)} failing inputs; {progress[-1] if progress else 'it did not run'}", flush=True)
    return bool(progress) and not failures


def main(parser: Parser) -> int:
    parser.add_argument("seconds", nargs="?", type=int, default=60)
    parser.add_argument("targets", nargs="*", default=list(SEEDS), help=f"some of {', '.join(SEEDS)}")
    parser.add_argument("--no-build", action="store_true", help="use the targets as they were last built")
    options = parser.parse()
    if unknown := set(options.targets) - set(SEEDS):
        parser.error(f"there is no target {', '.join(unknown)}")
    if not options.no_build:
        # Guest memory is outside any sanitizer's view, and overflow checks and assertions find the rest.
        subprocess.run(["cargo", "fuzz", "build", "--dev", "--sanitizer", "none"], cwd=ROOT, check=True)
    verdicts = [fuzz(next(FUZZ.glob(f"target/*/debug/{target}")), options.seconds) for target in options.targets]
    return int(not all(verdicts))
