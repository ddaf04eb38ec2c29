//! HIP's own log, from `AMD_LOG_LEVEL=3` or 4: every call, and the name and arguments of each kernel.
//!
//! The log does not say when a kernel ends. So a kernel is *in flight* from its launch until some call that waits for
//! it has returned. What is in flight at the first failure, or else at the end, goes into the snapshot.

mod calls;
mod process;

use std::collections::BTreeMap;

use wavetrap_model::{Address, Allocation, EventKind, Passed};

use super::Reader;
use crate::collector::Collector;
use crate::scan::{after, between, decimal_after, hex_after, leading_decimal, leading_hex};
use calls::Call;
use process::Process;

const MOST_PROCESSES: usize = 1024;
/// HIP logs no more.
const MOST_STRUCTURE_BYTES: usize = 64;

#[derive(Default)]
pub struct HipLog {
    /// By process id, which some versions leave out.
    processes: BTreeMap<u32, Process>,
    /// The failures that were reported before the log began, as in a kernel log that was pasted above it.
    earlier_failures: Option<u64>,
}

impl Reader for HipLog {
    fn name(&self) -> &'static str {
        "HIP log"
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        let Line { pid, thread, message } = Line::parse(line)?;
        let has_failed = *self.earlier_failures.get_or_insert(out.failures()) != out.failures();
        if !has_failed && (self.processes.len() < MOST_PROCESSES || self.processes.contains_key(&pid)) {
            take_message(self.processes.entry(pid).or_default(), thread, message);
            // Where the runtime does not abort, this is all that tells of a fault.
            if let Some((call, _)) = message.split_once(": Returned hipErrorIllegalAddress") {
                out.simple_event(EventKind::MemoryViolation, &format!("{call} returned hipErrorIllegalAddress"));
            }
        }
        Some(())
    }

    fn finish(&mut self, out: &mut Collector) {
        std::mem::take(&mut self.processes).into_values().for_each(|process| process.finish(out));
    }
}

struct Line<'a> {
    pid: u32,
    thread: u64,
    message: &'a str,
}

impl Line<'_> {
    /// `:3:hip_module.cpp :678 : 298664095410 us: [pid:41 tid:0x7f] MESSAGE`. Older versions have `41 : [tid:0x7f]`,
    /// or `[7f]` after a process id or none.
    fn parse(line: &str) -> Option<Line<'_>> {
        let (place, rest) = line.split_at(memchr::memmem::find(line.as_bytes(), b" us:")?);
        (place.contains("pp") && place.ends_with(|c: char| c.is_ascii_digit()) && place.contains(':')).then_some(())?;
        let rest = rest[" us:".len()..].trim_ascii_start();
        let is_tag = |tag: &str| tag.len() < 48 && tag.starts_with(|c: char| c == '[' || c.is_ascii_digit());
        let tagged = rest.split_once(']').filter(|(tag, _)| is_tag(tag));
        let (tag, message) = tagged.unwrap_or(("", rest));
        let pid = decimal_after(tag, "pid").or(leading_decimal(tag).map(|(pid, _)| pid));
        let thread = hex_after(tag, "tid").or(hex_after(tag, "[")).unwrap_or(0);
        Some(Line { pid: pid.unwrap_or(0), thread, message: message.trim_start_matches([' ', '\t', '!']).trim_ascii() })
    }
}

fn take_message(process: &mut Process, thread: u64, message: &str) -> Option<()> {
    if message.starts_with("ShaderName") {
        process.name_kernel(thread, after(message, "ShaderName").filter(|name| !name.is_empty())?);
    } else if message.starts_with("Graph ShaderName") {
        process.name_kernel(thread, after(message, "ShaderName")?.split(", device id").next()?);
    } else if let Some(block) = message.strip_prefix("Pool AllocMem: ") {
        process.take_from_pool(thread, pointer(block)?);
    } else if let Some(argument) = argument(message) {
        process.add_argument(thread, argument);
    } else if message.contains("Dispatch Header") {
        let extents = |key| calls::triple(between(message, key, "]")?.split(','));
        let lds_bytes = decimal_after(message, "group_seg_size");
        process.size_kernel(thread, extents("grid=[")?, extents("workgroup=[")?, lds_bytes);
    } else if let Some((name, rest)) = message.split_once(": Returned ") {
        let (status, results) = rest.split_once(':').unwrap_or((rest, ""));
        process.end_call(thread, name, status.trim() == "hipSuccess", pointer(results.trim_start()));
    } else {
        process.begin_call(thread, Call::parse(message)?);
    }
    Some(())
}

/// A whole one, which something follows or which has all the digits of a process's address.
fn pointer(text: &str) -> Option<u64> {
    if text.starts_with("(nil)") {
        return Some(0);
    }
    let (address, rest) = leading_hex(text.strip_prefix("0x")?)?;
    (!rest.is_empty() || address >> 44 != 0).then_some(address)
}

/// `Arg1: float* y = ptr:0x7f20 obj:[0x7f00-0x7f80]` or `Arg2: = val:64`. HIP's kernels have no types or names here.
fn argument(message: &str) -> Option<Vec<Passed>> {
    let (position, rest) = leading_decimal(message.strip_prefix("Arg").or(message.strip_prefix("arg"))?)?;
    let (declaration, value) = rest.strip_prefix(':')?.split_once('=')?;
    let name = declaration.split_ascii_whitespace().skip(1).last().filter(|word| !word.ends_with('*'));
    let buffer = between(value, "obj:[", "]").and_then(|range| {
        let (start, rest) = leading_hex(range)?;
        let size = leading_hex(rest.strip_prefix('-')?)?.0.checked_sub(start)?;
        Some(Allocation { address: Address(start), size, ..Allocation::default() })
    });
    let passed = Passed {
        position,
        name: name.map(String::from),
        pointer: after(value, "ptr").and_then(pointer).map(Address),
        buffer,
        value: after(value, "val").and_then(|text| text.split_ascii_whitespace().next()).map(String::from),
    };
    let members = pointers_in_structure(value);
    let member = |pointer| Passed { pointer: Some(pointer), ..passed.clone() };
    Some(if members.is_empty() { vec![passed] } else { members.into_iter().map(member).collect() })
}

/// `0x00 10 20 30 40 7f 00 00 01 00 00 00 (size:0xc)`. PyTorch passes most tensors so. A word counts as a pointer if it
/// has all the digits of a process's address.
fn pointers_in_structure(value: &str) -> Vec<Address> {
    let digits = value.trim_start().strip_prefix("0x").unwrap_or_default().split_ascii_whitespace();
    let bytes: Vec<u8> =
        digits.take(MOST_STRUCTURE_BYTES).map_while(|byte| u8::from_str_radix(byte, 16).ok()).collect();
    let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    words.filter(|word| (1..8).contains(&(word >> 44))).map(Address).collect()
}
