"""Where things are."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE_BINARY = ROOT / "target/release/wavetrap"
# Each suite keeps its downloads and builds in a folder of its name here.
CACHES = ROOT / "target/suites"
INCLUDE = ROOT / "crates/testkit/include"
KNOWN_FAILURES = ROOT / "suites/known_failures"
PROGRAMS = ROOT / "tests/programs"
# Other projects' sample files, which may be absent.
SAMPLES = ROOT.parent / "shared/samples"
