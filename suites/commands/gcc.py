"""Run gcc.c-torture/execute and libgomp's offload tests on the emulated device.

The tests come from Debian's gcc-12-source. They and their builds are kept under target/suites/gcc.
known_failures/gcc.txt gives the cause of each known failure, and docs/oracles.md the method.
"""

import argparse
import fnmatch
import os
import random
import re
import shlex
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from suites.lib.options import Parser, is_chosen
from suites.lib.paths import CACHES, KNOWN_FAILURES, ROOT
from suites.lib.processes import forbid_core_files

CACHE = CACHES / "gcc"
SOURCE = CACHE / "source"
TORTURE = SOURCE / "gcc/testsuite/gcc.c-torture/execute"
LIBGOMP = SOURCE / "libgomp/testsuite"
GCN_RUN = "/usr/lib/gcc/x86_64-linux-gnu/12/accel/amdgcn-amdhsa/gcn-run"
REQUIRED_SHARE = {"torture": 0.98, "libgomp": 0.95}
COMPILERS = {".c": "gcc-12", ".C": "g++-12"} | {
    ending: "gfortran-12" for year in ["", "90", "95", "03", "08"] for ending in [f".f{year}", f".F{year}"]
}
# The words of DejaGnu's target selectors that hold for an x86-64 host with an AMD GPU.
HOST = "x86_64-pc-linux-gnu"
TRUE_WORDS = {
    *["offload_device", "offload_device_nonshared_as", "offload_target_amdgcn", "offload_target_any"],
    *["openacc_radeon_accel_selected", "openacc_radeon_accel_present", "__OPTIMIZE__", "lp64", "int128", "lto"],
    *["weak_undefined", "large_long_double", "vect_simd_clones", "tls_runtime", "__float128", "sse2_runtime"],
}


@dataclass
class Test:
    name: str
    source: Path
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    should_fail: bool = False
    is_meant_for_us: bool = True

    @property
    def corpus(self) -> str:
        return "torture" if self.source.is_relative_to(TORTURE) else "libgomp"


def fetch_source() -> None:
    if SOURCE.exists():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        script = """apt-get -qq download gcc-12-source && mkdir source
            dpkg-deb --fsys-tarfile *.deb | tar -xO --wildcards '*/gcc-12.*.tar.xz' |
            tar -xJ -C source --strip-components 1 --wildcards '*/libgomp/*' '*/gcc.c-torture/execute/*' '*/gomp-*.h'"""
        subprocess.run(["sh", "-ec", script], cwd=work, check=True)
        (Path(work) / "source").rename(SOURCE)


def tcl_list(words: Iterator[str]) -> list[Any]:
    """Nests by braces, up to the closing one."""
    items: list[Any] = []
    for word in words:
        if word == "}":
            break
        items.append(tcl_list(words) if word == "{" else word.removeprefix('"').removesuffix('"'))
    return items


def holds(selector: Any) -> bool:
    if isinstance(selector, str):
        return selector in TRUE_WORDS or fnmatch.fnmatch(HOST, selector)
    if selector[:1] in (["target"], ["!"]):
        return holds(selector[1:]) == (selector[0] == "target")
    if "&&" in selector:
        return all(holds(part) for part in selector if part != "&&")
    return any(holds(part) for part in selector if part != "||")


def applies(arguments: list[Any], flags: list[str]) -> bool:
    """A comment, a selector, flags of which one set must be in use, and flags of which none may be."""

    def in_use(sets: Any) -> bool:
        sets = [sets] if isinstance(sets, str) else sets
        return any(each and all(fnmatch.filter(flags, flag) for flag in each.split()) for each in sets)

    _, selector, wanted, unwanted = [*arguments, *["", "*-*-*", "*", ""][len(arguments) :]][:4]
    return holds(selector) and in_use(wanted) and not in_use(unwanted)


def read_test(source: Path, name: str, flags: list[str]) -> Test:
    test = Test(name, source, flags)
    for match in re.finditer(r"\{\s*(dg-[a-z-]+)(.*)", source.read_text(errors="replace")):
        directive = match[1]
        arguments = tcl_list(iter(re.findall(r'"(?:\\.|[^"\\])*"|[{}]|[^\s{}]+', match[2])))
        first = " ".join(map(str, arguments[0])) if arguments and isinstance(arguments[0], list) else arguments[:1]
        first = "".join(first)
        is_selected = len(arguments) < 2 or holds(arguments[1])
        if directive in ("dg-options", "dg-additional-options") and is_selected:
            test.flags += [flag for flag in shlex.split(first) if not flag.startswith(("-fdump", "-fopt-info"))]
        elif directive == "dg-additional-sources":
            test.flags += [str(source.parent / other) for other in first.split()]
        elif directive == "dg-set-target-env-var":
            test.environment[first] = arguments[1]
        elif directive == "dg-shouldfail":
            test.should_fail |= applies(arguments, test.flags)
        elif directive == "dg-output" and is_selected and not re.search(r"\\[^nr]|\[", first):
            test.outputs.append(first)
        elif test.corpus == "libgomp":
            test.is_meant_for_us &= not (
                (directive == "dg-do" and not (first == "run" and is_selected))
                or (directive in ("dg-skip-if", "dg-xfail-run-if") and applies(arguments, test.flags))
                or (directive == "dg-require-effective-target" and not holds(first))
            )
    return test


def all_tests(corpus: str) -> Iterator[Test]:
    if corpus == "torture":
        yield from (read_test(source, f"torture/{source.name}", []) for source in sorted(TORTURE.glob("*.c")))
        return
    for source in sorted(LIBGOMP.glob("libgomp.*/**/*")):
        name = str(source.relative_to(LIBGOMP))
        if source.suffix not in COMPILERS:
            continue
        if name.startswith("libgomp.oacc"):
            yield read_test(source, name, ["-O2", "-fopenacc", "-DACC_DEVICE_TYPE_radeon=1", "-DACC_MEM_SHARED=0"])
        elif re.search(r"omp\s+target", source.read_text(errors="replace"), re.IGNORECASE):
            yield read_test(source, name, ["-O2", "-fopenmp"])


def build(test: Test, target: str) -> Path | None:
    program = CACHE / target / test.name
    failure, draft = (program.with_name(program.name + ending) for ending in [".log", ".draft"])
    if not program.exists() and not failure.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        if test.corpus == "torture":
            command = ["sh", "-eu", str(ROOT / "crates/testkit/src/gcc_program.sh"), target]
        else:
            compiler = COMPILERS[test.source.suffix]
            libraries = "-lgfortran -lm" if compiler == "gfortran-12" else "-lm"
            command = [compiler, "-w", "-no-pie", "-foffload=amdgcn-amdhsa", f"-I{SOURCE}/include", f"-I{LIBGOMP}/.."]
            command += [f"-foffload-options=amdgcn-amdhsa=-march={target} {libraries}", "-Wl,--no-as-needed", "-lm"]
        with tempfile.TemporaryDirectory() as work:
            command += [*test.flags, str(test.source), "-o", str(draft)]
            done = subprocess.run(command, cwd=work, capture_output=True, check=False)
        if done.returncode == 0:
            draft.rename(program)
        else:
            failure.write_bytes(done.stderr)
    return program if program.exists() else None


def run(test: Test, options: argparse.Namespace) -> tuple[str, str]:
    """The outcome, and for a failure what was seen."""
    if not test.is_meant_for_us:
        return "not for an AMD GPU by their own directives", ""
    program = build(test, options.target)
    if not program:
        return "do not build", ""
    command = [options.binary, "run", "--allow-no-dispatch", "--check", options.check, "--threads", "1"]
    command += ["--timeout", str(options.timeout), "--", *[GCN_RUN][: test.corpus == "torture"], program]
    try:
        done = subprocess.run(
            command,
            env=os.environ | test.environment | ({"ACC_DEVICE_TYPE": "radeon"} if "oacc" in test.name else {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=5 * options.timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return "fail", "the program did not end"
    text = done.stdout.decode(errors="replace")
    if "wavetrap: 0 dispatches" in text and (done.returncode != 0) == test.should_fail:
        return "launch no kernel", ""
    problems = re.findall(r"^error.*", text, re.MULTILINE)
    # gcn-run gives 0 after an abort on the device.
    problems += re.findall(r"^Kernel (?:aborted|received|exit value was).*", text, re.MULTILINE)
    if test.should_fail:
        problems = [problem for problem in problems if not problem.startswith("error[trap]")]
    problems += [f"no output like {output!r}" for output in test.outputs if not re.search(output, text, re.DOTALL)]
    if (done.returncode != 0) != test.should_fail:
        problems.append(f"status {done.returncode}: {text[:200]!r}")
    return ("fail", problems[0]) if problems else ("pass", "")


def known_failures() -> dict[str, str]:
    """From the test's name to `counted`, `miscompiled` or `impossible`."""
    lines = (KNOWN_FAILURES / "gcc.txt").read_text().splitlines()
    return {line.split()[0]: line.split()[1] for line in lines if line and not line.startswith(("#", " "))}


def run_corpus(corpus: str, options: argparse.Namespace) -> bool:
    tests = [test for test in all_tests(corpus) if is_chosen(options.tests, test.name)]
    # A larger sample has all of a smaller one.
    random.Random(options.seed).shuffle(tests)
    tests = tests[: options.sample]
    known = known_failures()
    is_expected = True
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for test, (outcome, seen) in zip(tests, pool.map(lambda test: run(test, options), tests), strict=True):
            cause = known.get(test.name)
            if outcome == "fail" and not cause:
                print(f"{test.name}: {seen}", flush=True)
                is_expected = False
            elif outcome == "pass" and cause:
                print(f"{test.name} passes, and is listed as a failure", flush=True)
            counts[f"fail, {cause}" if outcome == "fail" and cause and cause != "counted" else outcome] += 1
    passed = counts.pop("pass", 0)
    failed = counts.pop("fail", 0)
    if tests:
        share = passed / max(passed + failed, 1)
        others = "; ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())) or "none"
        print(f"{corpus}: {passed} of {passed + failed} pass ({share:.1%}). Outside the count: {others}")
        return is_expected and share >= REQUIRED_SHARE[corpus]
    return True


def main(parser: Parser) -> int:
    parser.add_argument("tests", nargs="*", default=["*"], help="patterns such as 'torture/*' or '*/target-3.c'")
    parser.add_binary()
    parser.add_argument("--sample", type=int, help="only this many tests of each corpus")
    parser.add_argument("--seed", type=int, default=1, help="chooses the sample")
    parser.add_jobs()
    parser.add_argument("--target", default="gfx900", choices=["fiji", "gfx900", "gfx906"])
    parser.add_argument("--check", default="none", help="as for wavetrap run; a finding fails the test")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each dispatch")
    options = parser.parse_with_binary()
    forbid_core_files()
    fetch_source()
    return int(not all([run_corpus(corpus, options) for corpus in REQUIRED_SHARE]))  # noqa: C419
