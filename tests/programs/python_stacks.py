"""Checks that `wavetrap run` shows where Python code has allocated and freed, as Python's own `traceback` does.

Usage: python3 python_stacks.py WAVETRAP. It runs itself under that command, and is silent if all is right.
"""

import ctypes
import json
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path

HIP = "libamdhip64.so.5"


def allocate(hip: ctypes.CDLL, size: int) -> ctypes.c_void_p:
    pointer = ctypes.c_void_p()
    assert hip.hipMalloc(ctypes.byref(pointer), expect("hipMalloc", size)) == 0
    return pointer


def expect(call: str, argument: int) -> ctypes.c_size_t:
    """Prints the stack that the caller's line must get, and passes the argument on."""
    frames = [[frame.name, frame.filename, frame.lineno] for frame in reversed(traceback.extract_stack()[:-1])]
    print(json.dumps([call, *frames]), flush=True)
    return ctypes.c_size_t(argument)


def größe_λ(hip: ctypes.CDLL) -> Iterator[ctypes.c_void_p]:
    for size in (300,):
        yield allocate(hip, size)


class Owner:
    def __init__(self, hip: ctypes.CDLL) -> None:
        self.pointer = allocate(hip, 400)


def make_findings() -> None:
    hip = ctypes.CDLL(HIP)
    allocate(hip, 100)
    # This keeps the GIL during the call.
    allocate(ctypes.PyDLL(HIP), 200)
    list(größe_λ(hip))
    Owner(hip)
    thread = threading.Thread(target=allocate, args=(hip, 500))
    thread.start()
    thread.join()
    freed = allocate(hip, 600)
    assert hip.hipFree(expect("hipFree", freed.value or 0)) == 0
    # HIP would take a freed pointer for the host's.
    hsa = ctypes.CDLL("libhsa-runtime64.so.1")
    hsa.hsa_memory_copy(freed, bytes(8), ctypes.c_size_t(8))


def churn(hip: ctypes.CDLL) -> None:
    pointer = ctypes.c_void_p()
    while True:
        hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(64))
        hip.hipFree(pointer)


class FreedAtShutdown:
    def __init__(self, hip: ctypes.CDLL) -> None:
        self.pointer = allocate(hip, 64)
        self.free = hip.hipFree

    def __del__(self) -> None:
        self.free(self.pointer)


def make_trouble() -> FreedAtShutdown:
    """One thread keeps the GIL while it waits for HIP's locks, and others are still in HIP at the shutdown."""
    hip = ctypes.CDLL(HIP)
    last = FreedAtShutdown(hip)
    for _ in range(2):
        threading.Thread(target=churn, args=(hip,), daemon=True).start()
    with_gil = ctypes.PyDLL(HIP)
    for _ in range(200):
        with_gil.hipFree(allocate(with_gil, 64))
    # A thread that Python does not know, and that runs nothing but the call.
    libc = ctypes.CDLL(None)
    thread = ctypes.c_ulong()
    assert libc.pthread_create(ctypes.byref(thread), None, hip.hipFree, allocate(hip, 64)) == 0
    assert libc.pthread_join(thread, None) == 0
    return last


def check(wavetrap: str) -> None:
    command = [wavetrap, "run", "--allow-no-dispatch", "--target", "gfx90a"]
    itself = ["--", sys.executable, __file__]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        options = ["--leak-check", "--report", str(report)]
        run = subprocess.run([*command, *options, *itself, "--findings"], capture_output=True, text=True, check=False)
        assert run.returncode == 3, run.stderr
        findings = json.loads(report.read_text())["findings"]
    shown = [
        [entry["function"], *([frame["function"], frame["file"], frame["line"]] for frame in frames)]
        for finding in findings
        for entry, *frames in (stack["frames"] for stack in finding["host_stacks"])
    ]
    expected = [json.loads(line) for line in run.stdout.splitlines()]
    assert len(expected) == 7 and sorted(shown) == sorted(expected), f"{run.stdout}{run.stderr}"
    run = subprocess.run([*command, *itself, "--trouble"], capture_output=True, text=True, check=False, timeout=120)
    assert run.returncode == 0, f"status {run.returncode}\n{run.stderr}"


if sys.argv[1] == "--findings":
    make_findings()
elif sys.argv[1] == "--trouble":
    kept = make_trouble()
else:
    check(sys.argv[1])
