"""Compare instructions with LLVM's constant folding.

Each expression of expressions.py is compiled twice. On constants, LLVM works out its values without any instruction.
On values from memory it becomes machine code, which runs once with a case in each lane, and once on the scalar unit,
with a case in each work-group. The targets must be gfx900 or later.
"""

import functools
import itertools
import re
import zlib
from pathlib import Path

import numpy as np

from suites.inputs.expressions import EXPRESSIONS, FLAGS, SUPPORT, TYPES, Expression
from suites.lib.builds import for_gpu
from suites.lib.harness import UNCHECKED, Suite
from suites.lib.options import Parser
from suites.lib.processes import Failure

CASES = 64
# How many expressions share a kernel. With the global selector none do: it gives up all if it cannot do one.
BATCH = 16
COMMON = ["-O2", "-w", "-fwrapv", "-fno-math-errno", "-fno-slp-vectorize", "-xc"]
# LLVM has two instruction selectors. Some of their patterns match only what its optimiser would have rewritten.
SELECTORS = {"dag": [], "global": ["-mllvm", "-global-isel", "-mllvm", "-global-isel-abort=0"]}
NO_OPTIMISER = ["-Xclang", "-disable-llvm-passes"]
SELECTORS |= {f"raw-{name}": [*flags, *NO_OPTIMISER] for name, flags in SELECTORS.items()}
KERNEL = '__attribute__((amdgpu_kernel, visibility("protected"))) void'


def elements(kind: np.dtype, count: int, is_tame: bool, rng: np.random.Generator) -> np.ndarray:
    if kind.kind != "f":
        limits = np.iinfo(kind)
        values = rng.integers(limits.min, limits.max, count, kind, endpoint=True)
        values >>= (rng.integers(0, limits.bits, count) * rng.integers(0, 2, count)).astype(kind)
        edges: list[float] = [0, 1, 15, 1234, limits.min, limits.max, limits.max // 2 + 1]
    elif is_tame:
        return rng.uniform(0.125, 4, count).astype(kind)
    else:
        values = (rng.normal(size=count) * 2.0 ** rng.integers(-6, 9, count)).astype(kind)
        real = np.finfo(kind)
        tiny = float(real.smallest_normal)
        edges = [0.0, -0.0, 1, -0.5, 2.5, np.inf, -np.inf, np.nan, real.max, tiny, tiny * -1.5, tiny / 4, -tiny / 8]
    return np.where(rng.random(count) < 0.35, rng.choice(np.array(edges, kind), count), values)


@functools.cache
def inputs_of(expression: Expression) -> np.ndarray:
    """The bits of a, b and c in each case."""
    rng = np.random.default_rng(zlib.crc32(repr(expression).encode()))
    bits = np.zeros((3, CASES), np.uint64)
    for row, (name, count) in zip(bits, map(TYPES.__getitem__, expression.arguments), strict=False):
        kind = np.dtype(name)
        row[:] = elements(kind, CASES * count, expression.ulps > 0, rng).view(f"u{kind.itemsize * count}")
    return bits


def functions(expressions: list[Expression]) -> str:
    """For each, a function from the bits of its arguments to those of its result."""
    lines = [SUPPORT, *dict.fromkeys(each.declaration for each in expressions)]
    for index, each in enumerate(expressions):
        lines.append(f"static __attribute__((always_inline)) u64 value{index}(u64 bits_a, u64 bits_b, u64 bits_c) {{")
        for name, kind in zip("abc", each.arguments, strict=False):
            lines.append(f"{kind} {name}; __builtin_memcpy(&{name}, &bits_{name}, sizeof {name});")
        lines.append(f"{each.result} x = {each.text}; u64 bits = 0; __builtin_memcpy(&bits, &x, sizeof x);")
        lines.append("return bits; }")
    return "\n".join(lines)


def folded(suite: Suite, group: str) -> dict[Expression, np.ma.MaskedArray]:
    """Cases that LLVM leaves open are masked."""
    expressions = [each for each in EXPRESSIONS if each.group == group]
    lines = ["void give(int, int, u64);"]
    for index, each in enumerate(expressions):
        calls = (
            f"give({index}, {n}, value{index}({a}u, {b}u, {c}u));" for n, (a, b, c) in enumerate(inputs_of(each).T)
        )
        lines.append(f"void fold{index}(void) {{ {''.join(calls)} }}")
    command = [*for_gpu("gfx1201"), *COMMON, *FLAGS[group], "-DFOLDING", "-S", "-emit-llvm"]
    text = suite.build(command, functions(expressions) + "\n".join(lines)).read_text()
    values = np.ma.masked_all((len(expressions), CASES), np.uint64)
    for index, case, value in re.findall(r"@give\(i32 \w+ (\d+), i32 \w+ (\d+), i64 \w+ (-?\d+)\)", text):
        values[int(index), int(case)] = int(value) % (1 << 64)
    return dict(zip(expressions, values, strict=True))


def kernels(batches: list[list[Expression]], is_scalar: bool) -> str:
    lines = [functions([each for batch in batches for each in batch])]
    numbers = itertools.count()
    for number, batch in enumerate(batches):
        lines.append(f"{KERNEL} test{number}(IN_SPACE(4) u64 *in, IN_SPACE(1) u64 *out) {{")
        lines.append(f"int n = __builtin_amdgcn_{'workgroup' if is_scalar else 'workitem'}_id_x();")
        for index in range(len(batch)):
            arguments = ", ".join(f"in[{(3 * index + which) * CASES} + n]" for which in range(3))
            lines.append(f"out[{index * CASES} + n] = value{next(numbers)}({arguments});")
        lines.append("}")
    return "#define IN_SPACE(number) __attribute__((address_space(number)))" + "\n".join(lines)


def difference(expression: Expression, got: np.ndarray, expected: np.ma.MaskedArray) -> str | None:
    if expected.count() < CASES / 2:
        return f"LLVM folds only {expected.count()} of {CASES} cases"
    name, count = TYPES[expression.result]
    ours, theirs = (bits.view(name).reshape(CASES, -1)[:, :count] for bits in (got, expected.filled(0)))
    same = ours.view(f"u{ours.itemsize}") == theirs.view(f"u{ours.itemsize}")
    if ours.dtype.kind == "f":
        same |= np.isnan(ours) & np.isnan(theirs)
        if expression.ulps:
            same |= np.abs(ours - theirs) <= expression.ulps * np.abs(np.spacing(theirs))
    wrong = np.flatnonzero(~same.all(1) & ~np.ma.getmaskarray(expected))
    if not wrong.size:
        return None
    arguments = ", ".join(map(hex, inputs_of(expression)[: len(expression.arguments), wrong[0]]))
    return f"{wrong.size} differ, such as {got[wrong[0]]:#x} for {expected[wrong[0]]:#x} from {arguments}"


def build(suite: Suite, source: str, target: str, group: str, selector: str) -> Path:
    command = [*for_gpu(target), *COMMON, *FLAGS[group]]
    if selector.startswith("raw"):
        # The patterns still need one function, with its variables in registers.
        plain = suite.build([*command, *NO_OPTIMISER, "-S", "-emit-llvm"], source).read_text()
        source = suite.build(["opt-22", "-S", "-passes=always-inline,sroa,infer-address-spaces"], plain).read_text()
        command.append("-xir")
    return suite.build([*command, *SELECTORS[selector]], source)


def compare(suite: Suite, values: dict[Expression, np.ma.MaskedArray], target: str, selector: str, unit: str) -> None:
    expressions = [each for each in values if re.search(each.only, f"{target} {selector} {unit}")]
    size = 1 if selector.endswith("global") else BATCH
    batches = [expressions[first : first + size] for first in range(0, len(expressions), size)]
    how = f"({expressions[0].group}, {selector}, {unit})"
    grid, block = (CASES, 1) if unit == "scalar" else (1, CASES)
    options = [*UNCHECKED, "--grid", str(grid), "--block", str(block)]
    try:
        code = build(suite, kernels(batches, unit == "scalar"), target, expressions[0].group, selector)
        for number, batch in enumerate(batches):
            arguments = [np.array(list(map(inputs_of, batch))), np.zeros((len(batch), CASES), np.uint64)]
            (_, results), mnemonics = suite.launch(code, f"test{number}", options, arguments)
            failures = [difference(each, got, values[each]) for each, got in zip(batch, results, strict=True)]
            for each, wrong in zip(batch, failures, strict=True):
                # They share a kernel, so its instructions count only if all are right.
                suite.judge(f"{each.result} {each.text} {how}", target, wrong, set() if any(failures) else mnemonics)
    except Failure as failure:
        suite.judge(how, target, failure, set())


def main(parser: Parser) -> int:
    parser.add_list("--selectors", ",".join(SELECTORS))
    suite = Suite("folding", parser, "gfx900,gfx942,gfx1100,gfx1201")
    if not set(suite.options.selectors) <= set(SELECTORS):
        parser.error(f"the selectors are {', '.join(SELECTORS)}")
    groups = suite.in_parallel(lambda group: folded(suite, group), FLAGS)
    runs = itertools.product(groups, suite.options.targets, suite.options.selectors, ["vector", "scalar"])
    suite.in_parallel(lambda run: compare(suite, *run), runs)
    return suite.finish(f", each of up to {CASES} values")
