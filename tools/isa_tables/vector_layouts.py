"""The vector ALU encodings, with their DPP and SDWA extensions, and interpolation."""

from dataclasses import replace

from .chips import GFX1250
from .layout import Layout, RegisterField, ValueField, either, flag, named, prefix, scalar, source, vector
from .model import FIRST_VECTOR, Field, bits

_OMOD = r"mul:\d|div:2"
_DPP_CONTROL = r"(?:quad_perm|wave_\w+|row_(?:sh[lr]|ror|bcast|share|xmask|newbcast)):\S+|row_\w*mirror| ?/\* .*? \*/"
_SOURCES = (source("Src", 40, 32), source("Src", 49, 41), source("Src", 58, 50))
_VECTOR_SOURCES = tuple(sum(FIRST_VECTOR << 32 + 9 * n for n in range(count)) for count in range(4))
_OP_SEL_HI = bits(60, 59) + bits(14)
_MATRIX_FORMATS = (named("Cbsz", bits(13, 11), "matrix_a_fmt"), named("Blgp", _OP_SEL_HI, "matrix_b_fmt"))
_MATRIX_SCALES = (
    named("OpSel", bits(11), "matrix_a_scale"),
    named("OpSelHi", bits(59), "matrix_b_scale"),
    named("ScaleFormatOfA", bits(62, 61), "matrix_a_scale_fmt"),
    named("ScaleFormatOfB", bits(9, 8), "matrix_b_scale_fmt"),
    flag("None", 13, "matrix_a_reuse"),
    flag("None", 14, "matrix_b_reuse"),
)


def _extend(layout: Layout, code: int, code_mask: int, values: tuple[ValueField, ...]) -> Layout:
    """`layout` with a further word, which the first source's `code` announces and which names that source."""
    first = next(register for register in layout.registers if register.slot == "Src")
    moved = vector("Src", 8 * layout.size)
    return replace(
        layout,
        size=layout.size + 4,
        mask=first.field.put(layout.mask, code_mask),
        match=first.field.put(layout.match, code & code_mask),
        registers=tuple(moved if register is first else register for register in layout.registers),
        values=layout.values + values,
        seeds=tuple(first.field.put(seed, code) for seed in layout.seeds),
    )


def _dpp(layout: Layout, generation: float) -> list[Layout]:
    at = 8 * layout.size
    rows = (
        ValueField("DppControl", bits(at + 16, at + 8), _DPP_CONTROL),
        named("RowMask", bits(at + 31, at + 28), "row_mask"),
        named("BankMask", bits(at + 27, at + 24), "bank_mask"),
        named("BoundControl", bits(at + 19), "bound_ctrl"),
        named("FetchInactive", bits(at + 18), "fi"),
    )
    eight = (
        named("LaneSelectors", bits(at + 31, at + 8), "dpp8", "LaneSelectors"),
        named("Dpp8Code", bits(at - 31, at - 32), "fi"),
    )
    return [_extend(layout, 0xFA, 0x1FF, rows)] + ([_extend(layout, 0xE9, 0x1FC, eight)] if generation >= 10 else [])


def _sdwa(layout: Layout, generation: float) -> Layout:
    result = (
        flag("Clamp", 45),
        ValueField("Omod", bits(47, 46), _OMOD),
        named("DstSel", bits(42, 40), "dst_sel"),
        named("DstUnused", bits(44, 43), "dst_unused"),
    )
    sources = (named("Src0Sel", bits(50, 48), "src0_sel"), named("Src1Sel", bits(58, 56), "src1_sel"))
    extended = _extend(layout, 0xF9, 0x1FF, result + sources)
    if layout.encoding == "Vopc" and generation >= 9:
        mask = RegisterField("MaskDst", bits(47, 40), ("SdwaMask",))
        return replace(extended, registers=(mask, *extended.registers), values=sources)
    # The conversions from FP8 have no choice of destination, and are valid only with the whole register selected.
    return replace(extended, seeds=(*extended.seeds, bits(42, 40).put(extended.seeds[0], 6)))


def _short(generation: float) -> list[Layout]:
    destination = either("Dst", 17)
    first = source("Src", 8, 0)
    second = either("Src", 9)
    seeds = (0, FIRST_VECTOR)
    found = []
    for layout in (
        Layout("Vop1", 4, *prefix(25, 0x3F), bits(16, 9), (destination, first), seeds=seeds),
        Layout("Vopc", 4, *prefix(25, 0x3E), bits(24, 17), (first, second), seeds=seeds),
        Layout("Vop2", 4, *prefix(31, 0), bits(30, 25), (destination, first, second), seeds=seeds),
    ):
        found += [*_dpp(layout, generation), *([_sdwa(layout, generation)] if generation <= 10 else []), layout]
    return found


def _long(generation: float) -> Layout:
    op_sel = named("OpSel", bits(14, 11), "op_sel")
    values = (
        ValueField("Immediate", bits(39, 38) + bits(37, 32), only="^v_interp"),
        ValueField("None", bits(49, 41), only="^v_interp_mov"),
        flag("None", 40, "high"),
        named("Immediate", bits(63, 61) + bits(10, 8) + bits(60, 59), "bitop3"),
        replace(op_sel, only="^(?!v_interp)"),
        ValueField("OpSel", bits(12), r"bound_ctrl:1", only="^v_permlane.._swap"),
        ValueField("OpSel", bits(11), r"fi:1", only="^v_permlane.._swap"),
        ValueField("ByteSel", bits(12) + bits(11), r"byte_sel:\d", only="^v_cvt_f(32|16)_"),
        named("OpSel", bits(14, 11), "scale_sel"),
        ValueField("ByteSel", bits(14, 13), r"byte_sel:\d", only="^v_cvt_sr_"),
        flag("Clamp", 15),
        ValueField("Omod", bits(60, 59), _OMOD),
        replace(op_sel, only="^v_interp"),
    )
    registers = (either("Dst", 0), scalar("MaskDst", 14, 8), *_SOURCES)
    seeds = _VECTOR_SOURCES + tuple(seed | 0x7E for seed in _VECTOR_SOURCES)
    return Layout("Vop3", 8, *prefix(26, 0x35 if generation >= 10 else 0x34), bits(25, 16), registers, values, seeds)


def _packed(generation: float) -> Layout:
    values = (
        named("OpSel", bits(13, 11), "op_sel"),
        named("OpSelHi", _OP_SEL_HI, "op_sel_hi"),
        named("IndexKey", bits(12, 11), "index_key"),
        *((*_MATRIX_FORMATS, *_MATRIX_SCALES) if generation == GFX1250 else ()),
        named("Neg", bits(63, 61), "neg_lo"),
        named("NegHi", bits(10, 8), "neg_hi"),
        flag("Clamp", 15),
        named("Cbsz", bits(10, 8), "cbsz"),
        named("Abid", bits(14, 11), "abid"),
        named("Blgp", bits(63, 61), "(?:blgp|neg)"),
    )
    seeds = tuple(seed | _OP_SEL_HI.put(0, high) for high in (0, 7, 3, 4) for seed in _VECTOR_SOURCES)
    top = prefix(23, 0x198 if generation >= 10 else 0x1A7)
    # On gfx950, CBSZ and BLGP choose the element types of some MFMAs, and so the sizes of A and B.
    splits = (8, 9, 10, 61, 62, 63) if generation == 9 else ()
    registers = (vector("Dst", 0), *_SOURCES)
    if generation == GFX1250:
        formats = tuple(position for value in _MATRIX_FORMATS for position in value.field.positions)
        return Layout("Vop3p", 8, *prefix(24, 0xCC), bits(23, 16), registers, values, seeds, splits=formats)
    return Layout("Vop3p", 8, *top, bits(22, 16), registers, values, seeds, splits=splits)


def _moved(field: Field) -> Field:
    """In the second of two fused instructions."""
    return Field(tuple((shift + 64, width) for shift, width in field.runs))


def _fused(plain: Layout, first_opcode: int, values: tuple[ValueField, ...], seeds: tuple[int, ...]) -> Layout:
    """An instruction that loads two scales, and then the product of `plain` that they scale."""
    registers = tuple(replace(register, field=_moved(register.field)) for register in plain.registers) + _SOURCES[:2]
    mask, match = prefix(16, first_opcode)
    sources = _VECTOR_SOURCES[2] | _VECTOR_SOURCES[3] << 64
    return Layout(
        "Vop3p",
        16,
        mask | plain.mask << 64,
        match | plain.match << 64,
        _moved(plain.opcode),
        registers,
        values,
        tuple(sources | seed for seed in seeds),
        splits=tuple(position + 64 for position in plain.splits),
    )


def _scaled_matrix() -> Layout:
    """gfx950 fuses `v_mfma_ld_scale_b32` with the MFMA after it."""
    plain = _packed(9)
    values = plain.values[:2] + tuple(replace(value, field=_moved(value.field)) for value in plain.values[-3:])
    seeds = tuple(abid << 75 | unused << 50 for abid in (0, 1) for unused in (0, FIRST_VECTOR))
    return _fused(plain, 0xD3AC, values, seeds)


def _scaled_wmma() -> list[Layout]:
    """gfx1250 does so with a scale for every 32 elements, or for every 16."""
    plain = _packed(GFX1250)
    formats = tuple(replace(value, field=_moved(value.field)) for value in _MATRIX_FORMATS)
    signs = tuple(replace(value, field=_moved(value.field)) for value in plain.values if value.role.startswith("Neg"))
    seeds = tuple(FIRST_VECTOR << 50 | _moved(_OP_SEL_HI).put(0, high) for high in (0, 7))
    return [_fused(plain, opcode, formats + _MATRIX_SCALES + signs, seeds) for opcode in (0xCC35, 0xCC3A)]


def _dual() -> Layout:
    registers = (
        vector("Dst", 56),
        source("Src", 8, 0),
        vector("Src", 9),
        RegisterField("DualDst", bits(55, 49), ("DualDestination",)),
        source("Src", 40, 32),
        vector("Src", 41),
    )
    return Layout("Vopd", 8, *prefix(26, 0x32), bits(25, 17), registers)


def _dual_with_three_sources() -> Layout:
    first = (vector("Dst", 64), source("Src", 8, 0), vector("Src", 48), either("Src", 56))
    second = (vector("DualDst", 88), source("Src", 40, 32), vector("Src", 72), either("Src", 80))
    table = named("Immediate", bits(87, 80), "bitop3")
    return Layout("Vopd", 12, *prefix(24, 0xCF), bits(23, 12), first + second, (table,), (0, 1 << 8 | 1 << 40))


def _interpolation(generation: float) -> list[Layout]:
    attribute = ValueField("Immediate", bits(15, 8), only="interp|param")
    if generation <= 10:
        values = (attribute, ValueField("None", bits(7, 0), only="^v_interp_mov"))
        top = prefix(26, 0x32 if generation == 10 else 0x35)
        return [Layout("Interpolate", 4, *top, bits(17, 16), (vector("Dst", 18), vector("Src", 0)), values)]
    modifiers = (flag("Clamp", 15), named("OpSel", bits(14, 11), "op_sel"), named("None", bits(10, 8), "wait_exp"))
    waits = (attribute, named("None", bits(19, 16), "wait_(?:va_)?vdst"), named("None", bits(23), "wait_vm_vsrc"))
    result = vector("Dst", 0)
    return [
        Layout("Interpolate", 8, *prefix(24, 0xCD), bits(22, 16), (result, *_SOURCES), modifiers, _VECTOR_SOURCES[3:]),
        Layout("LdsDirect", 4, *prefix(24, 0xCE), bits(21, 20), (result,), waits),
    ]


def layouts(generation: float) -> list[Layout]:
    found = _short(generation) + ([_scaled_matrix()] if generation == 9 else [])
    if generation == GFX1250:
        found += [*_scaled_wmma(), _dual_with_three_sources()]
    for layout in ([_packed(generation)] if generation >= 9 else []) + [_long(generation)]:
        found += [*(_dpp(layout, generation) if generation >= 11 else []), layout]
    return found + ([_dual()] if generation >= 11 else []) + _interpolation(generation)
