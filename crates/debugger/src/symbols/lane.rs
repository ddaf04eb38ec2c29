//! What the place of a variable is computed from.

use wavetrap_isa::op::Register;

use crate::space::Space;

/// One lane, in one frame.
pub trait LaneState {
    fn lanes(&self) -> usize;
    fn register(&self, register: Register) -> Option<u32>;
    fn load(&self, space: Space, address: u64, bytes: u8) -> Option<u64>;
    /// The first instruction of the kernel that runs.
    fn kernel(&self) -> Option<u64>;
    /// Of its work-group, static and dynamic together.
    fn lds_bytes(&self) -> Option<u32>;
}
