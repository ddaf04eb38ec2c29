//! Queues and their indices.

use std::sync::atomic::Ordering::SeqCst;

use wavetrap_run::client::messages;

use super::{In, Out, UserData, call, call_for_work, export};
use crate::runtime::{ErrorHandler, Runtime};
use crate::status::{Result, Status, require};
use crate::topology::{Agent, QUEUE_SIZES, Value, has_cooperative_queues};

const PACKET_BYTES: u32 = 64;
const HIGHEST_PRIORITY: u32 = 2;

type ErrorCallback = Option<extern "C" fn(Status, u64, UserData)>;

fn create(
    runtime: &'static Runtime,
    agent: Agent,
    packets: u32,
    kind: u32,
    on_error: ErrorCallback,
    data: UserData,
) -> Result<u64> {
    const COOPERATIVE: u32 = 2;
    require(packets.is_power_of_two() && packets <= *QUEUE_SIZES.end() && kind <= COOPERATIVE)?;
    let gpu = agent.gpu().filter(|_| kind != COOPERATIVE || has_cooperative_queues(runtime.chip));
    let gpu = gpu.ok_or(Status::ERROR_INVALID_QUEUE_CREATION)?;
    let on_error = on_error.map(|call| Box::new(move |status, queue| call(status, queue, data)) as ErrorHandler);
    runtime.create_queue(gpu, packets.max(*QUEUE_SIZES.start()), kind, on_error)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_create(
    agent: u64,
    size: u32,
    kind: u32,
    on_error: ErrorCallback,
    data: UserData,
    _scratch_hint: u32,
    _lds_hint: u32,
    queue: Out<u64>,
) -> Status {
    call_for_work(|runtime| {
        let agent = Agent::of(agent)?;
        queue.set_with(|| create(runtime, agent, size, kind, on_error, data))
    })
}

/// `hsa_amd_queue_create_desc_t`, with the parameters of a compute queue in its union.
#[derive(Clone, Copy)]
#[repr(C)]
struct Description {
    version: u16,
    /// They ask for the ring or the header in device memory. The program can reach both wherever they are.
    _flags: u16,
    engine: u8,
    reserved_in_header: [u8; 3],
    ring_bytes: u32,
    priority: u32,
    on_error: ErrorCallback,
    data: UserData,
    /// The result, or null.
    queue: u64,
    mask: *const u32,
    kind: u32,
    _scratch_hint: u32,
    mask_bits: u32,
    reserved_for_engine: [u32; 3],
    traffic_class: u32,
    reserved: [u8; 20],
}

const _: () = assert!(size_of::<Description>() == 96);

impl Description {
    fn create(&self, runtime: &'static Runtime, agent: Agent) -> Result<u64> {
        const VERSION: u16 = 1;
        const COMPUTE: u8 = 0;
        const LAST_ENGINE: u8 = 2;
        require(self.version == VERSION && self.engine <= LAST_ENGINE && self.priority <= HIGHEST_PRIORITY)?;
        require(self.reserved_in_header == [0; 3] && self.traffic_class == 0 && self.reserved == [0; 20])?;
        require(self.ring_bytes.is_power_of_two())?;
        if self.engine != COMPUTE {
            messages::warn(
                "wavetrap has only compute queues, so the program got an error for an SDMA or AIE queue".into(),
            );
            return Err(Status::ERROR_INVALID_QUEUE_CREATION);
        }
        require(self.reserved_for_engine == [0; 3])?;
        if self.mask_bits > 0 {
            accept_mask(runtime, self.mask_bits, In(self.mask))?;
        }
        create(runtime, agent, self.ring_bytes / PACKET_BYTES, self.kind, self.on_error, self.data)
    }
}

/// If some queues cannot be made, the others still are, and the result is the first error.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_queue_create(agent: u64, descriptions: Out<Description>, count: u32) -> Status {
    call_for_work(|runtime| {
        let agent = Agent::of(agent)?;
        require(count > 0)?;
        let mut outcome = Ok(());
        for (index, description) in In(descriptions.0).list(count as usize)?.to_vec().into_iter().enumerate() {
            let created = description.create(runtime, agent);
            let answered = Description { queue: created.unwrap_or(0), ..description };
            Out(descriptions.0.wrapping_add(index)).set(answered)?;
            outcome = outcome.and(created.map(drop));
        }
        outcome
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
    messages::warn("a store to a queue's read index is ignored: only the GPU may change it".into());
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
    call(|runtime| runtime.queues.get(queue).and(require(priority <= HIGHEST_PRIORITY)))
}

/// A mask changes how fast a card runs a kernel, and not its results.
fn accept_mask(runtime: &Runtime, bits: u32, mask: In<u32>) -> Result {
    require(bits.is_multiple_of(32) && mask.list(bits as usize / 32).is_ok())?;
    runtime.system.note("a queue's mask of compute units has no effect on the emulator".into());
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_queue_cu_set_mask(queue: u64, bits: u32, mask: In<u32>) -> Status {
    call(|runtime| runtime.queues.get(queue).and_then(|_| accept_mask(runtime, bits, mask)))
}

/// There is no doorbell id, since HIP would store to it as an address and no thread would wake.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_queue_get_info(queue: u64, attribute: u32, value: Out<u8>) -> Status {
    let answer = |gpu| match attribute {
        0 => Some(Value::U64(Agent::Gpu(gpu).handle())), // AGENT
        2 => Some(Value::U32(u32::MAX)),                 // USE_COUNT: it is not a counted queue
        4..=7 => Some(Value::Bytes(vec![0xff])),         // the versions of metadata packets: there are none
        8 => Some(Value::U64(0)),                        // PREFETCH_METADATA_RING_BUFFER
        _ => None,
    };
    call(|runtime| runtime.queues.get(queue).and_then(|queue| value.answer(answer(queue.gpu))))
}
