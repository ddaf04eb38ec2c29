//! Applies all checks to one code object.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use wavetrap_analysis::{Function, Step, called_functions};
use wavetrap_checks::Locator;
use wavetrap_code::{CodeObject, Kernel};
use wavetrap_isa::op::{Control, Op};
use wavetrap_model::Linted;

use crate::flaw::{Flaw, Subject};
use crate::register_counts::{self, Highest};
use crate::waits::{self, Callees};
use crate::{copies, hazards, unwritten};

#[derive(Default)]
pub struct Outcome {
    pub flaws: Vec<Flaw>,
    pub linted: Linted,
    /// How many functions have a path to a word that is no instruction.
    pub undecodable: u64,
}

impl Outcome {
    fn with(mut self, other: Outcome) -> Outcome {
        self.flaws.extend(other.flaws);
        self.linted.add(other.linted);
        self.undecodable += other.undecodable;
        self
    }
}

/// Checks `kernels`, and every function that is no kernel, since a pointer can lead to any.
pub fn check(code: &CodeObject, kernels: &[&Kernel], locator: &Locator, is_strict: bool) -> Outcome {
    let Some(&first) = kernels.first() else { return Outcome::default() };
    let functions: Vec<_> = called_functions(code, first).collect();
    let callees = Callees::new(&functions);
    let by_address: HashMap<_, _> = functions.iter().map(|it| (it.address, (it, Highest::of(it)))).collect();
    let check_function = |subject: Subject, function: &Function| {
        let mut flaws = waits::check(subject, function, &callees);
        flaws.extend(hazards::check(subject, function, is_strict));
        flaws.extend(copies::check(subject, function));
        let linted = Linted { kernels: 0, instructions: function.steps.len() as u64 };
        Outcome { flaws, linted, undecodable: reaches_undecodable(code, function).into() }
    };
    let check_kernel = |kernel: &&Kernel| {
        let subject = Subject { code, kernel, locator };
        let function = Function::of_kernel(code, kernel);
        let mut outcome = check_function(subject, &function);
        let own = Highest::of(&function);
        let called = calls_from(&function, |address| by_address.get(&address).map(|&(function, _)| function));
        let used = called.iter().map(|address| by_address[address].1).chain([own]);
        outcome.flaws.extend(register_counts::check(subject, used));
        outcome.flaws.extend(unwritten::check(subject, &function));
        outcome.linted.kernels = 1;
        outcome
    };
    let of_functions = functions.par_iter().map(|it| check_function(Subject { code, kernel: first, locator }, it));
    kernels.par_iter().map(check_kernel).chain(of_functions).reduce(Outcome::default, Outcome::with)
}

/// The addresses of the functions that it calls by name, and that those call.
fn calls_from<'a>(function: &'a Function, find: impl Fn(u64) -> Option<&'a Function>) -> BTreeSet<u64> {
    let mut called = BTreeSet::new();
    let mut open = vec![function];
    while let Some(caller) = open.pop() {
        let callees = caller.steps.iter().filter_map(|step| find(step.calls?));
        open.extend(callees.filter(|callee| called.insert(callee.address)));
    }
    called
}

/// A word that is no instruction, or a branch to where there is no code. Padding and data lie where no path leads.
fn reaches_undecodable(code: &CodeObject, function: &Function) -> bool {
    let is_no_code = |address| !code.section_at(address).is_some_and(|section| section.is_executable);
    let is_undecodable = |&index: &usize| match &function.steps[index] {
        Step {
            instruction: Some(instruction), jumps_to: None, op: Op::Control(Control::Branch(_)), address, ..
        } => instruction.branch_target(*address).is_some_and(is_no_code),
        step => step.instruction.is_none(),
    };
    (0..function.steps.len()).any(|index| is_undecodable(&index))
        && function.reached_from([0], |_| true).iter().any(is_undecodable)
}
