"""Run the OpenCL program tests of Debian's piglit package, which carry their expected values.

The package is downloaded with apt, and its OpenCL part unpacked under target/suites/piglit. libclc supplies the
built-in functions, and AMD's device library those for images. Tests that do not build, that piglit itself skips, or
that use images on a chip without any are counted apart.

A case is wrong here if a value differs. piglit's own comparison is laxer: where it expects NaN or infinity, any number
will do. So its library is asked about each float that differs, and its verdict is counted too.
"""

import ctypes
import fnmatch
import functools
import random
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from suites.lib.builds import cached, image_library
from suites.lib.harness import Suite, Verdict
from suites.lib.on_pocl import run_on_pocl
from suites.lib.options import Parser, is_chosen
from suites.lib.paths import CACHES
from suites.lib.processes import Failure, output_of

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8"}
# libclc 22 reads this from where code object v5 keeps a block count, so it is taken from the dispatch packet.
WORK_DIM = "-Dget_work_dim()=(((constant ushort *)__builtin_amdgcn_dispatch_ptr())[1] & 3)"
# `launch` has no global offset, so that of a case is compiled in.
GLOBAL_OFFSET = """
#undef get_global_id
#define get_global_offset(d) ((size_t)((d) == 0 ? {} : (d) == 1 ? {} : (d) == 2 ? {} : 0))
#define get_global_id(d) (group_id(d) * local_size(d) + local_id(d) + get_global_offset(d))
"""
# It asks for a work-group that no device has.
SKIPPED = "*-should-skip.cl"
PARTS = "'*/tests/cl/program/execute/*' '*/generated_tests/cl/*' '*/libpiglitutil.so.0' '*/libpiglitutil_cl.so.0'"
ACCEPTED = ", which piglit accepts"
REJECTED = "fail by piglit's own comparison"
# They have no images.
WITHOUT_IMAGES = ("gfx94", "gfx95", "gfx125")
SAMPLER_WORDS = {
    "CLAMP_TO_EDGE": "edge",
    "NONE": "edge",
    "CLAMP": "border",
    "REPEAT": "repeat",
    "MIRRORED_REPEAT": "mirror",
}
SAMPLER_WORDS |= {"NEAREST": "nearest", "LINEAR": "linear", "1": "normalized"}
Section = list[tuple[str, str]]


@dataclass
class Argument:
    index: int
    is_buffer: bool
    # One row for each vector. One of three has a fourth element, which nobody looks at.
    values: np.ndarray
    width: int
    is_null: bool
    tolerance: float
    in_ulps: bool
    # What `launch` is told of an image or a sampler.
    options: str = ""


def unpack(folder: Path) -> None:
    folder.mkdir()
    subprocess.run(["apt-get", "-qq", "download", "piglit"], cwd=folder, check=True)
    command = f"dpkg-deb --fsys-tarfile piglit_*.deb | tar -x --wildcards {PARTS} && rm piglit_*.deb"
    subprocess.run(command, cwd=folder, shell=True, check=True)


@functools.cache
def package() -> Path:
    return cached(CACHES / "piglit", "tests", [PARTS], unpack)


@functools.cache
def comparisons() -> ctypes.CDLL:
    # The library does not load without this function, which each of piglit's test programs has.
    missing = "void piglit_cl_get_test_config(void) {}"
    link = ["clang-22", "-shared", "-xc", "-", "-o"]
    supplement = cached(package().parent, "config.so", [missing], lambda path: output_of([*link, path], missing))
    for path in supplement, next(package().rglob("libpiglitutil.so.0")):
        ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(next(package().rglob("libpiglitutil_cl.so.0"))))


def piglit_accepts(got: np.generic, expected: np.generic, ulps: int) -> bool:
    if got.dtype not in (np.float32, np.float64):
        return False
    name, kind = ("floating", ctypes.c_float) if got.dtype == np.float32 else ("double", ctypes.c_double)
    probe = ctypes.CFUNCTYPE(ctypes.c_bool, kind, kind, ctypes.c_uint64)((f"piglit_cl_probe_{name}", comparisons()))
    return bool(probe(got.item(), expected.item(), ulps))


def sections(path: Path) -> list[Section]:
    text = path.read_text(errors="replace")
    header = re.search(r"/\*!(.*?)!\*/", text, re.DOTALL)
    text = re.sub(r"\\[ \t]*\n", " ", re.sub(r"#.*", "", header[1] if header else text))
    parts = re.split(r"^\s*\[(?:config|test)\]", text, flags=re.MULTILINE)[1:]
    return [re.findall(r"^\s*(\w+)[ \t]*:[ \t]*(.*?)\s*$", part, re.MULTILINE) for part in parts]


def number(word: str, kind: np.dtype) -> float | int:
    if kind.kind == "f":
        return float.fromhex(word) if "x" in word.lower() else float(word)
    return int(word, 8 if re.fullmatch(r"-?0\d+", word) else 0) % (1 << 8 * kind.itemsize)


def parse_image(index: str, text: str) -> Argument:
    """piglit's images have two dimensions."""
    properties = dict(re.findall(r"image_(\w+)\s+(\w+)", text))
    size = int(properties["height"]), int(properties["width"])
    kind, values = re.sub(r"image_\w+\s+\w+", "", text).split(maxsplit=1)
    image = parse_argument(f"{index} buffer {kind}[{size[0] * size[1]}] {values.strip()}")
    image.values = image.values.reshape(*size, -1)
    image.options = f"image2d,{properties['channel_order'].lower()}" + ",norm" * (
        "NORM" in properties["channel_data_type"]
    )
    return image


def parse_argument(text: str) -> Argument:
    index, form, rest = text.split(maxsplit=2)
    if form == "image":
        return parse_image(index, rest)
    if form == "sampler":
        words = [SAMPLER_WORDS[word] for word in rest.split() if word in SAMPLER_WORDS]
        return Argument(int(index), False, np.zeros(0), 1, False, 0, False, ",".join(["sampler", *words]))
    pattern = r"(\d+)\s+(buffer\s+)?([a-z]+)(\d*)(?:\[(\d+)\])?\s+(repeat\s+)?(.*?)(?:\s+tolerance\s+(\S+)\s*(ulp)?)?"
    match = re.fullmatch(pattern, text)
    if not match:
        raise Failure(f"cannot read the argument `{text[:60]}`")
    kind = np.dtype(TYPES[match[3]])
    width = int(match[4] or 1)
    count = int(match[5] or 1)
    is_null = match[7].upper() == "NULL"
    values = np.zeros((count, width + (width == 3)), kind)
    if not is_null:
        numbers = [number(word, kind) for word in match[7].split()]
        with np.errstate(over="ignore"):
            given = np.array(numbers, np.float64 if kind.kind == "f" else np.uint64).astype(kind)
        values[:, :width] = np.resize(given, (count, width))
    return Argument(int(match[1]), bool(match[2]), values, width, is_null, float(match[8] or 0), bool(match[9]))


def difference(got: np.ndarray, want: Argument) -> str | None:
    got, expected = (
        v.ravel()[: want.values.size].reshape(want.values.shape)[..., : want.width] for v in (got, want.values)
    )
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    if want.tolerance:
        with np.errstate(all="ignore"):
            unit = np.abs(np.spacing(expected)).astype(np.float64) if want.in_ulps else 1
            same |= np.abs(got.astype(np.float64) - expected.astype(np.float64)) <= want.tolerance * unit
    if same.all():
        return None
    pairs = zip(got[~same], expected[~same], strict=True)
    ulps = int(want.tolerance) * want.in_ulps
    verdict = ACCEPTED * all(piglit_accepts(*pair, ulps) for pair in pairs)
    return f"argument {want.index} has {got[~same][:3]} for {expected[~same][:3]}{verdict}"


def arguments_of(case: Section, key: str) -> list[Argument]:
    return [parse_argument(text) for own, text in case if own == key]


def shape_of(settings: dict[str, str]) -> tuple[list[int], list[int]]:
    """The work-items in all, and in a group."""
    items = [max(int(n), 1) for n in settings.get("global_size", "1").split()[: int(settings.get("dimensions", 1))]]
    block = [max(int(n), 1) for n in settings.get("local_size", "").split()[: len(items)]]
    return items, block or [max(n for n in range(1, 257) if items[0] % n == 0)] + [1] * (len(items) - 1)


def offset_of(settings: dict[str, str]) -> list[int]:
    given = settings.get("global_offset", "").split()[: int(settings.get("dimensions", 1))]
    return [*map(int, given), 0, 0, 0][:3]


def values_of(case: Section) -> list[np.ndarray | str]:
    """As `launch` takes them."""
    values: dict[int, np.ndarray | str] = {
        each.index: np.zeros_like(each.values) for each in arguments_of(case, "arg_out")
    }
    for each in arguments_of(case, "arg_in"):
        if each.is_buffer:
            values[each.index] = f"lds[{each.values.nbytes}]" if each.is_null else each.values
        elif each.options:
            values[each.index] = each.options
        else:
            raw = each.values.view(f"u{each.values.itemsize}").ravel()
            values[each.index] = ",".join(f"u{8 * raw.itemsize}:{value}" for value in raw)
    return [value for _, value in sorted(values.items())]


def differences(case: Section, values: list[np.ndarray | str], results: list[np.ndarray]) -> str:
    after = dict(zip([index for index, value in enumerate(values) if not isinstance(value, str)], results, strict=True))
    return "; ".join(filter(None, (difference(after[each.index], each) for each in arguments_of(case, "arg_out"))))


def run_case(suite: Suite, code: Path, config: Section, case: Section) -> Verdict:
    settings = dict(config + case)
    values = values_of(case)
    items, block = (",".join(map(str, sizes)) for sizes in shape_of(settings))
    options = [*suite.small_launch(), "--global", items, "--block", block]
    arguments = arguments_of(case, "arg_in") + arguments_of(case, "arg_out")
    images = {each.index: each.options for each in arguments if each.is_buffer and each.options}
    try:
        results, mnemonics = suite.launch(code, settings["kernel_name"], options, values, images=images)
    except Failure as failure:
        if "lds[" not in str(failure):
            raise
        # `NULL` is LDS for a local pointer, and a null pointer for a global one.
        words = [re.sub(r"lds\[.*", "null", value) if isinstance(value, str) else value for value in values]
        results, mnemonics = suite.launch(code, settings["kernel_name"], options, words)
    return differences(case, values, results), mnemonics


def second_opinion(source: str, config: Section, case: Section) -> str:
    settings = dict(config + case)
    values = values_of(case)
    buffers = [value for value in values if isinstance(value, np.ndarray)]
    if len(buffers) < len(values) or {"device_regex", "need_image_support"} & set(settings) or any(offset_of(settings)):
        return "is not asked, since the case needs more than buffers and sizes"
    flags = f"-w {settings.get('build_options', '')}"
    results = run_on_pocl(source, flags, settings["kernel_name"], shape_of(settings), buffers)
    return differences(case, values, results) or "gives what is expected"


def bitcode(suite: Suite, source: str, flags: list[str]) -> Path:
    try:
        return suite.bitcode(source, flags)
    except Failure:
        # Until clang 22 this was a warning.
        return suite.bitcode(source, [*flags, "-Wno-incompatible-pointer-types"])


def run_file(suite: Suite, path: Path, target: str) -> Counter[str]:
    config, *cases = sections(path) or [[]]
    settings = dict(config)
    has_images = "need_image_support" in settings
    if has_images and target.startswith(WITHOUT_IMAGES):
        return Counter({"use images, which the chip lacks": len(cases)})
    if fnmatch.fnmatch(path.name, SKIPPED):
        return Counter({"are to be skipped": len(cases)})
    source = (path.parent / settings.get("program_source_file", path.name)).read_text(errors="replace")
    flags = ["-O2", "-g0", *settings.get("build_options", "").split()]
    flags += [WORK_DIM] * ("get_work_dim" in source) + ["-cl-std=CL2.0"] * (settings.get("clc_version_min") == "20")
    flags += image_library(target) * has_images

    @functools.cache
    def code_with(*offset: int) -> Path:
        text = GLOBAL_OFFSET.format(*offset) * any(offset) + source
        return suite.code_object(bitcode(suite, text, flags), target, ["-O2", "-Wl,--no-undefined"])

    try:
        codes = [code_with(*offset_of(dict(config + case))) for case in cases]
    except Failure as failure:
        print(f"{path.name} {target} does not build: {failure}\n", end="", flush=True)
        return Counter({"do not build": len(cases)})
    counts = Counter[str]()
    for case, code in zip(cases, codes, strict=True):
        name = f"{path.name} ({dict(case).get('name', '')})"
        wrong = suite.attempt(
            name, target, [code.name, case, suite.options.check], functools.partial(run_case, suite, code, config, case)
        )
        if wrong and not all(part.endswith(ACCEPTED) for part in wrong.split("; ")):
            counts[REJECTED] += 1
        if suite.options.pocl and wrong and target == suite.options.targets[0]:
            with suite.lock:
                print(f"{name} PoCL: {second_opinion(source, config, case)}", flush=True)
    return counts


def main(parser: Parser) -> int:
    parser.add_argument("files", nargs="*", default=["*"], help="names or patterns")
    parser.add_argument(
        "--sample", type=int, metavar="N", help="N files chosen with --seed, each for one target in turn"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pocl", action="store_true", help="run the cases that fail on PoCL too")
    parser.add_argument("--check", default="none", help="passed to `launch`; any finding is a failure")
    suite = Suite("piglit", parser, "gfx900,gfx942,gfx1100,gfx1201")
    options = suite.options
    files = sorted(path for path in package().rglob("*") if path.suffix in (".cl", ".program_test"))
    files = [path for path in files if is_chosen(options.files, path.name)]
    runs = [(path, target) for path in files for target in options.targets]
    if options.sample:
        chosen = random.Random(options.seed).sample(files, len(files))[: options.sample]
        runs = [(path, options.targets[turn % len(options.targets)]) for turn, path in enumerate(chosen)]
    apart = sum(suite.in_parallel(lambda run: run_file(suite, *run), runs), Counter[str]())
    rejected = f"; {apart.pop(REJECTED, 0)} {REJECTED}"
    return suite.finish(rejected + "".join(f"; {count} more {reason}" for reason, count in apart.items()))
