//! Which clock and reset a port belongs to.
//!
//! Names come first: a clock that shares words with the port, then the nearest scope, then the plainest name. Where
//! names leave a choice, the clock is the one that the port's handshakes keep time with.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::super::wire::{self, Sampler, Signals, Wire};
use super::Found;
use super::catalog::Entry;
use super::groups::Group;
use super::names::{self, DIRECTIONS};
use super::shortlist::Shortlist;

const MAX_CANDIDATES: usize = 8;
/// How many changes of a handshake signal are compared with a clock.
const SAMPLED_CHANGES: usize = 200;
/// By how much a clock must fit better than one with a better name.
const CLEARLY_BETTER: f64 = 0.15;

/// A clock or a reset.
#[derive(Clone, Debug)]
pub(in super::super) struct Control {
    pub wire: Wire,
    /// The level that a clock's active edge goes to, or at which a reset is asserted.
    pub level: u128,
    /// The user gave the level, so it is not second-guessed.
    pub is_given: bool,
    words: Vec<String>,
}

impl Control {
    pub(super) fn new(wire: Wire, level: u128, is_given: bool) -> Control {
        Control { wire, level, is_given, words: Vec::new() }
    }
}

/// The clocks, or the resets, of a trace.
pub(super) struct Controls<'a> {
    /// Each with its scopes. The outermost come first, and among those the plainest names.
    all: Vec<(&'a [String], Control)>,
    in_scope: HashMap<&'a [String], Shortlist>,
    below_scope: HashMap<&'a [String], Shortlist>,
}

impl<'a> Controls<'a> {
    pub fn new(entries: &'a [Entry], describe: impl Fn(&str) -> Option<(Vec<String>, u128)>) -> Self {
        let mut all = Vec::new();
        for entry in entries.iter().filter(|entry| entry.wire.width() == 1) {
            let Some((name, scopes)) = entry.path.split_last() else { continue };
            let Some((words, level)) = describe(name) else { continue };
            all.push((scopes, Control { words, ..Control::new(entry.wire.clone(), level, false) }));
        }
        all.sort_by_cached_key(|(scopes, control)| {
            (scopes.len(), affinity(&[], &control.words), control.wire.name.clone())
        });
        let mut in_scope: HashMap<_, Shortlist> = HashMap::new();
        let mut below_scope: HashMap<_, Shortlist> = HashMap::new();
        for (number, &(scopes, ref control)) in all.iter().enumerate() {
            in_scope.entry(scopes).or_default().add(number, &control.words, &control.wire);
            for depth in 0..=scopes.len() {
                below_scope.entry(&scopes[..depth]).or_default().add(number, &control.words, &control.wire);
            }
        }
        Controls { all, in_scope, below_scope }
    }

    /// Whether the scope has an `i_clk` and no `o_clk`, so that `i` and `o` are directions and not names of ports.
    pub fn marks_directions(&self, scopes: &[String]) -> bool {
        self.in_scope.get(scopes).is_some_and(|list| list.has_word("i") && !list.has_word("o"))
    }

    /// The candidates for a port, the best first.
    pub fn near(&self, group: &Group) -> Vec<Control> {
        let scopes = group.scopes();
        let port = port_words(group);
        let around = |lists: &HashMap<&[String], Shortlist>| -> BTreeSet<usize> {
            let lists = (0..=scopes.len()).filter_map(|depth| lists.get(&scopes[..depth]));
            lists.flat_map(|list| list.for_port(&port)).collect()
        };
        let mut numbers = around(&self.in_scope);
        if numbers.is_empty() {
            numbers = around(&self.below_scope);
        }
        let apart = |other: &[String]| other.len() + scopes.len() - 2 * shared_depth(scopes, other);
        let controls = numbers.into_iter().map(|number| &self.all[number]);
        let mut found: Vec<_> = controls.map(|(other, control)| (apart(other), control)).collect();
        let is_scope = group.own_words().is_empty();
        found.sort_by_cached_key(|&(distance, control)| {
            let (shared, foreign) = affinity(&port, &control.words);
            // The scope around an interface or a struct is as near as the interface itself.
            let distance = if is_scope { distance.max(1) * 2 - usize::from(distance == 0) } else { distance * 2 };
            (distance.div_ceil(2), Reverse(shared), foreign, distance, &control.wire.name)
        });
        let mut candidates: Vec<Control> = Vec::new();
        for (_, control) in found {
            if candidates.len() < MAX_CANDIDATES
                && candidates.iter().all(|known| known.wire.slices != control.wire.slices)
            {
                candidates.push(control.clone());
            }
        }
        candidates
    }
}

pub(super) fn shared_depth(one: &[String], other: &[String]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

pub(super) fn port_words(group: &Group) -> Vec<String> {
    let mut words = group.own_words();
    if words.is_empty() {
        words = group.scopes().last().map(|scope| names::words(scope)).unwrap_or_default();
    }
    words
}

/// How many of a control's words the port shares, and how many point elsewhere.
///
/// `s_axi_aclk` shares nothing with `m_axi`: a name with a foreign word is not made better by its other words.
fn affinity(port: &[String], control: &[String]) -> (usize, usize) {
    let is_neutral =
        |word: &&String| DIRECTIONS[0].contains(&word.as_str()) || ["ap", "io", "a", "sys"].contains(&word.as_str());
    let words = control.iter().filter(|word| port.contains(word) || !is_neutral(word));
    let (shared, foreign): (Vec<_>, Vec<_>) = words.partition(|word| port.contains(word));
    let telling = shared.iter().filter(|word| foreign.is_empty() || !word.starts_with("axi"));
    (telling.count(), foreign.len())
}

pub(in super::super) fn choose_clock<'a>(port: &'a Found, signals: &Signals, times: &[u64]) -> Option<&'a Control> {
    let ticks = |clock: &&Control| wire::edges(&Sampler::new(&clock.wire, signals), clock.level).next().is_some();
    let ticking: Vec<_> = port.clocks.iter().filter(ticks).collect();
    if ticking.len() <= 1 {
        return ticking.first().copied();
    }
    let scored = ticking.into_iter().map(|clock| (clock, fit(port, clock, signals, times)));
    scored.reduce(|best, next| if next.1 > best.1 + CLEARLY_BETTER { next } else { best }).map(|(clock, _)| clock)
}

/// The share of handshake changes that come at a signal's usual delay after an edge of `clock`, once in a period.
fn fit(port: &Found, clock: &Control, signals: &Signals, times: &[u64]) -> f64 {
    let clock_sampler = Sampler::new(&clock.wire, signals);
    let mut fitting = 0;
    let mut total = 0;
    for (_, wire) in port.wires.iter().filter(|(role, _)| role.1.is_handshake()) {
        let sampler = Sampler::new(wire, signals);
        let mut delays: HashMap<u64, usize> = HashMap::new();
        let mut last_edge = None;
        // The first two values are set by the start of the simulation and by reset, and not by a clock edge.
        for (step, _) in sampler.changes().skip(2).take(SAMPLED_CHANGES) {
            let edge = clock_sampler.last_change_to(clock.level, step);
            if let Some(edge) = edge.filter(|_| edge != last_edge) {
                *delays.entry(times[step as usize].saturating_sub(times[edge as usize])).or_default() += 1;
            }
            last_edge = edge;
            total += 1;
        }
        fitting += delays.into_values().max().unwrap_or(0);
    }
    fitting as f64 / f64::from(total.max(1))
}

/// The reset whose name goes best with the clock's, or else the best by the port's name.
pub(in super::super) fn choose_reset<'a>(port: &'a Found, clock: &Control, signals: &Signals) -> Option<&'a Control> {
    let driven = || port.resets.iter().filter(|reset| Sampler::new(&reset.wire, signals).is_ever_known());
    let telling = |control: &Control| -> Vec<String> {
        control.words.iter().filter(|word| !DIRECTIONS[0].contains(&word.as_str())).cloned().collect()
    };
    let scope = |control: &'_ Control| control.wire.name.rsplit_once('.').map(|(scope, _)| scope.to_owned());
    let best = driven().next()?;
    if affinity(&port.words, &best.words).0 > 0 {
        return Some(best);
    }
    driven().find(|reset| telling(reset) == telling(clock) && scope(reset) == scope(clock)).or(Some(best))
}
