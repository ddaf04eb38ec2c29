//! Finding the ports of a trace, with their clocks and resets.

mod aliases;
mod catalog;
mod clocks;
mod groups;
mod names;
mod shortlist;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use wellen::{Hierarchy, SignalRef};

pub(super) use aliases::without_aliases;
pub(super) use clocks::{Control, choose_clock, choose_reset};

use super::options::{Options, matches};
use super::wire::Wire;
use crate::axi::{Channel, Field, Protocol, Role};
use crate::error::{Error, Result};
use crate::model::Port;
use catalog::Entry;
use clocks::Controls;
use groups::Group;

const MAX_LISTED: usize = 10;

pub(super) struct Found {
    pub name: String,
    pub wires: BTreeMap<Role, Wire>,
    /// Candidates, the best first.
    clocks: Vec<Control>,
    resets: Vec<Control>,
    scopes: Vec<String>,
    /// The words that name it within its module.
    words: Vec<String>,
    /// Whether it has a scope to itself, as an interface or a struct does.
    is_scope: bool,
    aliases: Vec<String>,
    notes: Vec<String>,
}

impl Found {
    pub fn signals(&self) -> impl Iterator<Item = SignalRef> {
        let controls = self.clocks.iter().chain(&self.resets).map(|control| &control.wire);
        self.wires.values().chain(controls).flat_map(|wire| &wire.slices).map(|slice| slice.signal)
    }

    pub fn protocol(&self) -> Protocol {
        let tells_of_bursts = |role: &Role| matches!(role.1, Field::Len | Field::Size | Field::Burst | Field::Last);
        if self.wires.keys().any(|role| role.0 == Channel::T) {
            Protocol::AxiStream
        } else if self.wires.keys().any(tells_of_bursts) {
            Protocol::Axi4
        } else {
            Protocol::Axi4Lite
        }
    }

    /// Its entry in the report, before anything is counted.
    pub fn blank(&self) -> Port {
        let name = self.name.clone();
        let aliases = self.aliases.clone();
        let notes = self.notes.clone();
        Port { name, aliases, notes, protocol: Some(self.protocol()), ..Port::default() }
    }

    fn module(&self) -> &[String] {
        &self.scopes[..self.scopes.len().saturating_sub(self.is_scope.into())]
    }
}

pub(super) struct Findings {
    pub ports: Vec<Found>,
    pub notes: Vec<String>,
}

pub(super) fn by_name(hierarchy: &Hierarchy, options: &Options) -> Result<Findings> {
    let is_control = |name: &String| names::clock_words(name).is_some() || names::reset_words(name).is_some();
    let entries =
        catalog::entries(hierarchy, &|path| path.last().is_some_and(is_control) || names::parse(path).is_some())?;
    let clocks = Controls::new(&entries, |name| Some((names::clock_words(name)?, 1)));
    let resets = Controls::new(&entries, names::reset_words);
    let mut groups = groups::gather(&entries, &|scopes| clocks.marks_directions(scopes));
    for assignment in &options.signals {
        assign(hierarchy, &mut groups, assignment)?;
    }
    let (ports, near_misses): (Vec<_>, Vec<_>) = groups.into_iter().partition(Group::is_port);
    if ports.is_empty() {
        return Err(no_port(hierarchy, near_misses));
    }
    let ports = selected(ports, options)?;
    let notes = if options.ports.is_empty() { missed(&ports, &near_misses) } else { Vec::new() };
    let found = |mut group: Group| Found {
        name: group.name(),
        clocks: clocks.near(&group),
        resets: resets.near(&group),
        scopes: group.scopes().to_vec(),
        words: clocks::port_words(&group),
        is_scope: group.own_words().is_empty(),
        aliases: Vec::new(),
        notes: group.trim(),
        wires: group.wires,
    };
    let mut ports: Vec<Found> = ports.into_iter().map(found).collect();
    // A choice for one port outranks a choice for all.
    for (choices, is_clock) in [(&options.clocks, true), (&options.resets, false)] {
        let (narrow, general): (Vec<_>, Vec<_>) = choices.iter().partition(|choice| choice.contains('='));
        general.into_iter().chain(narrow).try_for_each(|choice| choose(hierarchy, &mut ports, choice, is_clock))?;
    }
    Ok(Findings { ports, notes })
}

/// The ports that the user asked for, or else all but modules' internal copies.
fn selected(mut ports: Vec<Group>, options: &Options) -> Result<Vec<Group>> {
    let is_named = |pattern: &String, port: &Group| matches(pattern, &port.name(), '.');
    if let Some(pattern) = options.ports.iter().find(|pattern| !ports.iter().any(|port| is_named(pattern, port))) {
        return Err(no_such_port(pattern, ports.iter().map(Group::name)));
    }
    if !options.ports.is_empty() {
        ports.retain(|port| options.ports.iter().any(|pattern| is_named(pattern, port)));
    } else if !ports.iter().all(|port| names::is_internal(&port.suffix)) {
        ports.retain(|port| !names::is_internal(&port.suffix));
    }
    Ok(ports)
}

fn listed(lines: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = lines.collect();
    let more = lines.len().checked_sub(MAX_LISTED).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    lines.into_iter().take(MAX_LISTED).chain(more).map(|line| format!("\n  {line}")).collect()
}

fn no_such_port(pattern: &str, names: impl Iterator<Item = String>) -> Error {
    Error::Options(format!("no port is named `{pattern}`. The trace has:{}", listed(names)))
}

/// Notes on what is nearly a port and is not part of one that was found, so that it is not skipped in silence.
fn missed(ports: &[Group], near_misses: &[Group]) -> Vec<String> {
    let known: HashSet<_> = ports.iter().flat_map(|port| port.wires.values()).map(|wire| &wire.slices).collect();
    let scopes_with_port: HashSet<_> = ports.iter().map(Group::scopes).collect();
    let is_notable = |group: &&Group| {
        let mut handshakes = group.wires.iter().filter(|(role, _)| role.1.is_handshake());
        let is_beside_a_port = scopes_with_port.contains(group.scopes()) && group.wires.len() < 12;
        let is_large = handshakes.clone().count() >= 3 && !names::is_internal(&group.suffix);
        is_large && !is_beside_a_port && !handshakes.any(|(_, wire)| known.contains(&wire.slices))
    };
    let note = |group: &Group| format!("{} was not checked, as it lacks {}", group.name(), group.lack());
    near_misses.iter().filter(is_notable).take(MAX_LISTED).map(note).collect()
}

fn no_port(hierarchy: &Hierarchy, mut near_misses: Vec<Group>) -> Error {
    near_misses.sort_by_key(|group| Reverse(group.wires.len()));
    let mut lines: Vec<String> = near_misses
        .iter()
        .map(|group| {
            let present: Vec<_> = group.wires.keys().map(Role::to_string).collect();
            format!("{} has {} but lacks {}", group.name(), present.join(", "), group.lack())
        })
        .collect();
    let is_suggestive = |path: &[String]| {
        let name = path.last().map(|name| name.to_ascii_lowercase()).unwrap_or_default();
        ["axi", "valid", "ready", "vld", "rdy"].iter().any(|word| name.contains(word)) && names::parse(path).is_none()
    };
    let others = catalog::entries(hierarchy, &is_suggestive).unwrap_or_default();
    lines.extend(others.iter().map(|entry| match entry.wire.width() {
        33.. => format!("{} may be a packed struct: Verilator needs --trace-structs", entry.wire.name),
        _ => format!("{} names no AXI channel", entry.wire.name),
    }));
    let misses = if lines.is_empty() {
        "No name comes near.".into()
    } else {
        format!("Near misses:{}", listed(lines.into_iter()))
    };
    Error::NothingFound(format!(
        "no AXI port was found in the trace. {misses}\nDump the port's signals, or name them with --signal PORT.ROLE=SIGNAL"
    ))
}

/// Of several signals with the name that the user gave, the one nearest to `scopes`.
fn nearest<'a>(entries: &'a [Entry], scopes: &[String]) -> &'a Entry {
    let distance = |entry: &&Entry| (Reverse(clocks::shared_depth(&entry.path, scopes)), entry.path.len());
    entries.iter().min_by_key(distance).expect("a name that matches nothing is an error")
}

/// Applies one `PORT.ROLE=SIGNAL`.
fn assign(hierarchy: &Hierarchy, groups: &mut Vec<Group>, assignment: &str) -> Result<()> {
    let parts = assignment.split_once('=').and_then(|(target, signal)| {
        let (port, role) = target.rsplit_once('.')?;
        Some((port, Role::named(&role.to_ascii_lowercase())?, signal))
    });
    let Some((port, role, signal)) = parts else {
        return Err(Error::Options(format!("`{assignment}` is not PORT.ROLE=SIGNAL, such as dma.awvalid=top.req")));
    };
    let entries = catalog::named(hierarchy, signal)?;
    let is_meant = |group: &Group| {
        matches(port, &group.name(), '.')
            && group.wires.keys().all(|known| (known.0 == Channel::T) == (role.0 == Channel::T))
    };
    if !groups.iter().any(is_meant) {
        let mut prefix = nearest(&entries, &[]).path.clone();
        prefix.pop();
        // A port that is given by its whole path is not put under that path again.
        let own = port.strip_prefix(&format!("{}.", prefix.join("."))).unwrap_or(port);
        prefix.push(own.into());
        groups.push(Group::named(prefix));
    }
    for group in groups.iter_mut().filter(|group| is_meant(group)) {
        let wire = &nearest(&entries, group.scopes()).wire;
        if role.1.is_handshake() && wire.width() != 1 {
            return Err(Error::Options(format!("{role} must be one bit: pick one, as in `{signal}[0]`")));
        }
        group.wires.insert(role, wire.clone());
    }
    Ok(())
}

/// Applies one `--clock` or `--reset`.
fn choose(hierarchy: &Hierarchy, ports: &mut [Found], choice: &str, is_clock: bool) -> Result<()> {
    let (pattern, signal) = choice.split_once('=').unwrap_or(("*", choice));
    let (signal, level) = match signal.rsplit_once(':') {
        Some((signal, "low" | "falling")) => (signal, Some(0)),
        Some((signal, "high" | "rising")) => (signal, Some(1)),
        _ => (signal, None),
    };
    if !ports.iter().any(|port| matches(pattern, &port.name, '.')) {
        return Err(no_such_port(pattern, ports.iter().map(|port| port.name.clone())));
    }
    let entries = if signal == "none" && !is_clock { Vec::new() } else { catalog::named(hierarchy, signal)? };
    for port in ports.iter_mut().filter(|port| matches(pattern, &port.name, '.')) {
        let mut chosen = Vec::new();
        if !entries.is_empty() {
            let entry = nearest(&entries, &port.scopes);
            if entry.wire.width() != 1 {
                return Err(Error::Options(format!("`{signal}` has several bits: pick one, as in `{signal}[0]`")));
            }
            let by_name = entry.path.last().filter(|_| !is_clock).and_then(|name| names::reset_words(name));
            let active = level.or(by_name.map(|(_, level)| level)).unwrap_or(1);
            chosen.push(Control::new(entry.wire.clone(), active, level.is_some()));
        }
        *(if is_clock { &mut port.clocks } else { &mut port.resets }) = chosen;
    }
    Ok(())
}
