//! The rough cost of what a kernel did, by which advice is ranked.

use std::collections::BTreeMap;

use crate::class::Class;
use crate::code::{Listed, Listing, Source};
use crate::counts::{Counts, Profile};
use crate::kernel::KernelStats;

/// A cause with a smaller weight is not worth a change.
pub(super) const NOTABLE: f64 = 0.12;

/// For the addresses of 64 lanes, however little each of them moves.
const ACCESS_CYCLES: f64 = 16.0;
const SECTOR_CYCLES: f64 = 4.0;
/// With the wait for it, which nothing hides.
pub(super) const SCRATCH_CYCLES: f64 = 32.0;
/// The scalar unit works beside the others.
const SCALAR_CYCLES: f64 = 0.25;
const MATRIX_FLOPS_PER_CYCLE: f64 = 2048.0;

pub(super) struct Costs<'a> {
    pub kernel: &'a KernelStats,
    pub profile: &'a Profile,
    pub listing: &'a Listing,
    /// The instructions that ran, in the order of the code.
    pub executed: Vec<(&'a Listed, &'a Counts)>,
    total: f64,
}

/// The instructions of one source line that have one cause.
#[derive(Default)]
pub(super) struct Line<'a> {
    pub source: Option<Source>,
    pub counts: Counts,
    pub waste: f64,
    /// The one that wastes most, and how much.
    pub worst: Option<(&'a Listed, f64)>,
}

/// The lines that have one cause.
pub(super) struct Lines<'a> {
    pub worst: Line<'a>,
    pub others: usize,
    pub weight: f64,
}

impl<'a> Costs<'a> {
    pub fn of(kernel: &'a KernelStats) -> Option<Costs<'a>> {
        let listing = kernel.listing.as_deref()?;
        let with_counts = listing.instructions().filter_map(|listed| Some((listed, listed.counts.as_deref()?)));
        let executed = with_counts.filter(|(_, counts)| counts.executions > 0).collect();
        let mut costs = Costs { kernel, profile: kernel.profile.as_deref()?, listing, executed, total: 0.0 };
        costs.total = costs.executed.iter().map(|(listed, counts)| costs.cycles(listed, counts)).sum();
        (costs.total > 0.0).then_some(costs)
    }

    /// Of issuing one vector instruction to the ALUs.
    pub fn alu_cycles(&self) -> f64 {
        f64::from(self.kernel.hardware.lanes()) / 64.0
    }

    pub fn access_cycles(&self) -> f64 {
        ACCESS_CYCLES * self.alu_cycles()
    }

    fn cycles(&self, listed: &Listed, counts: &Counts) -> f64 {
        let own = match listed.class {
            Class::VectorAlu | Class::Matrix | Class::VectorMemory | Class::Lds => self.alu_cycles(),
            _ => SCALAR_CYCLES,
        };
        let matrix_flops = if listed.class == Class::Matrix { counts.flops } else { 0 };
        let parts = [
            (counts.executions, own),
            (counts.scratch_accesses, SCRATCH_CYCLES * self.alu_cycles()),
            (counts.lds_cycles, 1.0),
            (matrix_flops, 1.0 / MATRIX_FLOPS_PER_CYCLE),
        ];
        parts.into_iter().map(|(count, each)| count as f64 * each).sum::<f64>()
            + self.memory_cycles(counts, counts.sectors)
    }

    /// Of the accesses in `counts`, had they touched that many sectors. Addresses and data move at the same time.
    pub fn memory_cycles(&self, counts: &Counts, sectors: u64) -> f64 {
        (counts.global_accesses as f64 * self.access_cycles()).max(sectors as f64 * SECTOR_CYCLES)
    }

    pub fn has_matrix_code(&self) -> bool {
        self.executed.iter().any(|(listed, _)| listed.class == Class::Matrix)
    }

    pub fn share(&self, cycles: f64) -> f64 {
        cycles / self.total
    }

    /// `waste` gives the cycles that a remedy would save an instruction.
    pub fn by_line(&self, waste: impl Fn(&Listed, &Counts) -> f64) -> Option<Lines<'a>> {
        let mut lines: BTreeMap<_, Line> = BTreeMap::new();
        for &(listed, counts) in &self.executed {
            let own = waste(listed, counts);
            if own > 0.0 {
                let line = lines.entry(&listed.source).or_default();
                line.source.clone_from(&listed.source);
                line.counts += counts;
                line.waste += own;
                line.worst = line.worst.filter(|(_, most)| *most >= own).or(Some((listed, own)));
            }
        }
        let weight = self.share(lines.values().map(|line| line.waste).sum());
        let others = lines.len().checked_sub(1)?;
        let key = |line: &Line| (line.source.is_some(), line.waste as u64);
        Some(Lines { worst: lines.into_values().rev().max_by_key(key)?, others, weight })
    }

    /// Where the kernel starts.
    pub fn first_line(&self) -> Option<Source> {
        self.listing.instructions().find_map(|listed| listed.source.clone())
    }

    /// The remedy in the terms of the kernel's language.
    pub fn remedy(&self, for_c: &str, for_triton: &str) -> String {
        let is_triton = self.first_line().is_some_and(|source| source.file.ends_with(".py"));
        (if is_triton { for_triton } else { for_c }).into()
    }
}

impl Lines<'_> {
    /// The end of a message.
    pub fn elsewhere(&self) -> String {
        match self.others {
            0 => String::new(),
            1 => "; 1 other line does the like".into(),
            others => format!("; {others} other lines do the like"),
        }
    }
}

/// `part` for each of `count`, with a decimal only where it has one.
pub(super) fn mean(part: u64, count: u64) -> String {
    format!("{:.1}", part as f64 / count.max(1) as f64).trim_end_matches(".0").into()
}
