//! A wave's general-purpose registers in umr's rows, which its three layouts share.

use std::io::{self, Write};

use wavetrap_model::Register::{TbaHi, TbaLo, TmaHi, TmaLo};
use wavetrap_model::{Family, Gprs, LaneMask, VectorRegisters, Wave};

use super::filter::Bank;
use super::{Format, View};
use crate::{NumberFormat, Tone};

pub(super) fn write(out: &mut dyn Write, wave: &Wave, family: Family, view: &View) -> io::Result<()> {
    let Some(gprs) = wave.gprs.as_deref().filter(|_| !wave.torn) else { return Ok(()) };
    let Gprs { sgprs, ttmps, vgprs, agprs, .. } = gprs;
    write_scalars(out, "SGPRS", Bank::Scalar, &sgprs.iter().copied().map(Some).collect::<Vec<_>>(), view)?;
    let trap_addresses = [TbaLo, TbaHi, TmaLo, TmaHi].map(|name| wave.registers.get(name));
    if family.nearest_target().has_trap_addresses_in_ttmps() && !ttmps.is_empty() {
        write_scalars(out, "TBA/TMA", Bank::Trap, &trap_addresses, view)?;
    }
    write_scalars(out, "TTMP", Bank::Trap, ttmps, view)?;
    let exec = wave.exec.unwrap_or(LaneMask::ALL);
    write_vectors(out, "VGPRS:", Bank::Vector, vgprs, exec, view)?;
    write_vectors(out, "AGPRS:", Bank::Accumulator, agprs, exec, view)
}

/// These rows have a column for each register, so a format for pairs does not fit them.
fn cell(value: Option<u32>, view: &View) -> String {
    let format = if view.numbers.registers() == 1 { view.numbers } else { NumberFormat::Hex };
    value.map_or("--------".into(), |value| format.format(value.into()))
}

fn write_scalars(out: &mut dyn Write, label: &str, bank: Bank, values: &[Option<u32>], view: &View) -> io::Result<()> {
    let is_wanted = |(first, row): &(usize, &[Option<u32>])| {
        (*first..).zip(*row).any(|(number, value)| value.is_some() && view.registers.takes(bank, number))
    };
    for (position, (first, row)) in (0..).step_by(4).zip(values.chunks(4)).filter(is_wanted).enumerate() {
        let last = first + row.len() - 1;
        match view.format {
            Format::Bits if position == 0 => write!(out, "\n{label}:\n\t[{first:4}..{last:4}]")?,
            Format::Bits => write!(out, "\t[{first:4}..{last:4}]")?,
            _ => write!(out, ">{label}[{first}..{last}]")?,
        }
        let cells: Vec<_> =
            row.iter().map(|&value| view.style.paint(Tone::Value, cell(value, view)).to_string()).collect();
        writeln!(out, " = {{ {} }}", cells.join(", "))?;
    }
    Ok(())
}

fn write_vectors(
    out: &mut dyn Write,
    label: &str,
    bank: Bank,
    registers: &VectorRegisters,
    exec: LaneMask,
    view: &View,
) -> io::Result<()> {
    let row = |(number, words): (usize, &[u32])| {
        let known = |(lane, &word): (usize, &u32)| Some(word).filter(|_| !registers.missing_lanes.contains(lane));
        (number, words.iter().enumerate().map(|lane| cell(known(lane), view)).collect::<Vec<_>>())
    };
    let rows: Vec<_> = registers.iter().filter(|&(number, _)| view.registers.takes(bank, number)).map(row).collect();
    let width = rows.iter().flat_map(|(_, cells)| cells).map(String::len).fold(8, usize::max);
    for (position, (number, cells)) in rows.iter().enumerate() {
        if position % 16 == 0 {
            write!(out, "{}{:13}", if position == 0 { "\n" } else { "" }, if position == 0 { label } else { "" })?;
            for lane in 0..cells.len() {
                let name = if exec.contains(lane) { format!("t{lane:02}") } else { format!("(t{lane:02})") };
                write!(out, " {name:width$}")?;
            }
            writeln!(out)?;
        }
        write!(out, "    [{number:3}] = {{")?;
        for (lane, text) in cells.iter().enumerate() {
            write!(
                out,
                " {:width$}",
                view.style.paint(if exec.contains(lane) { Tone::Value } else { Tone::Faint }, text)
            )?;
        }
        writeln!(out, " }}")?;
    }
    Ok(())
}
