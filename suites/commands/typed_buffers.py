"""Compare the buffer accesses that convert with PoCL's images, which have the same formats.

LLVM gives each format's number. Stores always give it four components, and it leaves out those that it expects the
target to fill in. The formats of 2, 10 and 11 bits, and the scaled ones, have no image to compare with.
"""

import functools
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from suites.lib.builds import for_gpu
from suites.lib.harness import UNCHECKED, Suite, Verdict
from suites.lib.on_pocl import through_image
from suites.lib.options import Parser
from suites.lib.processes import output_of

TARGETS = "gfx803,gfx900,gfx906,gfx908,gfx90a,gfx942,gfx950,gfx1010,gfx1030,gfx1100,gfx1151,gfx1201"
LANES = 64
# For the bits and the kind of a component: OpenCL's name.
CHANNELS = {(bits, f"{sign}NORM"): f"{sign}NORM_INT{bits}" for bits in (8, 16) for sign in "US"}
CHANNELS |= {(bits, f"{sign[0]}INT"): f"{sign}_INT{bits}" for bits in (8, 16, 32) for sign in ("UNSIGNED", "SIGNED")}
CHANNELS |= {(16, "FLOAT"): "HALF_FLOAT", (32, "FLOAT"): "FLOAT"}
# Each gives a component of a stored vector: one of the value's, or zero.
STORED = ["x000", "xy00", "xyz0", "xxxx", "xyxx", "xyzx", "xyzw"]
PRELUDE = """
#define VECTORS(name, type) typedef type name##1; typedef type name##2 __attribute__((ext_vector_type(2))); \\
    typedef type name##3 __attribute__((ext_vector_type(3))); typedef type name##4 __attribute__((ext_vector_type(4)));
VECTORS(i32x, int) VECTORS(f32x, float) VECTORS(f16x, _Float16)
#define GLOBAL __attribute__((address_space(1)))
#define DESCRIBED(base, flags) (i32x4){(long)(base), (long)(base) >> 32, 1024, flags}
"""


@dataclass(frozen=True)
class Format:
    bits: int
    kind: str
    components: int

    @property
    def name(self) -> str:
        return "_".join([str(self.bits)] * self.components + [self.kind])

    @property
    def wide(self) -> np.dtype:
        """A component in a register."""
        return np.dtype({"UINT": "u4", "SINT": "i4"}.get(self.kind, "f4"))

    @property
    def variants(self) -> list[tuple[str, np.dtype]]:
        """The instruction's family, and its type of component. The manuals do not say how 32-bit integers narrow."""
        sizes = [4] if self.bits == 32 and self.kind != "FLOAT" else [4, 2]
        return [(family, np.dtype(f"{self.wide.kind}{size}")) for family in ("buffer", "tbuffer") for size in sizes]


FORMATS = [Format(bits, kind, count) for bits, kind in CHANNELS for count in (1, 2, 3, 4) if count != 3 or bits == 32]


def numbers_of(target: str) -> dict[str, int]:
    offset = "null" if target.startswith("gfx12") else "0"
    lines = "".join(f"tbuffer_load_format_x v0, off, s[0:3], {offset} format:{number}\n" for number in range(128))
    listing = re.findall(r"tbuffer.*", output_of(["llvm-mc-22", "-triple=amdgcn", f"-mcpu={target}"], lines))
    numbers: dict[str, int] = {}
    for number, line in enumerate(listing):
        # LLVM leaves out what is the default.
        layout = re.search(r"(?:FMT|FORMAT)_(\d+(?:_\d+)*)", line)
        kind = re.search(r"_([A-Z]+)\]", line)
        if not re.search(r"format:\d|INVALID|RESERVED", line):
            numbers.setdefault(f"{layout[1] if layout else 8}_{kind[1] if kind else 'UNORM'}", number)
    return numbers


def descriptor_flags(target: str, form: Format, number: int) -> int:
    selectors = sum((4 + component) << 3 * component for component in range(form.components))
    if re.match("gfx[89]", target):
        return selectors | (number >> 4) << 12 | (number & 15) << 15
    return selectors | number << 12 | 1 << 24 | 3 << 28


def kernel(target: str, form: Format, number: int) -> str:
    """Each load and each store has a row of its own, of 16 bytes a lane."""
    flags = descriptor_flags(target, form, number)
    offset = f"lane * {form.bits // 8 * form.components}"
    arguments = ", ".join(f"GLOBAL i32x4 *{name}" for name in ("elements", "loaded", "values", "stored"))
    lines = [f'__attribute__((amdgpu_kernel, visibility("protected"))) void format_{form.name}({arguments}) {{']
    lines.append("int lane = __builtin_amdgcn_workitem_id_x();")
    for row, (family, kind) in enumerate(form.variants):
        # Integers travel as floats too. The format alone says what they are.
        element = f"f{8 * kind.itemsize}"
        suffix, rest = (".format", "0, 0") if family == "buffer" else ("", f"0, {number}, 0")
        types = re.sub(r"\d+", "int", rest)
        for count in range(1, 5):
            function = f"{family}_load_{element}x{count}"
            vector = f"{element}x{count}"
            intrinsic = f"llvm.amdgcn.raw.{family}.load{suffix}.{f'v{count}' * (count > 1)}{element}"
            lines.append(f'{{ {vector} {function}(i32x4, int, {types}) __asm("{intrinsic}");')
            lines.append(f"{vector} x = {function}(DESCRIBED(elements, {flags}), {offset}, {rest});")
            place = f"loaded + {(4 * row + count - 1) * LANES} + lane"
            lines.append(f"__builtin_memcpy({place}, &x, {count * kind.itemsize}); }}")
        function = f"{family}_store_{element}"
        vector = f"{element}x4"
        intrinsic = f"llvm.amdgcn.raw.{family}.store{suffix}.v4{element}"
        lines.append(f'{{ void {function}({vector}, i32x4, int, {types}) __asm("{intrinsic}");')
        lines.append(f"{vector} v = *(GLOBAL {vector} *)(values + {row * LANES} + lane);")
        for index, parts in enumerate(STORED):
            value = ", ".join("0" if part == "0" else f"v.{part}" for part in parts)
            buffer = f"DESCRIBED(stored + {(len(STORED) * row + index) * LANES}, {flags})"
            lines.append(f"{function}(({vector}){{{value}}}, {buffer}, {offset}, {rest});")
        lines.append("}")
    return "\n".join([*lines, "}"])


def narrowed(values: np.ndarray, kind: np.dtype, form: Format) -> np.ndarray:
    """To 16 bits, as the manuals have it: an f32 is cut off, and the rest are rounded to even."""
    with np.errstate(over="ignore"):
        nearest = values.astype(kind)
    if (form.bits, kind) != (32, np.float16):
        return nearest
    return np.where(np.abs(nearest) > np.abs(values), np.nextafter(nearest, np.float16(0)), nearest)


def random_values(kind: np.dtype, form: Format, rng: np.random.Generator) -> np.ndarray:
    if kind.kind != "f":
        return (rng.integers(0, 1 << 32, (LANES, 4)).astype(kind) >> rng.integers(0, 16, (LANES, 4))).astype(kind)
    # Below -1, OpenCL gives the lowest integer, and AMD the one above it.
    return rng.uniform(-1 if form.kind == "SNORM" else -1.25, 1.25, (LANES, 4)).astype(kind)


@functools.cache
def case_of(form: Format) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The kernel's buffers, before and after."""
    rng = np.random.default_rng(FORMATS.index(form))
    rows = len(form.variants)
    channel = CHANNELS[form.bits, form.kind]
    count = LANES * form.components
    raw = np.dtype(f"u{form.bits // 8}")
    elements = rng.integers(0, 1 << form.bits, count).astype(raw)
    if form.kind == "FLOAT":
        elements = (rng.normal(size=count) * 4.0 ** rng.integers(-6, 7, count)).astype(f"f{raw.itemsize}").view(raw)
    widened = np.zeros((LANES, 4), form.wide)
    widened[:, : form.components] = through_image(channel, "read", elements, form.wide).reshape(LANES, -1)
    loaded = np.zeros((rows, 4, LANES, 16), np.uint8)
    values = np.zeros((rows, LANES, 16), np.uint8)
    stored = np.zeros((rows, len(STORED), 16 * LANES), np.uint8)
    for row, (_, kind) in enumerate(form.variants):
        for components in range(1, 5):
            wanted = narrowed(widened[:, :components], kind, form).copy().view(np.uint8)
            loaded[row, components - 1, :, : wanted.shape[1]] = wanted
        value = random_values(kind, form, rng)
        values[row, :, : 4 * kind.itemsize] = value.view(np.uint8)
        columns = np.column_stack([value, np.zeros(LANES, kind)]).astype(form.wide)
        for index, parts in enumerate(STORED):
            given = columns[:, ["xyzw0".index(part) for part in parts[: form.components]]].ravel()
            stored[row, index, : elements.nbytes] = through_image(channel, "write", given, raw).view(np.uint8)
    return [elements, np.zeros_like(loaded), values, np.zeros_like(stored)], [loaded, stored]


def compare(suite: Suite, code: Path, form: Format) -> Verdict:
    before, after = case_of(form)
    options = [*UNCHECKED, "--grid", "1", "--block", str(LANES)]
    (_, loaded, _, stored), mnemonics = suite.launch(code, f"format_{form.name}", options, before)
    wrong = []
    for action, got, wanted, names in zip(("load", "store"), (loaded, stored), after, ("1234", STORED), strict=True):
        for (row, (family, kind)), (index, name) in itertools.product(enumerate(form.variants), enumerate(names)):
            ours, theirs = (each[row, index].view(f"u{kind.itemsize}").astype(int) for each in (got, wanted))
            # PoCL multiplies by a reciprocal, which may cost the last bit.
            if (np.abs(ours - theirs) > int(action == "load" and "NORM" in form.kind)).any():
                wrong.append(f"{family} {action} {kind} {name}")
    return ", ".join(wrong), mnemonics


def run_target(suite: Suite, target: str) -> None:
    numbers = numbers_of(target)
    source = PRELUDE + "\n".join(kernel(target, form, numbers[form.name]) for form in FORMATS)
    code = suite.build([*for_gpu(target), "-O2", "-w", "-xc"], source)
    for form in FORMATS:
        suite.attempt(form.name, target, code.name, functools.partial(compare, suite, code, form))


def main(parser: Parser) -> int:
    suite = Suite("typed-buffers", parser, TARGETS)
    for form in FORMATS:
        case_of(form)
    suite.in_parallel(lambda target: run_target(suite, target), suite.options.targets)
    return suite.finish()
