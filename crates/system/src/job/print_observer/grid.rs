//! A value across a wave, in the layout of gem5's `MAGIC_PRINT_WF` instructions.
//!
//! Rows run from lane 0 upwards and start with the wave's number, so that `grep DB007` finds one wave's. They hold
//! eight values, or four of 64 bits, padded with zeros. Two empty lines follow.

use std::io::{self, Write};

use wavetrap_report::{NumberFormat, Style, Tone};

pub(super) struct Grid<'a> {
    /// Work-groups count with x fastest, and the waves inside them in order.
    pub wave_number: u64,
    /// `None` where the kernel has no such register.
    pub values: &'a [Option<u64>],
    pub active_lanes: u64,
    pub format: NumberFormat,
}

impl Grid<'_> {
    /// `what` is the instruction or the source line, and `who` the wave.
    pub fn write(&self, out: &mut dyn Write, what: &str, who: &str, style: Style) -> io::Result<()> {
        let width = 8 * self.format.registers();
        let columns = 8 / self.format.registers();
        let cell = |(lane, value): (usize, &Option<u64>)| match value {
            _ if self.active_lanes >> lane & 1 == 0 => style.paint(Tone::Faint, "x".repeat(width)).to_string(),
            Some(bits) => padded(self.format, *bits, width),
            None => "?".repeat(width),
        };
        let cells: Vec<_> = self.values.iter().enumerate().map(cell).collect();
        let label = style.paint(Tone::Margin, format!("DB{:03}:", self.wave_number));
        writeln!(out, "krl_prt ({what}) at {who}")?;
        cells.chunks(columns).try_for_each(|row| writeln!(out, "{label} {}", row.join(" ")))?;
        writeln!(out, "\n")
    }
}

fn padded(format: NumberFormat, bits: u64, width: usize) -> String {
    let single = f32::from_bits(bits as u32);
    let double = f64::from_bits(bits);
    // Six decimals, as in gem5, unless they would hide the value.
    let exact =
        |text: String, is_same: &dyn Fn(&str) -> bool| (text.len() <= 2 * width && is_same(&text)).then_some(text);
    let text = match format {
        NumberFormat::Int => Some(format!("{:0width$}", bits as i32)),
        NumberFormat::Int64 => Some(format!("{:0width$}", bits as i64)),
        NumberFormat::Uint => Some(format!("{:0width$}", bits as u32)),
        NumberFormat::Uint64 => Some(format!("{bits:0width$}")),
        NumberFormat::Float if single.is_finite() => exact(format!("{single:.6}"), &|text| text.parse() == Ok(single)),
        NumberFormat::Double if double.is_finite() => exact(format!("{double:.6}"), &|text| text.parse() == Ok(double)),
        _ => None,
    };
    format!("{:>width$}", text.unwrap_or_else(|| format.format(bits)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_has_six_decimals_unless_it_needs_others() {
        let cells =
            [1.5, -0.1, 1.0 / 3.0, 1e-9, 3e38, f32::NAN].map(|it| padded(NumberFormat::Float, it.to_bits().into(), 8));
        assert_eq!(cells, ["1.500000", "-0.100000", "0.33333334", "    1e-9", "    3e38", "     NaN"]);
    }
}
