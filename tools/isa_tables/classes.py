"""Finds which registers and constants an operand accepts, and how it prints them."""

from collections.abc import Callable

from .listing import Opcode, ProbeError, note, register_name, without_note
from .model import FIRST_VECTOR, LITERAL, WIDE_LITERAL, OperandClass

# Operands that agree on these codes are taken to agree on all of them.
_TELLING_REGISTERS = (8, 9, 96, 102, 104, 106, 107, 108, 112, 124, 125, 126, 127, 264, 265, 456)
_TELLING_CODES = (*_TELLING_REGISTERS, 129, 235, 242, 248, 251, 253, 254, LITERAL)
_CONSTANT_CODES = {*range(128, 209), *range(240, 249), LITERAL}

_EXTRA_BYTES = {LITERAL: 4, WIDE_LITERAL: 8}
# Stands for the text of any 64-bit literal.
_WIDE = "lit64"

_TELLING_LITERALS = (0x1, 0x3C00, 0x3F80, 0x3F800000, 0x3FF00000, 0x10001)
_LITERAL_STYLES = {
    "lit(0x1) 0x3c00 0x3f80 lit(0x3f800000) 0x3ff00000 0x10001": "Bits32",
    "lit(0x1) 0x3c00 0x3f80 lit(0x3f800000) 0x0 0x1": "Int16",
    "lit(0x1) lit(0x3c00) 0x3f80 lit(0x3f800000) lit(0x3ff00000) lit(0x10001)": "Float16",
    "lit(0x1) 0x3c00 lit(0x3f80) lit(0x3f800000) lit(0x3ff00000) lit(0x10001)": "BrainFloat16",
    "lit(0x1) lit(0x3c00) 0x3f80 0x3f800000 0x3ff00000 0x10001": "PackedFloat16",
    "lit(0x1) 0x3c00 lit(0x3f80) 0x3f800000 0x3ff00000 0x10001": "PackedBrainFloat16",
    "lit(0x1) 0x3c00 0x3f80 0x3f800000 0x3ff00000 lit(0x10001)": "RepeatedFloat16",
    "lit(0x1) 0x3c00 0x3f80 0x3f800000 0x3ff00000 0x10001": "Int64",
    "0x1 0x3c00 0x3f80 0x3f800000 1.0 0x10001": "Float64",
    "0x1 0x3c00 0x3f80 0x3f800000 0x3ff00000 0x10001": "Hex",
    "1 0x3c00 0x3f80 1.0 0x3ff00000 0x10001": "AsInline",
    "1 0x3c00 0x3f80 0x3f800000 0x3ff00000 0x10001": "SmallOrHex",
}

# Puts an operand code into the instruction, if its field can hold that code.
Encoder = Callable[[int], int | None]


class ClassFinder:
    """Probes the operands of one table, and remembers the classes that it has met."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], OperandClass] = {}

    def find(self, opcode: Opcode, word: int, index: int, encode: Encoder) -> OperandClass:
        text = opcode.text(word)
        operands = opcode.operands(text)
        start = 0
        end = len(opcode.mnemonic)
        for operand in operands[: index + 1]:
            start = text.index(operand, end)
            end = start + len(operand)
        before = text[:start]
        after = text[end:]

        def printed(probe: int | None, extra_bytes: int = 0) -> str | None:
            found = "" if probe is None else opcode.text(probe, extra_bytes)
            if not found:
                return None
            if found.startswith(before) and found.endswith(after):
                return found[start : len(found) - len(after)]
            return "".join(opcode.operands(found)[index : index + 1])

        def of_code(code: int) -> str | None:
            found = printed(encode(code), _EXTRA_BYTES.get(code, 0))
            if found and found.startswith(_WIDE):
                return _WIDE + note(found)
            # Where no literal may follow, LLVM sometimes prints the code that announces one.
            return None if found == hex(LITERAL) else found

        literals: tuple[str | None, ...] = ()
        with_literal = encode(LITERAL)
        if with_literal is not None and (sample := of_code(LITERAL)) and not register_name(sample):
            at = 8 * opcode.layout.size
            cleared = with_literal & ~(0xFFFFFFFF << at)
            literals = tuple(printed(cleared | value << at, 4) for value in _TELLING_LITERALS)
        name = register_name(operands[index])
        shape = (name.count, name.file == "a", name.halves) if name else (1 + (operands[index] == "vcc"), False, False)
        signature = (shape, literals, *map(of_code, _TELLING_CODES))
        if signature not in self._known:
            self._known[signature] = _describe(shape, [of_code(code) for code in range(512)], literals)
        return self._known[signature]


def _describe(shape: tuple[int, bool, bool], texts: list[str | None], literals: tuple[str | None, ...]) -> OperandClass:
    notes = {code: note(text) for code, text in enumerate(texts) if text and note(text)}
    takes_wide_literal = (texts[WIDE_LITERAL] or "").startswith(_WIDE)
    constants = _CONSTANT_CODES | ({WIDE_LITERAL} if takes_wide_literal else set())
    literal_texts = " ".join(without_note(text or "") for text in literals)
    if literals and literal_texts not in _LITERAL_STYLES:
        raise ProbeError(f"literals are printed in an unknown way: {literal_texts}")
    style = _LITERAL_STYLES.get(literal_texts, "Hex")
    if style == "Float16" and len(without_note(texts[LITERAL] or "")) > len("0xffff"):
        style = "UncutFloat16"
    count, agpr, halves = shape
    top_bit_is_half = any(".h" in (text or "") for text in texts[FIRST_VECTOR + 128 :])
    return OperandClass(
        count,
        agpr,
        "InNumber" if top_bit_is_half else "Switched" if halves else "Whole",
        rejected=sum(1 << code for code, text in enumerate(texts) if text is None),
        noted=sum(1 << code for code in notes),
        register_note=next((text for code, text in notes.items() if code not in constants), ""),
        constant_note=next((text for code, text in notes.items() if code in constants), ""),
        scalars=(*(without_note(text or "") for text in texts[:LITERAL]), ""),
        literal=style,
        takes_wide_literal=takes_wide_literal,
    )
