//! Replaying one port against the rules, one clock cycle at a time.
//!
//! This module runs the clock and the reset. [`channel`] has the rules that every channel shares, and [`memory`] and
//! [`stream`] follow the transactions.

mod burst;
mod channel;
mod ledger;
mod log;
mod memory;
mod reads;
mod stream;
mod writes;

use wavetrap_model::counted;

use super::diagram;
use super::find::{self, Control, Found};
use super::options::Options;
use super::timeline::{Cycle, Timeline};
use super::wire::{Sampler, Signals, Step};
use crate::axi::{Channel, Field, Protocol, Role};
use crate::model::{Port, Violation};
use crate::rules::Check;
use channel::Link;
use log::Log;

/// The shortest reset that AMD's IP is specified for.
const XILINX_RESET_CYCLES: u64 = 16;
/// After so many idle cycles, nothing from before the recording is taken to be open any more.
const SETTLING_CYCLES: u64 = 64;

/// The cycle that is being checked.
struct Tick<'a> {
    cycle: Cycle,
    step: Step,
    previous_step: Step,
    /// It follows the last clock edge.
    is_tail: bool,
    leaves_reset: bool,
    has_been_reset: bool,

    timeline: Timeline<'a>,
    options: &'a Options,
    log: Log,
}

impl Tick<'_> {
    fn flag(&mut self, channel: Channel, check: Check, detail: impl FnOnce() -> String) {
        self.log.add(self.cycle, channel, check, detail);
    }
}

trait Checker<'a> {
    fn links(&self) -> Vec<&Link<'a>>;
    fn reset(&mut self);
    fn is_idle(&self) -> bool;
    fn advance(&mut self, tick: &mut Tick<'_>);
    /// Writes the counters, and what is still owed after the cycle `end`.
    fn finish(&mut self, end: &Tick<'_>, port: &mut Port);
}

struct Replay<'a> {
    found: &'a Found,
    clock: Sampler<'a>,
    /// With the level at which it is asserted.
    reset: Option<(Sampler<'a>, u128)>,
    timeline: Timeline<'a>,
    options: &'a Options,
}

pub(super) fn port(
    found: &Found,
    clock: &Control,
    signals: &Signals,
    timeline: Timeline<'_>,
    options: &Options,
) -> Port {
    let reset = find::choose_reset(found, clock, signals);
    let level = reset.map(|reset| reset_level(reset, found, signals, timeline));
    let replay = Replay {
        found,
        clock: Sampler::new(&clock.wire, signals),
        reset: reset.map(|reset| Sampler::new(&reset.wire, signals)).zip(level),
        timeline,
        options,
    };
    let mut port = match found.protocol() {
        Protocol::AxiStream => replay.run(stream::Stream::new(Link::new(Channel::T, found, signals))),
        _ => replay.run(memory::MemoryMapped::new(found, signals)),
    };
    port.clock = Some(clock.wire.name.clone());
    port.reset = reset.map(|reset| reset.wire.name.clone());
    if level != reset.map(|reset| reset.level) {
        port.notes.push("in spite of its name, the reset is taken to be active at the other level, as all the traffic is at this one".into());
    }
    port
}

/// The level that the name gives, unless every transfer would then fall in reset.
fn reset_level(reset: &Control, found: &Found, signals: &Signals, timeline: Timeline<'_>) -> u128 {
    let sampler = Sampler::new(&reset.wire, signals);
    if reset.is_given || sampler.value(timeline.step(timeline.tail())) != Some(reset.level) {
        return reset.level;
    }
    let valids =
        found.wires.iter().filter(|(role, _)| role.1 == Field::Valid).map(|(_, wire)| Sampler::new(wire, signals));
    let valids: Vec<_> = valids.collect();
    let rises = valids.iter().flat_map(|valid| valid.changes().skip(1).filter(|&(_, value)| value == Some(1)));
    let mut in_reset = rises.map(|(step, _)| sampler.value(step) == Some(reset.level)).peekable();
    reset.level ^ u128::from(in_reset.peek().is_some() && in_reset.all(|is_in_reset| is_in_reset))
}

impl<'a> Replay<'a> {
    fn run(&self, mut checker: impl Checker<'a>) -> Port {
        let mut port = self.found.blank();
        let handshakes = |link: &Link<'a>| {
            [Field::Valid, Field::Ready].map(|field| link.sampler(field).is_some_and(Sampler::is_ever_known))
        };
        if !checker.links().into_iter().flat_map(handshakes).any(|is_driven| is_driven) {
            port.notes.push("none of its handshake signals is ever driven".into());
            return port;
        }
        let (end, cycles) = self.cycles(&mut checker, &mut port.notes);
        if cycles == 0 {
            port.notes.push("it never leaves reset: if that is the wrong signal or level, use --reset".into());
            return port;
        }
        port.checked = true;
        port.cycles = Some(cycles);
        checker.finish(&end, &mut port);
        for (rule, &(waited, start)) in &end.log.forgiven {
            let name = rule.name();
            let start = self.timeline.text(start);
            port.notes.push(format!("a wait of {waited} cycles from {start} did end: --max-wait would make it {name}"));
        }
        port.violations = self.violations(end.log, &checker.links());
        port
    }

    /// Runs every cycle, and gives the last one and the number of clock edges outside reset.
    fn cycles(&self, checker: &mut impl Checker<'a>, notes: &mut Vec<String>) -> (Tick<'a>, u64) {
        let Replay { timeline, options, .. } = *self;
        let mut tick = Tick {
            cycle: 0,
            step: timeline.step(0),
            previous_step: 0,
            is_tail: false,
            leaves_reset: false,
            has_been_reset: false,

            timeline,
            options,
            log: Log { is_blind: timeline.starts_late(), ..Log::default() },
        };
        // `$dumpoff` turns the clock to X along with everything else.
        let mut gaps =
            self.clock.changes().filter(|&(step, value)| value.is_none() && step > timeline.step(0)).peekable();
        let mut active_cycles = 0;
        let mut reset_cycles = 0;
        let mut idle_cycles = 0;
        let mut was_blind = false;
        for cycle in 0..=timeline.tail() {
            let step = timeline.step(cycle);
            let is_tail = cycle == timeline.tail();
            let follows_gap = std::iter::from_fn(|| gaps.next_if(|&(gap, _)| gap <= step)).count() > 0;
            if follows_gap && is_tail {
                break;
            }
            tick.cycle = cycle;
            tick.previous_step = tick.step;
            tick.step = step;
            tick.is_tail = is_tail;
            if follows_gap {
                checker.reset();
                tick.log.is_blind = true;
                reset_cycles = 0;
            }
            if let Some((reset, level)) = &self.reset {
                let is_pulsed = !follows_gap
                    && reset.is_touched(tick.previous_step, step)
                    && reset.passes(*level, tick.previous_step + 1, step);
                let value = reset.value(step);
                if is_pulsed || value != Some(level ^ 1) {
                    checker.reset();
                }
                if is_pulsed || value == Some(*level) {
                    tick.has_been_reset = true;
                    tick.log.is_blind = false;
                }
                if value != Some(level ^ 1) {
                    reset_cycles += u64::from(value.is_some());
                    continue;
                }
            }
            tick.leaves_reset = reset_cycles > 0;
            if options.xilinx_reset && (1..XILINX_RESET_CYCLES).contains(&reset_cycles) {
                tick.flag(Channel::T, Check::ResetWidth, || format!("reset lasted {}", counted(reset_cycles, "cycle")));
            }
            reset_cycles = 0;
            checker.advance(&mut tick);
            active_cycles += u64::from(!is_tail);
            if tick.log.is_blind {
                idle_cycles = if checker.is_idle() { idle_cycles + 1 } else { 0 };
                tick.log.is_blind = idle_cycles < SETTLING_CYCLES;
                was_blind = true;
            }
        }
        if was_blind {
            notes.push("the recording starts or resumes in mid-run, so beats and responses were matched with their requests only after a reset or a pause".into());
        }
        (tick, active_cycles)
    }

    fn violations(&self, log: Log, links: &[&Link<'a>]) -> Vec<Violation> {
        let mut entries: Vec<_> = log.entries.into_iter().filter(|&(rule, _)| !self.options.ignores(rule)).collect();
        entries.sort_by_key(|(rule, entry)| (entry.cycle, rule.bit()));
        let first_cycle = entries.first().map(|(_, entry)| entry.cycle);
        let row =
            |role: Role| Some((role.to_string(), links.iter().find(|link| link.channel == role.0)?.sampler(role.1)?));
        let violation = |(rule, entry): (crate::rules::Rule, log::Entry)| {
            let is_about_reset =
                matches!(rule.check, Check::ValidAfterReset | Check::ReadyAfterReset | Check::ResetWidth);
            let reset = self.reset.iter().filter(|_| is_about_reset);
            let reset =
                reset.map(|(sampler, level)| (if *level == 0 { "RESETn" } else { "RESET" }.to_owned(), sampler));
            let rows: Vec<_> = reset.chain(log::evidence(rule).into_iter().filter_map(row)).collect();
            Violation {
                time: Some(self.timeline.time(entry.cycle)),
                time_text: Some(self.timeline.text(entry.cycle)),
                count: Some(entry.count),
                detail: Some(entry.detail),
                signals: rows.iter().map(|(_, sampler)| sampler.name.to_owned()).collect(),
                diagram: diagram::draw(&self.timeline, entry.cycle, &rows),
                ..Violation::of(rule, Some(entry.cycle) == first_cycle)
            }
        };
        entries.into_iter().map(violation).collect()
    }
}
