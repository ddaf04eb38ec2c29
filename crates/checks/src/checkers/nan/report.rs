//! The finding for NaNs that reach global memory.

use wavetrap_isa::op::Format;
use wavetrap_machine::{Access, At, Flow, Input, Nan};
use wavetrap_model::{Address, FindingKind, LaneMask, Related};

use super::marks::{Making, Mark};
use crate::context::Context;
use crate::findings::Cause;
use crate::{names, registers};

/// A matrix product can have dozens of operands to blame.
const MOST_OPERANDS: usize = 4;

/// `stored` has the lane and the highest byte of each NaN that the access writes.
pub fn report(context: &Context, at: At, access: &Access, mut stored: Vec<(usize, u64, &Mark)>) -> Flow {
    let mut flow = Flow::Continue;
    stored.sort_by_key(|(.., mark)| mark.birth.pc);
    for of_one_maker in stored.chunk_by(|(.., one), (.., other)| one.birth.pc == other.birth.pc) {
        let lanes = of_one_maker.iter().fold(0, |lanes, (lane, ..)| lanes | 1 << lane);
        let (lane, top, Mark { birth, format }) = of_one_maker[0];
        // An f32 that has lost its lower half is a bf16.
        let bytes = if *format == Format::F32 && top % 4 != 3 { 2 } else { format.bits() as u64 / 8 };
        let address = (top + 1).saturating_sub(bytes).max(access.address(lane));
        let cause = Cause { kind: FindingKind::Nan, pc: birth.pc, detail: 0 };
        flow = flow.max(context.findings.record(cause, context.occurrence(at, None), |finding, _, is_example| {
            if !is_example {
                return;
            }
            let place = names::place(context, access.allocation, address);
            let wave_size = at.site.instruction.wave_size;
            let locator = &context.findings.locator;
            let (making, related) = match &birth.making {
                Making::Computed(nan, writers) => {
                    (format!("made from {}", nan.causes()), operands(context, nan, writers))
                }
                &Making::Chosen(pc) => {
                    let comparison = context.related("the numbers are compared here".into(), pc);
                    ("chosen by a comparison of numbers".into(), vec![comparison])
                }
            };
            finding.message = format!("a NaN is {making}, and reaches global memory");
            finding.location = locator.location(birth.pc, &birth.calls, wave_size);
            finding.wave = Some(birth.wave);
            finding.lanes = Some(LaneMask(birth.lanes));
            finding.address = Some(Address(address));
            finding.related = related;
            finding.related.push(Related {
                device: None,
                message: format!("the NaN is stored here, to {place}"),
                location: locator.location(at.site.pc, &at.wave.calls, wave_size),
                workgroup: None,
                wave: Some(at.wave.id.index),
                lanes: Some(LaneMask(lanes)),
            });
        }));
    }
    flow
}

fn operands(context: &Context, nan: &Nan, writers: &[Option<u64>]) -> Vec<Related> {
    let mut related: Vec<Related> = Vec::new();
    let described = |(input, writer): (&Input, &Option<u64>)| {
        let register = registers::name_of(input.spot?.register);
        Some(context.related(format!("the operand {} in {register} comes from here", input.text()), (*writer)?))
    };
    for operand in nan.inputs.iter().zip(writers).filter_map(described).take(MOST_OPERANDS) {
        if !related.contains(&operand) {
            related.push(operand);
        }
    }
    related
}
