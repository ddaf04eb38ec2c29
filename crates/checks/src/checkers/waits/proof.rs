//! Shows from a kernel's code alone that it waits for its loads on every path. Its waves then need not be followed.
//!
//! For each place in the code it finds the loads that may be in flight there, each with the fewest operations that can
//! have joined its queues since. It takes every lane to be active, and gives up at a call.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetrap_analysis::Function;
use wavetrap_isa::op::{Control, Counter, Op};
use wavetrap_machine::Site;

use super::{Filter, Load, MOST_PENDING, sure_queues, uses_of};
use crate::flight::{self, Flight, Progress};

/// How often it goes through the code, on average, before it gives up.
const MOST_PASSES: usize = 16;

#[derive(Clone, Copy)]
struct InFlight {
    /// Its tickets are 1 for the queues that it may still be in.
    load: Load,
    /// By counter.
    later_operations: [u8; 4],
}

impl InFlight {
    /// Gives whether it may still be in flight.
    fn outlasts(&mut self, progress: &Progress) -> bool {
        for counter in Counter::ALL {
            let later = &mut self.later_operations[counter as usize];
            *later = later.saturating_add(progress.issued(counter));
            if progress.settles(counter, *later) {
                self.load.tickets[counter as usize] = 0;
            }
        }
        self.load.tickets != [0; 4]
    }

    /// Takes in the same load on another path. Gives whether that can be in flight for longer.
    fn join(&mut self, other: &InFlight) -> bool {
        let mut has_changed = false;
        for queue in (0..4).filter(|&queue| other.load.tickets[queue] != 0) {
            if self.load.tickets[queue] == 0 || other.later_operations[queue] < self.later_operations[queue] {
                self.load.tickets[queue] = 1;
                self.later_operations[queue] = other.later_operations[queue];
                has_changed = true;
            }
        }
        has_changed
    }
}

#[derive(Default)]
struct Search {
    /// Before each step that a branch leads to.
    at_targets: FxHashMap<usize, Vec<InFlight>>,
    /// Those from which it must go on again.
    open: Vec<usize>,
}

impl Search {
    fn reach(&mut self, target: usize, loads: &[InFlight]) {
        let mut has_changed = !self.at_targets.contains_key(&target);
        let known = self.at_targets.entry(target).or_default();
        for load in loads {
            has_changed |= match known.iter_mut().find(|known| known.load.pc == load.load.pc) {
                Some(known) => known.join(load),
                None => {
                    known.push(*load);
                    true
                }
            };
        }
        if has_changed && !self.open.contains(&target) {
            self.open.push(target);
            self.open.sort_unstable_by(|one, other| other.cmp(one));
        }
    }
}

/// From the step `entry` on. False proves nothing.
pub fn waits_for_all_loads(function: &Function, entry: usize) -> bool {
    let targets: FxHashSet<_> = function.steps.iter().filter_map(|step| step.jumps_to).collect();
    let mut steps_left = MOST_PASSES * function.steps.len();
    let mut search = Search::default();
    search.reach(entry, &[]);
    while let Some(first) = search.open.pop() {
        let mut loads = search.at_targets[&first].clone();
        for index in first.. {
            let Some(step) = function.steps.get(index) else { return false };
            if index != first && targets.contains(&index) {
                search.reach(index, &loads);
                break;
            }
            let Some(instruction) = step.instruction else { return false };
            let stays_in_graph = match step.op {
                Op::Control(Control::Call | Control::Jump | Control::Fork | Control::Join) => false,
                Op::Control(Control::Branch(_)) => step.jumps_to.is_some(),
                _ => true,
            };
            let site = Site::new(0, step.address, instruction, step.op);
            if steps_left == 0 || !stays_in_graph || !follow(&site, &mut loads) {
                return false;
            }
            steps_left -= 1;
            step.jumps_to.inspect(|&target| search.reach(target, &loads));
            if !step.falls_through() {
                break;
            }
        }
    }
    true
}

/// Gives false if the instruction may use one of the loads too early.
fn follow(site: &Site, loads: &mut Vec<InFlight>) -> bool {
    let touched = Filter::of(uses_of(site));
    let clashes = |InFlight { load, .. }: &InFlight| {
        load.filter.meets(&touched) && load.clash(site, !0, sure_queues(site), &Flight::default()).is_some()
    };
    if loads.len() > MOST_PENDING || loads.iter().any(clashes) {
        return false;
    }
    let progress = Progress::of(site);
    let queues = flight::queues(site);
    loads.retain_mut(|load| load.outlasts(&progress));
    let issued = Load::of(site, Filter::of(&site.effects.writes), queues, &Flight::default().after(&progress));
    if let Some(load) = issued.filter(|_| queues != 0) {
        // Its last round lands first, or in any order and at the same wait.
        loads.retain(|earlier| earlier.load.pc != load.pc);
        loads.push(InFlight { load, later_operations: [0; 4] });
    }
    true
}
