"""Runs a suite or a benchmark, from the repository's root.

usage: python3 -m suites NAME [OPTION...]
       python3 -m suites bench NAME [OPTION...]

Each takes --help. Most need `cargo build --release`, and the Python packages that `scripts/test --setup` installs.
"""

import ast
import importlib
import sys
from pathlib import Path

from suites.lib.options import Parser


def summaries(package: str) -> dict[str, str]:
    """The first line of each command's docstring. No command is imported, since its packages may be missing."""
    found = {}
    for path in sorted(Path(__file__).with_name(package).glob("[!_]*.py")):
        docstring = ast.get_docstring(ast.parse(path.read_text())) or ""
        found[path.stem.replace("_", "-")] = docstring.partition("\n")[0]
    return found


def help_text() -> str:
    lines = [__doc__]
    for heading, package in [("suites:", "commands"), ("benchmarks:", "bench")]:
        lines += [heading, *(f"  {name:18}{summary}" for name, summary in summaries(package).items()), ""]
    return "\n".join(lines)


def main(words: list[str]) -> int | str:
    is_benchmark = words[:1] == ["bench"]
    name, *arguments = words[is_benchmark:] or ["--help"]
    if name in ("-h", "--help"):
        print(help_text(), end="")
        return 0
    package = "bench" if is_benchmark else "commands"
    if name not in summaries(package):
        return f"there is no {'benchmark' if is_benchmark else 'suite'} `{name}`; `python3 -m suites --help` lists them"
    try:
        command = importlib.import_module(f"suites.{package}.{name.replace('-', '_')}")
        program = f"python3 -m suites {'bench ' * is_benchmark}{name}"
        return command.main(Parser(program, command.__doc__, arguments))
    except ModuleNotFoundError as error:
        return f"{error}. Run `scripts/test --setup` and put target/venv/bin on the PATH, or install it with pip."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
