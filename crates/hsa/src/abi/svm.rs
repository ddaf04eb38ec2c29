//! The attributes of shared virtual memory, and its prefetching.

use super::{In, Out, call, signal};
use crate::runtime::Transfer;
use crate::runtime::advice::{Advice, Said};
use crate::status::{Status, require};
use crate::topology::Agent;

const GRAIN: u64 = 0;
const PREFERRED_LOCATION: u64 = 4;
const PREFETCH_LOCATION: u64 = 5;
const LAST_PLAIN: u64 = 7;
const ACCESSIBLE: u64 = 0x200;
const NO_ACCESS: u64 = 0x202;
const ACCESS_QUERY: u64 = 0x203;
const MIXED_GRAINS: u64 = 2;

/// By the attribute, and for access also by the agent.
static ATTRIBUTES: Advice<(u64, u64)> = Advice::new();

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_svm_attributes_set(address: u64, size: u64, pairs: In<[u64; 2]>, count: usize) -> Status {
    call(|runtime| {
        require(runtime.is_unified(address, size))?;
        pairs.list(count)?.iter().try_for_each(|&[attribute, value]| {
            let (key, value) = match attribute {
                ACCESSIBLE..=NO_ACCESS => Agent::of(value).map(|_| ((ACCESS_QUERY, value), attribute))?,
                PREFERRED_LOCATION if value != 0 => Agent::of(value).map(|_| ((attribute, 0), value))?,
                _ => require(attribute <= LAST_PLAIN && attribute != PREFETCH_LOCATION)
                    .map(|()| ((attribute, 0), value))?,
            };
            // Zero is what every page starts with.
            ATTRIBUTES.set(address, size, key, Some(value as i64).filter(|&value| value != 0));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_svm_attributes_get(address: u64, size: u64, pairs: Out<[u64; 2]>, count: usize) -> Status {
    call(|runtime| {
        require(runtime.is_unified(address, size))?;
        let said = |key| ATTRIBUTES.get(address, size, key);
        let mut answers = In(pairs.0).list(count)?.to_vec();
        for [attribute, value] in &mut answers {
            match *attribute {
                ACCESS_QUERY => {
                    *attribute = Agent::of(*value).map(|_| said((ACCESS_QUERY, *value)))?.or(ACCESSIBLE as i64) as u64
                }
                GRAIN if said((GRAIN, 0)) == Said::Mixed => *value = MIXED_GRAINS,
                ..=LAST_PLAIN => *value = said((*attribute, 0)).or(0) as u64,
                _ => return Err(Status::ERROR_INVALID_ARGUMENT),
            }
        }
        pairs.set_bytes(&answers.as_flattened().iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_svm_prefetch_async(
    address: u64,
    size: u64,
    agent: u64,
    count: u32,
    dependencies: In<u64>,
    completion: u64,
) -> Status {
    call(|runtime| {
        let to = Agent::of(agent)?;
        require(runtime.is_unified(address, size))?;
        let dependencies = signal::signals(runtime, dependencies, count)?;
        ATTRIBUTES.set(address, size, (PREFETCH_LOCATION, 0), Some(agent as i64));
        if completion == 0 {
            return Ok(());
        }
        let completion = runtime.signals.get(completion)?;
        let nothing = Transfer { dependencies, awaited: None, steps: Vec::new(), announcement: None, completion };
        runtime.start_copy(to, Agent::Cpu, nothing)
    })
}
