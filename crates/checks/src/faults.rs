//! What stopped a wave, as a finding. These are reported whichever checks are on.

use wavetrap_machine::{Fault, Group, Wave};
use wavetrap_model::{FindingKind, Location};

use crate::dispatch::Checkers;
use crate::findings::{Cause, Occurrence};
use crate::{sanitizers, strays};

/// The kernel is not at fault: the emulator lacks something.
#[derive(Debug)]
pub struct Unsupported {
    pub what: &'static str,
    pub location: Box<Location>,
}

impl Checkers {
    pub fn report_fault(&self, group: &Group, wave: &Wave, fault: &Fault) -> Result<(), Unsupported> {
        use FindingKind::{IllegalInstruction, OutOfBounds, Trap};
        let context = &*self.0.context;
        let findings = &context.findings;
        let dispatch = &context.dispatch;
        let target = dispatch.kernel.target();
        let mut pc = wave.pc;
        let occurrence = Occurrence { dispatch, group, wave, lanes: Some(wave.exec()).filter(|&lanes| lanes != 0) };
        let (kind, message) = match fault {
            Fault::Memory(stray) => {
                strays::report(context, group, wave, pc, stray);
                return Ok(());
            }
            Fault::Unsupported(what) => {
                let location = findings.locator.location(pc, &wave.calls, dispatch.kernel.descriptor().wave_size);
                return Err(Unsupported { what, location: Box::new(location) });
            }
            Fault::MisalignedAtomic { address, bytes } => (
                OutOfBounds,
                format!("atomic update of {bytes} bytes at {address:#x}, which is no multiple of {bytes}"),
            ),
            Fault::Trap(number) => {
                let trap = sanitizers::explain(context, wave);
                let unnamed = || format!("the kernel trapped (`s_trap {number}`): an abort, or a failed assertion");
                // Not every wave shows by which way it came, and yet they share a finding.
                let cause = Cause { kind: Trap, pc, detail: u64::MAX };
                let identity = findings.identify(cause, None, dispatch);
                findings.record_at(identity, Cause { pc: trap.pc, ..cause }, occurrence, |finding, _, is_example| {
                    if is_example {
                        finding.message = trap.message.unwrap_or_else(unnamed);
                        finding.notes = trap.note.into_iter().map(String::from).collect();
                    }
                });
                return Ok(());
            }
            Fault::Halt => (Trap, "the wave halted itself, and nothing will resume it".into()),
            Fault::EndlessWait { barrier, members, signals } => (
                FindingKind::Deadlock,
                format!(
                    "named barrier {barrier} can never complete: it has {signals} signals for {members} members, and \
                     every wave of the work-group waits or has ended"
                ),
            ),
            Fault::BadMulticast { mask, own } => (
                IllegalInstruction,
                match own {
                    Some(own) => format!(
                        "the multicast mask {mask:#x} lacks bit {own}, so work-group {own} of the cluster does not get \
                         what it asks for"
                    ),
                    None => {
                        format!("the descriptor has the multicast mask {mask:#x}, which must be 0 outside a cluster")
                    }
                },
            ),
            Fault::NoCode { from } => {
                pc = from.unwrap_or(pc);
                (IllegalInstruction, format!("the wave went on at {:#x}, where there is no code", wave.pc))
            }
            Fault::Undecodable([first, second]) => {
                (IllegalInstruction, format!("the words {first:#010x} {second:#010x} start no instruction of {target}"))
            }
            Fault::UnallocatedRegister => {
                let count = dispatch.kernel.descriptor().vgpr_count;
                (
                    IllegalInstruction,
                    format!("a vector register beyond the {count} that the kernel's descriptor allocates"),
                )
            }
        };
        findings.record(Cause { kind, pc, detail: u64::MAX }, occurrence, |finding, _, _| finding.message = message);
        Ok(())
    }
}
