"""Compare scalar, vector and LDS instructions with tinygrad's emulator, which runs AMD's pseudocode.

That reaches opcodes which no compiler selects. It is weaker than a card: both pseudocode and emulator have errors.
Each opcode runs on random registers under a partial EXEC, and then all those registers and some LDS are compared.
"""

import ctypes
import functools
import importlib
import itertools
import json
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from suites.lib.checkouts import import_tinygrad
from suites.lib.harness import UNCHECKED, Suite, Verdict, confirmed
from suites.lib.options import Parser, is_chosen
from suites.lib.processes import Failure, output_of

ROUNDS = 24
VGPRS = 16
# The state of one round is a row for each VGPR, and one for s[8:23], VCC, EXEC and SCC.
SCALARS = [*(f"s{n}" for n in range(8, 24)), "vcc_lo", "vcc_hi", "s24", "s25", "s26"]
# Instructions that steer the wave or need more state, and those that are approximate.
LEFT_OUT = re.compile(
    r"pc_b64|s_c(all|branch)|s_rfe|reg_|gpr_idx|movrel|vskip|gws|append|consume|addtid|_tr_|mfma|accvgpr|screen|scalef32"
    r"|_(rcp|rsq|sqrt|exp|log|sin|cos|sr|nop|clrexcp)(_|$)|permlane|dot.*_b?f\d|bvh|barrier|sendmsg|waitcnt"
)
EDGES = [0, 1, 2, 31, 32, 1234, 0x7FFF, 0xFFFF, 0x8000_0000, 0x7FFF_FFFF, 0xFFFF_FFFF, 0x8000_8000]


@dataclass(frozen=True)
class Family:
    name: str
    lanes: int
    # The first word of an LDS instruction has its opcode at this bit.
    lds_opcode_at: int
    # The first words of the vector encodings of three sources: plain, and packed.
    vector: list[int]
    # The opcodes that write a lane mask too, and those that read one.
    writes_mask: list[int]
    reads_mask: list[int]


CDNA = Family(
    "cdna",
    64,
    17,
    [0xD000 + op for op in range(1024)],
    [*range(0x119, 0x11F), 0x1E0, 0x1E1, 0x1E8, 0x1E9],
    [0x100, 0x11C, 0x11D, 0x11E],
)
RDNA3 = Family(
    "rdna3",
    32,
    18,
    [*range(0xD400, 0xD800), *range(0xCC00, 0xCC40)],
    [*range(0x120, 0x123), *range(0x2FC, 0x303)],
    [0x101, 0x120, 0x121, 0x122, 0x25D],
)
FAMILIES = {"gfx942": CDNA, "gfx950": CDNA, "gfx1151": RDNA3, "gfx1201": replace(RDNA3, name="rdna4")}


def encodings(family: Family) -> Iterator[tuple[int, int]]:
    """Every opcode, with the most operands first. Results go to v12, s8, s10 or s12."""
    nop = 0xBF80_0000
    vector = [256, 258, 260]
    for op in range(256):
        yield from [(0xBE88_000C | op << 8, nop), (0xBF00_100C | op % 128 << 16, nop)]
        yield from [(0x8008_100C | op % 96 << 23, nop), (0xB008_04D2 | op % 29 << 23, nop)]
        for fields in (0x0C06_0200, 0x06_0200, 0x0C00_0200, 0x200, 0x0C00_0000):
            yield 0xD800_0008 | op << family.lds_opcode_at, 20 | fields
    for top, sources in itertools.product(family.vector, [[*vector[:2], 20], vector, vector[:2], vector[:1], [12]]):
        fields = sum(source << (9 * index) for index, source in enumerate(sources))
        op = top % 1024
        is_packed = top >> 7 == 0xD380 >> 7 or top >> 8 == 0xCC
        if sources[2:] != [20] or op in family.reads_mask:
            first = top << 16 | 12 | is_packed << 14 | 0xA00 * (op in family.writes_mask)
            yield first, fields | 3 * is_packed << 27
    for op in range(62):
        yield 0x0018_0500 | op << 25, 0x4000_3C00


def disassemble(suite: Suite, code: Path) -> list[dict[str, str]]:
    return json.loads(output_of([suite.options.binary, "disasm", "--format", "json", code]))["functions"][0][
        "instructions"
    ]


def samples(suite: Suite, target: str) -> dict[str, str]:
    """The text of one instruction for each mnemonic."""
    family = FAMILIES[target]
    body = "\n".join(f".long {a}, {b}\ns_nop 0\ns_nop 0" for a, b in dict.fromkeys(encodings(family)))
    listed = disassemble(suite, suite.assemble(body, target, family.lanes))
    found = dict[str, str]()
    for each in listed:
        is_first = (int(each["address"], 16) - int(listed[0]["address"], 16)) % 16 == 0
        mnemonic = re.sub(r"_e(32|64)$", "", each["text"].split()[0])
        if is_first and not re.search(r"^\.|/\*", each["text"]) and not LEFT_OUT.search(mnemonic):
            found.setdefault(mnemonic, each["text"])
    return found


def program(instruction: str, lanes: int) -> str:
    def rows(access: str) -> list[str]:
        return [access.format(n) + f", s[4:5] offset:{256 * n}" for n in range(VGPRS)]

    lines = ["s_load_dwordx2 s[4:5], s[0:1], 0", "v_lshlrev_b32 v21, 2, v0", "v_lshlrev_b32 v20, 7, v0"]
    lines += [f"s_movk_i32 s6, {ROUNDS}", "s_waitcnt 0", "again:", *rows("global_load_dword v{}, v21")]
    lines += [
        f"s_load_dword s27, s[4:5], {256 * VGPRS + 4 * n}\ns_waitcnt 0\ns_mov_b32 {name}, s27"
        for n, name in enumerate(SCALARS)
    ]
    lines += [f"ds_write_b32 v20, v{n % 8 + 4} offset:{4 * n}" for n in range(20)]
    move, exec_mask, saved = ("s_mov_b64", "exec", "s[24:25]") if lanes == 64 else ("s_mov_b32", "exec_lo", "s24")
    lines += ["s_bitcmp1_b32 s26, 0", f"{move} {exec_mask}, {saved}", instruction, "s_waitcnt 0"]
    lines += ["s_cselect_b32 s26, 1, 0", f"{move} {saved}, {exec_mask}", f"{move} {exec_mask}, -1"]
    # The sources' rows are reused for LDS.
    lines += [f"ds_read_b32 v{n}, v20 offset:{4 * word}" for n, word in enumerate([0, 1, 2, 3, 4, 5, 8, 9, 16, 17])]
    lines += ["s_waitcnt 0", *rows("global_store_dword v21, v{}")]
    lines += [
        f"v_mov_b32 v0, {name}\nv_mov_b32 v1, {256 * VGPRS + 4 * n}\nglobal_store_dword v1, v0, s[4:5]"
        for n, name in enumerate(SCALARS)
    ]
    lines += [f"s_add_u32 s4, s4, {256 * (VGPRS + 1)}", "s_addc_u32 s5, s5, 0"]
    return "\n".join([*lines, "s_sub_u32 s6, s6, 1", "s_cmp_lg_u32 s6, 0", "s_cbranch_scc1 again"])


def state(mnemonic: str) -> np.ndarray:
    rng = np.random.default_rng(1)
    shape = (ROUNDS, VGPRS + 1, 64)
    words = rng.integers(0, 1 << 32, shape, np.uint32)
    edges = EDGES
    if re.search(r"f(16|32|64)", mnemonic):
        # Numbers near one in each format. tinygrad flushes denormals, and makes other NaNs.
        words = words & 0x8FFF_8FFF | 0x3000_3000 if "f16" in mnemonic else words & 0x81FF_FFFF | 0x3E00_0000
        edges = [0, 0x3F80_3C00, 0xC000_C000, *[0x7FF8_7E00] * mnemonic.startswith("v_cmp")]
    words = np.where(rng.random(shape) < 0.4, rng.choice(np.array(edges, np.uint32), shape), words)
    # Equal sources are likely only if they are made so.
    words[::3, 2:4, ::2], words[::3, VGPRS, 8:10] = words[::3, 0:2, ::2], words[::3, VGPRS, 4:6]
    words[:, VGPRS, 18:20] = rng.integers(0, 1 << 32, (ROUNDS, 2), np.uint32) | 1
    return words


def on_tinygrad(emulator: Any, family: Family, code: Path, before: np.ndarray) -> np.ndarray:
    image = code.read_bytes()
    after = before.copy()
    (table,) = struct.unpack_from("<Q", image, 40)
    (count,) = struct.unpack_from("<H", image, 60)
    sections = [struct.unpack_from("<8xQ8xQQ", image, table + 64 * index) for index in range(count)]
    text = next(image[offset : offset + size] for flags, offset, size in sections if flags & 4)
    held = ctypes.create_string_buffer(text, len(text) + 16)
    arguments = ctypes.c_uint64(after.ctypes.data)
    shape = (1, 1, 1, family.lanes, 1, 1)
    resources = 0x19C | 128 << 15
    emulator.run_asm(
        ctypes.addressof(held), len(text), *shape, ctypes.addressof(arguments), resources, arch=family.name
    )
    return after


def compare(suite: Suite, family: Family, mnemonic: str, code: Path, before: np.ndarray, theirs: np.ndarray) -> Verdict:
    (ours,), _ = suite.launch(code, "test", [*UNCHECKED, "--grid", "1", "--block", str(family.lanes)], [before])
    differing = ours ^ theirs
    # CDNA's pseudocode does not say what becomes of the other half of a 16-bit result.
    if (
        family is CDNA
        and re.fullmatch(r"v_(?!pk_|cmp|cvt_pk|dot|sad)[a-z0-9_]*?_[fiub]16(_\w+)?", mnemonic)
        and "32_" not in mnemonic
    ):
        differing[:, 12] &= 0xFFFF
    for turn, row, lane in np.argwhere(differing)[:1]:
        place = SCALARS[lane] if row == VGPRS else f"v{row}"
        sources = before[turn, VGPRS, [4, 5, 8, 9]] if mnemonic.startswith("s_") else before[turn, :8, lane]
        values = f"{ours[turn, row, lane]:#x} for {theirs[turn, row, lane]:#x}"
        return f"{np.count_nonzero(differing)} differ; {place} has {values} from {' '.join(map(hex, sources))}", set()
    return None, {mnemonic}


def main(parser: Parser) -> int:
    parser.add_argument("checkout", type=Path, help="of github.com/tinygrad/tinygrad")
    parser.add_argument("mnemonics", nargs="*", help="names or patterns; default: those that no other suite confirms")
    suite = Suite("pseudocode", parser, ",".join(FAMILIES))
    if not set(suite.options.targets) <= set(FAMILIES):
        parser.error(f"the targets are {', '.join(FAMILIES)}")
    if not (suite.options.checkout / "test/mockgpu/amd/emu.py").is_file():
        parser.error(f"{suite.options.checkout} has no test/mockgpu/amd/emu.py")
    os.environ |= {"CC": "clang-22", "XDG_CACHE_HOME": str(suite.cache)}
    import_tinygrad(suite.options.checkout)
    emulator = importlib.import_module("test.mockgpu.amd.emu")
    refused = []
    # It cannot read a chain of assignments, and writes EXEC for these by itself.
    for op, text in emulator.PCODE_CDNA.items():
        emulator.PCODE_CDNA[op] = text.replace("EXEC.u64[laneId] = D0", "D0")
    for target in suite.options.targets:
        family = FAMILIES[target]
        patterns = suite.options.mnemonics or ["*"]
        known = set() if suite.options.mnemonics else confirmed(target)
        for mnemonic, instruction in samples(suite, target).items():
            if mnemonic in known or not is_chosen(patterns, mnemonic):
                continue
            try:
                code = suite.assemble(program(instruction, family.lanes), target, family.lanes)
                before = state(mnemonic)
                theirs = on_tinygrad(emulator, family, code, before)
            except (Failure, RuntimeError):
                refused.append(mnemonic)
                continue
            suite.attempt(
                instruction,
                target,
                code.name,
                functools.partial(compare, suite, family, mnemonic, code, before, theirs),
            )
    print("Not run by tinygrad:", *refused)
    return suite.finish()
