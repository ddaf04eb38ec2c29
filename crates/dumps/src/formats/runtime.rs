//! What ROCr, HIP, OpenMP's offload runtime and Mesa's drivers write to standard error when the GPU fails.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use wavetrap_model::{Access, Address, EventKind, Fault};

use super::Reader;
use crate::collector::Collector;
use crate::scan::{after, decimal_after, leading_hex};

#[derive(Clone, Copy)]
enum Meaning {
    Fault,
    /// HIP's own line for a fault, which names the kernel.
    HipFault,
    Status,
    KernelName,
    /// An event as it stands.
    Logged(EventKind),
    LoggedByMesa(EventKind),
}

const PHRASES: &[(&str, Meaning)] = {
    use EventKind::*;
    use Meaning::*;
    &[
        ("memory access fault by GPU", Fault),
        ("Memory Fault Error [", HipFault),
        ("HSA_STATUS_ERROR_", Status),
        ("Kernel Name: ", KernelName),
        ("Device-side assertion", Logged(Trap)),
        ("GPU core dump created", Logged(CoreDump)),
        ("HW Exception by GPU", Logged(Hang)),
        ("an illegal memory access was encountered", Logged(MemoryViolation)),
        ("The CS has been cancelled because", LoggedByMesa(Reset)),
        ("The CS has cancelled because", LoggedByMesa(Reset)),
        ("GPU hang detected", LoggedByMesa(Hang)),
        ("GPU hang report will be saved to", LoggedByMesa(CoreDump)),
    ]
};

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let finder = AhoCorasick::builder().ascii_case_insensitive(true).build(PHRASES.iter().map(|(phrase, _)| phrase));
    finder.expect("the phrases are few and short")
});

#[derive(Default)]
pub struct Runtime {
    is_mesa: bool,
    /// A fault's line that has no reason yet. Mail and terminals wrap it, as it is long.
    open_fault: Option<String>,
    /// Profilers print `Kernel Name:` too, so it counts only if HIP's account of the failed queue follows.
    kernel: Option<String>,
}

impl Reader for Runtime {
    fn name(&self) -> &'static str {
        if self.is_mesa { "Mesa" } else { "ROCr" }
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if let Some(kernel) = self.kernel.take().filter(|_| line.contains("VGPU=0x")) {
            out.simple_event(EventKind::FailedKernel, &kernel);
            return Some(());
        }
        let found = FINDER.find(line);
        if let Some(text) = self.open_fault.take() {
            let goes_on =
                found.is_none() && (line.contains("Reason") || line.starts_with("0x") && fault(&text).is_none());
            // The line ended, so an address at its end is whole.
            out.fault(fault(&format!("{text} {}", if goes_on { line } else { "" })).unwrap_or_default());
            if goes_on {
                return Some(());
            }
        }
        let (meaning, rest) = found.map(|found| (PHRASES[found.pattern()].1, &line[found.start()..]))?;
        self.is_mesa = matches!(meaning, Meaning::LoggedByMesa(_));
        match meaning {
            Meaning::Fault if rest.contains("Reason") => out.fault(fault(rest)?),
            // People also quote this phrase in prose, where no GPU's number follows it.
            Meaning::Fault => self.open_fault = Some(node(rest).map(|_| rest.into())?),
            Meaning::HipFault => {
                let address = leading_hex(after(rest, "faulting addr")?).filter(|(_, rest)| !rest.is_empty())?.0;
                out.fault(Fault { address: Some(Address(address)), ..Fault::default() });
                let kernel = after(rest, ", kernel").and_then(|name| name.strip_suffix(']'));
                if let Some(kernel) = kernel.filter(|&name| name != "<unknown>") {
                    out.simple_event(EventKind::FailedKernel, kernel);
                }
            }
            Meaning::Status => {
                let rest = if line.contains("error (HSA") { rest.trim_end_matches(')') } else { rest };
                // The same names are returned by calls that never reached the GPU.
                let is_from_a_queue = line.contains("ueue") || line.contains("borting");
                out.simple_event(kind_of_status(rest).or(is_from_a_queue.then_some(EventKind::QueueError))?, rest);
            }
            Meaning::KernelName => {
                self.kernel = after(rest, ":").map(String::from);
                return None;
            }
            // The file, line and function stand before the phrase.
            Meaning::Logged(EventKind::Trap) => _ = out.simple_event(EventKind::Trap, line),
            Meaning::Logged(_) if rest.contains("ECC") => _ = out.simple_event(EventKind::HardwareError, rest),
            Meaning::LoggedByMesa(_) if rest.contains("is guilty") => _ = out.simple_event(EventKind::Hang, rest),
            Meaning::Logged(kind) | Meaning::LoggedByMesa(kind) => _ = out.simple_event(kind, rest),
        }
        Some(())
    }

    fn finish(&mut self, out: &mut Collector) {
        let Some(mut text) = self.open_fault.take() else { return };
        // The input may have been cut here, but not within a page's address that has all of its 48 bits.
        if text.ends_with("000") && text.rsplit_once(" 0x").is_some_and(|(_, digits)| digits.len() == 12) {
            text.push(' ');
        }
        out.fault(fault(&text).unwrap_or_default());
    }
}

fn node(text: &str) -> Option<u32> {
    decimal_after(text, "node-").or(decimal_after(text, "GPU"))
}

/// `... node-8 (Agent handle: 0x516040) on address 0x7fafd2203000. Reason: Write access to a read-only page.`
fn fault(text: &str) -> Option<Fault> {
    let address = after(text, " address")?;
    let address = match leading_hex(address) {
        _ if address.starts_with("(nil)") => 0,
        // Something always follows a whole address.
        found => found.filter(|(_, rest)| !rest.is_empty())?.0,
    };
    let mut fault = Fault { address: Some(Address(address)), node: node(text), ..Fault::default() };
    if let Some(reason) = after(text, "Reasons").or(after(text, "Reason")) {
        set_reason(&mut fault, reason.split_once('.').map_or(reason, |(reason, _)| reason));
    }
    Some(fault)
}

pub fn set_reason(fault: &mut Fault, reason: &str) {
    let says = |words: &str| reason.to_ascii_lowercase().contains(words);
    fault.access = [("write access", Access::Write), ("execute access", Access::Execute)]
        .into_iter()
        .find(|(words, _)| says(words))
        .map(|(_, access)| access);
    fault.reason = Some(reason.to_owned()).filter(|reason| !reason.is_empty());
}

/// What an HSA status says of a wave, if anything.
pub fn kind_of_status(text: &str) -> Option<EventKind> {
    let kinds = [
        ("ERROR_ILLEGAL_INSTRUCTION", EventKind::IllegalInstruction),
        ("ERROR_MEMORY_", EventKind::MemoryViolation),
        ("ERROR_EXCEPTION", EventKind::Trap),
        ("ERROR_INVALID_PACKET_FORMAT", EventKind::BadCommand),
    ];
    kinds.into_iter().find(|(name, _)| text.contains(name)).map(|(_, kind)| kind)
}
