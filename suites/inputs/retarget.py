"""Rewrites a short RDNA 3 program for gfx942, so that a case checked on one card also tests the other's opcodes.

Each instruction becomes the one that AMD's manuals define alike. Moves around it supply what only RDNA can encode:
lane masks of 32 bits, halves of registers, and literals or several SGPRs in one instruction. A program that has
anything else is left for the assembler to refuse.
"""

import re

from suites.lib.processes import Failure

# RDNA 3's names and gfx942's, applied in turn.
NAMES = [
    (r"^ds_load", "ds_read"),
    (r"^ds_storexchg", "ds_wrxchg"),
    (r"^ds_store", "ds_write"),
    (r"_2addr_stride64", "2st64"),
    (r"_2addr", "2"),
    *((rf"^([^d]\w*_(load|store))_b{32 * n}$", rf"\1_dword{f'x{n}' * (n > 1)}") for n in (1, 2, 3, 4, 8, 16)),
    *((rf"^([^d]\w*_store)_b{bits}$", rf"\1_{name}") for bits, name in [(8, "byte"), (16, "short")]),
    *((rf"^([^d]\w*_load)_{a}", rf"\1_{b}") for a, b in [("u8", "ubyte"), ("i8", "sbyte"), ("u16", "ushort")]),
    (r"^([^d]\w*_load)_i16", r"\1_sshort"),
    (r"atomic_(min|max)_u", r"atomic_u\1_u"),
    (r"(atomic_\w+)_[bu]32$", r"\1"),
    (r"(atomic_\w+)_[bu]64$", r"\1_x2"),
    (r"_nc_", "_"),
    (r"^v_add_co_ci", "v_addc_co"),
    (r"^v_sub(rev)?_co_ci", r"v_subb\1_co"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^v_cvt_pk_(norm|rtz)", r"v_cvt_pk\1"),
]
# Registers that tinygrad's cases leave alone.
MASK_OUT = 88
MASK_IN = 86
FIRST_SPARE = 244
REGISTER = re.compile(r"\b(?:v\d+\.[lh]|s\d+|vcc_lo|exec_lo|exec_hi|m0|null|0x[0-9a-f]+)\b|\bs\[(\d+):(\d+)\]")


def pair(first: int) -> str:
    return f"s[{first}:{first + 1}]"


def mask_operands(name: str, count: int) -> tuple[int | None, int | None]:
    """Which operand is a lane mask that is written, and which is one that is read."""
    if name.startswith("v_cmp"):
        return 0, None
    has_carry_in = re.match("v_(addc|subb)", name)
    is_written = re.search("_co_|div_scale|mad_[iu]64", name)
    return 1 if is_written else None, count - 1 if has_carry_in or name.startswith("v_cndmask") else None


class VectorInstruction:
    def __init__(self, name: str, operands: list[str]) -> None:
        self.name = name
        self.operands = operands
        self.spare = FIRST_SPARE
        self.before: list[str] = []
        self.after: list[str] = []

    def take_spare(self) -> int:
        """The first VGPR of a pair."""
        self.spare += 2
        return self.spare - 2

    def source(self, found: re.Match[str]) -> str:
        """Anything but a whole VGPR or an inline constant goes into a spare VGPR."""
        text = found[0]
        if text.endswith(".l"):
            return text[:-2]
        if text.startswith("0x") and self.name.endswith("64"):
            return text
        spare = self.take_spare()
        if found[1]:
            self.before += [f"v_mov_b32 v{spare + n}, s{int(found[1]) + n}" for n in range(2)]
            return f"v[{spare}:{spare + 1}]"
        move = f"v_lshrrev_b32 v{spare}, 16, {text[:-2]}" if text.endswith(".h") else f"v_mov_b32 v{spare}, {text}"
        self.before.append(move.replace("null", "0"))
        return f"v{spare}"

    def result(self, text: str) -> str:
        if not text.endswith((".l", ".h")):
            return text
        register = text[:-2]
        spare = self.take_spare()
        is_high = text.endswith(".h")
        self.before.append(f"v_lshrrev_b32 v{spare}, {16 * is_high}, {register}")
        self.after.append(f"s_mov_b32 s{MASK_IN}, {0x05040100 if is_high else 0x03020504}")
        self.after.append(f"v_perm_b32 {register}, v{spare}, {register}, s{MASK_IN}")
        return f"v{spare}"

    def mask(self, text: str, is_written: bool) -> str:
        if text in ("vcc", "vcc_lo") or text.startswith("s["):
            return text.removesuffix("_lo")
        if not is_written:
            self.before += [f"s_mov_b32 s{MASK_IN}, {text.replace('null', '0')}", f"s_mov_b32 s{MASK_IN + 1}, 0"]
            return pair(MASK_IN)
        self.after += [f"s_mov_b32 {text}, s{MASK_OUT}"] * (text != "null")
        return pair(MASK_OUT)

    def lines(self, modifiers: str) -> list[str]:
        # On gfx9 these write a mask besides EXEC.
        operands = ["null"] * self.name.startswith("v_cmpx") + self.operands
        written, read = mask_operands(self.name, len(operands))
        keeps_sources = re.search("lane|fma[am]k", self.name)
        for index, text in enumerate(operands):
            if index in (written, read):
                operands[index] = self.mask(text, index == written)
            elif not keeps_sources:
                operands[index] = REGISTER.sub(self.source, text) if index else self.result(text)
        if any(text.endswith((".l", ".h")) for text in self.operands):
            modifiers = re.sub(r"op_sel:\S+", "", modifiers)
        return [*self.before, f"{self.name} {', '.join(operands)} {modifiers}", *self.after]


def instruction(text: str) -> list[str]:
    name, _, rest = re.sub(r"lit\((\w+)\)", r"\1", text).partition(" ")
    if name.startswith(("s_wait", "s_gl1")):
        return ["s_waitcnt 0"]
    name = re.sub(r"_e(32|64)", "", name)
    for pattern, replacement in NAMES:
        name = re.sub(pattern, replacement, name)
    operands = rest.split(", ")
    operands[-1], _, modifiers = operands[-1].partition(" ")
    if re.fullmatch(r"v_dot._i32_iu.", name):
        # The signs of the sources are modifiers there, and part of the name here.
        signs = {"": "u32_u", "neg_lo:[1,1,0]": "i32_i"}.get(modifiers.replace("clamp", "").strip(), "mixed")
        name = name.replace("i32_iu", signs)
        modifiers = re.sub(r"neg_lo:\S+", "", modifiers)
    if name.startswith("v_"):
        return VectorInstruction(name, operands).lines(modifiers)
    if name.endswith("saveexec_b32"):
        before = [f"s_mov_b32 s{MASK_IN}, {operands[1]}", f"s_mov_b32 s{MASK_IN + 1}, 0"]
        return [*before, f"{name[:-2]}64 {pair(MASK_OUT)}, {pair(MASK_IN)}", f"s_mov_b32 {operands[0]}, s{MASK_OUT}"]
    operands = [text if text != "null" else "0" if index else f"s{MASK_OUT}" for index, text in enumerate(operands)]
    return [f"{name} {', '.join(operands)} {modifiers.replace('glc', 'glc' if name.startswith('s_') else 'sc0')}"]


def for_gfx942(listing: str) -> str:
    """`listing` is llvm-objdump's, with `--symbolize-operands`."""
    if found := re.search(r"\.long|vcc_hi", listing):
        # The assembler would take these, but the first is RDNA's own encoding, and the second no part of a 32-bit mask.
        raise Failure(f"gfx942 has no equivalent of {found[0]}")
    lines = []
    for label, text in re.findall(r"^\w* ?<(L\d+)>:$|^\t(.*?) *//", listing, re.MULTILINE):
        lines += [f"{label}:"] if label else instruction(text)
    return "\n".join(line for line in lines if "s_code_end" not in line)
