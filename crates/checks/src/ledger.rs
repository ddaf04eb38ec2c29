//! What the checks keep from one dispatch to the next.

use crate::by_type::ByType;
use crate::code::CodeFacts;
use crate::shadow::Shadows;
use crate::sources::Sources;

#[derive(Default)]
pub struct Ledger {
    pub(crate) shadows: Shadows,
    pub(crate) code: CodeFacts,
    pub(crate) sources: Sources,
    /// What belongs to one check, such as the tasks that may still race.
    pub(crate) extras: ByType,
}

impl Ledger {
    /// Whether a check has gone without the memory that it needs, since the last call.
    pub fn take_refusal(&self) -> bool {
        self.shadows.take_refusal()
    }
}
