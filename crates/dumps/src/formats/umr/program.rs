//! umr's disassembly: `pgm[6@0x800000200900 + 0xdc  ] = 0xc40008cf  exp pos0 ...`, and in 2018 `pgm[4@100040a20] =
//! 7e021101`.

use wavetrap_model::{Address, Shader, Word};

use crate::collector::{Collector, Listed};
use crate::scan::{self, after, decimal_after, hex_after, leading_decimal, leading_hex};

#[derive(Default)]
pub struct Program {
    /// The shader that `Shader registers:` belong to.
    shader: Option<usize>,
    is_open: bool,
}

/// `6@0x800000200900`.
fn vm_address(text: &str) -> Option<(u8, u64, &str)> {
    let (vmid, rest) = leading_decimal::<u32>(text)?;
    let (address, rest) = leading_hex(rest.strip_prefix('@')?)?;
    Some((vmid as u8, address, rest))
}

impl Program {
    pub fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if let Some(rest) = line.trim_start_matches(['*', ' ', '\t']).strip_prefix("pgm[") {
            self.is_open = true;
            return take_word(rest, out);
        }
        if line.starts_with("PGM_MEM") {
            let found = after(line, "found shader at").and_then(vm_address).filter(|_| line.contains("bytes)"));
            let shader = |(vmid, address, rest)| {
                let size = decimal_after(rest, "of").unwrap_or(0);
                out.shader(Shader { vmid: Some(vmid), address: Address(address), size, ..Shader::default() })
            };
            self.shader = found.map(shader);
            self.is_open = true;
            // Later versions start the code on this line when the shader has no registers.
            line.split_once("pgm[").and_then(|(_, rest)| take_word(rest, out));
            return Some(());
        }
        self.is_open.then_some(())?;
        if line == "End of disassembly." || line.ends_with("Shader registers:") {
            self.is_open = line.ends_with(':');
            return Some(());
        }
        if line.contains("] == 0x") {
            // A bit field of the register above.
            return Some(());
        }
        // `gfx1201.regCOMPUTE_PGM_RSRC1(0@0x7a0944aa4540) == 0xe00f0000`
        let index = self.shader?;
        let (block, name) = line.split_once('(')?.0.rsplit_once('.')?;
        let value = Word(hex_after(line, ") ==")? as u32);
        // The block is named for its GC version, which is the processor's name from gfx10 on.
        out.target(scan::processor(block).filter(|name| name.len() == 7));
        let name = name.trim_start_matches("reg").trim_start_matches("mm");
        let registers = &mut out.snapshot.shaders[index].registers;
        if registers.len() < 256 && !registers.iter().any(|(known, _)| known == name) {
            registers.push((name.into(), value));
        }
        Some(())
    }
}

fn take_word(text: &str, out: &mut Collector) -> Option<()> {
    let (vmid, base, rest) = vm_address(text)?;
    let (offset, rest) = rest.split_once(']')?;
    let address = base.wrapping_add(hex_after(offset, "+").unwrap_or(0));
    let (word, text) = after(rest, "=")?.trim_start_matches("0x").split_at_checked(8)?;
    out.code(Some(vmid), address, &[scan::word(word.as_bytes())?]);
    let text = text.trim_ascii();
    if text.starts_with(|c: char| c.is_ascii_lowercase()) {
        out.instruction(Listed { address, text, ..Listed::default() });
    }
    Some(())
}
