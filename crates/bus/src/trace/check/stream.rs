//! An AXI-Stream port. A transaction is a packet, or a beat if there is no TLAST.

use wavetrap_model::counted;

use super::channel::Link;
use super::ledger::Debt;
use super::{Checker, Tick};
use crate::axi::{Channel, Field};
use crate::model::{Port, StreamCounters};
use crate::rules::Check;

pub(super) struct Stream<'a> {
    link: Link<'a>,
    bytes: u64,
    beats: u64,
    packets: u64,
    /// The beats of the packet that is under way.
    open_beats: u64,
    cycles: StreamCounters,
}

impl<'a> Stream<'a> {
    pub fn new(link: Link<'a>) -> Self {
        Stream { link, bytes: 0, beats: 0, packets: 0, open_beats: 0, cycles: StreamCounters::default() }
    }

    fn check_strobes(&self, tick: &mut Tick<'_>) {
        let get = |field| self.link.sampler(field)?.value(tick.step);
        if let Some((keep, strobe)) = get(Field::Keep).zip(get(Field::Strb))
            && strobe & !keep != 0
        {
            tick.flag(Channel::T, Check::KeepStrobe, || format!("TKEEP is {keep:#x} and TSTRB is {strobe:#x}"));
        }
    }

    /// The bytes that TKEEP keeps, or without it those that TSTRB marks as data.
    fn beat_bytes(&self, tick: &Tick<'_>) -> u64 {
        let width = self.link.bus_bytes().unwrap_or(0);
        let mask = self.link.sampler(Field::Keep).or(self.link.sampler(Field::Strb));
        // Some designs keep whole words, with one bit for each.
        mask.map_or(width, |mask| mask.count_ones(tick.step) * (width / u64::from(mask.width)).max(1))
    }
}

impl<'a> Checker<'a> for Stream<'a> {
    fn links(&self) -> Vec<&Link<'a>> {
        vec![&self.link]
    }

    fn reset(&mut self) {
        self.link.reset();
        self.open_beats = 0;
    }

    fn is_idle(&self) -> bool {
        !self.link.last.valid
    }

    fn advance(&mut self, tick: &mut Tick<'_>) {
        let before = tick.previous_step;
        let now = self.link.sample(tick, |link| link.lanes(Field::Keep, before));
        if now.is_new {
            self.check_strobes(tick);
        }
        if tick.is_tail {
            return;
        }
        self.cycles.busy_cycles += u64::from(now.valid || self.open_beats > 0);
        self.cycles.stall_cycles += u64::from(now.stalls());
        self.cycles.starve_cycles += u64::from(!now.valid && now.ready && self.open_beats > 0);
        if now.fires() {
            self.bytes += self.beat_bytes(tick);
            self.beats += 1;
            self.open_beats += 1;
            if self.link.get(Field::Last, tick.step) != Some(0) {
                self.packets += 1;
                self.open_beats = 0;
            }
        }
    }

    fn finish(&mut self, end: &Tick<'_>, port: &mut Port) {
        port.write_bytes = self.link.bus_bytes().map(|_| self.bytes);
        port.write_transactions = Some(self.packets);
        port.last_write_data = self.link.last_data();
        port.read_bytes = Some(0);
        port.read_transactions = Some(0);
        port.outstanding = Some(0);
        port.stream = Some(StreamCounters { beats: Some(self.beats), ..self.cycles });
        if self.link.last.stalls() {
            port.waits.push(Debt::stalled(&self.link, end, None, "has not been accepted").into_wait(end));
        } else if self.open_beats > 0 {
            // Not a hang: a stream without packets may tie TLAST low.
            port.notes.push(format!("the last {} had no TLAST", counted(self.open_beats, "beat")));
        }
    }
}
