//! When an instruction uses a load's register too early. Running waves and the search of all paths share these rules.

use wavetrap_isa::Target;
use wavetrap_isa::op::{Counter, Effects, Use};
use wavetrap_model::{Finding, Location, Related};

use crate::registers;

/// The scalar registers from here on are M0, NULL, EXEC and SCC.
const NEVER_LOADED: usize = 124;

/// A set of registers that may have false members: one word for the scalar ones, and three for the vector ones.
#[derive(Clone, Copy, Default)]
pub struct Filter([u64; 4]);

impl Filter {
    pub(super) fn of<'a>(uses: impl IntoIterator<Item = &'a Use>) -> Filter {
        let mut filter = Filter::default();
        for number in uses.into_iter().flat_map(registers::numbers) {
            let (word, bit) = match number {
                _ if registers::is_vector(number) => (1 + number / 64 % 3, number % 64),
                // EXEC, which nearly every instruction reads, must not share a bit with a register that gets loaded.
                NEVER_LOADED.. => (0, 63),
                _ => (0, number % 63),
            };
            filter.0[word] |= 1 << bit;
        }
        filter
    }

    #[inline(always)]
    pub(super) fn meets(&self, other: &Filter) -> bool {
        let own = &self.0;
        let other = &other.0;
        own[0] & other[0] | own[1] & other[1] | own[2] & other[2] | own[3] & other[3] != 0
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, other: &Filter) {
        for word in 0..4 {
            self.0[word] &= !other.0[word];
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, other: &Filter) {
        for word in 0..4 {
            self.0[word] |= other.0[word];
        }
    }
}

#[derive(Clone, Copy)]
pub struct EarlyUse {
    pub(super) register: usize,
    pub(super) is_read: bool,
    /// The load is the scalar unit's.
    pub(super) is_scalar: bool,
}

impl EarlyUse {
    /// For a finding at the use. `waits` are those that it lacks.
    pub fn describe(self, finding: &mut Finding, waits: &[String], load: Location) {
        let name = registers::name(self.register);
        let verb = if self.is_read { "read" } else { "overwritten" };
        finding.message = format!("{name} is {verb} while its load is in flight: {} is missing", waits.join(" with "));
        finding.related =
            vec![Related { message: format!("{name} is loaded here"), location: load, ..Related::default() }];
        let note = "scalar loads return in any order, so only a count of 0 shows that one has landed";
        finding.notes = self.is_scalar.then(|| note.into()).into_iter().collect();
    }
}

/// The first register that a load writes and `usage` names too.
pub(super) fn shared_register(destination: &Use, usage: &Use) -> Option<usize> {
    let used = registers::numbers(usage);
    let loaded = registers::numbers(destination);
    let first = used.start.max(loaded.start);
    (first < used.end.min(loaded.end) && usage.bits & destination.bits != 0).then_some(first)
}

/// Of an instruction with these effects, which is about to join `queues`, and a load that the `missing` counters still count.
pub(super) fn first_clash(
    destination: &Use,
    missing: impl Iterator<Item = Counter> + Clone,
    effects: &Effects,
    queues: u8,
    target: Target,
) -> Option<EarlyUse> {
    let reads = effects.reads.iter().map(|usage| (usage, true));
    let mut uses = reads.chain(effects.writes.iter().map(|usage| (usage, false)));
    uses.find_map(|(usage, is_read)| {
        let register = shared_register(destination, usage)?;
        let is_overwritten_later = |counter| !is_read && lands_in_order(queues, counter, target);
        let is_scalar = missing.clone().any(|counter| counter == Counter::Scalar);
        (!missing.clone().all(is_overwritten_later)).then_some(EarlyUse { register, is_read, is_scalar })
    })
}

/// Whether a load that joins `queues` writes its register after the earlier loads that `counter` counts.
fn lands_in_order(queues: u8, counter: Counter, target: Target) -> bool {
    let is_ordered = match counter {
        Counter::Scalar => false,
        // gfx12 counts its loads in order, but may write their registers in any.
        Counter::VectorLoad => target.writes_loads_in_order(),
        _ => true,
    };
    is_ordered && queues >> counter as u8 & 1 != 0
}
