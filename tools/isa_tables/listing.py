"""Takes one line of LLVM's assembly text apart."""

import functools
import re
from dataclasses import dataclass

from .layout import Layout
from .llvm import Disassembler

# Commas inside brackets and inside LLVM's notes on invalid registers do not separate operands.
_SEPARATOR = re.compile(r", (?!operand has|[^(\[]*[)\]])")
_ADDRESS_LIST = re.compile(r"([^,]+), (\[.*?\]), ((?!v\d|v\[).*)")
_NOTE = re.compile(r"/\*.*?\*/")
_REGISTER = re.compile(r"([vsa])(?:(\d+)|\[(\d+):(\d+)\])(\.l)?$")

SECOND_HALF = "::"


class ProbeError(Exception):
    """LLVM printed something that the layouts do not account for."""


@dataclass(frozen=True)
class RegisterName:
    file: str
    first: int
    count: int
    halves: bool


def without_note(operand: str) -> str:
    return _NOTE.sub("", operand) if "/*" in operand else operand


def note(operand: str) -> str:
    found = _NOTE.search(operand)
    return found.group() if found else ""


@functools.cache
def register_name(operand: str) -> RegisterName | None:
    found = _REGISTER.match(without_note(operand))
    if not found:
        return None
    file, single, first, last, half = found.groups()
    return RegisterName(file, int(single or first), 1 if single else int(last) - int(first) + 1, bool(half))


def mnemonic_of(text: str) -> str:
    return text.partition(" ")[0]


class Opcode:
    """Probes the words of one opcode."""

    def __init__(self, llvm: Disassembler, layout: Layout, word: int) -> None:
        self.llvm = llvm
        self.layout = layout
        text, self.size = llvm(word)
        self.mnemonic = mnemonic_of(text)
        self.values = [value for value in layout.values if value.applies(self.mnemonic)]
        patterns = "|".join(value.pattern for value in self.values if value.pattern)
        self._modifiers = re.compile(f" (?:{patterns})(?= |$)") if patterns else None
        self._lead = self.mnemonic + " "

    def text(self, word: int, extra_bytes: int = 0) -> str:
        """The text of `word`, or nothing if it is invalid or another instruction."""
        text, size = self.llvm(word)
        same = self.size <= size <= self.size + extra_bytes and (text.startswith(self._lead) or text == self.mnemonic)
        return text if same else ""

    def operands(self, text: str) -> list[str]:
        rest = text[len(self.mnemonic) :]
        rest = (self._modifiers.sub("", rest) if self._modifiers else rest).strip()
        if self.layout.encoding == "Export":
            rest = rest.replace(" ", ", ", 1)
        elif self.layout.encoding == "Vopd":
            rest = re.sub(r" :: \w+ ", f", {SECOND_HALF}, ", rest)
        elif listed := _ADDRESS_LIST.match(rest):
            return [*listed.group(1, 2), *_SEPARATOR.split(listed.group(3))]
        return _SEPARATOR.split(rest) if rest else []
