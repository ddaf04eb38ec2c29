//! Registers beyond those that a kernel's descriptor asks for. On a card they belong to another wave, or to none.

use wavetrap_analysis::Function;
use wavetrap_checks::register_name;
use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Register, Use};
use wavetrap_model::FindingKind;

use crate::flaw::{Flaw, Subject};

const FILES: [&str; 3] = ["SGPRs", "VGPRs", "AGPRs"];

/// The highest register that a function names in each of [`FILES`], with its number and the address of its first use.
#[derive(Clone, Copy, Default)]
pub struct Highest([Option<(u32, Register, u64)>; 3]);

impl Highest {
    pub fn of(function: &Function) -> Highest {
        let mut highest = Highest::default();
        for step in &function.steps {
            let uses = step.effects.reads.iter().chain(&step.effects.writes);
            for (file, number, register) in uses.filter_map(last_of) {
                if highest.0[file].is_none_or(|(known, ..)| known < number) {
                    highest.0[file] = Some((number, register, step.address));
                }
            }
        }
        highest
    }
}

/// With its file, and its number in that.
fn last_of(usage: &Use) -> Option<(usize, u32, Register)> {
    let last = usage.registers().next_back()?;
    match last {
        Register::Scalar(number) if number < Sreg::FLAT_SCRATCH => Some((0, number.0.into(), last)),
        Register::Vector(number) => {
            Some(number.as_agpr().map_or((1, number.0.into(), last), |agpr| (2, agpr.into(), last)))
        }
        _ => None,
    }
}

/// `used` has the kernel's own registers, and those of each function that it calls.
pub fn check(subject: Subject, used: impl Iterator<Item = Highest> + Clone) -> Vec<Flaw> {
    let descriptor = &subject.kernel.descriptor;
    let vgprs = descriptor.accumulation_offset.unwrap_or(descriptor.vgpr_count).min(descriptor.vgpr_count);
    let agprs = if descriptor.accumulation_offset.is_some() { descriptor.vgpr_count - vgprs } else { vgprs };
    let counts = [descriptor.sgpr_count.unwrap_or(u32::MAX), vgprs, agprs];
    let flaw = |file: usize| {
        let highest = used.clone().filter_map(|highest| highest.0[file]).max();
        let (_, register, address) = highest.filter(|&(number, ..)| number >= counts[file])?;
        Some(subject.flaw(FindingKind::OutOfBounds, FILES[file], address, |finding| {
            let name = register_name(register);
            finding.kernel = Some(subject.kernel.demangled_name().into());
            finding.message =
                format!("{name} is beyond the {} {} that the kernel's descriptor asks for", counts[file], FILES[file]);
        }))
    };
    (0..FILES.len()).filter_map(flaw).collect()
}
