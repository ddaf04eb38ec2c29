"""The chips that are probed. Every other target shares one of these tables (crates/isa/src/target.rs)."""

from dataclasses import dataclass

# gfx1250 keeps most of gfx12's encodings, and has only wave32.
GFX1250 = 12.5


@dataclass(frozen=True)
class Table:
    chip: str
    generation: float
    lanes: int
    # A table that differs only in which opcodes exist and in how wide their registers are.
    relative: "Table | None" = None

    @property
    def features(self) -> str:
        wave_size = [f"+wavefrontsize{self.lanes}"] if self.generation >= 10 else []
        return ",".join(wave_size + (["+real-true16"] if self.generation >= 11 else []))


# Chip, generation and relative.
_CHIPS: list[tuple[str, float, str | None]] = [
    ("gfx803", 8, None),
    ("gfx810", 8, "gfx803"),
    ("gfx900", 9, None),
    ("gfx904", 9, "gfx900"),
    ("gfx9-generic", 9, "gfx900"),
    ("gfx906", 9, "gfx904"),
    ("gfx908", 9, None),
    ("gfx90a", 9, None),
    ("gfx942", 9, None),
    ("gfx9-4-generic", 9, "gfx942"),
    ("gfx950", 9, None),
    ("gfx1010", 10, None),
    ("gfx1011", 10, "gfx1010"),
    ("gfx1013", 10, "gfx1010"),
    ("gfx1030", 10, None),
    ("gfx1100", 11, None),
    ("gfx1151", 11, None),
    ("gfx1201", 12, None),
    ("gfx1250", GFX1250, None),
    ("gfx1251", GFX1250, None),
]


def tables() -> list[Table]:
    """One table for each chip and wave size, with relatives first."""
    found: dict[tuple[str | None, int], Table] = {}
    for chip, generation, relative in _CHIPS:
        for lanes in (32,) if generation == GFX1250 else (32, 64) if generation >= 10 else (64,):
            nearest = found.get((relative, lanes)) or found.get((chip, 32))
            found[chip, lanes] = Table(chip, generation, lanes, nearest)
    return list(found.values())
