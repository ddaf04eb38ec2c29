"""Reads known_failures/rocm.txt, and matches findings and failed tests with its rows."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

FAILURE = "failure"


@dataclass(frozen=True)
class Row:
    line: int
    # A kind of finding, or FAILURE.
    kind: str
    # A pattern for the kernel, or for the test.
    subject: str
    # A pattern for FILE:LINE or the instruction, or for a failure's target.
    place: str


def source_line(location: dict[str, Any]) -> str:
    return f"{Path(location['file']).name}:{location.get('line') or 0}" if location.get("file") else ""


def places_of(finding: dict[str, Any]) -> list[str]:
    """Either access of a race can be the one that is reported, so related places count too."""
    locations = [part.get("location") or {} for part in [finding, *finding.get("related", [])]]
    # For code that was inlined from a library's header, the location is its caller's.
    locations += [location["library"] for location in locations if location.get("library")]
    return [place for location in locations for place in (source_line(location), location.get("instruction")) if place]


class Causes:
    def __init__(self, path: Path) -> None:
        self.rows: list[Row] = []
        self.used: set[Row] = set()
        lines = path.read_text().splitlines()
        for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), start=1):
            if not line or line.startswith(("#", " ")):
                continue
            if len(line.split()) != 3:
                raise SystemExit(f"{path}:{number}: a row has three words")
            if not following.strip() or following.startswith("#"):
                raise SystemExit(f"{path}:{number}: the row has no cause below it")
            self.rows.append(Row(number, *line.split()))

    def explain(self, kind: str, subject: str, places: list[str]) -> bool:
        candidates = [row for row in self.rows if row.kind == kind and fnmatchcase(subject, row.subject)]
        matches = [row for row in candidates if any(fnmatchcase(place, row.place) for place in places)]
        self.used.update(matches)
        return bool(matches)

    def explain_finding(self, finding: dict[str, Any]) -> bool:
        return self.explain(finding["kind"], finding.get("kernel") or "", places_of(finding))

    def explain_failure(self, test: str, target: str) -> bool:
        return self.explain(FAILURE, test, [target])

    def unused(self) -> list[Row]:
        return [row for row in self.rows if row not in self.used]
