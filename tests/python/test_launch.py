"""`wavetrap.launch`"""

import resource
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import wavetrap

SOURCE = """
kernel void scale(global float *y, global const float *x, float factor, int n) {
    int at = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    if (at < n) y[at] = x[at] * factor;
}
kernel void count(volatile global long *n) { while (++*n) {} }
kernel void spin(volatile global int *flag) { while (!*flag) {} }
"""


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    source = tmp_path_factory.mktemp("code") / "scale.cl"
    source.write_text(SOURCE)
    command = ["clang-22", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-g", "-O2", source, "-o"]
    subprocess.run([*command, source.with_suffix(".hsaco")], check=True)
    return source.with_suffix(".hsaco")


def test_arrays_are_used_in_place(code):
    x = np.arange(100, dtype=np.float32)
    for source in (code, str(code), code.read_bytes()):
        y = np.zeros_like(x)
        assert wavetrap.launch(source, "scale", 2, 64, y, x, 1.5, 100) == []
        assert (y == x * 1.5).all()


def test_findings_are_objects(code):
    x, whole = np.ones(100, np.float32), np.zeros(128, np.float32)
    for _ in range(2):
        [finding] = wavetrap.launch(code, "scale", 2, 64, whole[:90], x, 2.0, 100)
        assert (finding.kind, finding.kernel, finding.count) == ("out-of-bounds", "scale", 10)
        assert (finding.location.line, finding.workgroup) == (4, (1, 0, 0))
        assert "`y[90]`" in str(finding) and finding.launched_from[0].file == __file__
    assert "stays in its storage" in str(finding)


@pytest.mark.parametrize("checks", ["all", "none"])
def test_a_store_past_a_view_reaches_its_storage_and_nothing_beyond(code, checks):
    memory = bytearray(512)
    storage = np.frombuffer(memory, np.float32, 95)
    wavetrap.launch(code, "scale", 2, 64, storage[:90], np.ones(100, np.float32), 2.0, 100, options=["--check", checks])
    assert np.frombuffer(memory, np.float32).tolist() == [2] * 95 + [0] * 33


def test_memory_does_not_grow_with_launches(code):
    def resident_after_launches():
        for _ in range(1000):
            wavetrap.launch(code, "scale", 2, 64, y, x, 2.0, 128)
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    x, y = np.ones(128, np.float32), np.ones(128, np.float32)
    before = resident_after_launches()
    assert resident_after_launches() - before < 5 << 20


def test_a_launch_that_does_not_end_raises(code):
    with pytest.raises(wavetrap.LaunchError, match="did not run to its end") as raised:
        wavetrap.launch(code, "spin", 1, 64, np.zeros(1, np.int32))
    assert [finding.kind for finding in raised.value.findings] == ["deadlock"]


def test_a_signal_interrupts_a_launch_and_the_next_one_is_clean(code):
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    with pytest.raises(KeyboardInterrupt):
        wavetrap.launch(code, "count", 1, 1, np.zeros(1, np.int64))
    signal.signal(signal.SIGALRM, earlier)
    assert wavetrap.launch(code, "scale", 1, 64, None, None, 1.0, 0) == []


def test_threads_get_their_own_findings(code):
    counts = {}

    def work(size):
        x, y = np.ones(128, np.float32), np.zeros(size, np.float32)
        counts[size] = {len(wavetrap.launch(code, "scale", 2, 64, y, x, 2.0, 100)) for _ in range(20)}

    threads = [threading.Thread(target=work, args=[size]) for size in (90, 100)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert counts == {90: {1}, 100: {0}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kernel": "scail"}, "scale"),
        ({"grid": 0}, "counts from 1"),
        ({"block": 4096}, "4096"),
        ({"arguments": [1.0]}, "4 arguments"),
        ({"arguments": [[1.0], None, 1.0, 0]}, "`y` cannot be"),
        ({"options": ["--report=r.json"]}, "python -m wavetrap"),
        ({"options": "--strict"}, "a list of words"),
        ({"code": b"text"}, "code object"),
    ],
)
def test_bad_input_is_named(code, change, words):
    x = np.ones(64, np.float32)
    call = {
        "code": code,
        "kernel": "scale",
        "grid": 1,
        "block": 64,
        "arguments": [x, x, 1.0, 64],
        "options": [],
    } | change
    with pytest.raises((ValueError, TypeError), match=words):
        wavetrap.launch(
            call["code"], call["kernel"], call["grid"], call["block"], *call["arguments"], options=call["options"]
        )
