//! `--leak-check`: the blocks that kernels have allocated, and none has freed.

use wavetrap_model::{Address, Finding, FindingKind, Frame, Location, counted};

use super::blocks::Heap;
use crate::findings::{Cause, Findings};
use crate::ledger::Ledger;
use crate::pieces::{Event, Pieces};

/// The blocks from one place.
struct Leak {
    finding: Finding,
    blocks: u64,
    bytes: u64,
}

/// The copies of an unrolled loop and the instances of a template have the same lines.
fn is_same_place(one: &Location, other: &Location) -> bool {
    let line = |frame: &Frame| (frame.file.clone(), frame.line);
    match one.line {
        Some(_) => {
            (&one.file, one.line) == (&other.file, other.line)
                && one.frames.iter().map(line).eq(other.frames.iter().map(line))
        }
        None => one == other,
    }
}

impl Ledger {
    /// One finding for each place where kernels allocated some of the blocks that are still live.
    pub fn report_heap_leaks(&self, findings: &Findings) {
        let mut leaks: Vec<Leak> = Vec::new();
        for chunk in self.extras.get_or_default::<Heap>().chunks_in_use() {
            let Some(table) = Pieces::of(&chunk).map(|pieces| pieces.0.read()) else { continue };
            for block in table.live() {
                let Event::Device { call, .. } = &block.made else { continue };
                let known = leaks.iter().position(|leak| is_same_place(&leak.finding.location, &call.location));
                let index = known.unwrap_or_else(|| {
                    let finding = Finding {
                        kernel: Some(call.kernel.clone()),
                        location: call.location.clone(),
                        address: Some(Address(block.start)),
                        ..Finding::default()
                    };
                    leaks.push(Leak { finding, blocks: 0, bytes: 0 });
                    leaks.len() - 1
                });
                leaks[index].blocks += 1;
                leaks[index].bytes += block.size;
            }
        }
        leaks.sort_by_key(|leak| (leak.finding.location.file.clone(), leak.finding.location.line));
        for (index, Leak { finding, blocks, bytes }) in (0..).zip(leaks) {
            let (bytes, blocks) = (counted(bytes, "byte"), counted(blocks, "block"));
            let message = format!("the program never frees {bytes} in {blocks} from the kernel's `malloc`");
            // The host's leaks count up from 0.
            let cause = Cause { kind: FindingKind::Leak, pc: 0, detail: u64::MAX - index };
            findings.record_alone(cause, || Finding { message, ..finding });
        }
    }
}
