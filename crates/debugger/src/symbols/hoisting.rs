//! Arithmetic that the compiler has moved above earlier lines. Breakpoints and steps pass over it.
//!
//! Even at -O0, a constant that several lines share can carry the last one's number. A stop there would show that line
//! before the lines above it have run. Accesses and calls never count, so a stop still comes before a line's first one.

use std::collections::{BTreeMap, HashMap, HashSet};

use wavetrap_analysis::{Function, Step};
use wavetrap_code::SourceLine;
use wavetrap_isa::op::{Control, Op};

use super::Module;

/// For each such step of a function: the outermost level of inlining, from 0, at which it is out of order.
pub(super) type Hoisted = HashMap<usize, usize>;

/// The calls that lead to an inlined copy of a function, and that function's file.
type Copy<'a> = (Vec<(u32, u32)>, &'a str);

fn is_arithmetic(step: &Step) -> bool {
    step.is_idle() || !matches!(step.op, Op::Memory(_) | Op::Control(_))
}

impl Module {
    /// Outermost first, as far as they are known. The address is the file's.
    fn lines_at(&self, address: u64) -> Vec<SourceLine<'_>> {
        self.code.debug_info().frames(address).into_iter().rev().map_while(|frame| frame.source).collect()
    }

    /// Whether the instruction at `pc` comes too early for its line, in one of the `levels` outermost frames.
    pub fn is_hoisted(&self, pc: u64, levels: usize) -> bool {
        let found = self.step_at(pc.wrapping_sub(self.base)).filter(|_| !self.is_from_gcc());
        let Some((function, index)) = found else { return false };
        let mut known = self.hoisted.lock();
        let hoisted = known.entry(function.address).or_insert_with(|| self.find_hoisted(&function));
        hoisted.get(&index).is_some_and(|&level| level < levels)
    }

    /// Where the `line` that has its first instruction at `address` really begins. These addresses are the file's.
    pub(super) fn past_hoisted(&self, address: u64, line: u32) -> u64 {
        let lines = self.lines_at(address);
        let Some(level) = lines.iter().rposition(|source| source.line == line) else { return address };
        let is_own = |other: Vec<SourceLine>| {
            other.get(..level) == Some(&lines[..level])
                && other.get(level).is_some_and(|it| (it.file, it.line) == (lines[level].file, line))
        };
        let Some((function, index)) = self.step_at(address) else { return address };
        let mut later = function.steps[index..].iter().map(|step| step.address);
        later.find(|&at| is_own(self.lines_at(at)) && !self.is_hoisted(self.base + at, level + 1)).unwrap_or(address)
    }

    /// Whether other lanes or other code may run after it.
    fn ends_block(&self, step: &Step) -> bool {
        matches!(step.control(), Some(Control::Branch(_) | Control::Jump | Control::End))
            || step.writes_exec() && !self.is_spill(step)
    }

    /// Whether it is part of a spill for which all lanes are switched on.
    pub(super) fn is_spill(&self, step: &Step) -> bool {
        step.sets_exec_aside().is_some() || self.saved_exec(self.base + step.address).is_some()
    }

    /// Goes backwards, and notes for each line that is still to come whether an earlier line has code before it.
    fn find_hoisted(&self, function: &Function) -> Hoisted {
        let targets: HashSet<_> = function.steps.iter().filter_map(|step| step.jumps_to).collect();
        let mut hoisted = Hoisted::new();
        let mut to_come = HashMap::<Copy, BTreeMap<u32, bool>>::new();
        for (index, step) in function.steps.iter().enumerate().rev() {
            if self.ends_block(step) {
                to_come.clear();
            }
            let lines = self.lines_at(step.address);
            let mut calls = Vec::new();
            for (level, source) in lines.iter().enumerate() {
                let copy = to_come.entry((calls.clone(), source.file)).or_default();
                copy.range_mut(source.line..)
                    .for_each(|(&line, is_after_earlier)| *is_after_earlier |= line > source.line);
                let is_early = copy.entry(source.line).or_default();
                *is_early &= is_arithmetic(step);
                if *is_early {
                    hoisted.entry(index).or_insert(level);
                }
                calls.push((source.line, source.column));
            }
            if targets.contains(&index) {
                to_come.clear();
            }
        }
        hoisted
    }
}
