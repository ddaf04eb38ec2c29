import os
import subprocess
import sys
from pathlib import Path

import pytest
import wavetrap

sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1] / "triton")]
# Triton 3.9 warns unless this is set.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")


@pytest.fixture
def card():
    with wavetrap.install("gfx942"):
        yield


@pytest.fixture
def python(tmp_path):
    """Runs a new Python in an empty folder."""

    def run(*words, input=""):
        command = [sys.executable, *map(str, words)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, input=input, timeout=300)

    return run
