"""Running tests under `pytest --wavetrap`, with the Python package that is installed, and judging each."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from suites.lib.harness import Suite
from suites.lib.paths import ROOT


def require_package() -> None:
    if importlib.util.find_spec("wavetrap") is None:
        sys.exit(f"{sys.executable} lacks wavetrap's package; install it with `pip install .`")


def environment(cache: Path, paths: Sequence[Path] = ()) -> dict[str, str]:
    """Jobs run side by side, so each gets one thread. Nothing is written into a checkout."""
    defaults = {"TRITON_CACHE_DIR": cache / "triton", "TORCHINDUCTOR_CACHE_DIR": cache / "inductor"}
    variables = {name: str(value) for name, value in defaults.items()} | dict(os.environ)
    path = os.pathsep.join(filter(None, [*map(str, [*paths, ROOT]), os.environ.get("PYTHONPATH")]))
    return variables | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": "1"}


def wavetrap_options(suite: Suite) -> list[str]:
    return ["--threads=1", f"--engine={suite.options.engine}", f"--timeout={suite.options.timeout}"]


def run_tests(
    suite: Suite, name: str, target: str, folder: Path, words: Sequence[str], variables: Mapping[str, str]
) -> Counter[str]:
    """Counts the outcomes. pytest's own output stays in the suite's cache."""
    suite.cache.mkdir(parents=True, exist_ok=True)
    log = suite.cache / f"{name}-{target}.log"
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as output:
        results = Path(scratch, "results.xml")
        options = [f"--wavetrap-option={word}" for word in wavetrap_options(suite) + suite.profiling(Path(scratch))]
        command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", f"--junitxml={results}"]
        command += [f"--wavetrap={target}", *options, *words]
        status = subprocess.run(
            command, cwd=folder, env=variables, stdout=output, stderr=output, check=False
        ).returncode
        cases = ElementTree.parse(results).iter("testcase") if results.exists() else []
        outcomes = {f"{name}/{case_name(case)}": outcome_of(case) for case in cases}
        counts = Counter(outcome for outcome, _ in outcomes.values())
        # The profile is that of all the tests.
        mnemonics = set() if status else suite.profiled(Path(scratch))
    for case, (outcome, problem) in outcomes.items():
        if outcome != "skipped":
            suite.judge(case, target, problem, mnemonics)
    if status and not counts["failed"]:
        suite.judge(name, target, f"pytest ended with status {status}; see {log}", set())
        counts["failed"] += 1
    return counts


def case_name(case: ElementTree.Element) -> str:
    """A file that could not be imported is a case of its own."""
    path, name = case.attrib["classname"], case.attrib["name"]
    return "::".join([*re.findall(r"test_\w+", path)[:1], name]) if path else name.rpartition(".")[2]


def outcome_of(case: ElementTree.Element) -> tuple[str, str]:
    for problem in [*case.iter("failure"), *case.iter("error")]:
        return "failed", " ".join(problem.get("message", "failed").split())[:250]
    return "passed" if case.find("skipped") is None else "skipped", ""
