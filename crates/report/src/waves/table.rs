//! A row for each wave, in the columns of umr's table. Scripts read those by position, so new ones go at the end.

use std::io::{self, Write};

use wavetrap_model::Register::{self, *};
use wavetrap_model::{Family, Slot};
use wavetrap_triage::Triage;

use super::program::Program;
use super::{NO_WAVES, View, family, gprs, register};
use crate::Tone;

#[rustfmt::skip]
fn columns(family: Family) -> &'static [Register] {
    match family {
        Family::Gfx12 => &[
            Status, PcHi, PcLo, InstDw0, ExecHi, ExecLo, HwId1, HwId2, GprAlloc, LdsAlloc, Trapsts, IbSts, IbSts2,
            IbDbg1, M0, Mode, StatePriv, ExcpFlagPriv, ExcpFlagUser, TrapCtrl,
        ],
        _ if family.is_rdna() => &[
            Status, PcHi, PcLo, InstDw0, ExecHi, ExecLo, HwId1, HwId2, GprAlloc, LdsAlloc, Trapsts, IbSts, IbSts2,
            IbDbg1, M0, Mode,
        ],
        _ => &[
            Status, PcHi, PcLo, InstDw0, InstDw1, ExecHi, ExecLo, HwId, GprAlloc, LdsAlloc, Trapsts, IbSts, TbaHi,
            TbaLo, TmaHi, TmaLo, IbDbg0, M0, Mode,
        ],
    }
}

fn title(column: Register, family: Family) -> &'static str {
    match column {
        Status => "WAVE_STATUS",
        GprAlloc => "GPRALLOC",
        LdsAlloc => "LDSALLOC",
        IbSts if family.is_rdna() => "IBSTS1",
        IbSts => "IBSTS",
        IbSts2 => "IBSTS2",
        other => other.name(),
    }
}

pub(super) fn write(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    let waves: Vec<_> = triage.waves().into_iter().map(|index| &triage.snapshot.waves[index]).collect();
    let has_dies = waves.iter().any(|wave| wave.slot.is_some_and(|slot| slot.xcc.is_some()));
    let mut program = Program::new(triage, view);
    let mut heading = None;
    for wave in &waves {
        let family = family(triage.snapshot, wave);
        let places =
            if family.is_rdna() { ["SE", "SA", "WGP", "SIMD", "WAVE#"] } else { ["SE", "SH", "CU", "SIMD", "WAVE#"] };
        if heading.replace(family) != Some(family) {
            let titles: Vec<_> =
                columns(family).iter().map(|&column| format!("{:>8}", title(column, family))).collect();
            let line = format!("{} {}{}", places.join(" "), titles.join(" "), if has_dies { " XCC" } else { "" });
            writeln!(out, "{}", view.style.paint(Tone::Strong, line))?;
        }
        let levels = wave.slot.map(Slot::levels);
        for (level, name) in (1..).zip(places) {
            write!(out, "{:>1$} ", levels.map_or("-".into(), |levels| levels[level].to_string()), name.len())?;
        }
        for &column in columns(family) {
            // From gfx9 the trap addresses are not the wave's, and umr has zeros there.
            let is_filler = matches!(column, TbaHi | TbaLo | TmaHi | TmaLo) && wave.registers.get(HwId).is_some();
            let value = register(wave, column).or(is_filler.then_some(0));
            let text = value.map_or("--------".into(), |value| format!("{value:08x}"));
            write!(out, "{text:>0$} ", title(column, family).len())?;
        }
        if has_dies {
            write!(out, "{:>3} ", levels.map_or(0, |levels| levels[0]))?;
        }
        writeln!(
            out,
            "{}",
            if wave.torn { view.style.paint(Tone::Warning, "torn").to_string() } else { String::new() }
        )?;
        gprs::write(out, wave, family, view)?;
        program.write(out, wave)?;
    }
    if waves.is_empty() { writeln!(out, "{NO_WAVES}") } else { Ok(()) }
}
