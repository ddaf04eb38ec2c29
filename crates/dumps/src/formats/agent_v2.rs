//! The ROCr debug agent from ROCm 3.5 (`librocm-debug-agent.so.2`): a heading, registers, LDS and code for each wave.

use std::collections::HashMap;

use wavetrap_model::{Address, CodeBytes, Dispatch, DispatchArguments, Family, Register, State, Wave};

use super::gdb_listing::Listing;
use super::{Reader, cells};
use crate::collector::Collector;
use crate::scan::{self, after, hex_after, leading_decimal, leading_hex};

#[derive(Default)]
pub struct Agent {
    wave: Option<Wave>,
    /// The heading so far, if it was wrapped before its end.
    heading: String,
    listing: Listing,
    code_object: String,
    lanes: Vec<u32>,
    /// The wave's kernel arguments, from where their heading has come.
    arguments: Option<CodeBytes>,
    /// By the address of their arguments.
    dispatches: HashMap<Address, u32>,
}

/// No kernel's arguments are longer.
const MOST_ARGUMENT_BYTES: usize = 1 << 16;

impl Reader for Agent {
    fn name(&self) -> &'static str {
        "ROCr debug agent"
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if let Some((id, pc)) = heading(line) {
            self.finish(out);
            self.wave = Some(Wave { id: Some(id), pc: Some(Address(pc)), ..Wave::default() });
            return self.take_heading(line);
        }
        if let Some(rest) =
            line.strip_prefix("Disassembly").filter(|rest| *rest == ":" || rest.starts_with(" for function "))
        {
            self.heading.clear();
            self.listing = Listing::open(after(rest, "for function").map(|name| name.trim_end_matches(':')));
            return Some(());
        }
        self.take_registers(line).or_else(|| self.take_code(line, out)).inspect(|()| self.heading.clear()).or_else(
            || {
                let may_go_on = (1..1 << 16).contains(&self.heading.len()) && line.contains(['<', '>', '(', ')', ',']);
                may_go_on.then(|| self.take_heading(line))?
            },
        )
    }

    fn finish(&mut self, out: &mut Collector) {
        self.listing = Listing::default();
        self.heading.clear();
        let arguments = self.arguments.take().filter(|segment| !segment.bytes.is_empty());
        let Some(mut wave) = self.wave.take() else { return };
        let gprs = wave.gprs.as_deref();
        wave.wave_size = gprs.map(|gprs| gprs.vgprs.lanes).filter(|&lanes| lanes > 0).or(wave.wave_size);
        wave.registers.family = if wave.registers.get(Register::StatePriv).is_some() {
            Family::Gfx12
        } else if wave.wave_size == Some(32) || gprs.is_some_and(|gprs| gprs.sgprs.len() == 106) {
            Family::Gfx1030
        } else if gprs.is_some_and(|gprs| !gprs.agprs.is_empty()) {
            Family::Gfx90a
        } else {
            Family::Gfx9
        };
        if let Some(segment) = arguments {
            let kernel = wave.kernel.clone().unwrap_or_default();
            wave.dispatch = Some(*self.dispatches.entry(segment.address).or_insert_with(|| {
                let arguments = DispatchArguments { segment: Some(segment), ..DispatchArguments::default() };
                out.dispatch(Dispatch { kernel, ..Dispatch::default() }, arguments)
            }));
        }
        out.wave(wave);
    }
}

/// `wave_4: pc=0x774e08c0ce80 (...`. Without the text after it, the PC may have been cut.
fn heading(line: &str) -> Option<(u32, u64)> {
    let (id, rest) = leading_decimal(line.strip_prefix("wave_")?)?;
    let (pc, rest) = leading_hex(rest.strip_prefix(": pc=")?)?;
    (!rest.is_empty()).then_some((id, pc))
}

impl Agent {
    fn take_heading(&mut self, line: &str) -> Option<()> {
        let wave = self.wave.as_mut()?;
        self.heading.extend([line, " "]);
        let reason = after(line, "(stopped, reason");
        if reason.is_some() || line.ends_with("(running)") {
            let name =
                after(&self.heading, "kernel_code_entry").and_then(|rest| rest.split_once('<')?.1.rsplit_once('>'));
            wave.kernel = name.map(|(name, _)| name.into());
            wave.halted = Some(reason.is_some());
            wave.state = reason.and_then(|reasons| reasons.strip_suffix(')')?.split('|').map(state).min());
            self.heading.clear();
        }
        Some(())
    }

    fn take_registers(&mut self, line: &str) -> Option<()> {
        let wave = self.wave.as_mut()?;
        let (name, rest) = line.split_once(':')?;
        if rest.is_empty() && name.starts_with("Global memory (kernarg") {
            self.arguments = Some(CodeBytes::default());
            return Some(());
        } else if rest.is_empty() {
            return (name.ends_with(" registers") || name.starts_with("Local memory content")).then_some(());
        }
        self.lanes.clear();
        if let Some((segment, (address, ""))) =
            self.arguments.as_mut().zip(leading_hex(name).filter(|_| name.starts_with("0x")))
        {
            scan::words(rest, &mut self.lanes);
            if segment.bytes.is_empty() {
                segment.address = Address(address);
            }
            let is_next = segment.address.plus(segment.bytes.len() as u64).0 == address;
            let is_wanted = is_next && !self.lanes.is_empty() && segment.bytes.len() < MOST_ARGUMENT_BYTES;
            return is_wanted.then(|| segment.bytes.extend(self.lanes.iter().flat_map(|word| word.to_le_bytes())));
        }
        if rest.trim_ascii_start().starts_with("[0]") {
            scan::words(rest, &mut self.lanes);
            return cells::set_vector(wave, name, &self.lanes);
        }
        if let Some(offset) = name.strip_prefix("0x").filter(|offset| offset.len() <= 5) {
            scan::words(rest, &mut self.lanes);
            let lds = &mut wave.gprs_mut().lds;
            return (leading_hex(offset)?.0 == 4 * lds.len() as u64).then(|| lds.extend(&self.lanes));
        }
        let mut is_taken = false;
        for (name, digits) in scan::cells(line) {
            // Of a wave of 64 lanes, eight digits are half of a mask that was cut.
            let is_wide = name == "pc"
                || matches!(name, "exec" | "vcc") && wave.gprs.as_ref().is_some_and(|gprs| gprs.vgprs.lanes == 64);
            let Some((value, "")) = leading_hex(digits).filter(|_| digits.len() == 16 || digits.len() == 8 && !is_wide)
            else {
                // One-bit registers, such as `scc`.
                is_taken |= digits.len() == 2 && leading_hex(digits).is_some();
                continue;
            };
            cells::set_scalar(wave, name, value);
            if name == "exec" {
                wave.wave_size = Some(4 * digits.len() as u8);
            }
            is_taken = true;
        }
        is_taken.then_some(())
    }

    fn take_code(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if let Some(name) = line.strip_prefix("code object: ") {
            name.clone_into(&mut self.code_object);
        } else if line.starts_with("loaded at: [") && line.contains('-') {
            out.code_object(&self.code_object, hex_after(line, "[")?);
        } else if self.wave.is_none() && self.code_object.is_empty() {
            return None;
        } else if line == "End of disassembly." {
            self.listing = Listing::default();
        } else if self.listing.take_instruction(line, out).is_none() {
            self.listing.take_source(line, out)?;
        }
        Some(())
    }
}

fn state(reason: &str) -> State {
    match reason.trim() {
        "ILLEGAL_INSTRUCTION" => State::IllegalInstruction,
        "MEMORY_VIOLATION" | "ADDRESS_ERROR" | "APERTURE_VIOLATION" | "XNACK_ERROR" => State::MemoryFault,
        "ASSERT_TRAP" | "DEBUG_TRAP" | "TRAP" => State::Trapped,
        "BREAKPOINT" | "WATCHPOINT" | "SINGLE_STEP" => State::Breakpoint,
        _ => State::Exception,
    }
}
