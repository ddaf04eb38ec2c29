"""Image instructions, whose modifiers decide how many data and address registers they have."""

from dataclasses import replace

from .listing import Opcode, ProbeError, register_name
from .model import Field, ImageShape, ImageShapes, OperandClass, Register

_ANY_REGISTER = OperandClass(1, False, "Whole", 0, 0, "", "", ("",) * 256, "Hex")
# Address selectors that agree under these data selectors are taken to agree under all of them.
_TELLING_DATA = (0x01, 0x03, 0x0F, 0x37)


def _shape(opcode: Opcode, word: int) -> ImageShape | None:
    text = opcode.text(word)
    if not text:
        return None
    data, address = opcode.operands(text)[:2]
    counts = []
    for part in (data, *address.strip().removeprefix("[").split(", ")):
        name = register_name(part.removesuffix("]") if part.count("]") > part.count("[") else part)
        if not name:
            raise ProbeError(f"{part} is not a register")
        counts.append(name.count)
    return ImageShape(counts[0], tuple(counts[1:]), address.startswith("["))


def probe(opcode: Opcode, word: int) -> ImageShapes | None:
    fields = opcode.layout.image
    if not fields or len(opcode.operands(opcode.text(word))) < 2:
        return None
    known: dict[tuple[ImageShape | None, ...], tuple[ImageShape | None, ...]] = {}
    shapes = []
    for address in range(1 << fields.address_selector.width):
        probes = [fields.data_selector.put(fields.address_selector.put(word, address), data) for data in range(64)]
        signature = tuple(_shape(opcode, probes[data]) for data in _TELLING_DATA)
        if signature not in known:
            known[signature] = tuple(_shape(opcode, probe) for probe in probes)
        shapes.append(known[signature])
    return ImageShapes(fields.data_selector, fields.address_selector, fields.address_shifts, tuple(shapes))


def address_bits(image: ImageShapes) -> int:
    return Field(tuple((shift, 8) for shift in image.address_shifts)).mask


def operand(opcode: Opcode, index: int, text: str) -> Register:
    """The data, which comes first, or the address."""
    spec = opcode.layout.registers[index]
    operand_class = replace(_ANY_REGISTER, agpr=text.startswith("a"))
    return Register(spec.slot, ("ImageData", "ImageAddress")[index], spec.field.positions[0], 8, operand_class)
