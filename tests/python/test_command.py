"""`python -m wavetrap`"""

import json
import os

from helpers import SCRIPTS


def test_a_kernels_lines_come_between_the_scripts(python):
    run = python("-m", "wavetrap", SCRIPTS / "prints.py")
    assert run.returncode == 0 and "1 dispatch run, 0 not checked, 0 findings" in run.stderr, run.stderr
    first, *lines, last = run.stdout.splitlines()
    assert (first, last) == ("before", "after")
    assert {" ".join(line.split()) for line in lines} == {
        f"pid (0, 0, 0) idx ({index:2}) half: {index / 2:f}" for index in range(64)
    }


def test_a_finding_fails_a_script_that_ends_well(python, tmp_path):
    (tmp_path / "twin.py").write_text((SCRIPTS / "goes_on.py").read_text())
    # The second must not get the first one's code, with its file name, from Triton's cache.
    for script in (SCRIPTS / "goes_on.py", tmp_path / "twin.py"):
        run = python("-m", "wavetrap", "--report", "report.json", script)
        assert (run.returncode, run.stdout) == (3, "ended\n"), run.stderr
        assert f"{script.name}:11 " in run.stderr and "2 dispatches run, 0 not checked, 1 finding" in run.stderr
        [finding] = json.loads((tmp_path / "report.json").read_text())["findings"]
        assert finding["host_stacks"][-1]["frames"][0]["line"] == 15


def test_only_the_chosen_kernels_are_checked(python):
    assert python("-m", "wavetrap", "--kernel", "fi*", SCRIPTS / "goes_on.py").returncode == 3
    run = python("-m", "wavetrap", "--kernel", "other", SCRIPTS / "goes_on.py")
    assert run.returncode == 1 and "error[" not in run.stderr, run.stderr


def test_a_script_that_launches_nothing_does_not_pass(python, tmp_path):
    (tmp_path / "empty.py").touch()
    assert python("-m", "wavetrap", "empty.py").returncode == 1
    assert python("-m", "wavetrap", "--allow-no-dispatch", "empty.py").returncode == 0


def test_a_child_process_is_checked(python, tmp_path):
    (tmp_path / "parent.py").write_text("import subprocess, sys; subprocess.run([sys.executable, sys.argv[1]])")
    assert python("-m", "wavetrap", "parent.py", SCRIPTS / "goes_on.py").returncode == 3


def test_a_missing_or_old_package_is_named(python, tmp_path, monkeypatch):
    (tmp_path / "hidden.py").write_text("import sys; sys.modules['triton'] = None; import triton")
    assert "pip install triton" in python("-m", "wavetrap", "hidden.py").stderr
    (tmp_path / "old").mkdir()
    (tmp_path / "old/triton.py").write_text("__version__ = '3.1.0'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "old"), prepend=os.pathsep)
    run = python("-m", "wavetrap", SCRIPTS / "goes_on.py")
    assert run.returncode == 1 and "or later, and this is 3.1.0; upgrade it" in run.stderr


def test_the_package_has_the_whole_command(python):
    assert "error[out-of-bounds]" in python("-m", "wavetrap._command", "demo").stdout


def test_a_profile_tells_variants_apart_and_advises_the_slow_one(python, tmp_path):
    run = python("-m", "wavetrap", "--profile", "--stats", "stats.json", SCRIPTS / "two_variants.py")
    assert run.returncode == 0, run.stderr
    kernels = json.loads((tmp_path / "stats.json").read_text())["kernels"]
    first_advice = {kernel["configuration"].split(",")[0]: kernel["advice"][0]["kind"] for kernel in kernels}
    assert first_advice == {"STRIDE=1": "small-grid", "STRIDE=2": "uncoalesced"}
