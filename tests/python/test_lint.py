"""`wavetrap lint` on Triton's cache."""

import json
import subprocess
import sys

import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def clock(out, WAIT: tl.constexpr):
    tl.store(out, 0)
    tl.debug_barrier()
    time = tl.inline_asm_elementwise("s_memrealtime $0\n" + WAIT, "=s", [], tl.int64, is_pure=False, pack=1)
    tl.store(out + 1, time)


@pytest.mark.parametrize(("wait", "kinds"), [("s_waitcnt vmcnt(0)", ["missing-wait"]), ("s_waitcnt lgkmcnt(0)", [])])
def test_a_wait_on_the_wrong_counter_is_found_in_the_cache(tmp_path, monkeypatch, wait, kinds):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    source = ASTSource(clock, {"out": "*i64", "WAIT": "constexpr"}, {"WAIT": wait})
    triton.compile(source, target=GPUTarget("hip", "gfx942", 64))
    command = [sys.executable, "-m", "wavetrap._command", "lint", "--report", "-", tmp_path]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    assert [finding["kind"] for finding in report["findings"]] == kinds
    assert report["linted"]["kernels"] == 1
