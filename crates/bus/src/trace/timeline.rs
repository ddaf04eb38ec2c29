//! A port's clock cycles, and the times that they stand for.
//!
//! Cycle `n` is what the `n`th clock edge samples: the values from just before it. One more cycle follows the last edge,
//! with the values at the end of the trace, because a trace often stops at the moment that something goes wrong.

use wellen::Timescale;

use super::wire::Step;

/// An index into a port's clock edges.
pub(super) type Cycle = u64;

#[derive(Clone, Copy)]
pub(super) struct Times<'a> {
    pub table: &'a [u64],
    pub scale: Option<Timescale>,
}

impl Times<'_> {
    /// Exactly, in the largest unit that keeps it at 1 or above.
    pub fn text(&self, time: u64) -> String {
        let scale = self.scale.and_then(|scale| Some((scale.factor, scale.unit.to_exponent()?)));
        let Some((factor, exponent)) = scale else { return format!("#{time}") };
        let mut unit = usize::from(exponent.unsigned_abs() / 3);
        let value = u128::from(time) * u128::from(factor);
        let mut divisor = 1;
        let mut decimals = 0;
        while unit > 0 && value >= divisor * 1000 {
            unit -= 1;
            divisor *= 1000;
            decimals += 3;
        }
        let number = format!("{}.{:0decimals$}", value / divisor, value % divisor);
        let name = ["s", "ms", "us", "ns", "ps", "fs", "as", "zs"][unit];
        format!("{} {name}", number.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Timeline<'a> {
    pub times: Times<'a>,
    pub edges: &'a [Step],
}

impl Timeline<'_> {
    /// The cycle after the last edge.
    pub fn tail(&self) -> Cycle {
        self.edges.len() as Cycle
    }

    /// The step whose values the cycle samples.
    pub fn step(&self, cycle: Cycle) -> Step {
        self.edges.get(cycle as usize).map_or(self.times.table.len() as Step, |&edge| edge) - 1
    }

    pub fn time(&self, cycle: Cycle) -> u64 {
        let table = self.times.table;
        table[self.edges.get(cycle as usize).map_or(table.len() - 1, |&edge| edge as usize)]
    }

    pub fn text(&self, cycle: Cycle) -> String {
        self.times.text(self.time(cycle))
    }

    /// Whether the first edge comes several periods after time zero, as when dumping is switched on late.
    pub fn starts_late(&self) -> bool {
        self.edges.len() > 1 && self.times.table[0] > (self.time(1).saturating_sub(self.time(0))).saturating_mul(4)
    }
}
