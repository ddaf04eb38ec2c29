//! `volatile` accesses to global memory.
//!
//! They have the cache bits of atomics, and programs use them as flags on purpose, so they mostly count as atomic. But
//! they order nothing. Two of them are compared as plain accesses if they cannot be a flag and its reader:
//!
//! - The read is the first half of an update, as in `*p += 1`. That loses updates even if both halves are atomic.
//! - The read covers more than one word, or both are stores, and something more shows that they are not atomics.
//!
//! LLVM waits for a volatile access at once. It may do so after an atomic too, so that alone does not show it.

use wavetrap_analysis::Polling;
use wavetrap_code::Compiler;
use wavetrap_isa::op::{Action, Space};

use super::stamp::{Kind, Stamp};
use super::{Inspector, Visit};
use crate::context::Context;
use crate::runs::is_surely_spread;

/// An access that has all the signs of a volatile one, and does not poll.
#[derive(Clone, Copy)]
pub struct Volatile {
    /// It is a store with a cache bit that only volatile ones get.
    has_own_bit: bool,
    /// Its source file is at hand, and has the word.
    is_in_source: bool,
    /// It is a load whose value goes into a store to the same address.
    is_stored_back: bool,
}

impl Volatile {
    fn of(context: &Context, pc: u64) -> Option<Volatile> {
        const SYSTEM_SCOPE: u8 = 3;
        let place = context.place(pc)?;
        let function = &place.function;
        let step = &function.steps[place.index];
        let instruction = step.instruction?;
        let memory = step.memory().filter(|memory| matches!(memory.space, Space::Global | Space::Flat))?;
        let cache = instruction.addressing.cache;
        let is_load = memory.action == Action::Load;
        let has_own_bit = !is_load && cache.dlc && !cache.slc;
        let has_scope =
            !instruction.target.marks_store_scope() || cache.glc && cache.scc || cache.scope == SYSTEM_SCOPE;
        if !has_scope || !has_own_bit && !function.is_awaited_alone(place.index) {
            return None;
        }
        if is_load && function.polling(&place.program.code, place.index) != Polling::No {
            return None;
        }
        let source = context.location(pc).file.and_then(|file| context.source_as_built(&file));
        let is_in_source = source.is_some_and(|source| source.text.contains("volatile"));
        Some(Volatile { has_own_bit, is_in_source, is_stored_back: is_load && function.is_stored_back(place.index) })
    }
}

impl Inspector {
    /// For an unordered stamp that does not clash with the access, as long as marked accesses count as atomic.
    #[inline(always)]
    pub(super) fn is_volatile_pair(&mut self, visit: &Visit, old: Stamp) -> bool {
        let kinds = [old.kind(), visit.stamp.kind()];
        let is_marked = |kind: Kind| matches!(kind, Kind::MarkedRead | Kind::MarkedWrite);
        let may_be_volatile = |kind: Kind| kind == Kind::MarkedRead || kind.is_store();
        // GCC waits for every access, so there that shows nothing.
        kinds.into_iter().any(is_marked)
            && kinds.into_iter().any(Kind::is_store)
            && kinds.into_iter().all(may_be_volatile)
            && visit.context.compiler != Compiler::Gcc
            && self.compare_volatile(visit, old).unwrap_or(false)
    }

    #[inline(never)]
    fn compare_volatile(&mut self, visit: &Visit, stamp: Stamp) -> Option<bool> {
        let new = self.volatile(visit.context, visit.at.site.pc)?;
        let site = self.makers.of(visit.check, stamp)?.task.site(stamp.site())?;
        let old = self.volatile(visit.context, site.pc)?;
        let is_no_flag = match (stamp.kind().is_read(), visit.stamp.kind().is_read()) {
            (true, _) => site.is_spread,
            (_, true) => is_surely_spread(visit.access),
            _ => true,
        };
        let are_not_atomics = old.has_own_bit || new.has_own_bit || old.is_in_source && new.is_in_source;
        Some(old.is_stored_back || new.is_stored_back || are_not_atomics && (is_no_flag || visit.check.is_strict))
    }

    fn volatile(&mut self, context: &Context, pc: u64) -> Option<Volatile> {
        *self.volatiles.entry(pc).or_insert_with(|| context.remember([pc, 0], move |context| Volatile::of(context, pc)))
    }
}
