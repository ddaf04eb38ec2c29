"""Run tinygrad's instruction tests, whose expected values were checked on cards, on our emulator.

They are read in place, from test/amd/hw of a checkout, with `wavetrap launch` standing in for tinygrad's own emulator.
With `--as-gfx942`, the RDNA 3 cases are rewritten for that target, and must give the same values.
"""

import ctypes
import functools
import importlib
import sys
import types
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from suites.inputs.retarget import for_gfx942
from suites.lib.builds import cached
from suites.lib.checkouts import import_tinygrad
from suites.lib.harness import UNCHECKED, Suite
from suites.lib.options import Parser
from suites.lib.processes import Failure, output_of

TARGETS = {"rdna3": "gfx1100", "rdna4": "gfx1201", "cdna": "gfx950"}
# tinygrad runs its RDNA3.5 tests under the same name as RDNA3's.
NEWER = "gfx1151"
GRAPHICS = "test_vinterp"
SCRATCH = ".amdhsa_enable_private_segment 1\n.amdhsa_private_segment_fixed_size 65536"


def cases(tests: Any) -> Iterator[unittest.TestCase]:
    if isinstance(tests, unittest.TestSuite):
        for part in tests:
            yield from cases(part)
    else:
        yield tests


class Runner:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.target = ""
        self.skipped = 0
        self.mnemonics: set[str] = set()

    def retargeted(self, body: str, arch: str, lanes: int) -> Path:
        if arch != "rdna3":
            raise unittest.SkipTest("not for RDNA 3")
        code = self.suite.assemble(body, NEWER, lanes, SCRATCH)
        command = ["llvm-objdump-22", "-d", "--symbolize-operands", f"--mattr=+real-true16,+wavefrontsize{lanes}"]
        listing = cached(self.suite.cache, "text", [code.name], lambda to: to.write_text(output_of([*command, code])))
        try:
            built = self.suite.assemble(for_gfx942(listing.read_text()), "gfx942", 64, SCRATCH)
        except Failure as failure:
            raise unittest.SkipTest(str(failure)) from None
        self.target = "gfx942"
        return built

    def run_asm(self, code: int, size: int, *launch: int, arch: str = "rdna3", **_: object) -> int:
        items = launch[3]
        arguments = launch[6]
        # The one argument points to a buffer, whose size only the caller's variables tell.
        buffer = np.frombuffer(sys._getframe(1).f_locals["out_buf"], np.uint8)
        assert ctypes.c_uint64.from_address(arguments).value == buffer.ctypes.data
        body = ".byte " + ",".join(map(str, ctypes.string_at(code, size)))
        lanes = 64 if arch == "cdna" or items > 32 else 32
        if self.suite.options.as_gfx942:
            built = self.retargeted(body, arch, lanes)
        else:
            self.target = self.target or TARGETS[arch]
            built = self.suite.assemble(body, self.target, lanes, SCRATCH)
        options = [*UNCHECKED, "--grid", "1", "--block", str(items)]
        (buffer[:],), mnemonics = self.suite.launch(built, "test", options, [buffer])
        self.mnemonics |= mnemonics
        return 0

    def failure(self, case: unittest.TestCase, target: str) -> str | None:
        self.target = target
        self.mnemonics = set()
        result = unittest.TestResult()
        case.run(result)
        if result.skipped:
            self.target = ""
            self.skipped = self.skipped + 1
        problems = [text for _, text in result.errors + result.failures]
        return problems[0].strip().splitlines()[-1][:250] if problems else None


def main(parser: Parser) -> int:
    parser.add_argument("checkout", type=Path, help="of github.com/tinygrad/tinygrad")
    parser.add_argument("-k", dest="patterns", action="append", help="only tests whose names contain this")
    parser.add_argument("--as-gfx942", action="store_true", help="skips the cases that gfx942 cannot express")
    suite = Suite("tinygrad", parser)
    files = sorted((suite.options.checkout / "test/amd/hw").glob("test_*.py"))
    if not files:
        parser.error(f"{suite.options.checkout} has no tests in test/amd/hw")
    import_tinygrad(suite.options.checkout)
    runner = Runner(suite)
    emulator = types.ModuleType("test.mockgpu.amd.emu")
    emulator.__dict__["run_asm"] = runner.run_asm
    sys.modules[emulator.__name__] = emulator
    # Under an emulator the CDNA cases load their output's address, and forget to mark its offset as a number.
    cdna: Any = importlib.import_module("tinygrad.runtime.autogen.amd.cdna.ins")
    cdna.s_load_dwordx2 = functools.partial(cdna.s_load_dwordx2, imm=1)
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in suite.options.patterns or [""]]
    for case in cases(loader.loadTestsFromNames([f"test.amd.hw.{f.stem}" for f in files if f.stem != GRAPHICS])):
        failure = runner.failure(case, "")
        if failure and "illegal-instruction" in failure and runner.target == TARGETS["rdna3"]:
            failure = runner.failure(case, NEWER)
        if failure or runner.target:
            suite.judge(case.id().removeprefix("test.amd.hw."), runner.target, failure, runner.mnemonics)
    return suite.finish(f"; {runner.skipped} more are skipped")
