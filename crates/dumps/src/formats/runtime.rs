//! What ROCr, HIP, OpenMP's offload runtime and Mesa's drivers write to standard error when the GPU fails.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use wavetrap_model::{Access, Address, EventKind, Fault};

use super::Reader;
use crate::collector::Collector;
use crate::scan::{after, decimal_after, leading_hex};

/// The first two are read further. The others are events as they stand.
const PHRASES: [(&str, EventKind); 10] = [
    ("memory access fault by GPU", EventKind::MemoryViolation),
    ("HSA_STATUS_ERROR_", EventKind::QueueError),
    ("Device-side assertion", EventKind::Trap),
    ("GPU core dump created", EventKind::CoreDump),
    ("HW Exception by GPU", EventKind::QueueError),
    ("an illegal memory access was encountered", EventKind::MemoryViolation),
    ("The CS has been cancelled because", EventKind::Reset),
    ("The CS has cancelled because", EventKind::Reset),
    ("GPU hang detected", EventKind::Other),
    ("GPU hang report will be saved to", EventKind::CoreDump),
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let finder = AhoCorasick::builder().ascii_case_insensitive(true).build(PHRASES.map(|(phrase, _)| phrase));
    finder.expect("the phrases are few and short")
});

#[derive(Default)]
pub struct Runtime {
    is_mesa: bool,
}

impl Reader for Runtime {
    fn name(&self) -> &'static str {
        if self.is_mesa { "Mesa" } else { "ROCr" }
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        const FIRST_OF_MESA: usize = 6;
        let found = FINDER.find(line)?;
        let (index, rest) = (found.pattern().as_usize(), &line[found.start()..]);
        self.is_mesa = index >= FIRST_OF_MESA;
        match (index, PHRASES[index].1) {
            (0, _) => out.fault(fault(rest)?),
            (1, kind) => {
                let rest = if line.contains("error (HSA") { rest.trim_end_matches(')') } else { rest };
                // The same names are returned by calls that never reached the GPU.
                let is_from_a_queue = line.contains("ueue") || line.contains("borting");
                out.simple_event(kind_of_status(rest).or(is_from_a_queue.then_some(kind))?, rest);
            }
            // The file, line and function stand before the phrase.
            (_, EventKind::Trap) => _ = out.simple_event(EventKind::Trap, line),
            (_, kind) => _ = out.simple_event(kind, rest),
        }
        Some(())
    }
}

/// `... node-8 (Agent handle: 0x516040) on address 0x7fafd2203000. Reason: Write access to a read-only page.`
fn fault(text: &str) -> Option<Fault> {
    let address = after(text, " address")?;
    let address = match leading_hex(address) {
        _ if address.starts_with("(nil)") => 0,
        // Something always follows a whole address.
        found => found.filter(|(_, rest)| !rest.is_empty())?.0,
    };
    let node = decimal_after(text, "node-").or(decimal_after(text, "GPU"));
    let mut fault = Fault { address: Some(Address(address)), node, ..Fault::default() };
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
