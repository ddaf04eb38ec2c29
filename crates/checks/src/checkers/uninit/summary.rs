//! The guards: if all that an instruction or a stretch takes in is defined, so is all that it writes.

use std::ops::Range;

use wavetrap_isa::op::{Action, Control, LaneOp, Op, Role, Routing};
use wavetrap_machine::{Offer, Site, Stretch, Wave};

use super::frames::Frames;
use super::inactive_lanes::is_shuffle;
use super::instructions::Part;
use super::matrix::ProductPlaces;
use super::table::{LowRegisters, NEVER_WHOLE, RegisterWord, Table, Taint};
use crate::registers::{self, is_vector};
use crate::seen_loads::scattered_regions;

/// The registers that some instructions take in and write.
#[derive(Default)]
struct Registers {
    /// Those that have any.
    words: Vec<RegisterWord>,
    in_part: Vec<PartUse>,
}

/// Some bits of a vector register, in the active lanes. Code on 16-bit values often never writes the other half.
struct PartUse {
    register: usize,
    needed: u32,
    written: u32,
}

impl Registers {
    /// `None` if they name a register that the kernel lacks, and so will fault.
    fn of<'a>(sites: impl Iterator<Item = &'a Site>, wave: &Wave, is_stretch: bool) -> Option<Registers> {
        let mut all = Registers::default();
        for site in sites {
            let mut named = site.effects.reads.iter().chain(&site.effects.writes).flat_map(registers::numbers);
            if named.any(|number| number >= Table::length(wave)) {
                return None;
            }
            // In a stretch, it is known to have an active lane.
            let reads_active_lane = is_stretch && site.op == Op::Lane(LaneOp::ReadFirstLane);
            let is_whole = site.effects.routing != Routing::PerLane && !reads_active_lane;
            let parts = if is_whole { Vec::new() } else { Part::all_of(site) };
            let has_parts = |number: usize| !parts.is_empty() && is_vector(number);
            for number in inputs(site) {
                let needed = parts.iter().fold(0, |bits, part| bits | part.bits_needed(number));
                all.add_input(number, if has_parts(number) { needed } else { !0 }, is_whole);
            }
            let is_by_lane =
                matches!(site.op, Op::Alu(_) | Op::Dual(..) | Op::Convert(_) | Op::Lane(_) | Op::Memory(_));
            for usage in &site.effects.writes {
                for number in registers::numbers(usage) {
                    let bits = if has_parts(number) { usage.bits } else { !0 };
                    all.add_result(number, bits, !is_by_lane || !is_vector(number));
                }
            }
        }
        Some(all)
    }

    /// `None` if some are not low.
    fn named(&self) -> Option<LowRegisters> {
        let mut named = LowRegisters::default();
        for word in &self.words {
            *named.get_mut(word.index)? = word.inputs | word.inactive_inputs | word.results;
        }
        for part in &self.in_part {
            *named.get_mut(part.register / 64)? |= 1 << (part.register % 64);
        }
        Some(named)
    }

    fn word_of(&mut self, number: usize) -> &mut RegisterWord {
        let index = number / 64;
        match self.words.iter().position(|word| word.index == index) {
            Some(known) => &mut self.words[known],
            None => self.words.push_mut(RegisterWord { index, ..RegisterWord::default() }),
        }
    }

    fn part_of(&mut self, register: usize) -> &mut PartUse {
        match self.in_part.iter().position(|part| part.register == register) {
            Some(known) => &mut self.in_part[known],
            None => self.in_part.push_mut(PartUse { register, needed: 0, written: 0 }),
        }
    }

    fn written_bits(&mut self, register: usize) -> u32 {
        let is_written = self.word_of(register).results >> (register % 64) & 1 != 0;
        let part = self.in_part.iter().find(|part| part.register == register);
        if is_written { !0 } else { part.map_or(0, |part| part.written) }
    }

    /// Unless an earlier instruction has written those bits and lanes of it.
    fn add_input(&mut self, number: usize, bits: u32, is_whole: bool) {
        match bits & !self.written_bits(number) {
            0 => {}
            u32::MAX => self.word_of(number).inputs |= 1 << (number % 64),
            needed => self.part_of(number).needed |= needed,
        }
        let word = self.word_of(number);
        word.inactive_inputs |= u64::from(is_whole) << (number % 64) & !word.whole_results;
    }

    fn add_result(&mut self, number: usize, bits: u32, is_whole: bool) {
        if bits | self.written_bits(number) != !0 {
            self.part_of(number).written |= bits;
            return;
        }
        let word = self.word_of(number);
        word.results |= 1 << (number % 64);
        word.whole_results |= u64::from(is_whole) << (number % 64);
    }

    #[inline(always)]
    fn has_defined_inputs(&self, table: &Table, exec: u64) -> bool {
        for word in &self.words {
            if !table.are_defined(word.index, word.inputs, word.inactive_inputs, exec) {
                return false;
            }
        }
        self.in_part.iter().all(|part| part.are_defined(table, part.needed, exec))
    }

    #[inline(always)]
    fn define_results(&self, table: &mut Table, exec: u64) {
        self.words.iter().for_each(|word| table.define_results(word, exec));
        for part in &self.in_part {
            if !part.are_defined(table, part.written, exec) {
                table.write_lanes(part.register, exec, part.written, Taint::default());
            }
        }
    }
}

impl PartUse {
    #[inline(always)]
    fn are_defined(&self, table: &Table, bits: u32, exec: u64) -> bool {
        table.lanes(self.register) & exec == 0 || table.lanes_with_undefined(self.register, exec, bits) == 0
    }
}

fn is_store(site: &Site) -> bool {
    matches!(site.op, Op::Memory(op) if op.action == Action::Store)
}

/// The registers that matter before the instruction runs. What a store stores is looked at with its address.
fn inputs(site: &Site) -> impl Iterator<Item = usize> {
    let is_store = is_store(site);
    let is_input = move |role: Role| role != Role::Exec && !(is_store && role == Role::Value);
    let reads = site.effects.reads.iter().filter(move |usage| is_input(usage.role));
    let partly_kept = site.effects.writes.iter().filter(|usage| usage.bits != !0);
    reads.chain(partly_kept).flat_map(registers::numbers)
}

#[derive(Default)]
pub struct StretchSummary {
    /// `None` if some instruction must be seen by itself.
    registers: Option<Registers>,
    /// All that it reads or writes. In a loop they are soon defined, and then there is nothing more to do.
    named: LowRegisters,
    /// With no active lanes, a store to the stack is noted, and `v_readfirstlane` reads an inactive one.
    has_store: bool,
    reads_first_lane: bool,
    /// For each region, the bytes from its base that the planned loads may read.
    pub reaches: Vec<Range<i64>>,
    pub scattered_regions: u32,
    pub has_shuffle: bool,
}

impl StretchSummary {
    pub fn of(stretch: &Stretch, wave: &Wave) -> StretchSummary {
        let mut reaches: Vec<Range<i64>> = Vec::new();
        for load in &stretch.loads {
            let start = i64::from(load.offset);
            let span = load.offsets.known().and_then(|offsets| offsets.iter().max()).unwrap_or(&u32::MAX);
            let end = start + i64::from(*span) + i64::from(load.bytes);
            // Regions are numbered as they are first used.
            match reaches.get_mut(load.region) {
                Some(reach) => *reach = reach.start.min(start)..reach.end.max(end),
                None => reaches.push(start..end),
            }
        }
        let registers = Registers::of(stretch.effective_sites(), wave, true);
        StretchSummary {
            reaches,
            scattered_regions: scattered_regions(stretch),
            has_shuffle: stretch.effective_sites().any(is_shuffle),
            named: registers.as_ref().and_then(Registers::named).unwrap_or(NEVER_WHOLE),
            registers,
            has_store: stretch.effective_sites().any(is_store),
            reads_first_lane: stretch.effective_sites().any(|site| site.op == Op::Lane(LaneOp::ReadFirstLane)),
        }
    }

    #[inline(always)]
    pub fn has_defined_inputs(&self, table: &Table, offer: &Offer) -> bool {
        let needs_lanes = || self.reads_first_lane || self.has_store && offer.wave.scratch.is_some();
        let is_usual = !table.is_indexing && (offer.exec != 0 || !needs_lanes());
        let has_defined_inputs = |registers: &Registers| registers.has_defined_inputs(table, offer.exec);
        is_usual && (table.are_whole(&self.named) || self.registers.as_ref().is_some_and(has_defined_inputs))
    }

    #[inline(always)]
    pub fn define_results(&self, table: &mut Table, exec: u64) {
        if let Some(registers) = self.registers.as_ref().filter(|_| !table.are_whole(&self.named)) {
            registers.define_results(table, exec);
        }
    }
}

/// When an instruction needs a [`Tracer`](super::Tracer).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tracing {
    IfUndefined,
    #[default]
    Always,
    /// It will fault.
    Never,
}

#[derive(Default)]
pub struct SiteSummary {
    registers: Registers,
    pub tracing: Tracing,
    pub is_shuffle: bool,
    pub parts: Vec<Part>,
    pub product: Option<ProductPlaces>,
}

impl SiteSummary {
    pub fn of(site: &Site, wave: &Wave) -> SiteSummary {
        let Some(registers) = Registers::of([site].into_iter(), wave, false) else {
            return SiteSummary { tracing: Tracing::Never, ..SiteSummary::default() };
        };
        let is_special = match site.op {
            Op::Lane(LaneOp::WriteLane | LaneOp::MoveRelative { .. }) => true,
            Op::Control(Control::IndexingOn | Control::IndexingOff) => true,
            Op::Memory(op) => op.to_lds || matches!(op.action, Action::Atomic(..)),
            op => Frames::is_concerned(op),
        };
        let tracing = if is_special { Tracing::Always } else { Tracing::IfUndefined };
        SiteSummary {
            registers,
            tracing,
            is_shuffle: is_shuffle(site),
            parts: Part::all_of(site),
            product: ProductPlaces::of(site),
        }
    }

    /// Whether all that the instruction reads and writes is defined already.
    #[inline(always)]
    pub fn changes_nothing(&self, table: &Table, exec: u64) -> bool {
        let is_defined = |word: &RegisterWord| {
            table.are_defined(word.index, word.inputs | word.results, word.inactive_inputs | word.whole_results, exec)
        };
        self.tracing == Tracing::IfUndefined
            && !table.is_indexing
            && self.registers.words.iter().all(is_defined)
            && self.registers.in_part.iter().all(|part| part.are_defined(table, part.needed | part.written, exec))
    }

    /// Makes the results defined if the inputs are. Otherwise it gives false, and changes nothing.
    #[inline(always)]
    pub fn define_if_defined(&self, table: &mut Table, exec: u64) -> bool {
        let is_defined = self.tracing == Tracing::IfUndefined && self.registers.has_defined_inputs(table, exec);
        if is_defined {
            self.registers.define_results(table, exec);
        }
        is_defined
    }
}
