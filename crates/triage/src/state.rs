//! What one wave is doing: as its source said, or else from its registers and the instruction at its PC.
//!
//! Instructions are told apart by their text here, since many dumps list no machine code.

use wavetrap_model::{Register, State, Wave};

use crate::loops::Loop;

/// `instruction` is the text of the one at the PC, if it is known, and `endless` the loop round it.
pub(crate) fn of(wave: &Wave, instruction: Option<&str>, endless: Option<&Loop>) -> State {
    let state = at_this_instruction(wave, instruction);
    let is_free = match state {
        State::Running | State::Sleeping | State::Unknown => true,
        State::WaitingOnMemory => wave.halted != Some(true) || accesses_in_flight(wave) == 0,
        _ => false,
    };
    if is_free && endless.is_some_and(|found| found.holds(wave)) { State::Spinning } else { state }
}

fn at_this_instruction(wave: &Wave, instruction: Option<&str>) -> State {
    if wave.torn {
        return State::Torn;
    }
    let text = instruction.unwrap_or_default();
    let mnemonic = text.split_whitespace().next().unwrap_or_default();
    wave.state.or_else(|| from_flags(wave)).unwrap_or_else(|| match mnemonic {
        "s_trap" => State::Trapped,
        _ if wave.registers.is_fatally_halted() => State::Exception,
        "s_barrier" | "s_barrier_wait" => State::AtBarrier,
        _ if wave.registers.is_in_barrier() == Some(true) => State::AtBarrier,
        "exp" | "export" | "s_wait_expcnt" | "s_waitcnt_expcnt" => State::Exporting,
        "s_sleep" | "s_sleep_var" => State::Sleeping,
        _ if waits_for_memory(mnemonic, text) => State::WaitingOnMemory,
        // Halting lets accesses complete, so one that is still in flight is stuck.
        _ if wave.halted == Some(true) && accesses_in_flight(wave) > 0 => State::WaitingOnMemory,
        "s_endpgm" => State::Ended,
        "" if wave.registers.get(Register::Status).is_none() => State::Unknown,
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

fn waits_for_memory(mnemonic: &str, text: &str) -> bool {
    const COUNTERS: [&str; 9] =
        ["vmcnt", "vscnt", "lgkmcnt", "loadcnt", "storecnt", "samplecnt", "bvhcnt", "dscnt", "kmcnt"];
    mnemonic == "s_wait_idle" || mnemonic.starts_with("s_wait") && COUNTERS.iter().any(|name| text.contains(name))
}

pub(crate) fn accesses_in_flight(wave: &Wave) -> u32 {
    wave.registers.wait_counts().map_or(0, |counts| counts.vm + counts.vs + counts.lgkm)
}
