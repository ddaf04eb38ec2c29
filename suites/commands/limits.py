"""Give every reader input that is endless, huge, nested or packed as a bomb.

Each case runs under caps on memory and CPU time. It must end by itself, with an error that is neither a panic nor a
lack of memory. Some may also succeed.
"""

import functools
import gzip
import os
import resource
import shutil
import struct
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from suites.lib.options import Parser
from suites.lib.paths import ROOT

MEMORY_BYTES = 2 << 30
CPU_SECONDS = 5
MEBIBYTE = 1 << 20
CODE = (ROOT / "examples/row_sums.hsaco").read_bytes()
SNAPSHOT = (ROOT / "crates/model/tests/samples/version-1.snapshot").read_bytes()[:17]
LAUNCH = "launch code row_sums --grid 1 --block 64"
ARGUMENTS = "f32[64] f32[64] 8 8"
CRASHES = ["panicked", "memory allocation of", "out of memory", "overflowed its stack"]

# By the kind of file that they take in place of @.
READERS = {
    "code": ["disasm @", "stats @", f"launch @ row_sums --grid 1 --block 64 {ARGUMENTS}", "waves --code @ dump"],
    "dump": ["waves @", "debug --batch @"],
    "array": [f"{LAUNCH} f32[64] @ 8 8"],
    "json": ["merge @", "stats --baseline @ code", "bus @"],
    "rules": [f"{LAUNCH} --suppressions @ {ARGUMENTS}"],
    "script": [f"debug --batch -x @ {LAUNCH} {ARGUMENTS}"],
    "editor": ["dap < @"],
    "waveform": ["bus @"],
}


def deflated(start: bytes, filling: bytes, mebibytes: int, window: int = zlib.MAX_WBITS) -> bytes:
    """A stream with no end. One block is packed and then repeated, which saves minutes."""
    packer = zlib.compressobj(9, wbits=window)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(filling * (MEBIBYTE // len(filling))) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + block * mebibytes


def gzipped(start: bytes, filling: bytes) -> bytes:
    """Unpacks to 20 GiB."""
    return gzip.compress(start) + gzip.compress(filling * (16 * MEBIBYTE // len(filling))) * 1280


def zstd_zeros(size: int) -> bytes:
    """Each block of four bytes stands for 128 KiB."""
    return b"\x28\xb5\x2f\xfd\0\x58" + b"\2\0\x10\0" * ((size >> 17) - 1) + b"\3\0\x10\0"


def bundle(entries: int, code: bytes) -> bytes:
    name = b"hipv4-amdgcn-amd-amdhsa--gfx942"
    entry = struct.pack("<3Q", 32 + entries * (24 + len(name)), len(code), len(name)) + name
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", entries) + entry * entries + code


def packed_bundle(method: int, stream: bytes, size: int) -> bytes:
    return b"CCOB" + struct.pack("<HH3Q", 3, method, 32 + len(stream), size, 0) + stream


def with_section(name: bytes, content: bytes, flags: int = 0) -> bytes:
    """The example, with other content in one of its sections, which is no longer loaded."""
    (table,) = struct.unpack_from("<Q", CODE, 40)
    count, names = struct.unpack_from("<HH", CODE, 60)
    (strings,) = struct.unpack_from("<Q", CODE, table + 64 * names + 24)
    file = bytearray(CODE + bytes(-len(CODE) % 8))
    for header in range(table, table + 64 * count, 64):
        if CODE[strings + struct.unpack_from("<I", CODE, header)[0] :].startswith(name + b"\0"):
            struct.pack_into("<4Q", file, header + 8, flags, 0, len(file), len(content))
    return bytes(file) + content


def with_metadata(document: bytes) -> bytes:
    note = struct.pack("<3I8s", 7, len(document), 32, b"AMDGPU") + document
    return with_section(b".note", note + bytes(-len(note) % 4))


def array(header: str, data: bytes = bytes(256)) -> bytes:
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode() + data


def hostile_files() -> Iterator[tuple[str, str, bytes]]:
    """The kind of reader, a name, and the content."""
    yield "code", "zlib-bomb", packed_bundle(0, deflated(bundle(1, CODE), b"\0", 4000), 4000 * MEBIBYTE)
    yield "code", "zstd-bomb", packed_bundle(1, zstd_zeros(4 << 30), 4 << 30)
    yield "code", "many-bombs", packed_bundle(1, zstd_zeros(128 * MEBIBYTE), 128 * MEBIBYTE) * 1000
    yield "code", "many-entries", bundle(1, CODE).replace(struct.pack("<Q", 1), struct.pack("<Q", 1 << 60), 1)
    yield "code", "one-object-for-all-entries", bundle(4096, with_section(b".comment", bytes(4 * MEBIBYTE)))
    compressed = struct.pack("<2I2Q", 2, 0, 4 << 30, 1) + zstd_zeros(4 << 30)
    yield "code", "dwarf-bomb", with_section(b".debug_info", compressed, flags=0x800)
    yield "code", "nested-metadata", with_metadata(b"\x91" * 100_000)
    yield "code", "huge-metadata", with_metadata(b"\x81\xaeamdhsa.kernels\xdd\xff\xff\xff\xff")
    yield "code", "many-sections", CODE[:60] + b"\xff\xfe" + CODE[62:]
    yield "dump", "zeros.gz", gzipped(b"", b"\0")
    yield "dump", "blank-lines.gz", gzipped(b"", b"\n")
    yield "dump", "prose.gz", gzipped(b"", b"no dump in here\n")
    yield "dump", "waves.gz", gzipped(b"", b"wave_1: pc=0x10 (stopped, reason: MEMORY_VIOLATION)\n")
    yield "dump", "snapshot-bomb", SNAPSHOT + deflated(b"", b"\0", 4000)
    yield "dump", "snapshot-of-empty-waves", SNAPSHOT + deflated(b"\x81\xa5waves\xdd\xff\xff\xff\xff", b"\x80", 4000)
    yield "dump", "nested-snapshot", SNAPSHOT + zlib.compress(b"\x81\xa1x" + b"\x91" * 100_000)
    yield "dump", "snapshot-in-a-bomb.gz", gzipped(SNAPSHOT, b"\0")
    yield "array", "huge-shape", array("{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}")
    yield "array", "nested-type", array("{'descr': " + "[" * 900_000 + ", 'fortran_order': True, 'shape': (2,)}")
    many_axes = "{'descr': '|u1', 'fortran_order': True, 'shape': (" + "1," * 400_000 + "1000000)}"
    yield "array", "many-axes", array(many_axes, bytes(1_000_000))
    yield "json", "nested-lists", b'{"version": 1, "findings": ' + b"[" * MEBIBYTE
    yield "json", "nested-objects", b'{"version":' * MEBIBYTE
    yield "json", "empty-findings", b'{"version": 1, "findings": [' + b"{}," * 10_000_000 + b"{}]}"
    yield "rules", "many-rules", b"race:a\n" * 10_000_000
    yield "script", "nested-expression", b"p " + b"(" * MEBIBYTE
    yield "script", "nested-commands", b"starti\n" + b"thread apply 1 " * 100_000 + b"p 1"
    yield "script", "nested-scripts", b"source nested-scripts\n" * 10
    yield "script", "huge-counts", b"starti\nx/99999999999x $pc\np *(int *)$pc@99999999999\nlist 1,99999999999"
    yield "editor", "huge-message", b"Content-Length: 99999999999\r\n\r\n"
    yield "editor", "nested-message", b"Content-Length: 1000000\r\n\r\n" + b"[" * 1_000_000
    yield "waveform", "comment.vcd.gz", gzipped(b"$comment ", b"on and on ")
    yield "waveform", "nested.vcd", b"$scope module a $end\n" * 200_000 + b"$var wire 1 ! a $end $enddefinitions $end\n"
    wide = b"".join(
        b"$var wire 4000000000 %c t%s $end\n" % pair for pair in enumerate([b"valid", b"ready", b"data"], 97)
    )
    yield "waveform", "wide.vcd", wide + b"$enddefinitions $end\n#0\nb1 a\nb1 c\n"
    wrapped = gzipped(bytes(7) + b"\1\x49", b"\0")
    yield "waveform", "bomb.fst", b"\xfe" + struct.pack(">2Q", 16 + len(wrapped), 20 << 30) + wrapped


def cases(folder: Path) -> Iterator[str]:
    """Shell commands, with $W for wavetrap."""
    (folder / "code").write_bytes(CODE)
    (folder / "dump").write_text("wave_1: pc=0x10 (stopped, reason: MEMORY_VIOLATION)\n")
    (folder / "empty").touch()
    (folder / "folder").mkdir()
    with (folder / "sparse").open("wb") as sparse:
        sparse.truncate(100 << 30)
    for reader in dict.fromkeys(reader for readers in READERS.values() for reader in readers):
        for name in ["empty", "folder", "sparse", "/dev/zero", "/dev/urandom", "<(cat /dev/zero)", "<(yes)"]:
            yield "$W " + reader.replace("@", name)
    for kind, name, content in hostile_files():
        (folder / name).write_bytes(content)
        yield from ("$W " + reader.replace("@", name) for reader in READERS[kind])
    shapes = [f"--grid {grid} --block 64 --timeout 1" for grid in ["4294967295", "9" * 20, "60000000,4000000000,9999"]]
    shapes += [f"--grid 1 --block {rest}" for rest in ["65536,65536", "64 --lds 4294967295", "64 --stack 4294967295"]]
    for shape in shapes:
        yield f"$W launch code row_sums {shape} {ARGUMENTS}"
    for buffer in ["f32[4000000000]", "f64[18446744073709551615]", "u8[4294967296,4294967296]", "lds[99999999999]"]:
        yield f"$W {LAUNCH} f32[64] {buffer} 8 8"


def restrict() -> None:
    for kind, limit in [
        (resource.RLIMIT_AS, MEMORY_BYTES),
        (resource.RLIMIT_CPU, CPU_SECONDS),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(kind, (limit, limit))


def main(parser: Parser) -> int:
    parser.add_argument("words", nargs="*", help="only the cases with one of these in their command")
    parser.add_binary()
    parser.add_argument("--verbose", action="store_true", help="show the cases that pass too")
    options = parser.parse_with_binary()
    passed = 0
    count = 0
    longest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"W": options.binary, "TMPDIR": folder}
        start = functools.partial(subprocess.Popen, cwd=folder, env=environment, preexec_fn=restrict)
        for case in cases(Path(folder)):
            if options.words and not any(word in case for word in options.words):
                continue
            with tempfile.TemporaryFile() as errors:
                command = [shutil.which("bash"), "-fc", f"exec {case}"]
                process = start(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors)
                _, ending, usage = os.wait4(process.pid, 0)
                errors.seek(0)
                message = " ".join(errors.read(2000).decode(errors="replace").split())
            status = os.waitstatus_to_exitcode(ending)
            seconds = usage.ru_utime + usage.ru_stime
            is_sound = status in (0, 3) or (status in (1, 2) and message != "")
            is_sound &= seconds < CPU_SECONDS * 0.9 and not any(crash in message for crash in CRASHES)
            passed = passed + is_sound
            count = count + 1
            longest = max(longest, seconds)
            if options.verbose or not is_sound:
                print(
                    f"{'ok' if is_sound else 'FAILED'} {case}: status {status}, {seconds:.1f} s: {message[:200]}",
                    flush=True,
                )
    print(f"{passed} of {count} pass; the slowest took {longest:.1f} s of CPU time")
    return int(passed < count)
