//! Barriers for some of a work-group's waves.
//!
//! Such a barrier counts signals, whoever sends them, and completes when it has as many as it has members. A wave hears
//! only of the one that it has joined. A wave that has to wait stays at its instruction, and runs it again when it wakes.

#[derive(Clone, Copy, Debug, Default)]
pub struct NamedBarrier {
    pub members: u8,
    pub signals: u8,
    /// How often it has completed.
    pub rounds: u32,
}

impl NamedBarrier {
    /// Completes it if enough have signalled.
    pub fn settle(&mut self) {
        if self.signals > 0 && self.signals == self.members {
            self.signals = 0;
            self.rounds += 1;
        }
    }
}

/// What a wave knows of the barriers beside its work-group's own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Membership {
    /// The number of the named barrier that it has joined, or zero.
    pub joined: u8,
    /// The rounds of that which it has waited for, or which were over when it joined.
    pub rounds: u32,
    /// It is in the state `AtBarrier` for that one.
    pub is_waiting: bool,
    /// The rounds of its cluster's barrier that it has waited for.
    pub cluster_rounds: u32,
}

impl Membership {
    /// The barrier that it has joined, if that has yet to complete.
    pub fn awaited<'a>(&self, barriers: &'a [NamedBarrier]) -> Option<&'a NamedBarrier> {
        barriers.get(usize::from(self.joined).checked_sub(1)?).filter(|barrier| barrier.rounds == self.rounds)
    }
}
