//! Branches, barriers, modes and clocks. Waits and hints lower to nothing, since every load completes at issue.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use wavetrap_isa::op::{BranchIf, Control, Type};
use wavetrap_isa::{Banks, Operand, Sreg};
use wavetrap_machine::hardware_registers::MODE;
use wavetrap_machine::{Fault, Wave, WaveState, hardware_registers};
use wavetrap_semantics::Engine;
use wavetrap_semantics::mode::INDEXING;
use wavetrap_semantics::places::{Refusal, Source, Translated, hidden};
use wavetrap_semantics::vector::copy_scalar;

use crate::code::{Context, Handler, Next, Read, Uop};
use crate::lowering::Lowering;
use crate::{grid_barrier, named_barrier};

/// `__builtin_debugtrap`, which does nothing unless a debugger is there.
const DEBUG_TRAP: u16 = 3;
const GET_REAL_TIME: u16 = 131;
/// The operand of `s_barrier_signal` that means the whole work-group.
const WORK_GROUP_BARRIER: Operand = Operand::Int(-1);

pub(crate) fn lower(lowering: &mut Lowering, op: Control) -> Translated {
    use Control::*;
    let instruction = &lowering.site.instruction;
    let next_pc = lowering.site.next_pc();
    let immediate = instruction.immediate;
    let relative = Source::constant(instruction.branch_target(lowering.site.pc).unwrap_or(next_pc));
    let dst_words = if let Operand::Scalar { count, .. } = instruction.dst { count } else { 1 };
    let dst = lowering.places.scalar_dst(instruction.dst, dst_words)?;
    let m0 = Source::scalar(Sreg::M0.0);
    let ending = |lowering: &mut Lowering, handler: Handler, source: Source| {
        lowering.ends_block = true;
        lowering.emit(handler, &[source]).to_scalar(dst);
    };
    match op {
        // A release is a wait and then a plain store, which x86 keeps in order by itself.
        Wait(_) | Invalidate { .. } | WriteBack if !cfg!(target_arch = "x86_64") => {
            _ = lowering.emit(order_memory, &[])
        }
        Hint | Wait(_) | Invalidate { .. } | WriteBack | Branch(BranchIf::Never) => {}
        Trap if immediate & 0xff == DEBUG_TRAP => {}
        Branch(BranchIf::Always) => ending(lowering, take_branch, relative),
        Branch(condition) => {
            let (tested, if_zero) = match condition {
                BranchIf::VccZero(if_zero) => (Sreg::VCC.0, if_zero),
                BranchIf::ExecZero(if_zero) => (Sreg::EXEC.0, if_zero),
                _ => (hidden::SCC, condition == BranchIf::Scc(false)),
            };
            let handler = match (if_zero, tested != hidden::SCC && lowering.places.file.halves == 2) {
                (true, true) => branch_if::<true, true>,
                (true, false) => branch_if::<true, false>,
                (false, true) => branch_if::<false, true>,
                (false, false) => branch_if::<false, false>,
            };
            lowering.emit(handler, &[relative, Source::scalar(tested)]);
        }
        GetPc => lowering.write_scalar(copy_scalar::<Lowering>(true), &[Source::constant(next_pc)], dst),
        Call if instruction.src[0] == Operand::None => ending(lowering, call, relative),
        Jump | Call => {
            let target = lowering.scalar_source(instruction.src[0], Type::U64)?;
            ending(lowering, if op == Call { call } else { jump }, target);
        }
        Fork => {
            let mask = lowering.scalar_source(
                if instruction.src[0] == Operand::None { instruction.dst } else { instruction.src[0] },
                Type::U64,
            )?;
            let target = if instruction.src[1] == Operand::None {
                relative
            } else {
                lowering.scalar_source(instruction.src[1], Type::U64)?
            };
            lowering.emit(fork, &[mask, target]);
            lowering.ends_block = true;
        }
        Join => {
            let saved_depth = lowering.scalar_source(instruction.src[0], Type::U32)?;
            ending(lowering, join, saved_depth);
        }
        End if instruction.target.max_cluster_groups() > 1 => ending(lowering, end_in_cluster, Source::ZERO),
        End => ending(lowering, end, Source::ZERO),
        NamedBarrier(operation) => named_barrier::lower(lowering, operation, dst)?,
        ClusterSignal { reports_first } => {
            lowering.emit(grid_barrier::signal_cluster, &[]).to_scalar(if reports_first {
                hidden::SCC
            } else {
                hidden::SINK
            });
        }
        ClusterWait => ending(lowering, grid_barrier::wait_for_cluster, Source::ZERO),
        Trap => ending(lowering, trap, Source::ZERO),
        Halt => ending(lowering, |wave, uop, context| context.fault(wave, uop, Fault::Halt), Source::ZERO),
        Sleep => ending(lowering, sleep, Source::ZERO),
        Barrier => {
            lowering.emit(signal_barrier, &[]);
            ending(lowering, wait_at_barrier, Source::ZERO);
        }
        BarrierState => {
            require_work_group_barrier(lowering)?;
            lowering.emit(barrier_state, &[]).to_scalar(dst);
        }
        GridBarrier | Semaphore(_) => grid_barrier::lower(lowering)?,
        BarrierSignal { reports_first } => {
            require_work_group_barrier(lowering)?;
            lowering.emit(signal_barrier, &[]).to_scalar(if reports_first { hidden::SCC } else { hidden::SINK });
        }
        BarrierWait => ending(lowering, wait_at_barrier, Source::ZERO),
        Message => _ = lowering.emit(message, &[]),
        // The other replies name a doorbell or a trap handler, and there is none.
        MessageWithReply if immediate & 0xff != GET_REAL_TIME => {
            lowering.write_scalar(copy_scalar::<Lowering>(dst_words == 2), &[], dst);
        }
        MessageWithReply | ReadClock { .. } => {
            let is_real_time = op != ReadClock { real_time: false };
            lowering.emit(read_clock, &[]).to_scalar(dst).with([is_real_time.into(), dst_words.into()]);
        }
        GetHardwareRegister => _ = lowering.emit(get_register, &[]).to_scalar(dst),
        SetHardwareRegister => {
            // The others hold priorities, exception flags and the scratch base, which each wave has from the start.
            if let (MODE, offset, mask) = hardware_registers::selection(immediate) {
                let value = lowering.scalar_source(instruction.src[0], Type::U32)?;
                let banks = if instruction.target.has_banks() { mask & Banks::IN_MODE } else { 0 };
                if banks != 0 && value.as_constant().is_none() {
                    lowering.emit(require_same_banks, &[value]).with([offset, banks]);
                }
                set_mode(lowering, value, offset, mask & !banks);
            }
        }
        SetRoundMode => set_mode(lowering, Source::constant(immediate.into()), 0, 0x0f),
        SetDenormalMode => set_mode(lowering, Source::constant(immediate.into()), 4, 0xf0),
        IndexingOff => set_mode(lowering, Source::ZERO, 0, INDEXING),
        IndexingOn | SetIndex | SetIndexedOperands => {
            let insert = Lowering::concrete_scalar(|old: u32, new: u32, mask: u32| old & !mask | new & mask);
            if op != SetIndexedOperands {
                let index = lowering.scalar_source(instruction.src[0], Type::U32)?;
                lowering.write_scalar(insert, &[m0, index, Source::constant(0xff)], Sreg::M0.0);
            }
            if op != SetIndex {
                let operands = Source::constant(u64::from(immediate) << 12);
                lowering.write_scalar(insert, &[m0, operands, Source::constant(0xf000)], Sreg::M0.0);
            }
            if op == IndexingOn {
                set_mode(lowering, Source::constant(INDEXING.into()), 0, INDEXING);
            }
        }
    }
    Ok(())
}

/// The others belong to the trap handler, or to later chips.
fn require_work_group_barrier(lowering: &mut Lowering) -> Translated {
    const OTHERS: Refusal = Refusal::Unsupported("this barrier");
    let check: Handler = |wave, uop, context| {
        if wave.scalar(Sreg::M0) & 31 == 31 { uop.next() } else { context.fault(wave, uop, OTHERS.into()) }
    };
    match lowering.site.instruction.src[0] {
        WORK_GROUP_BARRIER => {}
        Operand::Scalar { first: Sreg::M0, .. } => _ = lowering.emit(check, &[]),
        _ => return Err(OTHERS),
    }
    Ok(())
}

/// The decoder has applied the banks that constants set, and knows of no others.
fn require_same_banks(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let [offset, mask] = uop.extra;
    let changes = (uop.src[0].word(wave) << offset ^ uop.site().instruction.encoded.banks().as_in_mode()) & mask;
    if changes == 0 {
        uop.next()
    } else {
        context.fault(wave, uop, Fault::Unsupported("VGPR banks that are set from a register"))
    }
}

/// Code is lowered for one mode. So a block goes on only if the new one is known.
fn set_mode(lowering: &mut Lowering, value: Source, offset: u32, mask: u32) {
    let handler: Handler = |wave, uop, _| {
        let [offset, mask] = uop.extra;
        wave.mode = wave.mode & !mask | uop.src[0].word(wave) << offset & mask;
        uop.next()
    };
    lowering.emit(handler, &[value]).with([offset, mask]);
    match value.as_constant() {
        Some(value) => lowering.places.mode.0 = lowering.places.mode.0 & !mask | (value as u32) << offset & mask,
        None => {
            lowering.emit(|wave, uop, context| context.jump(wave, uop, uop.site().next_pc()), &[]);
            lowering.ends_block = true;
        }
    }
}

#[inline(always)]
fn take_branch(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    context.branch(wave, uop, || uop.src[0].as_constant().unwrap_or(0))
}

fn branch_if<const IF_ZERO: bool, const IS_WIDE: bool>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let tested = Sreg(uop.src[1].at as u8);
    let is_zero = if IS_WIDE { wave.scalar_pair(tested) == 0 } else { wave.scalar(tested) == 0 };
    if is_zero == IF_ZERO { take_branch(wave, uop, context) } else { uop.run_next(wave, context) }
}

fn call(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let target = uop.src[0].pair(wave);
    let return_address = uop.site().next_pc();
    wave.set_scalar_pair(uop.scalar_dst, return_address);
    wave.record_call(return_address);
    context.jump(wave, uop, target)
}

fn jump(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let target = uop.src[0].pair(wave);
    wave.calls.pop_if(|return_address| *return_address == target);
    context.jump(wave, uop, target)
}

/// Takes the path with fewer lanes first, and pushes the other's EXEC and PC. MODE's top three bits count the entries.
fn fork(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let exec = wave.exec();
    let mask = uop.src[0].pair(wave);
    let mut paths = [(exec & mask, uop.src[1].pair(wave)), (exec & !mask, uop.site().next_pc())];
    if paths[1].0 != 0 && (paths[0].0 == 0 || paths[1].0.count_ones() < paths[0].0.count_ones()) {
        paths.swap(0, 1);
    }
    let [(lanes, pc), (later_lanes, later_pc)] = paths;
    let top = 4 * (wave.mode >> 29) as u8;
    if later_lanes != 0 {
        wave.set_scalar_pair(top, later_lanes);
        wave.set_scalar_pair(top + 2, later_pc);
        wave.mode = wave.mode.wrapping_add(1 << 29);
    }
    wave.set_mask(Sreg::EXEC.0, lanes);
    context.jump(wave, uop, pc)
}

fn join(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    if uop.src[0].word(wave) == wave.mode >> 29 {
        return context.jump(wave, uop, uop.site().next_pc());
    }
    wave.mode = wave.mode.wrapping_sub(1 << 29);
    let top = 4 * (wave.mode >> 29) as u8;
    wave.set_mask(Sreg::EXEC.0, wave.scalar_pair(Sreg(top)));
    context.jump(wave, uop, wave.scalar_pair(Sreg(top + 2)))
}

fn end(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    context.executed += u64::from(uop.position) + 1;
    wave.state = WaveState::Ended;
    wave.pc = uop.site().pc;
    let barrier = &mut context.group.barrier;
    barrier.live -= 1;
    barrier.arrived -= u32::from(wave.awaited_barrier > barrier.generation);
    let group = &*context.group;
    context.core.observers.each(|observer| observer.wave_ended(wave, group));
    release_barrier(context);
    Next::LEAVE
}

fn end_in_cluster(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    grid_barrier::leave_cluster(wave, uop, context).map_or(Next::LEAVE, |()| end(wave, uop, context))
}

fn trap(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    context.fault(wave, uop, Fault::Trap(uop.site().instruction.immediate & 0xff))
}

fn sleep(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    wave.is_waiting = true;
    context.leave_after(wave, uop)
}

/// Writes whether this wave is the first to arrive.
fn signal_barrier(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let barrier = &mut context.group.barrier;
    wave.scalars[usize::from(uop.scalar_dst)] = (barrier.arrived == 0).into();
    if wave.awaited_barrier <= barrier.generation {
        wave.awaited_barrier = barrier.generation + 1;
        barrier.arrived += 1;
        release_barrier(context);
    }
    uop.run_next(wave, context)
}

fn barrier_state(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    const IS_VALID: u32 = 1;
    let barrier = &context.group.barrier;
    wave.scalars[usize::from(uop.scalar_dst)] = barrier.arrived << 16 | barrier.live << 4 | IS_VALID;
    uop.next()
}

#[inline(always)]
fn release_barrier(context: &mut Context) {
    if context.group.barrier.release() {
        let group = &*context.group;
        context.core.observers.each(|observer| observer.barrier_released(group));
    }
}

/// The last wave to arrive gives up its turn too, so that a group's waves run in the same order in every phase.
fn wait_at_barrier(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    if wave.awaited_barrier > context.group.barrier.generation {
        wave.state = WaveState::AtBarrier { pc: uop.site().pc };
    }
    context.leave_after(wave, uop)
}

pub(crate) fn order_memory(_: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    fence(Ordering::SeqCst);
    uop.next()
}

fn message(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let (observers, at) = context.announce(wave, uop);
    observers.each(|observer| observer.message(at));
    uop.next()
}

/// One tick for each instruction of this worker.
fn shader_clock(uop: &Uop, context: &Context) -> u64 {
    context.core.executed + context.executed + u64::from(uop.position)
}

fn read_clock(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    const NANOSECONDS_PER_TICK: u128 = 10;
    let [is_real_time, words] = uop.extra;
    let ticks = if is_real_time != 0 && context.core.options.seed.is_none() {
        (START.elapsed().as_nanos() / NANOSECONDS_PER_TICK) as u64
    } else {
        shader_clock(uop, context)
    };
    let ticks = [ticks as u32, (ticks >> 32) as u32];
    let words = ticks.len().min(words as usize);
    wave.scalars[usize::from(uop.scalar_dst)..][..words].copy_from_slice(&ticks[..words]);
    uop.next()
}

fn get_register(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let instruction = &uop.site().instruction;
    let (register, offset, mask) = hardware_registers::selection(instruction.immediate);
    let value =
        hardware_registers::read(register, &context.core.dispatch, wave, context.group, shader_clock(uop, context));
    let value = if register == MODE { value | instruction.encoded.banks().as_in_mode() } else { value };
    wave.scalars[usize::from(uop.scalar_dst)] = (value & mask) >> offset;
    uop.next()
}
