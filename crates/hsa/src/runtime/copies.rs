//! Asynchronous copies.
//!
//! Copies in one direction are made in their order, as on a card's DMA engine. HSA does not promise that, and all of a
//! program's streams share the engine, so for the race check a copy comes only after what it waits for. One that has
//! nothing to wait for is made at once, on the caller's thread.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use wavetrap_machine::Purpose;
use wavetrap_run::MOST_GPUS;
use wavetrap_run::client::messages;
use wavetrap_system::{Stream, Timeline, Touches};

use super::activity::Actor;
use super::requests::Share;
use super::{Flag, FlagChange, FlagTest, Runtime, Signal, Span, spawn, wakeups, watch};
use crate::clock::now;
use crate::locks::lock;
use crate::status::{Result, Status};
use crate::topology::Agent;

/// Its parts happen in the order of these fields.
pub struct Transfer {
    pub dependencies: Vec<Signal>,
    pub awaited: Option<FlagTest>,
    /// A rectangle has one for each row.
    pub steps: Vec<Step>,
    pub announcement: Option<FlagChange>,
    pub completion: Signal,
}

pub enum Step {
    Copy { to: Place, from: Place },
    Swap(Span, Span),
}

pub enum Place {
    At(Span),
    /// Its address is read only when the copy is made.
    Behind {
        pointer: Flag,
        size: u64,
    },
}

/// By the agents that a copy goes to and comes from.
#[derive(Default)]
pub struct Engines([[Engine; NODES]; NODES]);

const NODES: usize = 1 + MOST_GPUS as usize;

/// A copy, what the host had seen when it asked for that, and the call in which it did.
type Waiting = (Transfer, Arc<Timeline>, Option<Share>);

#[derive(Default)]
struct Engine {
    /// Each with what the host had seen when it asked for it. `Some` while a thread is working on them.
    waiting: Mutex<Option<VecDeque<Waiting>>>,
}

impl Runtime {
    pub fn start_copy(&'static self, to: Agent, from: Agent, transfer: Transfer) -> Result {
        let engine = &self.copies.0[to.node() as usize][from.node() as usize];
        let after = self.order.host_timeline();
        let share = Share::for_copy(self);
        let mut waiting = lock(&engine.waiting);
        let is_ready = transfer.awaited.is_none() && transfer.dependencies.iter().all(|signal| signal.load() == 0);
        match &mut *waiting {
            Some(waiting) => waiting.push_back((transfer, after, share)),
            None if is_ready => self.transfer(transfer, &after, share),
            None => {
                let actor = Actor::new();
                spawn("copies", move || self.drain(engine, &actor))?;
                *waiting = Some([(transfer, after, share)].into());
            }
        }
        Ok(())
    }

    fn drain(&self, engine: &Engine, actor: &Actor) {
        loop {
            let mut waiting = lock(&engine.waiting);
            let Some((transfer, after, share)) = waiting.as_mut().and_then(VecDeque::pop_front) else {
                return *waiting = None;
            };
            drop(waiting);
            for &signal in &transfer.dependencies {
                let wait = || wakeups::wait(&[signal.word()], None, |values| (values[0] == 0).then_some(()));
                actor.wait(move || signal.load() == 0, wait);
            }
            transfer.awaited.iter().for_each(|flag| actor.wait(|| false, || flag.wait()));
            self.transfer(transfer, &after, share);
        }
    }

    fn transfer(&self, transfer: Transfer, after: &Timeline, share: Option<Share>) {
        let start = now();
        let stream = &mut Stream::for_one_copy();
        stream.wait_for(after);
        transfer.dependencies.iter().for_each(|&signal| self.order.acquire(stream, signal));
        // Copies that count one signal down are parts of one, such as the rows of a rectangle.
        self.order.acquire(stream, transfer.completion);
        if transfer.awaited.is_some() {
            self.acquire_values(stream);
        }
        let running = watch::begin_work(stream);
        let mut touches = Touches::default();
        for step in transfer.steps {
            if self.take_step(stream, step, share.as_ref(), &mut touches).is_err() {
                messages::fail("a copy of a batch was left out, for the reason above".into());
            }
        }
        touches.talks_to_host = transfer.announcement.is_some();
        watch::note_work(stream, None, share.as_ref(), touches);
        drop((running, share));
        if let Some(announcement) = transfer.announcement {
            // Whoever sees the flag must find it written, and must come after the copy.
            self.system.filled(stream, announcement.address(), 8);
            self.order.release_values(stream);
            let _permit = self.ipc.allow_writes();
            announcement.apply();
        }
        self.order.release(stream, transfer.completion);
        self.retire_settled_work();
        transfer.completion.complete(start);
    }

    fn take_step(&self, stream: &mut Stream, step: Step, share: Option<&Share>, touches: &mut Touches) -> Result {
        let resolve = |place| match place {
            Place::At(span) => Ok(span),
            Place::Behind { pointer, size } => self.span(pointer.load(), size).inspect_err(|_| {
                messages::warn(format!("an indirect copy finds {:#x} as its address", pointer.load()));
            }),
        };
        match step {
            Step::Copy { to, from } => {
                let [to, from] = [resolve(to)?, resolve(from)?];
                self.copy(stream, to, from, share);
                watch::touch(touches, from.bytes(), false);
                watch::touch(touches, to.bytes(), true);
            }
            Step::Swap(first, second) => {
                self.swap(stream, first, second)?;
                [first, second].into_iter().for_each(|side| watch::touch(touches, side.bytes(), true));
            }
        }
        Ok(())
    }

    /// The bytes pass through device memory, so that what the checks know of them changes places too.
    fn swap(&self, stream: &mut Stream, first: Span, second: Span) -> Result {
        let memory = &self.system.memory;
        let room = memory.allocate(first.size().max(1), Purpose::default()).map_err(|error| {
            messages::warn(error.to_string());
            Status::ERROR_OUT_OF_RESOURCES
        })?;
        let aside = self.span(room.address, first.size())?;
        for (to, from) in [(aside, first), (first, second), (second, aside)] {
            self.copy(stream, to, from, None);
        }
        memory.free(room.address).map(drop).or(Err(Status::ERROR))
    }
}
