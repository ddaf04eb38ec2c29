//! Asynchronous copies.
//!
//! Copies in one direction keep their order, as on a card's DMA engine: HIP relies on that. One that has nothing to
//! wait for is made at once, on the caller's thread.

use std::collections::VecDeque;
use std::sync::Mutex;

use wavetrap_device::{Stream, Timeline};

use super::{Runtime, Signal, Span, now, sleepers, spawn};
use crate::lock;
use crate::status::Result;
use crate::topology::Agent;

pub struct Transfer {
    /// Destination and source. A rectangle has several.
    pub rows: Vec<(Span, Span)>,
    pub dependencies: Vec<Signal>,
    pub completion: Signal,
}

/// By the agents that a copy goes to and comes from.
#[derive(Default)]
pub struct Engines([[Engine; 2]; 2]);

#[derive(Default)]
struct Engine {
    /// Each with what the host had seen when it asked for it. `Some` while a thread is working on them.
    waiting: Mutex<Option<VecDeque<(Transfer, Timeline)>>>,
    stream: Mutex<Stream>,
}

impl Runtime {
    pub fn start_copy(&'static self, to: Agent, from: Agent, transfer: Transfer) -> Result {
        let engine = &self.copies.0[usize::from(to == Agent::Gpu)][usize::from(from == Agent::Gpu)];
        let (after, mut waiting) = (self.order.host_timeline(), lock(&engine.waiting));
        let is_ready = transfer.dependencies.iter().all(|signal| signal.load() == 0);
        match &mut *waiting {
            Some(waiting) => waiting.push_back((transfer, after)),
            None if is_ready => self.transfer(engine, transfer, &after),
            None => {
                spawn("copies", || self.drain(engine))?;
                *waiting = Some([(transfer, after)].into());
            }
        }
        Ok(())
    }

    fn drain(&self, engine: &Engine) {
        loop {
            let mut waiting = lock(&engine.waiting);
            let Some((transfer, after)) = waiting.as_mut().and_then(VecDeque::pop_front) else {
                return *waiting = None;
            };
            drop(waiting);
            for signal in &transfer.dependencies {
                sleepers::wait(&[signal.word()], None, |values| (values[0] == 0).then_some(()));
            }
            self.transfer(engine, transfer, &after);
        }
    }

    fn transfer(&self, engine: &Engine, transfer: Transfer, after: &Timeline) {
        let (start, stream) = (now(), &mut *lock(&engine.stream));
        stream.wait_for(after);
        transfer.dependencies.iter().for_each(|&signal| self.order.acquire(stream, signal));
        transfer.rows.into_iter().for_each(|(to, from)| self.copy(stream, to, from));
        self.order.release(stream, transfer.completion);
        transfer.completion.complete(start);
    }
}
