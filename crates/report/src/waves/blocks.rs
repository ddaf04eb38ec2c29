//! umr's two layouts with a block for each wave: today's, and the older `-O bits`.
//!
//! Mesa parses today's. It takes a wave to start at `Main Registers` in column 0 and to end at the first empty line,
//! and it needs `ix`, a register's name, a colon, one space and eight hex digits.

use std::io::{self, Write};

use wavetrap_model::Register::{self, *};
use wavetrap_model::{Family, Wave};
use wavetrap_triage::Triage;

use super::program::Program;
use super::{NO_WAVES, TORN, View, family, gprs, register, wave_name};
use crate::{Style, Tone};

pub(super) fn write_umr(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    write_each(out, triage, view, |out, wave, family, program| {
        let name = |register: Register| format!("ixSQ_WAVE_{}", register.name());
        let values: Vec<_> = Register::ALL.iter().filter_map(|&name| Some((name, register(wave, name)?))).collect();
        let cells = values.iter().map(|&(register, value)| (name(register), format!("{value:08x}")));
        write_cells(out, "Main Registers", cells, view.style)?;
        writeln!(out)?;
        if view.bit_fields && !wave.torn {
            write!(out, "\n\nRegister Bits:\n\t")?;
            for &(register, value) in &values {
                let mut fields: Vec<_> = register.fields(family).map(|field| (field.name, field.read(value))).collect();
                if fields.is_empty() {
                    fields.push((register.name(), value));
                }
                let cells = fields.into_iter().map(|(name, value)| (name.into(), format!("{value:08x}")));
                write_cells(out, &format!("{}[{value:08x}]", name(register)), cells, view.style)?;
            }
            writeln!(out)?;
        }
        gprs::write(out, wave, family, view)?;
        program.write(out, wave)
    })
}

pub(super) fn write_bits(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    const MAIN: [Register; 13] =
        [PcHi, PcLo, InstDw0, InstDw1, ExecHi, ExecLo, TbaHi, TbaLo, TmaHi, TmaLo, M0, IbDbg0, IbDbg1];
    write_each(out, triage, view, |out, wave, family, program| {
        let main =
            MAIN.into_iter().filter_map(|name| Some((old_name(name.name()), format!("{:08x}", register(wave, name)?))));
        write_cells(out, "Main Registers", main, view.style)?;
        let (early, late): (Vec<_>, Vec<_>) =
            wave.registers.iter().filter(|(name, _)| !MAIN.contains(name)).partition(|&(name, _)| name <= GprAlloc);
        let write_fields = |out: &mut dyn Write, (register, value): (Register, u32)| {
            let title = if register == Status { "Wave_Status" } else { register.name() };
            let fields = register.fields(family).filter(|_| !wave.torn);
            let cells = fields.map(|field| (old_name(field.name), format!("{:8}", field.read(value))));
            write_cells(out, &format!("{title}[{value:08x}]"), cells, view.style)
        };
        early.into_iter().try_for_each(|register| write_fields(out, register))?;
        gprs::write(out, wave, family, view)?;
        program.write(out, wave)?;
        late.into_iter().try_for_each(|register| write_fields(out, register))
    })
}

fn old_name(name: &str) -> String {
    match name {
        "USER_PRIO" => "wave_prio".into(),
        "INST_DW0" | "INST_DW1" => format!("wave_{}", name.to_ascii_lowercase()),
        _ => name.to_ascii_lowercase(),
    }
}

fn write_each(
    out: &mut dyn Write,
    triage: &Triage,
    view: &View,
    write_block: impl Fn(&mut dyn Write, &Wave, Family, &mut Program) -> io::Result<()>,
) -> io::Result<()> {
    let mut program = Program::new(triage, view);
    let waves = triage.waves();
    for &index in &waves {
        let wave = &triage.snapshot.waves[index];
        let family = family(triage.snapshot, wave);
        let name = wave.slot.map_or_else(|| wave_name(triage.snapshot, wave), |slot| slot.name(family));
        writeln!(out, "\n{:-<54}\n{}", "", view.style.paint(Tone::Strong, name))?;
        if wave.torn {
            writeln!(out, "{}", view.style.paint(Tone::Warning, TORN))?;
        }
        write_block(out, wave, family, &mut program)?;
    }
    if waves.is_empty() { writeln!(out, "{NO_WAVES}") } else { Ok(()) }
}

fn write_cells(
    out: &mut dyn Write,
    title: &str,
    cells: impl Iterator<Item = (String, String)>,
    style: Style,
) -> io::Result<()> {
    write!(out, "\n\n{title}:")?;
    for (column, (name, value)) in cells.enumerate() {
        let start = if column % 4 == 0 { "\n\t" } else { "" };
        write!(out, "{start}{name:>20}: {} | ", style.paint(Tone::Value, value))?;
    }
    writeln!(out)
}
