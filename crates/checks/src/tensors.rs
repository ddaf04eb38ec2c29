//! Which tensor an access is meant for, in a launch from Python.

use std::sync::OnceLock;

use wavetrap_model::Tensor;

use crate::context::Context;
use crate::meanings::Meanings;

/// An address that follows from no argument is put down to a tensor within this distance, or within that tensor's size.
const NEAR: u64 = 4096;
/// A number among the arguments is taken for a possible pointer from this value on.
const LOWEST_POINTER: u64 = 1 << 16;

/// Its targets are the dispatch's tensors.
pub fn meanings(context: &Context) -> Meanings {
    let has_tables = context.dispatch.tensors.as_ref().is_some_and(|tensors| tensors.has_pointer_tables);
    let points_to = |tensor: &Tensor, argument: usize, _| tensor.argument == Some(argument as u32);
    Meanings::new(context, context.tensors(), points_to, |value| has_tables && value >= LOWEST_POINTER)
}

/// The tensor that an access at `pc` has missed, if it went to `address`.
pub fn meant(context: &Context, pc: u64, address: u64) -> Option<&Tensor> {
    context.dispatch.tensors.as_ref()?;
    let tensors = context.tensors();
    let distance = |tensor: &&Tensor| {
        let span = tensor.span();
        span.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(span.end))
    };
    let meanings = context.extras.get_or_default::<OnceLock<Meanings>>().get_or_init(|| meanings(context));
    if let Some(meant) = meanings.at(pc) {
        return meant.map(|index| &tensors[index]).min_by_key(distance);
    }
    let nearest = tensors.iter().min_by_key(distance)?;
    let span = nearest.span();
    (distance(&nearest) <= NEAR.max(span.end - span.start)).then_some(nearest)
}
