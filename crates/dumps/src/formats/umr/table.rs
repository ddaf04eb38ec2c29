//! umr's table. Its columns changed over the years and differ between chips, so they are taken from the header.

use wavetrap_model::Register::{self, *};
use wavetrap_model::{Family, Slot, Wave};

use crate::scan;

#[derive(Default)]
pub struct Table {
    /// Those after the five of the slot. Empty before the first header.
    columns: Vec<Option<Register>>,
    xcc_column: Option<usize>,
}

/// For rows that were pasted without their header.
#[rustfmt::skip]
const GCN_COLUMNS: [Register; 19] = [
    Status, PcHi, PcLo, InstDw0, InstDw1, ExecHi, ExecLo, HwId, GprAlloc, LdsAlloc, Trapsts, IbSts, TbaHi, TbaLo, TmaHi,
    TmaLo, IbDbg0, M0, Mode,
];
#[rustfmt::skip]
const RDNA_COLUMNS: [Register; 16] = [
    Status, PcHi, PcLo, InstDw0, ExecHi, ExecLo, HwId1, HwId2, GprAlloc, LdsAlloc, Trapsts, IbSts, IbSts2, IbDbg1,
    M0, Mode,
];

impl Table {
    pub fn take_header(&mut self, line: &str) -> Option<()> {
        line.starts_with("SE").then_some(())?;
        let titles: Vec<&str> = line.split_ascii_whitespace().collect();
        let ["SE", "SH" | "SA", _, "SIMD", "WAVE#", ref titles @ ..] = titles[..] else { return None };
        self.columns = titles.iter().map(|title| super::register(title)).collect();
        self.xcc_column = titles.iter().position(|&title| title == "XCC");
        Some(())
    }

    pub fn take_row(&mut self, line: &str) -> Option<Wave> {
        let mut fields = line.split_ascii_whitespace();
        let mut levels = [None; 6];
        for level in &mut levels[1..] {
            // wavetrap's own table has dashes for what is unknown.
            *level =
                fields.next().and_then(|field| if field == "-" { Some(None) } else { field.parse().ok().map(Some) })?;
        }
        if self.columns.is_empty() {
            let words = fields.clone().take_while(|field| scan::word(field.as_bytes()).is_some());
            let columns: &[Register] = match words.count() {
                15 | 16 => &RDNA_COLUMNS,
                18 | 19 => &GCN_COLUMNS,
                _ => return None,
            };
            self.columns = columns.iter().copied().map(Some).collect();
        }
        let mut wave = Wave { torn: line.ends_with("torn"), ..Wave::default() };
        for (position, (field, column)) in fields.zip(&self.columns).enumerate() {
            match (column, scan::word(field.as_bytes())) {
                (Some(register), Some(value)) => wave.registers.set(*register, value),
                _ if self.xcc_column == Some(position) => levels[0] = field.parse().ok(),
                _ => {}
            }
        }
        if self.columns.contains(&Some(HwId1)) {
            wave.registers.family = Family::Gfx1030;
        }
        wave.slot = Slot::from_levels(levels);
        (!wave.registers.is_empty()).then_some(wave)
    }
}
