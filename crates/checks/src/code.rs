//! Decoded functions, and the answers that the `analysis` crate has given about them.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavetrap_analysis::Function;
use wavetrap_code::Kernel;
use wavetrap_machine::{Dispatch, Program};

/// A decoded function takes some hundred bytes for each instruction, and questions come for one kernel at a time.
const KEPT_FUNCTIONS: usize = 8;

/// With fewer waves, a pass through all of a kernel's code costs more than it can save.
pub fn repays_analysis(dispatch: &Dispatch) -> bool {
    const FEWEST_WAVES: u64 = 256;
    dispatch.group_count().saturating_mul(dispatch.waves_per_group() as u64) >= FEWEST_WAVES
}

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Question {
    kind: TypeId,
    /// Another code object may be loaded where this one was.
    image: u64,
    pcs: [u64; 2],
}

/// What is slow to find out about code.
#[derive(Default)]
pub struct CodeFacts {
    /// Those that were asked about last, each with the id of the image that holds it.
    functions: Mutex<VecDeque<(u64, Arc<Function>)>>,
    answers: Mutex<FxHashMap<Question, Box<dyn Any + Send + Sync>>>,
}

impl CodeFacts {
    /// `kernel` is the one that runs the code.
    pub fn place(&self, program: Arc<Program>, kernel: &Kernel, pc: u64) -> Option<Place> {
        let address = pc - program.base;
        let mut kept = self.functions.lock();
        let holds_it = |(image, function): &&(u64, Arc<Function>)| {
            *image == program.image.id && function.index_of(address).is_some()
        };
        let function = match kept.iter().find(holds_it) {
            Some((_, function)) => function.clone(),
            None => {
                let function = Arc::new(Function::around(&program.code, kernel, address)?);
                kept.truncate(KEPT_FUNCTIONS - 1);
                kept.push_front((program.image.id, function.clone()));
                function
            }
        };
        let index = function.index_of(address)?;
        Some(Place { program, function, index })
    }

    /// To the question that the type `Kind` names. `find` runs with no lock held, so it may ask others.
    pub fn answer<Kind: Any, T>(&self, program: &Program, pcs: [u64; 2], find: impl FnOnce() -> T) -> T
    where
        T: Any + Clone + Send + Sync,
    {
        let question = Question { kind: TypeId::of::<Kind>(), image: program.image.id, pcs };
        let known = self.answers.lock().get(&question).and_then(|answer| answer.downcast_ref().cloned());
        known.unwrap_or_else(|| {
            let answer = find();
            self.answers.lock().insert(question, Box::new(answer.clone()));
            answer
        })
    }
}
