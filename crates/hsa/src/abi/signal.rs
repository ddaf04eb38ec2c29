//! Signals, their handlers and their profiling times.

use std::sync::atomic::Ordering::SeqCst;

use super::{In, Out, UserData, call, export};
use crate::clock::now;
use crate::runtime::{Condition, Handler, Runtime, Signal, Ticket};
use crate::status::{Result, Status, require};
use crate::topology::Agent;

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_create(value: i64, count: u32, consumers: In<u64>, signal: Out<u64>) -> Status {
    call(|runtime| {
        let consumers = consumers.list(count as usize)?;
        require(consumers.iter().enumerate().all(|(index, agent)| !consumers[..index].contains(agent)))?;
        signal.set_with(|| Ok(runtime.signals.create(value)?.handle()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_create(
    value: i64,
    count: u32,
    consumers: In<u64>,
    flags: u64,
    signal: Out<u64>,
) -> Status {
    const BETWEEN_PROCESSES: u64 = 2;
    if flags & BETWEEN_PROCESSES != 0 {
        return call(|runtime| signal.set_with(|| runtime.create_shared_signal(value)));
    }
    hsa_signal_create(value, count, consumers, signal)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_signal_create(signal: u64, ticket: Out<Ticket>) -> Status {
    call(|runtime| ticket.set_with(|| runtime.export_signal(signal)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_ipc_signal_attach(ticket: In<Ticket>, signal: Out<u64>) -> Status {
    call(|runtime| signal.set_with(|| runtime.import_signal(ticket.get()?)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_destroy(signal: u64) -> Status {
    call(|runtime| require(signal != 0).and_then(|()| runtime.destroy_signal(signal)))
}

export!([hsa_signal_load_relaxed, hsa_signal_load_acquire, hsa_signal_load_scacquire](signal: u64) -> i64, or 0,
    |runtime| Ok(runtime.look_at_signal(runtime.signals.get(signal)?)));

export!([hsa_signal_store_relaxed, hsa_signal_store_release, hsa_signal_store_screlease]
    (signal: u64, value: i64) -> (), or (), |runtime| runtime.store_signal(signal, value));

export!([hsa_signal_silent_store_relaxed, hsa_signal_silent_store_screlease]
    (signal: u64, value: i64) -> (), or (), |runtime| runtime.store_signal_silently(signal, value));

export!([hsa_signal_exchange_relaxed, hsa_signal_exchange_acquire, hsa_signal_exchange_release,
    hsa_signal_exchange_acq_rel, hsa_signal_exchange_scacquire, hsa_signal_exchange_screlease,
    hsa_signal_exchange_scacq_screl](signal: u64, value: i64) -> i64, or 0,
    |runtime| runtime.change_signal(signal, |cell| cell.swap(value, SeqCst)));

export!([hsa_signal_cas_relaxed, hsa_signal_cas_acquire, hsa_signal_cas_release, hsa_signal_cas_acq_rel,
hsa_signal_cas_scacquire, hsa_signal_cas_screlease, hsa_signal_cas_scacq_screl]
(signal: u64, expected: i64, value: i64) -> i64, or expected,
|runtime| runtime.change_signal(signal, |cell| {
    cell.compare_exchange(expected, value, SeqCst, SeqCst).unwrap_or_else(|seen| seen)
}));

macro_rules! export_update {
    ($method:ident: $($name:ident),+) => {
        export!([$($name),+](signal: u64, value: i64) -> (), or (),
            |runtime| runtime.change_signal(signal, |cell| cell.$method(value, SeqCst)).map(drop));
    };
}

export_update!(fetch_add: hsa_signal_add_relaxed, hsa_signal_add_acquire, hsa_signal_add_release,
    hsa_signal_add_acq_rel, hsa_signal_add_scacquire, hsa_signal_add_screlease, hsa_signal_add_scacq_screl);
export_update!(fetch_sub: hsa_signal_subtract_relaxed, hsa_signal_subtract_acquire, hsa_signal_subtract_release,
    hsa_signal_subtract_acq_rel, hsa_signal_subtract_scacquire, hsa_signal_subtract_screlease,
    hsa_signal_subtract_scacq_screl);
export_update!(fetch_and: hsa_signal_and_relaxed, hsa_signal_and_acquire, hsa_signal_and_release,
    hsa_signal_and_acq_rel, hsa_signal_and_scacquire, hsa_signal_and_screlease, hsa_signal_and_scacq_screl);
export_update!(fetch_or: hsa_signal_or_relaxed, hsa_signal_or_acquire, hsa_signal_or_release,
    hsa_signal_or_acq_rel, hsa_signal_or_scacquire, hsa_signal_or_screlease, hsa_signal_or_scacq_screl);
export_update!(fetch_xor: hsa_signal_xor_relaxed, hsa_signal_xor_acquire, hsa_signal_xor_release,
    hsa_signal_xor_acq_rel, hsa_signal_xor_scacquire, hsa_signal_xor_screlease, hsa_signal_xor_scacq_screl);

// A wait on something that is no signal gives a value that ends the caller's loop.
export!([hsa_signal_wait_relaxed, hsa_signal_wait_acquire, hsa_signal_wait_scacquire]
(signal: u64, comparison: u32, operand: i64, timeout: u64, _state: u32) -> i64,
or Condition::new(comparison, operand).map_or(operand, Condition::example),
|runtime| {
    Ok(runtime.wait_for_signal(runtime.signals.get(signal)?, Condition::new(comparison, operand)?, timeout))
});

fn waits(signals: &[Signal], comparisons: In<u32>, operands: In<i64>) -> Result<Vec<(Signal, Condition)>> {
    require(!signals.is_empty())?;
    let conditions = comparisons.list(signals.len())?.iter().zip(operands.list(signals.len())?);
    let wait = |(&signal, (&comparison, &operand))| Ok((signal, Condition::new(comparison, operand)?));
    signals.iter().zip(conditions).map(wait).collect()
}

pub(super) fn signals(runtime: &Runtime, handles: In<u64>, count: u32) -> Result<Vec<Signal>> {
    handles.list(count as usize)?.iter().map(|&handle| runtime.signals.get(handle)).collect()
}

export!([hsa_amd_signal_wait_any]
(count: u32, handles: In<u64>, comparisons: In<u32>, operands: In<i64>, timeout: u64, _state: u32, value: Out<i64>)
-> u32, or u32::MAX,
|runtime| {
    let met = runtime.wait_for_any(&waits(&signals(runtime, handles, count)?, comparisons, operands)?, timeout);
    Ok(met.inspect(|&(_, seen)| value.offer(seen)).map_or(u32::MAX, |(index, _)| index as u32))
});

// What is no signal counts as one that has met its condition with 0.
export!([hsa_amd_signal_wait_all]
(count: u32, handles: In<u64>, comparisons: In<u32>, operands: In<i64>, timeout: u64, _state: u32, values: Out<i64>)
-> u32, or u32::MAX,
|runtime| {
    let count = count as usize;
    let deadline = now().saturating_add(timeout);
    let conditions = comparisons.list(count)?.iter().zip(operands.list(count)?);
    let mut seen = Vec::new();
    for (&handle, (&comparison, &operand)) in handles.list(count)?.iter().zip(conditions) {
        let condition = Condition::new(comparison, operand)?;
        let wait = |signal| runtime.wait_for_any(&[(signal, condition)], deadline.saturating_sub(now()));
        let Some((_, value)) = runtime.signals.get(handle).map_or(Some((0, 0)), wait) else { return Ok(u32::MAX) };
        seen.extend(value.to_ne_bytes());
    }
    let _ = values.set_bytes(&seen);
    Ok(0)
});

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_group_create(count: u32, handles: In<u64>, users: u32, _: In<u64>, group: Out<u64>) -> Status {
    call(|runtime| {
        require(count > 0 && users > 0)?;
        group.set_with(|| Ok(runtime.signals.groups.add(signals(runtime, handles, count)?)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_group_destroy(group: u64) -> Status {
    call(|runtime| runtime.signals.groups.remove(group).map(drop).ok_or(Status::ERROR_INVALID_SIGNAL_GROUP))
}

export!([hsa_signal_group_wait_any_relaxed, hsa_signal_group_wait_any_scacquire]
(group: u64, comparisons: In<u32>, operands: In<i64>, _state: u32, signal: Out<u64>, value: Out<i64>)
-> Status = call(|runtime| {
    let group = runtime.signals.groups.get(group).ok_or(Status::ERROR_INVALID_SIGNAL_GROUP)?;
    require(!signal.is_null() && !value.is_null())?;
    let met = runtime.wait_for_any(&waits(&group, comparisons, operands)?, u64::MAX);
    let (index, seen) = met.ok_or(Status::ERROR)?;
    signal.set(group[index].handle()).and(value.set(seen))
}));

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_value_pointer(signal: u64, pointer: Out<u64>) -> Status {
    call(|runtime| pointer.set(runtime.signals.get(signal)?.expose_value()))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_async_handler(
    signal: u64,
    comparison: u32,
    operand: i64,
    handler: Option<extern "C" fn(i64, UserData) -> bool>,
    data: UserData,
) -> Status {
    call(|runtime| {
        let signal = runtime.signals.get(signal)?;
        let condition = Condition::new(comparison, operand)?;
        let handler = handler.ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        let action = move |value| {
            runtime.read_signal(signal);
            handler(value, data)
        };
        runtime.add_handler(Handler { trigger: Some((signal, condition)), action: Box::new(action) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_async_function(function: Option<extern "C" fn(UserData)>, data: UserData) -> Status {
    call(|runtime| {
        let function = function.ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        let action = move |_| {
            function(data);
            false
        };
        runtime.add_handler(Handler { trigger: None, action: Box::new(action) })
    })
}

/// The times are always recorded. They are the emulator's, and say nothing about a card.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_async_copy_enable(_is_enabled: bool) -> Status {
    call(|_| Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_set_profiler_enabled(queue: u64, _is_enabled: i32) -> Status {
    call(|runtime| require(queue != 0).and_then(|()| runtime.queues.get(queue).map(drop)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_async_copy_time(signal: u64, times: Out<[u64; 2]>) -> Status {
    call(|runtime| times.set(runtime.signals.get(signal)?.times()))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_dispatch_time(agent: u64, signal: u64, times: Out<[u64; 2]>) -> Status {
    call(|runtime| Agent::of(agent).and_then(|_| times.set(runtime.signals.get(signal)?.times())))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_convert_tick_to_system_domain(agent: u64, tick: u64, converted: Out<u64>) -> Status {
    call(|_| Agent::of(agent).and_then(|_| converted.set(tick)))
}
