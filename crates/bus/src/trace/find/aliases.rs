//! Reporting a port once, although its wires show in every scope that they pass through.
//!
//! Ports in one scope stay apart even if they are wired together: the user named two ports there.

use std::cmp::Reverse;

use super::super::wire::{Probe, Signals, Wire};
use super::Found;
use crate::axi::Field;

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
    for (place, port) in ports {
        match kept.iter_mut().find(|(_, known)| is_alias(&port, known, signals)) {
            Some((_, known)) => known.aliases.push(port.name),
            None => kept.push((place, port)),
        }
    }
    kept.sort_by_key(|&(place, _)| place);
    kept.into_iter().map(|(_, port)| port).collect()
}

fn is_alias(port: &Found, known: &Found, signals: &Signals) -> bool {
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
    let is_used = |(_, wire): (_, &Wire)| Probe::new(wire, signals).changes().any(|(_, value)| value == Some(1));
    let is_active = || handshakes().filter(|(role, _)| role.1 == Field::Valid).any(is_used);
    let is_namesake = port.words == known.words && port.scopes.starts_with(known.module());
    (is_namesake || is_active()) && pairs().all(|(one, other)| carry_the_same(one, other, signals))
}

fn carry_the_same(one: &Wire, other: &Wire, signals: &Signals) -> bool {
    if one.slices == other.slices {
        return true;
    }
    let (one, other) = (Probe::new(one, signals), Probe::new(other, signals));
    // An address or an ID may be padded on the way.
    one.changes().eq(other.changes())
}
