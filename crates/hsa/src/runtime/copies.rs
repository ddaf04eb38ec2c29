//! Asynchronous copies.
//!
//! Copies in one direction keep their order, as on a card's DMA engine: HIP relies on that. One that has nothing to
//! wait for is made at once, on the caller's thread.

use std::collections::VecDeque;
use std::sync::Mutex;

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

/// For each direction, the copies that wait. `Some` while a thread is working on them.
#[derive(Default)]
pub struct Engines([[Engine; 2]; 2]);

type Engine = Mutex<Option<VecDeque<Transfer>>>;

impl Runtime {
    pub fn start_copy(&'static self, to: Agent, from: Agent, transfer: Transfer) -> Result {
        let engine = &self.copies.0[usize::from(to == Agent::Gpu)][usize::from(from == Agent::Gpu)];
        let mut waiting = lock(engine);
        match &mut *waiting {
            Some(waiting) => waiting.push_back(transfer),
            None if transfer.dependencies.iter().all(|signal| signal.load() == 0) => self.transfer(transfer),
            None => {
                spawn("copies", || self.drain(engine))?;
                *waiting = Some([transfer].into());
            }
        }
        Ok(())
    }

    fn drain(&self, engine: &Engine) {
        loop {
            let mut waiting = lock(engine);
            let Some(transfer) = waiting.as_mut().and_then(VecDeque::pop_front) else { return *waiting = None };
            drop(waiting);
            for signal in &transfer.dependencies {
                sleepers::wait(&[signal.word()], None, |values| (values[0] == 0).then_some(()));
            }
            self.transfer(transfer);
        }
    }

    fn transfer(&self, transfer: Transfer) {
        let start = now();
        transfer.rows.into_iter().for_each(|(to, from)| self.copy(to, from));
        transfer.completion.complete(start);
    }
}
