//! Register values as text, and one vector register as a grid of lanes.

use std::io::{self, Write};
use std::str::FromStr;

use half::{bf16, f16};
use wavetrap_model::LaneMask;

use crate::{Style, Tone};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NumberFormat {
    #[default]
    Hex,
    Int,
    Uint,
    Float,
    /// Both halves of a register, the low one first.
    F16,
    Bf16,
    /// These read a pair of registers.
    Hex64,
    Int64,
    Uint64,
    Double,
}

impl FromStr for NumberFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<NumberFormat, String> {
        Ok(match name {
            "hex" | "x" => NumberFormat::Hex,
            "int" | "integer" | "i32" | "d" => NumberFormat::Int,
            "uint" | "u32" | "u" => NumberFormat::Uint,
            "float" | "f32" | "f" => NumberFormat::Float,
            "f16" => NumberFormat::F16,
            "bf16" => NumberFormat::Bf16,
            "hex64" => NumberFormat::Hex64,
            "i64" => NumberFormat::Int64,
            "u64" => NumberFormat::Uint64,
            "f64" | "double" => NumberFormat::Double,
            _ => return Err("use hex, int, uint, float, f16, bf16, or for pairs hex64, i64, u64 or f64".into()),
        })
    }
}

impl NumberFormat {
    /// How many registers make one value.
    pub fn registers(self) -> usize {
        use NumberFormat::*;
        if matches!(self, Hex64 | Int64 | Uint64 | Double) { 2 } else { 1 }
    }

    /// Floats have the fewest digits that give the same bits back.
    pub fn format(self, bits: u64) -> String {
        let word = bits as u32;
        let low = bits as u16;
        let high = (bits >> 16) as u16;
        match self {
            NumberFormat::Hex => format!("{word:08x}"),
            NumberFormat::Int => (word as i32).to_string(),
            NumberFormat::Uint => word.to_string(),
            NumberFormat::Float => format!("{:?}", f32::from_bits(word)),
            NumberFormat::F16 => format!("{:?}|{:?}", f16::from_bits(low).to_f32(), f16::from_bits(high).to_f32()),
            NumberFormat::Bf16 => format!("{:?}|{:?}", bf16::from_bits(low).to_f32(), bf16::from_bits(high).to_f32()),
            NumberFormat::Hex64 => format!("{bits:016x}"),
            NumberFormat::Int64 => (bits as i64).to_string(),
            NumberFormat::Uint64 => bits.to_string(),
            NumberFormat::Double => format!("{:?}", f64::from_bits(bits)),
        }
    }
}

/// Writes one value a lane, eight to a row (four if they are wide), each row led by its first lane.
///
/// A lane outside `exec` shows as `x`s, and one whose value is unknown as `?`.
pub fn write_lanes(
    out: &mut dyn Write,
    lanes: &[Option<u64>],
    exec: LaneMask,
    format: NumberFormat,
    style: Style,
) -> io::Result<()> {
    let cell = |(lane, value): (usize, &Option<u64>)| {
        exec.contains(lane).then(|| value.map_or("?".into(), |value| format.format(value)))
    };
    let cells: Vec<Option<String>> = lanes.iter().enumerate().map(cell).collect();
    let width = cells.iter().flatten().map(String::len).fold(8 * format.registers(), usize::max);
    let columns = if width < 16 { 8 } else { 4 };
    for (row, cells) in cells.chunks(columns).enumerate() {
        write!(out, "  {:>2}:", style.paint(Tone::Margin, row * columns))?;
        for cell in cells {
            match cell {
                Some(text) => write!(out, " {text:>width$}")?,
                None => write!(out, " {}", style.paint(Tone::Faint, "x".repeat(width)))?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
