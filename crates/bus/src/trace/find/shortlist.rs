//! Picks the clocks or resets that are worth ranking for one port, where a design has thousands.

use std::collections::{HashMap, HashSet};

use super::super::wire::{Slice, Wire};

/// Up to this many are all ranked.
const FEW: usize = 32;
/// How many are taken that share the port's rarest word.
const MOST_NAMESAKES: usize = 256;

/// Of the controls in some part of a design, by their numbers.
#[derive(Default)]
pub(super) struct Shortlist {
    /// The best candidates for a port whose name shares no word with any of them, and their signals.
    plainest: Vec<usize>,
    signals: HashSet<Vec<Slice>>,
    by_word: HashMap<String, Vec<usize>>,
}

impl Shortlist {
    /// The plainest must come first.
    pub fn add(&mut self, number: usize, words: &[String], wire: &Wire) {
        // Many names for one signal must not crowd the other signals out.
        let is_new_signal = self.signals.len() < FEW && self.signals.insert(wire.slices.clone());
        if is_new_signal || self.plainest.len() < FEW {
            self.plainest.push(number);
        }
        words.iter().for_each(|word| self.by_word.entry(word.clone()).or_default().push(number));
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.by_word.contains_key(word)
    }

    /// A number may come more than once.
    pub fn for_port(&self, words: &[String]) -> Vec<usize> {
        let mut sharing: Vec<_> = words.iter().filter_map(|word| self.by_word.get(word.as_str())).collect();
        sharing.sort_by_key(|numbers| numbers.len());
        let mut numbers = self.plainest.clone();
        for (rank, list) in sharing.into_iter().enumerate() {
            numbers.extend(list.iter().take(if rank == 0 { MOST_NAMESAKES } else { FEW }));
        }
        numbers
    }
}
