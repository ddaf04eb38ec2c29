//! One VALID and READY pair, with the rules that hold on every channel: stability, reset, X and Z, and the time limit.

use wavetrap_model::counted;

use super::super::find::Found;
use super::super::timeline::Cycle;
use super::super::wire::{Sampler, Signals, Step};
use super::Tick;
use crate::axi::{Channel, Field, Role};
use crate::rules::Check;

/// What a channel does in one cycle.
#[derive(Clone, Copy, Default)]
pub(super) struct Handshake {
    pub valid: bool,
    pub ready: bool,
    /// This is the first cycle in which the transfer is offered.
    pub is_new: bool,
}

impl Handshake {
    pub fn fires(self) -> bool {
        self.valid && self.ready
    }

    pub fn stalls(self) -> bool {
        self.valid && !self.ready
    }

    /// Whether the transfer is stalled, or was up to this edge.
    pub fn is_held_up(self) -> bool {
        self.stalls() || self.valid && !self.is_new
    }
}

/// Counts the cycles for which one side has been waiting for the other without a break.
#[derive(Default)]
pub(super) struct Patience {
    pub waited: u64,
    /// The longest wait that came to an end.
    pub longest: u64,
    /// The part of this wait that says nothing about how long an answer usually takes.
    excused: u64,
}

impl Patience {
    pub fn reset(&mut self) {
        self.waited = 0;
        self.excused = 0;
    }

    /// A new request has been made, and the answer that ends this wait may be to that one.
    pub fn excuse(&mut self) {
        self.excused = self.waited;
    }

    #[inline]
    pub fn advance(&mut self, tick: &mut Tick<'_>, is_waiting: bool, channel: Channel, check: Check) {
        if !is_waiting && self.waited == 0 {
            return;
        }
        let limit = tick.options.time_limit(self.longest);
        if !is_waiting {
            // AXI sets no time limit, so a wait that ends is a violation only if it exceeds `--max-wait`.
            if self.waited > limit && tick.options.max_wait.is_none() {
                tick.log.forgive(tick.cycle - self.waited, channel, check, self.waited);
            }
            self.longest = self.longest.max(self.waited.saturating_sub(self.excused));
            self.waited = 0;
            self.excused = 0;
            return;
        }
        if self.waited == limit {
            let since = tick.cycle - self.waited;
            let limit = counted(self.waited, "cycle");
            let since = tick.timeline.text(since);
            tick.flag(channel, check, || format!("waiting since {since}, for more than {limit} (see --max-wait)"));
        }
        self.waited += 1;
    }
}

pub(super) struct Link<'a> {
    pub channel: Channel,
    /// By [`Field`].
    samplers: [Option<Sampler<'a>>; Field::ALL.len()],
    /// The payload signals that the port has.
    payload: Vec<Field>,
    /// For VALID and READY: whether X or Z counts yet. At power-up, before any reset, it does not.
    is_settled: [bool; 2],
    was_unknown: [bool; 2],
    pub last: Handshake,
    pub stall: Patience,
    /// The step of the latest transfer.
    pub last_transfer: Option<Step>,
}

impl<'a> Link<'a> {
    /// Optional signals that are never driven are left out, as if the port did not have them.
    pub fn new(channel: Channel, port: &'a Found, signals: &'a Signals) -> Link<'a> {
        let samplers: [_; Field::ALL.len()] = std::array::from_fn(|index| {
            let field = Field::ALL[index];
            let sampler = Sampler::new(port.wires.get(&Role(channel, field))?, signals);
            let is_needed = field.is_handshake() || matches!(field, Field::Addr | Field::Data);
            (is_needed || sampler.is_ever_known()).then_some(sampler)
        });
        let payload = channel.payload().iter().copied().filter(|&field| samplers[field as usize].is_some()).collect();
        let is_settled = [0, 1].map(|index| samplers[index].as_ref().is_some_and(|sampler| !sampler.is_ever_known()));
        let (last, stall) = Default::default();
        Link { channel, samplers, payload, is_settled, was_unknown: [false; 2], last, stall, last_transfer: None }
    }

    pub fn sampler(&self, field: Field) -> Option<&Sampler<'a>> {
        self.samplers[field as usize].as_ref()
    }

    pub fn has(&self, field: Field) -> bool {
        self.sampler(field).is_some()
    }

    /// `None` if the signal is absent, X or Z.
    #[inline]
    pub fn get(&self, field: Field, step: Step) -> Option<u64> {
        self.sampler(field)?.value(step).map(|value| value as u64)
    }

    /// The width of the data bus in bytes, if the trace shows it.
    pub fn bus_bytes(&self) -> Option<u64> {
        let by_data = self.sampler(Field::Data).map(|data| data.width.div_ceil(8));
        by_data.or(self.sampler(Field::Keep).or(self.sampler(Field::Strb)).map(|lanes| lanes.width)).map(u64::from)
    }

    pub fn last_data(&self) -> Option<String> {
        Some(self.sampler(Field::Data)?.text(self.last_transfer?))
    }

    pub fn reset(&mut self) {
        self.last = Handshake::default();
        self.was_unknown = [false; 2];
        self.stall.reset();
    }

    /// Samples the channel. `lanes` gives the bytes of the data that must hold still, if it is not all of them.
    #[inline]
    pub fn sample(&mut self, tick: &mut Tick<'_>, lanes: impl FnOnce(&Self) -> Option<u128>) -> Handshake {
        if !self.has(Field::Valid) {
            return Handshake::default();
        }
        let valid = self.level(tick, Field::Valid);
        let ready = !self.has(Field::Ready) || self.level(tick, Field::Ready) == Some(true);
        let mut now = Handshake { valid: valid == Some(true), ready, is_new: false };
        // A simulator that stops at an edge may not have written what that edge did: this can be the same transfer.
        if tick.is_tail && self.last.fires() {
            now.valid = false;
        }
        now.is_new = now.valid && !self.last.stalls();
        if tick.leaves_reset {
            self.check_release(tick, now);
        }
        if self.last.stalls() {
            match valid {
                Some(true) => self.check_stability(tick, lanes),
                Some(false) => {
                    let c = self.channel;
                    let waited = counted(self.stall.waited, "cycle");
                    tick.flag(c, Check::Stable(Field::Valid), || {
                        format!("{c}VALID fell after {waited} without {c}READY")
                    });
                }
                None => {}
            }
        }
        if now.is_new {
            self.check_known(tick);
        }
        if now.fires() {
            self.last_transfer = Some(tick.step);
        }
        self.stall.advance(tick, now.stalls(), self.channel, Check::ReadyWait);
        self.last = now;
        now
    }

    #[inline]
    fn level(&mut self, tick: &mut Tick<'_>, field: Field) -> Option<bool> {
        let index = field as usize;
        let value = self.get(field, tick.step);
        let is_reported = value.is_none() && (self.is_settled[index] || tick.has_been_reset);
        if is_reported && !self.was_unknown[index] {
            self.flag_unknown(tick, field);
        }
        self.was_unknown[index] = is_reported;
        self.is_settled[index] |= value.is_some();
        value.map(|value| value != 0)
    }

    fn flag_unknown(&self, tick: &mut Tick<'_>, field: Field) {
        let role = Role(self.channel, field);
        let step = tick.step;
        let value = || self.sampler(field).map(|sampler| sampler.text(step)).unwrap_or_default();
        tick.flag(self.channel, Check::Unknown(field), || format!("{role} is {}", value()));
    }

    fn check_known(&self, tick: &mut Tick<'_>) {
        for &field in &self.payload {
            if field.is_control() && self.get(field, tick.step).is_none() {
                self.flag_unknown(tick, field);
            }
        }
    }

    fn check_release(&self, tick: &mut Tick<'_>, now: Handshake) {
        let c = self.channel;
        if now.valid {
            tick.flag(c, Check::ValidAfterReset, || format!("{c}VALID is high as reset ends"));
        }
        if tick.options.xilinx_reset && now.ready && self.has(Field::Ready) && c != Channel::T {
            tick.flag(c, Check::ReadyAfterReset, || format!("{c}READY is high as reset ends"));
        }
    }

    fn check_stability(&self, tick: &mut Tick<'_>, lanes: impl FnOnce(&Self) -> Option<u128>) {
        let before = tick.previous_step;
        let now = tick.step;
        let mut lanes = Some(lanes);
        for &field in &self.payload {
            let Some(sampler) = self.sampler(field).filter(|sampler| sampler.is_touched(before, now)) else { continue };
            let lanes = if field == Field::Data { lanes.take().and_then(|lanes| lanes(self)) } else { None };
            let matters = |byte: usize| lanes.is_none_or(|lanes| byte >= 128 || lanes >> byte & 1 == 1);
            let old = sampler.bits(before);
            let new = sampler.bits(now);
            if old.chunks(8).zip(new.chunks(8)).enumerate().any(|(byte, (old, new))| old != new && matters(byte)) {
                let role = Role(self.channel, field);
                let detail = || format!("{role} went from {} to {}", sampler.text(before), sampler.text(now));
                tick.flag(self.channel, Check::Stable(field), detail);
            }
        }
    }

    /// The byte lanes that `field` enables, if it has one bit for each byte of the data.
    pub fn lanes(&self, field: Field, step: Step) -> Option<u128> {
        self.sampler(field).filter(|mask| Some(mask.width.into()) == self.bus_bytes())?.value(step)
    }

    /// The cycle in which the transfer that is stalled after cycle `end` was first offered.
    pub fn offered(&self, end: Cycle) -> Cycle {
        (end + 1).saturating_sub(self.stall.waited)
    }
}
