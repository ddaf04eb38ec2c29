//! What a check has found at one instruction.

use wavetrap_checks::Locator;
use wavetrap_code::{CodeObject, Kernel};
use wavetrap_model::{Finding, FindingKind, Location, frames_at};

pub struct Flaw {
    /// Tells apart the flaws of one kind.
    pub rule: &'static str,
    pub finding: Finding,
}

/// The code that is being checked, as one kernel runs it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub code: &'a CodeObject,
    pub kernel: &'a Kernel,
    pub locator: &'a Locator,
}

impl Subject<'_> {
    pub fn location(&self, address: u64) -> Location {
        self.locator.in_code(self.code, address, frames_at(self.code, address), self.kernel.descriptor.wave_size)
    }

    /// `describe` gives the finding its message.
    pub fn flaw(
        &self,
        kind: FindingKind,
        rule: &'static str,
        address: u64,
        describe: impl FnOnce(&mut Finding),
    ) -> Flaw {
        let is_in_kernel = address.wrapping_sub(self.kernel.entry_address) < self.kernel.code_bytes;
        let kernel = is_in_kernel.then(|| self.kernel.demangled_name().into());
        let mut finding = Finding { kind, kernel, count: 1, location: self.location(address), ..Finding::default() };
        describe(&mut finding);
        Flaw { rule, finding }
    }
}

/// Of `pairs`, which `ends` gives the two addresses of, keeps those that need a mend of their own. What is put before one
/// second instruction may lie between the two of a later pair as well.
pub fn one_for_each_gap<T>(mut pairs: Vec<T>, ends: impl Fn(&T) -> (u64, u64)) -> Vec<T> {
    pairs.sort_by_key(|pair| ends(pair).1);
    pairs.dedup_by(|later, kept| {
        ends(later).1 == ends(kept).1 || (ends(later).0..ends(later).1).contains(&ends(kept).1)
    });
    pairs
}
