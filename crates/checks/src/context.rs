//! What the checks of one dispatch share.

use std::sync::{Arc, OnceLock};

use wavetrap_code::{Argument, Compiler};
use wavetrap_machine::{Allocation, At, Dispatch};
use wavetrap_model::{Location, Related, Tensor};

use crate::by_type::ByType;
use crate::code::Place;
use crate::findings::{Findings, Occurrence};
use crate::ledger::Ledger;
use crate::policy::Rule;
use crate::sources::Text;

pub struct Context {
    pub findings: Arc<Findings>,
    pub ledger: Arc<Ledger>,
    pub dispatch: Dispatch,
    pub group_count: u64,
    /// The names of the checks that this dispatch gets, strict ones included.
    pub checks: Vec<&'static str>,
    /// Those of other dispatches, which may read what this one writes.
    pub device_checks: Vec<&'static str>,
    pub compiler: Compiler,
    /// A host program has started it, under `run`.
    pub is_hosted: bool,
    /// It is one of the runtime's own kernels, such as those that copy and fill.
    pub is_transfer: bool,
    /// The ids of the allocations that it only reads, if no other task runs beside it.
    pub inputs: Vec<u64>,
    /// With their names, which are read for the first finding.
    pub parameters: OnceLock<Vec<Argument>>,
    pub extras: ByType,
}

impl Context {
    pub fn is_on(&self, check: &str) -> bool {
        self.checks.contains(&check)
    }

    #[inline]
    pub fn only_reads(&self, memory: &Allocation) -> bool {
        self.inputs.contains(&memory.id)
    }

    pub fn excuse(&self, rule: Rule) {
        self.findings.excuses.count(rule);
    }

    /// Whether the code object is too large to read as a whole. For RCCL's, that takes minutes and gigabytes.
    /// Its constants and variables cost nothing, and do not count.
    pub fn spares_huge_code(&self) -> bool {
        const MOST_BYTES: usize = 128 << 20;
        let code = &self.dispatch.kernel.program.code;
        let data = code.segments().iter().filter(|segment| !segment.is_executable);
        let data_bytes: usize = data.map(|segment| segment.file_range.len()).sum();
        let is_huge = code.bytes().len().saturating_sub(data_bytes) > MOST_BYTES;
        if is_huge {
            self.excuse(Rule::HugeObject);
        }
        is_huge
    }

    pub fn occurrence<'a>(&'a self, at: At<'a>, lanes: Option<u64>) -> Occurrence<'a> {
        Occurrence { dispatch: &self.dispatch, group: at.group, wave: at.wave, lanes }
    }

    pub fn location(&self, pc: u64) -> Location {
        self.findings.locator.location(pc, &[], self.dispatch.kernel.descriptor().wave_size)
    }

    pub fn related(&self, message: String, pc: u64) -> Related {
        Related { message, location: self.location(pc), ..Related::default() }
    }

    /// Only a launch from Python has any.
    pub fn tensors(&self) -> &[Tensor] {
        self.dispatch.tensors.as_ref().map_or(&[], |tensors| &tensors.list)
    }

    /// `None` if no symbol covers `pc`.
    pub fn place(&self, pc: u64) -> Option<Place> {
        self.ledger.code.place(self.findings.locator.memory.program_at(pc)?, self.dispatch.kernel.info(), pc)
    }

    /// Asks the `analysis` crate about the instruction at `pc`, unless that has been asked before. The closure's type
    /// names the question, so it must capture nothing. With no function to ask about, the answer is `otherwise`.
    pub fn ask<T, Q>(&self, pc: u64, otherwise: T, question: Q) -> T
    where
        T: Clone + Send + Sync + 'static,
        Q: FnOnce(&Place) -> T + 'static,
    {
        const { assert!(size_of::<Q>() == 0) };
        self.remember([pc, 0], move |context| context.place(pc).map_or(otherwise, |place| question(&place)))
    }

    /// The same for any question about one or two instructions. What the closure captures must follow from `pcs`.
    pub fn remember<T, Q>(&self, pcs: [u64; 2], question: Q) -> T
    where
        T: Clone + Send + Sync + 'static,
        Q: FnOnce(&Context) -> T + 'static,
    {
        self.ledger.code.answer::<Q, T>(&self.dispatch.kernel.program, pcs, || question(self))
    }

    /// A file of the kernel's source, unless it may have changed since the build.
    pub fn source_as_built(&self, path: &str) -> Option<Text> {
        self.ledger.sources.as_built(path, &self.dispatch.kernel.program, self.is_hosted)
    }
}
