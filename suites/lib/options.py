"""The command line of a suite or a benchmark."""

import argparse
import fnmatch
import os
import shutil
from collections.abc import Iterable

from suites.lib.paths import RELEASE_BINARY


class Parser(argparse.ArgumentParser):
    """Holds the words that follow the command's name, and has the options that many commands share."""

    def __init__(self, program: str, description: str | None, arguments: list[str]) -> None:
        super().__init__(program, description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
        self.arguments = arguments

    def add_binary(self, *other_names: str) -> None:
        self.add_argument("--binary", *other_names, default=str(RELEASE_BINARY), help="default: the release build")

    def add_jobs(self) -> None:
        self.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: one for each core")

    def add_list(self, option: str, default: str) -> None:
        self.add_argument(option, type=words, default=words(default), help=f"default: {default}")

    def parse(self) -> argparse.Namespace:
        return self.parse_args(self.arguments)

    def parse_with_binary(self) -> argparse.Namespace:
        """For a command that cannot work without the executable that `add_binary` names."""
        options = self.parse()
        options.binary = self.executable(options.binary)
        return options

    def executable(self, binary: str) -> str:
        """Its absolute path, since some commands run it from another folder."""
        found = shutil.which(binary)
        if not found:
            self.error(f"{binary} is missing; run `cargo build --release`, or give --binary")
        return os.path.abspath(found)  # noqa: PTH100 (a link keeps its name)


def words(text: str) -> list[str]:
    return text.split(",")


def is_chosen(patterns: Iterable[str], *names: str) -> bool:
    """Whether one of the patterns matches one of a thing's names."""
    return any(fnmatch.filter(names, pattern) for pattern in patterns)
