"""Time launches from Python, with all checks on, against Triton's interpreter.

It uses the Python package that is installed, and needs torch. With a checkout of Triton it also times those of its unit
tests that the interpreter supports, once their kernels are compiled.
"""

import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from suites.commands.python_clients import UNIT_TESTS_LEFT_OUT
from suites.lib.options import Parser
from suites.lib.paths import CACHES, ROOT
from suites.lib.pytests import environment, outcome_of, require_package

LAUNCHES = ROOT / "suites/clients/time_launches.py"
INTERPRET = {"TRITON_INTERPRET": "1"}
CACHE = CACHES / "python-clients"


def launch_times(words: list[str], variables: dict[str, str]) -> dict[str, float]:
    command = [sys.executable, *words, str(LAUNCHES)]
    output = subprocess.run(command, env=environment(CACHE) | variables, capture_output=True, text=True, check=True)
    return {name: float(seconds) for name, seconds in (line.split(":") for line in output.stdout.splitlines())}


def test_times(checkout: Path, count: int, words: list[str], variables: dict[str, str]) -> dict[str, float]:
    """Of the tests that pass."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "triton", f"--junitxml={results}"]
        command += ["-p", "suites.clients.sampling", f"--sample={count}", "--timeout=20", "-m", "interpreter"]
        command += ["--continue-on-collection-errors", "-k", f"not ({UNIT_TESTS_LEFT_OUT})", *words]
        tests = checkout / "python/test/unit/language"
        subprocess.run(command, cwd=tests, env=environment(CACHE) | variables, capture_output=True, check=False)
        cases = [case for case in ElementTree.parse(results).iter("testcase") if outcome_of(case)[0] == "passed"]
    return {f"{case.attrib['classname']} {case.attrib['name']}": float(case.attrib["time"]) for case in cases}


def compare(name: str, own: float, peer: float) -> None:
    print(f"{name:28} {own * 1e3:9.3f} ms, the interpreter {peer * 1e3:9.3f} ms: {own / peer:.2f}", flush=True)


def main(parser: Parser) -> int:
    parser.add_argument("--triton", type=Path, metavar="CHECKOUT", help="of github.com/triton-lang/triton")
    parser.add_argument("--tests", type=int, default=400, help="how many unit tests to sample (default: 400)")
    parser.add_argument("--target", default="gfx942")
    options = parser.parse()
    require_package()
    own = launch_times(["-m", "wavetrap", f"--target={options.target}"], {})
    for name, seconds in launch_times([], INTERPRET).items():
        compare(name, own[name], seconds)
    if options.triton:
        # The first round compiles.
        for _ in range(2):
            own = test_times(options.triton, options.tests, [f"--wavetrap={options.target}"], {})
        peer = test_times(options.triton, options.tests, ["--device=cpu"], INTERPRET)
        both = own.keys() & peer.keys()
        compare(f"{len(both)} unit tests, wall time", *(sum(times[name] for name in both) for times in (own, peer)))
    return 0
