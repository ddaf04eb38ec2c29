"""Compile seeded random programs for the host and for GPU targets, and compare the results.

Even seeds are csmith's: one work-item runs the program, and gives the checksum of its variables. Odd seeds are ours:
96 work-items with their own inputs run divergent branches and loops over integers, floats, vectors and memory.
Every second one of those starts from values that all work-items share, so that it runs on the scalar unit.

Starting the compiler costs more than a small program does, so a file holds a batch of them, each as a kernel.
"""

import ctypes
import functools
import itertools
import json
import os
import signal
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from suites.inputs import catalogue, generators
from suites.lib.builds import cached, for_gpu
from suites.lib.harness import Suite, Verdict
from suites.lib.options import Parser
from suites.lib.processes import Failure

ITEMS = 96
HOST_SECONDS = 0.005
FLAGS = ["-w", "-fwrapv", "-fno-strict-aliasing", "-ffreestanding", "-ffp-contract=off", "-I/usr/include/csmith", "-xc"]
# There clang flushes f32 denormals by default, and at -O0 with version 5 it reads the apertures through a null pointer.
GFX8_FLAGS = ["-Xclang=-fdenormal-fp-math-f32=ieee", "-mcode-object-version=4"]
HOST = ["clang-22", "-shared", "-fPIC", "-Xclang", "-ffloat16-excess-precision=none", "-lm"]


@dataclass
class Program:
    name: str
    text: str
    items: int
    expected: list[int] | None = None

    @property
    def inputs(self) -> np.ndarray:
        return np.random.default_rng(zlib.crc32(self.name.encode())).integers(0, 1 << 63, self.items, np.uint64)


def source_of(programs: list[Program]) -> str:
    parts = [
        f"#define work_item {each.name}_item\n{each.text}ENTRY({each.name})\n#undef work_item\n" for each in programs
    ]
    return generators.PRELUDE + generators.SUPPORT + "".join(parts)


def on_host(library: Path, program: Program, seconds: float) -> list[int] | None:
    """In a process of its own, since some of csmith's programs never end."""
    with tempfile.TemporaryFile() as file:
        shared = np.memmap(file, np.uint64, "w+", shape=program.items)
        shared[:] = program.inputs
        test = ctypes.CDLL(str(library))[program.name]
        if (child := os.fork()) == 0:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            test(ctypes.c_void_p(shared.ctypes.data), program.items)
            os._exit(0)
        return list(map(int, shared)) if os.waitpid(child, 0)[1] == 0 else None


def with_results(suite: Suite, programs: list[Program], seconds: float) -> list[Program]:
    library = suite.build([*HOST, *FLAGS], source_of(programs))
    for program in programs:
        program.expected = on_host(library, program, seconds)
    return programs


def random_batch(suite: Suite, seeds: range) -> list[Program]:
    """Those that end on the host."""

    def make(path: Path) -> None:
        programs = [Program(f"seed_{seed}", generators.program(seed), ITEMS if seed % 2 else 1) for seed in seeds]
        path.write_text(json.dumps([asdict(each) for each in with_results(suite, programs, HOST_SECONDS)]))

    saved = cached(suite.cache, "batch.json", [seeds, HOST, FLAGS, Path(generators.__file__).read_text()], make)
    return [Program(**fields) for fields in json.loads(saved.read_text()) if fields["expected"]]


def random_batches(suite: Suite) -> Iterator[list[Program]]:
    wanted = suite.options.count
    size = suite.options.batch
    for first in itertools.count(suite.options.first, size):
        if not wanted:
            return
        batch = random_batch(suite, range(first, first + size))[:wanted]
        wanted -= len(batch)
        yield batch


def compare(suite: Suite, programs: list[Program], target: str, level: str) -> None:
    def run(program: Program) -> Verdict:
        options = [*suite.small_launch(), "--grid", "1", "--block", str(program.items)]
        (got,), mnemonics = suite.launch(code, program.name, options, [program.inputs])
        wrong = np.flatnonzero(got != np.array(program.expected, np.uint64)).tolist()
        return wrong and f"work-items {wrong[:8]} differ", mnemonics

    try:
        flags = [*FLAGS, "-fvisibility=hidden", f"-{level}", *GFX8_FLAGS * target.startswith("gfx8")]
        code = suite.build([*for_gpu(target), *flags], source_of(programs))
    except Failure as failure:
        if len(programs) == 1:
            suite.judge(f"{programs[0].name} -{level}", target, f"does not build: {failure}", set())
        else:
            compare(suite, programs[::2], target, level)
            compare(suite, programs[1::2], target, level)
        return
    for program in programs:
        suite.attempt(
            f"{program.name} -{level}", target, [code.name, suite.options.check], functools.partial(run, program)
        )


def main(parser: Parser) -> int:
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000, help="how many programs, of those that end on the host")
    parser.add_argument("--batch", type=int, default=40, help="how many seeds share a file")
    parser.add_list("--levels", "O0,O2")
    parser.add_argument("--sample", action="store_true", help="give each batch one target and level, in turn")
    parser.add_argument("--catalogue", nargs="*", metavar="NAME", help="run these fixed programs instead, or all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the programs in this existing folder")
    parser.add_argument("--check", default="none", help="passed to `launch`; any finding is a failure")
    suite = Suite("random-programs", parser, "gfx900,gfx942,gfx1100,gfx1201")
    options = suite.options
    if options.catalogue is None:
        batches = list(random_batches(suite))
    elif unknown := set(options.catalogue) - set(catalogue.PROGRAMS):
        parser.error(f"the catalogue has {', '.join(catalogue.PROGRAMS)}, but not {', '.join(unknown)}")
    else:
        programs = [Program(name, catalogue.PROGRAMS[name], ITEMS) for name in options.catalogue or catalogue.PROGRAMS]
        batches = suite.in_parallel(lambda program: with_results(suite, [program], 10), programs)
    builds = list(itertools.product(options.targets, options.levels))
    runs = []
    for turn, batch in enumerate(filter(None, batches)):
        runs += [(batch, *build) for build in ([builds[turn % len(builds)]] if options.sample else builds)]
        for program in batch if options.keep else []:
            (options.keep / f"{program.name}.c").write_text(source_of([program]))
    suite.in_parallel(lambda run: compare(suite, *run), runs)
    items = [program.items for batch in batches for program in batch]
    return suite.finish(f" from {len(items)} programs, {items.count(1)} of them csmith's")
