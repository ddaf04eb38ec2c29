//! The violations of one port: the first of each rule in full, and a count of the rest.

use std::collections::BTreeMap;

use super::super::timeline::Cycle;
use crate::axi::{Channel, Field, Role};
use crate::rules::{Check, Rule};

pub(super) struct Entry {
    pub cycle: Cycle,
    pub count: u64,
    pub detail: String,
}

#[derive(Default)]
pub(super) struct Log {
    pub entries: BTreeMap<Rule, Entry>,
    /// The length and the start of the longest wait that passed the default limit and then ended.
    pub forgiven: BTreeMap<Rule, (u64, Cycle)>,
    /// Requests may have been made before the recording began, so responses and beats cannot be matched with them.
    pub is_blind: bool,
}

impl Log {
    #[cold]
    pub fn add(&mut self, cycle: Cycle, channel: Channel, check: Check, detail: impl FnOnce() -> String) {
        use Check::{BeatCount, ExOkay, ExclusivePair, ResponseBeforeData, Strobe, Unrequested};
        if self.is_blind
            && matches!(check, BeatCount | ExOkay | ExclusivePair | ResponseBeforeData | Strobe | Unrequested)
        {
            return;
        }
        let entry = self.entries.entry(Rule { channel, check });
        entry.or_insert_with(|| Entry { cycle, count: 0, detail: detail() }).count += 1;
    }

    /// Takes back the latest timeout.
    #[cold]
    pub fn forgive(&mut self, start: Cycle, channel: Channel, check: Check, waited: u64) {
        let rule = Rule { channel, check };
        self.entries.entry(rule).and_modify(|entry| entry.count -= 1);
        self.entries.retain(|_, entry| entry.count > 0);
        let longest = self.forgiven.entry(rule).or_default();
        *longest = (waited, start).max(*longest);
    }
}

/// The signals that show a violation of `rule`.
pub(super) fn evidence(rule: Rule) -> Vec<Role> {
    use Channel::{Ar, Aw, B, R, W};
    use Field::*;
    let (own, others): (&[Field], &[Role]) = match (rule.check, rule.channel) {
        (Check::Stable(ref field) | Check::Unknown(ref field), _) if !field.is_handshake() => {
            return [Valid, Ready, *field].map(|field| Role(rule.channel, field)).into();
        }
        (Check::ReservedCache | Check::NarrowCache, _) => (&[Len, Cache], &[]),
        (Check::BeatCount, W) => (&[Last], &[Role(Aw, Len)]),
        (Check::BeatCount, _) => (&[Id, Last], &[]),
        (Check::Strobe, _) => (&[Strb], &[Role(Aw, Addr), Role(Aw, Size)]),
        (Check::KeepStrobe, _) => (&[Keep, Strb], &[]),
        (Check::ResponseBeforeData | Check::ValidWait, B) => (&[], &[Role(W, Valid), Role(W, Ready), Role(W, Last)]),
        (Check::Unrequested, B) => (&[Id], &[Role(Aw, Valid), Role(Aw, Ready), Role(Aw, Id)]),
        (Check::Unrequested, R) => (&[Id], &[Role(Ar, Valid), Role(Ar, Ready), Role(Ar, Id)]),
        (Check::ExOkay | Check::LiteExOkay, _) => (&[Id, Resp], &[]),
        (
            Check::ValidAfterReset | Check::ReadyAfterReset | Check::ResetWidth | Check::Stable(_) | Check::Unknown(_),
            _,
        ) => (&[], &[]),
        (Check::ReadyWait | Check::ValidWait, _) => (&[Addr], &[]),
        (_, Aw | Ar) => (&[Addr, Len, Size, Burst], &[]),
        _ => (&[], &[]),
    };
    [Valid, Ready].iter().chain(own).map(|&field| Role(rule.channel, field)).chain(others.iter().copied()).collect()
}
