"""`pytest --wavetrap`"""

import json

import pytest
from helpers import SCRIPTS


@pytest.fixture
def run_pytest(python, tmp_path):
    (tmp_path / "test_user.py").write_text((SCRIPTS / "two_tests.py").read_text())
    return lambda *words, input="": python("-m", "pytest", *words, input=input)


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_a_finding_fails_its_own_test_and_one_report_has_all(run_pytest, tmp_path, workers):
    run = run_pytest("--wavetrap=gfx942", "--wavetrap-report=report.json", *workers)
    assert run.returncode == 1 and "1 failed, 2 passed" in run.stdout, run.stdout + run.stderr
    assert "FAILED test_user.py::test_rows[7]" in run.stdout
    assert "`table[0, 7]`" in run.stdout and "2 dispatches" in run.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert [finding["kind"] for finding in report["findings"]] == ["out-of-bounds"] * 2 and report["complete"]


def test_clean_tests_pass(run_pytest):
    run = run_pytest("--wavetrap=gfx1201", "-k", "8")
    assert run.returncode == 0 and "1 dispatch run, 0 not checked, 0 findings" in run.stdout, run.stdout + run.stderr


def test_a_session_that_launches_nothing_does_not_pass(run_pytest):
    assert run_pytest("--wavetrap=gfx942", "-k", "nothing").returncode == 1
    assert run_pytest("-k", "nothing").returncode == 0


def test_findings_are_shown_if_pytest_dies(run_pytest, tmp_path):
    with (tmp_path / "test_user.py").open("a") as tests:
        tests.write("def test_dies():\n    test_rows(7)\n    import os; os.abort()\n")
    assert "`table[0, 7]`" in run_pytest("--wavetrap=gfx942", "-k", "dies").stderr


def test_pytest_can_run_under_the_command(python, run_pytest):
    run = python("-m", "wavetrap", "-m", "pytest")
    assert run.returncode == 3 and "1 failed, 2 passed" in run.stdout, run.stdout + run.stderr


def test_one_step_leads_to_the_debugger(run_pytest):
    run = run_pytest("--wavetrap=gfx942", "--wavetrap-debug", input="print table[2, 3]\nprint stride\nquit\n")
    assert "= 19\n" in run.stdout and "= 8\n" in run.stdout, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--wavetrap=gfx9999"], "gfx9999"),
        (["--wavetrap-report=r.json"], "add --wavetrap=gfx942"),
        (["--wavetrap=gfx942", "--wavetrap-option=--strikt"], "--strict"),
        (["--wavetrap=gfx942", "--wavetrap-debug", "-n", "2"], "leave out -n"),
    ],
)
def test_wrong_options_are_refused(run_pytest, words, advice):
    run = run_pytest(*words)
    assert run.returncode == pytest.ExitCode.USAGE_ERROR and advice in run.stderr, run.stdout + run.stderr
