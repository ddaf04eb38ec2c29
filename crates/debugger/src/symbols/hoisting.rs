//! Arithmetic that the compiler has moved above earlier lines. Breakpoints and steps pass over it.
//!
//! Even at -O0, a constant that several lines share can carry the last one's number. A stop there would show that line
//! before the lines above it have run. Accesses and calls never count, so a stop still comes before a line's first one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use wavetrap_code::SourceLine;
use wavetrap_isa::op::{Control, Op};
use wavetrap_isa::{Instruction, Operand, Sreg};

use super::Module;
use crate::sync::lock;

/// For each such instruction of a function: the outermost level of inlining, from 0, at which it is out of order.
pub(super) type Hoisted = HashMap<u64, usize>;

/// The calls that lead to an inlined copy of a function, and that function's file.
type Copy<'a> = (Vec<(u32, u32)>, &'a str);

fn is_arithmetic(instruction: &Instruction) -> bool {
    match Op::of(instruction) {
        Op::Memory(_) => false,
        Op::Control(_) => {
            ["s_wait", "s_nop", "s_delay", "s_clause"].iter().any(|it| instruction.mnemonic.starts_with(it))
        }
        _ => true,
    }
}

impl Module {
    /// Outermost first, as far as they are known. The address is the file's.
    fn lines_at(&self, address: u64) -> Vec<SourceLine<'_>> {
        self.code.debug_info().frames(address).into_iter().rev().map_while(|frame| frame.source).collect()
    }

    /// Whether the instruction at `pc` comes too early for its line, in one of the `levels` outermost frames.
    pub fn is_hoisted(&self, pc: u64, levels: usize) -> bool {
        let Some((_, function)) = self.symbol_at(pc).filter(|_| !self.is_from_gcc()) else { return false };
        let mut known = lock(&self.hoisted);
        known
            .entry(function.start)
            .or_insert_with(|| self.find_hoisted(function))
            .get(&pc)
            .is_some_and(|it| *it < levels)
    }

    /// Where the `line` that has its first instruction at `address` really begins. These addresses are the file's.
    pub(super) fn past_hoisted(&self, address: u64, line: u32) -> u64 {
        let lines = self.lines_at(address);
        let Some(level) = lines.iter().rposition(|source| source.line == line) else { return address };
        let is_own = |other: Vec<SourceLine>| {
            other.get(..level) == Some(&lines[..level])
                && other.get(level).is_some_and(|it| (it.file, it.line) == (lines[level].file, line))
        };
        let end = self.symbol_at(self.base + address).map_or(0, |(_, function)| function.end);
        let later = self.instructions(self.base + address..end, self.wave_size().lanes()).map(|(pc, _)| pc);
        let mut own = later.filter(|pc| is_own(self.lines_at(pc - self.base)));
        own.find(|&pc| !self.is_hoisted(pc, level + 1)).map_or(address, |pc| pc - self.base)
    }

    /// Whether other lanes or other code may run after it.
    fn ends_block(&self, pc: u64, instruction: &Instruction) -> bool {
        let is_masking = matches!(instruction.dst, Operand::Scalar { first: Sreg::EXEC, .. })
            || instruction.mnemonic.starts_with("v_cmpx")
            || instruction.mnemonic.contains("_saveexec_") && instruction.src[0] != Operand::Int(-1);
        matches!(Op::of(instruction), Op::Control(Control::Branch(_) | Control::Jump | Control::End))
            || is_masking && self.saved_exec(pc, self.wave_size().lanes()).is_none()
    }

    /// Goes backwards, and notes for each line that is still to come whether an earlier line has code before it.
    fn find_hoisted(&self, function: Range<u64>) -> Hoisted {
        let all = self.instructions(function, self.wave_size().lanes());
        let all: Vec<_> = all.filter_map(|(pc, instruction)| Some((pc, instruction?))).collect();
        let targets: HashSet<_> = all.iter().filter_map(|(pc, instruction)| instruction.branch_target(*pc)).collect();
        let (mut hoisted, mut to_come) = (Hoisted::new(), HashMap::<Copy, BTreeMap<u32, bool>>::new());
        for (pc, instruction) in all.iter().rev() {
            if self.ends_block(*pc, instruction) {
                to_come.clear();
            }
            let (lines, mut calls) = (self.lines_at(pc - self.base), Vec::new());
            for (level, source) in lines.iter().enumerate() {
                let copy = to_come.entry((calls.clone(), source.file)).or_default();
                copy.range_mut(source.line..)
                    .for_each(|(&line, is_after_earlier)| *is_after_earlier |= line > source.line);
                let is_early = copy.entry(source.line).or_default();
                *is_early &= is_arithmetic(instruction);
                if *is_early {
                    hoisted.entry(*pc).or_insert(level);
                }
                calls.push((source.line, source.column));
            }
            if targets.contains(pc) {
                to_come.clear();
            }
        }
        hoisted
    }
}
