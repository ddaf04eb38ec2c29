//! Decides whether an access has left its array, by the four kinds of evidence that the parent module lists.

use std::ops::Range;
use std::sync::Arc;

use wavetrap_code::variables::{Named, Placed, Space};
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Transfer};
use wavetrap_machine::{PRIVATE_APERTURE, SHARED_APERTURE, lanes_of};

use super::aim::{Aim, Anchor};
use super::layout::Area;
use super::lines::Ownership;
use super::reach::Reach;
use super::source::has_pointer_to;
use crate::context::Context;
use crate::overruns::Overrun;
use crate::policy::Rule;

const ANYWHERE: Range<i64> = i64::MIN..i64::MAX;

pub enum Verdict {
    /// It is right, and so is any later access of the instruction within these bytes.
    Within(Range<i64>),
    /// Nothing shows that it is wrong, but later ones need another look.
    Passes,
    /// With the bytes of the array that was meant.
    Leaves(Box<Overrun>, Range<i64>),
}

/// The first access of an instruction in a work-group.
#[derive(Clone)]
pub struct Home {
    pub bytes: Range<i64>,
    /// The wave in the work-group, and the address of its first lane.
    pub wave: u32,
    pub address: i64,
}

pub struct Judge<'a> {
    pub context: &'a Context,
    pub reach: Reach<'a>,
    pub aim: &'a Aim,
}

impl Judge<'_> {
    pub fn verdict(&self, home: Option<&Home>) -> Verdict {
        if self.reach.op.transfer == Transfer::Tensor {
            return self.by_descriptor().unwrap_or(Verdict::Passes);
        }
        let by_source = self.by_name().or_else(|| self.by_pointer()).or_else(|| self.by_arguments());
        by_source.unwrap_or_else(|| self.by_sum(home))
    }

    fn own_frame(&self) -> Option<i64> {
        let Reach { layout, at, .. } = self.reach;
        Some(layout.frame(at.wave, at.site.pc, 0)?.1)
    }

    fn named_array(&self) -> Option<Area<'_>> {
        match (&self.aim.subscript.as_ref()?.named, self.reach.is_on_stack()) {
            (Named::InLds(array), false) => Some(Area::of(array, 0)),
            (Named::InFrame(array), true) => Some(Area::of(array, self.own_frame()?)),
            _ => None,
        }
    }

    fn anchor(&self) -> Option<Anchor> {
        let Reach { layout, at, op, .. } = self.reach;
        self.aim.sum(self.context, at).anchor(layout, at, op.offsets(&at.site.instruction)[self.reach.part()])
    }

    fn leaves(&self, array: &Area, address: i64, lanes: u64) -> Option<Verdict> {
        Some(Verdict::Leaves(self.reach.overrun(array, address, lanes)?.into(), array.bytes.clone()))
    }

    /// A tile belongs in the array in which it starts.
    fn by_descriptor(&self) -> Option<Verdict> {
        let at = self.reach.at;
        let Operand::Scalar { first, .. } = at.site.instruction.src[0].part(1) else { return None };
        let array = Some(self.reach.area_at(at.wave.scalar(first).into())).filter(|area| area.variable.is_some())?;
        let lanes = Some(self.reach.lanes_leaving(&array.bytes)).filter(|&lanes| lanes != 0)?;
        self.leaves(&array, self.reach.first_miss(&array, lanes), lanes)
    }

    /// An instruction with two addresses has the line of only one.
    fn by_name(&self) -> Option<Verdict> {
        let Reach { at, op, .. } = self.reach;
        let array = self.named_array().filter(|_| op.parts() == 1)?;
        let mut lanes = self.reach.lanes_leaving(&array.bytes);
        if lanes == 0 {
            return Some(Verdict::Within(array.bytes));
        }
        let terms = &self.aim.sum(self.context, at).terms;
        if !terms.is_indexed {
            // Accesses to neighbours at fixed places may have been merged into a wide one.
            lanes = self.reach.lanes_where(|own| own.end <= array.bytes.start || own.start >= array.bytes.end);
        }
        let address = self.reach.first_miss(&array, Some(lanes).filter(|&lanes| lanes != 0)?);
        // A spill has the line of the code that it serves, and a fixed place outside all variables.
        let may_be_spill =
            self.reach.is_on_stack() && !terms.is_indexed && self.reach.area_at(address).variable.is_none();
        let may_be_moved = self.aim.subscript.as_ref()?.is_optimised && !matches!(op.action, Action::Atomic(..));
        let is_line_its_own = || match self.context.ask(at.site.pc, Ownership::Doubtful, Ownership::of) {
            Ownership::Sure => !terms.has_select,
            Ownership::Possible => self.anchor().is_some_and(|anchor| anchor.is_in_first_half(&array)),
            Ownership::Doubtful => false,
        };
        if may_be_spill || may_be_moved && !is_line_its_own() {
            return None;
        }
        self.leaves(&array, address, lanes)
    }

    /// Unoptimised code keeps each pointer in its frame.
    fn by_pointer(&self) -> Option<Verdict> {
        let subscript = self.aim.subscript.as_ref().filter(|subscript| !subscript.is_optimised)?;
        let Named::Pointer(offset, space) = subscript.named else { return None };
        let slot = self.own_frame()? as u64 + offset;
        let pointers: Vec<_> =
            lanes_of(self.reach.access.lanes).map(|lane| self.pointer(slot, space, lane)).collect::<Option<_>>()?;
        let anchor = Anchor { address: *pointers.iter().min()?, descends: false };
        let array = self.reach.area_at(anchor.address);
        let lanes = self.reach.lanes_leaving(&array.bytes);
        if lanes == 0 || !pointers.iter().all(|pointer| array.bytes.contains(pointer)) {
            return Some(Verdict::Passes);
        }
        let address = self.reach.first_miss(&array, lanes);
        let hit = self.reach.area_at(address);
        let may_point_to_end = hit.bytes.end == anchor.address && hit.variable.is_some();
        let may_count_from_one = anchor.remoteness(&hit) < anchor.remoteness(&array) && hit.variable.is_some();
        // The load of the pointer itself, and spills, have this line too.
        let may_be_fixed = self.reach.is_on_stack() && (hit.variable.is_none() || hit.bytes.contains(&(slot as i64)));
        let is_fixed = may_be_fixed && !self.aim.sum(self.context, self.reach.at).terms.is_indexed;
        let is_in_doubt = may_point_to_end || may_count_from_one || is_fixed;
        Some(self.leaves(&array, address, lanes).filter(|_| !is_in_doubt).unwrap_or(Verdict::Passes))
    }

    /// What one lane has at this offset of its stack, if that points into the memory of the access.
    fn pointer(&self, slot: u64, space: Space, lane: usize) -> Option<i64> {
        let wave = self.reach.at.wave;
        let stack = wave.scratch.as_ref()?;
        let word = |offset: u64| {
            let mut bytes = [0; 4];
            stack.read(stack.address + offset * wave.lanes() as u64 + 4 * lane as u64, &mut bytes)?;
            Some(u32::from_le_bytes(bytes))
        };
        let (own, aperture) =
            if self.reach.is_on_stack() { (Space::Private, PRIVATE_APERTURE) } else { (Space::Local, SHARED_APERTURE) };
        let is_here = space == own || space == Space::Global && u64::from(word(slot + 4)?) << 32 == aperture;
        word(slot).filter(|_| is_here).map(i64::from)
    }

    /// The copies of an unrolled loop may each stay in one array, so that only the call shows which is wrong.
    fn by_arguments(&self) -> Option<Verdict> {
        let Reach { at, access, .. } = self.reach;
        let is_passed = |area: &Area| area.variable.is_some_and(|variable| self.aim.passed.contains(&variable.name));
        let address = self.reach.start(access.lanes.trailing_zeros() as usize);
        let hit = self.reach.area_at(address);
        if self.aim.passed.is_empty() || is_passed(&hit) || self.named_array().is_some() {
            return None;
        }
        let anchor = self.anchor()?;
        let array = self.reach.area_at(anchor.address - i64::from(anchor.descends));
        let name = &hit.variable?.name;
        let is_meant = is_passed(&array) && anchor.is_in_first_half(&array) && self.is_one_array_meant(&array, &hit);
        if !is_meant || has_pointer_to(self.context, at.site.pc, &at.wave.calls, name, false) {
            return None;
        }
        self.leaves(&array, address, self.reach.lanes_leaving(&array.bytes))
    }

    fn by_sum(&self, home: Option<&Home>) -> Verdict {
        let reach = &self.reach;
        let first = home.map_or(reach.start(reach.access.lanes.trailing_zeros() as usize), |home| home.address);
        let mut areas = vec![reach.area_at(first)];
        let mut rest = reach.lanes_leaving(&areas[0].bytes);
        if rest == 0 {
            return Verdict::Within(areas.swap_remove(0).bytes);
        }
        let Some(anchor) = self.anchor() else { return Verdict::Within(ANYWHERE) };
        while let Some(lane) = lanes_of(rest).next() {
            let area = reach.area_at(reach.start(lane));
            rest &= reach.lanes_leaving(&area.bytes) & !(1 << lane);
            areas.push(area);
        }
        let named = self.named_array().map(|array| array.bytes.start);
        let rank = |area: &&Area| (Some(area.bytes.start) != named, anchor.remoteness(area));
        let Some(array) = areas.iter().min_by_key(rank) else { return Verdict::Passes };
        let lanes = reach.lanes_leaving(&array.bytes);
        // It may be the first access that was wrong. Of a read of LDS, it is no longer known whether its value mattered.
        let can_blame =
            |home: &&Home| home.wave == reach.at.wave.id.index && (reach.is_on_stack() || reach.access.writes());
        let address = match home.filter(can_blame) {
            _ if lanes == reach.access.lanes && home.is_none() => return Verdict::Passes,
            _ if lanes != 0 => reach.first_miss(array, lanes),
            Some(home) => home.address,
            None => return Verdict::Within(array.bytes.clone()),
        };
        let verdict =
            self.is_one_array_meant(array, &reach.area_at(address)).then(|| self.leaves(array, address, lanes));
        verdict.flatten().unwrap_or(Verdict::Within(ANYWHERE))
    }

    /// For an instruction that has touched both, and whose sum has no choice in it.
    fn is_one_array_meant(&self, array: &Area, hit: &Area) -> bool {
        let at = self.reach.at;
        // A temporary that shares the array's slot may be the longer one.
        if self.reach.is_on_stack() && hit.variable.is_none() || self.aim.sum(self.context, at).may_choose(array, hit) {
            return false;
        }
        // An instruction that stands for several accesses has no column.
        let program = &self.context.dispatch.kernel.program;
        let source = program.code.debug_info().line_at(at.site.pc - program.base);
        if source.is_none_or(|source| source.column == 0 && self.reach.op.parts() == 1) {
            return false;
        }
        // Both sides of `i < 64 ? a + i : b + i - 64` are the same sum if `b` follows `a`.
        let has_pointer = |hit: &Arc<Placed>| has_pointer_to(self.context, at.site.pc, &at.wave.calls, &hit.name, true);
        let may_be_joined = self.named_array().is_none() && hit.variable.is_some_and(has_pointer);
        if may_be_joined {
            self.context.excuse(Rule::JoinedArrays);
        }
        !may_be_joined
    }
}
