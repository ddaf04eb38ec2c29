//! The ROCr debug agent up to ROCm 3.3 (`librocr_debug_agent64.so`).
//!
//! It counts the waves at each PC and prints the first, a lane at a time, then a piece of `llvm-objdump`'s output.
//! That has the addresses of the file, and only its last line ties them to the PC.

use wavetrap_model::{Address, EventKind, Fault, LaneMask, State, VectorRegisters, Wave};

use super::{Reader, cells, runtime};
use crate::collector::{Collector, Listed};
use crate::scan::{self, after, between, decimal_after, hex_after, leading_decimal, leading_hex};

#[derive(Default)]
pub struct Agent {
    fault: Option<Fault>,
    /// What the report's heading says of the waves under it.
    state: Option<State>,
    is_open: bool,
    wave: Option<Wave>,
    lane: usize,
    code: Objdump,
}

#[derive(Default)]
struct Objdump {
    file: Option<String>,
    symbol: Option<String>,
    source: Option<(String, u32)>,
    lines: Vec<ObjdumpLine>,
}

struct ObjdumpLine {
    offset: u64,
    text: String,
    words: Vec<u32>,
    symbol: Option<String>,
    source: Option<(String, u32)>,
}

impl Reader for Agent {
    fn name(&self) -> &'static str {
        "ROCr debug agent 1"
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        let is_fault = ["Memory access fault by GPU agent:", "Memory access fault at GPU Node"]
            .iter()
            .any(|start| line.starts_with(start));
        if is_fault
            || line.starts_with("Queue error state in GPU agent")
            || line.starts_with("Dumping wave state due to")
        {
            self.finish(out);
            out.target(scan::processor(line));
            self.fault = is_fault.then(|| Fault { node: decimal_after(line, "Node"), ..Fault::default() });
            self.state = is_fault.then_some(State::MemoryFault);
            self.is_open = true;
            return Some(());
        }
        if let Some((count, rest)) =
            leading_decimal::<u32>(line).filter(|(_, rest)| rest.starts_with(" wavefront(s) found"))
        {
            let pc = after(rest, "@PC").filter(|digits| digits.len() >= 18).and_then(leading_hex)?.0;
            self.close_wave(out);
            let state = if rest.contains("XNACK") { Some(State::MemoryFault) } else { self.state };
            let wave =
                Wave { pc: Some(Address(pc)), unlisted_twins: count.saturating_sub(1), state, ..Wave::default() };
            self.wave = Some(Wave { wave_size: Some(64), ..wave });
            self.is_open = true;
            return Some(());
        }
        self.is_open.then_some(())?;
        self.take_heading(line, out).or_else(|| self.take_registers(line)).or_else(|| self.take_code(line, out))
    }

    fn finish(&mut self, out: &mut Collector) {
        self.close_wave(out);
        if let Some(fault) = self.fault.take() {
            out.fault(fault);
        }
        *self = Agent::default();
    }
}

impl Agent {
    fn close_wave(&mut self, out: &mut Collector) {
        if let Some(mut wave) = self.wave.take() {
            wave.halted = wave.registers.is_halted();
            out.wave(wave);
        }
        self.code = Objdump::default();
    }

    fn take_heading(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        match (line.split_once(':')?, &mut self.fault) {
            (("Node", _), Some(fault)) => fault.node = decimal_after(line, "Node"),
            (("Address", rest), Some(fault)) => {
                // `0x18DB4xxx`: the page, with letters for the bits within it.
                let (page, rest) = leading_hex(rest.trim_ascii_start())?;
                fault.address = Some(Address(page << 12)).filter(|_| rest.starts_with("xxx"));
                runtime::set_reason(
                    fault,
                    &between(rest, "(", ")").unwrap_or_default().trim_end_matches(';').replace(';', "; "),
                );
            }
            (("Error Code", message), _) => {
                out.simple_event(runtime::kind_of_status(message).unwrap_or(EventKind::QueueError), message);
            }
            (("Queue ID", rest), _) if rest.ends_with(";)") => {
                out.simple_event(EventKind::QueueError, between(rest, "(", ";)")?);
            }
            (("Node" | "Queue ID" | "printing the first one" | "LDS" | "Code Object" | "Faulty Code Object", _), _) => {
            }
            _ => return None,
        }
        Some(())
    }

    fn take_registers(&mut self, line: &str) -> Option<()> {
        let wave = self.wave.as_mut()?;
        if let Some(lane) = line.trim_start_matches("ACC ").strip_prefix("Lane ") {
            self.lane = leading_hex(lane).filter(|&(lane, _)| lane < 64)?.0 as usize;
            return Some(());
        }
        if line.starts_with("0x") {
            scan::words(line.split_once(':')?.1, &mut wave.gprs_mut().lds);
            return Some(());
        }
        let mut is_taken = false;
        for (name, digits) in scan::cells(line) {
            let width = if name == "EXEC" { 18 } else { 10 };
            let Some((value, "")) = leading_hex(digits).filter(|_| digits.len() == width) else { break };
            if let Some(number) = cells::numbered(name, "v") {
                set_lane(&mut wave.gprs_mut().vgprs, number, self.lane, value as u32);
            } else if let Some(number) = ["acc", "a"].iter().find_map(|prefix| cells::numbered(name, prefix)) {
                set_lane(&mut wave.gprs_mut().agprs, number, self.lane, value as u32);
            } else {
                cells::set_scalar(wave, name, value);
            }
            is_taken = true;
        }
        is_taken.then_some(())
    }

    fn take_code(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        let code = &mut self.code;
        let pc = self.wave.as_ref()?.pc?.0;
        if let Some((file, _)) = line.split_once(':').filter(|(_, rest)| rest.contains("file format")) {
            code.file = Some(file.into());
        } else if let Some(offset) = hex_after(line, "PC offset") {
            let base = pc.wrapping_sub(offset);
            // Code is loaded at a page boundary, so any other base comes from a number that was cut.
            (base % 4096 == 0).then_some(())?;
            code.file.iter().for_each(|file| out.code_object(file, base));
            for ObjdumpLine { offset, text, words, symbol, source } in std::mem::take(&mut code.lines) {
                let address = base.wrapping_add(offset);
                let source = source.as_ref().map(|(file, line)| (file.as_str(), *line));
                out.code(None, address, &words);
                out.instruction(Listed { address, text: &text, symbol: symbol.as_deref(), offset: None, source });
            }
        } else if let Some(comment) = line.strip_prefix(';') {
            let place =
                comment.trim().rsplit_once(':').and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
            match (place, &code.source) {
                (Some(place), _) => code.source = Some(place),
                (None, Some((file, line))) => out.source_line(file, *line, comment),
                (None, None) => {}
            }
        } else if let Some((text, (offset, rest))) =
            line.split_once("// ").and_then(|(text, rest)| Some((text, leading_hex(rest)?)))
        {
            let mut words = Vec::new();
            scan::words(rest.strip_prefix(':')?.split('<').next()?, &mut words);
            let symbol = code.symbol.clone();
            let source = code.source.clone();
            code.lines.push(ObjdumpLine { offset, text: text.into(), words, symbol, source });
        } else if !line.starts_with("Disassembly of section") {
            let label =
                line.strip_suffix(':').filter(|_| code.file.is_some())?.rsplit(' ').next()?.trim_matches(['<', '>']);
            if !label.starts_with("BB") {
                code.symbol = Some(label.into());
            }
        }
        Some(())
    }
}

fn set_lane(registers: &mut VectorRegisters, number: u16, lane: usize, value: u32) {
    if registers.is_empty() {
        registers.missing_lanes = LaneMask::ALL;
    }
    if registers.get(number.into()).is_none() {
        registers.set(number, &[0; 64]);
    }
    registers.words[usize::from(number) * 64 + lane] = value;
    // A lane is known once its last register is.
    if usize::from(number) + 1 == registers.len() {
        registers.missing_lanes.0 &= !(1 << lane);
    }
}
