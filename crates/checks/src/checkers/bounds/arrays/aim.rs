//! What one instruction aims at, as far as its source and the sum of its address show.

use std::cell::OnceCell;
use std::sync::Arc;

use wavetrap_analysis::Terms;
use wavetrap_isa::op::Action;
use wavetrap_machine::At;

use super::layout::{Area, Layout};
use super::source::{MOST_CALLERS, Subscript, arguments, subscript};
use crate::code::Place;
use crate::context::Context;

/// Of one instruction, reached by one chain of calls.
pub struct Aim {
    pub subscript: Option<Subscript>,
    /// The names of the arrays that those calls have as arguments.
    pub passed: Vec<String>,
    sum: OnceCell<Sum>,
}

/// The terms of an address, with those of the callers in place of an argument.
pub struct Sum {
    pub terms: Terms,
    /// Whose frame it starts from, if any: 0 for the function's own, 1 for its caller's.
    level: usize,
}

/// The same for all waves that have come to an instruction by the same calls.
#[inline(always)]
pub fn way_of(calls: &[u64]) -> u64 {
    let latest = calls.iter().rev().take(MOST_CALLERS);
    latest.fold(calls.len() as u64, |way, &back| (way.rotate_left(23) ^ back).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

impl Aim {
    pub fn of(context: &Context, layout: &Arc<Layout>, at: At, action: Action) -> Aim {
        let pc = at.site.pc;
        let calls = at.wave.calls.clone();
        let layout = layout.clone();
        // A function has another layout under each kernel.
        let way = way_of(&calls) ^ Arc::as_ptr(&layout) as u64;
        let (subscript, passed) = context.remember([pc, way], move |context| {
            let passed = arguments(context, pc, &calls).into_iter().filter(|name| layout.has_variable(name));
            (subscript(context, pc, &calls, action, &layout.places), passed.collect())
        });
        Aim { subscript, passed, sum: OnceCell::new() }
    }

    /// This takes a search of the code, so it is asked for only once an access looks wrong.
    pub fn sum(&self, context: &Context, at: At) -> &Sum {
        self.sum.get_or_init(|| {
            let calls = &at.wave.calls;
            let mut terms = context.ask(at.site.pc, Terms::opaque(), |access| {
                access.function.terms_of_address(access.index, is_kernel(access))
            });
            let mut level = 0;
            while let Some(register) = terms.argument.take() {
                level += 1;
                let back = calls.iter().rev().take(MOST_CALLERS).nth(level - 1);
                let call = back.and_then(|back| context.place(back - 4));
                let passed = call.map(|call| call.function.terms_of_argument(call.index, register, is_kernel(&call)));
                terms = terms.plus(passed.unwrap_or_else(Terms::opaque));
            }
            Sum { terms, level }
        })
    }
}

fn is_kernel(place: &Place) -> bool {
    place.program.code.kernels().iter().any(|kernel| kernel.entry_address == place.function.address)
}

impl Sum {
    /// The address that it has where all indices are 0. `None` if the code may choose between several.
    pub fn anchor(&self, layout: &Layout, at: At, offset: i32) -> Option<Anchor> {
        let Terms { constant, is_in_frame, descends, is_indexed, has_select, is_opaque, .. } = self.terms;
        let base = if is_in_frame { layout.frame(at.wave, at.site.pc, self.level)?.1 } else { 0 };
        let address = base + i64::from(constant.wrapping_add(offset));
        (is_indexed && !has_select && !is_opaque).then_some(Anchor { address, descends })
    }

    /// Whether an index of it may be a select between these two, which the compiler has turned into arithmetic. No
    /// true index takes steps of more than half its array.
    pub fn may_choose(&self, one: &Area, other: &Area) -> bool {
        let distance = one.bytes.start.abs_diff(other.bytes.start);
        let half = one.bytes.start.abs_diff(one.bytes.end) / 2;
        let mut weights = self.terms.weights.iter().map(|&weight| u64::from(weight));
        weights.any(|weight| weight == distance || weight.is_power_of_two() && weight > half)
    }
}

/// An address in or near an array, from which indices count.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub address: i64,
    pub descends: bool,
}

impl Anchor {
    /// How far it is inside the array, from the end at which indices start. Outside at that end, it is negative.
    fn depth_in(self, array: &Area) -> i64 {
        if self.descends { array.bytes.end.saturating_sub(self.address) } else { self.address - array.bytes.start }
    }

    /// Less for the likelier array. The constant in `a[i - 1]` is mostly smaller than that in `a[i + 48]`.
    pub fn remoteness(self, array: &Area) -> i64 {
        let depth = self.depth_in(array);
        depth.max(depth.saturating_mul(-4))
    }

    pub fn is_in_first_half(self, array: &Area) -> bool {
        (0..=(array.bytes.end - array.bytes.start) / 2).contains(&self.depth_in(array))
    }
}
