//! Queues and their indices.

use std::sync::atomic::Ordering::SeqCst;

use super::{In, Out, UserData, call, export};
use crate::link;
use crate::runtime::ErrorHandler;
use crate::status::{Status, require};
use crate::topology::{Agent, QUEUE_SIZES, Value, has_cooperative_queues};

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_create(
    agent: u64,
    size: u32,
    kind: u32,
    on_error: Option<extern "C" fn(Status, u64, UserData)>,
    data: UserData,
    _scratch_hint: u32,
    _lds_hint: u32,
    queue: Out<u64>,
) -> Status {
    const COOPERATIVE: u32 = 2;
    call(|runtime| {
        let agent = Agent::of(agent)?;
        require(size.is_power_of_two() && size <= *QUEUE_SIZES.end() && kind <= COOPERATIVE)?;
        if agent != Agent::Gpu || kind == COOPERATIVE && !has_cooperative_queues(runtime.chip) {
            return Err(Status::ERROR_INVALID_QUEUE_CREATION);
        }
        let on_error = on_error.map(|call| Box::new(move |status, queue| call(status, queue, data)) as ErrorHandler);
        queue.set_with(|| runtime.create_queue(size.max(*QUEUE_SIZES.start()), kind, on_error))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_destroy(queue: u64) -> Status {
    call(|runtime| require(queue != 0).and_then(|()| runtime.destroy_queue(queue)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_inactivate(queue: u64) -> Status {
    call(|runtime| require(queue != 0).and_then(|()| runtime.queues.get(queue)).map(|queue| queue.inactivate()))
}

export!([hsa_queue_load_read_index_relaxed, hsa_queue_load_read_index_acquire, hsa_queue_load_read_index_scacquire]
    (queue: u64) -> u64, or 0, |runtime| Ok(runtime.queues.get(queue)?.read_index().load(SeqCst)));

export!([hsa_queue_store_read_index_relaxed, hsa_queue_store_read_index_release, hsa_queue_store_read_index_screlease]
(_queue: u64, _value: u64) -> (), or (), |_| {
    link::warn("a store to a queue's read index is ignored: only the GPU may change it".into());
    Ok(())
});

export!([hsa_queue_load_write_index_relaxed, hsa_queue_load_write_index_acquire, hsa_queue_load_write_index_scacquire]
    (queue: u64) -> u64, or 0, |runtime| Ok(runtime.queues.get(queue)?.write_index().load(SeqCst)));

export!([hsa_queue_store_write_index_relaxed, hsa_queue_store_write_index_release,
hsa_queue_store_write_index_screlease](queue: u64, value: u64) -> (), or (),
|runtime| runtime.queues.get(queue).map(|queue| {
    queue.claim(queue.write_index().load(SeqCst)..value);
    queue.write_index().store(value, SeqCst);
}));

export!([hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_acquire, hsa_queue_add_write_index_release,
    hsa_queue_add_write_index_acq_rel, hsa_queue_add_write_index_scacquire, hsa_queue_add_write_index_screlease,
    hsa_queue_add_write_index_scacq_screl](queue: u64, value: u64) -> u64, or 0,
    |runtime| runtime.queues.get(queue).map(|queue| {
    let first = queue.write_index().fetch_add(value, SeqCst);
    queue.claim(first..first.saturating_add(value))
}));

export!([hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_acquire, hsa_queue_cas_write_index_release,
hsa_queue_cas_write_index_acq_rel, hsa_queue_cas_write_index_scacquire, hsa_queue_cas_write_index_screlease,
hsa_queue_cas_write_index_scacq_screl](queue: u64, expected: u64, value: u64) -> u64, or expected,
|runtime| {
    let queue = runtime.queues.get(queue)?;
    let swapped = queue.write_index().compare_exchange(expected, value, SeqCst, SeqCst);
    Ok(swapped.map_or_else(|seen| seen, |first| queue.claim(first..value)))
});

/// Each queue has a thread of its own, so none waits for another whatever its priority.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_queue_set_priority(queue: u64, priority: u32) -> Status {
    call(|runtime| runtime.queues.get(queue).and(require(priority <= 2)))
}

/// A mask changes how fast a card runs a kernel, and not its results.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_queue_cu_set_mask(queue: u64, bits: u32, mask: In<u32>) -> Status {
    call(|runtime| {
        runtime.queues.get(queue)?;
        require(bits.is_multiple_of(32) && mask.list(bits as usize / 32).is_ok())?;
        runtime.device.note("a queue's mask of compute units has no effect on the emulator".into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_queue_get_info(queue: u64, attribute: u32, value: Out<u8>) -> Status {
    let agent = (attribute == 0).then_some(Value::U64(Agent::Gpu as u64));
    call(|runtime| runtime.queues.get(queue).and_then(|_| value.answer(agent)))
}
