"""The LDS, flat, buffer, image and export encodings."""

from .chips import GFX1250
from .layout import ImageFields, Layout, RegisterField, ValueField, flag, named, prefix, scalar, vector
from .model import Field, bits
from .scalar_layouts import cache_hint, null_code, scale_offset

_RETURNS_ON_GFX12 = 52
_CACHE_ON_GFX12 = (cache_hint(54, 50), flag("None", 7, "nv"))


def _cache(glc: int, slc: int, dlc: int | None = None, scc: int | None = None) -> tuple[ValueField, ...]:
    flags = (("Glc", glc, "glc|sc0"), ("Slc", slc, "slc|nt"), ("Dlc", dlc, "dlc"), ("Scc", scc, "scc|sc1"))
    return tuple(flag(role, position, pattern) for role, position, pattern in flags if position is not None)


def _offset(field: Field) -> ValueField:
    return named("Offset", field, "offset", "Number")


def _lds(generation: float) -> Layout:
    gds = 17 if generation >= 10 else 16
    values = (
        ValueField("Offset", bits(15, 0), r"offset:\S+", "Swizzle", only="^ds_swizzle"),
        _offset(bits(15, 0)),
        named("Offset", bits(7, 0), "offset0", "Number"),
        named("Offset1", bits(15, 8), "offset1", "Number"),
        flag("Gds", gds),
    )
    registers = (vector("Dst", 56), vector("Address", 32), vector("Src", 40), vector("Src", 48))
    return Layout("Ds", 8, *prefix(26, 0x36), bits(gds + 8, gds + 1), registers, values, (0, 1 << gds))


def _flat(generation: float, encoding: str, segment: int) -> Layout:
    if generation >= 12:
        base = scalar("Base", 6, 0)
        registers = (vector("Dst", 32), vector("Address", 64), vector("Src", 55), base)
        values: tuple[ValueField, ...] = (_offset(bits(95, 72)), scale_offset(generation, 48), *_CACHE_ON_GFX12)
        size = 12
        mask, match = prefix(24, 0xEC + segment)
        opcode = bits(21, 14)
        splits: tuple[int, ...] = (49, _RETURNS_ON_GFX12)
    else:
        base = scalar("Base", 54, 48)
        registers = (vector("Dst", 56), vector("Address", 32), vector("Src", 40), base)
        size = 8
        mask, match = prefix(26, 0x37)
        opcode = bits(24, 18)
        segment_field = bits(17, 16) if generation == 11 else bits(15, 14)
        mask = mask | segment_field.mask
        match = segment_field.put(match, segment)
        if generation == 11:
            values = (_offset(bits(12, 0)), *_cache(14, 15, dlc=13))
            splits = (14, 55)
        elif generation == 10:
            values = (_offset(bits(11, 0)), *_cache(16, 17, dlc=12), flag("Lds", 13))
            splits = (13, 16)
        else:
            values = (_offset(bits(12, 0)), *_cache(16, 17, scc=25), flag("Lds", 13))
            splits = (13, 16)
    absent = {8: (), 9: (0x7F,), 10: (0x7F, 0x7D)}.get(int(generation), (null_code(generation),))
    modes = (*(((base.field, code),) for code in absent), ())
    return Layout(encoding, size, mask, match, opcode, registers, values, modes=modes, splits=splits)


def _buffer(generation: float, typed: bool) -> Layout:
    encoding = "TypedBuffer" if typed else "Buffer"
    if generation >= 12:
        registers = (vector("Data", 32), vector("Address", 64), scalar("Base", 47, 41), scalar("ScalarOffset", 6, 0))
        modifiers = (flag("Idxen", 63), flag("Offen", 62), _offset(bits(95, 72)), *_CACHE_ON_GFX12, flag("Tfe", 22))
        mask, match = prefix(26, 0x31)
        if typed:
            modifiers_typed = (named("Format", bits(61, 55), "format"), *modifiers)
            mask = mask | bits(21, 18).mask
            match = match | 1 << 21
            return Layout(encoding, 12, mask, match, bits(17, 14), registers, modifiers_typed, splits=(22, 62, 63))
        seeds = (0, 1 << _RETURNS_ON_GFX12)
        return Layout(encoding, 12, mask, match, bits(21, 14), registers, modifiers, seeds, splits=(22, 62, 63))
    offen, idxen, tfe = (54, 55, 53) if generation == 11 else (12, 13, 55)
    if generation == 11:
        cache = _cache(14, 12, dlc=13)
        opcode = bits(18, 15) if typed else bits(25, 18)
    elif generation == 10:
        cache = _cache(14, 54, dlc=15)
        opcode = bits(18, 16) + bits(53) if typed else bits(25, 18)
    else:
        cache, opcode = (_cache(14, 54, scc=53), bits(18, 15)) if typed else (_cache(14, 17, scc=15), bits(24, 18))
    values = (
        *((named("Format", bits(25, 19), "format"),) if typed else ()),
        flag("Idxen", idxen),
        flag("Offen", offen),
        _offset(bits(11, 0)),
        # buffer_store_lds_dword alone has `lds` before the cache policy.
        ValueField("Lds", bits(16), "lds", only="^buffer_store_lds"),
        *cache,
        *(() if typed else (flag("Lds", 16),)),
        flag("Tfe", tfe),
    )
    descriptor = RegisterField("Base", bits(52, 48), ("Quad",))
    registers = (vector("Data", 40), vector("Address", 32), descriptor, scalar("ScalarOffset", 63, 56))
    return Layout(
        encoding,
        8,
        *prefix(26, 0x3A if typed else 0x38),
        opcode,
        registers,
        values,
        seeds=(0, 1 << 14),
        splits=(offen, idxen, tfe) if typed else (offen, idxen, tfe, 16),
    )


def _plain(position: int, pattern: str) -> ValueField:
    return flag("None", position, pattern)


def _image_before_gfx12(generation: float) -> Layout:
    channels = named("Immediate", bits(11, 8), "dmask")
    sampler = bits(62, 58) if generation == 11 else bits(57, 53)
    registers = (
        vector("Data", 40),
        vector("Address", 32),
        RegisterField("Base", bits(52, 48), ("Quad",)),
        RegisterField("Sampler", sampler, ("Quad",)),
    )
    if generation == 11:
        opcode = bits(25, 18)
        dimension = bits(4, 2)
        a16 = 16
        d16 = 17
        tfe = 53
        lwe = 54
        extra_words = bits(0)
        middle = (_plain(7, "unorm"), *_cache(14, 12, dlc=13), _plain(15, "r128"), _plain(a16, "a16"))
    elif generation == 10:
        opcode = bits(24, 18) + bits(0)
        dimension = bits(5, 3)
        a16 = 62
        d16 = 63
        tfe = 16
        lwe = 17
        extra_words = bits(2, 1)
        middle = (_plain(12, "unorm"), *_cache(13, 25, dlc=7), _plain(15, "r128"), _plain(a16, "a16"))
    else:
        early = (channels, _plain(12, "unorm"), *_cache(13, 25, scc=7), _plain(15, "r128|a16"), flag("Tfe", 16))
        early += (_plain(17, "lwe"), _plain(14, "da"), _plain(63, "d16"))
        fields = ImageFields(channels.field + bits(63) + bits(16), Field(()), (32,))
        return Layout("Image", 8, *prefix(26, 0x3C), bits(24, 18) + bits(0), registers, early, image=fields)
    values = (
        channels,
        named("None", dimension, "dim"),
        *middle,
        flag("Tfe", tfe),
        _plain(lwe, "lwe"),
        _plain(d16, "d16"),
    )
    fields = ImageFields(channels.field + bits(d16) + bits(tfe), dimension + bits(a16), (32, *range(64, 160, 8)))
    # Ray tracing has a fixed channel mask, UNORM and R128. Some of its lengths exist only with A16.
    rays = 0xF00 | middle[0].field.mask | 1 << 15
    seeds = (0, rays, rays | 1 << a16)
    modes = tuple(((extra_words, count),) for count in range(1 << extra_words.width))
    return Layout("Image", 8, *prefix(26, 0x3C), opcode, registers, values, seeds, modes, image=fields)


def _image_on_gfx12(sampled: bool) -> Layout:
    tfe = 3 if sampled else 55
    registers: tuple[RegisterField, ...] = (vector("Data", 32), vector("Address", 64), scalar("Base", 49, 41))
    registers += (scalar("Sampler", 63, 55),) if sampled else ()
    values = (
        named("Immediate", bits(25, 22), "dmask"),
        named("None", bits(2, 0), "dim"),
        _plain(13, "unorm"),
        *_CACHE_ON_GFX12,
        _plain(4, "r128"),
        _plain(6, "a16"),
        flag("Tfe", tfe),
        _plain(40, "lwe"),
        _plain(5, "d16"),
    )
    shifts = (64, 72, 80, 88) if sampled else (64, 72, 80, 88, 56)
    fields = ImageFields(bits(25, 22) + bits(5) + bits(tfe), bits(2, 0) + bits(6), shifts)
    top = prefix(26, 0x39 if sampled else 0x34)
    return Layout("Image", 12, *top, bits(21, 14), registers, values, (0, 0xF << 22 | 1 << 4), image=fields)


def _tensor() -> Layout:
    """The image encoding of gfx12, with the parts of a descriptor in the place of the addresses."""
    registers = tuple(scalar("Src", low + 7, low) for low in (64, 72, 80, 88))
    null = null_code(GFX1250)
    seed = bits(63, 56).put(1 | 1 << 22, null)
    modes = (tuple((register.field, null) for register in registers[2:]), ())
    values = (_plain(4, "r128"), *_CACHE_ON_GFX12)
    return Layout("Tensor", 12, *prefix(26, 0x34), bits(21, 14), registers, values, (seed,), modes)


def _export(generation: float) -> Layout:
    registers = tuple(vector("Src", low) for low in (32, 40, 48, 56))
    flags = (_plain(11, "done"), _plain(10, "compr"), _plain(12, "vm"), _plain(13, "row_en"))
    values = (ValueField("ExportTarget", bits(9, 4)), *flags)
    top = prefix(26, 0x3E if generation >= 10 else 0x31)
    # Distinct registers show that COMPR prints each of the first two twice.
    seeds = (0x04030201 << 32,)
    return Layout("Export", 8, *top, Field(()), registers, values, seeds, splits=(0, 1, 2, 3, 10))


def layouts(generation: float) -> list[Layout]:
    segments = [("Flat", 0)] + ([("Scratch", 1), ("Global", 2)] if generation >= 9 else [])
    images = [_image_on_gfx12(False), _image_on_gfx12(True)] if generation >= 12 else [_image_before_gfx12(generation)]
    return [
        _lds(generation),
        *(_flat(generation, encoding, segment) for encoding, segment in segments),
        _buffer(generation, typed=True),
        _buffer(generation, typed=False),
        *([_tensor()] if generation == GFX1250 else images),
        _export(generation),
    ]
