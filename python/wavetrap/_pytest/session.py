"""The session of one pytest, which its workers and every process that a test starts are part of."""

import json
import os
import subprocess
import sys
import tempfile

import pytest

from wavetrap import _gpu, _hooks
from wavetrap._patches import Patches


class Session:
    """Runs `python -m wavetrap` with an idle program, and joins it in that program's place."""

    def __init__(self, options: list[str], terminal: int) -> None:
        """Takes over the descriptor `terminal`."""
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.command = subprocess.Popen(
            [sys.executable, "-m", "wavetrap", *options, "-m", "wavetrap._pytest.holder", str(terminal)],
            pass_fds=[terminal],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            # Ctrl-C is for pytest, which then ends the session in good order.
            start_new_session=True,
        )
        os.close(terminal)
        self.patches = Patches()
        assert self.command.stdout
        environment = self.command.stdout.readline()
        if not environment.startswith(b"{"):
            problem = self.end()[1].split("\n\nUsage:")[0].removeprefix("error: ")
            raise pytest.UsageError(f"wavetrap: {problem.strip()}")
        for name, value in json.loads(environment).items():
            if os.environ.get(name) != value:
                self.patches.set_variable(name, value)
        if installation := _hooks.install_for_session():
            self.patches.on_undo(installation.uninstall)
        # A forked child's copy of the pipe would keep the session open.
        os.register_at_fork(after_in_child=self.let_go)

    def let_go(self) -> None:
        if self.command.stdin:
            self.command.stdin.close()

    def end(self) -> tuple[int, str]:
        """Gives the exit status of `python -m wavetrap`, and what it has printed."""
        self.patches.undo()
        _gpu.leave_session()
        self.command.communicate(b"goodbye")
        with self.log:
            self.log.seek(0)
            return self.command.returncode, self.log.read()
