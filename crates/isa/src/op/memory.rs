//! Loads, stores and atomics, in every address space.

use super::types::Type;
use super::{Counter, Place};
use crate::{Encoding, Instruction, Operand, Target};

/// How an instruction forms its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Scalar,
    ScalarBuffer,
    Lds,
    /// Global memory, LDS or scratch, chosen by each lane's address.
    Flat,
    Global,
    Scratch,
    Buffer,
    /// By coordinates. See [`ImageOp`](super::ImageOp).
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Swap,
    /// The new value comes first and the expected one second, unless `expected_first`.
    CompareSwap {
        expected_first: bool,
    },
    Add,
    /// An addition of f32 that takes denormals as zero, and gives none.
    FlushingAdd,
    /// Adds both 16-bit halves.
    PackedAdd,
    Sub,
    ReverseSub,
    SubClamp,
    SubIfEnough,
    Min,
    Max,
    And,
    Or,
    Xor,
    MaskOr,
    /// These three wrap round at a limit.
    Increment,
    Decrement,
    Wrap,
    /// Stores each of two words whose top bit is set, without that bit.
    SwapMarkedWords,
    /// Counts down at a barrier in LDS. Below zero, its phase changes and the count starts again.
    Arrive,
}

/// What an instruction does besides moving its registers to or from one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Plain,
    /// Converts the components of an element. Its size in memory comes from the format, not from `bytes`.
    Formatted {
        components: u8,
        is_16_bit: bool,
    },
    /// What groups of lanes have loaded is a matrix of such elements, and each lane gets a column.
    Transposed {
        element_bits: u8,
    },
    /// The registers, out of 32, whose bits are set in M0.
    Block,
    /// The data comes from a second address in LDS.
    FromLds,
    /// `ds_append` and `ds_consume`: each lane counts one at M0, and all get the first value.
    Counts,
    /// A copy between global memory and each lane's own address in LDS, or an arrival that follows such copies.
    Async,
    /// A copy of a tile between global memory and LDS, whatever EXEC holds.
    Tensor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    Atomic(Atomic, Type),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryOp {
    pub space: Space,
    pub action: Action,
    /// What one lane moves at one address.
    pub bytes: u8,
    /// A short load extends its sign.
    pub signed: bool,
    /// The data is this half of its register. A load keeps the other, unless `clears_other_half`.
    pub half: Option<Half>,
    pub clears_other_half: bool,
    /// An LDS instruction with two addresses: the bytes in one unit of its offsets.
    pub pair_scale: Option<u16>,
    /// Four times the lane's number is added to the address.
    pub adds_lane: bool,
    /// A scalar access to scratch, whose offset register counts the bytes of one lane out of 64.
    pub counts_lane_bytes: bool,
    /// The data passes no register: a load writes it to LDS, and a store takes it from there. A plain load has its
    /// address in LDS in M0.
    pub to_lds: bool,
    /// M0 names the work-groups of the cluster that share the load.
    pub is_multicast: bool,
    pub transfer: Transfer,
}

/// How a transposing load deals its elements out. A group of lanes loads a matrix row by row, and each gets a column.
#[derive(Clone, Copy, Debug)]
pub struct Transposition {
    /// Of one element.
    pub bits: usize,
    columns: usize,
    /// How many elements one lane loads.
    loaded: usize,
    /// In gfx12's wave64 the lower lanes load, and the upper ones get half of each column.
    pub is_shared: bool,
    /// Where the lanes of two groups take turns: how many rows one loads before the other.
    turn: Option<usize>,
}

impl Transposition {
    /// How many elements a lane gets.
    pub fn items(&self) -> usize {
        self.loaded >> usize::from(self.is_shared)
    }

    /// Which lane has loaded an element of `lane`'s result, and as which of its own.
    pub fn source(&self, lane: usize, item: usize) -> Place {
        let lanes = if self.is_shared { 32 } else { 64 };
        let columns = self.columns;
        let index = (lane / lanes * self.items() + item) * columns + lane % columns;
        let row = index / self.loaded;
        let lane = lane % lanes;
        let group = lane / columns;
        let source = match self.turn {
            Some(turn) => group / 2 * 2 * columns + (row / turn * 2 + group % 2) * turn + row % turn,
            None => group * columns + row,
        };
        Place { item: index % self.loaded, lane: source }
    }
}

impl MemoryOp {
    pub fn transposition(&self, wave_lanes: usize) -> Option<Transposition> {
        let Transfer::Transposed { element_bits } = self.transfer else { return None };
        let bits = usize::from(element_bits);
        // Only gfx950 has waves of 64 lanes and transposes from LDS.
        let is_for_mfma = self.space == Space::Lds && wave_lanes == 64;
        let loaded = 8 * usize::from(self.bytes) / bits;
        let columns = if is_for_mfma { 16 } else { loaded };
        Some(Transposition {
            bits,
            columns,
            loaded,
            is_shared: !is_for_mfma && wave_lanes == 64,
            turn: (!is_for_mfma && bits < 16).then_some(if bits == 4 { 8 } else { 4 }),
        })
    }

    pub const fn plain(space: Space, action: Action, bytes: u8) -> MemoryOp {
        let signed = false;
        let adds_lane = false;
        let to_lds = false;
        MemoryOp {
            space,
            action,
            bytes,
            signed,
            half: None,
            clears_other_half: false,
            pair_scale: None,
            adds_lane,
            counts_lane_bytes: false,
            to_lds,
            is_multicast: false,
            transfer: Transfer::Plain,
        }
    }

    /// The counter of an asynchronous or tensor copy.
    #[inline]
    pub fn copy_counter(&self) -> Option<Counter> {
        match self.transfer {
            Transfer::Async => Some(Counter::Async),
            Transfer::Tensor => Some(Counter::Tensor),
            _ => None,
        }
    }

    /// How many addresses each lane has.
    #[inline]
    pub fn parts(&self) -> usize {
        1 + usize::from(self.pair_scale.is_some())
    }

    /// What the instruction adds to the first address, and to the second of a pair.
    pub fn offsets(&self, instruction: &Instruction) -> [i32; 2] {
        let offset = instruction.addressing.offset;
        self.pair_scale.map_or([offset, 0], |scale| [0, 8].map(|shift| (offset >> shift & 0xff) * i32::from(scale)))
    }

    /// Whether each lane adds an offset with a sign to a scalar pointer.
    pub fn has_signed_offsets(&self, instruction: &Instruction) -> bool {
        let has_pointer =
            matches!(self.space, Space::Flat | Space::Global) && instruction.addressing.base != Operand::None;
        has_pointer && instruction.target.has_signed_lane_offsets()
    }

    /// The bytes that one counts for in the offset that a register holds.
    pub fn offset_unit(&self, instruction: &Instruction) -> u32 {
        if instruction.addressing.scales_offset { self.bytes.into() } else { 1 }
    }

    /// Whether a loop may wait on it. Compilers make atomic and volatile loads bypass the nearest cache.
    pub fn may_poll(&self, instruction: &Instruction) -> bool {
        let cache = instruction.addressing.cache;
        let bypasses = cache.glc || cache.dlc || cache.scc || cache.scope != 0;
        self.space != Space::Scratch && (self.action != Action::Load || bypasses) && self.copy_counter().is_none()
    }

    pub(super) fn of(instruction: &Instruction) -> Option<MemoryOp> {
        let (space, prefix) = match instruction.encoding {
            Encoding::Smem if instruction.mnemonic.starts_with("s_buffer_") => (Space::ScalarBuffer, "s_buffer_"),
            Encoding::Smem if instruction.mnemonic.starts_with("s_scratch_") => (Space::Scalar, "s_scratch_"),
            Encoding::Smem => (Space::Scalar, "s_"),
            Encoding::Ds if !instruction.addressing.gds => (Space::Lds, "ds_"),
            Encoding::Flat => (Space::Flat, "flat_"),
            // Each work-group of a cluster asks for what it gets, so sharing one request changes no result.
            Encoding::Global if instruction.mnemonic.starts_with("cluster_") => (Space::Global, "cluster_"),
            Encoding::Global => (Space::Global, "global_"),
            Encoding::Tensor => (Space::Global, "tensor_"),
            Encoding::Scratch => (Space::Scratch, "scratch_"),
            Encoding::Buffer => (Space::Buffer, "buffer_"),
            Encoding::TypedBuffer => (Space::Buffer, "tbuffer_"),
            _ => return None,
        };
        let name = instruction.mnemonic.strip_prefix(prefix)?;
        let mut op = MemoryOp { to_lds: instruction.addressing.lds, ..MemoryOp::plain(space, Action::Load, 4) };
        op.counts_lane_bytes = prefix == "s_scratch_";
        op.is_multicast = prefix == "cluster_";
        if let Some((load, element)) = name.split_once("_tr_") {
            // LDS instructions name the element last. A global one loads eight elements.
            let bits: u8 = element.strip_prefix('b')?.parse().ok()?;
            let (bytes, element_bits) =
                if space == Space::Lds { (size(load.rsplit_once('_')?.1)?.0, bits) } else { (bits / 8, bits / 8) };
            return Some(MemoryOp { bytes, transfer: Transfer::Transposed { element_bits }, ..op });
        }
        if let Some((element, whole)) = name.strip_prefix("load_tr").and_then(|rest| rest.split_once('_')) {
            let transfer = Transfer::Transposed { element_bits: element.parse().ok()? };
            return Some(MemoryOp { bytes: size(whole)?.0, transfer, ..op });
        }
        if instruction.encoding == Encoding::Tensor {
            op.transfer = Transfer::Tensor;
        }
        let mut verb = Vec::new();
        let mut ty = Type::U32;
        let mut pair_stride = None;
        for word in name.split('_') {
            let (word, stride) = split_pair_suffix(word);
            pair_stride = stride.or(pair_stride);
            if let Some((bytes, signed)) = size(word) {
                op.bytes = bytes;
                op.signed = signed;
                ty = Type::from_suffix(word).unwrap_or(if bytes == 8 { Type::U64 } else { ty });
                continue;
            }
            match word {
                "" | "atomic" | "rtn" | "num" | "monitor" | "to" | "from" => {}
                "async" => op.transfer = Transfer::Async,
                "d16" => op.half = op.half.or(Some(Half::Low)),
                "hi" => op.half = Some(Half::High),
                "addtid" => op.adds_lane = true,
                "lds" => op.to_lds = true,
                "format" => {}
                "x" | "xy" | "xyz" | "xyzw" => {
                    op.transfer = Transfer::Formatted { components: word.len() as u8, is_16_bit: name.contains("d16") };
                }
                "block" => op.transfer = Transfer::Block,
                "src2" => op.transfer = Transfer::FromLds,
                "append" | "consume" => {
                    op.transfer = Transfer::Counts;
                    verb.push(if word == "append" { "add" } else { "sub" });
                }
                _ => verb.push(word),
            }
        }
        if let Transfer::Formatted { components, is_16_bit } = op.transfer {
            let data = if instruction.dst == Operand::None { instruction.src[0] } else { instruction.dst };
            let registers = if let Operand::Vector { count, .. } = data { count } else { 1 };
            op.bytes = if is_16_bit && components == 1 { 2 } else { 4 * registers };
            // Only a single component in a packed register leaves the other half alone.
            op.half = op.half.filter(|_| components == 1 && instruction.target.packs_16_bit_components());
        }
        op.action = action(&verb.join("_"), ty, instruction.target)?;
        let adder_flushes = space != Space::Lds && instruction.target.global_float_add_flushes();
        if adder_flushes && op.action == Action::Atomic(Atomic::Add, Type::F32) {
            op.action = Action::Atomic(Atomic::FlushingAdd, Type::F32);
        }
        if matches!(op.action, Action::Atomic(Atomic::PackedAdd, _)) {
            op.bytes = 4;
        }
        op.pair_scale = pair_stride.map(|stride| stride * u16::from(op.bytes));
        (!op.to_lds || op.action == Action::Load || op.copy_counter().is_some()).then_some(op)
    }

    #[inline]
    pub fn is_scalar(&self) -> bool {
        matches!(self.space, Space::Scalar | Space::ScalarBuffer)
    }

    /// How many registers the data at one address fills.
    #[inline]
    pub fn dwords(&self) -> usize {
        usize::from(self.bytes).div_ceil(4)
    }
}

/// Takes `2` or `2st64` off a verb, and knows the words that gfx11 has in their place.
fn split_pair_suffix(word: &str) -> (&str, Option<u16>) {
    match word {
        "2addr" => ("", Some(1)),
        "stride64" => ("", Some(64)),
        "read2" | "write2" | "wrxchg2" => (&word[..word.len() - 1], Some(1)),
        _ => word.strip_suffix("2st64").map_or((word, None), |verb| (verb, Some(64))),
    }
}

/// The bytes that a word of a mnemonic stands for, and whether they are signed.
fn size(word: &str) -> Option<(u8, bool)> {
    Some(match word {
        "byte" | "ubyte" => (1, false),
        "sbyte" => (1, true),
        "short" | "ushort" | "bf16" => (2, false),
        "sshort" => (2, true),
        "dword" => (4, false),
        "x2" => (8, false),
        _ => match word.strip_prefix("dwordx") {
            Some(count) => (count.parse::<u8>().ok()? * 4, false),
            None => {
                let bits: u16 = word.strip_prefix(['b', 'u', 'i', 'f'])?.parse().ok()?;
                (u8::try_from(bits / 8).ok()?, word.starts_with('i'))
            }
        },
    })
}

fn action(verb: &str, ty: Type, target: Target) -> Option<Action> {
    let wide = ty.bits() == 64;
    let signed = if wide { Type::I64 } else { Type::I32 };
    let float = if wide { Type::F64 } else { Type::F32 };
    let (atomic, ty) = match verb {
        "load" | "read" => return Some(Action::Load),
        "store" | "write" => return Some(Action::Store),
        "swap" | "wrxchg" | "storexchg" => (Atomic::Swap, ty),
        "cmpswap" => (Atomic::CompareSwap { expected_first: false }, ty),
        "fcmpswap" => (Atomic::CompareSwap { expected_first: false }, float),
        "cmpst" | "cmpstore" => (Atomic::CompareSwap { expected_first: target.lds_compares_first() }, ty),
        "add" => (Atomic::Add, ty),
        "pk_add" => (Atomic::PackedAdd, ty),
        "sub" => (Atomic::Sub, ty),
        "rsub" => (Atomic::ReverseSub, ty),
        "csub" | "sub_clamp" => (Atomic::SubClamp, ty),
        "cond_sub" => (Atomic::SubIfEnough, ty),
        "min" | "umin" => (Atomic::Min, ty),
        "max" | "umax" => (Atomic::Max, ty),
        "smin" => (Atomic::Min, signed),
        "smax" => (Atomic::Max, signed),
        "fmin" => (Atomic::Min, float),
        "fmax" => (Atomic::Max, float),
        "and" => (Atomic::And, ty),
        "or" => (Atomic::Or, ty),
        "xor" => (Atomic::Xor, ty),
        "mskor" => (Atomic::MaskOr, ty),
        "inc" => (Atomic::Increment, ty),
        "dec" => (Atomic::Decrement, ty),
        "wrap" => (Atomic::Wrap, ty),
        "barrier_arrive" => (Atomic::Arrive, ty),
        "condxchg32" => (Atomic::SwapMarkedWords, ty),
        _ => return None,
    };
    Some(Action::Atomic(atomic, ty))
}
