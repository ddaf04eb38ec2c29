//! One rule, and how it applies to two instructions.

use super::cover::{Cover, Elapsed};
use super::issue::{File, How, Issue, Span, usage_bits};
use super::kind::Kind;
use crate::Target;
use crate::op::Register;

/// Who says that a rule must be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// AMD's manual of the instruction set.
    Manual,
    /// The manual too, but only for a chip that repeats accesses after a page fault, as it does with XNACK.
    Replay,
    /// The manual is silent, and compilers keep it. Most such rules work round a fault of the hardware.
    Erratum,
    /// LLVM keeps it, although the manual asks for less.
    Caution,
}

/// Which instructions can be the first of a rule, or the second, and with which of their registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    kinds: Kind,
    excepted: Kind,
    /// Empty if no register is needed.
    how: How,
    file: File,
    /// The [`usage_bits`] of those two.
    usage: u64,
}

/// An instruction of any of these kinds.
pub(super) const fn any(kinds: &[Kind]) -> Side {
    let kinds = match kinds {
        [] => Kind::empty(),
        [first, rest @ ..] => first.union(any(rest).kinds),
    };
    Side { kinds, excepted: Kind::empty(), how: How::empty(), file: File::empty(), usage: 0 }
}

impl Side {
    pub const fn except(self, kinds: &[Kind]) -> Side {
        Side { excepted: any(kinds).kinds, ..self }
    }

    pub const fn using(self, how: How, file: File) -> Side {
        Side { how, file, usage: usage_bits(how, file), ..self }
    }

    pub const fn writing(self, file: File) -> Side {
        self.using(How::WRITES, file)
    }

    pub const fn reading(self, file: File) -> Side {
        self.using(How::READS, file)
    }

    #[inline]
    fn fits(&self, issue: &Issue) -> bool {
        issue.is(self.kinds) && !issue.is(self.excepted) && (self.how.is_empty() || issue.usage & self.usage != 0)
    }

    fn spans<'a>(&self, issue: &'a Issue) -> impl Iterator<Item = &'a Span> {
        issue.spans(self.how, self.file)
    }
}

/// The two instructions of a rule, when they have been found.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub first: &'a Issue,
    pub second: &'a Issue,
    /// The second uses exactly the registers that the first does, and not only some of them.
    pub is_exact: bool,
}

#[derive(Debug)]
pub struct Rule {
    /// It follows "too soon after", as in "a vector instruction has written it".
    pub reason: &'static str,
    pub basis: Basis,
    pub(super) first: Side,
    pub(super) second: Side,
    pub(super) cover: Cover,
    /// How much of its cover a pair needs, which may be none.
    pub(super) needs: fn(Pair) -> u8,
}

/// A second instruction that comes too soon.
#[derive(Clone, Copy, Debug)]
pub struct Hazard {
    pub rule: &'static Rule,
    /// That of the rule, unless a stall makes up for what is lacking.
    pub basis: Basis,
    /// The first one that they share, and whether the second writes it.
    pub register: Option<(Register, bool)>,
    needed: u8,
    elapsed: u8,
}

impl Rule {
    #[inline]
    pub fn begins_with(&self, first: &Issue) -> bool {
        self.first.fits(first)
    }

    #[inline]
    pub fn ends_with(&self, second: &Issue) -> bool {
        self.second.fits(second)
    }

    /// `elapsed` is what has come between the two.
    #[inline]
    pub fn hazard(&'static self, first: &Issue, elapsed: Elapsed, second: &Issue) -> Option<Hazard> {
        if !self.ends_with(second) {
            return None;
        }
        let hazard = |register, is_exact| {
            let needed = (self.needs)(Pair { first, second, is_exact });
            let basis = if elapsed.with_stalls(second) < needed { self.basis } else { Basis::Caution };
            (elapsed.count < needed).then_some(Hazard { rule: self, basis, register, needed, elapsed: elapsed.count })
        };
        if self.first.how.is_empty() || self.second.how.is_empty() {
            return hazard(None, false);
        }
        self.first.spans(first).find_map(|own| {
            self.second.spans(second).find_map(|other| {
                let register = (own.first_shared(other)?, other.how.contains(How::WRITES));
                hazard(Some(register), own.start == other.start && own.end == other.end)
            })
        })
    }

    /// `None` if nothing after `next` can come too soon.
    #[inline]
    pub fn after(&self, first: &Issue, elapsed: Elapsed, next: &Issue) -> Option<Elapsed> {
        // The next product of a chain waits for the first, and the scalar unit for a register that it overwrites.
        let are_alike = first.is(Kind::MFMA) && next.is(Kind::MFMA) || first.is(Kind::VALU) && next.is(Kind::SALU);
        let is_taken_over = are_alike
            && first.written().zip(next.written()).is_some_and(|(own, other)| own.first_shared(other).is_some());
        self.cover.after(first, elapsed, next).filter(|_| !is_taken_over)
    }
}

impl Hazard {
    /// How many there must be between the two instructions, and how many there are, if the rule counts them.
    pub fn wait_states(&self) -> Option<(u8, u8)> {
        matches!(self.rule.cover, Cover::WaitStates(_) | Cover::FloatAtomic).then_some((self.needed, self.elapsed))
    }

    /// How many more there must be.
    pub fn lacking(&self) -> u8 {
        let is_counted = self.wait_states().is_some() || self.rule.cover == Cover::VectorInstructions;
        if is_counted { self.needed - self.elapsed } else { 1 }
    }

    /// What to put before the second instruction.
    pub fn remedy(&self, target: Target) -> String {
        self.rule.cover.remedy(self.lacking(), target.has_split_counters())
    }
}
