"""Time loops of matrix instructions on one thread against numpy's float32 product, in CPU time."""

import os
import time

# numpy reads this when it is first imported.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from suites.lib.harness import UNCHECKED, Suite
from suites.lib.options import Parser
from suites.lib.processes import cpu_seconds_of_children

# The target, an instruction, and its multiplications.
CASES = [
    ("gfx942", "v_mfma_f32_32x32x8_f16 v[16:31], v[0:1], v[8:9], v[16:31]", 32 * 32 * 8),
    ("gfx942", "v_mfma_f32_16x16x32_fp8_fp8 v[16:19], v[0:1], v[8:9], v[16:19]", 16 * 16 * 32),
    ("gfx942", "v_mfma_i32_32x32x16_i8 v[16:31], v[0:1], v[8:9], v[16:31]", 32 * 32 * 16),
    ("gfx950", "v_mfma_f32_32x32x16_bf16 v[16:31], v[0:3], v[8:11], v[16:31]", 32 * 32 * 16),
    ("gfx1201", "v_wmma_f32_16x16x16_f16 v[16:23], v[0:3], v[8:11], v[16:23]", 16 * 16 * 16),
]
MULTIPLICATIONS = 1 << 32


def main(parser: Parser) -> int:
    parser.add_argument("--matrix", choices=["fast", "exact"], default="fast")
    suite = Suite("matrix-bench", parser)
    options = [*UNCHECKED, "--matrix", suite.options.matrix, "--grid", "1"]
    square = np.ones((1024, 1024), np.float32)
    start = time.process_time()
    for _ in range(MULTIPLICATIONS >> 30):
        square @ square
    peer = time.process_time() - start
    print(f"numpy: {2e-9 * MULTIPLICATIONS / peer:.1f} GFLOP/s")
    for target, instruction, size in CASES:
        lanes = 64 if target.startswith("gfx9") else 32
        body = [f"v_mov_b32 v{register}, {'0x38383838' if register < 16 else 0}" for register in range(32)]
        body += [f"s_mov_b32 s4, {MULTIPLICATIONS // size - 1}", "again:", instruction, "s_sub_u32 s4, s4, 1"]
        code = suite.assemble("\n".join([*body, "s_cbranch_scc0 again"]), target, lanes)
        start = cpu_seconds_of_children()
        suite.launch(code, "test", [*options, "--block", str(lanes)], ["null"])
        seconds = cpu_seconds_of_children() - start
        print(
            f"{instruction.split()[0]}: {2e-9 * MULTIPLICATIONS / seconds:.1f} GFLOP/s, {peer / seconds:.2f} of numpy"
        )
    return 0
