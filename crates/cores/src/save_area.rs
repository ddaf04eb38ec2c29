//! The walk through one die's save area. Records lie from the area's end downwards, in the order of their wave words.

use crate::bytes::{bytes_of, words_of};
use crate::layout::{IS_EVENT, IS_FIRST_OF_CLUSTER, IS_LAST_OF_CLUSTER, IS_STATE, Layout, Shape};
use crate::memory::Memory;

/// The offsets and sizes of the control stack and of the records, and then fields for debuggers.
const HEADER_BYTES: usize = 64;
/// The control stack starts with two packets for the command processor.
const SKIPPED_WORDS: usize = 2;
/// A die holds a few thousand waves.
const MOST_STACK_BYTES: u32 = 1 << 18;

/// From its start: VGPRs, AGPRs or shared VGPRs, SGPRs, hardware registers, TTMPs, and perhaps LDS.
#[derive(Clone, Copy)]
pub struct Record {
    pub address: u64,
    pub wave_word: u32,
    pub shape: Shape,
    pub is_in_cluster: bool,
}

pub enum Problem {
    Missing,
    Inconsistent,
}

pub fn walk(memory: &Memory, layout: &Layout, area: u64) -> Result<Vec<Record>, Problem> {
    let header = words_of(&memory.read(area, 16).ok_or(Problem::Missing)?);
    let [stack_offset, stack_bytes, records_end, records_bytes] = header[..] else { return Err(Problem::Missing) };
    if stack_bytes == 0 {
        return Ok(Vec::new());
    }
    let records_start = stack_offset.checked_add(stack_bytes).filter(|_| stack_bytes <= MOST_STACK_BYTES);
    if records_start.is_none() || records_start != records_end.checked_sub(records_bytes) {
        return Err(Problem::Inconsistent);
    }
    let stack = memory.read(area.wrapping_add(stack_offset.into()), stack_bytes as usize).ok_or(Problem::Missing)?;
    let mut words = words_of(&stack).into_iter().skip(SKIPPED_WORDS);
    let mut records = Vec::new();
    let mut state = 0;
    let mut offset = records_end;
    let mut is_in_cluster = false;
    while let Some(word) = words.next() {
        if IS_EVENT.is_set(word) {
            continue;
        } else if IS_STATE.is_set(word) {
            state = word;
            // From gfx10 a second state word follows.
            words.by_ref().take(layout.is_rdna().into()).for_each(drop);
            continue;
        }
        let mut shape = layout.shape(state);
        if !layout.wave.is_first.is_set(word) {
            shape.lds_bytes = 0;
        }
        offset = offset
            .checked_sub(layout.gap_bytes() + shape.lds_offset() + shape.lds_bytes)
            .ok_or(Problem::Inconsistent)?;
        is_in_cluster |= layout.has_clusters && IS_FIRST_OF_CLUSTER.is_set(word);
        records.push(Record { address: area.wrapping_add(offset.into()), wave_word: word, shape, is_in_cluster });
        is_in_cluster &= !IS_LAST_OF_CLUSTER.is_set(word);
    }
    // A wrong idea of any record's size ends up here, and not in wrong registers.
    if Some(offset) == records_start { Ok(records) } else { Err(Problem::Inconsistent) }
}

/// `waves` has each one's state word, wave word and record.
pub fn write(layout: &Layout, waves: &[(u32, u32, Vec<u8>)]) -> Vec<u8> {
    let mut stack = vec![0; SKIPPED_WORDS];
    let mut last_state = None;
    for &(state, wave_word, _) in waves {
        if last_state.replace(state) != Some(state) {
            stack.push(state);
            stack.extend(layout.is_rdna().then_some(0));
        }
        stack.push(wave_word);
    }
    let gap = vec![0; layout.gap_bytes() as usize];
    let records: Vec<&[u8]> = waves.iter().rev().flat_map(|(.., record)| [&record[..], &gap]).collect();
    let records = records.concat();
    let stack = bytes_of(&stack);
    let records_start = (HEADER_BYTES + stack.len()).next_multiple_of(256);
    let header = [records_start - stack.len(), stack.len(), records_start + records.len(), records.len()];
    let mut area = bytes_of(&header.map(|field| field as u32));
    area.resize(records_start - stack.len(), 0);
    [area, stack, records].concat()
}
