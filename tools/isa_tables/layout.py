"""How an encoding is described to the prober: where its fields may be, not what any opcode does with them."""

import re
from dataclasses import dataclass
from functools import cached_property

from .model import FIRST_VECTOR, VCC, Field, bits


@dataclass(frozen=True)
class RegisterField:
    """A field that may name a register or a constant.

    Operand codes are those of a nine-bit source: scalar registers and constants, then the VGPRs.
    """

    slot: str
    field: Field
    # The ways in which an opcode may read the field, as named by `Coding` in form.rs.
    codings: tuple[str, ...]

    def encode(self, word: int, coding: str, code: int) -> int | None:
        """`word` with the operand `code` in this field, or None if the field cannot hold it."""
        if coding == "SdwaMask":
            raw = (0 if code == VCC else code | 0x80) if code < 0x80 else -1
        elif coding in ("Pair", "Quad"):
            step = 2 if coding == "Pair" else 4
            raw = -1 if code % step else code // step
        elif coding == "DualDestination":
            raw = (code - FIRST_VECTOR) >> 1
        else:
            raw = code if coding == "Source" else code - FIRST_VECTOR
        return self.field.put(word, raw) if 0 <= raw < 1 << self.field.width else None


def scalar(slot: str, high: int, low: int) -> RegisterField:
    return RegisterField(slot, bits(high, low), ("Source",))


source = scalar


def vector(slot: str, low: int) -> RegisterField:
    return RegisterField(slot, bits(low + 7, low), ("Vector",))


def either(slot: str, low: int) -> RegisterField:
    """Eight bits that name a VGPR for most opcodes and an SGPR for a few."""
    return RegisterField(slot, bits(low + 7, low), ("Vector", "Source"))


@dataclass(frozen=True)
class ValueField:
    """A field that is not a register. With a `pattern` it is a modifier, and without one an operand."""

    role: str
    field: Field
    pattern: str = ""
    # "Words" records the text of every value, "Number" works out a notation, and others name a style.
    style: str = "Words"
    # Restricts the field to the mnemonics that match.
    only: str = ""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(f" (?:{self.pattern})(?= |$)")

    def applies(self, mnemonic: str) -> bool:
        return not self.only or re.search(self.only, mnemonic) is not None


def flag(role: str, position: int, pattern: str = "") -> ValueField:
    return ValueField(role, bits(position), pattern or role.lower())


def named(role: str, field: Field, name: str, style: str = "Words") -> ValueField:
    """A modifier that is written `name:value`."""
    return ValueField(role, field, rf"{name}:\S+", style)


@dataclass(frozen=True)
class ImageFields:
    # The channel mask, then the bits that halve the data and that add a status register.
    data_selector: Field
    address_selector: Field
    address_shifts: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    encoding: str
    size: int
    # A word has this layout if `word & mask == match`.
    mask: int
    match: int
    opcode: Field
    registers: tuple[RegisterField, ...] = ()
    # Modifiers are in the order in which they are printed.
    values: tuple[ValueField, ...] = ()
    # Bits to try when an opcode is invalid with every other field zero.
    seeds: tuple[int, ...] = (0,)
    # Values of fields that give an opcode other operands, most specific first.
    modes: tuple[tuple[tuple[Field, int], ...], ...] = ((),)
    # Single bits that may do the same.
    splits: tuple[int, ...] = ()
    image: ImageFields | None = None


def prefix(low: int, value: int) -> tuple[int, int]:
    """The mask and match of an encoding whose first word has `value` from bit `low` up."""
    return bits(31, low).mask, value << low
