//! Whether a fence or an atomic is meant for its own GPU, or for the whole system.

use super::{Action, Control, Op};
use crate::{Instruction, Isa};

/// As gfx12 numbers it.
const SYSTEM_SCOPE: u8 = 3;

impl Instruction {
    /// For a write-back, an invalidation or an atomic update: whether it reaches other GPUs and the host. `None` where
    /// the code for one GPU is the same.
    pub fn has_system_scope(&self) -> Option<bool> {
        let cache = self.addressing.cache;
        let is_atomic = match self.op() {
            Op::Control(Control::WriteBack | Control::Invalidate { .. }) => false,
            Op::Memory(memory) if matches!(memory.action, Action::Atomic(..)) => true,
            _ => return None,
        };
        if !self.target.has_system_fences() {
            None
        } else if self.target.has_split_l2() {
            // In an atomic, `sc0` asks for the old value.
            Some(cache.scc && (cache.glc || is_atomic))
        } else if self.target.marks_store_scope() {
            Some(cache.scope == SYSTEM_SCOPE)
        } else {
            (!is_atomic).then_some(matches!(self.mnemonic, "buffer_wbl2" | "buffer_invl2"))
        }
    }
}

impl crate::Target {
    /// A fence for the whole system has instructions that one for the GPU lacks.
    pub fn has_system_fences(self) -> bool {
        self.marks_store_scope() || self.isa() == Isa::Gfx90a
    }
}
