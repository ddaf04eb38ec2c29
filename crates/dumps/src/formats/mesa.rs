//! The annotated shaders in RADV's `pipeline.log` and radeonsi's dumps, where each wave stands under its instruction:
//!
//! ```text
//! s_waitcnt vmcnt(0)    ; bf8c0f70 [PC=0x800000200a48, off=72, size=4]
//!           ^ SE0 SH0 CU0 SIMD0 WAVE0  EXEC=ffffffffffffffff  INST32=BF8C0F70
//! ```

use wavetrap_model::{Address, LaneMask, Slot, Wave};

use super::Reader;
use crate::collector::{Collector, Listed};
use crate::scan::{self, after, hex_after, leading_hex};

#[derive(Default)]
pub struct AnnotatedShader {
    pc: Option<u64>,
}

impl Reader for AnnotatedShader {
    fn name(&self) -> &'static str {
        "Mesa"
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if let Some((instruction, place)) =
            (line.ends_with(']') && line.starts_with(char::is_lowercase)).then(|| line.rsplit_once("[PC=")).flatten()
        {
            let address = leading_hex(place)?.0;
            let (text, encoding) = instruction.split_once(';').unwrap_or((instruction, ""));
            let mut words = Vec::new();
            scan::words(encoding, &mut words);
            out.code(None, address, &words);
            out.instruction(Listed { address, text, ..Listed::default() });
            self.pc = Some(address);
            return Some(());
        }
        let marked = line.strip_prefix("^ ");
        let fields = Some(marked.unwrap_or(line)).filter(|fields| fields.starts_with("SE"))?;
        let slot = Slot::from_levels(Slot::parse_levels(fields.split_ascii_whitespace().take(5))?)?;
        let exec = leading_hex(after(fields, "EXEC")?).filter(|(_, rest)| !rest.is_empty())?.0;
        let pc = if marked.is_some() { self.pc? } else { hex_after(fields, " PC")? };
        // The PC ends the line and is not padded. All shaders lie in one region, so a much smaller one was cut.
        (self.pc.is_none_or(|last| pc > last >> 4)).then_some(())?;
        let mut words = Vec::new();
        scan::words(scan::between(fields, "INST=", "PC=").unwrap_or_default(), &mut words);
        if words.iter().any(|&word| word != 0) {
            out.code(None, pc, &words);
        }
        out.wave(Wave { slot: Some(slot), pc: Some(Address(pc)), exec: Some(LaneMask(exec)), ..Wave::default() });
        Some(())
    }
}
