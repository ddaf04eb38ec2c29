"""Finds how the fields that are not registers are printed."""

import re
from collections.abc import Callable

from .layout import ValueField
from .listing import Opcode, ProbeError
from .model import Field, Number, Value, Words

# The text that a field contributes to a word's text; None if the word is invalid.
Reader = Callable[[int], str | None]

_NUMBER = re.compile(r"(.*?)(-?)(0x[0-9a-f]+|\d+)$")


def modifier_text(spec: ValueField, text: str) -> str | None:
    if not text:
        return None
    found = spec.regex.search(text)
    return found.group() if found else ""


class ValueFinder:
    """Probes the modifiers and immediates of one table, and remembers the spellings that it has met."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Words] = {}

    def modifier(self, opcode: Opcode, word: int, spec: ValueField, flipped: dict[int, str]) -> Value | None:
        """`flipped` has the text of `word` with each one bit inverted. None if the opcode lacks the modifier."""
        own = modifier_text(spec, opcode.text(word))
        near = tuple(modifier_text(spec, flipped.get(position, "")) for position in spec.field.positions)
        if spec.field.width > 1:
            # Single bits do not tell all: the two codes that announce DPP8 differ in both of theirs.
            near += (modifier_text(spec, opcode.text(word ^ spec.field.mask)),)
        if not own and not any(near):
            return None
        return self._value(spec, word, (own, *near), lambda probe: modifier_text(spec, opcode.text(probe)))

    def operand(self, opcode: Opcode, word: int, spec: ValueField, index: int) -> Value:
        def read(probe: int) -> str | None:
            text = opcode.text(probe)
            return "".join(opcode.operands(text)[index : index + 1]) if text else None

        return self._value(spec, word, tuple(read(word ^ 1 << position) for position in spec.field.positions), read)

    def _value(self, spec: ValueField, word: int, signature: tuple[str | None, ...], read: Reader) -> Value:
        if spec.style == "Number":
            return _number(spec, word, read)
        if spec.style != "Words":
            return Value(spec.role, spec.field, spec.style)
        key = (spec, word & spec.field.mask, signature)
        if key not in self._known:
            values = range(1 << spec.field.width)
            self._known[key] = Words(tuple(read(spec.field.put(word, n)) for n in values))
        return Value(spec.role, spec.field, self._known[key])


def _number(spec: ValueField, word: int, read: Reader) -> Value:
    def text(value: int) -> str:
        return read(spec.field.put(word, value)) or ""

    width = spec.field.width
    while text(1 << width - 1 | 1) in ("", text(1)):
        width -= 1
    field = Field(((spec.field.positions[0], width),))
    small, large, top = (_NUMBER.match(text(value)) for value in (1, 100, 1 << width - 1))
    if not small or not large or not top or int(large.group(3), 0) != 100 or int(top.group(3), 0) != 1 << width - 1:
        raise ProbeError(f"not a plain number: {text(1)!r}, {text(100)!r}, {text(1 << width - 1)!r}")
    if small.group(3) == "1" and large.group(3) == "0x64":
        return Value(spec.role, field, "SmallOrHex")
    is_hex = small.group(3) == "0x1"
    return Value(
        spec.role, field, Number(small.group(1), bool(top.group(2)), is_hex, bool(spec.pattern) and not text(0))
    )
