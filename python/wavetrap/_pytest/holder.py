"""Keeps a session open for a running pytest. It tells its environment, and waits for its input to end."""

import json
import os
import sys

print(json.dumps(dict(os.environ)), flush=True)
sys.stdin.read()
