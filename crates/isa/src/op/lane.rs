//! Operations that move values between lanes, or between registers chosen at run time.

use crate::Instruction;

/// Which lane of its group a lane reads, given a number. Where that lane is outside the group, it reads itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Broadcast,
    Up,
    Down,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneOp {
    ReadLane,
    ReadFirstLane,
    WriteLane,
    /// `ds_bpermute`: each lane names the lane that it reads.
    Pull {
        from_inactive: bool,
    },
    /// `ds_permute`: each lane names the lane that it writes.
    Push,
    Swizzle,
    /// `v_permlane16` and its kin: within a row of 16 lanes, or from the neighbouring row.
    PermuteRow {
        across: bool,
        per_lane: bool,
    },
    /// `v_permlane_up` and its kin. The number is the second source, and the size of a group the third.
    InGroup(Shuffle),
    SwapWaveHalves,
    /// The odd groups of this many lanes in the destination change places with the even ones in the source.
    SwapRows(u8),
    /// `v_swap_b32`
    SwapRegisters,
    /// `v_swap_b16`
    SwapHalves,
    /// Each register's number has ten bits of M0 added.
    SwapRelative,
    /// M0 is added to the numbers of these registers. With `split`, each has ten bits of M0 to itself.
    MoveRelative {
        source: bool,
        destination: bool,
        split: bool,
    },
}

impl LaneOp {
    pub(super) fn of(instruction: &Instruction) -> Option<LaneOp> {
        let relative = |source, destination, split| LaneOp::MoveRelative { source, destination, split };
        Some(match instruction.mnemonic {
            "v_readlane_b32" => LaneOp::ReadLane,
            "v_readfirstlane_b32" => LaneOp::ReadFirstLane,
            "v_writelane_b32" => LaneOp::WriteLane,
            "ds_bpermute_b32" => LaneOp::Pull { from_inactive: false },
            "ds_bpermute_fi_b32" => LaneOp::Pull { from_inactive: true },
            "ds_permute_b32" => LaneOp::Push,
            "ds_swizzle_b32" => LaneOp::Swizzle,
            "v_permlane16_b32" => LaneOp::PermuteRow { across: false, per_lane: false },
            "v_permlanex16_b32" => LaneOp::PermuteRow { across: true, per_lane: false },
            "v_permlane16_var_b32" => LaneOp::PermuteRow { across: false, per_lane: true },
            "v_permlanex16_var_b32" => LaneOp::PermuteRow { across: true, per_lane: true },
            "v_permlane_bcast_b32" => LaneOp::InGroup(Shuffle::Broadcast),
            "v_permlane_up_b32" => LaneOp::InGroup(Shuffle::Up),
            "v_permlane_down_b32" => LaneOp::InGroup(Shuffle::Down),
            "v_permlane_xor_b32" => LaneOp::InGroup(Shuffle::Xor),
            "v_permlane64_b32" => LaneOp::SwapWaveHalves,
            "v_swap_b32" => LaneOp::SwapRegisters,
            "v_swap_b16" => LaneOp::SwapHalves,
            "v_swaprel_b32" => LaneOp::SwapRelative,
            "v_permlane16_swap_b32" => LaneOp::SwapRows(16),
            "v_permlane32_swap_b32" => LaneOp::SwapRows(32),
            "v_movrels_b32" | "s_movrels_b32" | "s_movrels_b64" => relative(true, false, false),
            "v_movreld_b32" | "s_movreld_b32" | "s_movreld_b64" => relative(false, true, false),
            "v_movrelsd_b32" => relative(true, true, false),
            "v_movrelsd_2_b32" | "s_movrelsd_2_b32" => relative(true, true, true),
            _ => return None,
        })
    }
}
