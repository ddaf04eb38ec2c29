//! What the global memory held that a stuck dispatch polls.
//!
//! A recording sees only its own dispatch's stores. Another dispatch, GPU or process shows itself by a change here.

use std::collections::BTreeMap;
use std::sync::Arc;

use wavetrap_machine::Allocation;

use super::proof::Resident;

/// Of one access, whose lanes may lie far apart.
const MOST_BYTES: u64 = 16 << 10;

/// By address and length.
pub struct Polled(BTreeMap<(u64, u64), (Arc<Allocation>, Vec<u8>)>);

impl Polled {
    pub fn by(stuck: &[Resident]) -> Polled {
        let mut ranges = BTreeMap::new();
        for poll in stuck.iter().flat_map(Resident::orbits).flat_map(|orbit| &orbit.polls) {
            let Some(memory) = &poll.allocation else { continue };
            let start = poll.span.start.max(memory.address);
            let length = poll.span.end.min(memory.end()).saturating_sub(start).min(MOST_BYTES);
            ranges.entry((start, length)).or_insert_with(|| (memory.clone(), content(memory, start, length)));
        }
        Polled(ranges)
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(&(start, length), (memory, old))| content(memory, start, length) != *old)
    }
}

fn content(memory: &Allocation, start: u64, length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    memory.read(start, &mut bytes);
    bytes
}
