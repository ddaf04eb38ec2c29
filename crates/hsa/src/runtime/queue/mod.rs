//! AQL queues, laid out as `amd_queue_t`, since kernels read the apertures there.

mod failure;
mod follower;
mod packet;
mod processor;
mod progress;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use progress::Progress;
use wavetrap_machine::{Memory, PRIVATE_APERTURE, SHARED_APERTURE};
use wavetrap_run::client::counters;
use wavetrap_system::Stream;

use super::activity::Actor;
use super::record::Record;
use super::requests::Share;
use super::{Handles, Runtime, Signal, blocked, spawn, wakeups};
use crate::gpus::Gpu;
use crate::locks::lock;
use crate::status::{Result, Status};

const TIME_AT_EXIT: Duration = Duration::from_secs(5);

/// The layout of `amd_queue_t`.
const BYTES: u64 = 256;
const TYPE: u64 = 0;
const FEATURES: u64 = 4;
const RING: u64 = 8;
const DOORBELL: u64 = 16;
const SIZE: u64 = 24;
const ID: u64 = 32;
const WRITE_INDEX: u64 = 56;
const APERTURES: u64 = 64;
const LAST_COMPUTE_UNIT: u64 = 72;
const READ_INDEX: u64 = 128;
const READ_INDEX_OFFSET: u64 = 136;
/// Our own use of a reserved field.
const IS_INACTIVE: u64 = 96;

thread_local! {
    /// The queue in which this thread has last taken places, and the index after them.
    static LAST_CLAIM: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

/// Gets the error and the queue's address.
pub type ErrorHandler = Box<dyn Fn(Status, u64) + Send + Sync>;

pub struct Queue {
    pub gpu: Gpu,
    memory: Arc<Memory>,
    header: Record,
    ring: Record,
    size: u64,
    doorbell: Signal,
    progress: Mutex<Progress>,
    on_error: Option<ErrorHandler>,
    has_failed: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// The thread that took each packet's place. It may do so while the ring is full, so there are two rounds.
    submitters: Box<[AtomicI32]>,
    /// By the index of a packet, the call that has asked for it.
    requests: Mutex<BTreeMap<u64, Share>>,
    /// The packets before this one have been through [`Queue::count_dispatches`].
    counted: Mutex<u64>,
}

/// A place between two packets of a queue.
pub struct Position {
    queue: Arc<Queue>,
    packets_before: u64,
}

impl Position {
    /// No packet that is queued after this call begins before the errand is done.
    pub fn when_reached(self, errand: impl FnOnce(&mut Stream) + Send + 'static) {
        lock(&self.queue.progress).add_errand(self.packets_before, Box::new(errand));
    }
}

#[derive(Default)]
pub struct Queues {
    all: Handles<Queue>,
    by_doorbell: Handles<Queue>,
    created: AtomicU64,
    has_failure: AtomicBool,
}

impl Queues {
    /// Whether the program has been told that one has failed. HIP then refuses whatever it is asked.
    pub fn has_failure(&self) -> bool {
        self.has_failure.load(SeqCst)
    }

    pub fn get(&self, address: u64) -> Result<Arc<Queue>> {
        self.all.get(address).ok_or(Status::ERROR_INVALID_QUEUE)
    }

    /// For each signal that the host changes. The process may end right after it has rung a doorbell.
    pub(super) fn note_ring(&self, signal: u64) {
        self.by_doorbell.get(signal).inspect(|queue| queue.count_dispatches());
    }
}

impl Queue {
    pub fn address(&self) -> u64 {
        self.header.address
    }

    pub fn write_index(&self) -> &'static AtomicU64 {
        self.header.u64(WRITE_INDEX)
    }

    pub fn read_index(&self) -> &'static AtomicU64 {
        self.header.u64(READ_INDEX)
    }

    /// Notes that this thread has moved the write index over `packets`, and gives their start.
    pub fn claim(&self, packets: Range<u64>) -> u64 {
        let thread = blocked::this_thread();
        let count = self.submitters.len();
        packets.clone().take(count).for_each(|index| self.submitters[index as usize % count].store(thread, SeqCst));
        if let Some(share) = Share::of_current() {
            lock(&self.requests).extend(packets.clone().take(count).map(|index| (index, share.clone())));
        }
        LAST_CLAIM.set(Some((self.address(), packets.end)));
        packets.start
    }

    /// The process's first thread, if the program moved the write index by itself.
    fn submitter(&self, index: u64) -> u64 {
        let thread = self.submitters[index as usize % self.submitters.len()].load(SeqCst);
        if thread == 0 { std::process::id().into() } else { thread as u64 }
    }

    /// Tells the session of the dispatches that have been written since the last call, so that it misses those that
    /// never begin. The queue's thread calls this before it clears a packet.
    fn count_dispatches(&self) {
        let mut next = lock(&self.counted);
        let ring_end = self.read_index().load(SeqCst).saturating_add(self.size);
        let end = self.write_index().load(SeqCst).min(ring_end);
        while *next < end && packet::is_written(self.slot(*next)) {
            if packet::is_dispatch(self.slot(*next)) {
                counters::SUBMITTED.add_one();
            }
            *next += 1;
        }
    }

    fn slot(&self, index: u64) -> Record {
        self.ring.part(index % self.size * packet::BYTES, packet::BYTES).expect("the ring has this many slots")
    }

    /// Not 0 once the queue is to stop.
    fn stop_flag(&self) -> &'static AtomicI64 {
        self.header.i64(IS_INACTIVE)
    }

    /// Abandons the running kernel and the packets after it.
    pub fn inactivate(&self) {
        wakeups::ring(self.stop_flag());
        // The error handler, which runs on the queue's thread, may destroy the queue.
        let thread = lock(&self.thread).take().filter(|thread| thread.thread().id() != std::thread::current().id());
        drop(thread.map(JoinHandle::join));
        lock(&self.progress).abandon();
    }
}

impl Drop for Queue {
    /// No sooner: the header has the flag that a thread reads after its own error handler destroyed the queue.
    fn drop(&mut self) {
        let _ = self.memory.free(self.header.address);
    }
}

impl Runtime {
    /// `size` is a power of two.
    pub fn create_queue(&'static self, gpu: Gpu, size: u32, kind: u32, on_error: Option<ErrorHandler>) -> Result<u64> {
        let allocate =
            |name, bytes| Record::allocate(&self.system.memory, name, bytes).or(Err(Status::ERROR_OUT_OF_RESOURCES));
        let header = allocate("queue", BYTES)?;
        let ring = allocate("dispatch packets", u64::from(size) * packet::BYTES)?;
        let doorbell = self.signals.create_doorbell()?;
        let id = self.queues.created.fetch_add(1, SeqCst);
        let kernel_dispatch = 1;
        let last_unit = self.chip.target.compute_units() - 1;
        let words = [(TYPE, kind), (FEATURES, kernel_dispatch), (SIZE, size), (LAST_COMPUTE_UNIT, last_unit)];
        for (field, value) in words.into_iter().chain([(READ_INDEX_OFFSET, READ_INDEX as u32)]) {
            header.u32(field).store(value, SeqCst);
        }
        let apertures = SHARED_APERTURE >> 32 | PRIVATE_APERTURE;
        for (field, value) in [(RING, ring.address), (DOORBELL, doorbell.handle()), (ID, id), (APERTURES, apertures)] {
            header.u64(field).store(value, SeqCst);
        }
        let queue = Arc::new(Queue {
            gpu,
            memory: self.system.memory.clone(),
            header,
            ring,
            size: size.into(),
            doorbell,
            progress: Mutex::new(Progress::new()),
            on_error,
            has_failed: false.into(),
            thread: Mutex::default(),
            counted: Mutex::default(),
            requests: Mutex::default(),
            submitters: (0..2 * size).map(|_| AtomicI32::new(0)).collect(),
        });
        (0..queue.size).for_each(|index| packet::clear(queue.slot(index)));
        let served = queue.clone();
        let actor = Arc::new(Actor::new());
        *lock(&queue.thread) = Some(spawn("queue", move || processor::serve(self, &served, &actor))?);
        self.queues.by_doorbell.insert(doorbell.handle(), queue.clone());
        self.queues.all.insert(header.address, queue);
        Ok(header.address)
    }

    /// The place after the last packet that `submit` puts into any queue.
    pub fn position_after(&self, submit: impl FnOnce()) -> Option<Position> {
        LAST_CLAIM.set(None);
        submit();
        let (queue, packets_before) = LAST_CLAIM.get()?;
        Some(Position { queue: self.queues.all.get(queue)?, packets_before })
    }

    /// The host is about to store `value` to a signal, which may be a doorbell.
    pub fn note_ring(&self, signal: u64, value: i64) {
        if let Some(queue) = self.queues.by_doorbell.get(signal) {
            let end = queue.write_index().load(SeqCst).min((value as u64).saturating_add(1));
            let after = self.order.host_timeline();
            lock(&queue.progress).add_ring(end, after);
        }
    }

    pub fn destroy_queue(&self, address: u64) -> Result {
        let queue = self.queues.all.remove(address).ok_or(Status::ERROR_INVALID_QUEUE)?;
        self.queues.by_doorbell.remove(queue.doorbell.handle());
        queue.inactivate();
        let _ = self.system.memory.free(queue.ring.address);
        self.signals.release(queue.doorbell)
    }

    /// A program may launch a kernel and exit. That kernel is still checked, if it does not take long.
    pub(super) fn let_queues_finish(&self) {
        let deadline = Instant::now() + TIME_AT_EXIT;
        let is_busy = |(_, queue): &(u64, Arc<Queue>)| {
            let is_served = lock(&queue.thread).is_some() && !queue.has_failed.load(SeqCst);
            let index = queue.read_index().load(SeqCst);
            is_served && index < queue.write_index().load(SeqCst) && packet::is_written(queue.slot(index))
        };
        while self.queues.all.all().iter().any(is_busy) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub(super) fn destroy_queues(&self) {
        for (address, _) in self.queues.all.all() {
            let _ = self.destroy_queue(address);
        }
    }
}
