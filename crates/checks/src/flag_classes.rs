//! Which releases something is ordered after. The race check's `handover` explains the terms.
//!
//! Flags are told apart by 32 classes of addresses. Two flags of one class can hide a race, and never make one up.

use std::sync::Arc;

use wavetrap_machine::Allocation;

use crate::runs::{Run, words_of};

pub const CLASSES: usize = 32;

/// A bit for each class of flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u32);

impl Flags {
    pub const NONE: Flags = Flags(0);
    pub const ALL: Flags = Flags(!0);

    /// Neighbouring words, and the first words of neighbouring buffers, are of different classes.
    #[inline]
    pub fn at(allocation: &Allocation, address: u64) -> Flags {
        let word = (address - allocation.address) / 4;
        let mixed = word + word / 32 + word / 1024 + 13 * allocation.id;
        Flags::of_class(mixed)
    }

    #[inline]
    pub const fn of_class(number: u64) -> Flags {
        Flags(1 << (number % CLASSES as u64))
    }

    #[inline]
    pub fn in_runs(allocation: &Allocation, runs: &[Run]) -> Flags {
        const MOST_TOLD_APART: u64 = 16;
        if runs.len() > 4 || runs.iter().map(|run| run.end - run.start).sum::<u64>() > MOST_TOLD_APART {
            return Flags::ALL;
        }
        words_of(runs).fold(Flags::NONE, |flags, word| flags.with(Flags::at(allocation, word.max(allocation.address))))
    }

    pub fn with(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }

    pub fn includes(self, other: Flags) -> bool {
        other.0 & !self.0 == 0
    }

    pub fn classes(self) -> impl Iterator<Item = usize> {
        wavetrap_machine::lanes_of(self.0.into())
    }
}

/// For each class of flags, the serial number up to which a wave is ordered after its releases.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seen(Option<Arc<[u64; CLASSES]>>);

impl Seen {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    pub fn is_same(&self, other: &Seen) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    #[inline(always)]
    pub fn join(&mut self, other: &Seen) {
        match (&mut self.0, &other.0) {
            (_, None) => {}
            (Some(own), Some(more)) if Arc::ptr_eq(own, more) || is_within(more, own) => {}
            (Some(own), Some(more)) if !is_within(own, more) => {
                Arc::make_mut(own).iter_mut().zip(more.iter()).for_each(|(own, &more)| *own = more.max(*own));
            }
            _ => *self = other.clone(),
        }
    }

    pub fn raise(&mut self, flags: Flags, serial: u64) {
        if self.0.as_ref().is_none_or(|own| flags.classes().any(|class| own[class] < serial)) {
            let own = Arc::make_mut(self.0.get_or_insert_default());
            flags.classes().for_each(|class| own[class] = own[class].max(serial));
        }
    }

    /// Whether it has the release with this serial number, on these flags.
    pub fn includes(&self, flags: Flags, serial: u64) -> bool {
        self.0.as_ref().is_some_and(|own| flags.classes().any(|class| own[class] >= serial))
    }
}

fn is_within(one: &[u64; CLASSES], other: &[u64; CLASSES]) -> bool {
    one.iter().zip(other).all(|(one, other)| one <= other)
}
