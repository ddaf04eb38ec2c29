//! A snapshot in each of its formats.

mod blocks;
mod filter;
mod gprs;
mod json;
mod lanes;
mod page;
mod program;
mod summary;
mod table;

use std::io::{self, Write};

use wavetrap_model::{Family, Register, Snapshot, Wave};
use wavetrap_triage::Triage;

pub use filter::{RegisterFilter, WaveFilter};

use crate::{NumberFormat, Style};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// The verdict, and the waves grouped by PC. With a register filter, those registers as grids of lanes.
    #[default]
    Summary,
    /// A row for each wave, in the columns of umr's table.
    Table,
    /// Every bit field, in the layout of umr's `-O bits` up to 2023.
    Bits,
    /// umr's block layout, which Mesa parses.
    Umr,
    Json,
    /// One page with the verdict, a map of the chip, and each group's code and waves.
    Html,
}

/// What to show of a snapshot, and how. The default is a plain summary of everything.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub format: Format,
    pub style: Style,
    /// A wave is shown if any of these takes it, or if there are none.
    pub waves: Vec<WaveFilter>,
    pub registers: RegisterFilter,
    pub numbers: NumberFormat,
    /// The summary shows every group, and not only the largest.
    pub all_groups: bool,
    /// Shows the whole function or shader, and not only the code round the PC.
    pub full_shader: bool,
    pub no_code: bool,
    /// umr's layouts give the code's words without their text.
    pub raw_words: bool,
    /// umr's layouts say that the code was found from the PC alone, since the ring was not halted.
    pub code_is_guessed: bool,
    /// The block layout adds `Register Bits`.
    pub bit_fields: bool,
    /// Leaves out the findings that the snapshot holds, for a caller that has printed them.
    pub no_findings: bool,
}

/// Fails with [`io::ErrorKind::InvalidInput`], before any output, if the view's filters match nothing.
pub fn write_waves(out: &mut dyn Write, snapshot: &Snapshot, view: &View) -> io::Result<()> {
    let mut triage = Triage::of(snapshot);
    filter::apply(&mut triage, view).map_err(|message| io::Error::new(io::ErrorKind::InvalidInput, message))?;
    match view.format {
        Format::Summary if view.registers.is_selective() => lanes::write(out, &triage, view),
        Format::Summary => summary::write(out, &triage, view),
        Format::Table => table::write(out, &triage, view),
        Format::Bits => blocks::write_bits(out, &triage, view),
        Format::Umr => blocks::write_umr(out, &triage, view),
        Format::Html => page::write(out, &triage, view),
        Format::Json => json::write(out, &triage, view),
    }
}

fn family(snapshot: &Snapshot, wave: &Wave) -> Family {
    snapshot.family().filter(|_| wave.registers.is_empty()).unwrap_or(wave.registers.family)
}

/// A hardware register. Debuggers give the PC and EXEC whole, and not as the hardware's halves.
fn register(wave: &Wave, register: Register) -> Option<u32> {
    wave.registers.get(register).or(match register {
        Register::PcLo => wave.pc.map(|pc| pc.0 as u32),
        Register::PcHi => wave.pc.map(|pc| (pc.0 >> 32) as u32),
        Register::ExecLo => wave.exec.map(|exec| exec.0 as u32),
        Register::ExecHi => wave.exec.map(|exec| (exec.0 >> 32) as u32),
        _ => None,
    })
}

/// Whatever tells the wave from the others, in the user's terms where the source has them.
fn wave_name(snapshot: &Snapshot, wave: &Wave) -> String {
    let part = snapshot.parts.get(wave.part as usize).and_then(|part| part.rank).map(|rank| format!("rank {rank}, "));
    let name = match (wave.workgroup, wave.slot, wave.id) {
        (Some(_), ..) => crate::finding::who(None, wave.workgroup, wave.index, None).trim_start_matches(", ").into(),
        (None, Some(slot), _) => slot.name(family(snapshot, wave)),
        (None, None, Some(id)) => format!("wave_{id}"),
        (None, None, None) => "place unknown".into(),
    };
    part.unwrap_or_default() + &name
}

const NO_WAVES: &str = "No active waves! (or GFXOFF was not disabled)";
const TORN: &str = "torn: the wave changed or ended while it was read, so these values are not to be believed";
