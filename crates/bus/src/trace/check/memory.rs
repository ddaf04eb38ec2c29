//! An AXI4 or AXI4-Lite port: its reads and writes together.

use wavetrap_model::counted;

use super::super::find::Found;
use super::super::wire::Signals;
use super::channel::Link;
use super::ledger::Ledger;
use super::reads::Reads;
use super::writes::Writes;
use super::{Checker, Tick};
use crate::axi::{Channel, Field, Protocol};
use crate::model::Port;
use crate::rules::Check;

pub(super) struct MemoryMapped<'a> {
    writes: Writes<'a>,
    reads: Reads<'a>,
    /// The width of an AXI4-Lite bus that the protocol does not allow, until its first request is reported.
    odd_width: Option<u32>,
}

impl<'a> MemoryMapped<'a> {
    pub fn new(port: &'a Found, signals: &'a Signals) -> Self {
        let link = |channel| Link::new(channel, port, signals);
        let is_lite = port.protocol() == Protocol::Axi4Lite;
        let writes = Writes::new(link(Channel::Aw), link(Channel::W), link(Channel::B), is_lite);
        let reads = Reads::new(link(Channel::Ar), link(Channel::R), is_lite);
        let widths = [&writes.w, &reads.r].map(|link| link.sampler(Field::Data).map(|data| data.width));
        let odd_width = widths.into_iter().flatten().find(|width| is_lite && ![32, 64].contains(width));
        MemoryMapped { writes, reads, odd_width }
    }
}

impl<'a> Checker<'a> for MemoryMapped<'a> {
    fn links(&self) -> Vec<&Link<'a>> {
        vec![&self.writes.aw, &self.writes.w, &self.writes.b, &self.reads.ar, &self.reads.r]
    }

    fn reset(&mut self) {
        self.writes.reset();
        self.reads.reset();
    }

    fn is_idle(&self) -> bool {
        self.writes.is_idle() && self.reads.ledger.open_count == 0 && self.links().iter().all(|link| !link.last.valid)
    }

    fn advance(&mut self, tick: &mut Tick<'_>) {
        // The exclusive reads of a write-only port go by on another one.
        self.writes.advance(tick, self.reads.ar.has(Field::Lock).then_some(&self.reads.exclusive));
        self.reads.advance(tick);
        if let Some(width) = self.odd_width.take_if(|_| self.writes.w.last.valid || self.reads.r.last.valid) {
            let channel = if self.writes.w.last.valid { Channel::W } else { Channel::R };
            tick.flag(channel, Check::LiteWidth, || format!("the data bus has {width} bits"));
        }
    }

    fn finish(&mut self, end: &Tick<'_>, port: &mut Port) {
        let debts = [self.writes.debt(end), self.reads.debt(end)];
        port.waits = debts.into_iter().flatten().map(|debt| debt.into_wait(end)).collect();
        let writes = &self.writes;
        let reads = &self.reads;
        // Without the width of the data, bytes are known only if nothing was transferred.
        let bytes = |ledger: &Ledger, link: &Link<'_>| {
            (ledger.bytes > 0 || link.bus_bytes().is_some() || link.last_transfer.is_none()).then_some(ledger.bytes)
        };
        port.write_bytes = bytes(&writes.ledger, &writes.w);
        port.read_bytes = bytes(&reads.ledger, &reads.r);
        port.write_transactions = Some(writes.ledger.transactions);
        port.read_transactions = Some(reads.ledger.transactions);
        port.outstanding = Some(writes.outstanding() + reads.ledger.open_count);
        port.last_write_address = writes.ledger.last_address;
        port.last_write_data = writes.w.last_data();
        port.last_read_address = reads.ledger.last_address;
        port.last_read_data = reads.r.last_data();
        port.write_latency = writes.ledger.latency();
        port.read_latency = reads.ledger.latency();
        port.error_responses = Some(writes.ledger.error_count + reads.ledger.error_count);
        for (ledger, access) in [(&writes.ledger, "write"), (&reads.ledger, "read")] {
            if let Some((cycle, response, burst)) = ledger.first_error {
                let name = if response == 2 { "SLVERR" } else { "DECERR" };
                let time = end.timeline.text(cycle);
                let count = counted(ledger.error_count, "error response");
                port.notes.push(format!("{count} to {access}s: the first was {name} at {time}, for {burst}"));
            }
            if let Some(cycle) = ledger.accepted_in_stall.filter(|_| ledger.open_count > 0 && writes.bus.is_lite) {
                port.notes.push(format!(
                    "a {access} was accepted at {} while an earlier response was stalled. That is legal, but a slave \
                     with room for one response loses one there, and every later answer is then matched one too early",
                    end.timeline.text(cycle)
                ));
            }
        }
        if writes.bus.is_hls_internal || reads.bus.is_hls_internal {
            port.notes.push("its 32-bit length marks the inside of a Vitis HLS kernel: bursts are not checked".into());
        }
    }
}
