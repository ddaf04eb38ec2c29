//! Regions, pools, allocations and copies.

use super::{In, Out, UserData, Visitor, call, call_for_work, export, signal, visit};
use crate::gpus::Gpu;
use crate::runtime::{Place, Runtime, Span, Step, Ticket, Transfer};
use crate::status::{Result, Status, require};
use crate::topology::{Agent, Pool};

fn region(handle: u64) -> Result<Pool> {
    Pool::of(handle).ok_or(Status::ERROR_INVALID_REGION)
}

pub(super) fn pool(handle: u64) -> Result<Pool> {
    Pool::of(handle).ok_or(Status::ERROR_INVALID_MEMORY_POOL)
}

/// A bit for each GPU among the agents.
fn gpus_among(agents: In<u64>, count: usize) -> Result<u8> {
    agents.list(count)?.iter().try_fold(0, |gpus, &agent| Ok(gpus | Agent::of(agent)?.gpu().map_or(0, Gpu::bit)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_iterate_regions(agent: u64, visitor: Visitor, data: UserData) -> Status {
    call(|_| visit(Agent::of(agent)?.regions().into_iter().map(Pool::handle), visitor, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_iterate_memory_pools(agent: u64, visitor: Visitor, data: UserData) -> Status {
    call(|_| visit(Agent::of(agent)?.pools().map(Pool::handle), visitor, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_region_get_info(handle: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| value.answer(region(handle)?.info(runtime.chip, attribute)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_get_info(handle: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| value.answer(pool(handle)?.info(runtime.chip, attribute)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_memory_pool_get_info(agent: u64, handle: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| value.answer(Agent::of(agent)?.pool_info(runtime.chip, pool(handle)?, attribute)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_allocate(handle: u64, size: u64, address: Out<u64>) -> Status {
    call_for_work(|runtime| address.set_with(|| runtime.allocate(region(handle)?, size)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_allocate(handle: u64, size: u64, _flags: u32, address: Out<u64>) -> Status {
    call_for_work(|runtime| address.set_with(|| runtime.allocate(pool(handle)?, size)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_free(address: u64) -> Status {
    call(|runtime| runtime.free(address))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_free(address: u64) -> Status {
    call(|runtime| runtime.free(address))
}

/// Only one GPU's memory is closed to another. Access is never taken away.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agents_allow_access(count: u32, agents: In<u64>, _flags: In<u32>, address: u64) -> Status {
    call(|runtime| {
        require(count > 0 && address != 0)?;
        let gpus = gpus_among(agents, count as usize)?;
        for address in [address].into_iter().chain(crate::hip::block_with_twin(address)) {
            runtime.system.memory.find(address).inspect(|allocation| allocation.admit(gpus));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_assign_agent(address: u64, agent: u64, access: u32) -> Status {
    call(|_| require(address != 0 && (1..=3).contains(&access)).and(Agent::of(agent).map(drop)))
}

/// The specification makes this a hint, which gives a base-profile agent no access.
#[unsafe(no_mangle)]
extern "C" fn hsa_memory_register(address: u64, size: u64) -> Status {
    call(|_| require(address == 0 || size > 0))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_deregister(_address: u64, _size: u64) -> Status {
    call(|_| Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_lock(address: u64, size: u64, agents: In<u64>, count: i32, pinned: Out<u64>) -> Status {
    hsa_amd_memory_lock_to_pool(address, size, agents, count, Pool::HostCoarse.handle(), 0, pinned)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_lock_to_pool(
    address: u64,
    size: u64,
    agents: In<u64>,
    count: i32,
    handle: u64,
    _flags: u32,
    pinned: Out<u64>,
) -> Status {
    call(|runtime| {
        gpus_among(agents, count.try_into().or(Err(Status::ERROR_INVALID_ARGUMENT))?)?;
        let pool = Pool::of(handle).filter(|pool| pool.owner() == Agent::Cpu);
        pinned.set_with(|| runtime.pin(address, size, pool.ok_or(Status::ERROR_INVALID_MEMORY_POOL)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_unlock(address: u64) -> Status {
    call(|runtime| runtime.unpin(address))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_pointer_info(
    address: u64,
    info: Out<u32>,
    allocate: Option<extern "C" fn(usize) -> Out<u64>>,
    agent_count: Out<u32>,
    agents: Out<u64>,
) -> Status {
    const ALLOCATED: u64 = 1;
    const PINNED: u64 = 2;
    const REGISTERED: u64 = 1 << 32;
    call(|runtime| {
        // The caller says in the first field how much of the structure it knows.
        let room = In(info.0).get()?;
        require(address != 0 && room > 0)?;
        let block = runtime.memory.find(address, |_| {}).or_else(|| runtime.mappings.block_at(address));
        let fields = block.map_or([0; 7], |block| {
            let kind = if block.is_pinned { PINNED } else { ALLOCATED };
            let owner = block.pool.owner();
            let start = block.address;
            let flags = u64::from(block.pool.global_flags());
            [
                kind << 32,
                if block.is_pinned { runtime.pinned_address(start) } else { start },
                if owner == Agent::Cpu { start } else { 0 },
                block.size,
                block.user_data,
                owner.handle(),
                flags | REGISTERED,
            ]
        });
        let bytes = fields.map(u64::to_le_bytes).concat();
        let size = bytes.len().min(room as usize);
        info.set_bytes(&bytes[..size]).and(info.set(size as u32))?;
        if let Some(allocate) = allocate.filter(|_| !agent_count.is_null() && !agents.is_null()) {
            let allocation = runtime.system.memory.find(address & !wavetrap_machine::ALIAS_BIT);
            let can_use = |agent: &Agent| match agent {
                Agent::Cpu => block.is_some_and(|block| block.pool.owner() == Agent::Cpu),
                Agent::Gpu(gpu) => block.is_some() && allocation.as_ref().is_none_or(|it| it.is_open_to(gpu.label())),
            };
            let users: Vec<_> = Agent::all().filter(can_use).collect();
            let list = allocate(size_of::<u64>() * Agent::all().count());
            let handles: Vec<_> = users.iter().flat_map(|agent| agent.handle().to_ne_bytes()).collect();
            list.set_bytes(&handles).or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
            agent_count.offer(users.len() as u32);
            agents.offer(list.0 as u64);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_pointer_info_set_userdata(address: u64, data: UserData) -> Status {
    call(|runtime| require(runtime.memory.find(address, |block| block.user_data = data).is_some()))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_memory_create(address: u64, size: u64, ticket: Out<Ticket>) -> Status {
    call(|runtime| ticket.set_with(|| runtime.export(address, size)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_memory_attach(
    ticket: In<Ticket>,
    size: u64,
    count: u32,
    agents: In<u64>,
    address: Out<u64>,
) -> Status {
    call(|runtime| {
        let gpus = if count == 0 { !0 } else { gpus_among(agents, count as usize)? };
        address.set_with(|| runtime.import(ticket.get()?, size, gpus))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_memory_detach(address: u64) -> Status {
    call(|runtime| runtime.end_import(address))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_fill(address: u64, value: u32, count: u64) -> Status {
    call(|runtime| {
        require(address.is_multiple_of(4))?;
        runtime.system.memory.find(address & !wavetrap_machine::ALIAS_BIT).ok_or(Status::ERROR_INVALID_ALLOCATION)?;
        runtime.span(address, count.saturating_mul(4)).map(|span| runtime.fill(span, value))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_copy(to: u64, from: u64, size: u64) -> Status {
    call(|runtime| {
        runtime.copy_now(runtime.span(to, size)?, runtime.span(from, size)?);
        Ok(())
    })
}

fn transfer(runtime: &Runtime, rows: Vec<(Span, Span)>, count: u32, waits: In<u64>, done: u64) -> Result<Transfer> {
    require(done != 0)?;
    Ok(Transfer {
        dependencies: signal::signals(runtime, waits, count)?,
        awaited: None,
        steps: rows.into_iter().map(|(to, from)| Step::Copy { to: Place::At(to), from: Place::At(from) }).collect(),
        announcement: None,
        completion: runtime.signals.get(done)?,
    })
}

// The second has two more arguments, which choose an engine. Each direction has only one, so they are not read.
export!([hsa_amd_memory_async_copy, hsa_amd_memory_async_copy_on_engine]
(to: u64, to_agent: u64, from: u64, from_agent: u64, size: u64, count: u32, dependencies: In<u64>, completion: u64)
-> Status = call(|runtime| {
    let to_agent = Agent::of(to_agent)?;
    let from_agent = Agent::of(from_agent)?;
    let rows = vec![(runtime.span(to, size)?, runtime.span(from, size)?)];
    runtime.start_copy(to_agent, from_agent, transfer(runtime, rows, count, dependencies, completion)?)
}));

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_copy_engine_status(to: u64, from: u64, free_engines: Out<u32>) -> Status {
    call(|_| Agent::of(from).and_then(|_| free_engines.set(if Agent::of(to)?.is_gpu() { 1 } else { 2 })))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_get_preferred_copy_engine(to: u64, from: u64, engines: Out<u32>) -> Status {
    hsa_amd_memory_copy_engine_status(to, from, engines)
}

/// The base address, and the bytes from row to row and from slice to slice.
type Pitched = [u64; 3];

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_copy_rect(
    to: In<Pitched>,
    to_offset: In<[u32; 3]>,
    from: In<Pitched>,
    from_offset: In<[u32; 3]>,
    range: In<[u32; 3]>,
    agent: u64,
    direction: u32,
    count: u32,
    dependencies: In<u64>,
    completion: u64,
) -> Status {
    call(|runtime| {
        let [width, height, depth] = range.get()?.map(u64::from);
        let agent = Agent::of(agent)?;
        require(direction < 4)?;
        let rows = |pitched: In<Pitched>, offset: In<[u32; 3]>| -> Result<Vec<Span>> {
            let [base, pitch, slice] = pitched.get()?;
            let [x, y, z] = offset.get()?.map(u64::from);
            if [width, height, depth].contains(&0) {
                return Ok(Vec::new());
            }
            require((height == 1 || pitch >= width) && (depth == 1 || slice >= width.saturating_mul(height)))?;
            let at = |x: u64, y: u64, z: u64| {
                x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice))
            };
            let whole = runtime.span(base.saturating_add(at(x, y, z)), at(width, height - 1, depth - 1))?;
            Ok((0..height * depth).map(|row| whole.part(at(0, row % height, row / height), width)).collect())
        };
        let rows = rows(to, to_offset)?.into_iter().zip(rows(from, from_offset)?).collect();
        let [to_agent, from_agent] = [1, 2].map(|bit| if direction & bit != 0 { agent } else { Agent::Cpu });
        runtime.start_copy(to_agent, from_agent, transfer(runtime, rows, count, dependencies, completion)?)
    })
}
