//! What reads and writes have in common: open requests by ID, totals, and what is still owed at the end.

use std::collections::{BTreeMap, VecDeque};

use wavetrap_model::counted;

use super::super::timeline::Cycle;
use super::Tick;
use super::burst::{Burst, Bus};
use super::channel::{Link, Patience};
use crate::axi::{Channel, Field, Role};
use crate::model::{Address, Latency, Wait};
use crate::rules::Check;

const EXOKAY: u64 = 1;

/// The requests that wait for their response. Those with one ID are answered in order.
#[derive(Default)]
pub(super) struct Ledger {
    open: BTreeMap<Option<u64>, VecDeque<Burst>>,
    pub open_count: u64,
    pub bytes: u64,
    pub transactions: u64,
    pub last_address: Option<Address>,
    pub error_count: u64,
    /// The cycle, the response and the request.
    pub first_error: Option<(Cycle, u64, Burst)>,
    /// When a request was first accepted while an earlier response was stalled, which is where simple slaves lose one.
    pub accepted_in_stall: Option<Cycle>,
    latency_sum: u64,
    latency_range: Option<(u64, u64)>,
    /// When the youngest request that has been answered was accepted.
    newest_answered: Option<Cycle>,
    /// A request that may be lost, and the long silence that followed it. Its ID has lacked one answer since.
    suspect: Option<(Burst, u64)>,
}

impl Ledger {
    /// Takes note of a new request that comes during `silence`.
    ///
    /// If a slave loses a request and the master carries on, order alone would match each later answer with the request
    /// before its own, and blame the last one.
    pub fn interrupt(&mut self, tick: &Tick<'_>, silence: &mut Patience) {
        if self.suspect.is_none() && silence.waited > tick.options.hang_limit(silence.longest) {
            self.suspect = self.oldest().map(|&burst| (burst, silence.waited));
        }
        silence.excuse();
    }

    pub fn push(&mut self, burst: Burst) {
        self.open.entry(burst.id).or_default().push_back(burst);
        self.open_count += 1;
    }

    pub fn next(&mut self, id: Option<u64>) -> Option<&mut Burst> {
        self.open.get_mut(&id)?.front_mut()
    }

    pub fn pop(&mut self, id: Option<u64>) -> Option<Burst> {
        let queue = self.open.get_mut(&id)?;
        let burst = queue.pop_front()?;
        if queue.is_empty() {
            self.open.remove(&id);
            self.suspect.take_if(|(suspect, _)| suspect.id == id);
        }
        self.open_count -= 1;
        Some(burst)
    }

    pub fn oldest(&self) -> Option<&Burst> {
        self.open.values().filter_map(VecDeque::front).min_by_key(|burst| burst.cycle)
    }

    pub fn clear(&mut self) {
        self.open = BTreeMap::new();
        self.open_count = 0;
        self.accepted_in_stall = None;
        self.suspect = None;
    }

    pub fn complete(&mut self, burst: &Burst, cycle: Cycle) {
        let latency = cycle - burst.cycle;
        let (min, max) = self.latency_range.unwrap_or((latency, latency));
        self.latency_range = Some((min.min(latency), max.max(latency)));
        self.latency_sum += latency;
        self.transactions += 1;
        self.newest_answered = self.newest_answered.max(Some(burst.cycle));
    }

    pub fn latency(&self) -> Option<Latency> {
        let (min, max) = self.latency_range?;
        Some(Latency { mean: self.latency_sum as f64 / self.transactions as f64, min: Some(min), max: Some(max) })
    }

    /// Checks the response that `link` newly offers for `burst`.
    pub fn check_response(&mut self, tick: &mut Tick<'_>, link: &Link<'_>, burst: &Burst, bus: &Bus) {
        match link.get(Field::Resp, tick.step) {
            Some(EXOKAY) if bus.is_lite => tick.flag(link.channel, Check::LiteExOkay, || format!("{burst} got EXOKAY")),
            Some(EXOKAY) if burst.is_exclusive != Some(true) => {
                tick.flag(link.channel, Check::ExOkay, || format!("{burst} is not exclusive"));
            }
            Some(response @ 2..) => {
                self.error_count += 1;
                self.first_error.get_or_insert((tick.cycle, response, *burst));
            }
            _ => {}
        }
    }

    /// What the slave owes for the oldest open request, given for how long it has offered nothing.
    pub fn unanswered(&self, end: &Tick<'_>, channel: Channel, silence: &Patience) -> Option<Debt> {
        let owed = Role(channel, Field::Valid);
        let mut waited = silence.waited;
        let mut usual = silence.longest;
        let burst = *self.oldest()?;
        if let Some((lost, silence)) = self.suspect
            && lost.cycle != burst.cycle
            && silence > end.options.hang_limit(usual)
        {
            let state = format!(
                "met with {} of silence, and the slave has been an answer short since",
                counted(silence, "cycle")
            );
            return Some(Debt {
                burst: Some(lost),
                since: lost.cycle,
                owed,
                waited: end.cycle - lost.cycle,
                usual,
                state,
            });
        }
        let mut state = match (channel, burst.done) {
            (Channel::R, done @ 1..) => format!("has had only {}", counted(done, "beat")),
            _ => "has not been answered".into(),
        };

        // Traffic with other IDs can go on around a request that is lost.
        let age = end.cycle - burst.cycle;
        let longest = self.latency_range.map_or(0, |(_, max)| max);
        if self.newest_answered > Some(burst.cycle) {
            state += ", though later ones have";
            if age > longest.saturating_mul(4) {
                waited = age;
                usual = usual.max(longest);
            }
        }
        Some(Debt { burst: Some(burst), since: burst.cycle, owed, waited, usual, state })
    }
}

/// The next move that one side owes when the trace ends.
pub(super) struct Debt {
    pub burst: Option<Burst>,
    pub since: Cycle,
    pub owed: Role,
    pub waited: u64,
    /// The longest wait of this kind that came to an end.
    pub usual: u64,
    /// What has become of the request, to follow its name.
    pub state: String,
}

impl Debt {
    /// What the receiver owes for a transfer that `link` offers and that it has not accepted.
    pub fn stalled(link: &Link<'_>, end: &Tick<'_>, burst: Option<Burst>, state: &str) -> Debt {
        let since = burst.map_or(link.offered(end.cycle), |burst| burst.cycle);
        let owed = Role(link.channel, Field::Ready);
        let waited = link.stall.waited;
        let usual = link.stall.longest;
        Debt { burst, since, owed, waited, usual, state: state.into() }
    }

    pub fn into_wait(self, end: &Tick<'_>) -> Wait {
        let subject = self.burst.map_or("a transfer".into(), |burst| burst.to_string());
        let side = self.owed.driver();
        let since = end.timeline.text(self.since);
        let debt = match self.waited {
            0 => format!("owes {}", self.owed),
            cycles => format!("has owed {} for {}", self.owed, counted(cycles, "cycle")),
        };
        Wait {
            hang: self.waited > end.options.hang_limit(self.usual),
            side: Some(side),
            signal: Some(self.owed.to_string()),
            address: self.burst.and_then(|burst| burst.address).map(Address),
            id: self.burst.and_then(|burst| burst.id),
            since: Some(end.timeline.time(self.since)),
            cycles: Some(self.waited),
            message: format!("{subject} at {since} {}; the {side} {debt}", self.state),
        }
    }
}
