"""Run the Triton kernels of tests/triton with every check on, and compare their results with numpy's.

One case is skipped without torch.
"""

import os
import tempfile
import unittest
from pathlib import Path

from suites.lib.checkouts import import_from
from suites.lib.harness import Suite
from suites.lib.options import Parser, is_chosen
from suites.lib.paths import ROOT


def main(parser: Parser) -> int:
    parser.add_argument("cases", nargs="*", default=["*"], help="names or patterns")
    suite = Suite("triton", parser, "gfx90a,gfx942,gfx950,gfx1100,gfx1201")
    os.environ.setdefault("TRITON_CACHE_DIR", str(suite.cache))
    helper = import_from(ROOT / "tools/triton", "wavetrap_triton")
    files = [import_from(ROOT / "tests/triton", name) for name in ("kernels", "patterns", "usage")]
    skipped = 0
    for target in suite.options.targets:
        for name, check in (case for file in files for case in file.CASES.items()):
            if not is_chosen(suite.options.cases, name):
                continue
            with tempfile.TemporaryDirectory() as folder:
                helper.install(target, ["--check", "all", *suite.profiling(Path(folder))], suite.options.binary)
                try:
                    failure = check(target)
                except unittest.SkipTest as reason:
                    skipped += 1
                    print(f"{name} {target} is skipped: {reason}")
                    continue
                except (AssertionError, helper.LaunchError) as error:
                    failure = " ".join(str(error).split())[:300]
                suite.judge(name, target, failure, suite.profiled(Path(folder)))
    return suite.finish(f"; {skipped} more are skipped" if skipped else "")
