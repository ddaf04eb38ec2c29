"""Keeps a session open for a running pytest. It tells its environment, and waits for its input to end.

Its argument is the descriptor of pytest's standard error, and its own is the session's log.
"""

import json
import os
import sys

print(json.dumps(dict(os.environ)), flush=True)
# pytest says goodbye unless it has died, and then nobody else would show the findings.
if not sys.stdin.read():
    log = os.pread(sys.stderr.fileno(), os.fstat(sys.stderr.fileno()).st_size, 0)
    os.write(int(sys.argv[1]), b"\nwavetrap: pytest has ended without a summary\n" + log)
