//! `--kernel`, `--launch-skip` and `--launch-count`: which dispatches get the checks and the breakpoints.
//!
//! A pattern with `*` or `?` must fit a whole name. One without is a kernel's name if the code object has such a
//! kernel, and otherwise any part of a name: `add` need not select `add_twice`, yet `gemm` finds a long template.

use std::collections::HashMap;

use wavetrap_checks::Checks;
use wavetrap_code::{bare_name, has_tag_of, is_housekeeping};
use wavetrap_machine::{Dispatch, Kernel};
use wildmatch::WildMatch;

use super::System;
use crate::options::Options;
use crate::place::Place;

/// Numbers the dispatches of the program's kernels that fit the patterns.
#[derive(Default)]
pub(super) struct Launches {
    count: u64,
    /// By queue: its latest dispatch's id and number. So a dispatch can be asked about more than once.
    latest: HashMap<u64, (u64, u64)>,
}

impl Launches {
    fn number_of(&mut self, dispatch: &Dispatch) -> u64 {
        if self.latest.get(&dispatch.queue).is_none_or(|&(id, _)| id != dispatch.id) {
            self.latest.insert(dispatch.queue, (dispatch.id, self.count));
            self.count += 1;
        }
        self.latest[&dispatch.queue].1
    }
}

impl System {
    pub(crate) fn selects(&self, dispatch: &Dispatch) -> bool {
        let Options { ref kernels, launch_skip, launch_count, .. } = self.options;
        if !kernels.is_empty() && !kernels.iter().any(|pattern| fits(pattern, &dispatch.kernel)) {
            return false;
        } else if launch_skip == 0 && launch_count.is_none() {
            return true;
        } else if is_housekeeping(&dispatch.kernel.info().name) {
            return false;
        }
        let number = self.launches.lock().number_of(dispatch).checked_sub(launch_skip);
        number.is_some_and(|number| launch_count.is_none_or(|count| number < count))
    }

    /// The checks and the breakpoints for one dispatch.
    pub fn applied_to(&self, dispatch: &Dispatch) -> (Checks, &[Place]) {
        if self.selects(dispatch) { (self.options.checks, &self.options.breakpoints) } else { (Checks::NONE, &[]) }
    }
}

fn fits(pattern: &str, kernel: &Kernel) -> bool {
    let whole = WildMatch::new(pattern);
    let is_named = |kernel: &wavetrap_code::Kernel| {
        [&*kernel.name, kernel.demangled_name(), &*bare_name(&kernel.name)].iter().any(|name| whole.matches(name))
            || has_tag_of(pattern, &kernel.name)
    };
    let info = kernel.info();
    let is_part = info.name.contains(pattern) || info.demangled_name().contains(pattern);
    is_named(info) || is_part && !kernel.program.code.kernels().iter().any(is_named)
}
