"""Works out the form of an opcode: its operands, its modifiers, and the bits that must not change.

A distinct register goes into each field to see where it shows in the text. Then every other bit is
inverted in turn. It must make the word invalid, modify an operand, belong to a modifier, or do nothing.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import images
from .classes import ClassFinder
from .layout import Layout, RegisterField, ValueField
from .listing import SECOND_HALF, Opcode, ProbeError, note, register_name, without_note
from .llvm import Disassembler
from .model import FIRST_VECTOR, LITERAL, VCC, WIDE_LITERAL, Field, Form, Operand, Register, Row, Value, Words, bits
from .slots import assign_slots
from .values import ValueFinder

_SAMPLE_LITERAL = 0x12345678
# The operands that have no field, by their text: the coding, and the code that they stand for.
_IMPLIED = {
    "vcc": ("Vcc", VCC),
    "vcc_lo": ("Vcc", VCC),
    hex(_SAMPLE_LITERAL): ("Literal", LITERAL),
    hex(_SAMPLE_LITERAL & 0xFFFF): ("Literal", LITERAL),
    f"lit64({_SAMPLE_LITERAL:#x})": ("WideLiteral", WIDE_LITERAL),
}
_THIRD_SOURCE = bits(58, 50)
_READS_MASK = re.compile(r"v_(cndmask|addc|subb|\w+_co_ci)")
_SUFFIX = re.compile(r"(_e32|_e64)?(_dpp|_sdwa)?$")


@dataclass(frozen=True)
class _Placed:
    """A register field that an opcode uses, with the register that the sample has in it."""

    spec: RegisterField
    coding: str
    number: int


class _Redundant(Exception):
    """The opcode reads a mode's field as an ordinary operand, so the general mode covers it."""


class _Decides(Exception):
    """A bit changes the operands in a way that no switch describes, so each of its values gets a form."""

    def __init__(self, position: int) -> None:
        self.bit = 1 << position


class Prober:
    def __init__(self, llvm: Disassembler) -> None:
        self.llvm = llvm
        self._classes = ClassFinder()
        self._values = ValueFinder()

    def rows(self, layout: Layout, number: int) -> list[Row]:
        """The forms of one opcode, in the order in which a decoder must try them."""
        rows: list[Row] = []
        pending = list(self._variants(layout, number))
        while pending:
            word, pinned = pending.pop(0)
            try:
                row = self._row(Opcode(self.llvm, layout, word), word, pinned)
            except _Redundant:
                continue
            except _Decides as decision:
                pending[:0] = [(word, pinned | decision.bit), (word ^ decision.bit, pinned | decision.bit)]
                continue
            except ProbeError as error:
                raise ProbeError(f"{self.llvm(word)[0]} ({word:#x}): {error}") from error
            rows += [] if row in rows else [row]
        for at in reversed(range(len(rows))):
            if _adds_nothing(rows[at], rows[at + 1 :]):
                del rows[at]
        return rows

    def _variants(self, layout: Layout, number: int) -> Iterator[tuple[int, int]]:
        """A valid word for each set of operands that the opcode can have, and the bits that choose that set."""
        literal = 0 if layout.image else _SAMPLE_LITERAL << 8 * layout.size
        start = layout.opcode.put(layout.match, number) | literal
        for mode in layout.modes:
            pinned = sum(field.mask for field, _ in mode)
            for seed in layout.seeds:
                word = start | seed & ~layout.opcode.mask
                for field, value in mode:
                    word = field.put(word, value)
                if variants := self._split(layout, word):
                    yield from ((variant, pinned | chosen) for variant, chosen in variants)
                    break

    def _split(self, layout: Layout, word: int) -> list[tuple[int, int]]:
        def shape(probe: int) -> tuple[object, ...] | None:
            text, size = self.llvm(probe)
            if size < layout.size:
                return None
            opcode = Opcode(self.llvm, layout, probe)
            registers = (re.sub(r"^[-|]*a?|\|", "", operand) for operand in opcode.operands(text))
            return (opcode.mnemonic, *(operand.lstrip("v") for operand in registers))

        splits = layout.splits if len(layout.splits) < 6 or "f8f6f4" in self.llvm(word)[0] else ()
        choices = [sum(choice) for choice in itertools.product(*((0, 1 << position) for position in splits))]
        word &= ~choices[-1]
        shapes = {choice: found for choice in choices if (found := shape(word | choice))}
        # LLVM takes every format of a WMMA only from vector registers, which a later seed has.
        if "wmma" in self.llvm(word)[0] and len(shapes) < len(choices):
            return []
        deciding = 0
        for position in splits:
            if any(shapes.get(choice ^ 1 << position, found) != found for choice, found in shapes.items()):
                deciding |= 1 << position
        first_of_each = {choice & deciding: choice for choice in sorted(shapes, reverse=True)}
        return [(word | choice, deciding) for choice in sorted(first_of_each.values())]

    def _row(self, opcode: Opcode, word: int, pinned: int) -> Row:
        layout = opcode.layout
        word, placed = _place_registers(opcode, word, pinned)
        taken = sum(register.spec.field.mask for register in placed)
        word, immediates = _place_immediates(opcode, word, pinned | taken)
        taken |= sum(spec.field.mask for spec in immediates.values())
        image = images.probe(opcode, word)
        if image and "bvh" in opcode.mnemonic and image.address_selector.runs:
            # With A16, ray tracing has one address field fewer, which must then be zero.
            a16 = image.address_selector.positions[-1]
            if not pinned >> a16 & 1 and opcode.text(word ^ 1 << a16):
                raise _Decides(a16)
        address_bits = images.address_bits(image) if image else 0
        shape_bits = image.data_selector.mask | image.address_selector.mask if image else 0
        text = opcode.text(word)
        texts = opcode.operands(text)
        operands = [self._operand(opcode, word, at, texts, placed, immediates) for at in range(len(texts))]

        free = ~(layout.mask | layout.opcode.mask | taken)
        flipped = {at: opcode.text(word ^ 1 << at) for at in range(8 * layout.size) if free >> at & 1}
        modifiers: list[Value] = []
        modifier_bits = 0
        for spec in opcode.values:
            # The choice of a byte takes those bits of OP_SEL that the operands leave over.
            is_candidate = spec.pattern and (spec.role == "ByteSel" or not spec.field.mask & modifier_bits)
            if is_candidate and (modifier := self._values.modifier(opcode, word, spec, flipped)):
                modifiers.append(modifier)
                modifier_bits |= modifier.field.mask
        if "_load_lds_" in opcode.mnemonic and layout.encoding in ("Global", "Scratch", "Buffer"):
            modifiers.append(Value("AlwaysLds", Field(()), Words(("",))))

        fixed = pinned
        for operand in operands:
            if isinstance(operand, Value):
                # LLVM may read fewer bits of an immediate than its field has, and reject the others.
                unread = (
                    at
                    for spec in immediates.values()
                    for at in spec.field.positions
                    if at not in operand.field.positions
                )
                fixed |= sum(1 << at for at in unread if operand.role == "Offset" and not opcode.text(word ^ 1 << at))
        for at, other in flipped.items():
            if pinned >> at & 1 or other == text:
                continue
            if not other:
                fixed |= (1 << at) & ~modifier_bits
            elif (changed := opcode.operands(other)) != texts:
                # On gfx90a the place of TFE holds the bit that chooses AGPRs.
                if not (shape_bits & modifier_bits | address_bits) >> at & 1:
                    _add_switches(operands, texts, changed, at)
            elif not modifier_bits >> at & 1:
                raise ProbeError(f"bit {at} belongs to no field: {other}")

        for at, operand in enumerate(operands):
            if isinstance(operand, Register) and (position := dict(operand.switches).get("agpr")) is not None:
                switched = word ^ 1 << position
                other_file = self._operand(
                    opcode, switched, at, opcode.operands(opcode.text(switched)), placed, immediates
                )
                assert isinstance(other_file, Register)
                operands[at] = replace(operand, agpr_class=other_file.operand_class)

        suffix = _SUFFIX.search(opcode.mnemonic)
        name = opcode.mnemonic[: suffix.start()] if suffix else opcode.mnemonic
        second = re.search(r" :: (\w+)", text)
        has_wide_gap = any(each.startswith(opcode.mnemonic + "  ") for each in (text, *flipped.values()))
        form = Form(
            opcode.mnemonic[len(name) :] + " " * has_wide_gap,
            opcode.size if image else layout.size,
            word & ~layout.opcode.mask & (1 << 8 * min(opcode.size, 16)) - 1,
            fixed,
            assign_slots(name, layout.encoding, operands),
            tuple(modifiers),
            image,
        )
        return Row(f"{name} {second.group(1)}" if second else name, form)

    def _operand(
        self,
        opcode: Opcode,
        word: int,
        index: int,
        texts: list[str],
        placed: list[_Placed],
        immediates: dict[int, ValueField],
    ) -> Operand:
        text = without_note(texts[index])
        if index in immediates:
            return self._values.operand(opcode, word, immediates[index], index)
        if text in ("off", SECOND_HALF):
            return "Off" if text == "off" else "SecondHalf"
        if opcode.layout.image and index < 2:
            return images.operand(opcode, index, text)
        if text in _IMPLIED:
            coding, own = _IMPLIED[text]
            operand_class = self._classes.find(opcode, word, index, lambda code: word if code == own else None)
            return Register("Src" if index > 1 or own != VCC else "Implied", coding, 0, 0, operand_class)
        name = register_name(text)
        register = next((register for register in placed if name and register.number == name.first), None)
        if not register:
            if len(opcode.layout.modes) > 1 and text in ("exec", "exec_hi", "null", "0x0"):
                raise _Redundant
            raise ProbeError(f"no field holds the operand {text}")
        spec = register.spec
        coding = register.coding
        scalar_bit = _scalar_bit(opcode, word, index)

        def encode(code: int) -> int | None:
            if scalar_bit is not None and code < FIRST_VECTOR:
                return spec.encode(word | 1 << scalar_bit, "Source", code)
            return spec.encode(word, coding, code)

        ((shift, width),) = spec.field.runs
        operand_class = self._classes.find(opcode, word, index, encode)
        if coding == "Source" and width == 9 and name and name.file != "s":
            low = register_name("".join(opcode.operands(opcode.text(word ^ 1 << shift + 8))[index : index + 1]))
            if low == name:
                coding = "Vector"
                width = 8
        return Register(spec.slot, coding, shift, width, operand_class)


def _adds_nothing(row: Row, later: list[Row]) -> bool:
    """Whether the words of `row` would all fall to a later row that reads them in the same way."""
    for other in later:
        if not (row.form.sample ^ other.form.sample) & row.form.fixed & other.form.fixed:
            same = replace(other.form, sample=row.form.sample, fixed=row.form.fixed) == row.form
            return same and other.name == row.name and not other.form.fixed & ~row.form.fixed
    return False


def _place_registers(opcode: Opcode, word: int, pinned: int) -> tuple[int, list[_Placed]]:
    reserved = pinned | sum({spec.field.mask for spec in opcode.values if spec.only and not spec.pattern})
    placed = []
    for index, spec in enumerate(opcode.layout.registers):
        if spec.field.mask & reserved:
            continue
        number = 8 * (index + 1) + (spec.codings == ("DualDestination",))
        found = []
        # LLVM does not object to a lane mask in VGPRs, but samples should be able to run.
        is_mask = spec.field == _THIRD_SOURCE and _READS_MASK.match(opcode.mnemonic)
        for coding, code in itertools.product(spec.codings, (number,) if is_mask else (FIRST_VECTOR + number, number)):
            probe = spec.encode(word, coding, code)
            for operand in opcode.operands(opcode.text(probe)) if probe is not None else ():
                name = register_name(operand)
                if name and probe and name.first == number and (name.file == "s") == (code < FIRST_VECTOR):
                    found.append((bool(note(operand)), probe, coding))
        if found:
            _, word, coding = min(found, key=lambda choice: choice[0])
            placed.append(_Placed(spec, coding, number))
    return word, placed


def _place_immediates(opcode: Opcode, word: int, reserved: int) -> tuple[int, dict[int, ValueField]]:
    """The fields that are operands without being registers, by their place among the operands."""
    immediates = {}
    for spec in opcode.values:
        if spec.field.mask & reserved:
            continue
        if spec.pattern:
            reserved |= spec.field.mask if spec.only else 0
            continue
        one, two = (opcode.operands(opcode.text(spec.field.put(word, value))) for value in (1, 2))
        changed = [at for at, pair in enumerate(zip(one, two, strict=False)) if pair[0] != pair[1]]
        if changed:
            word = spec.field.put(word, 1)
            reserved = reserved | spec.field.mask
            immediates[changed[0]] = spec
    return word, immediates


def _scalar_bit(opcode: Opcode, word: int, index: int) -> int | None:
    """The bit with which SDWA makes this operand scalar."""
    if opcode.mnemonic.endswith("_sdwa") or "src0_sel" in opcode.text(word):
        for position in (55, 63):
            before, after = (opcode.operands(opcode.text(probe)) for probe in (word, word | 1 << position))
            if after and after[index] != before[index]:
                return position
    return None


def _add_switches(operands: list[Operand], texts: list[str], changed: list[str], position: int) -> None:
    """Records what the bit at `position` does to the operands."""
    if len(changed) != len(texts):
        raise ProbeError(f"bit {position} changes the operands to {changed}")
    for index, (before, after) in enumerate(zip(map(without_note, texts), map(without_note, changed), strict=True)):
        operand = operands[index]
        if after in (before, f"{before}|"):
            continue
        effects = {
            f"-{before}": "neg",
            f"|{before}|": "abs",
            f"|{before}": "long_abs",
            f"sext({before})": "sext",
            before.replace(".l", ".h"): "high",
            f"a{before[1:]}": "agpr",
            f"s{before[1:]}": "scalar",
        }
        if after == before.removesuffix(".l"):
            raise _Decides(position)
        if after not in effects or not isinstance(operand, Register):
            raise ProbeError(f"bit {position} turns {before} into {after}")
        operands[index] = replace(operand, switches=(*operand.switches, (effects[after], position)))
