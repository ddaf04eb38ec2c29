//! A queue's packet processor.
//!
//! Each packet ends before the next begins, as if all had the barrier bit. When a kernel is stopped or a packet is
//! malformed, the queue's error handler is called, as on a card; most end the process. If it returns, the queue runs
//! no more kernels, but still completes its packets, so that nobody waits for ever.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, RwLockReadGuard};

use wavetrap_debugger::Work;
use wavetrap_debugger::program::Agent;
use wavetrap_machine::{At, Dispatch, Observer};
use wavetrap_model::{Related, Snapshot, StopReason};
use wavetrap_run::Message;
use wavetrap_run::client::messages;
use wavetrap_system::{Checks, Console, Error, Host, Job, Others, Outcome, Progress, Stream};

use super::follower::Follower;
use super::packet::{self, Malformed, Packet, Wait};
use super::{Queue, failure};
use crate::clock::now;
use crate::locks::lock;
use crate::runtime::activity::Actor;
use crate::runtime::hostcalls::Calls;
use crate::runtime::requests::Share;
use crate::runtime::{Runtime, Signal, wakeups};
use crate::status::{Result, Status};

pub fn serve(runtime: &'static Runtime, queue: &Queue, actor: &Arc<Actor>) {
    for index in 0.. {
        let slot = queue.slot(index);
        let write_index = queue.write_index();
        let is_there = move || index < write_index.load(SeqCst) && packet::is_written(slot);
        let words = [queue.stop_flag().into(), queue.doorbell.counter().into()];
        actor.wait(is_there, || wakeups::wait(&words, None, |values| (values[0] != 0 || is_there()).then_some(())));
        if is_stopping(queue) {
            return;
        }
        queue.count_dispatches();
        let share = lock(&queue.requests).remove(&index);
        let start = now();
        let completion = packet::completion(runtime, slot).ok().flatten();
        // In this order, the host cannot ring and then wait for something in between.
        let seen_by_now = runtime.order.host_timeline();
        // While this is held, the work that the packet is not ordered after is not retired.
        let (mut stream, _after) = lock(&queue.progress).begin_packet(seen_by_now);
        if queue.has_failed.load(SeqCst) {
            messages::warn("a queue has failed, so the packets that follow in it are dropped".into());
        } else if let Err(status) = process(runtime, queue, actor, &mut stream, index, share.as_ref()) {
            queue.has_failed.store(true, SeqCst);
            failure::announce(runtime, queue, status);
        }
        if is_stopping(queue) {
            return;
        }
        drop(share);
        let mut progress = lock(&queue.progress);
        let stream = progress.end_packet(stream);
        completion.inspect(|&signal| runtime.order.release(stream, signal));
        drop(progress);
        runtime.retire_settled_work();
        packet::clear(slot);
        queue.read_index().store(index + 1, SeqCst);
        completion.map_or_else(wakeups::wake, |signal| signal.complete(start));
    }
}

fn is_stopping(queue: &Queue) -> bool {
    queue.stop_flag().load(SeqCst) != 0
}

fn process(
    runtime: &'static Runtime,
    queue: &Queue,
    actor: &Arc<Actor>,
    stream: &mut Stream,
    index: u64,
    share: Option<&Share>,
) -> Result {
    match packet::read(runtime, queue, index) {
        Ok(Packet::Dispatch(dispatch)) => {
            let mut follower = Follower::new(runtime, actor, stream, &dispatch);
            let result = dispatch_kernel(runtime, queue, stream, dispatch, &mut follower);
            follower.finish(runtime, stream, share);
            result
        }
        Ok(Packet::Barrier { waits, needs_all }) => {
            pass_barrier(queue, actor, waits, needs_all, |signal| {
                runtime.order.acquire(stream, signal);
                if signal.is_exposed() {
                    runtime.acquire_values(stream);
                }
            });
            Ok(())
        }
        Err(Malformed(status, problem)) => {
            messages::warn(format!("packet {index} of a queue is malformed: {problem}"));
            Err(status)
        }
    }
}

/// A signal counts once it has been seen to meet its condition.
fn pass_barrier(queue: &Queue, actor: &Actor, mut waits: Vec<Wait>, needs_all: bool, mut on_met: impl FnMut(Signal)) {
    while !waits.is_empty() {
        let words: Vec<_> = waits.iter().map(|wait| wait.signal.word()).chain([queue.stop_flag().into()]).collect();
        let check = |values: &[i64]| {
            let met = waits.iter().zip(values).position(|(wait, value)| wait.condition.holds(value & wait.mask));
            (met.is_some() || is_stopping(queue)).then_some(met)
        };
        let open = waits.clone();
        let can_go_on = move || open.iter().any(|wait| wait.condition.holds(wait.signal.load() & wait.mask));
        let met = actor.wait(can_go_on, || wakeups::wait(&words, None, check));
        let Some(index) = met.flatten() else { return };
        on_met(waits.swap_remove(index).signal);
        if !needs_all {
            return;
        }
    }
}

fn dispatch_kernel(
    runtime: &'static Runtime,
    queue: &Queue,
    stream: &mut Stream,
    dispatch: Dispatch,
    follower: &mut Follower,
) -> Result {
    let kernel = dispatch.kernel.info().demangled_name().to_owned();
    let is_checked = runtime.system.applied_to(&dispatch).0 != Checks::NONE;
    messages::send(Message::Began { kernel: kernel.clone() });
    runtime.system.name_submitter(queue.address(), queue.submitter(dispatch.id));
    runtime.order.begin(stream, &kernel);
    runtime.look_for_orphans(runtime.system.pointer_arguments(&dispatch).map(|(_, pointer)| pointer), Some(&dispatch));
    let calls = Calls::of(runtime, &dispatch);
    let mut relay = Relay { runtime, queue, reason: None, permit: None, calls, follower, only_polls: Cell::new(false) };
    let outcome = catch_unwind(AssertUnwindSafe(|| execute(runtime, stream, dispatch, &mut relay)));
    runtime.blocked.end_dispatch();
    runtime.end_kernel(stream, &kernel);
    let result = match outcome {
        Ok(Ok(Outcome::Completed | Outcome::Interrupted)) => Ok(()),
        Ok(Ok(Outcome::Aborted)) => Err(match relay.reason {
            Some(StopReason::Fault) => Status::ERROR_MEMORY_FAULT,
            Some(StopReason::IllegalInstruction) => Status::ERROR_ILLEGAL_INSTRUCTION,
            _ => Status::ERROR_EXCEPTION,
        }),
        Ok(Err(error)) => {
            messages::fail(format!("cannot run `{kernel}`: {error}"));
            Err(Status::ERROR)
        }
        Err(_) => {
            messages::fail(format!("wavetrap itself failed in `{kernel}`; please report this, with the message above"));
            Err(Status::ERROR)
        }
    };
    messages::report(&runtime.system, Some(Message::Ended { kernel, is_checked }));
    result
}

/// Every dispatch of the process runs here, on its queue's thread.
fn execute(
    runtime: &Runtime,
    stream: &mut Stream,
    dispatch: Dispatch,
    relay: &mut Relay,
) -> std::result::Result<Outcome, Error> {
    static DEBUGGER: OnceLock<Option<Agent>> = OnceLock::new();
    let calls = relay.calls;
    let device = &runtime.devices[usize::from(relay.queue.gpu.0)];
    if let Some(debugger) = DEBUGGER.get_or_init(|| Agent::connect(messages::flush_program_output)) {
        let work = Work { device: device.clone(), dispatch, observer: Some(Box::new(Interrupts(calls))) };
        relay.follower.leave_to_debugger();
        relay.reason = debugger.run(work);
        return Ok(if relay.reason.is_some() { Outcome::Aborted } else { Outcome::Completed });
    }
    let mut job = Job::on(device, Some(stream), dispatch, move |_| vec![Box::new(Interrupts(calls))])?;
    runtime.note_work(stream);
    relay.permit = Some(relay.runtime.ipc.allow_writes());
    let outcome = job.run(relay);
    relay.permit = None;
    job.finish();
    outcome
}

/// Wakes the host when a wave has changed a signal.
struct Interrupts(Option<Calls>);

impl Observer for Interrupts {
    fn message(&mut self, _: At) {
        self.0.inspect(|calls| calls.pass_on());
        wakeups::wake();
    }
}

/// The console of a dispatch, which is in `wavetrap run`.
struct Relay<'a> {
    runtime: &'static Runtime,
    queue: &'a Queue,
    /// Of the last stop.
    reason: Option<StopReason>,
    /// To write device memory. It is given up for a moment at each pulse.
    permit: Option<RwLockReadGuard<'static, ()>>,
    calls: Option<Calls>,
    follower: &'a mut Follower,
    /// As the search for hangs has last said.
    only_polls: Cell<bool>,
}

impl Console for Relay<'_> {
    fn stopped(&mut self, snapshot: &Snapshot) {
        self.reason = snapshot.stop.as_ref().map(|stop| stop.reason);
        if self.reason == Some(StopReason::Deadlock) {
            self.runtime.sharers.announce_deadlock();
        }
        if self.reason != Some(StopReason::Interrupted) {
            messages::show(Message::Stopped(snapshot.clone().into()));
        }
    }

    fn host(&self, is_waiting: bool, wait: Option<&Related>) -> (Host, Others) {
        self.only_polls.set(is_waiting);
        if is_waiting && self.runtime.sharers.is_in_reported_deadlock() {
            return (Host::Deadlocked, Others::default());
        }
        self.runtime.standstill(self.queue.gpu, is_waiting, wait).unwrap_or((Host::Busy, Others::default()))
    }

    fn progress(&mut self, Progress { kernel, groups_finished, groups, instructions, elapsed }: Progress) -> bool {
        self.permit = None;
        self.follower.pulse(groups_finished, self.only_polls.get());
        // The listening thread may have been changing signals when the wave called.
        self.calls.inspect(|calls| calls.pass_on());
        // A kernel may change a signal and send no interrupt.
        wakeups::wake();
        // The process may end, or be killed, before the kernel does.
        messages::report(&self.runtime.system, None);
        messages::try_flush_program_output();
        messages::send(Message::Progress { kernel: kernel.into(), groups_finished, groups, instructions, elapsed });
        self.permit = Some(self.runtime.ipc.allow_writes());
        !is_stopping(self.queue)
    }
}
