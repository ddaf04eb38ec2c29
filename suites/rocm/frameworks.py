"""How the three kinds of test program list their tests, are told which to run, and print their verdicts."""

import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Test:
    name: str
    # Tests of one family differ only in their types or sizes.
    family: str
    parameters: str = ""


class Framework(ABC):
    list_arguments: tuple[str, ...]
    # Has the group `name`.
    start: re.Pattern[str] | None
    # Has the groups `name` and `verdict`.
    end: re.Pattern[str]
    passing_verdict: str
    skipping_verdicts: tuple[str, ...]

    @abstractmethod
    def tests_in(self, listing: str) -> list[Test]: ...

    @abstractmethod
    def select(self, names: Sequence[str], work: Path) -> list[str]:
        """The arguments that run only these tests. They may name files in `work`, the program's directory."""


class GoogleTest(Framework):
    list_arguments = ("--gtest_list_tests",)
    start = re.compile(r"\[ RUN      \] (?P<name>\S+)")
    end = re.compile(r"\[ +(?P<verdict>OK|FAILED|SKIPPED) +\] (?P<name>[^\s,]+)")
    passing_verdict = "OK"
    skipping_verdicts = ("SKIPPED",)

    def tests_in(self, listing: str) -> list[Test]:
        tests = []
        suite = ""
        types = ""
        for line in listing.splitlines():
            name, _, comment = line.strip().partition("  # ")
            if not line.startswith(" "):
                suite = name if re.fullmatch(r"[\w/]+\.", name) else ""
                types = comment
            elif suite and "DISABLED_" not in suite + name:
                family = re.sub(r"/\d+(?=\.|$)", "", suite + name)
                tests.append(Test(suite + name, family, comment.removeprefix("GetParam() = ") or types))
        return tests

    def select(self, names: Sequence[str], work: Path) -> list[str]:
        # The names can be too long for a command line.
        (work / "flags").write_text(f"--gtest_filter={':'.join(names)}\n")
        return ["--gtest_flagfile=flags"]


class ThrustTest(Framework):
    list_arguments = ("--list",)
    start = re.compile(r"Running (?P<name>Test.*)\.\.\.")
    end = re.compile(r"\[(?P<verdict>PASS|FAILURE|KNOWN FAILURE|ERROR)\] +(?:[\d.e+]+ ms +)?(?P<name>\S.*\S)")
    passing_verdict = "PASS"
    skipping_verdicts = ("KNOWN FAILURE",)

    def tests_in(self, listing: str) -> list[Test]:
        names = [line.strip() for line in listing.splitlines() if line.startswith("Test")]
        return [Test(name, name.partition("<")[0]) for name in names]

    def select(self, names: Sequence[str], work: Path) -> list[str]:
        return ["--verbose", "--sizes=small", *names]


class BackendOps(Framework):
    """ggml's test-backend-ops, which names a test only when it has ended."""

    list_arguments = ("support", "-b", "ROCm0", "--output", "csv")
    start = None
    end = re.compile(r"(?P<name>\b[A-Z][A-Z\d_]+\(\S*\)): (?P<verdict>OK|FAIL|not supported)")
    passing_verdict = "OK"
    skipping_verdicts = ("not supported",)

    def tests_in(self, listing: str) -> list[Test]:
        rows = csv.DictReader(line for line in listing.splitlines() if line.startswith('"'))
        supported = [(row["op_name"], row["op_params"]) for row in rows if row["supported"] == "1"]
        return [Test(f"{operation}({parameters})", operation, parameters) for operation, parameters in supported]

    def select(self, names: Sequence[str], work: Path) -> list[str]:
        return ["test", "-b", "ROCm0", "-o", ",".join(names)]
