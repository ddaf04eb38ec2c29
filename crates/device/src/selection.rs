//! `--kernel`: which kernels get the checks and the breakpoints.
//!
//! A pattern with `*` or `?` must fit a whole name. One without is a kernel's name if the code object has such a
//! kernel, and otherwise any part of a name: `add` need not select `add_twice`, yet `gemm` finds a long template.

use wavetrap_code::bare_name;
use wavetrap_emulator::Kernel;

use crate::{Checks, Options, Place};

impl Options {
    pub fn selects(&self, kernel: &Kernel) -> bool {
        let is_name = |pattern: &str, kernel: &wavetrap_code::Kernel| {
            [&*kernel.name, kernel.demangled_name(), &*bare_name(&kernel.name)].iter().any(|name| fits(pattern, name))
        };
        let is_part = |pattern: &str| {
            [&*kernel.info().name, kernel.info().demangled_name()].iter().any(|name| name.contains(pattern))
                && !kernel.program.code.kernels().iter().any(|other| is_name(pattern, other))
        };
        self.kernels.is_empty()
            || self.kernels.iter().any(|pattern| is_name(pattern, kernel.info()) || is_part(pattern))
    }

    /// The checks and the breakpoints for one kernel.
    pub fn applied_to(&self, kernel: &Kernel) -> (Checks, &[Place]) {
        if self.selects(kernel) { (self.checks, &self.breakpoints) } else { (Checks::NONE, &[]) }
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
