//! The code round a wave's PC in umr's `pgm[...]` lines, a word to a line.

use std::collections::HashMap;
use std::io::{self, Write};

use wavetrap_model::{Address, Wave};
use wavetrap_triage::{Reach, Triage};

use super::{Format, View};
use crate::{Tone, clean};

/// Remembers what it has rendered, since thousands of waves share a few PCs.
pub(super) struct Program<'a> {
    triage: &'a Triage<'a>,
    view: &'a View,
    rendered: HashMap<(u32, Option<u8>, Option<Address>), Vec<u8>>,
}

impl<'a> Program<'a> {
    pub fn new(triage: &'a Triage<'a>, view: &'a View) -> Program<'a> {
        Program { triage, view, rendered: HashMap::new() }
    }

    pub fn write(&mut self, out: &mut dyn Write, wave: &Wave) -> io::Result<()> {
        // As in umr: a running wave has left the code that was read for it.
        if self.view.no_code || wave.torn || wave.halted == Some(false) && wave.gprs.is_none() {
            return Ok(());
        }
        let key = (wave.part, wave.vmid, wave.pc);
        if !self.rendered.contains_key(&key) {
            let mut text = Vec::new();
            self.render(&mut text, wave)?;
            self.rendered.insert(key, text);
        }
        out.write_all(&self.rendered[&key])
    }

    fn render(&self, out: &mut dyn Write, wave: &Wave) -> io::Result<()> {
        let Program { triage, view, .. } = self;
        let lines = triage.code.around(wave, if view.full_shader { Reach::WHOLE } else { Reach::of(8) });
        // One line alone is the instruction registers over again.
        let [first, _, ..] = &lines[..] else { return Ok(()) };
        let shader = triage.code.shader_of(wave);
        let vmid = wave.vmid.unwrap_or(0);
        if view.format != Format::Table {
            write!(out, "\n\nPGM_MEM{}:", if view.code_is_guessed { " (guess based on PC)" } else { "" })?;
            if let Some(shader) = shader {
                let vmid = shader.vmid.unwrap_or(vmid);
                write!(out, " (found shader at: {vmid}@{} of {} bytes)", shader.address, shader.size)?;
            }
            writeln!(out)?;
        }
        let base = shader.map_or(first.address, |shader| shader.address.min(first.address));
        for line in &lines {
            let is_pc = Some(line.address) == wave.pc;
            let text = line.text.as_deref().filter(|_| !view.raw_words).map_or("...".into(), clean);
            for index in 0..line.words.len().max(1) {
                let offset = line.address.0.wrapping_sub(base.0) + 4 * index as u64;
                let word = line.words.get(index).map_or("----------".into(), |word| format!("{word:#010x}"));
                let mark = if is_pc && index == 0 { '*' } else { ' ' };
                let text = if index == 0 { format!("\t{text}") } else { ";;".into() };
                let text = view.style.paint(if is_pc { Tone::Warning } else { Tone::Plain }, text);
                writeln!(out, " {mark}  pgm[{vmid}@{base} + 0x{offset:<4x}] = {word}\t{text}")?;
            }
        }
        writeln!(out, "End of disassembly.")
    }
}
