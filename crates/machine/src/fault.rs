//! Why a wave cannot go on.

use crate::Stray;

/// The wave's PC is at the instruction, which has had no effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// An access that would fault on a card. With exact bounds, it is announced and dropped instead.
    Memory(Box<Stray>),
    MisalignedAtomic {
        address: u64,
        bytes: u8,
    },
    /// `s_trap` with this number.
    Trap(u16),
    /// The wave halted itself, and no debugger is there to resume it.
    Halt,
    /// The PC is in no loaded code. `from` is the jump that led there.
    NoCode {
        from: Option<u64>,
    },
    /// These words are no instruction of the target.
    Undecodable([u32; 2]),
    /// The instruction names a vector register that the descriptor does not allocate.
    UnallocatedRegister,
    /// A valid instruction that the emulator does not execute, and which part of it.
    Unsupported(&'static str),
}
