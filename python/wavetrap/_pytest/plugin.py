"""The pytest plug-in. pytest loads it in every run, and it does nothing unless it is asked to."""

import contextlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from wavetrap import _gpu, _hooks
from wavetrap._command import OWN_COMMAND
from wavetrap._findings import Finding
from wavetrap._pytest.session import Session


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("wavetrap", "checking kernels with wavetrap").addoption
    option(
        "--wavetrap",
        metavar="TARGET",
        help="run Triton's kernels on an emulated AMD card, such as gfx942, and check them",
    )
    option(
        "--wavetrap-report", metavar="FILE", help="save all findings as JSON, or as SARIF or HTML by the file's ending"
    )
    option("--wavetrap-autotune", metavar="N", help="try at most N of an autotuner's configurations for each key")
    option(
        "--wavetrap-debug", action="store_true", help="stop at the first finding, and open its launch in the debugger"
    )
    option(
        "--wavetrap-option",
        metavar="OPTION",
        action="append",
        default=[],
        help="any other option of `python -m wavetrap`, as in --wavetrap-option=--strict; can be repeated",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may ask torch for its devices, so the card must be there by then."""
    options = early_config.known_args_namespace
    given = [name for name, value in vars(options).items() if name.startswith("wavetrap_") and value]
    if _hooks.is_installed_for_session():
        is_worker = "PYTEST_XDIST_WORKER" in os.environ
        if (options.wavetrap or given) and not is_worker:
            raise pytest.UsageError("this pytest runs under `python -m wavetrap`, so give wavetrap's options to that")
        early_config.pluginmanager.register(Judge(early_config), "wavetrap-judge")
    elif options.wavetrap is not None and not (options.help or options.version):
        early_config.pluginmanager.register(Leader(early_config), "wavetrap-leader")
        early_config.pluginmanager.register(Judge(early_config), "wavetrap-judge")
    elif given and not options.help:
        raise pytest.UsageError(f"--{given[0].replace('_', '-')} needs a target; add --wavetrap=gfx942")


class Judge:
    """Fails the test that launched a kernel with findings. Each process that runs tests has one."""

    def __init__(self, config: pytest.Config) -> None:
        self.problems: list[str] = []
        _gpu.listeners.append(self.hear)
        config.add_cleanup(lambda: _gpu.listeners.remove(self.hear))
        self.causes: set[object] = set()

    def hear(self, findings: list[Finding], gaps: list[str]) -> None:
        """Of a cause that many launches have, only the first launch's findings are shown."""
        causes = [(each.kind, each.location.file, each.location.line, each.kernel) for each in findings]
        self.problems += [str(each) for each, cause in zip(findings, causes, strict=True) if cause not in self.causes]
        self.causes.update(causes)
        self.problems += [f"incomplete: {gap}" for gap in gaps]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        """What was launched on import belongs to no test. The session's summary has it."""
        self.problems.clear()
        self.causes.clear()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not self.problems:
            return report
        target = item.config.getoption("wavetrap") or _gpu.session_gpu().emulator.target
        test = shlex.quote(os.path.relpath(item.path) + "".join(item.nodeid.partition("::")[1:]))
        text = "\n\n".join([*self.problems, f"To debug it: pytest --wavetrap={target} --wavetrap-debug {test}"])
        self.problems.clear()
        # The finding is the cause, so it comes before an assertion that has failed for it.
        report.longrepr = f"{text}\n\n{report.longreprtext}" if report.failed else text
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)
        return report


class Leader:
    """Holds the session, in the process that the user has started."""

    def __init__(self, config: pytest.Config) -> None:
        options = config.known_args_namespace
        if _hooks.has_rocm_torch():
            command = f"python -m wavetrap --target {options.wavetrap} -m pytest"
            raise pytest.UsageError(f"this torch is a ROCm build, which goes through HIP; run `{command}`")
        if "," in options.wavetrap or any(re.match("--(target|schedules)", word) for word in options.wavetrap_option):
            raise pytest.UsageError(
                "--wavetrap runs the tests once; for more, run `python -m wavetrap OPTIONS -m pytest`"
            )
        words = [f"--target={options.wavetrap}", *options.wavetrap_option]
        words += [f"--report={options.wavetrap_report}"] if options.wavetrap_report else []
        words += [f"--autotune={options.wavetrap_autotune}"] if options.wavetrap_autotune else []
        self.capture: Path | None = None
        if options.wavetrap_debug:
            folder = tempfile.TemporaryDirectory(prefix="wavetrap-")
            config.add_cleanup(folder.cleanup)
            self.capture = Path(folder.name, "launch.cap")
            words += [f"--capture={self.capture}"]
        capturing = config.pluginmanager.getplugin("capturemanager")
        with capturing.global_and_fixture_disabled() if capturing else contextlib.nullcontext():
            terminal = os.dup(2)
        self.session: Session | None = Session(words, terminal)
        config.add_cleanup(self.end)
        self.config = config
        self.status = 0
        self.log = ""
        self.failures: list[str] = []

    def end(self) -> None:
        if self.session:
            self.status, self.log = self.session.end()
            self.session = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        if self.capture and getattr(config.option, "numprocesses", None):
            raise pytest.UsageError("--wavetrap-debug needs the tests in this process; leave out -n")

    def pytest_report_header(self) -> str:
        return f"wavetrap: checking kernels on an emulated {self.config.getoption('wavetrap')}"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failures.append(report.longreprtext)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if self.capture and self.capture.exists():
            item.session.shouldstop = "wavetrap has a launch to debug"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.end()
        if self.config.getoption("collectonly"):
            self.log = ""
        elif self.status and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Leaves out the findings that a failed test has shown."""
        shown = {line for failure in self.failures for line in failure.splitlines() if line.startswith("error[")}
        paragraphs = [text for text in self.log.split("\n\n") if shown.isdisjoint(text.splitlines())]
        if self.log:
            terminalreporter.section("wavetrap", red=bool(self.status), green=not self.status)
            terminalreporter.write_line("\n\n".join(paragraphs).strip())

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        if self.capture and self.capture.exists():
            capturing = self.config.pluginmanager.getplugin("capturemanager")
            if capturing:
                capturing.suspend_global_capture(in_=True)
            with subprocess.Popen([*OWN_COMMAND, "debug", "-ex", "run", self.capture]) as debugger:
                # Ctrl-C is for the debugger.
                while debugger.returncode is None:
                    with contextlib.suppress(KeyboardInterrupt):
                        debugger.wait()
