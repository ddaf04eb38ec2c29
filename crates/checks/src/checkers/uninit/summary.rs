//! The guards: if all that an instruction or a stretch takes in is defined, so is all that it writes.
//!
//! The *reach* of a register's use is 0 if only the active lanes count, and all ones if the others do too. So the lanes
//! that count are always `exec | reach`.

use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Action, Control, LaneOp, Op, Role, Routing};
use wavetrap_machine::{Site, Stretch, Wave};

use super::frames::Frames;
use super::instructions::Part;
use super::table::Table;
use crate::registers::{self, CONSTANT, NOWHERE, is_vector};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Path {
    /// Its registers fit the summary's lists.
    Short,
    Long,
    /// Even defined sources need a closer look.
    #[default]
    Always,
    /// It names a register that the kernel lacks, and will fault.
    Never,
}

/// The lists of registers are padded to a fixed length, so that going through one takes no branch.
#[derive(Default)]
pub struct SiteSummary {
    /// All its registers but EXEC, if they are few.
    touched: Option<[u16; 6]>,
    sources: [u16; 6],
    vector_results: [u16; 2],
    scalar_results: [u16; 3],
    pub reach: u64,
    pub path: Path,
    pub parts: Vec<Part>,
}

/// `None` if there are more than `N`.
fn padded<const N: usize>(numbers: impl IntoIterator<Item = usize>, padding: usize) -> Option<[u16; N]> {
    let mut numbers = numbers.into_iter().fuse();
    let array = std::array::from_fn(|_| numbers.next().unwrap_or(padding) as u16);
    numbers.next().is_none().then_some(array)
}

fn reach_of(site: &Site) -> u64 {
    if site.effects.routing == Routing::PerLane { 0 } else { !0 }
}

fn results(site: &Site) -> impl Iterator<Item = usize> {
    site.effects.writes.iter().flat_map(registers::numbers)
}

/// The registers that matter before the instruction runs. What a store stores is looked at with its address.
pub fn watched(site: &Site) -> impl Iterator<Item = usize> {
    let is_store = matches!(site.op, Op::Memory(op) if op.action == Action::Store);
    let reads = site
        .effects
        .reads
        .iter()
        .filter(move |usage| usage.role != Role::Exec && !(is_store && usage.role == Role::Value));
    reads.chain(site.effects.writes.iter().filter(|usage| usage.bits != !0)).flat_map(registers::numbers)
}

impl SiteSummary {
    pub fn of(site: &Site, wave: &Wave) -> SiteSummary {
        let sources = padded(watched(site), CONSTANT);
        let vector_results = padded(results(site).filter(|&number| is_vector(number)), NOWHERE);
        let scalar_results = padded(results(site).filter(|&number| !is_vector(number)), NOWHERE);
        let mut named = site.effects.reads.iter().flat_map(registers::numbers).chain(results(site));
        let path = match site.op {
            _ if named.any(|number| number >= Table::length(wave)) => Path::Never,
            Op::Lane(LaneOp::WriteLane | LaneOp::MoveRelative { .. })
            | Op::Control(Control::IndexingOn | Control::IndexingOff) => Path::Always,
            Op::Memory(op) if op.to_lds || matches!(op.action, Action::Atomic(..)) => Path::Always,
            op if wave.scratch.is_some() && Frames::is_concerned(op) => Path::Always,
            _ if sources.is_some() && vector_results.is_some() && scalar_results.is_some() => Path::Short,
            _ => Path::Long,
        };
        let is_exec = |number: usize| number & !1 == usize::from(Sreg::EXEC.0);
        let mut touched: Vec<_> = watched(site).chain(results(site)).filter(|&number| !is_exec(number)).collect();
        touched.sort_unstable();
        touched.dedup();
        SiteSummary {
            touched: padded(touched, CONSTANT).filter(|_| path == Path::Short),
            sources: sources.unwrap_or_default(),
            vector_results: vector_results.unwrap_or_default(),
            scalar_results: scalar_results.unwrap_or_default(),
            reach: reach_of(site),
            path,
            parts: Part::all_of(site),
        }
    }

    /// Whether all that the instruction reads and writes is defined already.
    #[inline(always)]
    pub fn changes_nothing(&self, table: &Table, exec: u64) -> bool {
        let Some(touched) = &self.touched else { return false };
        let mut undefined = 0;
        for &number in touched {
            undefined |= table.lanes.get(usize::from(number)).copied().unwrap_or(!0);
        }
        (undefined & (exec | self.reach) == 0) & (exec != 0) & !table.is_indexing
    }

    /// Makes the results defined if the sources are. Otherwise it gives false, and changes nothing.
    #[inline(always)]
    pub fn try_short_path(&self, table: &mut Table, exec: u64) -> bool {
        if self.path != Path::Short || table.is_indexing {
            return false;
        }
        let lanes = &mut table.lanes[..];
        let undefined = self.sources.iter().fold(0, |undefined, &source| undefined | lanes[usize::from(source)]);
        if undefined & (exec | self.reach) != 0 {
            return false;
        }
        for result in self.vector_results {
            lanes[usize::from(result)] &= !exec;
        }
        for result in self.scalar_results {
            lanes[usize::from(result)] = 0;
        }
        true
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Used {
    register: usize,
    reach: u64,
}

#[derive(Default)]
pub struct StretchSummary {
    /// What it reads without having written it.
    inputs: Vec<Used>,
    results: Vec<Used>,
}

impl StretchSummary {
    /// `None` if it names a register that the kernel lacks.
    pub fn of(stretch: &Stretch, wave: &Wave) -> Option<StretchSummary> {
        let mut summary = StretchSummary::default();
        for site in stretch.sites() {
            let reach = reach_of(site);
            for register in watched(site) {
                let covers = |known: &Used| known.register == register && known.reach >= reach;
                if !summary.inputs.iter().chain(&summary.results).any(covers) {
                    summary.inputs.push(Used { register, reach });
                }
            }
            for register in results(site) {
                let result = Used { register, reach: if is_vector(register) { 0 } else { !0 } };
                if !summary.results.contains(&result) {
                    summary.results.push(result);
                }
            }
        }
        let exists = |used: &Used| used.register < Table::length(wave);
        summary.inputs.iter().chain(&summary.results).all(exists).then_some(summary)
    }

    #[inline(always)]
    pub fn has_defined_inputs(&self, table: &Table, exec: u64) -> bool {
        let undefined =
            self.inputs.iter().fold(0, |all, input| all | table.lanes[input.register] & (exec | input.reach));
        undefined == 0 && !table.is_indexing
    }

    #[inline(always)]
    pub fn define_results(&self, table: &mut Table, exec: u64) {
        let lanes = &mut table.lanes[..];
        self.results.iter().for_each(|result| lanes[result.register] &= !(exec | result.reach));
    }
}
