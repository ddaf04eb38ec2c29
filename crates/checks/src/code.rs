//! Asks the `analysis` crate about the instruction at a PC, and remembers the answers.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetrap_analysis::Function;
use wavetrap_machine::Program;

use crate::{Context, locked};

/// A decoded function takes some hundred bytes for each instruction, and questions come for one kernel at a time.
const KEPT_FUNCTIONS: usize = 8;

/// An instruction in its function.
pub struct Place {
    pub program: Arc<Program>,
    pub function: Arc<Function>,
    /// Among the function's steps.
    pub index: usize,
}

impl Place {
    /// The address on the device of one of the function's steps.
    pub fn pc_of(&self, index: usize) -> u64 {
        self.program.base + self.function.steps[index].address
    }
}

/// The functions that were asked about last, each with the id of the image that holds it.
#[derive(Default)]
pub struct Functions(Mutex<VecDeque<(u64, Arc<Function>)>>);

impl Context {
    /// `None` if no symbol covers `pc`.
    pub(crate) fn place(&self, pc: u64) -> Option<Place> {
        let program = self.findings.locator.memory.program_at(pc)?;
        let address = pc - program.base;
        let mut kept = locked(&self.ledger.code.functions.0);
        let holds_it = |(image, function): &&(u64, Arc<Function>)| {
            *image == program.image.id && function.index_of(address).is_some()
        };
        let function = match kept.iter().find(holds_it) {
            Some((_, function)) => function.clone(),
            None => {
                let function = Arc::new(Function::around(&program.code, self.dispatch.kernel.info(), address)?);
                kept.truncate(KEPT_FUNCTIONS - 1);
                kept.push_front((program.image.id, function.clone()));
                function
            }
        };
        let index = function.index_of(address)?;
        Some(Place { program, function, index })
    }
}

/// The answers to one question, by instruction.
pub struct Answers<T>(Mutex<FxHashMap<(u64, u64), T>>);

impl<T> Default for Answers<T> {
    fn default() -> Self {
        Answers(Mutex::default())
    }
}

impl<T: Clone> Answers<T> {
    pub fn get(&self, context: &Context, pc: u64, find: impl FnOnce() -> T) -> T {
        // Another code object may be loaded where this one was.
        locked(&self.0).entry((context.dispatch.kernel.program.image.id, pc)).or_insert_with(find).clone()
    }

    /// For a question to the analysis. Where there is no function to ask about, the answer is `otherwise`.
    pub fn ask(&self, context: &Context, pc: u64, otherwise: T, question: impl FnOnce(&Place) -> T) -> T {
        self.get(context, pc, || context.place(pc).map_or(otherwise, |place| question(&place)))
    }
}

/// What is slow to find out about code, kept from one dispatch to the next.
#[derive(Default)]
pub struct CodeFacts {
    functions: Functions,
    pub sources: crate::sources::Sources,
    pub intents: Answers<crate::races::Intent>,
    pub outlets: Answers<Option<crate::races::Outlets>>,
    pub gates: Answers<Option<wavetrap_analysis::Gate>>,
    /// The store that a load only guards.
    pub set_by: Answers<Option<u64>>,
    /// The address in its code object that an access's own is computed from.
    pub bases: Answers<Option<u64>>,
    pub address_literals: Answers<Arc<[u32]>>,
    pub has_loaded_address: Answers<bool>,
    pub stores_loaded_data: Answers<bool>,
    pub feeds_compare_and_swap: Answers<bool>,
    pub can_skip: Answers<bool>,
    /// By a load and a barrier.
    pub may_still_read: Mutex<FxHashMap<(u64, u64), bool>>,
}
