//! What one wave is doing: as its source said, or else from its registers and the instruction at its PC.

use wavetrap_isa::Listed;
use wavetrap_isa::op::{Control, Op};
use wavetrap_model::{Register, State, Wave};

use crate::loops::Loop;

/// `listed` is the instruction at the PC, if it is known, and `endless` the loop round it.
pub(crate) fn of(wave: &Wave, listed: Option<&Listed>, endless: Option<&Loop>) -> State {
    let state = at_this_instruction(wave, listed);
    let is_free = match state {
        State::Running | State::Sleeping | State::Unknown => true,
        State::WaitingOnMemory => wave.halted != Some(true) || accesses_in_flight(wave) == 0,
        _ => false,
    };
    if is_free && endless.is_some_and(|found| found.holds(wave)) { State::Spinning } else { state }
}

fn at_this_instruction(wave: &Wave, listed: Option<&Listed>) -> State {
    if wave.torn {
        return State::Torn;
    }
    let control = match listed.map(|listed| listed.op) {
        Some(Op::Control(control)) => Some(control),
        _ => None,
    };
    wave.state.or_else(|| from_flags(wave)).unwrap_or_else(|| match control {
        Some(Control::Trap) => State::Trapped,
        _ if wave.registers.is_fatally_halted() => State::Exception,
        Some(Control::Barrier | Control::BarrierWait) => State::AtBarrier,
        _ if wave.registers.is_in_barrier() == Some(true) => State::AtBarrier,
        _ if listed.is_some_and(Listed::is_exporting) => State::Exporting,
        Some(Control::Sleep) => State::Sleeping,
        _ if listed.is_some_and(Listed::waits_for_memory) => State::WaitingOnMemory,
        // Halting lets accesses complete, so one that is still in flight is stuck.
        _ if wave.halted == Some(true) && accesses_in_flight(wave) > 0 => State::WaitingOnMemory,
        Some(Control::End) => State::Ended,
        _ if listed.is_none() && wave.registers.get(Register::Status).is_none() => State::Unknown,
        _ => State::Running,
    })
}

fn from_flags(wave: &Wave) -> Option<State> {
    let registers = &wave.registers;
    if registers.met_illegal_instruction() {
        Some(State::IllegalInstruction)
    } else if registers.met_memory_fault() {
        Some(State::MemoryFault)
    } else {
        // A wave also enters the trap handler to be saved for a context switch.
        let is_being_saved = registers.field(Register::Trapsts, "SAVECTX") == Some(1);
        (registers.has_pending_trap() && !is_being_saved).then_some(State::Trapped)
    }
}

pub(crate) fn accesses_in_flight(wave: &Wave) -> u32 {
    wave.registers.wait_counts().map_or(0, |counts| counts.vm + counts.vs + counts.lgkm)
}
