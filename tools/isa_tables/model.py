"""What probing finds out. Each type here has a twin in crates/isa/src/form.rs, which explains the fields."""

from dataclasses import dataclass
from functools import cached_property

FIRST_VECTOR = 256
LITERAL = 255
WIDE_LITERAL = 254
VCC = 106


@dataclass(frozen=True)
class Field:
    """A number made of (shift, width) runs of bits, least significant run first."""

    runs: tuple[tuple[int, int], ...]

    @cached_property
    def positions(self) -> tuple[int, ...]:
        return tuple(shift + offset for shift, width in self.runs for offset in range(width))

    @cached_property
    def mask(self) -> int:
        return sum(1 << position for position in self.positions)

    @property
    def width(self) -> int:
        return len(self.positions)

    def put(self, word: int, value: int) -> int:
        word &= ~self.mask
        for shift, width in self.runs:
            word |= (value & ((1 << width) - 1)) << shift
            value >>= width
        return word

    def __add__(self, higher: "Field") -> "Field":
        return Field(self.runs + higher.runs)


def bits(high: int, low: int | None = None) -> Field:
    """Bits `high` down to `low`, inclusive, as the manuals write them."""
    return Field(((high, 1) if low is None else (low, high - low + 1),))


@dataclass(frozen=True)
class OperandClass:
    count: int
    agpr: bool
    halves: str
    rejected: int
    noted: int
    register_note: str
    constant_note: str
    scalars: tuple[str, ...]
    literal: str
    takes_wide_literal: bool = False


@dataclass(frozen=True)
class Register:
    slot: str
    coding: str
    shift: int
    width: int
    operand_class: OperandClass
    # The position of each bit that modifies the operand, by the name of its effect.
    switches: tuple[tuple[str, int], ...] = ()
    agpr_class: OperandClass | None = None


@dataclass(frozen=True)
class Words:
    """The text for each value of a field; None where LLVM rejects the instruction."""

    texts: tuple[str | None, ...]


@dataclass(frozen=True)
class Number:
    prefix: str
    signed: bool
    hex: bool
    omit_zero: bool


@dataclass(frozen=True)
class Value:
    role: str
    field: Field
    # A string names a style that the printer implements.
    style: Words | Number | str


@dataclass(frozen=True)
class ImageShape:
    data: int
    addresses: tuple[int, ...]
    listed: bool


@dataclass(frozen=True)
class ImageShapes:
    data_selector: Field
    address_selector: Field
    address_shifts: tuple[int, ...]
    shapes: tuple[tuple[ImageShape | None, ...], ...]


# A string names an operand with no fields.
Operand = Register | Value | str


@dataclass(frozen=True)
class Form:
    suffix: str
    size: int
    sample: int
    fixed: int
    operands: tuple[Operand, ...]
    modifiers: tuple[Value, ...]
    image: ImageShapes | None = None


@dataclass(frozen=True)
class Row:
    name: str
    form: Form
