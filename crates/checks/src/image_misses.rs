//! Explains an image instruction that reaches no texel: its coordinates lie outside, or its descriptor is bad.
//!
//! A sample's coordinates cannot miss, since its sampler says what lies outside.

use std::collections::HashSet;

use parking_lot::Mutex;
use wavetrap_isa::op::Action;
use wavetrap_machine::{Flow, ImageMiss, Stray, Wave, WaveId};
use wavetrap_model::{Finding, FindingKind};

use crate::context::Context;
use crate::findings::{Cause, Occurrence};

/// The waves to which a stray scalar load has given zeros. That finding explains a descriptor of zeros too.
#[derive(Default)]
struct GivenZeros(Mutex<HashSet<WaveId>>);

pub fn note_scalar_stray(context: &Context, wave: &Wave) {
    context.extras.get_or_default::<GivenZeros>().0.lock().insert(wave.id);
}

pub fn report(context: &Context, occurrence: Occurrence, pc: u64, stray: &Stray, miss: &ImageMiss) -> Flow {
    let was_given_zeros = || context.extras.get_or_default::<GivenZeros>().0.lock().contains(&occurrence.wave.id);
    let kind = match miss {
        ImageMiss::Outside { .. } => FindingKind::OutOfBounds,
        ImageMiss::Unbound if was_given_zeros() => return Flow::Continue,
        _ => FindingKind::IllegalInstruction,
    };
    let cause = Cause { kind, pc, detail: 1 << 63 | u64::from(stray.action == Action::Load) };
    context.findings.record(cause, occurrence, |finding, _, is_example| match miss {
        _ if !is_example => {}
        ImageMiss::Outside { texel, size } => describe_outside(context, finding, stray, texel, size),
        ImageMiss::Unbound => finding.message = "the image's descriptor is all zeros, so it names no image".into(),
        ImageMiss::Invalid(problem) => finding.message = problem.clone(),
    })
}

fn describe_outside(context: &Context, finding: &mut Finding, stray: &Stray, texel: &[i32], size: &[u32]) {
    let memory = context.findings.locator.memory.find(stray.addresses[0]);
    let purpose = memory.as_ref().map(|memory| &memory.purpose);
    let name = match purpose.and_then(|purpose| Some((purpose.name.as_deref(), purpose.argument?))) {
        Some((Some(name), index)) => format!("`{name}` (argument {index}), "),
        Some((None, index)) => format!("argument {index}, "),
        None => String::new(),
    };
    let texel = texel.iter().map(i32::to_string).collect::<Vec<_>>().join(", ");
    let size = size.iter().map(u32::to_string).collect::<Vec<_>>().join(" x ");
    let (verb, effect) =
        if stray.action == Action::Load { ("read", "reads zero") } else { ("write", "stores nothing") };
    finding.message = format!("{verb} of texel ({texel}), outside {name}an image of {size} texels");
    finding.host_stacks = context.findings.host_stacks(memory.as_deref());
    finding.notes = vec![format!("a card {effect} there; only a sampler gives such coordinates a meaning")];
}
