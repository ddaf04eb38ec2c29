//! Overruns from one array into the next, in LDS, on the stack or in registers.
//!
//! The debug information says where the variables lie (`layout`), but an address does not say which of them was meant:
//! `b[i - 64]` and `a[i]` are the same code if `b` follows an `a` of 64 elements. `judge` takes four kinds of evidence:
//!
//! 1. The source subscripts an array by name at the instruction's line and column (`source`).
//! 2. It subscripts a pointer, and the code is unoptimised. Then the frame shows where that points.
//! 3. One instruction touches two variables in a work-group, although the sum of its address leaves it no choice (`aim`).
//! 4. Such a sum starts in an array that was passed to the function, and the access lands in one that was not.
//!
//! A tensor copy needs none, since its descriptor says where its tile starts.
//!
//! An instruction's *home* is the variable that it has been seen to touch in a work-group. The guard passes all that stays
//! there. Homes are kept for each work-group, so that a verdict does not depend on which others its worker has run.

mod aim;
mod described;
mod judge;
mod layout;
mod lines;
mod reach;
mod registers;
mod source;
mod subscripts;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_machine::{Access, At, Offer, Region, lanes_of};

use aim::{Aim, way_of};
use judge::{Home, Judge, Verdict};
use layout::Layout;
use reach::Reach;
pub use registers::RegisterArrays;

use crate::context::Context;
use crate::overruns::Overrun;
use crate::seen_loads::{Loads, SeenLoads};

pub struct Arrays(Arc<Layout>);

/// Of one worker, by site and way of calls.
#[derive(Default)]
pub struct Aims(FxHashMap<(usize, u64), Aim>);

/// Of one work-group's slot.
#[derive(Default)]
pub struct Homes {
    /// The work-group that they are of.
    group: u64,
    /// By site, part and way of calls.
    homes: FxHashMap<(usize, usize, u64), Home>,
    passed: SeenLoads,
}

impl Arrays {
    pub fn of(context: &Context) -> Option<Arrays> {
        Layout::of(context).map(Arrays)
    }

    /// The guard for planned loads. `scattered` has a bit for each region whose offsets differ from one offer to the next.
    #[inline(always)]
    pub fn pass_loads(
        &self,
        context: &Context,
        offer: &Offer,
        scattered: u32,
        aims: &mut Aims,
        own: &mut Homes,
    ) -> bool {
        let epoch = offer.group.index ^ way_of(&offer.wave.calls);
        let is_known = |region: usize| {
            offer.regions[region].entry != Region::LDS || own.passed.has(Loads::of(offer, region, epoch))
        };
        let regions = if self.0.lds.is_empty() { 0 } else { offer.regions_unless(|region, _| is_known(region)) };
        let passes = offer.all_loads(regions, |_, at, access| self.passes(context, at, access, aims, own));
        for region in lanes_of(if passes { regions & !scattered } else { 0 }.into()) {
            own.passed.add(Loads::of(offer, region, epoch));
        }
        passes
    }

    #[inline(always)]
    pub fn passes(&self, context: &Context, at: At, access: &Access, aims: &mut Aims, own: &mut Homes) -> bool {
        Reach::of(&self.0, at, access).is_none_or(|reach| own.follow(context, reach, aims, false).is_none())
    }

    /// For an access that has not passed.
    pub fn overrun(
        &self,
        context: &Context,
        at: At,
        access: &Access,
        aims: &mut Aims,
        own: &mut Homes,
    ) -> Option<Overrun> {
        own.follow(context, Reach::of(&self.0, at, access)?, aims, true).map(|overrun| *overrun)
    }
}

impl Homes {
    /// An overrun moves the home only if the answer `is_final`, so that asking again gives it again.
    #[inline(never)]
    fn follow(&mut self, context: &Context, reach: Reach, aims: &mut Aims, is_final: bool) -> Option<Box<Overrun>> {
        let Reach { at, access, .. } = reach;
        if std::mem::replace(&mut self.group, at.group.index) != at.group.index {
            self.homes.clear();
        }
        let way = way_of(&at.wave.calls);
        let key = (at.site.id, reach.part(), way);
        let home = self.homes.get(&key);
        if home.is_some_and(|home| reach.is_surely_within(&home.bytes)) {
            return None;
        }
        let aim = aims.0.entry((at.site.id, way)).or_insert_with(|| Aim::of(context, reach.layout, at, access.action));
        let (bytes, overrun) = match (Judge { context, reach, aim }).verdict(home) {
            Verdict::Passes => return None,
            Verdict::Leaves(overrun, _) if !is_final => return Some(overrun),
            Verdict::Leaves(overrun, bytes) => (bytes, Some(overrun)),
            Verdict::Within(bytes) => (bytes, None),
        };
        let address = reach.start(access.lanes.trailing_zeros() as usize).clamp(bytes.start, bytes.end - 1);
        self.homes.insert(key, Home { bytes, wave: at.wave.id.index, address });
        overrun
    }
}
