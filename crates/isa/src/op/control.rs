//! Branches, waits, barriers, modes and the other operations that steer a wave.

use crate::{Generation, Instruction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchIf {
    Always,
    /// The branches on a debugger's flags, which are never set here.
    Never,
    Scc(bool),
    VccZero(bool),
    ExecZero(bool),
}

/// A counter of memory operations in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    /// `vmcnt`, and gfx12's `loadcnt`. Before gfx10 it counts stores too.
    VectorLoad,
    /// `vscnt` or `storecnt`.
    VectorStore,
    /// `lgkmcnt`, which counts scalar loads and messages too, and gfx12's `dscnt`.
    Lds,
    /// gfx12's `kmcnt`.
    Scalar,
}

impl Counter {
    pub const ALL: [Counter; 4] = [Counter::VectorLoad, Counter::VectorStore, Counter::Lds, Counter::Scalar];

    pub fn name(self, generation: Generation) -> &'static str {
        let names = match generation {
            Generation::Gfx12 => ["loadcnt", "storecnt", "dscnt", "kmcnt"],
            _ => ["vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"],
        };
        names[self as usize]
    }

    /// The largest count. Waiting for it is the same as not waiting.
    pub fn limit(self, generation: Generation) -> u8 {
        match self {
            Counter::VectorLoad if generation <= Generation::Gfx8 => 15,
            Counter::Lds if generation <= Generation::Gfx9 => 15,
            Counter::Scalar => 31,
            _ => 63,
        }
    }
}

/// For each [`Counter`], how many operations may still be in flight afterwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits([Option<u8>; 4]);

impl Waits {
    pub fn get(self, counter: Counter) -> Option<u8> {
        self.0[counter as usize]
    }

    fn of(instruction: &Instruction) -> Option<Waits> {
        use Counter::*;
        let generation = instruction.target.generation();
        let bits = instruction.immediate;
        let counts: &[(Counter, u16)] = match (instruction.mnemonic, generation) {
            ("s_waitcnt", Generation::Gfx12) | ("s_wait_idle", _) => &Counter::ALL.map(|counter| (counter, 0)),
            ("s_waitcnt", Generation::Gfx11) => &[(VectorLoad, bits >> 10), (Lds, bits >> 4)],
            ("s_waitcnt", _) => &[(VectorLoad, bits & 15 | bits >> 14 << 4), (Lds, bits >> 8)],
            ("s_waitcnt_vmcnt" | "s_wait_loadcnt", _) => &[(VectorLoad, bits)],
            ("s_waitcnt_vscnt" | "s_wait_storecnt", _) => &[(VectorStore, bits)],
            ("s_waitcnt_lgkmcnt" | "s_wait_dscnt", _) => &[(Lds, bits)],
            ("s_wait_kmcnt", _) => &[(Scalar, bits)],
            ("s_wait_loadcnt_dscnt", _) => &[(VectorLoad, bits >> 8), (Lds, bits)],
            ("s_wait_storecnt_dscnt", _) => &[(VectorStore, bits >> 8), (Lds, bits)],
            _ => return None,
        };
        let mut waits = Waits::default();
        for &(counter, count) in counts {
            let limit = counter.limit(generation);
            waits.0[counter as usize] = Some(count as u8 & limit).filter(|&count| count != limit);
        }
        Some(waits)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Does nothing that a program can see: timing hints, prefetches, priorities.
    Hint,
    Wait(Waits),
    /// Drops cached lines, as an acquire does.
    Invalidate,
    /// Writes dirty lines back, as a release does.
    WriteBack,
    Branch(BranchIf),
    GetPc,
    /// To the address in a register pair.
    Jump,
    /// To a relative target, or to the address in a register pair.
    Call,
    /// gfx8 and gfx9 can keep divergent paths on a stack in the first SGPRs, four for each.
    Fork,
    Join,
    End,
    Trap,
    Halt,
    Sleep,
    Barrier,
    BarrierSignal {
        reports_first: bool,
    },
    BarrierWait,
    /// Reads how many waves a barrier has, and how many have signalled it.
    BarrierState,
    /// Waits until a given number of waves, of any work-groups, have arrived.
    GridBarrier,
    Message,
    MessageWithReply,
    /// The shader clock, or the 100 MHz real-time one.
    ReadClock {
        real_time: bool,
    },
    GetHardwareRegister,
    SetHardwareRegister,
    SetRoundMode,
    SetDenormalMode,
    /// gfx8 and gfx9 can add M0 to the VGPR numbers of every vector instruction.
    IndexingOn,
    IndexingOff,
    SetIndex,
    SetIndexedOperands,
}

impl Control {
    pub(super) fn of(instruction: &Instruction) -> Option<Control> {
        use Control::*;
        if let Some(waits) = Waits::of(instruction) {
            return Some(Wait(waits));
        }
        Some(match instruction.mnemonic {
            "s_branch" => Branch(BranchIf::Always),
            "s_cbranch_scc0" => Branch(BranchIf::Scc(false)),
            "s_cbranch_scc1" => Branch(BranchIf::Scc(true)),
            "s_cbranch_vccz" => Branch(BranchIf::VccZero(true)),
            "s_cbranch_vccnz" => Branch(BranchIf::VccZero(false)),
            "s_cbranch_execz" => Branch(BranchIf::ExecZero(true)),
            "s_cbranch_execnz" => Branch(BranchIf::ExecZero(false)),
            name if name.starts_with("s_cbranch_cdbg") => Branch(BranchIf::Never),
            "s_cbranch_i_fork" | "s_cbranch_g_fork" => Fork,
            "s_cbranch_join" => Join,
            "s_getpc_b64" => GetPc,
            "s_setpc_b64" => Jump,
            "s_swappc_b64" | "s_call_b64" => Call,
            "s_endpgm" | "s_endpgm_saved" | "s_endpgm_ordered_ps_done" => End,
            "s_trap" => Trap,
            "s_sethalt" if instruction.immediate & 1 == 0 => Hint,
            "s_sethalt" | "s_sendmsghalt" => Halt,
            "s_sleep" | "s_sleep_var" => Sleep,
            "s_barrier" => Barrier,
            "s_barrier_signal" => BarrierSignal { reports_first: false },
            "s_barrier_signal_isfirst" => BarrierSignal { reports_first: true },
            "s_barrier_wait" => BarrierWait,
            "s_get_barrier_state" => BarrierState,
            "ds_gws_barrier" => GridBarrier,
            // It gives the count for the first round, which every `ds_gws_barrier` repeats.
            "ds_gws_init" => Hint,
            "s_sendmsg" => Message,
            "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => MessageWithReply,
            "s_memtime" => ReadClock { real_time: false },
            "s_memrealtime" => ReadClock { real_time: true },
            "s_getreg_b32" => GetHardwareRegister,
            "s_setreg_b32" | "s_setreg_imm32_b32" => SetHardwareRegister,
            "s_round_mode" => SetRoundMode,
            "s_denorm_mode" => SetDenormalMode,
            "s_set_gpr_idx_on" => IndexingOn,
            "s_set_gpr_idx_off" => IndexingOff,
            "s_set_gpr_idx_idx" => SetIndex,
            "s_set_gpr_idx_mode" => SetIndexedOperands,
            "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_invl2" | "buffer_inv" | "buffer_gl0_inv"
            | "buffer_gl1_inv" | "global_inv" | "global_wbinv" | "s_dcache_inv" | "s_dcache_inv_vol" | "s_gl1_inv" => {
                Invalidate
            }
            "buffer_wbl2" | "global_wb" | "s_dcache_wb" | "s_dcache_wb_vol" => WriteBack,
            name if is_hint(name) => Hint,
            _ => return None,
        })
    }
}

fn is_hint(mnemonic: &str) -> bool {
    // The waits among these are for graphics, or for hazards between ALU instructions.
    const PREFIXES: [&str; 23] = [
        "s_nop",
        "v_nop",
        "ds_nop",
        "s_wait",
        "s_delay_alu",
        "s_clause",
        "s_setprio",
        "s_wakeup",
        "s_version",
        "s_icache_inv",
        "s_inst_prefetch",
        "s_set_inst_prefetch",
        "s_prefetch",
        "s_buffer_prefetch",
        "s_atc_probe",
        "s_dcache_discard",
        "s_incperflevel",
        "s_decperflevel",
        "s_ttracedata",
        "s_singleuse_vdst",
        "s_set_valu_coexec_mode",
        "v_pipeflush",
        "v_clrexcp",
    ];
    PREFIXES.iter().any(|prefix| mnemonic.starts_with(prefix))
}
