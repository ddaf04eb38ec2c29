"""LLVM's disassembler, called through its C interface: a probe costs microseconds, not a process."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

LIBRARY = "libLLVM.so.22.1"
LONGEST_INSTRUCTION = 24
CRASHED = -1


@functools.cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    try:
        llvm = ctypes.CDLL(LIBRARY, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise SystemExit(f"cannot load {LIBRARY} ({error}); install Debian's llvm-22") from error
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        getattr(llvm, f"LLVMInitializeAMDGPU{part}")()
    llvm.LLVMCreateDisasmCPUFeatures.restype = ctypes.c_void_p
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "probe.so")
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", "-o", built, Path(__file__).with_name("probe.c")], check=True)
        guard = ctypes.CDLL(str(built))
    guard.catch_crashes()
    return llvm, guard


class Disassembler:
    def __init__(self, chip: str, features: str) -> None:
        llvm, guard = _libraries()
        names = (name.encode() for name in ("amdgcn-amd-amdhsa", chip, features))
        self._context = ctypes.c_void_p(llvm.LLVMCreateDisasmCPUFeatures(*names, None, 0, None, None))
        self._probe = guard.probe
        self._text = ctypes.create_string_buffer(1024)

    def __call__(self, word: int) -> tuple[str, int]:
        """The text and size of the instruction in the low bits of `word`. With no text, the size is 0 or `CRASHED`."""
        size = self._probe(self._context, word.to_bytes(LONGEST_INSTRUCTION, "little"), self._text)
        if size <= 0:
            return "", size
        return self._text.value.decode(errors="replace").partition(" ;")[0].strip(), size
