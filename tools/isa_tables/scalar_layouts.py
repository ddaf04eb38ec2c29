"""The scalar ALU and scalar memory encodings."""

from .chips import GFX1250
from .layout import Layout, RegisterField, ValueField, flag, prefix, scalar
from .model import bits


def null_code(generation: float) -> int:
    return 124 if generation >= 11 else 125


def _immediates() -> tuple[ValueField, ...]:
    field = bits(15, 0)
    return (
        ValueField("Branch", field, style="Number", only="^s_(branch|cbranch|call|subvector_loop)"),
        ValueField("Immediate", field, style="WaitCounts", only="^s_waitcnt$"),
        ValueField("Immediate", field, style="Dependencies", only="^s_(waitcnt_depctr|wait_alu)$"),
        ValueField("Immediate", field, style="Delay", only="^s_delay_alu$"),
        ValueField("Immediate", field, style="Message", only="^s_sendmsg"),
        ValueField("Immediate", field, style="HardwareRegister", only="^s_[gs]etreg"),
        ValueField("Immediate", field, style="Version", only="^s_version$"),
        ValueField("Immediate", field, style="IndexMode", only="^s_set_gpr_idx_mode$"),
        ValueField("Immediate", field, r"\d+", style="Number", only="^s_endpgm$"),
        ValueField("Immediate", field, style="Number"),
    )


def _memory(generation: float) -> Layout:
    offset = bits(55, 32) if generation >= 12 else bits(52, 32)
    soffset = scalar("ScalarOffset", 63, 57)
    base = RegisterField("Base", bits(5, 0), ("Pair",))
    registers: tuple[RegisterField, ...] = (scalar("Data", 12, 6), base, soffset)
    values: tuple[ValueField, ...] = (
        ValueField("Immediate", bits(12, 6), only="^s_(atc_probe|(buffer_)?prefetch)"),
        ValueField("Offset", offset, style="Number"),
        ValueField("Offset", offset, r"offset:\S+", style="Number"),
    )
    if generation <= 9:
        registers += (scalar("ScalarOffset", 38, 32),)
        values += (flag("Glc", 16),)
        return Layout("Smem", 8, *prefix(26, 0x30), bits(25, 18), registers, values, (0, 1 << 16), splits=(14, 17))
    cache = {
        10: (flag("Glc", 16), flag("Dlc", 14)),
        11: (flag("Glc", 14), flag("Dlc", 13)),
        12: (scale_offset(generation, 56), cache_hint(24, 21), flag("None", 20, "nv")),
    }[int(generation)]
    opcode = bits(18, 13) if generation >= 12 else bits(25, 18)
    # The text leaves out a null SOFFSET and, before gfx12, an offset of zero.
    modes = (*((((offset, 0),),) if generation < 12 else ()), ((soffset.field, null_code(generation)),), ())
    seeds = (1 << 32, 1 << 32 | 1 << 16, 0)
    return Layout("Smem", 8, *prefix(26, 0x3D), opcode, registers, values + cache, seeds, modes)


def scale_offset(generation: float, position: int) -> ValueField:
    """LLVM prints it on all of gfx12, but only gfx1250 has it."""
    return flag("ScaleOffset" if generation == GFX1250 else "None", position, "scale_offset")


def cache_hint(high: int, low: int) -> ValueField:
    """gfx12's scope and temporal hint. They are one field here, since the hint's name depends on the scope."""
    return ValueField("CacheHint", bits(high, low), r"th:\S+(?: scope:\S+)?|scope:\S+")


def layouts(generation: float) -> list[Layout]:
    destination = scalar("Dst", 22, 16)
    first = scalar("Src", 7, 0)
    second = scalar("Src", 15, 8)
    message = ValueField("Immediate", bits(7, 0), style="Message", only="^s_sendmsg_rtn")
    index_mode = ValueField("Immediate", bits(15, 8), style="IndexMode", only="^s_set_gpr_idx_on$")
    return [
        Layout("Sop1", 4, *prefix(23, 0x17D), bits(15, 8), (destination, first), (message,), (0, 0x80, 0x7D)),
        Layout("Sopc", 4, *prefix(23, 0x17E), bits(22, 16), (first, second), (index_mode,)),
        Layout("Sopp", 4, *prefix(23, 0x17F), bits(22, 16), (), _immediates()),
        Layout("Sopk", 4, *prefix(28, 0xB), bits(27, 23), (destination,), _immediates()),
        Layout("Sop2", 4, *prefix(30, 2), bits(29, 23), (destination, first, second)),
        _memory(generation),
    ]
