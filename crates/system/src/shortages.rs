//! Says when the checks have run short of address space.

use wavetrap_checks::{Check, take_refusal};

use crate::Device;

const NO_SHADOW: &str = "a buffer was not checked for races and unwritten values, since there is no address space for its \
                         shadow; lift `ulimit -v`, or use a smaller problem";

impl Device {
    pub(crate) fn declare_shortages(&self) {
        if take_refusal() {
            self.findings.gap(NO_SHADOW);
        }
        for shortage in self.memory.take_shortages().into_iter().filter(|_| self.options.checks.has(Check::Bounds)) {
            if shortage.is_blinding() {
                self.findings.gap(shortage.to_string());
            } else {
                self.note(shortage.to_string());
            }
        }
    }
}
