"""Runs each of Triton's tutorials in the current folder as a script, with the sweeps of its benchmarks left out."""

import runpy
import sys
from pathlib import Path

import pytest
import triton.testing

NOT_FOR_AMD = ("09-", "11-")


@pytest.mark.parametrize("script", sorted(Path.cwd().glob("[0-9]*.py")), ids=lambda script: script.stem)
def test_tutorial(script: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> None:
    if script.name.startswith(NOT_FOR_AMD):
        pytest.skip("it needs hipBLASLt or an NVIDIA card")
    monkeypatch.setattr(triton.testing.Mark, "run", lambda *_, **__: None)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    # Some print their verdict, and go on.
    assert "❌" not in capsys.readouterr().out
