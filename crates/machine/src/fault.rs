//! Why a wave cannot go on.

use wavetrap_isa::Operand;
use wavetrap_isa::op::Action;
use wavetrap_semantics::places::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressSpace {
    Global,
    /// Addresses count from the start of the work-group's LDS.
    Lds,
    /// The wave's own private memory, through instructions that interleave the lanes.
    Scratch,
}

/// Lanes of one instruction that are outside all that they may use.
#[derive(Clone, Debug, PartialEq)]
pub struct Stray {
    pub space: AddressSpace,
    pub action: Action,
    pub lanes: u64,
    /// In scratch, these are offsets into one work-item's private memory.
    pub addresses: [u64; 64],
    /// The scalar unit made it, for the whole wave. Its address is lane 0's.
    pub is_scalar: bool,
    pub bytes: u8,
    /// The first vector register that gets zero in place of a loaded value.
    pub destination: Operand,
    /// Set if they reach no texel of an image, wherever that lies.
    pub image_miss: Option<Box<ImageMiss>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ImageMiss {
    /// `texel` is the first lane's. Both have a number for each axis. The lanes' addresses are the image's own.
    Outside { texel: Vec<i32>, size: Vec<u32> },
    /// The descriptor is all zeros.
    Unbound,
    /// What is wrong with the descriptor, or with its use. What a card does then is not defined.
    Invalid(String),
}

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
    /// It waits at this named barrier, and every other wave of its work-group waits too, or has ended.
    EndlessWait {
        barrier: u8,
        members: u8,
        signals: u8,
    },
    /// A load for these work-groups of a cluster leaves out the wave's own, which has this number, or has no cluster.
    BadMulticast {
        mask: u16,
        own: Option<u32>,
    },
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

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Fault {
        match refusal {
            Refusal::UnallocatedRegister => Fault::UnallocatedRegister,
            Refusal::Unsupported(part) => Fault::Unsupported(part),
        }
    }
}
