//! A decoded instruction. Operands sit in slots named by their role, so that users of this type
//! need to know neither the encoding nor the order in which the assembler writes them.

use crate::{Encoded, Encoding, Target, WaveSize};

/// A scalar register, in one numbering for all generations. SGPRs keep their own numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sreg(pub u8);

impl Sreg {
    /// Registers of their own on gfx8 and gfx9 only; later these numbers are plain SGPRs.
    pub const FLAT_SCRATCH: Sreg = Sreg(102);
    pub const VCC: Sreg = Sreg(106);
    /// The first of 16. gfx8 has TBA and TMA in the first four places, then its 12 TTMPs.
    pub const TTMP: Sreg = Sreg(108);
    /// M0 and NULL swap codes at gfx11; the decoder undoes that.
    pub const M0: Sreg = Sreg(124);
    pub const NULL: Sreg = Sreg(125);
    pub const EXEC: Sreg = Sreg(126);
}

/// A vector register. The AGPRs follow the VGPRs of the chip that has most, so a number means the same on every target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vreg(pub u16);

impl Vreg {
    /// On any target.
    pub const MOST_VGPRS: u16 = 1024;
    pub const MOST_AGPRS: u16 = 256;
    pub const FIRST_AGPR: Vreg = Vreg(Vreg::MOST_VGPRS);
    /// Above the number of any.
    pub const END: u16 = Vreg::MOST_VGPRS + Vreg::MOST_AGPRS;

    pub const fn agpr(number: u16) -> Vreg {
        Vreg(Vreg::FIRST_AGPR.0 + number)
    }

    /// Its number among the AGPRs, if it is one.
    #[inline]
    pub fn as_agpr(self) -> Option<u16> {
        self.0.checked_sub(Vreg::FIRST_AGPR.0)
    }
}

impl std::fmt::Display for Vreg {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.as_agpr() {
            Some(number) => write!(out, "a{number}"),
            None => write!(out, "v{}", self.0),
        }
    }
}

/// A read-only source that is neither a register nor a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    /// The flat address of the wave's private memory, and its upper word.
    FlatScratchBase,
    FlatScratchBaseHigh,
    /// 1 if the work-group is part of a cluster, and otherwise 0. `s_getreg` reads it.
    InCluster,
    Vccz,
    Execz,
    Scc,
    LdsDirect,
}

/// An inline floating-point constant. Its bits depend on the type of the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    InverseTwoPi,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operand {
    /// The slot is unused, or reads `off`.
    #[default]
    None,
    /// `count` consecutive registers. A lane mask has one in wave32 and two in wave64.
    Scalar {
        first: Sreg,
        count: u8,
    },
    /// `count` consecutive registers. The half of a 16-bit operand is in [`Modifiers::op_sel`].
    Vector {
        first: Vreg,
        count: u8,
    },
    Special(Special),
    /// An inline integer constant, -16 to 64.
    Int(i8),
    Float(InlineFloat),
    /// The 32 bits that follow the instruction, unchanged.
    Literal(u32),
    /// The 64 bits that follow it, the low word first.
    WideLiteral([u32; 2]),
}

/// How DPP picks the lane from which each lane reads its first source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dpp {
    /// The flags are the encoded bits, whatever the text calls them.
    Row { control: u16, row_mask: u8, bank_mask: u8, bound_ctrl: bool, fetch_inactive: bool },
    /// DPP8: three bits for each of eight lanes.
    Eight { selectors: u32, fetch_inactive: bool },
}

impl Dpp {
    /// The lanes that the row and bank masks allow to write.
    pub fn enabled_lanes(self) -> u64 {
        let Dpp::Row { row_mask, bank_mask, .. } = self else { return !0 };
        let is_enabled = |lane: &u64| row_mask >> (lane / 16) & bank_mask >> (lane / 4 % 4) & 1 != 0;
        (0..64).filter(is_enabled).fold(0, |mask, lane| mask | 1 << lane)
    }

    /// Whether a lane that has no source writes nothing. Otherwise it reads zero.
    pub fn needs_source(self) -> bool {
        matches!(self, Dpp::Row { bound_ctrl: false, .. })
    }
}

/// Selectors are 0 to 3 for a byte, 4 and 5 for a word, and 6 for the whole register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sdwa {
    pub src_sel: [u8; 2],
    pub sign_extend: [bool; 2],
    pub dst_sel: u8,
    /// 0 pads with zeros, 1 extends the sign, 2 keeps the other bits.
    pub dst_unused: u8,
}

/// Modifiers of vector ALU instructions. In the masks, bit `n` belongs to `src[n]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// In VOP3P this is `neg_lo`.
    pub neg: u8,
    /// In VOP3P this is `neg_hi`, which the mixed-precision operations read as `abs`.
    pub abs: u8,
    /// Bit 3 belongs to the destination. The `.h` of a true16 operand is here in every encoding.
    /// The `v_permlane` family keeps FI in bit 0 and BOUND_CTRL in bit 1.
    pub op_sel: u8,
    /// All ones in a VOP3P instruction that has no such modifier. In a scaled MFMA, bits 0 and 1 of this and of
    /// `op_sel` choose the bytes of the two scales.
    pub op_sel_hi: u8,
    /// The byte that an FP8 conversion of gfx12 reads or writes.
    pub byte_sel: u8,
    /// Which part of its index register a sparse WMMA reads.
    pub index_key: u8,
    pub clamp: bool,
    /// 1 doubles the result, 2 quadruples it, 3 halves it.
    pub omod: u8,
    pub dpp: Option<Dpp>,
    pub sdwa: Option<Sdwa>,
    /// Of the scales of A and of B in a WMMA.
    pub scale_formats: [u8; 2],
    /// The broadcast controls of MFMA. `blgp` is also the `neg` of those on doubles. Where an opcode takes several
    /// formats, `cbsz` is that of A and `blgp` that of B, in a WMMA too.
    pub cbsz: u8,
    pub abid: u8,
    pub blgp: u8,
}

/// The addressing of a memory instruction. Its data is in `dst` (loaded) and `src` (stored).
///
/// The data of a store or an atomic is `src[0]`, and a DS instruction's second is `src[1]`. A buffer, image or scalar
/// atomic that returns has the same registers in `dst`: the first half of them, for a compare-and-swap.
/// An asynchronous copy has its address in LDS in `src[0]`, and a tensor copy the parts of its descriptor in `src`.
/// A part that reads `off` or is left out is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Addressing {
    /// The per-lane part: `vaddr`, or the `addr` of a DS instruction. Of an image's list of addresses, the first.
    pub vector: Operand,
    /// The uniform base: `saddr`, `sbase`, or a buffer's descriptor.
    pub base: Operand,
    /// `soffset` of buffer and scalar instructions, or an image's sampler.
    pub scalar_offset: Operand,
    /// The immediate offset in bytes, sign-extended where the target does so.
    /// For DS it is the 16-bit field: `offset0` in the low byte and `offset1` in the high byte.
    pub offset: i32,
    /// The offset in `vector`, or a scalar load's in `scalar_offset`, counts in units of what is moved.
    pub scales_offset: bool,
    pub offen: bool,
    pub idxen: bool,
    /// The data goes straight to LDS.
    pub lds: bool,
    pub gds: bool,
    pub tfe: bool,
    /// The encoded format of a typed buffer instruction: `dfmt | nfmt << 4` before gfx10.
    pub format: u8,
    pub cache: CachePolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CachePolicy {
    /// Also spelt `sc0`.
    pub glc: bool,
    /// Also spelt `nt`.
    pub slc: bool,
    pub dlc: bool,
    /// Also spelt `sc1`.
    pub scc: bool,
    /// gfx12's temporal hint and scope.
    pub th: u8,
    pub scope: u8,
}

/// The second operation of a VOPD pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DualHalf {
    pub mnemonic: &'static str,
    pub dst: Operand,
    pub src: [Operand; 3],
    /// As [`Modifiers::neg`].
    pub neg: u8,
}

/// Slots hold the operands that the assembly text shows, and no implicit ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub target: Target,
    pub wave_size: WaveSize,
    /// LLVM's name on this target, without `_e32`, `_e64`, `_dpp` or `_sdwa`.
    pub mnemonic: &'static str,
    pub encoding: Encoding,
    /// In bytes, with any literal.
    pub size: u8,
    /// The result. Also the returned value of an atomic, which is `None` when nothing returns.
    pub dst: Operand,
    /// The lane mask that a compare or a carry writes (VCC in the short encodings).
    /// From gfx10 `v_cmpx` writes only EXEC, and has none.
    pub mask_dst: Operand,
    /// Sources in the text's order: with the VCC of `v_cndmask` and carries, and the constant of
    /// `v_fmamk` and `v_fmaak`. The register of `s_cmpk` and `s_setreg` is `src[0]`.
    /// Scaled MFMAs have their scales in `src[3]` and `src[4]`.
    pub src: [Operand; 5],
    /// The 16-bit field of SOPK and SOPP, the message of `s_sendmsg_rtn`, the mode of
    /// `s_set_gpr_idx_on`, the truth table of `v_bitop3`, an image's channel mask, an export's target, or an
    /// interpolation's attribute and channel as they are encoded.
    pub immediate: u16,
    pub modifiers: Modifiers,
    pub addressing: Addressing,
    pub dual: Option<DualHalf>,
    /// The bytes, and what prints them.
    pub encoded: Encoded,
}
