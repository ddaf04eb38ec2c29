//! Branches, waits, barriers, modes and the other operations that steer a wave.

use crate::{Instruction, Operand, Target};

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
    /// gfx1250's `asynccnt` and `tensorcnt`, of copies between memory and LDS.
    Async,
    Tensor,
}

impl Counter {
    /// Of what passes through registers.
    pub const ALL: [Counter; 4] = [Counter::VectorLoad, Counter::VectorStore, Counter::Lds, Counter::Scalar];
    pub const OF_COPIES: [Counter; 2] = [Counter::Async, Counter::Tensor];

    pub fn name(self, target: Target) -> &'static str {
        const SPLIT: [&str; 6] = ["loadcnt", "storecnt", "dscnt", "kmcnt", "asynccnt", "tensorcnt"];
        const SHARED: [&str; 4] = ["vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"];
        if target.has_split_counters() { SPLIT[self as usize] } else { SHARED[self as usize] }
    }

    /// The largest count. Waiting for it is the same as not waiting.
    pub fn limit(self, target: Target) -> u8 {
        match self {
            Counter::VectorLoad => target.load_counter_limit(),
            Counter::VectorStore | Counter::Async | Counter::Tensor => 63,
            Counter::Lds => target.lds_counter_limit(),
            Counter::Scalar => 31,
        }
    }

    /// The counter of scalar loads and messages.
    pub fn of_scalar_unit(target: Target) -> Counter {
        if target.has_split_counters() { Counter::Scalar } else { Counter::Lds }
    }

    /// The counter of vector stores, and of atomics that return nothing.
    pub fn of_stores(target: Target) -> Counter {
        if target.has_store_counter() { Counter::VectorStore } else { Counter::VectorLoad }
    }

    /// The instruction that waits until at most `count` operations are in flight.
    pub fn wait_instruction(self, count: u32, target: Target) -> String {
        let name = self.name(target);
        match self {
            _ if target.has_split_counters() => format!("s_wait_{name} {count:#x}"),
            Counter::VectorStore => format!("s_waitcnt_{name} null, {count:#x}"),
            _ => format!("s_waitcnt {name}({count})"),
        }
    }
}

/// For each [`Counter`], how many operations may still be in flight afterwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits([Option<u8>; 6]);

impl Waits {
    pub fn get(self, counter: Counter) -> Option<u8> {
        self.0[counter as usize]
    }

    pub fn awaits_copies(self) -> bool {
        Counter::OF_COPIES.iter().any(|&counter| self.get(counter).is_some())
    }

    fn of(instruction: &Instruction) -> Option<Waits> {
        use Counter::*;
        let target = instruction.target;
        let bits = instruction.immediate;
        let everything = Counter::ALL.map(|counter| (counter, 0));
        let counts: &[(Counter, u16)] = match instruction.mnemonic {
            "s_wait_idle" if target.has_copy_counters() => return Some(Waits([Some(0); _])),
            "s_wait_idle" => &everything,
            "s_wait_asynccnt" => &[(Async, bits)],
            "s_wait_tensorcnt" => &[(Tensor, bits)],
            "s_waitcnt" if target.has_split_counters() => &everything,
            "s_waitcnt" if target.has_renumbered_sopp() => &[(VectorLoad, bits >> 10), (Lds, bits >> 4)],
            "s_waitcnt" => &[(VectorLoad, bits & 15 | bits >> 14 << 4), (Lds, bits >> 8)],
            "s_waitcnt_vmcnt" | "s_wait_loadcnt" => &[(VectorLoad, bits)],
            "s_waitcnt_vscnt" | "s_wait_storecnt" => &[(VectorStore, bits)],
            "s_waitcnt_lgkmcnt" | "s_wait_dscnt" => &[(Lds, bits)],
            "s_wait_kmcnt" => &[(Scalar, bits)],
            "s_wait_loadcnt_dscnt" => &[(VectorLoad, bits >> 8), (Lds, bits)],
            "s_wait_storecnt_dscnt" => &[(VectorStore, bits >> 8), (Lds, bits)],
            _ => return None,
        };
        let mut waits = Waits::default();
        for &(counter, count) in counts {
            let limit = counter.limit(target);
            waits.0[counter as usize] = Some(count as u8 & limit).filter(|&count| count != limit);
        }
        Some(waits)
    }
}

/// What is done to a barrier for some of a work-group's waves. Its number is in `src[0]`, or in the low bits of M0,
/// whose upper half may then give the number of its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedBarrier {
    Init,
    Join,
    Signal {
        reports_first: bool,
    },
    State,
    /// These two are about the barrier that the wave has joined.
    Wait,
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Does nothing that a program can see: timing hints, prefetches, priorities.
    Hint,
    Wait(Waits),
    /// Drops cached lines, as an acquire does.
    Invalidate {
        /// Later loads see what other compute units have written.
        for_device: bool,
    },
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
    NamedBarrier(NamedBarrier),
    /// One wave signals for its work-group, and every wave of the cluster waits.
    ClusterSignal {
        reports_first: bool,
    },
    ClusterWait,
    /// Waits until a given number of waves, of any work-groups, have arrived.
    GridBarrier,
    /// On a counter that all work-groups share.
    Semaphore(Semaphore),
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

fn invalidates_for_device(instruction: &Instruction) -> bool {
    match instruction.mnemonic {
        "buffer_gl0_inv" => false,
        "buffer_inv" => instruction.addressing.cache.scc,
        // A cluster's acquire has the scope of a shader engine, and its work-groups are on different units.
        "global_inv" if instruction.target.max_cluster_groups() > 1 => instruction.addressing.cache.scope >= 1,
        "global_inv" => instruction.addressing.cache.scope >= 2,
        _ => true,
    }
}

/// The barrier instructions of a chip with named barriers, unless they mean the work-group's own.
fn other_barrier(instruction: &Instruction) -> Option<Control> {
    const WORK_GROUP: i16 = -1;
    const CLUSTER: i16 = -3;
    let operation = match instruction.mnemonic {
        "s_barrier_init" => NamedBarrier::Init,
        "s_barrier_join" => NamedBarrier::Join,
        "s_barrier_signal" => NamedBarrier::Signal { reports_first: false },
        "s_barrier_signal_isfirst" => NamedBarrier::Signal { reports_first: true },
        "s_get_barrier_state" => NamedBarrier::State,
        "s_barrier_wait" => NamedBarrier::Wait,
        "s_barrier_leave" => return Some(Control::NamedBarrier(NamedBarrier::Leave)),
        _ => return None,
    };
    let number =
        if let Operand::Int(number) = instruction.src[0] { number.into() } else { instruction.immediate as i16 };
    Some(match (number, operation) {
        (0.., _) => Control::NamedBarrier(operation),
        (_, NamedBarrier::State) | (WORK_GROUP, NamedBarrier::Signal { .. } | NamedBarrier::Wait) => return None,
        (CLUSTER, NamedBarrier::Signal { reports_first }) => Control::ClusterSignal { reports_first },
        (CLUSTER, NamedBarrier::Wait) => Control::ClusterWait,
        // The others belong to the trap handler, and do nothing outside it.
        _ => Control::Hint,
    })
}

/// gfx1250's kernels begin by choosing how accesses are replayed, and who keeps track of dependencies.
fn only_tunes_issue(instruction: &Instruction) -> bool {
    const REPLAY_MODE: u16 = 1 | 25 << 6;
    const SCHED_MODE: u16 = 26;
    instruction.target.has_banks() && (instruction.immediate == REPLAY_MODE || instruction.immediate & 63 == SCHED_MODE)
}

impl Control {
    pub(super) fn of(instruction: &Instruction) -> Option<Control> {
        use Control::*;
        if let Some(waits) = Waits::of(instruction) {
            return Some(Wait(waits));
        }
        if instruction.target.max_named_barriers() > 0
            && let Some(barrier) = other_barrier(instruction)
        {
            return Some(barrier);
        }
        Some(match instruction.mnemonic {
            "s_branch" => Branch(BranchIf::Always),
            "s_add_pc_i64" if instruction.branch_target(0).is_some() => Branch(BranchIf::Always),
            "s_cbranch_scc0" => Branch(BranchIf::Scc(false)),
            "s_cbranch_scc1" => Branch(BranchIf::Scc(true)),
            "s_cbranch_vccz" => Branch(BranchIf::VccZero(true)),
            "s_cbranch_vccnz" => Branch(BranchIf::VccZero(false)),
            "s_cbranch_execz" => Branch(BranchIf::ExecZero(true)),
            "s_cbranch_execnz" => Branch(BranchIf::ExecZero(false)),
            "s_cbranch_cdbgsys" | "s_cbranch_cdbguser" => Branch(BranchIf::Never),
            "s_cbranch_cdbgsys_and_user" | "s_cbranch_cdbgsys_or_user" => Branch(BranchIf::Never),
            "s_cbranch_i_fork" | "s_cbranch_g_fork" => Fork,
            "s_cbranch_join" => Join,
            "s_getpc_b64" | "s_get_pc_i64" => GetPc,
            "s_setpc_b64" | "s_set_pc_i64" => Jump,
            "s_swappc_b64" | "s_call_b64" | "s_swap_pc_i64" | "s_call_i64" => Call,
            "s_endpgm" | "s_endpgm_saved" | "s_endpgm_ordered_ps_done" => End,
            "s_trap" => Trap,
            "s_sethalt" if instruction.immediate & 1 == 0 => Hint,
            "s_sethalt" | "s_sendmsghalt" => Halt,
            "s_sleep" | "s_sleep_var" | "s_monitor_sleep" => Sleep,
            "s_barrier" => Barrier,
            "s_barrier_signal" => BarrierSignal { reports_first: false },
            "s_barrier_signal_isfirst" => BarrierSignal { reports_first: true },
            "s_barrier_wait" => BarrierWait,
            "s_get_barrier_state" => BarrierState,
            "ds_gws_barrier" => GridBarrier,
            // For a barrier it gives the count of the first round, which every `ds_gws_barrier` repeats.
            "ds_gws_init" => Semaphore(self::Semaphore::Set),
            "ds_gws_sema_p" => Semaphore(self::Semaphore::Acquire),
            "ds_gws_sema_v" => Semaphore(self::Semaphore::ReleaseOne),
            "ds_gws_sema_br" => Semaphore(self::Semaphore::ReleaseSome),
            "ds_gws_sema_release_all" => Semaphore(self::Semaphore::ReleaseWaiting),
            "s_sendmsg" => Message,
            "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => MessageWithReply,
            "s_memtime" | "s_get_shader_cycles_u64" => ReadClock { real_time: false },
            "s_memrealtime" => ReadClock { real_time: true },
            "s_getreg_b32" if !super::ScalarOp::asks_for_cluster(instruction) => GetHardwareRegister,
            "s_setreg_imm32_b32" if only_tunes_issue(instruction) => Hint,
            "s_setreg_b32" | "s_setreg_imm32_b32" => SetHardwareRegister,
            "s_round_mode" => SetRoundMode,
            "s_denorm_mode" => SetDenormalMode,
            "s_set_gpr_idx_on" => IndexingOn,
            "s_set_gpr_idx_off" => IndexingOff,
            "s_set_gpr_idx_idx" => SetIndex,
            "s_set_gpr_idx_mode" => SetIndexedOperands,
            "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_invl2" | "buffer_inv" | "buffer_gl0_inv"
            | "buffer_gl1_inv" | "global_inv" | "global_wbinv" | "s_dcache_inv" | "s_dcache_inv_vol" | "s_gl1_inv" => {
                Invalidate { for_device: invalidates_for_device(instruction) }
            }
            "buffer_wbl2" | "global_wb" | "s_dcache_wb" | "s_dcache_wb_vol" => WriteBack,
            "s_nop" | "v_nop" | "ds_nop" | "s_clause" | "s_setprio" | "s_wakeup" | "s_version" => Hint,
            // Waits for hazards between ALU instructions, for graphics, and for gfx12's samples, which are not followed.
            "s_delay_alu" | "s_wait_alu" | "s_waitcnt_depctr" | "v_pipeflush" | "v_clrexcp" => Hint,
            "s_waitcnt_expcnt" | "s_wait_expcnt" | "s_wait_event" | "s_wait_bvhcnt" | "s_wait_samplecnt" => Hint,
            "s_icache_inv" | "s_inst_prefetch" | "s_set_inst_prefetch_distance" => Hint,
            "s_prefetch_inst" | "s_prefetch_inst_pc_rel" | "s_prefetch_data" | "s_prefetch_data_pc_rel" => Hint,
            "s_buffer_prefetch_data" | "s_atc_probe" | "s_atc_probe_buffer" => Hint,
            "global_prefetch_b8" | "flat_prefetch_b8" | "s_setprio_inc_wg" | "s_wakeup_barrier" => Hint,
            // An address is translated at issue here, and the decoder has applied the banks.
            "s_wait_xcnt" | "s_set_vgpr_msb" => Hint,
            "s_dcache_discard" | "s_dcache_discard_x2" => Hint,
            "s_incperflevel" | "s_decperflevel" | "s_ttracedata" | "s_ttracedata_imm" => Hint,
            _ => return None,
        })
    }
}

/// `Set` and `ReleaseSome` take their count from the first active lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Semaphore {
    Set,
    Acquire,
    ReleaseOne,
    ReleaseSome,
    ReleaseWaiting,
}
