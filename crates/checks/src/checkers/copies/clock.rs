//! What a wave knows of the progress of its work-group's waves.

use wavetrap_isa::op::{Action, Counter};

/// Operations of one kind, which a wave completes in order. Asynchronous loads and stores share a counter, but no order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Queue {
    /// Ordinary operations on LDS.
    #[default]
    Plain,
    AsyncLoads,
    AsyncStores,
    Tensors,
}

impl Queue {
    pub const OF_COPIES: [Queue; 3] = [Queue::AsyncLoads, Queue::AsyncStores, Queue::Tensors];

    pub fn of(counter: Counter, action: Action) -> Queue {
        match (counter, action) {
            (Counter::Tensor, _) => Queue::Tensors,
            (_, Action::Store) => Queue::AsyncStores,
            _ => Queue::AsyncLoads,
        }
    }

    pub fn counter(self) -> Counter {
        match self {
            Queue::Plain => Counter::Lds,
            Queue::AsyncLoads | Queue::AsyncStores => Counter::Async,
            Queue::Tensors => Counter::Tensor,
        }
    }

    /// For one of its operations.
    pub fn noun(self) -> &'static str {
        match self {
            Queue::Plain => "a store",
            Queue::AsyncLoads | Queue::AsyncStores => "an asynchronous copy",
            Queue::Tensors => "a tensor copy",
        }
    }
}

/// Of one wave. All of it only grows, also from one work-group to the next that gets the slot.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Counts the times that it has told others of its progress.
    pub epoch: u32,
    /// By queue: the tickets of the newest operation, and of the newest that is known to be complete.
    pub issued: [u32; 4],
    pub complete: [u32; 4],
}

impl Progress {
    /// Whether the operation with this ticket is known to have been issued, and not to be complete.
    pub fn has_in_flight(&self, queue: Queue, ticket: u32) -> bool {
        self.complete[queue as usize] < ticket && ticket <= self.issued[queue as usize]
    }
}

/// By wave.
#[derive(Clone, Default)]
pub struct Clock(pub Vec<Progress>);

impl Clock {
    pub fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), Progress::default());
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            own.epoch = own.epoch.max(other.epoch);
            for queue in 0..own.issued.len() {
                own.issued[queue] = own.issued[queue].max(other.issued[queue]);
                own.complete[queue] = own.complete[queue].max(other.complete[queue]);
            }
        }
    }
}
