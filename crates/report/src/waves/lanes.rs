//! Chosen registers of chosen waves: a scalar on a line, and a vector register as a grid of its lanes.

use std::io::{self, Write};

use wavetrap_model::{Gprs, LaneMask, Wave};
use wavetrap_triage::{Triage, place};

use super::filter::{Bank, Choice};
use super::{TORN, View, register, wave_name};
use crate::{Tone, clean, write_lanes};

pub(super) fn write(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    for (position, index) in triage.waves().into_iter().enumerate() {
        let wave = &triage.snapshot.waves[index];
        let gap = if position == 0 { "" } else { "\n" };
        let title = format!("{gap}#{index} {}", wave_name(triage.snapshot, wave));
        let place = place(&triage.code.locate(wave));
        writeln!(out, "{}: {}, {}", view.style.paint(Tone::Strong, title), clean(&place), triage.states[index])?;
        if wave.torn {
            writeln!(out, "{TORN}")?;
            continue;
        }
        view.registers.choices().iter().try_for_each(|choice| write_choice(out, wave, choice, view))?;
    }
    Ok(())
}

fn write_choice(out: &mut dyn Write, wave: &Wave, choice: &Choice, view: &View) -> io::Result<()> {
    let mask = |mask: LaneMask| format!("{mask:#x} (lanes {mask})");
    let (name, value) = match choice {
        Choice::Pc => ("pc".into(), wave.pc.map(|pc| pc.to_string())),
        Choice::Exec => ("exec".into(), wave.exec.map(mask)),
        Choice::Vcc => ("vcc".into(), wave.vcc().map(mask)),
        &Choice::Hardware(name) => {
            let describe = |value: u32| {
                let fields = name.fields(wave.registers.family).filter(|field| field.read(value) != 0);
                fields
                    .fold(format!("{value:08x}"), |text, field| format!("{text} {}={}", field.name, field.read(value)))
            };
            (name.name().to_ascii_lowercase(), register(wave, name).map(describe))
        }
        Choice::Numbered(bank, numbers) => {
            let mut is_shown = false;
            if let Some(gprs) = &wave.gprs {
                for number in numbers.clone().step_by(view.numbers.registers()) {
                    is_shown |= write_numbered(out, gprs, wave.exec, *bank, number, view)?;
                }
            }
            if is_shown {
                return Ok(());
            }
            (format!("{}{}", bank.prefix(), numbers.start()), None)
        }
    };
    writeln!(out, "{name} = {}", value.as_deref().unwrap_or("not recorded"))
}

/// Says whether the wave has the register.
fn write_numbered(
    out: &mut dyn Write,
    gprs: &Gprs,
    exec: Option<LaneMask>,
    bank: Bank,
    number: usize,
    view: &View,
) -> io::Result<bool> {
    let vectors = if bank == Bank::Vector { &gprs.vgprs } else { &gprs.agprs };
    let word = |number: usize, lane: usize| match bank {
        Bank::Scalar => gprs.sgprs.get(number).copied(),
        Bank::Trap => gprs.ttmps.get(number).copied().flatten(),
        Bank::Vector | Bank::Accumulator => vectors.lane(number, lane),
    };
    let is_pair = view.numbers.registers() == 2;
    let value = |lane| {
        let high = if is_pair { word(number + 1, lane)? } else { 0 };
        Some(u64::from(high) << 32 | u64::from(word(number, lane)?))
    };
    let name = if is_pair {
        format!("{}[{number}:{}]", bank.prefix(), number + 1)
    } else {
        format!("{}{number}", bank.prefix())
    };
    if matches!(bank, Bank::Scalar | Bank::Trap) {
        let Some(value) = value(0) else { return Ok(false) };
        writeln!(out, "{name} = {}", view.numbers.format(value))?;
    } else {
        let lanes: Vec<Option<u64>> = (0..vectors.lanes.min(64).into()).map(value).collect();
        if lanes.iter().all(Option::is_none) {
            return Ok(false);
        }
        writeln!(out, "{name} =")?;
        write_lanes(out, &lanes, exec.unwrap_or(LaneMask::ALL), view.numbers, view.style)?;
    }
    Ok(true)
}
