//! Accesses that stay in a launch's memory, and yet miss their tensor: they fall into the gaps of a view, into the rest of
//! its last word, or into another tensor. Likewise those that miss their piece of a pool or of the heap (`pieces`).
//!
//! An access is *approved* for an allocation if a tensor that it is meant for fills all of that. Its addresses then need
//! no look.

mod pieces;

use std::ops::Range;
use std::sync::Arc;

use wavetrap_isa::op::Action;
use wavetrap_machine::{Access, Allocation, AllocationKind, At, Offer, Stray, lanes_of};
use wavetrap_model::Footprint;

use crate::context::Context;
use crate::meanings::Meanings;
use crate::pieces::Pieces;
use crate::policy::Rule;
use crate::runs::{LazyRuns, Run};
use crate::{string_words, tensors};

const REMEMBERED: usize = 256;

/// Of one worker, by a hash: an instruction or a stretch's region, and the allocation that it was last approved for.
#[derive(Default)]
pub struct Approvals(Vec<(u64, u64)>);

impl Approvals {
    #[inline(always)]
    fn has_or(&mut self, place: u64, memory: &Allocation, approves: impl FnOnce() -> bool) -> bool {
        let slot = (place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - REMEMBERED.ilog2())) as usize;
        if self.0.get(slot) == Some(&(place, memory.id)) {
            return true;
        }
        let is_approved = approves();
        if is_approved {
            self.0.resize(REMEMBERED, (0, u64::MAX));
            self.0[slot] = (place, memory.id);
        }
        is_approved
    }
}

pub struct Views {
    context: Arc<Context>,
    /// By tensor.
    footprints: Vec<Footprint>,
    meanings: Meanings,
}

impl Views {
    pub fn of(context: &Arc<Context>) -> Option<Views> {
        let footprints: Vec<_> = context.tensors().iter().map(|tensor| tensor.footprint()).collect();
        let meanings = if footprints.len() > 1 { tensors::meanings(context) } else { Meanings::default() };
        let has_work = !footprints.is_empty() || Pieces::are_in_use(&context.ledger);
        has_work.then(|| Views { context: context.clone(), footprints, meanings })
    }

    #[inline(always)]
    pub fn lie_in(&self, memory: &Allocation) -> bool {
        let may_hold_tensor = memory.purpose.kind == AllocationKind::Device && !self.footprints.is_empty();
        may_hold_tensor || memory.pieces.is_set()
    }

    /// Whether that holds for a tensor that the access at `pc` may be meant for.
    fn any_meant(&self, pc: u64, holds: impl Fn(&Footprint) -> bool) -> bool {
        match self.meanings.at(pc) {
            Some(mut meant) => meant.any(|index| holds(&self.footprints[index])),
            None => self.footprints.iter().any(holds),
        }
    }

    fn approve(&self, pc: u64, memory: &Allocation) -> bool {
        !memory.pieces.is_set()
            && self.any_meant(pc, |tensor| !tensor.has_gaps() && tensor.span == (memory.address..memory.end()))
    }

    #[inline(always)]
    pub fn pass_loads(&self, offer: &Offer, approvals: &mut Approvals, runs: &mut LazyRuns) -> bool {
        let regions = offer.regions_unless(|region, memory| {
            let Some(memory) = memory.filter(|memory| self.lie_in(memory)) else { return true };
            let mut loads = offer.stretch.loads.iter().filter(|load| load.region == region);
            // No instruction has such an address.
            let place = !(offer.stretch.id << 8 | region as u64);
            approvals.has_or(place, memory, || loads.all(|load| self.approve(offer.at(load.position).site.pc, memory)))
        });
        offer.all_loads(regions, |_, at, access| self.cover(at, access, runs.forget()))
    }

    #[inline(always)]
    pub fn pass(&self, at: At, access: &Access, approvals: &mut Approvals, runs: &mut LazyRuns) -> bool {
        let Some(memory) = access.allocation.filter(|memory| self.lie_in(memory)) else { return true };
        approvals.has_or(at.site.pc, memory, || self.approve(at.site.pc, memory)) || self.cover(at, access, runs)
    }

    /// Whether one tensor has all of the access, or no lane misses its piece.
    #[inline(never)]
    fn cover(&self, at: At, access: &Access, runs: &mut LazyRuns) -> bool {
        if let Some(memory) = divided(access) {
            let misses = pieces::misses(&self.context, at, access, memory);
            return misses.lanes == 0 && !misses.is_excused;
        }
        let pc = at.site.pc;
        let around = Run::around(access);
        let has_span = |tensor: &Footprint| !tensor.has_gaps() && tensor.covers(around.start..around.end);
        if self.any_meant(pc, has_span) {
            return true;
        }
        let runs = &runs.of(access).runs;
        self.any_meant(pc, |tensor| runs.iter().all(|run| tensor.covers(run.start..run.end)))
    }

    /// Those that miss their piece, or that miss while no tensor that they may be meant for has this storage.
    pub fn lanes_in_other_storage(&self, context: &Context, at: At, access: &Access) -> u64 {
        if let Some(memory) = divided(access) {
            return pieces::misses(context, at, access, memory).lanes;
        }
        let Some(memory) = access.allocation else { return 0 };
        let is_meant = self.any_meant(at.site.pc, |tensor| memory.contains(tensor.span.start, 1));
        if is_meant { 0 } else { self.stray_of(context, at, access).map_or(0, |stray| stray.lanes) }
    }

    /// The lanes that miss, if any.
    pub fn stray_of(&self, context: &Context, at: At, access: &Access) -> Option<Stray> {
        // A barrier's own word is announced as an access too.
        let is_access = matches!(at.site.op, wavetrap_isa::op::Op::Memory(_));
        access.allocation.filter(|memory| is_access && self.lie_in(memory))?;
        let lanes = match divided(access).map(|memory| pieces::misses(context, at, access, memory)) {
            Some(misses) if misses.is_excused => {
                context.excuse(Rule::EndOfPiece);
                0
            }
            Some(misses) => misses.lanes,
            None => lanes_outside(context, at, access, |bytes| {
                self.any_meant(at.site.pc, |tensor| tensor.covers(bytes.clone()))
            }),
        };
        let Access { space, action, bytes, destination, .. } = *access;
        let addresses = std::array::from_fn(|lane| access.address(lane));
        (lanes != 0).then_some(Stray {
            space,
            action,
            lanes,
            addresses,
            is_scalar: is_scalar(at),
            bytes,
            destination,
            image_miss: None,
        })
    }
}

fn divided<'a>(access: &Access<'a>) -> Option<&'a Allocation> {
    access.allocation.map(Arc::as_ref).filter(|memory| memory.pieces.is_set())
}

fn is_scalar(at: At) -> bool {
    matches!(at.site.op, wavetrap_isa::op::Op::Memory(op) if op.is_scalar())
}

/// The lanes whose bytes `covers` refuses.
fn lanes_outside(context: &Context, at: At, access: &Access, covers: impl Fn(Range<u64>) -> bool) -> u64 {
    let bytes = u64::from(access.bytes);
    let refused = |&lane: &usize| !covers(access.address(lane)..access.address(lane) + bytes);
    let lanes = lanes_of(access.lanes).filter(refused).fold(0, |lanes, lane| lanes | 1 << lane);
    if lanes == 0 || !is_widened(context, at, access) {
        return lanes;
    }
    let has_no_byte =
        |&lane: &usize| !(access.address(lane)..).take(bytes.min(4) as usize).any(|it| covers(it..it + 1));
    lanes_of(lanes).filter(has_no_byte).fold(0, |lanes, lane| lanes | 1 << lane)
}

/// Whether it works on whole words, or on more of them than were asked for, whatever the type of an element is.
fn is_widened(context: &Context, at: At, access: &Access) -> bool {
    let feeds_swap = || context.ask(at.site.pc, false, |load| load.function.feeds_compare_and_swap(load.index));
    is_scalar(at)
        || matches!(access.action, Action::Atomic(..))
        || access.action == Action::Load && (feeds_swap() || string_words::excuses(context, at, access))
}
