"""Findings as objects. Their fields have the names that JSON reports use."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Frame:
    file: str | None
    line: int | None
    function: str | None


@dataclass(frozen=True)
class Location(Frame):
    source: str | None
    instruction: str | None
    # The calls that led here, innermost first.
    frames: tuple[Frame, ...]


@dataclass(frozen=True)
class Related:
    """Another place that is part of the story, such as the other access of a race."""

    message: str
    location: Location


@dataclass(frozen=True)
class Finding:
    """One cause in one launch, however many lanes ran into it. `str` gives it as the terminal shows it."""

    kind: str
    message: str
    kernel: str | None
    location: Location
    count: int
    # Triton's program id.
    workgroup: tuple[int, int, int] | None = field(repr=False)
    related: tuple[Related, ...] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    # The Python calls that led to the launch, innermost first.
    launched_from: tuple[Frame, ...] = field(repr=False)
    # All of it, as a report has it.
    json: dict[str, Any] = field(repr=False, compare=False)
    _text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


class LaunchError(RuntimeError):
    """A launch had findings, or did not run or get checked to its end."""

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


def frames_from(frames: list[dict[str, Any]]) -> tuple[Frame, ...]:
    return tuple(Frame(frame["file"], frame["line"], frame["function"]) for frame in frames)


def location_from(fields: dict[str, Any]) -> Location:
    own = {name: fields[name] for name in ("file", "line", "function", "source", "instruction")}
    return Location(**own, frames=frames_from(fields["frames"]))


def finding_from(document: str, text: str) -> Finding:
    fields = json.loads(document)
    launches = [stack["frames"] for stack in fields["host_stacks"] if stack["message"] == "launched"]
    return Finding(
        kind=fields["kind"],
        message=fields["message"],
        kernel=fields["kernel"],
        location=location_from(fields["location"]),
        count=fields["count"],
        workgroup=fields["workgroup"] and tuple(fields["workgroup"]),
        related=tuple(Related(each["message"], location_from(each["location"])) for each in fields["related"]),
        notes=tuple(fields["notes"]),
        launched_from=frames_from(launches[0] if launches else []),
        json=fields,
        _text=text.rstrip(),
    )
