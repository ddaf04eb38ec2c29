//! Reporting a port once, although its wires show in every scope that they pass through.
//!
//! Ports in one scope stay apart even if they are wired together: the user named two ports there.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::super::wire::{Sampler, Signals, Slice, Wire};
use super::Found;
use crate::axi::{Field, Role};

/// How many of a wire's changes go into its fingerprint.
const SAMPLED_CHANGES: usize = 256;

/// Narrows down which of the ports so far a new one can be an alias of. The numbers are their positions, in order.
#[derive(Default)]
struct Index {
    by_fingerprint: HashMap<(Role, u64), Vec<usize>>,
    /// Those that have the role's channel, and not the role.
    lacking: HashMap<Role, Vec<usize>>,
    by_handshake: HashMap<Vec<Slice>, Vec<usize>>,
    /// By a port's module and its words.
    by_name: HashMap<(Vec<String>, Vec<String>), Vec<usize>>,
}

/// Equal for wires that carry the same.
fn fingerprint(wire: &Wire, signals: &Signals) -> u64 {
    let mut hasher = DefaultHasher::new();
    Sampler::new(wire, signals).changes().take(SAMPLED_CHANGES).for_each(|change| change.hash(&mut hasher));
    hasher.finish()
}

fn handshake_slices(port: &Found) -> impl Iterator<Item = &Vec<Slice>> {
    port.wires.iter().filter(|(role, _)| role.1.is_handshake()).map(|(_, wire)| &wire.slices)
}

fn listed<'a, K: Hash + Eq>(map: &'a HashMap<K, Vec<usize>>, key: &K) -> &'a [usize] {
    map.get(key).map_or(&[], Vec::as_slice)
}

impl Index {
    fn add(&mut self, position: usize, port: &Found, fingerprints: &[(Role, u64)]) {
        fingerprints.iter().for_each(|&key| self.by_fingerprint.entry(key).or_default().push(position));
        let has_channel = |role: &Role| port.wires.keys().any(|own| own.0 == role.0);
        for role in Role::all().filter(|role| has_channel(role) && !port.wires.contains_key(role)) {
            self.lacking.entry(role).or_default().push(position);
        }
        handshake_slices(port).for_each(|slices| self.by_handshake.entry(slices.clone()).or_default().push(position));
        self.by_name.entry((port.module().to_vec(), port.words.clone())).or_default().push(position);
    }

    /// Includes every port for which [`is_alias`] holds.
    fn candidates(&self, port: &Found, fingerprints: &[(Role, u64)], is_active: bool) -> Vec<usize> {
        let mut lists = Vec::new();
        if is_active {
            let for_wire = |key: &(Role, u64)| [listed(&self.by_fingerprint, key), listed(&self.lacking, &key.0)];
            let rarest = fingerprints.iter().map(for_wire).min_by_key(|[alike, lacking]| alike.len() + lacking.len());
            lists.extend(rarest.into_iter().flatten());
        } else {
            let sharing = handshake_slices(port).map(|slices| listed(&self.by_handshake, slices));
            lists.extend(sharing.min_by_key(|list| list.len()));
            for depth in 0..=port.scopes.len() {
                lists.push(listed(&self.by_name, &(port.scopes[..depth].to_vec(), port.words.clone())));
            }
        }
        let mut positions = lists.concat();
        positions.sort_unstable();
        positions
    }
}

/// Keeps the most complete view of each port, and of those the outermost.
pub(in super::super) fn without_aliases(ports: Vec<Found>, signals: &Signals) -> Vec<Found> {
    let mut ports: Vec<_> = ports.into_iter().enumerate().collect();
    ports.sort_by_key(|(_, port)| {
        let count = |is_counted: fn(Field) -> bool| port.wires.keys().filter(|role| is_counted(role.1)).count();
        let essential =
            count(|field| matches!(field, Field::Addr | Field::Len | Field::Size | Field::Data | Field::Last));
        (Reverse(count(Field::is_handshake)), Reverse(essential), port.scopes.len(), Reverse(port.wires.len()))
    });
    let mut kept: Vec<(usize, Found)> = Vec::new();
    let mut index = Index::default();
    for (place, port) in ports {
        let fingerprints: Vec<_> = port.wires.iter().map(|(&role, wire)| (role, fingerprint(wire, signals))).collect();
        let is_active = is_active(&port, signals);
        let mut candidates = index.candidates(&port, &fingerprints, is_active).into_iter();
        if let Some(position) = candidates.find(|&position| is_alias(&port, is_active, &kept[position].1, signals)) {
            kept[position].1.aliases.push(port.name);
        } else {
            index.add(kept.len(), &port, &fingerprints);
            kept.push((place, port));
        }
    }
    kept.sort_by_key(|&(place, _)| place);
    kept.into_iter().map(|(_, port)| port).collect()
}

fn is_active(port: &Found, signals: &Signals) -> bool {
    let is_used = |wire: &Wire| Sampler::new(wire, signals).changes().any(|(_, value)| value == Some(1));
    port.wires.iter().any(|(role, wire)| role.1 == Field::Valid && is_used(wire))
}

fn is_alias(port: &Found, is_active: bool, known: &Found, signals: &Signals) -> bool {
    let handshakes = || port.wires.iter().filter(|(role, _)| role.1.is_handshake());
    let count = |port: &Found| port.wires.keys().filter(|role| role.1.is_handshake()).count();
    let is_peer = port.module() == known.module() && count(port) == count(known);
    if is_peer || !handshakes().all(|(role, _)| known.wires.contains_key(role)) {
        return false;
    }
    let pairs = || port.wires.iter().filter_map(|(role, wire)| Some((wire, known.wires.get(role)?)));
    if pairs().all(|(one, other)| one.slices == other.slices) {
        return true;
    }
    // Many simulators give each scope's copy a signal of its own. Idle ports all look alike, so they must share a name.
    let is_namesake = port.words == known.words && port.scopes.starts_with(known.module());
    (is_namesake || is_active) && pairs().all(|(one, other)| carry_the_same(one, other, signals))
}

fn carry_the_same(one: &Wire, other: &Wire, signals: &Signals) -> bool {
    if one.slices == other.slices {
        return true;
    }
    let one = Sampler::new(one, signals);
    let other = Sampler::new(other, signals);
    // An address or an ID may be padded on the way.
    one.changes().eq(other.changes())
}
