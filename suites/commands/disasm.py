"""Compare the decoder with LLVM's on mutations of every opcode and on random words."""

import collections
import random
import re
import subprocess
from collections.abc import Iterator

from suites.lib.options import Parser
from suites.lib.paths import ROOT
from tools.isa_tables.chips import Table, tables
from tools.isa_tables.llvm import CRASHED, LONGEST_INSTRUCTION, Disassembler

_BITS = 8 * LONGEST_INSTRUCTION
# Literals that are, or nearly are, an inline constant of some type.
_SHORT_LITERALS = (0, 1, 64, 65, 0xFFFFFFF0, 0xFFFF, 0xFFF0, 0x10001, 0x3C00, 0x3118, 0x3F80, 0x3E22, 0x4000)
_LITERALS = (
    *_SHORT_LITERALS,
    0x13C00,
    0x3C003C00,
    0xFFF0FFF0,
    0x3F800000,
    0x3E22F983,
    0x3FF00000,
    0x3FC45F30,
    0xC0100000,
    0x40000000,
    0xFFFFBC00,
    0x80000000,
)
_OWN_NOTATION = "s_waitcnt s_waitcnt_depctr s_wait_alu s_delay_alu s_sendmsg s_getreg_b32 s_version ds_swizzle_b32"
# The places of sources in the scalar, short and long encodings.
_SOURCES = ((0, 8), (8, 8), (0, 9), (32, 9), (41, 9), (50, 9))


def _ours(table: Table, *mode: str, records: bytes = b"") -> list[str]:
    command = ["cargo", "run", "--quiet", "-p", "wavetrap-isa", "--example", "print_words", "--"]
    command += [table.chip, str(table.lanes), *mode]
    return (
        subprocess.run(command, input=records, stdout=subprocess.PIPE, check=True, cwd=ROOT)
        .stdout.decode()
        .splitlines()
    )


def _words(table: Table, rounds: int, chance: random.Random) -> Iterator[int]:
    for sample in map(bytes.fromhex, _ours(table, "samples")):
        start = int.from_bytes(sample, "little")
        bits = 8 * len(sample)
        yield start
        for _ in range(rounds):
            for flips in (1, 2, 4, 8):
                yield start ^ sum(1 << at for at in chance.sample(range(bits), flips)) | chance.getrandbits(32) << bits
            shift, width = chance.choice(_SOURCES)
            code = chance.choice((255, chance.randrange(96, 256)))
            yield (
                start & ~((1 << width) - 1 << shift) ^ 1 << chance.randrange(bits)
                | code << shift
                | chance.choice(_LITERALS) << bits
            )
            yield chance.getrandbits(_BITS)
            yield start & 0xFFFF0000 | chance.getrandbits(_BITS) & ~0xFFFF0000
            yield start | chance.getrandbits(_BITS) & chance.getrandbits(_BITS) & ~0xFFFF0000


def _immediates(table: Table) -> Iterator[int]:
    """Every value of the 16-bit fields that have a notation of their own."""
    samples = [bytes.fromhex(sample).ljust(LONGEST_INSTRUCTION, b"\0") for sample in _ours(table, "samples")]
    for sample, text in zip(samples, _ours(table, records=b"".join(samples)), strict=True):
        if text.split()[1] in _OWN_NOTATION.split():
            start = int.from_bytes(sample, "little") & ~0xFFFF
            yield from range(start, start + 0x10000)


def _is_documented(table: Table, word: int, theirs: str, ours: str) -> bool:
    """The faults of LLVM that we do not copy (docs/disasm.md)."""
    ranges = [(int(first), int(last)) for first, last in re.findall(r"\b[va]\[(\d+):(\d+)\]", ours)]
    needs_alignment = table.chip == "gfx90a"
    has_no_such_registers = any(last > 255 or (needs_alignment and first % 2) for first, last in ranges)
    small_selectors = re.search(r"^\d+ (.* dpp8:)\[\d,\d,[23],0,0,0,0,0\]", ours)
    has_wide_literal = table.chip.startswith("gfx125") and any(word >> at & 0xFF == 0xFE for at, _ in _SOURCES)
    is_narrow_with_wide_literal = has_wide_literal and not re.search(r"_[biuf]64", ours)
    return bool(
        (small_selectors and theirs.startswith(small_selectors.group(1)))
        or (theirs and re.search(r"[am]k_f.. .*, 0x[89a-f][0-9a-f]\b", ours))
        or re.search(r"_e64_dpp [^:]*0x[0-9a-f]{5}", theirs)
        or (not theirs and re.search(r"_atomic_\w+_f64 a.* sc1", ours))
        or (not theirs and table.generation >= 10 and word & 0xFF != 0x7E and re.match(r"\d+ v_cmpx_\w+_e64", ours))
        or (not theirs and word >> 50 & 0x1FF == 0x80 and " v_wmma_scale" in ours)
        or (is_narrow_with_wide_literal and ours.split()[1:2] == theirs.split()[:1])
        or (has_no_such_registers and re.search(" image_|f8f6f4 ", ours))
        or (ours == "0 " and re.search(r"f8f6f4 .*Invalid immediate|^v_fmac_f.._e64_dpp .*0xff", theirs))
        or (table.generation >= 10 and word >> 23 & 0x1FF == 0x1A7 and theirs.startswith("v_fma_mix"))
    )


def main(parser: Parser) -> int:
    parser.add_argument("chips", nargs="*", help="default: every chip that has a table")
    parser.add_argument("--rounds", type=int, default=5, help="eight words for each form of each opcode make a round")
    parser.add_argument("--immediates", action="store_true", help="try every wait count, message, swizzle and the like")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", type=int, default=10, help="differences to show for each table")
    options = parser.parse()
    total: collections.Counter[str] = collections.Counter()
    for table in tables():
        if options.chips and table.chip not in options.chips:
            continue
        llvm = Disassembler(table.chip, table.features)
        chance = random.Random(options.seed)
        words = list(_immediates(table) if options.immediates else _words(table, options.rounds, chance))
        records = b"".join(word.to_bytes(LONGEST_INSTRUCTION, "little") for word in words)
        counts: collections.Counter[str] = collections.Counter()
        for word, ours in zip(words, _ours(table, records=records), strict=True):
            text, size = llvm(word)
            if size == CRASHED:
                outcome = "crash LLVM"
            elif ours == f"{size} {text}":
                outcome = "print alike" if size else "are rejected by both"
            else:
                outcome = "differ as documented" if _is_documented(table, word, text, ours) else "differ"
            counts[outcome] += 1
            if outcome == "differ" and counts[outcome] <= options.show:
                longest = max(size, int(ours.split()[0]))
                print(f"  {word & (1 << 8 * longest) - 1:#x}\n    LLVM {size} {text}\n    ours {ours}")
        print(f"{table.chip} wave{table.lanes}: {_summary(counts)}", flush=True)
        total += counts
    print(f"all: {_summary(total)}")
    return int(total["differ"] > 0 or not total)


def _summary(counts: collections.Counter[str]) -> str:
    kinds = ("print alike", "are rejected by both", "crash LLVM", "differ as documented", "differ")
    return ", ".join(f"{counts[kind]} {kind}" for kind in kinds)
