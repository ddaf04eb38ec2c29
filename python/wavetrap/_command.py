"""The `wavetrap` command, which the extension module holds."""

import os
import signal
import sys
from pathlib import Path

from wavetrap import _native

# Its `sitecustomize` gives the emulated GPU to every Python that the program starts.
STARTUP_FOLDER = Path(__file__).with_name("_startup")
OWN_COMMAND = [sys.executable, "-m", "wavetrap._command"]


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Python has changed these, and the command expects them as a shell leaves them.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if arguments[:1] == ["python"]:
        folders = [str(STARTUP_FOLDER), os.environ.get("PYTHONPATH", "")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    name = "umr" if Path(sys.argv[0]).name == "umr" else "wavetrap"
    return _native.main(_native.__file__, sys.executable, OWN_COMMAND, name, arguments)


if __name__ == "__main__":
    sys.exit(main())
