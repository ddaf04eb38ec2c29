"""The descriptor of a tensor copy, which Triton's launcher makes on the host for gfx1250."""

from typing import Any

# The first bit of each field. Axes count from the contiguous one, which has no stride.
IS_VALID, ADDRESS, KIND = 0, 64, 126
ELEMENT_SIZE, IS_PADDED, PAD_INTERVAL, PAD_AMOUNT = 144, 148, 150, 153
TENSOR_SIZES = (176, 208, 384, 416, 560)
TILE_SIZES = (240, 256, 272, 496, 592)
STRIDES = (288, 336, 448, 512)


def share_of_one_wave(block: list[int], waves: int) -> list[int]:
    """The waves halve a block among them, along its outermost axes first."""
    if len(block) == 1:
        return [-(-block[0] // waves)]
    shares = []
    for size in block:
        parts = min(waves, 1 << size.bit_length() - 1)
        waves //= parts
        shares.append(-(-size // parts))
    return shares


def descriptor_words(address: int, shape: list[int], strides: list[int], tile: dict[str, Any], waves: int) -> list[int]:
    """`tile` is the compiler's entry in `tensordesc_meta`. The kernel fills in the address in LDS."""
    element = tile["elem_bits"] // 8
    fields = {IS_VALID: 1, ADDRESS: address, KIND: 2, ELEMENT_SIZE: element.bit_length() - 1}
    for pair in tile.get("interval_padding_pairs", []):
        interval, amount = (count * element // 4 for count in pair)
        if interval and amount:
            fields |= {IS_PADDED: 1, PAD_INTERVAL: interval.bit_length() - 2, PAD_AMOUNT: amount - 1}
    fields |= zip(TENSOR_SIZES, reversed(shape), strict=False)
    fields |= zip(TILE_SIZES, reversed(share_of_one_wave(list(tile["block_size"]), waves)), strict=False)
    fields |= zip(STRIDES, (stride % (1 << 48) for stride in reversed(strides[:-1])), strict=False)
    bits = sum(int(value) << first for first, value in fields.items())
    return [bits >> 32 * index & 0xFFFFFFFF for index in range(12 if len(shape) <= 2 else 20)]
