"""Judges the outcomes of batches, prints what has no listed cause, and sums up."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from suites.rocm.batches import Outcome
from suites.rocm.causes import Causes, source_line

LONGEST_KERNEL_NAME = 160


def describe(finding: dict[str, Any]) -> str:
    lines = [f"in {(finding.get('kernel') or 'no kernel')[:LONGEST_KERNEL_NAME]}"]
    for part in [finding, *finding.get("related", [])]:
        location = part.get("location") or {}
        words = [source_line(location), source_line(location.get("library") or {}), location.get("instruction")]
        lines += [part["message"], "    " + "  ".join(str(word) for word in words if word)]
    return textwrap.indent("\n".join(lines + finding.get("notes", [])), "    ")


class Tally:
    def __init__(self, causes: Causes) -> None:
        self.causes = causes
        # By library and target. A failed test counts only if its cause is listed.
        self.tests: Counter[tuple[str, str]] = Counter()
        self.failures: Counter[str] = Counter()
        self.findings: Counter[str] = Counter()
        self.kernels: dict[str, set[str]] = {}
        self.unexplained = 0

    def complain(self, batch_name: str, text: str) -> None:
        self.unexplained += 1
        print(f"{batch_name}: {text}", flush=True)

    def add(self, library: str, target: str, batch_name: str, outcome: Outcome) -> None:
        self.tests[library, target] += len(outcome.passed)
        self.kernels.setdefault(library, set()).update(outcome.kernels)
        for problem in outcome.problems:
            self.complain(batch_name, problem)
        for test in outcome.failed:
            if self.causes.explain_failure(test, target):
                self.tests[library, target] += 1
                self.failures[library] += 1
            else:
                self.complain(batch_name, f"unlisted failure: {test}")
        for finding in outcome.findings:
            if self.causes.explain_finding(finding):
                self.findings[library] += 1
            else:
                self.complain(batch_name, f"unlisted {finding['kind']}\n{describe(finding)}")

    def print_table(self, targets: Sequence[str]) -> None:
        headings = [*targets, "tests", "failed", "kernels", "findings"]
        rows = {}
        for library, kernels in self.kernels.items():
            counts = [self.tests[library, target] for target in targets]
            rows[library] = [*counts, sum(counts), self.failures[library], len(kernels), self.findings[library]]
        rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
        print(f"\n{'':12}" + "".join(f"{heading:>9}" for heading in headings))
        for library, numbers in rows.items():
            print(f"{library:12}" + "".join(f"{number:9}" for number in numbers))

    def idle_libraries(self) -> list[str]:
        active = {library for (library, _), count in self.tests.items() if count}
        return [library for library in self.kernels if library not in active]
