"""Compare loads, stores and samples of images with PoCL's, over shapes, formats and samplers.

AMD's device library supplies OpenCL's image functions, so our descriptors must hold what it looks for. OpenCL leaves
the precision of a linear filter open. Here its weights may be off by half of a 256th on each axis, as on a card.
"""

import functools
import itertools
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from suites.lib.builds import image_library
from suites.lib.harness import Suite, Verdict
from suites.lib.on_pocl import pocl
from suites.lib.options import Parser

SOURCE = (Path(__file__).parents[1] / "inputs/images.cl").read_text()
# From the column to the layer. No side is a power of two.
SHAPES = {"image1d": [21], "image2d": [7, 5], "image3d": [5, 3, 6], "image1d_array": [9, 3]}
SHAPES |= {"image2d_array": [6, 5, 3], "image1d_buffer": [37]}
CHANNELS = {"SNORM_INT8": "i1", "SNORM_INT16": "i2", "UNORM_INT8": "u1", "UNORM_INT16": "u2"}
CHANNELS |= {
    f"{sign}_INT{8 * size}": f"{letter}{size}"
    for sign, letter in (("SIGNED", "i"), ("UNSIGNED", "u"))
    for size in (1, 2, 4)
}
CHANNELS |= {"HALF_FLOAT": "f2", "FLOAT": "f4"}
ORDERS = ["RGBA", "BGRA", "R", "RG", "A"]
ADDRESSING = {"edge": "CLAMP_TO_EDGE", "border": "CLAMP", "repeat": "REPEAT", "mirror": "MIRRORED_REPEAT"}
VARIANTS = ["plain", "half-data", "short-address", "level", "gradients"]
POINTS = 128


@dataclass(frozen=True)
class Case:
    action: str
    shape: str
    order: str
    channel: str
    variant: str = "plain"
    # As `launch` writes it.
    sampler: tuple[str, ...] = ()

    @property
    def kind(self) -> int:
        return self.channel.startswith("SIGNED") + 2 * self.channel.startswith("UNSIGNED")

    @property
    def wide(self) -> np.dtype:
        return np.dtype(["f4", "i4", "u4"][self.kind])

    @property
    def axes(self) -> int:
        """Without the layer."""
        return int(self.shape[5])


def format_of(case: Case) -> Any:
    cl = pocl()[0]
    return cl.ImageFormat(getattr(cl.channel_order, case.order), getattr(cl.channel_type, case.channel))


def all_cases() -> list[Case]:
    cl, context, _ = pocl()
    known = cl.get_supported_image_formats(context, cl.mem_flags.READ_WRITE, cl.mem_object_type.IMAGE2D)
    samplers = [(blend, mode, "normalized") for blend in ("nearest", "linear") for mode in ADDRESSING]
    plain = [(blend, mode) for blend in ("nearest", "linear") for mode in ("edge", "border")]
    cases = []
    for shape, order, channel in itertools.product(SHAPES, ORDERS, CHANNELS):
        load = Case("load", shape, order, channel)
        # PoCL 3.1 reads a lone half as a byte.
        if format_of(load) not in known or (channel, len(order)) == ("HALF_FLOAT", 1):
            continue
        variants = VARIANTS if channel == "FLOAT" and order == "RGBA" else VARIANTS[:1]
        cases += [Case("load", shape, order, channel, variant) for variant in variants[:3]]
        cases += [Case("store", shape, order, channel, variant) for variant in variants[:2]]
        for sampler, variant in itertools.product([*samplers, *plain], variants):
            is_defined = load.kind == 0 or (sampler in plain and "nearest" in sampler)
            if is_defined and "buffer" not in shape and (variant != "short-address" or sampler in plain):
                cases.append(Case("sample", shape, order, channel, variant, sampler))
    return cases


def inputs_of(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The texels, the values and the coordinates."""
    generator = np.random.default_rng(list(repr(case).encode()))
    sides = SHAPES[case.shape]
    narrow = np.dtype(CHANNELS[case.channel])
    size = [*sides[::-1], len(case.order)]
    if narrow.kind == "f":
        texels = generator.uniform(-1, 1, size).astype("f2" if case.variant == "half-data" else narrow).astype(narrow)
    else:
        texels = generator.integers(np.iinfo(narrow).min, np.iinfo(narrow).max, size, narrow, endpoint=True)
    if case.action != "sample":
        every = np.array(list(itertools.product(*map(range, sides))), "i4")
        at = np.pad(generator.permutation(every), [(0, 0), (0, 4 - len(sides))])
    else:
        # Halfway between sixteenths, so that no rounding decides which texel is nearest.
        reach = np.array([*sides, 1, 1, 1][:4])
        at = (np.floor(generator.uniform(-1.5, 2.5, (POINTS, 4)) * reach * 16) + 0.5) / 16
        at += generator.uniform(-0.02, 0.02, at.shape) * (case.variant != "short-address")
        at[:, : case.axes] /= reach[: case.axes] if "normalized" in case.sampler else 1
        at = at.astype("f4")
    if case.kind == 0:
        # Below -1, PoCL stores the lowest integer and a card the next. Both read as -1.
        values = generator.uniform(-1, 1.25, (len(at), 4)).astype("f2").astype("f4")
    else:
        values = generator.integers(0, 1 << 32, (len(at), 4), "u4").view(case.wide) >> generator.integers(
            0, 32, (len(at), 4), case.wide
        )
    return texels, values, at


@functools.cache
def kernel_on_pocl(name: str) -> Any:
    return pocl()[0].Kernel(program_on_pocl(), name)


@functools.cache
def program_on_pocl() -> Any:
    cl, context, _ = pocl()
    return cl.Program(context, SOURCE).build("-w")


def on_pocl(case: Case, texels: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """For an image without layers."""
    cl, context, queue = pocl()
    sides = texels.shape[-2::-1]
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    image = cl.create_image(context, flags, format_of(case), sides, hostbuf=texels)
    buffers = [cl.Buffer(context, flags, hostbuf=array) for array in (values, at)]
    arguments = [image, *buffers, np.int32(case.kind), np.int32(0)]
    if case.sampler:
        blend, mode, *normalized = case.sampler
        modes = getattr(cl.addressing_mode, ADDRESSING[mode]), getattr(cl.filter_mode, blend.upper())
        arguments.append(cl.Sampler(context, bool(normalized), *modes))
    kernel_on_pocl(f"{case.action}_image{case.axes}d")(queue, (len(at),), (1,), *arguments)
    if case.action == "store":
        # `enqueue_copy` knows only images of two and three dimensions.
        cl._cl._enqueue_read_image(queue, image, (0, 0, 0), (*sides, 1, 1)[:3], texels)
        return texels
    cl.enqueue_copy(queue, values, buffers[0])
    return values


def expected_of(case: Case) -> np.ndarray:
    texels, values, at = inputs_of(case)
    if "array" not in case.shape:
        return on_pocl(case, texels, values, at)
    # PoCL 3.1 picks other layers than OpenCL's rule does, so it gets them one by one.
    layers = np.clip(np.rint(at[:, case.axes]), 0, len(texels) - 1)
    for layer, plane in enumerate(texels):
        result = on_pocl(case, plane, values[layers == layer], at[layers == layer])
        if case.action != "store":
            values[layers == layer] = result
    return texels if case.action == "store" else values


def tolerance_of(case: Case) -> float:
    """Texels differ by at most 2. OpenCL allows 1.5 units in the last place for normalized integers that are read."""
    if case.action == "store" or case.kind:
        # It also allows 0.6 for those that are stored. PoCL rounds a product first, which can decide a near tie.
        return case.channel.endswith("NORM_INT16")
    filtering = case.axes * 2 / 512 if "linear" in case.sampler else 0
    return filtering + (2**-10 if filtering and case.variant == "half-data" else 2**-22)


def run_case(suite: Suite, code: Path, case: Case) -> Verdict:
    with suite.lock:
        expected = expected_of(case)
    texels, values, at = inputs_of(case)
    image = ",".join([case.shape, case.order.lower(), *["norm"] * ("NORM" in case.channel)])
    arguments: list[np.ndarray | str] = [texels, values, at, str(case.kind), str(VARIANTS.index(case.variant))]
    arguments += [",".join(["sampler", *case.sampler])] * bool(case.sampler)
    options = ["--check", "all", "--threads", "1", "--global", str(len(at)), "--block", str(len(at))]
    results, mnemonics = suite.launch(code, f"{case.action}_{case.shape}", options, arguments, images={0: image})
    got = results[case.action != "store"]
    if case.action != "store" and "A" not in case.order:
        # OpenCL has 1 for a missing alpha, also in the border. PoCL 3.1 has that only for floats inside the image.
        expected[:, 3] = 1
    wrong = np.argwhere(~(np.abs(got.astype("f8") - expected.astype("f8")) <= tolerance_of(case)))
    if not len(wrong):
        return None, mnemonics
    first = tuple(wrong[0][:-1])
    place = first if case.action == "store" else at[first]
    return f"{len(wrong)} values differ: at {place} {got[first]} for {expected[first]}", mnemonics


def main(parser: Parser) -> int:
    parser.add_argument("--sample", type=int, metavar="N", help="N cases, each for one target in turn")
    suite = Suite("images", parser, "gfx900,gfx1030,gfx1100,gfx1201")
    targets = suite.options.targets

    def build(target: str) -> Path:
        flags = ["-O2", "-g0", "-cl-std=CL2.0", *image_library(target)]
        return suite.code_object(suite.bitcode(SOURCE, flags), target, ["-O2", "-Wl,--no-undefined"])

    codes = dict(zip(targets, suite.in_parallel(build, targets), strict=True))
    cases = all_cases()
    runs = list(itertools.product(cases, targets))
    if suite.options.sample:
        runs = list(
            zip(random.Random(1).sample(cases, min(suite.options.sample, len(cases))), itertools.cycle(targets))
        )

    def attempt(run: tuple[Case, str]) -> str:
        case, target = run
        name = " ".join([case.action, case.shape, case.order, case.channel, case.variant, *case.sampler])
        return suite.attempt(name, target, codes[target].name, functools.partial(run_case, suite, codes[target], case))

    suite.in_parallel(attempt, runs)
    return suite.finish()
