//! `hsa_amd_memory_async_batch_copy`: several copies, broadcasts, swaps and indirect copies in one call.

use super::{In, call, signal};
use crate::runtime::{Flag, FlagChange, FlagTest, Place, Runtime, Step, Transfer};
use crate::status::{Result, Status, require};
use crate::topology::Agent;

const VERSION: u16 = 1;

const LINEAR: u16 = 0;
const BROADCAST: u16 = 1;
const SWAP: u16 = 2;
const INDIRECT_SOURCE: u16 = 3;
const INDIRECT_TARGET: u16 = 4;
const INDIRECT_BOTH: u16 = 5;

/// `hsa_amd_memory_copy_op_t`. With entries, `target` and `target_agent` point to lists of that length. So do `source`
/// and `size`, except in a broadcast.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operation {
    version: u16,
    kind: u16,
    entries: u16,
    _traffic_class: u16,
    completion: u64,
    source: u64,
    source_agent: u64,
    target_agent: u64,
    target: u64,
    size: u64,
    /// Only a swap of one pair has it.
    target_size: u64,
    wait: FlagUse,
    wait_mask: u64,
    signal: FlagUse,
    reserved: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct FlagUse {
    /// 0 for no use.
    function: u16,
    _scope: u16,
    reserved: u32,
    address: u64,
    value: u64,
}

const _: () = assert!(size_of::<Operation>() == 128);

impl Operation {
    /// The values of one field for all entries.
    fn column(&self, field: u64, is_list: bool) -> Result<Vec<u64>> {
        match usize::from(self.entries) {
            0 => Ok(vec![field]),
            count if is_list => Ok(In(field as *const u64).list(count)?.to_vec()),
            count => Ok(vec![field; count]),
        }
    }

    fn steps(&self, runtime: &Runtime) -> Result<Vec<Step>> {
        let sources = self.column(self.source, self.kind != BROADCAST)?;
        let targets = self.column(self.target, true)?;
        let sizes = self.column(self.size, self.kind != BROADCAST)?;
        let place = |address, size, is_indirect| match is_indirect {
            true => runtime.flag(address).map(|pointer| Place::Behind { pointer, size }),
            false => runtime.span(address, size).map(Place::At),
        };
        let mut steps = Vec::new();
        for ((source, target), size) in sources.into_iter().zip(targets).zip(sizes) {
            steps.push(match self.kind {
                SWAP => Step::Swap(runtime.span(target, size)?, runtime.span(source, size)?),
                kind => Step::Copy {
                    to: place(target, size, matches!(kind, INDIRECT_TARGET | INDIRECT_BOTH))?,
                    from: place(source, size, matches!(kind, INDIRECT_SOURCE | INDIRECT_BOTH))?,
                },
            });
        }
        Ok(steps)
    }

    /// Gives the agents that it goes to and comes from, too.
    fn transfer(&self, runtime: &Runtime, count: u32, dependencies: &In<u64>) -> Result<(Agent, Agent, Transfer)> {
        let second_size = if self.kind == SWAP && self.entries == 0 { self.size } else { 0 };
        require(self.version == VERSION && (LINEAR..=INDIRECT_BOTH).contains(&self.kind))?;
        require(self.target_size == second_size && (self.kind != BROADCAST || self.entries > 0))?;
        require(self.reserved == 0 && self.wait.reserved == 0 && self.signal.reserved == 0)?;
        let target_agents = self.column(self.target_agent, true)?.into_iter().map(Agent::of);
        let target_agents = target_agents.collect::<Result<Vec<_>>>()?;
        let flag = |usage: FlagUse| -> Result<Option<Flag>> {
            (usage.function != 0).then(|| runtime.flag(usage.address)).transpose()
        };
        let test = |flag| FlagTest::new(flag, self.wait.function, self.wait.value, self.wait_mask);
        let change = |flag| FlagChange::new(flag, self.signal.function, self.signal.value);
        let transfer = Transfer {
            dependencies: signal::signals(runtime, In(dependencies.0), count)?,
            awaited: flag(self.wait)?.map(test).transpose()?,
            steps: self.steps(runtime)?,
            announcement: flag(self.signal)?.map(change).transpose()?,
            completion: runtime.signals.get(self.completion).or(Err(Status::ERROR_INVALID_ARGUMENT))?,
        };
        Ok((target_agents[0], Agent::of(self.source_agent)?, transfer))
    }
}

/// Each operation takes 1 from its own signal. None is started unless all are valid.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_batch_copy(
    operations: In<Operation>,
    count: u32,
    dependency_count: u32,
    dependencies: In<u64>,
) -> Status {
    call(|runtime| {
        require(count > 0)?;
        let operations = operations.list(count as usize)?.iter();
        let transfers = operations.map(|operation| operation.transfer(runtime, dependency_count, &dependencies));
        let transfers = transfers.collect::<Result<Vec<_>>>()?;
        transfers.into_iter().try_for_each(|(to, from, transfer)| runtime.start_copy(to, from, transfer))
    })
}
