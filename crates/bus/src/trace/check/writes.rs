//! The write channels of a memory-mapped port.
//!
//! Data may come before its address, so beats wait in one queue and addresses in another until they can be paired.

use std::collections::VecDeque;

use wavetrap_model::counted;

use super::super::timeline::Cycle;
use super::Tick;
use super::burst::{Burst, Bus};
use super::channel::{Link, Patience};
use super::ledger::{Debt, Ledger};
use super::reads::ExclusiveReads;
use crate::axi::{Channel, Field, Role};
use crate::model::Address;
use crate::rules::Check;

struct Beat {
    cycle: Cycle,
    lanes: Option<u128>,
    last: Option<bool>,
}

/// An accepted address whose data is not complete.
struct Filling {
    burst: Burst,
    /// The slave has responded too early, and owes nothing more.
    is_answered: bool,
}

pub(super) struct Writes<'a> {
    pub aw: Link<'a>,
    pub w: Link<'a>,
    pub b: Link<'a>,
    pub bus: Bus,
    /// Holds the writes that have all their data.
    pub ledger: Ledger,
    filling: VecDeque<Filling>,
    early: VecDeque<Beat>,
    /// How many of the early beats end a burst.
    early_bursts: u64,
    /// The latest write whose final beat lacked WLAST, for which a slave may go on waiting.
    unterminated: Option<Cycle>,
    address_silence: Patience,
    data_silence: Patience,
    response_silence: Patience,
}

/// An early response belongs to one of the next few writes. Searching only those keeps the cost constant.
const EARLY_ANSWER_DEPTH: usize = 256;

impl<'a> Writes<'a> {
    pub fn new(aw: Link<'a>, w: Link<'a>, b: Link<'a>, is_lite: bool) -> Self {
        let bus = Bus::new(&aw, &w, &b, is_lite);
        let (ledger, filling, early, early_bursts, unterminated) = Default::default();
        let (address_silence, data_silence, response_silence) = Default::default();
        Writes {
            aw,
            w,
            b,
            bus,
            ledger,
            filling,
            early,
            early_bursts,
            unterminated,
            address_silence,
            data_silence,
            response_silence,
        }
    }

    pub fn outstanding(&self) -> u64 {
        self.ledger.open_count + self.filling.iter().filter(|write| !write.is_answered).count() as u64
    }

    pub fn is_idle(&self) -> bool {
        self.ledger.open_count == 0 && self.filling.is_empty() && self.early.is_empty()
    }

    pub fn reset(&mut self) {
        [&mut self.aw, &mut self.w, &mut self.b].into_iter().for_each(Link::reset);
        self.ledger.clear();
        self.filling.clear();
        self.early.clear();
        self.early_bursts = 0;
        [&mut self.address_silence, &mut self.data_silence, &mut self.response_silence]
            .into_iter()
            .for_each(Patience::reset);
    }

    /// As with reads, a response is judged before this cycle's address and data count, and taken after.
    pub fn advance(&mut self, tick: &mut Tick<'_>, exclusive_reads: Option<&ExclusiveReads>) {
        let step = tick.step;
        let before = tick.previous_step;
        let address = self.aw.sample(tick, |_| None);
        let data = self.w.sample(tick, |w| w.lanes(Field::Strb, before));
        let response = self.b.sample(tick, |_| None);
        self.address_silence.advance(tick, self.early_bursts > 0 && !address.valid, Channel::Aw, Check::ValidWait);
        self.data_silence.advance(tick, !self.filling.is_empty() && !data.valid, Channel::W, Check::ValidWait);
        self.response_silence.advance(
            tick,
            self.ledger.open_count > 0 && !response.valid,
            Channel::B,
            Check::ValidWait,
        );
        if response.is_new {
            self.check_response(tick);
        }
        if address.is_new || address.fires() {
            let burst = Burst::read(&self.aw, &self.bus, tick.cycle, step);
            if address.is_new {
                burst.check_shape(tick, &self.aw, &self.bus);
                exclusive_reads.inspect(|reads| check_exclusive(tick, &burst, reads));
            }
            if address.fires() {
                self.ledger.last_address = burst.address.map(Address);
                self.filling.push_back(Filling { burst, is_answered: false });
                if response.is_held_up() {
                    self.ledger.accepted_in_stall.get_or_insert(tick.cycle);
                }
            }
        }
        if data.fires() {
            let beat =
                Beat { cycle: tick.cycle, lanes: self.w.lanes(Field::Strb, step), last: self.bus.last(&self.w, step) };
            self.ledger.bytes += self.w.sampler(Field::Strb).map_or(0, |strobe| strobe.count_ones(step));
            self.early_bursts += u64::from(beat.last != Some(false));
            self.early.push_back(beat);
        }
        self.pair(tick);
        if response.fires() {
            self.take_response(tick);
        }
    }

    fn pair(&mut self, tick: &mut Tick<'_>) {
        while let Some(Filling { burst, is_answered }) = self.filling.front_mut() {
            let Some(beat) = self.early.pop_front() else { return };
            self.early_bursts -= u64::from(beat.last != Some(false));
            if let Some((used, allowed)) = beat.lanes.zip(burst.lanes(&self.bus))
                && used & !allowed != 0
            {
                let detail = || {
                    format!("WSTRB is {used:#x} on beat {} of {burst}, where {allowed:#x} is allowed", burst.done + 1)
                };
                tick.log.add(beat.cycle, Channel::W, Check::Strobe, detail);
            }
            if !self.w.has(Field::Strb) {
                self.ledger.bytes += burst.beat_bytes(&self.bus);
            }
            let ends = burst.check_last(tick, beat.cycle, Channel::W, beat.last);
            burst.done += 1;
            if !ends {
                continue;
            }
            if beat.last == Some(false) {
                self.unterminated = Some(burst.cycle);
            }
            if *is_answered || !self.b.has(Field::Valid) {
                self.ledger.complete(burst, tick.cycle);
            } else {
                self.ledger.interrupt(tick, &mut self.response_silence);
                self.ledger.push(*burst);
            }
            self.filling.pop_front();
        }
    }

    fn unfilled(&mut self, id: Option<u64>) -> Option<&mut Filling> {
        self.filling.iter_mut().take(EARLY_ANSWER_DEPTH).find(|write| write.burst.id == id && !write.is_answered)
    }

    fn check_response(&mut self, tick: &mut Tick<'_>) {
        let id = self.bus.id(&self.b, tick.step);
        if let Some(&mut burst) = self.ledger.next(id) {
            self.ledger.check_response(tick, &self.b, &burst, &self.bus);
        } else if let Some(Filling { burst, .. }) = self.unfilled(id) {
            tick.flag(Channel::B, Check::ResponseBeforeData, || {
                format!("{burst} had {} before this edge", counted(burst.done, "beat"))
            });
        } else {
            let with_id = || id.map(|id| format!(" with ID {id}")).unwrap_or_default();
            tick.flag(Channel::B, Check::Unrequested, || format!("no write{} was open before this edge", with_id()));
        }
    }

    fn take_response(&mut self, tick: &Tick<'_>) {
        let id = self.bus.id(&self.b, tick.step);
        if let Some(burst) = self.ledger.pop(id) {
            self.ledger.complete(&burst, tick.cycle);
        } else if let Some(write) = self.unfilled(id) {
            write.is_answered = true;
        } else if tick.log.is_blind {
            // The address of the oldest early data went by before the recording began.
            while let Some(beat) = self.early.pop_front_if(|_| self.early_bursts > 0) {
                if beat.last != Some(false) {
                    self.early_bursts -= 1;
                    break;
                }
            }
        }
    }

    /// From the end of a write backwards, since a slave may hold back an earlier step until a later one is done. It may
    /// also wait for both AWVALID and WVALID before it raises either READY.
    pub fn debt(&mut self, end: &Tick<'_>) -> Option<Debt> {
        if self.b.last.stalls() {
            let burst = self.ledger.next(self.bus.id(&self.b, end.step)).copied();
            return Some(Debt::stalled(&self.b, end, burst, "has a response that is not taken"));
        }

        if let Some(mut debt) = self.ledger.unanswered(end, Channel::B, &self.response_silence) {
            if self.unterminated == Some(debt.since) {
                debt.owed = Role(Channel::W, Field::Last);
                debt.state = "has all its beats but no WLAST".into();
            }
            return Some(debt);
        }
        let owed_by_master = |debt: Debt, channel| Debt { owed: Role(channel, Field::Valid), ..debt };
        if let Some(&Filling { burst, .. }) = self.filling.front() {
            if self.w.last.stalls() {
                return Some(Debt::stalled(&self.w, end, Some(burst), "has data that is not accepted"));
            }
            let Patience { waited, longest, .. } = &self.data_silence;
            let state = format!("has had {} of data", counted(burst.done, "beat"));
            let debt = Debt::stalled(&self.w, end, Some(burst), &state);
            return Some(owed_by_master(Debt { waited: *waited, usual: *longest, ..debt }, Channel::W));
        }
        if self.aw.last.stalls() {
            let burst = Burst::read(&self.aw, &self.bus, self.aw.offered(end.cycle), end.step);
            let has_data = self.w.last.valid || !self.early.is_empty();
            let state = if has_data { "has not been accepted" } else { "is offered without its data" };
            let debt = Debt::stalled(&self.aw, end, Some(burst), state);
            return Some(if has_data { debt } else { owed_by_master(debt, Channel::W) });
        }
        let mut debt = owed_by_master(Debt::stalled(&self.w, end, None, "has data but no address"), Channel::Aw);
        if let Some(beat) = self.early.front() {
            debt.since = beat.cycle;
            debt.waited = end.cycle - beat.cycle;
            debt.usual = self.address_silence.longest;
        }
        (self.w.last.stalls() || !self.early.is_empty()).then_some(debt)
    }
}

fn check_exclusive(tick: &mut Tick<'_>, write: &Burst, reads: &ExclusiveReads) {
    match reads.get(&write.id) {
        _ if write.is_exclusive != Some(true) => {}
        None => tick.flag(Channel::Aw, Check::ExclusivePair, || format!("{write} follows no exclusive read")),
        Some(read) if !read.has_shape_of(write) => {
            tick.flag(Channel::Aw, Check::ExclusiveMatch, || format!("{}, but {}", write.shape(), read.shape()));
        }
        Some(_) => {}
    }
}
