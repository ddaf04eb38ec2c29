"""Probes every opcode of every table."""

from dataclasses import dataclass

from . import memory_layouts, scalar_layouts, symbols, vector_layouts
from .chips import Table, tables
from .forms import Prober
from .layout import Layout
from .listing import ProbeError
from .llvm import Disassembler
from .model import Row


@dataclass(frozen=True)
class Survey:
    table: Table
    llvm: Disassembler
    # In the order in which a decoder must try them.
    layouts: list[Layout]
    rows: dict[tuple[Layout, int], list[Row]]
    symbols: symbols.Symbols


def _layouts(generation: float) -> list[Layout]:
    return [layout for unit in (scalar_layouts, vector_layouts, memory_layouts) for layout in unit.layouts(generation)]


def _survey(table: Table, relative: Survey | None) -> Survey:
    llvm = Disassembler(table.chip, table.features)
    prober = Prober(llvm)
    layouts = relative.layouts if relative else _layouts(table.generation)
    rows = {}
    for index, layout in enumerate(layouts):
        # Some opcodes of one encoding are the prefixes of others.
        rivals = [other for other in layouts[:index] if not other.mask & ~(layout.mask | layout.opcode.mask)]
        for number in range(1 << layout.opcode.width):
            word = layout.opcode.put(layout.match, number)
            if any(word & other.mask == other.match for other in rivals):
                continue
            found = relative.rows.get((layout, number), []) if relative else []
            samples = [layout.opcode.put(row.form.sample, number) for row in found]
            samples += [sample | layout.image.data_selector.mask for sample in samples] if layout.image else []
            if not found or any(relative and relative.llvm(sample) != llvm(sample) for sample in samples):
                try:
                    found = prober.rows(layout, number)
                except ProbeError as error:
                    raise SystemExit(f"{table.chip}: {error}") from error
            if found:
                rows[layout, number] = found
    return Survey(table, llvm, layouts, rows, symbols.probe(llvm, table.generation, rows))


def survey_all() -> list[Survey]:
    done: dict[Table | None, Survey] = {}
    for table in tables():
        done[table] = _survey(table, done.get(table.relative))
    return list(done.values())
