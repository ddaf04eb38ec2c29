//! What the place of a variable is computed from.

use wavetrap_isa::op::Register;

use super::value::Word;
use crate::space::Space;

/// One lane in one frame, or every lane that a plan will be run for.
pub trait LaneState {
    fn lanes(&self) -> usize;
    fn has_register(&self, register: Register) -> bool;
    fn register(&self, register: Register) -> Option<Word>;
    fn load(&self, space: Space, address: Word, bytes: u8) -> Option<Word>;
    fn map(&self, step: fn(u64) -> u64, word: Word) -> Option<Word>;
    fn combine(&self, step: fn(u64, u64) -> Option<u64>, a: Word, b: Word) -> Option<Word>;
    /// The first instruction of the kernel that runs.
    fn kernel(&self) -> Option<u64>;
    /// Of its work-group, static and dynamic together.
    fn lds_bytes(&self) -> Option<u32>;
}
