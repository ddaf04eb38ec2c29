//! Finds the heap's functions in a code object, and knows how they are called.
//!
//! HIP's `malloc`, `new`, `free` and `delete` are inlined or not, but each ends in a call of the device library's
//! `__ockl_dm_alloc` or `__ockl_dm_dealloc`. GCC's code calls newlib.
//!
//! There is one exception. The device library asks the host for each large block, and from HIP 6 on, a call with such a
//! constant size is reduced to that hostcall. Its *answer* is the first wide load after the wave has rung for the host.

use std::collections::BTreeSet;
use std::sync::Arc;

use wavetrap_analysis::{Function, Step, reachable};
use wavetrap_code::{Compiler, ValueKind};
use wavetrap_isa::op::{Action, Control, Register};
use wavetrap_isa::{Operand, Sreg, Vreg};
use wavetrap_machine::{Wave, lanes_of};

use crate::checkers::Check;
use crate::context::Context;

const UNKNOWN_FORM: &str =
    "a kernel's `malloc` was compiled to a form that is not known, so its blocks were not checked";
const GCC_FIRST_ARGUMENT: u8 = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Malloc,
    Calloc,
    Realloc,
    Free,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// Each active lane makes a call, with its arguments and its result from `v0` on.
    Llvm,
    /// The wave makes one call, with those from `s24` on.
    Gcc,
}

impl Convention {
    fn of(context: &Context) -> Convention {
        if context.compiler == Compiler::Gcc { Convention::Gcc } else { Convention::Llvm }
    }

    fn functions(self) -> &'static [(&'static str, Service)] {
        use Service::*;
        match self {
            Convention::Llvm => &[("__ockl_dm_alloc", Malloc), ("__ockl_dm_dealloc", Free)],
            Convention::Gcc => &[("malloc", Malloc), ("calloc", Calloc), ("realloc", Realloc), ("free", Free)],
        }
    }

    fn return_address(self) -> Sreg {
        if self == Convention::Llvm { Sreg(30) } else { Sreg(18) }
    }

    pub fn callers(self, wave: &Wave) -> impl Iterator<Item = usize> + use<> {
        lanes_of(if self == Convention::Llvm { wave.exec() } else { 1 })
    }

    /// All arguments have 64 bits.
    pub fn argument(self, wave: &Wave, index: u8, lane: usize) -> u64 {
        match self {
            Convention::Llvm => vector_pair(wave, Vreg(2 * u16::from(index)), lane),
            Convention::Gcc => wave.scalar_pair(Sreg(GCC_FIRST_ARGUMENT + 2 * index)),
        }
    }

    pub fn set_result(self, wave: &mut Wave, lane: usize, result: u64) {
        if self == Convention::Gcc {
            return wave.set_scalar_pair(GCC_FIRST_ARGUMENT, result);
        }
        for (register, word) in [(Vreg(0), result as u32), (Vreg(1), (result >> 32) as u32)] {
            wave.vector_mut(register).into_iter().for_each(|lanes| lanes[lane] = word);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub service: Service,
    /// The last of the waits with which the function begins, since its callers rely on them. Or else its start.
    place: u64,
    /// The instruction that returns.
    pub exit: u64,
}

/// The load of a hostcall's answer.
#[derive(Clone, Copy)]
pub struct Answer {
    pub pc: u64,
    /// The next instruction.
    place: u64,
    register: Vreg,
}

impl Answer {
    pub fn value(self, wave: &Wave, lane: usize) -> u64 {
        vector_pair(wave, self.register, lane)
    }
}

/// Of one kernel.
pub struct Entries {
    pub convention: Convention,
    list: Vec<Entry>,
    answers: Vec<Answer>,
}

impl Entries {
    /// The blocks pass from kernel to kernel. So if any dispatch has its bounds checked, all get the same heap.
    pub fn of(context: &Context) -> Option<Arc<Entries>> {
        context.device_checks.contains(&Check::Bounds.name()).then_some(())?;
        context.remember([context.dispatch.kernel.entry(), 0], |context| {
            let list = context.remember([context.dispatch.kernel.program.base, 0], entries_of_program)?;
            let answers = answers_of_kernel(context);
            let has_any = !list.is_empty() || !answers.is_empty();
            has_any.then(|| Arc::new(Entries { convention: Convention::of(context), list, answers }))
        })
    }

    pub fn places(&self) -> BTreeSet<u64> {
        self.list.iter().map(|entry| entry.place).chain(self.answers.iter().map(|answer| answer.place)).collect()
    }

    pub fn at(&self, pc: u64) -> Option<Entry> {
        self.list.iter().find(|entry| entry.place == pc).copied()
    }

    pub fn answer_before(&self, pc: u64) -> Option<Answer> {
        self.answers.iter().find(|answer| answer.place == pc).copied()
    }
}

/// `None` if the library's own functions must run.
fn entries_of_program(context: &Context) -> Option<Vec<Entry>> {
    let kernel = &context.dispatch.kernel;
    let program = &kernel.program;
    let convention = Convention::of(context);
    let mut list = Vec::new();
    for &(name, service) in convention.functions() {
        let Some(symbol) = program.code.symbol(name) else { continue };
        let function = Function::around(&program.code, kernel.info(), symbol.address);
        let Some((place, exit)) = function.and_then(|function| place_and_exit(&function, convention)) else {
            context.findings.gap(UNKNOWN_FORM);
            return None;
        };
        list.push(Entry { service, place: program.base + place, exit: program.base + exit });
    }
    Some(list)
}

fn answers_of_kernel(context: &Context) -> Vec<Answer> {
    let kernel = &context.dispatch.kernel;
    let has = |kind| kernel.info().arguments().iter().any(|argument| argument.kind == kind);
    if !has(ValueKind::HiddenHeapV1) || !has(ValueKind::HiddenHostcallBuffer) {
        return Vec::new();
    }
    let functions = reachable(&kernel.program.code, kernel.info());
    let own = functions.iter().filter(|function| !function.name.starts_with("__ockl_"));
    own.flat_map(|function| answers_in(function, kernel.program.base)).collect()
}

fn answers_in(function: &Function, base: u64) -> Vec<Answer> {
    let steps = &function.steps;
    let is_wide_load = |index: usize| {
        steps[index].memory().is_some_and(|it| it.action == Action::Load && it.bytes >= 8 && !it.is_scalar())
    };
    let rings = (0..steps.len()).filter(|&index| steps[index].control() == Some(Control::Message));
    let waiting = function.reached_from(rings, |index| !is_wide_load(index));
    let loads = waiting.iter().flat_map(|&index| function.successors(index)).filter(|&index| is_wide_load(index));
    let answer = |index: usize| {
        let Operand::Vector { first: register, .. } = steps[index].instruction?.dst else { return None };
        Some(Answer { pc: base + steps[index].address, place: base + steps.get(index + 1)?.address, register })
    };
    loads.filter_map(answer).collect()
}

fn vector_pair(wave: &Wave, first: Vreg, lane: usize) -> u64 {
    let word = |register: Vreg| wave.vector(register).map_or(0, |lanes| u64::from(lanes[lane]));
    word(Vreg(first.0 + 1)) << 32 | word(first)
}

/// `None` if the function does not keep to the convention.
fn place_and_exit(function: &Function, convention: Convention) -> Option<(u64, u64)> {
    // An optimiser that sees the same size in all calls may build it into the function.
    let takes_argument = || function.live_ranges(Register::Vector(Vreg(0)), false).contains_key(&0);
    (convention == Convention::Gcc || takes_argument()).then_some(())?;
    let waits =
        function.steps.iter().take_while(|step| matches!(step.control(), Some(Control::Wait(_) | Control::Hint)));
    let returns = |step: &&Step| {
        let source = step.instruction.map(|instruction| instruction.src[0]);
        step.control() == Some(Control::Jump)
            && matches!(source, Some(Operand::Scalar { first, .. }) if first == convention.return_address())
    };
    Some((waits.last().map_or(function.address, |wait| wait.address), function.steps.iter().rfind(returns)?.address))
}
