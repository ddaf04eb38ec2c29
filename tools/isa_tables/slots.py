"""Gives each operand its slot in `Instruction`. The text does not show which operands are read and which written."""

import re
from dataclasses import replace

from .model import Operand, Register

_READS_ITS_DESTINATION_FIELD = re.compile(r"^s_(cmpk|setreg|waitcnt_|cbranch_i_fork)")


def _role(mnemonic: str, encoding: str, index: int, slot: str) -> str:
    if slot == "Implied":
        # VCC as the first operand of a compare or the second of a carry.
        return "MaskDst" if index == 1 or encoding == "Vopc" else "Dst"
    if slot == "Dst" and mnemonic.startswith("v_cmp"):
        return "MaskDst"
    if slot == "Dst" and encoding == "Sopk" and _READS_ITS_DESTINATION_FIELD.match(mnemonic):
        return "Src"
    if slot == "Dst" and "_async_to_lds" in mnemonic:
        # It holds the address in LDS.
        return "Src"
    if slot == "Address" and mnemonic.startswith("ds_gws"):
        return "Src"
    if slot == "Data":
        if "atomic" in mnemonic:
            return "CompareSwap" if "cmpswap" in mnemonic else "Atomic"
        return "Src" if "store" in mnemonic else "Dst"
    return slot


def assign_slots(mnemonic: str, encoding: str, operands: list[Operand]) -> tuple[Operand, ...]:
    assigned: list[Operand] = []
    sources = 0
    source_slot = "Src"
    for index, operand in enumerate(operands):
        if operand == "SecondHalf":
            sources = 0
            source_slot = "DualSrc"
        elif operand == "Off" and encoding == "Export":
            sources += 1
        elif isinstance(operand, Register):
            slot = _role(mnemonic, encoding, index, operand.slot)
            if slot == "Src":
                slot = f"{source_slot}({sources})"
                sources += 1
            operand = replace(operand, slot=slot)
        assigned.append(operand)
    return tuple(assigned)
