"""Lists a program's tests and draws a batch from them."""

import hashlib
import random
import subprocess
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from suites.rocm.batches import ENVIRONMENT, Batch
from suites.rocm.data_files import DataFile, small_cases
from suites.rocm.frameworks import Framework, GoogleTest, Test
from suites.rocm.root import Root

SECONDS_TO_LIST = 300


@dataclass(frozen=True)
class Program:
    """A test program, and which of its tests make a batch."""

    path: str
    # The most tests in a batch. They are spread evenly over the families.
    count: int
    is_wanted: Callable[[Test], bool] = lambda test: True
    family: Callable[[Test], str] = lambda test: test.family
    framework: Framework = field(default_factory=GoogleTest)
    arguments: Sequence[str] = ()
    environment: Sequence[str] = ()
    # A program with a data file gets a copy that has only so many cases of each function.
    data_file: DataFile | None = None
    cases_of: Callable[[str], int] = lambda function: 1


def listing(root: Root, program: Program, target: str, work: Path, replaced: Mapping[str, Path]) -> str:
    words = [program.path, *program.arguments, *program.framework.list_arguments]
    wavetrap = ["wavetrap", "run", "--target", target, "--check", "none", "--allow-no-dispatch", "--"]
    command = root.command(work, [*ENVIRONMENT, *program.environment, *wavetrap, *words], replaced)
    done = subprocess.run(command, capture_output=True, errors="replace", timeout=SECONDS_TO_LIST, check=False)
    if done.returncode:
        raise SystemExit(f"{program.path} did not list its tests:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
    return done.stdout


def cached_listing(root: Root, program: Program, target: str, work: Path) -> str:
    status = root.path(program.path).stat()
    inputs = [program.path, status.st_size, status.st_mtime, program.arguments, program.environment, target]
    path = root.path("/var/cache/test-lists") / hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(listing(root, program, target, work, {}))
        partial.replace(path)
    return path.read_text()


def draw(program: Program, tests: Sequence[Test], generator: random.Random) -> list[str]:
    """One test of each family, then a second of each, and so on."""
    families = defaultdict(list)
    for test in filter(program.is_wanted, tests):
        families[program.family(test)].append(test.name)
    shuffled = [generator.sample(names, len(names)) for names in families.values()]
    generator.shuffle(shuffled)
    in_turns = [name for turn in zip_longest(*shuffled) for name in turn if name]
    return list(dict.fromkeys(in_turns))[: program.count]


def draw_batch(root: Root, program: Program, target: str, seed: int, work: Path) -> Batch:
    generator = random.Random(f"{seed} {program.path} {target}")
    replaced = {}
    if program.data_file:
        cases = small_cases(program.data_file, root.path(program.data_file.path))
        (work / "cases.data").write_bytes(cases.sample(program.cases_of, generator))
        replaced[program.data_file.path] = work / "cases.data"
        text = listing(root, program, target, work, replaced)
    else:
        text = cached_listing(root, program, target, work)
    names = draw(program, program.framework.tests_in(text), generator)
    if not names:
        raise SystemExit(f"{program.path} lists none of the tests that the suite wants")
    return Batch(program.path, program.framework, target, names, program.arguments, program.environment, replaced)
