//! `umr --waves`, in its three layouts: the table, the old `-O bits`, and today's blocks. gputool prints blocks too.
//!
//! All three end a wave with the same rows of GPRs and code. Bit fields are not read: they follow from the registers.

mod program;
mod queues;
mod table;

use wavetrap_model::Register::{self, *};
use wavetrap_model::{EventKind, Family, Registers, Slot, Wave};

pub use queues::Queues;

use super::{Reader, cells};
use crate::collector::Collector;
use crate::scan::{self, leading_decimal, leading_hex};
use program::Program;
use table::Table;

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Main,
    Fields,
    Sgprs,
    Ttmps,
    TrapAddresses,
    Vgprs,
    Agprs,
}

#[derive(Default)]
pub struct Waves {
    wave: Option<Wave>,
    section: Section,
    table: Table,
    program: Program,
    last_family: Option<Family>,
    is_gputool: bool,
    /// gputool pads no number, so one counts only when a line follows it.
    unconfirmed: Option<(Register, u32)>,
    words: Vec<u32>,
}

impl Reader for Waves {
    fn name(&self) -> &'static str {
        if self.is_gputool { "gputool" } else { "umr" }
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        self.take_gprs(line)
            .or_else(|| self.program.take(line, out))
            .or_else(|| self.take_start(line, out))
            .or_else(|| self.take_registers(line, out))
            .or_else(|| self.take_remark(line, out))
    }

    fn finish(&mut self, out: &mut Collector) {
        self.section = Section::Main;
        let Some(mut wave) = self.wave.take() else { return };
        if let Some((M0, value)) = self.unconfirmed.take() {
            wave.registers.set(M0, value);
        }
        if wave.registers.pc().is_none() {
            return out.note("a wave was cut off before its PC, and is left out");
        }
        let has = |register| wave.registers.get(register).is_some();
        // M0 comes late in every layout. A record without it is cut, so its missing registers prove nothing.
        let is_whole = has(M0) && (has(Trapsts) || has(SchedMode));
        if !is_whole {
            out.note("a wave's record is cut short; what it lacks is shown as unknown");
        }
        let own = guess_family(&wave);
        wave.registers.family =
            self.last_family.filter(|last| !is_whole && last.is_rdna() == own.is_rdna()).unwrap_or(own);
        self.last_family = Some(wave.registers.family);
        out.wave(wave);
    }
}

fn guess_family(wave: &Wave) -> Family {
    let get = |register| wave.registers.get(register);
    let is_in_use = |register| get(register).is_some_and(|value| value != 0);
    match (get(HwId1), get(Trapsts), get(InstDw0)) {
        _ if get(StatePriv).is_some() => Family::Gfx12,
        (Some(_), None, None) if get(IbSts).is_some() => Family::Gfx12,
        // umr's table still has an instruction column on gfx11, which is told by DP_RATE in the top bits of HW_ID1.
        (Some(id), _, Some(_)) if id >> 29 == 0 => Family::Gfx1030,
        (Some(_), ..) => Family::Gfx11,
        _ if [TbaLo, TbaHi, TmaLo, TmaHi].into_iter().any(is_in_use) && !wave.registers.is_torn() => Family::Gfx8,
        _ => wave.registers.family,
    }
}

/// Takes `ixSQ_WAVE_PC_LO`, and the older `pc_lo`, `wave_inst_dw0`, `GPRALLOC` and `IBSTS1`.
fn register(name: &str) -> Option<Register> {
    if let Some(name) = name.strip_prefix("ixSQ_WAVE_").or(name.strip_prefix("SQ_WAVE_")) {
        return Register::from_name(name);
    }
    match name.to_ascii_uppercase().trim_start_matches("WAVE_") {
        "GPRALLOC" => Some(GprAlloc),
        "LDSALLOC" => Some(LdsAlloc),
        "IBSTS" | "IBSTS1" => Some(IbSts),
        "IBSTS2" => Some(IbSts2),
        "HW_ID_LEGACY" => Some(HwId),
        name => Register::from_name(name),
    }
}

impl Waves {
    fn start(&mut self, wave: Wave, out: &mut Collector) {
        self.finish(out);
        self.wave = Some(wave);
        self.is_gputool = false;
    }

    fn take_start(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if line.starts_with("se") || line.starts_with("xcc") {
            let slot = Slot::from_levels(Slot::parse_levels(line.split_ascii_whitespace().next()?.split('.'))?)?;
            let registers = Registers::new(if line.contains("wgp") { Family::Gfx1030 } else { Family::Gfx9 });
            self.start(Wave { slot: Some(slot), registers, ..Wave::default() }, out);
        } else if line.starts_with("Wave SE(") {
            // Its heading gives the indices that were asked for, and not those of the wave.
            self.start(Wave::default(), out);
            self.is_gputool = true;
        } else if line == "Main Registers:" {
            if self.wave.as_ref().is_none_or(|wave| !wave.registers.is_empty()) {
                self.start(Wave::default(), out);
            }
        } else if self.table.take_header(line).is_none() {
            let wave = self.table.take_row(line)?;
            self.start(wave, out);
        }
        Some(())
    }

    fn take_registers(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        // An excerpt can start at the registers.
        if line.starts_with("ixSQ_WAVE_STATUS: ") && self.wave.as_ref().is_none_or(|wave| !wave.registers.is_empty()) {
            self.start(Wave::default(), out);
        }
        let registers = &mut self.wave.as_mut()?.registers;
        if let Some((name, value)) = line.strip_suffix("]:").and_then(|heading| heading.split_once('[')) {
            let value = scan::word(value.as_bytes())?;
            register(name).into_iter().for_each(|register| registers.set(register, value));
            self.section = Section::Fields;
            return Some(());
        }
        if self.is_gputool {
            let (name, value) =
                line.split_once(':').zip(line.rsplit_once(" 0x")).map(|((name, _), (_, value))| (name, value))?;
            (!name.contains(' ') && name.starts_with(char::is_uppercase) && !name.contains("FAULT")).then_some(())?;
            self.unconfirmed.take().into_iter().for_each(|(register, value)| registers.set(register, value));
            if name.starts_with("SQ_WAVE_") {
                self.unconfirmed = Some((register(name)?, leading_hex(value)?.0 as u32));
            }
        } else if self.section == Section::Main {
            line.contains('|').then_some(()).or(line.starts_with("ix").then_some(()))?;
            let mut cells = scan::cells(line).peekable();
            cells.peek()?;
            for (name, value) in cells.filter_map(|(name, value)| Some((name, scan::word(value.as_bytes())?))) {
                register(name).into_iter().for_each(|register| registers.set(register, value));
            }
        } else {
            return (self.section == Section::Fields && line.contains(':') && line.ends_with('|')).then_some(());
        }
        // Only blocks leave the trap addresses out from gfx9.
        if registers.get(TbaLo).is_some() && line.contains("SQ_WAVE_") {
            registers.family = Family::Gfx8;
        }
        Some(())
    }

    /// `>SGPRS[0..3] = { ... }`, or `[0..3] = { ... }` and `[  0] = { ... }` under a label.
    fn take_gprs(&mut self, line: &str) -> Option<()> {
        let wave = self.wave.as_mut()?;
        const LABELS: [(&str, Section); 6] = [
            ("SGPRS", Section::Sgprs),
            ("VGPRS:", Section::Vgprs),
            ("AGPRS:", Section::Agprs),
            ("TTMP", Section::Ttmps),
            ("TBA/TMA", Section::TrapAddresses),
            ("Register Bits:", Section::Fields),
        ];
        let mut row = line;
        if let Some((label, section)) = LABELS.into_iter().find(|(label, _)| line.starts_with(label)) {
            self.section = section;
            row = &line[label.len()..];
            if !row.starts_with('[') {
                return (row.is_empty() || label.ends_with(':') || row == ":").then_some(());
            }
        }
        let Some(row) = row.strip_prefix('[') else {
            return line.trim_start_matches('(').starts_with("t00").then_some(());
        };
        let (first, rest) =
            leading_decimal::<u16>(row.trim_ascii_start()).filter(|&(first, _)| first < cells::MOST_REGISTERS)?;
        let is_range = rest.starts_with("..");
        let values = rest.split_once('{')?.1;
        self.words.clear();
        scan::words(values, &mut self.words);
        let numbered = (usize::from(first)..).zip(self.words.iter().copied());
        match (self.section, is_range) {
            (Section::Ttmps, true) => numbered.for_each(|(number, value)| cells::set_ttmp(wave, number, value)),
            (Section::TrapAddresses, true) => wave.registers.family = Family::Gfx8,
            (_, true) => numbered.for_each(|(number, value)| cells::set_sgpr(wave, number, value)),
            _ if !matches!(self.words.len(), 32 | 64) || !values.ends_with('}') => return None,
            (Section::Agprs, false) => wave.gprs_mut().agprs.set(first, &self.words).then_some(())?,
            (_, false) => wave.gprs_mut().vgprs.set(first, &self.words).then_some(())?,
        }
        Some(())
    }

    fn take_remark(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if line.starts_with("No active waves!") {
            out.simple_event(EventKind::NoWaves, "umr found no active waves");
            return Some(());
        }
        // umr's later warning for a wave that moved while it was read, and wavetrap's.
        let is_warning = line.starts_with("[WARNING]") || line.starts_with("WARNING");
        (line.starts_with("torn: ") || is_warning && line.to_ascii_lowercase().contains("taint")).then_some(())?;
        if !is_warning && self.wave.as_ref().is_none_or(|wave| !wave.registers.is_empty()) {
            self.start(Wave::default(), out);
        }
        self.wave.as_mut()?.torn = true;
        Some(())
    }
}
