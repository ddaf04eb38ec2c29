"""Types at the real prompt, in a terminal. The arguments are the command."""

import os
import pty
import select
import sys

child, terminal = pty.fork()
if child == 0:
    os.execvpe(sys.argv[1], sys.argv[1:], {**os.environ, "TERM": "xterm"})


def until(*texts: str) -> None:
    seen = ""
    while not all(text in seen for text in texts):
        assert select.select([terminal], [], [], 30)[0], f"no {texts} in {seen!r}"
        seen += os.read(terminal, 4096).decode()
        seen = seen[max(seen.find(texts[0]), 0) :]


for keys, *answers in [
    ("", "(wavetrap)"),
    ("p 6 * 7\r", "$1 = 42", "(wavetrap)"),
    ("\x1b[A\r", "$2 = 42", "(wavetrap)"),
    ("brake\r", "Undefined command", "(wavetrap)"),
    ("ru\t\r", "Starting kernel"),
    ("\x03", "SIGINT", "(wavetrap)"),
]:
    os.write(terminal, keys.encode())
    until(*answers)
os.write(terminal, b"quit\r")
assert os.waitpid(child, 0)[1] == 0
