//! `--kernel`, `--launch-skip` and `--launch-count`: which dispatches get the checks and the breakpoints.
//!
//! A pattern with `*` or `?` must fit a whole name. One without is a kernel's name if the code object has such a
//! kernel, and otherwise any part of a name: `add` need not select `add_twice`, yet `gemm` finds a long template.

use std::collections::HashMap;
use std::sync::Mutex;

use wavetrap_code::{bare_name, has_tag_of, is_housekeeping};
use wavetrap_machine::{Dispatch, Kernel};

use crate::{Checks, Device, Options, Place};

/// Counts the dispatches of the program's kernels that fit the patterns.
#[derive(Default)]
pub(crate) struct Launches(Mutex<Counted>);

#[derive(Default)]
struct Counted {
    count: u64,
    /// By queue: its latest dispatch's id and place in the count. So a dispatch can be asked about more than once.
    latest: HashMap<u64, (u64, u64)>,
}

impl Launches {
    fn number_of(&self, dispatch: &Dispatch) -> u64 {
        let Counted { count, latest } = &mut *self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if latest.get(&dispatch.queue).is_none_or(|&(id, _)| id != dispatch.id) {
            latest.insert(dispatch.queue, (dispatch.id, *count));
            *count += 1;
        }
        latest[&dispatch.queue].1
    }
}

impl Device {
    pub(crate) fn selects(&self, dispatch: &Dispatch) -> bool {
        let Options { launch_skip, launch_count, .. } = self.options;
        let is_in_range = || {
            let number = self.launches.number_of(dispatch).checked_sub(launch_skip);
            number.is_some_and(|number| launch_count.is_none_or(|count| number < count))
        };
        self.options.selects(&dispatch.kernel)
            && (launch_skip == 0 && launch_count.is_none()
                || !is_housekeeping(&dispatch.kernel.info().name) && is_in_range())
    }

    /// The checks and the breakpoints for one dispatch.
    pub fn applied_to(&self, dispatch: &Dispatch) -> (Checks, &[Place]) {
        if self.selects(dispatch) { (self.options.checks, &self.options.breakpoints) } else { (Checks::NONE, &[]) }
    }
}

impl Options {
    fn selects(&self, kernel: &Kernel) -> bool {
        let is_name = |pattern: &str, kernel: &wavetrap_code::Kernel| {
            [&*kernel.name, kernel.demangled_name(), &*bare_name(&kernel.name)].iter().any(|name| fits(pattern, name))
                || has_tag_of(pattern, &kernel.name)
        };
        let is_part = |pattern: &str| {
            [&*kernel.info().name, kernel.info().demangled_name()].iter().any(|name| name.contains(pattern))
                && !kernel.program.code.kernels().iter().any(|other| is_name(pattern, other))
        };
        self.kernels.is_empty()
            || self.kernels.iter().any(|pattern| is_name(pattern, kernel.info()) || is_part(pattern))
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
    // Only the last star ever needs to take more.
    let (mut at, mut taken, mut star) = (0, 0, None);
    while taken < name.len() {
        match (pattern.get(at), star) {
            (Some(b'*'), _) => (at, star) = (at + 1, Some((at + 1, taken))),
            (Some(&wanted), _) if wanted == b'?' || wanted == name[taken] => (at, taken) = (at + 1, taken + 1),
            (_, Some((after, start))) => (at, taken, star) = (after, start + 1, Some((after, start + 1))),
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(|&rest| rest == b'*')
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn wildcards_fit_whole_names() {
        for pattern in ["add_twice", "*", "add*", "*twice", "a?d*e", "*d*i*", "add_twice**"] {
            assert!(fits(pattern, "add_twice"), "{pattern}");
        }
        for pattern in ["", "add", "*add", "add_twice?", "?add*", "*d*x*"] {
            assert!(!fits(pattern, "add_twice"), "{pattern}");
        }
    }
}
