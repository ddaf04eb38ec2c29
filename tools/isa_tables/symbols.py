"""The names that scalar instructions print for their immediates, which vary from chip to chip."""

import re
from dataclasses import dataclass

from .layout import Layout
from .llvm import Disassembler
from .model import Row


@dataclass(frozen=True)
class Symbols:
    # By register number; empty where LLVM prints the number.
    hardware_registers: tuple[str, ...]
    # Every immediate for which `s_sendmsg` prints a name, without the bits that it ignores.
    messages: tuple[tuple[int, str], ...]


def probe(llvm: Disassembler, generation: float, rows: dict[tuple[Layout, int], list[Row]]) -> Symbols:
    def texts(mnemonic: str, count: int, fixed: int = 0) -> list[str]:
        word = next(
            layout.opcode.put(layout.match, number)
            for (layout, number), forms in rows.items()
            if forms[0].name == mnemonic
        )
        return [llvm(word | fixed | value)[0] for value in range(count)]

    registers = (re.search(r"hwreg\(([A-Z]\w+)", text) for text in texts("s_getreg_b32", 64, 0xF800))
    messages = (text.removeprefix("s_sendmsg ") for text in texts("s_sendmsg", 1024))
    message_bits = 0xFF if generation >= 11 else 0x37F
    return Symbols(
        tuple(found.group(1) if found else "" for found in registers),
        tuple((value, text) for value, text in enumerate(messages) if "MSG" in text and not value & ~message_bits),
    )
