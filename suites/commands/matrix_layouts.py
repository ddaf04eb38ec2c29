"""Run each matrix instruction on operands placed where AMD's calculator says.

The elements are small random integers, so the product is exact in every format. Each instruction runs plainly, and with
random broadcasts, halves and index sets where it has those. Needs `pip install ml_dtypes tabulate`.
"""

import itertools
import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from suites.lib.checkouts import import_from
from suites.lib.harness import UNCHECKED, Suite
from suites.lib.options import Parser
from suites.lib.processes import Failure

CHIPS = {"cdna1": "gfx908", "cdna2": "gfx90a", "cdna3": "gfx942", "rdna3": "gfx1100", "rdna4": "gfx1201"}
TYPES = {"fp64": np.float64, "fp32": np.float32, "xf32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16}
TYPES |= {"amd_fp8": ml_dtypes.float8_e4m3fnuz, "amd_bf8": ml_dtypes.float8_e5m2fnuz}
TYPES |= {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2}
# The first register of each operand. K holds a sparse matrix's indices, and D takes the place of C.
FIRST = {"a": 0, "b": 8, "k": 16, "c": 20}
REGISTERS = 52


def bits_of(value: int, kind: str) -> int:
    return int.from_bytes(np.array(float(value), TYPES[kind]).tobytes(), "little") if kind in TYPES else int(value)


class Wave:
    def __init__(self, calculator: Any, lanes: int, modifiers: list[int]) -> None:
        self.calculator = calculator
        self.modifiers = modifiers
        self.registers = np.zeros((REGISTERS, lanes), np.uint32)
        self.counts = dict.fromkeys(FIRST, 0)

    def put(self, matrix: str, at: tuple[int, int, int, int], values: list[int], modified: bool = False) -> None:
        """Fills the place of an element, or of the two that are stored out of four."""
        cbsz, abid, blgp, opsel = self.modifiers if modified else [0, 0, 0, 0]
        _, name, lanes = self.calculator._get_reg_lanes(matrix, *at, cbsz, abid, blgp * (matrix == "b"), opsel)
        match = re.fullmatch(r"v(?:\[\d+:(\d+)\]|(\d+))(?:\.\[(\d+):(\d+)\])?", name)
        assert match, name
        register = int(match[1] or match[2])
        low = int(match[4] or 0)
        size = 64 if match[1] else int(match[3] or 31) + 1 - low
        width = size // len(values)
        bits = sum(value % (1 << width) << (width * index) for index, value in enumerate(values)) << low
        for word in range((size + 31) // 32):
            row = self.registers[FIRST[matrix] + register + word]
            kept = ~(((1 << size) - 1) << low) & 0xFFFFFFFF
            row[lanes] = row[lanes] & kept | bits >> (32 * word) & 0xFFFFFFFF
            self.counts[matrix] = max(self.counts[matrix], register + word + 1)

    def operand(self, matrix: str, file: str = "v") -> str:
        return f"{file}[{FIRST[matrix]}:{FIRST[matrix] + self.counts[matrix] - 1}]"


def choose_modifiers(info: dict[str, Any], calculator: Any, rng: np.random.Generator) -> tuple[list[int], str]:
    cbsz = abid = blgp = opsel = 0
    if info["sparse"]:
        chosen = int(rng.integers(calculator.get_num_compression_sets()))
        abid, opsel = (chosen, 0) if "cdna" in info["arch"] else (0, chosen)
    elif info["cbsz_abid"]:
        cbsz = int(rng.integers(info["blocks"].bit_length()))
        abid = int(rng.integers(1 << cbsz))
    blgp = int(rng.integers(1, 8)) if info["blgp"] and info["in_type"] != "fp64" else 0
    text = "".join(
        f" {name}:{n}" for name, n in {"cbsz": cbsz, "abid": abid, "blgp": blgp, "index_key": opsel}.items() if n
    )
    if info["cd_opsel"] and info["arch"] == "rdna3":
        opsel = 4
        text = " op_sel:[0,0,1]"
    return [cbsz, abid, blgp, opsel], text


def prepare(info: dict[str, Any], wave: Wave, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Places the operands, and gives the registers before and after."""
    blocks = info["blocks"]
    size = info["m"]
    depth = info["k"]
    a, b, c = (rng.integers(-3, 4, (blocks, *shape)) for shape in [(size, depth), (depth, size), (size, size)])
    outer = list(itertools.product(range(blocks), range(size)))
    for (block, i), k in itertools.product(outer, range(depth)):
        wave.put("b", (0, i, k, block), [bits_of(b[block, k, i], info["in_type_src1"])])
        if not info["sparse"]:
            wave.put("a", (i, 0, k, block), [bits_of(a[block, i, k], info["in_type"])])
        elif k % 4 == 0:
            order = rng.permutation(4).tolist()
            a[block, i, k + np.array(order[2:])] = 0
            kept = sorted(order[:2])
            wave.put("a", (i, 0, k, block), [bits_of(a[block, i, k + index], info["in_type"]) for index in kept])
            wave.put("k", (i, 0, k, block), kept, modified=True)
    if not info["sparse"]:
        # With a broadcast, an element is read from the place of another.
        for matrix, values in [("a", a), ("b", b.transpose(0, 2, 1))]:
            cbsz, abid, blgp, _ = wave.modifiers
            at = [(i * (matrix == "a"), i * (matrix == "b"), k, n) for (n, i) in outer for k in range(depth)]
            plain, moved = (
                [str(wave.calculator._get_reg_lanes(matrix, *each, *fields, 0)[1:]) for each in at]
                for fields in [(0, 0, 0), (cbsz, abid, blgp * (matrix == "b"))]
            )
            held = dict(zip(plain, values.flatten(), strict=True))
            values[...] = np.reshape([held[place] for place in moved], values.shape)
    states = []
    for values in [c, a @ b + c]:
        for (block, i), j in itertools.product(outer, range(size)):
            wave.put("c", (i, j, 0, block), [bits_of(values[block, i, j], info["out_type"])], not info["sparse"])
        states.append(wave.registers.copy())
    return states[0], states[1]


def program(instruction: str, target: str, lanes: int, agprs: int) -> str:
    is_rdna = not target.startswith("gfx9")
    results = range(FIRST["c"], FIRST["c"] + agprs)
    lines = ["s_load_dwordx2 s[2:3], s[0:1], 0", "s_waitcnt 0", "v_lshlrev_b32 v60, 2, v0", "v_mov_b32 v61, v60"]
    add = f"v_add_{'nc_' * is_rdna}u32 v{{0}}, {4 * lanes}, v{{0}}"
    lines += [f"global_load_dword v{n}, v60, s[2:3]\n{add.format(60)}" for n in range(REGISTERS)] + ["s_waitcnt 0"]
    lines += [f"v_accvgpr_write_b32 a{n}, v{n}" for n in results] + [instruction]
    lines += [f"v_accvgpr_read_b32 v{n}, a{n}" for n in results]
    return "\n".join(lines + [f"global_store_dword v61, v{n}, s[2:3]\n{add.format(61)}" for n in range(REGISTERS)])


def main(parser: Parser) -> int:
    parser.add_argument("checkout", type=Path, help="of github.com/ROCm/amd_matrix_instruction_calculator")
    suite = Suite("matrix-layouts", parser)
    if not (suite.options.checkout / "matrix_calculator.py").is_file():
        parser.error(f"{suite.options.checkout} has no matrix_calculator.py")
    amd = import_from(suite.options.checkout, "matrix_calculator")
    rng = np.random.default_rng(1)
    for arch, target in CHIPS.items():
        kind = {"rdna3": amd.InstCalcGfx11, "rdna4": amd.InstCalcGfx12}.get(arch, amd.InstCalcGfx9)
        for (name, info), lanes in itertools.product(amd.dict_insts[arch].items(), [32, 64][("cdna" in arch) :]):
            calculator = kind(name, info, lanes)
            chosen, text = choose_modifiers(info, calculator, rng)
            for suffix, modifiers in ({text: chosen} | {"": [0] * 4}).items():
                wave = Wave(calculator, lanes, modifiers)
                before, after = prepare(info, wave, rng)
                result = wave.operand("c", "a" if arch == "cdna1" else "v")
                last = wave.operand("k") if info["sparse"] else result
                signs = " neg_lo:[1,1,0]" * info["in_type"].startswith("iu")
                line = f"{name} {result}, {wave.operand('a')}, {wave.operand('b')}, {last}{suffix}{signs}"
                try:
                    body = program(line, target, lanes, wave.counts["c"] * (arch == "cdna1"))
                    options = [*UNCHECKED, "--grid", "1", "--block", str(lanes)]
                    (got,), mnemonics = suite.launch(suite.assemble(body, target, lanes), "test", options, [before])
                    wrong = np.count_nonzero(got != after)
                    suite.judge(f"{line} (wave{lanes})", target, wrong and f"{wrong} words differ", mnemonics)
                except Failure as failure:
                    suite.judge(line, target, failure, set())
    return suite.finish()
