"""Run other projects' tests, unchanged, under `pytest --wavetrap`: Triton's, Liger's, fla's, and five compiled models.

They are read in place, from checkouts. Each target gets another fixed sample. It tests the Python package that is
installed, and needs torch, Triton, pytest-timeout, transformers, scipy, pandas, matplotlib and fla-core beside it.
"""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from suites.lib.harness import Suite
from suites.lib.options import Parser, is_chosen
from suites.lib.paths import ROOT
from suites.lib.pytests import environment, require_package, run_tests

OWN = ROOT / "suites/clients"
CHECKOUTS = {
    "triton": "triton-lang/triton",
    "liger": "linkedin/Liger-Kernel",
    "fla": "fla-org/flash-linear-attention",
}


class Part(NamedTuple):
    checkout: str | None
    # Where pytest starts, within the checkout.
    folder: str
    words: list[str]
    # For each target.
    cases: int | None = None
    python_path: tuple[str, ...] = ()
    only_on: str | None = None


UNIT_TESTS_LEFT_OUT = " or ".join(
    [
        # Too large: 1,000 launches of 65,536 work-groups, 2^32 inputs, and 32 products of 1024 x 512 x 2048.
        "test_load_store_same_ptr",
        "test_typeconvert_downcast[",
        "test_batched_mxfp",
        # These launch nothing, or only on NVIDIA's cards.
        "test_compile_",
        "test_frontend",
        "test_clc",
        "test_warp_specialization",
    ]
)
# pytest puts the checkout's own `triton` on the path, which is not built. So the installed one is imported first.
INSTALLED_TRITON = ["-p", "triton"]
PARTS = {
    "unit": Part("triton", "python/test/unit/language", [*INSTALLED_TRITON, "-k", f"not ({UNIT_TESTS_LEFT_OUT})"], 750),
    "tutorials": Part("triton", "python/tutorials", [str(OWN / "test_tutorials.py")]),
    "attention": Part("triton", "python/tutorials", [*INSTALLED_TRITON, "06-fused-attention.py", "--smallest"], 4),
    # These run only on gfx1250. Those that are left out launch nothing.
    "cdna5": Part(
        "triton",
        "third_party/amd/python/test",
        [
            *INSTALLED_TRITON,
            *("test_gluon_cdna5.py", "test_tdm_copy.py", "test_f16_gemm_tdm.py", "test_mxfp_gemm_tdm.py"),
            *("-k", "not test_compile_", "--smallest"),
        ],
        300,
        only_on="gfx1250",
    ),
    "cdna5-examples": Part(
        "triton",
        "third_party/amd/python/examples/gluon",
        [
            *INSTALLED_TRITON,
            *("f16_gemm_cdna5.py", "f16_gemm_streamk_cdna5.py", "f16_gemm_warp_pipeline_cdna5.py", "f16_fa_cdna5.py"),
            *("mxfp_gemm_cdna5.py", "mxfp_fa_cdna5.py", "--smallest"),
        ],
        24,
        only_on="gfx1250",
    ),
    "liger": Part(
        "liger",
        ".",
        # These are for NVIDIA's cards alone, or only patch models and launch nothing.
        [
            *(f"--ignore-glob=*test_{name}*" for name in ("cut", "monkey", "auto")),
            *("test/transformers", "--smallest", "--wavetrap-autotune=2"),
        ],
        70,
        (".", "src"),
    ),
    # The tests run against the installed fla-core.
    "fla": Part(
        "fla", "tests", ["ops", "modules", "--override-ini=pythonpath=", "--smallest", "--wavetrap-autotune=1"], 70
    ),
    "models": Part(None, ".", [str(OWN / "test_models.py")]),
}


def run_part(suite: Suite, name: str, target: str) -> Counter[str]:
    part = PARTS[name]
    checkout = getattr(suite.options, part.checkout).resolve() if part.checkout else ROOT
    words = [*part.words, "-p", "suites.clients.sampling", f"--sample-seed={target}", "--continue-on-collection-errors"]
    words += [f"--timeout={suite.options.timeout}"]
    if part.cases:
        words += [f"--sample={max(1, round(part.cases * suite.options.share))}"]
    variables = environment(suite.cache, [checkout / folder for folder in part.python_path])
    # Triton's tests of line information take the first llvm-objdump that they find.
    variables["PATH"] = os.pathsep.join(["/usr/lib/llvm-22/bin", variables["PATH"]])
    return run_tests(suite, name, target, checkout / part.folder, words, variables)


def main(parser: Parser) -> int:
    parser.add_argument("parts", nargs="*", default=["*"], help=f"of {', '.join(PARTS)}")
    for name, repository in CHECKOUTS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="CHECKOUT", help=f"of github.com/{repository}")
    parser.add_argument("--share", type=float, default=1, help="multiplies the size of each sample")
    suite = Suite("python-clients", parser, "gfx942,gfx950,gfx1100,gfx1201,gfx1250", uses_binary=False)
    require_package()
    names = [name for name in PARTS if is_chosen(suite.options.parts, name)]
    for name in names:
        checkout = PARTS[name].checkout
        if checkout and not getattr(suite.options, checkout):
            parser.error(f"`{name}` needs --{checkout}; give that, or name the parts to run")
    jobs = [(name, target) for name in names for target in suite.options.targets]
    jobs = [(name, target) for name, target in jobs if PARTS[name].only_on in (None, target)]
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for (name, _), counts in zip(jobs, suite.in_parallel(lambda job: run_part(suite, *job), jobs), strict=True):
        totals[name] += counts
    for name, counts in totals.items():
        print(f"{name}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return suite.finish()
