//! Gathering signals into ports by the rest of their names.
//!
//! Signals with the same prefix and suffix form a group. Groups that are not a port by themselves are then joined with
//! those that differ only in words of direction, as long as no role would get two signals.

use std::collections::{BTreeMap, HashMap};

use super::super::wire::Wire;
use super::catalog::Entry;
use super::names::{self, DIRECTIONS};
use crate::axi::{Channel, Field, Role, Side};

/// The most ports that one set of vectors is taken to hold.
const MAX_LANES: u32 = 1024;

#[derive(Clone, Debug, Default)]
pub(super) struct Group {
    /// The scopes, and then the start of the signals' own names.
    pub prefix: Vec<String>,
    pub suffix: String,
    pub wires: BTreeMap<Role, Wire>,
    /// The words of direction that were dropped to join its parts.
    dropped: Vec<&'static str>,
    /// The index of the first port, if the signals hold several.
    first_lane: i64,
}

impl Group {
    pub fn named(prefix: Vec<String>) -> Group {
        Group { prefix, ..Group::default() }
    }

    pub fn scopes(&self) -> &[String] {
        self.prefix.split_last().map_or(&[], |(_, scopes)| scopes)
    }

    /// The words of the signals' own names, without the role.
    pub fn own_words(&self) -> Vec<String> {
        names::words(&format!("{}_{}", self.prefix.last().map_or("", String::as_str), self.suffix))
    }

    pub fn name(&self) -> String {
        let without_directions = |element: &str| names::without(element, &self.dropped);
        let own = self.prefix.last().map_or("", |own| own.trim_end_matches('_'));
        let mut elements = self.scopes().to_vec();
        if own.is_empty()
            && let Some(scope) = elements.last_mut()
            && !without_directions(scope).is_empty()
        {
            *scope = without_directions(scope);
        }
        let joint = if self.suffix.starts_with(char::is_alphanumeric) { "_" } else { "" };
        match (without_directions(&format!("{own}{joint}{}", self.suffix)), elements.last_mut()) {
            (index, Some(scope)) if index.starts_with('[') => *scope += &index,
            (own, Some(_)) if own.is_empty() => {}
            (own, None) if own.is_empty() => elements.push("axi".into()),
            (own, _) => elements.push(own),
        }
        elements.join(".")
    }

    fn has(&self, channel: Channel, field: Field) -> bool {
        self.wires.contains_key(&Role(channel, field))
    }

    fn shakes_hands(&self, channel: Channel) -> bool {
        self.has(channel, Field::Valid) && self.has(channel, Field::Ready)
    }

    /// A master that is always ready may leave out BREADY and RREADY, and one that ignores responses all of B.
    fn usable_channels(&self) -> Vec<Channel> {
        let mut channels = Vec::new();
        if self.shakes_hands(Channel::Aw) && self.shakes_hands(Channel::W) {
            channels.extend([Channel::Aw, Channel::W]);
            channels.extend(self.has(Channel::B, Field::Valid).then_some(Channel::B));
        }
        if self.shakes_hands(Channel::Ar) && self.has(Channel::R, Field::Valid) {
            channels.extend([Channel::Ar, Channel::R]);
        }
        if self.shakes_hands(Channel::T) || self.has(Channel::T, Field::Valid) && self.has(Channel::T, Field::Data) {
            channels.push(Channel::T);
        }
        channels
    }

    pub fn is_port(&self) -> bool {
        !self.usable_channels().is_empty()
    }

    /// Removes the channels that cannot be followed. Gives notes on those, and on each READY that is assumed.
    pub fn trim(&mut self) -> Vec<String> {
        let channels = self.usable_channels();
        let lack = self.lack();
        let is_lost = |role: &Role| role.1 == Field::Valid && !channels.contains(&role.0);
        let lost = self.wires.keys().any(is_lost).then(|| format!("only partly checked, as it lacks {lack}"));
        self.wires.retain(|role, _| channels.contains(&role.0));
        let unready = channels.iter().filter(|&&channel| !self.has(channel, Field::Ready));
        lost.into_iter().chain(unready.map(|c| format!("no {c}READY was found, so it is taken to be high"))).collect()
    }

    /// The handshake signals that the channels in use would need.
    pub fn lack(&self) -> String {
        let halves: [&[Channel]; 3] =
            [&[Channel::Aw, Channel::W, Channel::B], &[Channel::Ar, Channel::R], &[Channel::T]];
        let in_use = halves.into_iter().filter(|half| self.wires.keys().any(|role| half.contains(&role.0)));
        let needed = in_use.flatten().flat_map(|&channel| [Role(channel, Field::Valid), Role(channel, Field::Ready)]);
        needed.filter(|role| !self.wires.contains_key(role)).map(|role| role.to_string()).collect::<Vec<_>>().join(", ")
    }

    /// What identifies the port once the words in `dropped` are left out. Outer scopes always count in full.
    fn key(&self, dropped: &[&str]) -> Key {
        let (outer, inner) = self.prefix.split_at(self.prefix.len().saturating_sub(2));
        let mut inner: Vec<Vec<String>> = inner.iter().map(|element| names::words(element)).collect();
        // The scope is a struct or an interface only if the signal's own name adds nothing to it.
        let is_struct = inner.last().is_some_and(Vec::is_empty);
        if let Some(own) = inner.last_mut() {
            own.extend(names::words(&self.suffix));
        }
        let first = if is_struct { 0 } else { inner.len().saturating_sub(1) };
        inner[first..].iter_mut().for_each(|words| words.retain(|word| !dropped.contains(&word.as_str())));
        let is_stream = self.wires.keys().all(|role| role.0 == Channel::T);
        (outer.to_vec(), inner, is_stream)
    }

    /// Splits a group whose signals each hold several ports side by side, as those of an interconnect do.
    fn unpacked(mut self) -> Vec<Group> {
        let count = self.wires.iter().find(|(role, _)| role.1 == Field::Valid).map_or(1, |(_, wire)| wire.width());
        let fits = |(role, wire): (&Role, &Wire)| !role.1.is_handshake() || wire.width() == count;
        if !self.wires.iter().all(fits) || count > MAX_LANES {
            // What is left is listed as a near miss.
            self.wires.retain(|role, wire| !role.1.is_handshake() || wire.width() == 1);
            return vec![self];
        }
        if count == 1 {
            return vec![self];
        }
        let lane = |index: u32| {
            let wires = self.wires.iter().filter(|(_, wire)| wire.width() % count == 0);
            let wires =
                wires.map(|(&role, wire)| (role, wire.part(index * (wire.width() / count), wire.width() / count)));
            Group {
                suffix: format!("{}[{}]", self.suffix, self.first_lane.saturating_add(index.into())),
                wires: wires.collect(),
                ..self.clone()
            }
        };
        (0..count).map(lane).collect()
    }
}

type Key = (Vec<String>, Vec<Vec<String>>, bool);

/// `marks_directions` tells whether a scope's clock is named like `i_clk` or `clk_i`.
pub(super) fn gather(entries: &[Entry], marks_directions: &dyn Fn(&[String]) -> bool) -> Vec<Group> {
    let singles = entries.iter().filter_map(|entry| {
        let parsed = names::parse(&entry.path)?;
        let is_flag = entry.is_text && (parsed.role.1.is_handshake() || parsed.role.1 == Field::Last);
        let wire =
            if is_flag { Wire { name: entry.wire.name.clone(), ..entry.wire.part(0, 1) } } else { entry.wire.clone() };
        Some(Group {
            prefix: parsed.prefix,
            suffix: parsed.suffix,
            wires: [(parsed.role, wire)].into(),
            dropped: Vec::new(),
            first_lane: if parsed.role.1.is_handshake() { entry.lowest } else { 0 },
        })
    });
    let mut groups: Vec<Group> = buckets(singles.collect(), &[]).into_iter().map(united).collect();
    join_numbered_bits(&mut groups);
    let mut dropped = Vec::new();
    for (round, words) in DIRECTIONS.iter().enumerate() {
        dropped.extend_from_slice(words);
        let join = |mut bucket: Vec<Group>| {
            if round == 0 && bucket.first().is_some_and(|group| marks_directions(group.scopes())) {
                uncross(&mut bucket);
            }
            joined(bucket, &dropped)
        };
        groups = buckets(groups, &dropped).into_iter().flat_map(join).collect();
    }
    let lanes = groups.into_iter().flat_map(|group| if group.is_port() { group.unpacked() } else { vec![group] });
    // An array of single bits reads as one vector, but an array of vectors as one signal for each port.
    buckets(lanes.collect(), &dropped).into_iter().flat_map(|bucket| joined(bucket, &dropped)).collect()
}

/// The groups by key, in the order of the file.
fn buckets(groups: Vec<Group>, dropped: &[&str]) -> Vec<Vec<Group>> {
    let mut places = HashMap::new();
    let mut buckets: Vec<Vec<Group>> = Vec::new();
    for group in groups {
        let place = *places.entry(group.key(dropped)).or_insert(buckets.len());
        buckets.resize_with(buckets.len().max(place + 1), Vec::new);
        buckets[place].push(group);
    }
    buckets
}

fn united(groups: Vec<Group>) -> Group {
    let unite = |mut all: Group, mut group: Group| {
        group.wires.append(&mut all.wires);
        all.dropped.append(&mut group.dropped);
        Group { wires: group.wires, first_lane: all.first_lane.max(group.first_lane), ..all }
    };
    groups.into_iter().reduce(unite).unwrap_or_default()
}

fn joined(bucket: Vec<Group>, dropped: &[&'static str]) -> Vec<Group> {
    if bucket.len() == 1 {
        return bucket;
    }
    let can_join = |groups: &[&Group]| {
        let mut seen = HashMap::new();
        let mut wires = groups.iter().flat_map(|group| &group.wires);
        let is_consistent = wires.all(|(role, wire)| *seen.entry(role).or_insert(&wire.slices) == &wire.slices);
        groups.len() > 1 && is_consistent && groups.iter().filter(|group| group.is_port()).count() <= 1
    };
    // Registers behind the outputs often carry the port's name without its words of direction.
    let is_marked = |group: &Group| group.key(&[]) != group.key(dropped);
    let joins_all = can_join(&bucket.iter().collect::<Vec<_>>());
    if !joins_all && !can_join(&bucket.iter().filter(|group| is_marked(group)).collect::<Vec<_>>()) {
        return bucket;
    }
    let (parts, mut rest): (Vec<_>, Vec<_>) = bucket.into_iter().partition(|group| joins_all || is_marked(group));
    let has = |group: &Group, word: &str| group.key(&[]).1.iter().flatten().any(|own| own == word);
    let differs =
        |word: &&str| parts.iter().any(|group| has(group, word)) && !parts.iter().all(|group| has(group, word));
    let differing: Vec<_> = dropped.iter().copied().filter(differs).collect();
    let mut group = united(parts);
    group.dropped.extend(differing);
    rest.insert(0, group);
    rest
}

/// Where `i_` and `o_` are directions, `i_tvalid` belongs with `o_tready` and not with `i_tready`.
fn uncross(bucket: &mut [Group]) {
    let [first, second] = bucket else { return };
    let is_marked = |group: &Group| group.is_port() && group.own_words().iter().any(|word| word == "i" || word == "o");
    if is_marked(first) && is_marked(second) {
        let take = |group: &mut Group| -> Vec<_> {
            group.wires.extract_if(.., |role, _| role.driver() == Side::Slave).collect()
        };
        let from_first = take(first);
        let from_second = take(second);
        first.wires.extend(from_second);
        second.wires.extend(from_first);
    }
}

/// Turns single bits named `awaddr_0`, `awaddr_1` and so on into the vector that their port lacks.
fn join_numbered_bits(groups: &mut Vec<Group>) {
    let mut bits: HashMap<(Vec<String>, Role), BTreeMap<u32, Wire>> = HashMap::new();
    groups.retain(|group| {
        let number = group.suffix.trim_matches(['_', '[', ']']).parse::<u32>();
        let is_bits = group.wires.iter().all(|(role, wire)| wire.width() == 1 && !role.1.is_handshake());
        let (Ok(number), true) = (number, is_bits) else { return true };
        for (&role, wire) in &group.wires {
            bits.entry((group.prefix.clone(), role)).or_default().insert(number, wire.clone());
        }
        false
    });
    for group in groups.iter_mut().filter(|group| group.suffix.is_empty() && !bits.is_empty()) {
        for role in Role::all() {
            let Some(bits) = bits.get(&(group.prefix.clone(), role)) else { continue };
            let name = format!("{}{}", group.prefix.join("."), role.to_string().to_lowercase());
            let slices = bits.values().flat_map(|bit| bit.slices.iter().copied()).collect();
            group.wires.entry(role).or_insert(Wire { name, slices });
        }
    }
}
