"""Regenerates crates/isa/src/generated: `python3 -m tools.isa_tables [--check]`, from the repository's root."""

import argparse
import sys
from pathlib import Path

from .output import files
from .survey import survey_all

GENERATED = Path(__file__).resolve().parents[2] / "crates/isa/src/generated"


def main() -> None:
    parser = argparse.ArgumentParser(description="Derive the opcode tables by probing LLVM 22.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    check = parser.parse_args().check
    wanted = files(survey_all())
    present = {path.name: path.read_text() for path in GENERATED.glob("*")}
    stale = sorted(name for name in wanted.keys() | present.keys() if wanted.get(name) != present.get(name))
    if check and stale:
        sys.exit(f"out of date in {GENERATED}: {', '.join(stale)}; run `python3 -m tools.isa_tables`")
    GENERATED.mkdir(exist_ok=True)
    for name in stale:
        if name in wanted:
            (GENERATED / name).write_text(wanted[name])
        else:
            (GENERATED / name).unlink()


if __name__ == "__main__":
    main()
