//! What a profile needs to know of a kernel's code, worked out once.
//!
//! The code is cut into runs: stretches that are entered only at their start, and in which all that works by lane has
//! one EXEC. So the emulator need announce only the first instruction of each.

use std::collections::BTreeSet;

use wavetrap_analysis::Step;
use wavetrap_code::{CodeObject, Kernel};
use wavetrap_isa::op::{Control, Counter, Logic, Op, ScalarFunc};
use wavetrap_isa::{Operand, Target};

use super::products::{self, Product};
use crate::class::Class;
use crate::code::Listing;
use crate::counts::Counts;

/// Vector loads, vector stores and scalar loads: the kinds of operation that a wave counts apart while in flight.
pub(super) const QUEUES: usize = 3;
const SCALAR_QUEUE: usize = 2;

/// For each queue, how many operations may stay in flight.
pub(super) type Allowance = [u8; QUEUES];
pub(super) const NO_WAIT: Allowance = [u8::MAX; QUEUES];

#[derive(Clone, Copy)]
pub(super) struct Planned {
    pub address: u64,
    pub starts_run: bool,
    /// Of a run's first instruction: the index of the one in it that applies a condition to EXEC.
    pub condition: Option<u32>,
    /// Of a run's first instruction: the waits after its last access.
    pub closing_waits: Allowance,
    /// Of an access: its queue, and the waits since the access before it in the run.
    pub queue: Option<u8>,
    pub waits_before: Allowance,
}

pub(super) struct CountingPlan {
    listing: Listing,
    /// In the order of the listing's instructions.
    pub instructions: Vec<Planned>,
    by_address: Vec<(u64, u32)>,
    /// In the same order.
    products: Vec<Option<Product>>,
    pub parameter_names: Vec<Option<String>>,
}

fn waits_of(step: &Step, target: Target) -> Allowance {
    let Some(Control::Wait(waits)) = step.control() else { return NO_WAIT };
    // Scalar loads return in any order, so only a wait for all of them says anything.
    let scalar = waits.get(Counter::of_scalar_unit(target));
    [waits.get(Counter::VectorLoad), waits.get(Counter::VectorStore), scalar.filter(|&count| count == 0)]
        .map(|count| count.unwrap_or(u8::MAX))
}

fn queue_of(step: &Step) -> Option<u8> {
    let Op::Memory(memory) = step.op else { return None };
    let is_counted_by = |counter| step.effects.counters.contains(counter);
    let vector = [Counter::VectorLoad, Counter::VectorStore].iter().position(is_counted_by);
    vector.or(memory.is_scalar().then_some(SCALAR_QUEUE)).map(|queue| queue as u8)
}

fn has_lanes(step: &Step) -> bool {
    step.instruction.is_none_or(|instruction| Class::of(&instruction, &step.op).has_lanes())
}

fn has_constant_source(step: &Step) -> bool {
    step.instruction.is_some_and(|instruction| matches!(instruction.src[0], Operand::Int(_) | Operand::Literal(_)))
}

/// Compilers also narrow EXEC to turn to an `else`, and to end code that needed all lanes. Neither is a new divergence.
fn applies_condition(step: &Step, earlier_exec_write: Option<&Step>) -> bool {
    let turns_to_else = matches!(step.op, Op::Scalar(op) if op.func == ScalarFunc::Logic(Logic::Xor));
    let is_move = matches!(step.op, Op::Scalar(op) if op.func == ScalarFunc::Move);
    !(turns_to_else || is_move && (has_constant_source(step) || earlier_exec_write.is_some_and(has_constant_source)))
}

impl CountingPlan {
    pub fn new(code: &CodeObject, kernel: &Kernel) -> CountingPlan {
        let functions = wavetrap_analysis::callable(code, kernel);
        let entry = kernel.first_instruction();
        let mut instructions: Vec<Planned> = Vec::new();
        let mut products = Vec::new();
        for steps in functions.iter().map(|function| &function.steps) {
            let first = instructions.len();
            let renumbered = |product: Product| Product { loads: product.loads.map(|load| first + load), ..product };
            products.extend(products::find(steps).into_iter().map(|product| product.map(renumbered)));
            let targets: BTreeSet<_> = steps.iter().filter_map(|step| step.jumps_to).collect();
            let can_go_anywhere = steps.iter().any(Step::is_computed_jump);
            let mut run = 0;
            let mut has_ended = true;
            let mut exec_write = None;
            let mut has_new_exec = false;
            for (index, step) in steps.iter().enumerate() {
                let is_entered = can_go_anywhere || targets.contains(&index) || step.address == entry;
                let starts_run = has_ended || is_entered || has_new_exec && (has_lanes(step) || step.writes_exec());
                has_new_exec = has_new_exec && !starts_run || step.writes_exec();
                let address = step.address;
                let queue = queue_of(step);
                let here = instructions.len();
                let closing_waits = NO_WAIT;
                let waits_before = NO_WAIT;
                instructions.push(Planned { address, starts_run, condition: None, closing_waits, queue, waits_before });
                run = if starts_run { here } else { run };
                let so_far = instructions[run].closing_waits;
                let own = waits_of(step, code.target());
                instructions[run].closing_waits = std::array::from_fn(|queue| so_far[queue].min(own[queue]));
                if queue.is_some() {
                    instructions[here].waits_before = std::mem::replace(&mut instructions[run].closing_waits, NO_WAIT);
                }
                if step.writes_exec() {
                    instructions[run].condition =
                        applies_condition(step, exec_write.replace(step)).then_some(here as u32);
                }
                let leaves = matches!(step.control(), Some(Control::Branch(_) | Control::Call | Control::Trap));
                has_ended = leaves || !step.falls_through();
            }
        }
        let mut by_address: Vec<_> = instructions.iter().map(|planned| planned.address).zip(0..).collect();
        by_address.sort_unstable();
        let parameter_names = code.parameters(kernel).into_iter().map(|parameter| parameter.name).collect();
        CountingPlan {
            listing: Listing::of_decoded(code, kernel, &functions),
            instructions,
            by_address,
            products,
            parameter_names,
        }
    }

    pub fn index_of(&self, address: u64) -> Option<u32> {
        let place = self.by_address.binary_search_by_key(&address, |(own, _)| *own).ok()?;
        Some(self.by_address[place].1)
    }

    /// `counts` has executions and lanes only at the start of each run. Functions that never ran are left out.
    pub fn listing_with(&self, counts: &[Counts]) -> Listing {
        let mut listing = self.listing.clone();
        let mut run = &Counts::default();
        let of_run = |(planned, own): (&Planned, _)| {
            run = if planned.starts_run { own } else { run };
            run
        };
        let runs: Vec<&Counts> = self.instructions.iter().zip(counts).map(of_run).collect();
        let all = listing.functions.iter_mut().flat_map(|function| &mut function.instructions);
        for (((listed, run), own), product) in all.zip(&runs).zip(counts).zip(&self.products) {
            let only_if = |condition: bool, count: u64| if condition { count } else { 0 };
            let workers = if listed.class.has_lanes() && listed.class != Class::Matrix {
                run.active_lanes
            } else {
                run.executions
            };
            // A factor that is loaded once before a loop is a constant, and one from scratch is the kernel's own.
            let is_fresh =
                |load: usize| 2 * runs[load].executions >= run.executions && counts[load].scratch_accesses == 0;
            let product = product.filter(|product| product.loads.into_iter().all(is_fresh));
            listed.counts = Some(Box::new(Counts {
                executions: run.executions,
                vector_executions: only_if(listed.class.has_lanes(), run.executions),
                active_lanes: only_if(listed.class.has_lanes(), run.active_lanes),
                spills: only_if(listed.spill.is_some(), run.executions),
                flops: workers * u64::from(listed.work.flops),
                loaded_products: product.map_or(0, |product| workers * u64::from(product.count)),
                ..*own
            }));
        }
        let has_run = |listed: &crate::code::Listed| listed.counts.as_ref().is_some_and(|counts| counts.executions > 0);
        listing.functions.retain(|function| function.instructions.iter().any(has_run));
        listing
    }
}
