//! The read channels of a memory-mapped port.

use std::collections::BTreeMap;

use super::Tick;
use super::burst::{Burst, Bus};
use super::channel::{Link, Patience};
use super::ledger::{Debt, Ledger};
use crate::axi::Channel;
use crate::model::Address;
use crate::rules::Check;

/// The latest exclusive read of each ID, which a write may complete.
pub(super) type ExclusiveReads = BTreeMap<Option<u64>, Burst>;

pub(super) struct Reads<'a> {
    pub ar: Link<'a>,
    pub r: Link<'a>,
    pub bus: Bus,
    pub ledger: Ledger,
    pub exclusive: ExclusiveReads,
    silence: Patience,
}

impl<'a> Reads<'a> {
    pub fn new(ar: Link<'a>, r: Link<'a>, is_lite: bool) -> Self {
        let bus = Bus::new(&ar, &r, &r, is_lite);
        Reads { ar, r, bus, ledger: Ledger::default(), exclusive: BTreeMap::new(), silence: Patience::default() }
    }

    pub fn reset(&mut self) {
        self.ar.reset();
        self.r.reset();
        self.ledger.clear();
        self.exclusive.clear();
        self.silence.reset();
    }

    /// Data is judged before this cycle's address counts, and taken after, so that data in the same cycle as its
    /// request is one violation and leaves nothing open.
    pub fn advance(&mut self, tick: &mut Tick<'_>) {
        let bus = self.bus;
        let step = tick.step;
        let before = tick.previous_step;
        let address = self.ar.sample(tick, |_| None);
        let data = self.r.sample(tick, |r| self.ledger.next(bus.id(r, before))?.lanes(&bus));
        self.silence.advance(tick, self.ledger.open_count > 0 && !data.valid, Channel::R, Check::ValidWait);
        if data.is_new {
            self.check_data(tick);
        }
        if address.is_new || address.fires() {
            let burst = Burst::read(&self.ar, &bus, tick.cycle, step);
            if address.is_new {
                burst.check_shape(tick, &self.ar, &bus);
            }
            if address.fires() {
                self.ledger.interrupt(tick, &mut self.silence);
                self.accept(burst, data.is_held_up());
            }
        }
        if data.fires() {
            let id = bus.id(&self.r, step);
            let last = bus.last(&self.r, step);
            let Some(burst) = self.ledger.next(id) else {
                self.ledger.bytes += bus.bytes.unwrap_or(0);
                return;
            };
            let bytes = burst.beat_bytes(&bus);
            let ends = burst.ends_with(last);
            burst.done += 1;
            self.ledger.bytes += bytes;
            if ends && let Some(burst) = self.ledger.pop(id) {
                self.ledger.complete(&burst, tick.cycle);
            }
        }
    }

    fn accept(&mut self, burst: Burst, is_in_stall: bool) {
        if burst.is_exclusive == Some(true) {
            self.exclusive.insert(burst.id, burst);
        }
        if is_in_stall {
            self.ledger.accepted_in_stall.get_or_insert(burst.cycle);
        }
        self.ledger.last_address = burst.address.map(Address);
        self.ledger.push(burst);
    }

    fn check_data(&mut self, tick: &mut Tick<'_>) {
        let id = self.bus.id(&self.r, tick.step);
        let Some(&mut burst) = self.ledger.next(id) else {
            let with_id = || id.map(|id| format!(" with ID {id}")).unwrap_or_default();
            return tick
                .flag(Channel::R, Check::Unrequested, || format!("no read{} was open before this edge", with_id()));
        };
        burst.check_last(tick, tick.cycle, Channel::R, self.bus.last(&self.r, tick.step));
        self.ledger.check_response(tick, &self.r, &burst, &self.bus);
    }

    /// A slave may refuse an address until its earlier data is accepted, so a stalled data channel is blamed first.
    pub fn debt(&mut self, end: &Tick<'_>) -> Option<Debt> {
        if self.r.last.stalls() {
            let burst = self.ledger.next(self.bus.id(&self.r, end.step)).copied();
            return Some(Debt::stalled(&self.r, end, burst, "has data that is not taken"));
        }
        self.ledger.unanswered(end, Channel::R, &self.silence).or_else(|| {
            let burst = Burst::read(&self.ar, &self.bus, self.ar.offered(end.cycle), end.step);
            self.ar.last.stalls().then(|| Debt::stalled(&self.ar, end, Some(burst), "has not been accepted"))
        })
    }
}
