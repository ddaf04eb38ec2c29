//! `uninit-copies`: bytes of device memory that nothing has written, and that are copied to the host.
//!
//! A runtime cuts one copy into rows, or into pieces that fit its staging buffer. They are put together again here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_model::{Address, Finding, FindingKind, Frame, counted};
use wavetrap_run::client::messages;
use wavetrap_system::System;

use super::Runtime;

const MOST_RANGES_SHOWN: usize = 4;

/// By the id of the source: its unwritten ranges, as offsets.
#[derive(Default)]
pub struct UnwrittenCopies(BTreeMap<u64, (Arc<Allocation>, Vec<[u64; 2]>)>);

impl UnwrittenCopies {
    /// These bytes have just been copied to the host.
    pub fn add(&mut self, system: &System, bytes: Range<u64>) {
        let is_source = |it: &Arc<Allocation>| {
            it.purpose.kind == AllocationKind::Device && it.contains(bytes.start, bytes.end - bytes.start)
        };
        let Some(source) = system.memory.find(bytes.start).filter(is_source) else { return };
        let ranges = system.ledger.unwritten(&source, bytes.start - source.address..bytes.end - source.address);
        if !ranges.is_empty() && !bytes.is_empty() {
            self.0.entry(source.id).or_insert((source, Vec::new())).1.extend(ranges);
        }
    }

    /// `frames` gives the call that asked for the copies.
    pub fn report(self, frames: impl Fn() -> Vec<Frame>) {
        let Ok(Runtime { system, .. }) = Runtime::existing() else { return };
        for (source, ranges) in self.0.into_values() {
            let ranges = joined(ranges);
            let bytes = counted(ranges.iter().map(|[start, end]| end - start).sum(), "byte");
            let size = counted(source.size, "byte");
            let host_stacks = system.findings.host_stacks(Some(&source));
            let allocated_at = host_stacks.first().map(|stack| system.host_location(&stack.frames));
            let finding = Finding {
                kind: FindingKind::Uninitialized,
                message: format!("a copy to the host takes {bytes} that nothing has written, from a buffer of {size}"),
                location: system.host_location(&frames()),
                address: Some(Address(source.address + ranges[0][0])),
                notes: [describe(&ranges)].into_iter().chain(repetition(&ranges)).collect(),
                host_stacks,
                ..Finding::default()
            };
            system.report_on_host(finding, allocated_at.map(|location| (location.file, location.line)));
            messages::report(system, None);
        }
    }
}

fn joined(mut ranges: Vec<[u64; 2]>) -> Vec<[u64; 2]> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let meets = next[0] <= kept[1];
        if meets {
            kept[1] = kept[1].max(next[1]);
        }
        meets
    });
    ranges
}

fn describe(ranges: &[[u64; 2]]) -> String {
    let one =
        |&[start, end]: &[u64; 2]| if end - start == 1 { start.to_string() } else { format!("{start}-{}", end - 1) };
    let shown: Vec<_> = ranges.iter().take(MOST_RANGES_SHOWN).map(one).collect();
    let rest = match ranges.len() - shown.len() {
        0 => String::new(),
        count => format!(", and {}", counted(count as u64, "more range")),
    };
    format!("unwritten: bytes {}{rest}", shown.join(", "))
}

fn repetition(ranges: &[[u64; 2]]) -> Option<String> {
    let [first, second, _, ..] = ranges else { return None };
    let step = second[0] - first[0];
    let repeats = ranges.array_windows().all(|[one, next]| *next == one.map(|offset| offset + step));
    repeats.then(|| format!("they repeat every {step} bytes, as the padding of a structure or a row would"))
}
