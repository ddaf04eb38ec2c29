"""Run the kernels of tests/kernels on the emulator and on PoCL, and compare every buffer.

PoCL compiles the same source for the host CPU. Code objects and PoCL's results are kept under target/suites/pocl.
docs/testing.md describes the `// launch:` lines.
"""

import functools
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from suites.lib.builds import CLANG, HEADER, cached, compiler_version
from suites.lib.harness import Suite, Verdict
from suites.lib.on_pocl import run_on_pocl
from suites.lib.options import Parser, is_chosen
from suites.lib.paths import ROOT
from suites.lib.processes import output_of

WAVE64_ONLY = ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"]
RDNA = ["gfx1030", "gfx1100", "gfx1201"]
TARGETS = WAVE64_ONLY + RDNA + ["gfx1250"] + [f"{target}:wave64" for target in RDNA]


@dataclass(frozen=True)
class Launch:
    source: Path
    kernel: str
    line: str
    items: tuple[int, ...]
    block: tuple[int, ...]
    tolerance: float
    words: tuple[str, ...]

    @property
    def has_partial_groups(self) -> bool:
        return any(count % size for count, size in zip(self.items, self.block, strict=True))

    def argument(self, index: int) -> np.ndarray | int:
        """A buffer, a value (an array with no axes), or a number of LDS bytes."""
        word = self.words[index]
        if match := re.fullmatch(r"lds\[(\d+)\]", word):
            return int(match[1])
        if match := re.fullmatch(r"(\w+):(.+)", word):
            return np.array(match[2]).astype(element_type(match[1]))
        if match := re.fullmatch(r"(\w+)\[(\d+)\](?:=(.+))?", word):
            return fill(element_type(match[1]), int(match[2]), match[3], zlib.crc32(f"{self.kernel}{index}".encode()))
        sys.exit(f"{self.source}: `{word}` is not an argument")


def element_type(name: str) -> np.dtype:
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


def fill(kind: np.dtype, count: int, content: str | None, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    if content is None:
        return np.zeros(count, kind)
    if content != "any":
        low, high = content.split("..")
        draw = rng.uniform(float(low), float(high), count) if kind.kind == "f" else None
        return rng.integers(int(low), int(high), count, kind) if draw is None else draw.astype(kind)
    if kind.kind == "f":
        values = (rng.normal(size=count) * 2.0 ** rng.integers(-8, 12, count)).astype(kind)
        edges = np.array([0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, np.inf, -np.inf, np.nan], kind)
    else:
        limits = np.iinfo(kind)
        values = rng.integers(limits.min, limits.max, count, kind, endpoint=True)
        values >>= (rng.integers(0, limits.bits, count) * rng.integers(0, 2, count)).astype(kind)
        edges = np.array([0, 1, 2, limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1], kind)
    return np.where(rng.random(count) < 0.2, rng.choice(edges, count), values)


def read_launches(source: Path) -> Iterator[Launch]:
    text = source.read_text()
    for match in re.finditer(r"^// launch: (.*)\n(?=(?s:.*?)^kernel void (\w+))", text, re.MULTILINE):
        options = dict(re.findall(r"--(\w+) (\S+)", match[1]))
        block = tuple(map(int, options["block"].split(",")))
        items = tuple(map(int, (options.get("global") or options["grid"]).split(",")))
        if "grid" in options:
            items = tuple(count * size for count, size in zip(items, block, strict=True))
        arguments = tuple(re.sub(r"--\w+ \S+", "", match[1]).split())
        yield Launch(source, match[2], match[1], items, block, float(options.get("within", 0)), arguments)


def code_object(suite: Suite, launch: Launch, target: str, level: str) -> Path:
    processor, _, wave = target.partition(":")
    command = [*CLANG.split(), f"-mcpu={processor}", f"-{level}", f"-include{HEADER}", str(launch.source)]
    command += ["-mwavefrontsize64"] * bool(wave) + ["-fno-offload-uniform-block"] * launch.has_partial_groups
    inputs = [*command, launch.source.read_text(), HEADER.read_text(), compiler_version()]
    name = f"{launch.source.stem}-{target.replace(':', '-')}-{level}.hsaco"
    return cached(suite.cache, name, inputs, lambda path: output_of([*command, "-o", path]))


def expected_buffers(suite: Suite, launch: Launch) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each buffer before and after the launch."""

    def make(path: Path) -> None:
        values = [launch.argument(index) for index in range(len(launch.words))]
        before = [value for value in values if isinstance(value, np.ndarray) and value.ndim]
        # PoCL has no partial work-groups, so such kernels use only global ids and leave the group size to it.
        shape = launch.items, None if launch.has_partial_groups else launch.block
        after = run_on_pocl(launch.source.read_text(), "-w -cl-std=CL1.2", launch.kernel, shape, values)
        if all(old.tobytes() == new.tobytes() for old, new in zip(before, after, strict=True)):
            sys.exit(f"{launch.kernel} changes no buffer, so it would pass without running")
        np.savez(path, *before, *after)

    inputs = [launch.source.read_text(), launch.line, Path(__file__).read_text()]
    with np.load(cached(suite.cache, f"{launch.kernel}.npz", inputs, make)) as saved:
        arrays = list(saved.values())
    return list(zip(arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :], strict=True))


def difference(got: np.ndarray, want: np.ndarray, tolerance: float) -> str | None:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    same = got.view(f"u{got.itemsize}") == want.view(f"u{got.itemsize}")
    if want.dtype.kind == "f":
        same |= np.isnan(got) & np.isnan(want)
        if tolerance:
            same |= np.isclose(got, want, rtol=tolerance, atol=tolerance)
    wrong = np.flatnonzero(~same)
    examples = ", ".join(f"[{index}] {got[index]} for {want[index]}" for index in wrong[:3])
    return f"has {wrong.size} of {want.size} wrong: {examples}" if wrong.size else None


def compare(suite: Suite, launch: Launch, code: Path) -> Verdict:
    shape = ["--global", ",".join(map(str, launch.items)), "--block", ",".join(map(str, launch.block))]
    indices = [index for index, word in enumerate(launch.words) if "[" in word and not word.startswith("lds")]
    buffers = dict(zip(indices, expected_buffers(suite, launch), strict=True))
    keep = suite.options.keep
    for index, (_, after) in buffers.items() if keep else []:
        np.save(keep / f"{launch.kernel}-{index}-pocl.npy", after)
    arguments = [buffers[index][0] if index in buffers else word for index, word in enumerate(launch.words)]
    results, mnemonics = suite.launch(code, launch.kernel, ["--check", suite.options.check, *shape], arguments, keep)
    found = ((n, difference(got, buffers[n][1], launch.tolerance)) for n, got in zip(indices, results, strict=True))
    return next((f"argument {index} {text}" for index, text in found if text), None), mnemonics


def run_batch(suite: Suite, launches: list[Launch], target: str, level: str) -> None:
    codes = [code_object(suite, launch, target, level) for launch in launches]
    if suite.options.prepare:
        with suite.lock:
            print(*dict.fromkeys(codes), sep="\n", flush=True)
        return
    for launch, code in zip(launches, codes, strict=True):
        inputs = [code.name, launch.line, suite.options.check]
        suite.attempt(f"{launch.kernel} -{level}", target, inputs, functools.partial(compare, suite, launch, code))


def main(parser: Parser) -> int:
    parser.add_argument("kernels", nargs="*", default=["*"], help="names or patterns of kernels or their files")
    parser.add_list("--levels", "O0,O2")
    parser.add_argument("--check", default="none", help="passed to `launch`; any finding is a failure")
    parser.add_argument("--sample", action="store_true", help="give each file one of the targets and levels, in turn")
    parser.add_argument("--prepare", action="store_true", help="only compile, run PoCL and list the code objects")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the buffers there and print each command")
    suite = Suite("pocl", parser, ",".join(TARGETS))
    options = suite.options
    batches = []
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
        options.jobs = 1
    for turn, source in enumerate(sorted((ROOT / "tests/kernels").glob("*.cl"))):
        launches = [
            launch for launch in read_launches(source) if is_chosen(options.kernels, launch.kernel, source.stem)
        ]
        builds = [(target, level) for target in options.targets for level in options.levels]
        if options.sample:
            builds = [(options.targets[turn % len(options.targets)], options.levels[turn % len(options.levels)])]
        batches += [(launches, target, level) for target, level in builds if launches]
        for launch in launches:
            expected_buffers(suite, launch)
    if not batches:
        sys.exit(f"no kernel or file matches {' '.join(options.kernels)}")
    suite.in_parallel(lambda batch: run_batch(suite, *batch), batches)
    kernels = {launch.kernel for launches, _, _ in batches for launch in launches}
    return 0 if options.prepare else suite.finish(f" of {len(kernels)} kernels")
